"""The escalation stage: a question for a person, or the primary model's turn."""

from ...schemas.case import Case, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.outcome import Reason
from ...schemas.patch import Tier
from ..model_repair.consult import Caller, Calls
from ..model_repair.models import Role
from ..model_repair.reconsider.propose import reconsider
from ..triage import open_issues, reconsiderable


def escalation(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    why = case.escalated or ""
    if any(issue.kind == "identity" for issue in case.issues):
        return hopeless(case, Reason.NEEDS_CLARIFICATION, why)
    reachable = reconsiderable(contract_type, case)
    authorized = all(issue in reachable for issue in open_issues(contract_type, case))
    gave_up = case.stop(Tier.MICRO_PATCH)
    if gave_up and not (authorized and caller.models.of(Role.PRIMARY) is not None):
        return hopeless(case, gave_up.reason, gave_up.detail)
    if not authorized:
        return hopeless(case, Reason.INVALID, f"repair.reconsider does not cover it all: {why}")
    talk = reconsider(contract_type, case, has_second=caller.has_second)
    return (yield from caller.consult(case, Tier.RECONSIDERATION, talk))
