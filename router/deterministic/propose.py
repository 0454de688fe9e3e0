"""Tier 1's stage: framing for text that is not JSON, and otherwise the declared fixes."""

from dataclasses import replace

from ...schemas.case import Case, Proposal
from ...schemas.conclusion import Conclusion, Signal, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.outcome import Reason
from ...schemas.patch import Repair, Tier
from .fixes import FIXES, find_fixes
from .framing import frame

_AUTHORS = frozenset({"framing", "drop", "time_window", *FIXES})
_AUTHORS_WITH_A_SOURCE = ("derived:", "restore:")


def deterministic(contract_type: ContractType, case: Case) -> Conclusion:
    proposal = propose(contract_type, case)
    if isinstance(proposal, Issue):
        return hopeless(replace(case, issues=(proposal,)), Reason.UNREADABLE, proposal.message)
    return Conclusion(Signal.PROPOSED, replace(case, proposal=proposal))


def propose(contract_type: ContractType, case: Case) -> Proposal | Issue:
    """What code would do next, or why the text has no one reading."""
    tier = Tier.DETERMINISTIC
    if case.readable:
        fixes = find_fixes(contract_type, case.contract, case.issues, case.input.context)
        return Proposal(tier, tuple(fixes), case.codes)
    framed = frame(case.text.decode(), contract_type.outline, case.input.finish_reason)
    if isinstance(framed, Issue):
        return framed
    repair = Repair(tier, "framing", [], framed.notes)
    return Proposal(tier, (repair,), case.codes, text=framed.text)


def is_code(by: str) -> bool:
    """Whether a repair's author has the name of one of code's own repairs."""
    return by in _AUTHORS or by.startswith(_AUTHORS_WITH_A_SOURCE)
