"""The events that the flow reports."""

from collections.abc import Sequence
from dataclasses import asdict

from ..schemas.case import Case, Conclusion, Stage
from ..schemas.contract_type import ContractType
from ..schemas.event import Event
from ..schemas.issue import Issue
from ..schemas.json.values import MISSING, Json
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Tier
from .model_repair.convergence import max_attempts
from .model_repair.models import ROLE_OF, Models

_ASKS = {Stage.MICRO_PATCH: Tier.MICRO_PATCH, Stage.ESCALATION: Tier.RECONSIDERATION}


def of_stage(
    contract_type: ContractType, before: Case, conclusion: Conclusion, models: Models
) -> list[Event]:
    """What one stage did, read from the case as it came in and as it went out."""
    case = conclusion.case
    found: list[Event] = []
    asked = _ASKS.get(before.stage)
    if not (asked or conclusion.faults or case.stops):
        return found

    def report(name: str, data: dict[str, Json], issues: Sequence[Issue]) -> None:
        contract = case.contract if case.readable else MISSING
        paths = (contract_type.outline.masked(issue.path, contract) for issue in issues)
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
    if conclusion.faults:  # the producer's own is attempt 0, of tier `none`
        tier = case.attempts[-1].tier if case.attempts else Tier.NONE
        data = {"tier": tier, "attempt": len(case.tries(tier)), "schema_hash": case.schema_hash}
        report("schema_violation", data, conclusion.faults)
    for stop in case.stops[len(before.stops) :]:
        if stop.reason is Reason.REPAIR_ABANDONED:
            data = {"tier": stop.tier, "attempts": len(case.tries(stop.tier))}
            report("repair_abandoned", data, case.issues)
    return found


def of_verdict(outcome: Outcome) -> list[Event]:
    """A verdict's events. They are made apart from the step, so only a listener pays for them."""
    usage = outcome.usage
    data = {
        "status": outcome.status,
        "tier": outcome.tier,
        "reason": outcome.reason,
        "calls": usage.calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": usage.cost_usd,
        "seconds": sum(outcome.seconds.values()),
    }
    verdict = Event("verdict", outcome.id, outcome.type, data)
    if not outcome.accepted:
        return [verdict]
    return [Event("output_validated", outcome.id, outcome.type, {"tier": outcome.tier}), verdict]
