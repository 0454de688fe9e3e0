"""What the flow gives back to its caller: steps, requests for a model, verdicts and events."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from ..schemas.case import TIER_OF, Case, Conclusion
from ..schemas.contract_type import ContractType
from ..schemas.errors import ModelUnavailable
from ..schemas.issue import Issue
from ..schemas.json.values import MISSING, Json
from ..schemas.model import Model, ModelReply, ModelRequest
from ..schemas.outcome import Event, Outcome, Reason
from ..schemas.patch import Tier
from ..schemas.submission import Submission
from .model_repair.calls import ROLE_OF, Models, max_attempts
from .private import EVERYTHING, with_masked_issues

_HIGHEST_FIRST = tuple(reversed(Tier))


@dataclass(slots=True)
class Step:
    """The result of one stage: a case for the next stage, or the final outcome."""

    result: Case | Outcome
    events: Sequence[Event] = ()


@dataclass(frozen=True, slots=True)
class Ask:
    """A model call for the caller to make. The budget has already been checked.

    The caller sends `request` to `model`, and then calls `resume` exactly once with the result.
    """

    model: Model
    request: ModelRequest
    resume: Callable[[ModelReply | ModelUnavailable], "Step | Ask"]


def verdict(case: Case, reason: Reason | None, detail: str | None = None) -> Outcome:
    """The final outcome of a case: accepted, or failed closed if a `reason` is given."""
    case = with_masked_issues(case) if case.private else case
    return Outcome(
        id=case.id,
        type=case.type,
        input=case.input,
        text=None if reason else case.text,
        tier=highest_tier(case),
        reason=reason,
        detail=detail,
        escalated=case.escalated,
        issues=case.issues if reason else case.found,
        repairs=case.repairs,
        attempts=case.attempts,
        readings=case.readings,
        usage=case.usage,
        seconds=case.seconds,
        schema_hash=case.schema_hash,
        policy_hash=case.policy_hash,
        private=case.private,
        known_keys=case.known_keys,
    )


def highest_tier(work: Case | Outcome) -> Tier:
    used = {each.tier for each in work.attempts} | {each.tier for each in work.repairs}
    return next(filter(used.__contains__, _HIGHEST_FIRST), Tier.NONE)


def fail(case: Case, reason: Reason, detail: str) -> Step:
    """Fail a case from outside the stages, as when it is too large for its Kafka topic."""
    return Step(verdict(case, reason, detail))


def refuse(submission: Submission, reason: Reason, issue: Issue, *, private: bool) -> Step:
    """Fail a submission without validating it. With `private`, all of it counts as private."""
    return Step(
        Outcome(
            id=submission.id,
            type=submission.type,
            input=submission,
            reason=reason,
            detail=issue.message,
            issues=(issue,),
            private=EVERYTHING if private else (),
        )
    )


# Building the events that listeners receive


def stage_events(
    contract_type: ContractType, before: Case, conclusion: Conclusion, models: Models
) -> list[Event]:
    """The events of one stage, found by comparing the case before and after it."""
    case = conclusion.case
    found: list[Event] = []
    asked = TIER_OF.get(before.stage)
    asked = asked if asked in ROLE_OF else None  # the tier that may have called a model
    if not (asked or conclusion.faults or case.stops):
        return found

    def report(name: str, data: dict[str, Json], issues: Sequence[Issue]) -> None:
        contract = case.contract if case.readable else MISSING
        paths = (contract_type.schema_index.masked(issue.path, contract) for issue in issues)
        data["paths"] = list(dict.fromkeys(paths))
        data["codes"] = list(dict.fromkeys(issue.code for issue in issues))
        found.append(Event(name, case.id, case.type, data))

    readings = case.readings[len(before.readings) :]
    own_calls = case.usage.calls - before.usage.calls - sum(each.usage.calls for each in readings)
    if asked and (model := models.of(ROLE_OF[asked])) is not None and own_calls:
        attempt, most = len(before.tries(asked)) + 1, max_attempts(contract_type, asked)
        data = {"tier": asked, "model": model.name, "attempt": attempt, "max_attempts": most}
        report("repair_requested", data, before.issues)
    for each in readings:
        data = {"check": each.check, "model": each.by, "passed": each.passed, **asdict(each.usage)}
        report("reading", data, before.issues or case.issues)
    # In events, the contract as submitted counts as attempt 0, of tier `none`.
    if conclusion.faults:
        tier = case.attempts[-1].tier if case.attempts else Tier.NONE
        data = {"tier": tier, "attempt": len(case.tries(tier)), "schema_hash": case.schema_hash}
        report("schema_violation", data, conclusion.faults)
    for stop in case.stops[len(before.stops) :]:
        if stop.reason is Reason.REPAIR_ABANDONED:
            data = {"tier": stop.tier, "attempts": len(case.tries(stop.tier))}
            report("repair_abandoned", data, case.issues)
    return found


def verdict_events(outcome: Outcome) -> list[Event]:
    """The events of a final outcome. Callers make them only if somebody is listening."""
    data = {
        "status": outcome.status,
        "tier": outcome.tier,
        "reason": outcome.reason,
        **asdict(outcome.usage),
        "seconds": sum(outcome.seconds.values()),
    }
    verdict = Event("verdict", outcome.id, outcome.type, data)
    if not outcome.accepted:
        return [verdict]
    return [Event("output_validated", outcome.id, outcome.type, {"tier": outcome.tier}), verdict]
