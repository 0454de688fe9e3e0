"""One patch from outside, with tier 2's authority. It must leave the contract wholly valid."""

from dataclasses import replace

from ....schemas.case import Case, Conclusion, Proposal, Signal, hopeless
from ....schemas.contract_type import ContractType
from ....schemas.errors import describe_error
from ....schemas.issue import Refused
from ....schemas.json.values import Json
from ....schemas.outcome import Reason
from ....schemas.patch import Repair, Result, Tier
from ...applier.review import attempted, review
from ...guards.lost_words import guarded_apply
from ...validator.validate import Findings
from ..causes.locate import located


def review_patch(
    contract_type: ContractType, case: Case, findings: Findings, patch: Json, by: str
) -> Conclusion:
    if findings.fatal or not findings.readable:
        return hopeless(case, findings.fatal or Reason.UNREADABLE, findings.issues[0].message)
    if patch == [] and not findings.issues:
        return Conclusion(Signal.VALID, case)
    try:
        case = located(contract_type, case)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        detail = f"the path finder raised {describe_error(error)}"
        return hopeless(case, Reason.INTERNAL_ERROR, detail)
    proposal = Proposal(Tier.MICRO_PATCH, (Repair(Tier.MICRO_PATCH, by, patch),), case.codes)
    applied = guarded_apply(contract_type, case, proposal)
    if isinstance(applied, Refused):
        result, reason, faults = Result.REFUSED, Reason.PATCH_REFUSED, applied.faults
    elif faults := applied.findings.issues:
        result, reason = Result.STILL_INVALID, applied.findings.fatal or Reason.INVALID
    else:
        return review(case, proposal, applied)
    case = replace(attempted(case, proposal, result, faults), issues=faults)
    return hopeless(case, reason, faults[0].message, faults)
