"""Tier 1: the repairs that code makes, without a model.

Start at `deterministic`, below. It uses `framing/` to recover JSON from a reply's text, and
`fixes/` to correct values in a document. `tool_calls.py` prepares an agent's tool calls before
their arguments are validated.
"""

from ...schemas.case import Case, Conclusion, Proposal, Signal, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.outcome import Reason
from ...schemas.patch import Check, Repair, Tier
from ...schemas.private.mask import unreadable
from ..validator.validate import CALL_REPAIRS, is_call_without_arguments
from .fixes import FIXES, FIXES_WITH_A_SOURCE, find_fixes
from .fixes.fix import as_repairs
from .framing import EXTRA_TEXT, find_document, frame, frame_yaml, without_document

EMPTY_ARGUMENTS = "empty_arguments"
READINGS = ("framing", EMPTY_ARGUMENTS)
"""The names of the repairs that turn text into a document. These repairs have an empty patch."""
PROSE_READ = "prose_read_by_model"
"""The note on a framing repair that dropped prose because a model found the prose harmless."""
_MAX_PROSE = 1000  # characters


def deterministic(contract_type: ContractType, case: Case) -> Conclusion:
    """Propose a tier 1 repair. If triage has already worked out the fixes, they are reused."""
    if case.readable:
        return Conclusion(
            Signal.PROPOSED, case if case.proposal else with_fixes(contract_type, case)
        )
    proposal = propose_framing(contract_type, case)
    if isinstance(proposal, Issue):
        case = case.but(issues=(proposal,))
        if proposal.code == EXTRA_TEXT and prose_to_read(contract_type, case):
            return Conclusion(Signal.NEEDS_CHECK, case.but(check=Check.FINAL_ANSWER))
        return hopeless(case, Reason.UNREADABLE, proposal.message)
    return Conclusion(Signal.PROPOSED, case.but(proposal=proposal))


def with_fixes(contract_type: ContractType, case: Case) -> Case:
    """Return the case with the applicable fixes as its proposal. The proposal may be empty."""
    repairs = as_repairs(find_fixes(contract_type, case))
    return case.but(proposal=Proposal(Tier.DETERMINISTIC, repairs, case.codes))


def prose_to_read(contract_type: ContractType, case: Case) -> str | None:
    """Return the prose around a reply's document, if a model may be asked whether it is harmless.

    A type with private values never asks, because we cannot tell which words of prose are private.
    A type that accepts YAML never asks either, because a value in braces inside the YAML could be
    mistaken for the whole document.
    """
    policy = contract_type.policy
    if not policy.has_model_tier or contract_type.privacy or policy.yaml:
        return None
    prose = without_document(case.text.decode(), contract_type.schema_index, "<JSON>")
    return prose if prose and len(prose) <= _MAX_PROSE else None


def propose_framing(
    contract_type: ContractType, case: Case, *, read: bool = False
) -> Proposal | Issue:
    """Propose the document in a text that is not JSON, or return the issue that prevents it.

    `read` is true if a model has read the prose and confirmed that the document is the final
    answer.
    """
    tier = Tier.DETERMINISTIC
    if is_call_without_arguments(contract_type, case.input):
        return Proposal(tier, (Repair(tier, EMPTY_ARGUMENTS, []),), case.codes, text=b"{}")
    reply = case.text.decode(), contract_type.schema_index, case.input.finish_reason
    read = read and bool(prose_to_read(contract_type, case))
    policy = contract_type.policy
    if policy.yaml:
        framed = frame_yaml(*reply, contract_type.name, or_json=policy.framing)
    else:
        framed = find_document(*reply) if read else frame(*reply, contract_type.name)
    if isinstance(framed, Issue):
        return unreadable(framed, yaml=policy.yaml) if contract_type.privacy else framed
    repair = Repair(tier, "framing", [], (*framed.notes, *[PROSE_READ] * read))
    return Proposal(tier, (repair,), case.codes, text=framed.text)


def is_builtin_repair(by: str) -> bool:
    """Whether `by`, the author named in a repair, is one of our own tier 1 repairs."""
    return by in (*READINGS, *CALL_REPAIRS) or by in FIXES or by.startswith(FIXES_WITH_A_SOURCE)
