"""Tier 2: narrow the issues to named targets, and have the patcher ask for their values."""

from ..schemas.case import Case
from ..schemas.contract_type import ContractType
from ..schemas.patch import Tier
from ..schemas.values import parse_checked
from .authority import authority_of
from .dialogue import Dialogue
from .narrowing import narrow
from .patcher import ask_for_values
from .triage import patchable


def micro_patch(kind: ContractType, case: Case) -> Dialogue:
    contract = parse_checked(case.text)
    most = authority_of(kind, Tier.MICRO_PATCH).max_operations
    targets = narrow(kind, contract, patchable(kind, case))[:most]
    return ask_for_values(kind, case, contract, targets)
