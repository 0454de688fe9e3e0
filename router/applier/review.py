"""The applier's stage: put a proposal through, then keep it, undo it or accept the contract."""

from dataclasses import replace

from ...schemas.case import Case, Proposal, Stage, Stop
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.values import Json
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Repair, Result, Tier
from ...schemas.submission import Submission
from .. import events
from ..calls.convergence import is_progress
from ..causes.locate import located
from ..steps import Step, accept, attempted, fail, forward, stopped
from ..validator.admit import examine, open_case
from ..validator.validate import validate
from .apply import Applied, Refused, apply
from .authority import authority_of


def review(kind: ContractType, case: Case, proposal: Proposal) -> Step:
    applied = _carry_out(kind, case, proposal)
    if isinstance(applied, Refused):
        return _undo(case, proposal, Result.REFUSED, applied.faults)
    findings = applied.findings
    if findings.fatal:
        case = _recorded(case, proposal, Result.STILL_INVALID, findings.issues)
        return fail(
            replace(case, issues=findings.issues), findings.fatal, findings.issues[0].message
        )
    if not findings.issues:
        return accept(_keep(case, proposal, applied))
    if proposal.tier is Tier.DETERMINISTIC:
        useful = _symptoms(findings.issues) != _symptoms(case.issues)
    else:
        useful = is_progress(case, proposal.repairs, findings)
    if not useful:
        return _undo(case, proposal, Result.STILL_INVALID, findings.issues)
    case = _keep(case, proposal, applied)
    return forward(case, Stage.ROUTER, events.schema_violation(case, proposal.tier, case.issues))


def review_patch(kind: ContractType, submission: Submission, patch: Json, by: str) -> Step:
    """One patch from outside, with tier 2's authority. It must leave the contract wholly valid."""
    findings = examine(kind, submission)
    case = open_case(kind, submission, findings)
    if findings.fatal or not findings.readable:
        return fail(case, findings.fatal or Reason.UNREADABLE, findings.issues[0].message)
    if patch == [] and not findings.issues:
        return accept(case)
    try:
        case = located(kind, case)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return fail(case, Reason.INTERNAL_ERROR, f"the path finder raised {error!r:.300}")
    codes = tuple(dict.fromkeys(issue.code for issue in case.issues))
    proposal = Proposal(Tier.MICRO_PATCH, (Repair(Tier.MICRO_PATCH, by, patch),), codes)
    applied = _carry_out(kind, case, proposal)
    if isinstance(applied, Refused):
        result, reason, faults = Result.REFUSED, Reason.PATCH_REFUSED, applied.faults
    elif faults := applied.findings.issues:
        result, reason = Result.STILL_INVALID, applied.findings.fatal or Reason.INVALID
    else:
        return accept(_keep(case, proposal, applied))
    case = replace(_recorded(case, proposal, result, faults), issues=faults)
    return fail(
        case, reason, faults[0].message, events.schema_violation(case, proposal.tier, faults)
    )


def _symptoms(issues: tuple[Issue, ...]) -> list[tuple[str, str, str]]:
    """The issues as the critics gave them, without what the path finder added."""
    return [(issue.code, issue.path, issue.message) for issue in issues]


def _carry_out(kind: ContractType, case: Case, proposal: Proposal) -> Applied | Refused:
    context = case.input.context
    if case.readable:
        authority = authority_of(kind, proposal.tier, case.issues)
        return apply(kind, case.text, proposal.repairs, authority, context)
    if proposal.text is None or not (kind.policy.enabled and kind.policy.framing):
        return Refused(
            (Issue("not_allowed", "", "only declared framing can mend unreadable text"),)
        )
    return Applied(proposal.text, proposal.repairs, validate(kind, proposal.text, context))


def _recorded(case: Case, proposal: Proposal, result: Result, faults: tuple[Issue, ...]) -> Case:
    by = ", ".join(dict.fromkeys(repair.by for repair in proposal.repairs))
    return attempted(
        case, Attempt(proposal.tier, by, result, proposal.codes, faults, proposal.usage)
    )


def _keep(case: Case, proposal: Proposal, applied: Applied) -> Case:
    return changed(_recorded(case, proposal, Result.APPLIED, ()), applied)


def changed(case: Case, applied: Applied) -> Case:
    """The case with the applier's result in it."""
    findings = applied.findings
    known = {issue.key for issue in case.found}
    return replace(
        case,
        repaired=applied.text,
        repairs=(*case.repairs, *applied.repairs),
        readable=findings.readable,
        shaped=findings.shaped,
        issues=findings.issues,
        found=(*case.found, *(issue for issue in findings.issues if issue.key not in known)),
    )


def _undo(case: Case, proposal: Proposal, result: Result, faults: tuple[Issue, ...]) -> Step:
    case = _recorded(case, proposal, result, faults)
    if proposal.tier is Tier.DETERMINISTIC:  # code would only propose the same again
        case = stopped(case, Stop(proposal.tier, Reason.INVALID, faults[0].message))
    return forward(case, Stage.ROUTER, events.schema_violation(case, proposal.tier, faults))
