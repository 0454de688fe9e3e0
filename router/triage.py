"""The two stages that decide who works on an invalid contract next.

`triage` is the router. It picks the cheapest tier that the policy allows to repair the issues. What
tiers 1 and 2 cannot repair goes to `escalation`, which picks between tier 3 and a person.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..schemas.case import MAX_ROUNDS, Case, Conclusion, Signal, hopeless
from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.json.pointer import covered, get, label, parent, related
from ..schemas.json.values import MISSING
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Tier
from .applier.authority import authority_of
from .deterministic import with_fixes
from .deterministic.fixes.fix import CannotFix
from .loop import should_stop, with_causes
from .model_repair.calls import Caller, Calls, Role
from .model_repair.micro_patch.keys import has_remedy
from .model_repair.reconsideration import reconsider
from .private import mask_for
from .validator.validate import is_call_without_arguments


def triage(contract_type: ContractType, case: Case) -> Conclusion:
    """Stop any model tier that is getting nowhere, and then choose the next tier."""
    for tier in (Tier.MICRO_PATCH, Tier.RECONSIDERATION) if case.attempts else ():
        if case.tries(tier) and not case.stop(tier):
            stop = should_stop(contract_type, case, tier)
            case = case.with_stop(stop) if stop else case
    case, policy = with_causes(contract_type, case), contract_type.policy
    may_fix = policy.enabled and case.stop(Tier.DETERMINISTIC) is None
    if not case.readable:
        reads = policy.framing or policy.yaml
        if may_fix and (reads or is_call_without_arguments(contract_type, case.input)):
            return Conclusion(Signal.FOR_CODE, case)
        detail = f"the type `{case.type}` does not declare repair.framing"
        return hopeless(case, Reason.UNREADABLE, detail)
    if not policy.enabled:
        return hopeless(case, Reason.INVALID, f"the type `{case.type}` declares no repair")
    if len(case.attempts) >= MAX_ROUNDS:
        return hopeless(case, Reason.ATTEMPTS_EXHAUSTED, f"still invalid after {MAX_ROUNDS} rounds")
    try:
        fixed = with_fixes(contract_type, case) if may_fix else None
    except CannotFix as error:
        return hopeless(case, error.reason, str(error))
    if fixed and fixed.proposal and fixed.proposal.repairs:
        return Conclusion(Signal.FOR_CODE, fixed)
    return _beyond_code(contract_type, case)


def _beyond_code(contract_type: ContractType, case: Case) -> Conclusion:
    """Choose between the small model, escalation and failing, once tier 1 has no fix."""
    if personal := [issue for issue in case.issues if issue.kind == "identity"]:
        return _escalated(case, _summary(personal))
    issues = _open_issues(contract_type, case)
    tier_2, tier_3 = for_micro_patch(contract_type, case), for_reconsideration(contract_type, case)
    semantic = [issue for issue in issues if issue.kind == "semantic"]
    gave_up = case.stop(Tier.MICRO_PATCH)

    if contract_type.privacy and (
        private := _ask_about_private(contract_type, case, [*tier_2, *tier_3])
    ):
        return private
    # If no tier may repair one of the issues, the contract will fail anyway, so no model call is
    # spent on the others.
    if uncovered := [issue for issue in issues if issue not in tier_2 and issue not in tier_3]:
        if semantic:
            return _escalated(case, _summary(semantic))
        return hopeless(case, Reason.INVALID, f"no declared repair covers {_summary(uncovered)}")
    if tier_2 and not gave_up and (tier_2 == issues or any(i not in tier_3 for i in tier_2)):
        return Conclusion(Signal.FOR_MICRO_PATCH, case)
    if stop := case.stop(Tier.RECONSIDERATION):
        return hopeless(case, stop.reason, stop.detail)
    if gave_up and tier_2:
        return _escalated(case, f"the micro-patch tier gave up: {gave_up.detail}")
    return _escalated(case, _summary(semantic or issues))


def _ask_about_private(
    contract_type: ContractType, case: Case, for_a_model: Sequence[Issue]
) -> Conclusion | None:
    """Escalate issues on private values to a person. None if `for_a_model` has no such issue."""
    mask = mask_for(contract_type, case)
    private = [issue for issue in for_a_model if any(map(mask.covers, issue.causes))]
    # A person's answer can set a value, but cannot move a key.
    if unknown := [issue for issue in private if issue.unknown_key]:
        detail = f"no model may see what could be a private value, at {_summary(unknown)}"
        return hopeless(case, Reason.INVALID, detail)
    if not private:
        return None

    def asked(issue: Issue) -> Issue:
        question = f"What should the private {' or '.join(map(label, issue.causes))} be?"
        return replace(issue, kind="identity", question=issue.question or question)

    issues = tuple(asked(issue) if issue in private else issue for issue in case.issues)
    return _escalated(case.but(issues=issues), _summary(private))


def _escalated(case: Case, why: str) -> Conclusion:
    return Conclusion(Signal.FOR_ESCALATION, replace(case, escalated=why))


def _open_issues(contract_type: ContractType, case: Case) -> list[Issue]:
    """The issues, except those on computed values, which the applier recomputes after a repair."""
    computed = contract_type.computed
    rest = [i for i in case.issues if i.kind != "local" or not covered(computed, i.target)]
    return rest or list(case.issues)


def for_micro_patch(contract_type: ContractType, case: Case) -> list[Issue]:
    """The issues that tier 2 may try.

    One allowed operation must be able to cure the issue, and no semantic or identity issue may be
    at, above or below its path.
    """
    authority = authority_of(contract_type, Tier.MICRO_PATCH)
    contract = case.contract
    not_local = [issue.target for issue in case.issues if issue.kind != "local"]
    return [
        issue
        for issue in case.issues
        if (not issue.unknown_key or has_remedy(contract_type, contract, issue.path))
        and not any(related(issue.target, path) for path in not_local)
        and any(
            authority.denial(path) is None
            and (
                get(contract, path) is not MISSING or isinstance(get(contract, parent(path)), dict)
            )
            for path in issue.causes
        )
    ]


def for_reconsideration(contract_type: ContractType, case: Case) -> list[Issue]:
    """The issues that tier 3 may try.

    The policy must let tier 3 change one of the issue's causes. A semantic issue has no fixed
    cause, so any allowed path will do, unless the policy says `failing_only`.
    """
    authority = authority_of(contract_type, Tier.RECONSIDERATION)
    anywhere = bool(authority.allow) and not authority.failing_only
    return [
        issue
        for issue in case.issues
        if any(map(authority.reaches, issue.causes)) or (anywhere and issue.kind == "semantic")
    ]


def _summary(issues: Sequence[Issue]) -> str:
    more = f" (and {len(issues) - 1} more)" if len(issues) > 1 else ""
    return f"{label(issues[0].path)}: {issues[0].message}{more}"


def escalation(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    """End the case with a question for a person, or have the primary model reconsider it."""
    why = case.escalated or ""
    if any(issue.kind == "identity" for issue in case.issues):
        return hopeless(case, Reason.NEEDS_CLARIFICATION, why)
    reachable = for_reconsideration(contract_type, case)
    authorized = all(issue in reachable for issue in _open_issues(contract_type, case))
    gave_up = case.stop(Tier.MICRO_PATCH)
    if gave_up and not (authorized and caller.models.of(Role.PRIMARY) is not None):
        return hopeless(case, gave_up.reason, gave_up.detail)
    if not authorized:
        return hopeless(case, Reason.INVALID, f"repair.reconsider does not cover it all: {why}")
    talk = reconsider(contract_type, case, has_second=caller.has_second)
    return (yield from caller.attempt_repair(case, talk))


# What a person is asked about a failed record

CORRECTABLE = frozenset(
    {
        Reason.INVALID,
        Reason.NO_MODEL,
        Reason.MODEL_UNAVAILABLE,
        Reason.REPAIR_ABANDONED,
        Reason.ATTEMPTS_EXHAUSTED,
        Reason.BUDGET_EXHAUSTED,
    }
)
"""A record that failed for one of these reasons has no question, but a person can correct it."""


def questions(issues: Sequence[Issue]) -> list[Issue]:
    """The issues of a `needs_clarification` record that a person must answer.

    An identity issue stops the flow before any model is asked. In that case the other issues are
    left out, since a model may still repair them afterwards.
    """
    personal = [issue for issue in issues if issue.kind == "identity"]
    return personal or [issue for issue in issues if issue.question]


def open_to_answer(failed: Outcome) -> Sequence[Issue]:
    """The issues of a failed record for which a person may give a value."""
    if failed.reason is Reason.NEEDS_CLARIFICATION:
        return questions(failed.issues)
    return failed.issues if failed.reason in CORRECTABLE else ()
