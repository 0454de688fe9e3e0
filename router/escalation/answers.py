"""The validator's way with a resubmission that carries a person's answer."""

from dataclasses import replace

from ...schemas.case import Case, Conclusion, Signal, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import label
from ...schemas.limits import MAX_ISSUES
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Repair, Result
from ...schemas.resubmission import is_answer
from ..model_repair.causes.locate import located
from ..receipts.replay import redo
from .questions import as_asked, askable


def take_answers(
    contract_type: ContractType, opened: Case, repairs: tuple[Repair, ...]
) -> Conclusion:
    """Make the earlier repairs again, with no model, and then the answer. The flow does the rest.

    A kept answer is no attempt: tier 3 still has all of its own, should another issue need it.
    """
    if not is_answer(repairs[-1]) or len(repairs) > MAX_ISSUES:
        detail = f"a resubmission's repairs must end with an answer, and be at most {MAX_ISSUES:,}"
        return hopeless(opened, Reason.BAD_INPUT, detail)
    case = opened
    while len(case.repairs) < len(repairs):
        redone = redo(contract_type, case, repairs)
        if not isinstance(redone, Refused):
            case = redone
        elif len(case.repairs) == len(repairs) - 1:
            asked = as_asked(contract_type, located(contract_type, case))
            return _ask_again(contract_type, asked, repairs[-1], redone.faults)
        else:
            return _overtaken(contract_type, opened, redone.faults[0].message)
    return Conclusion(Signal.INVALID if case.issues else Signal.VALID, case)


def _overtaken(contract_type: ContractType, case: Case, why: str) -> Conclusion:
    detail = (
        f"the repairs before the answer do not hold under `{case.type}` as it is now ({why}); "
        "redrive this record to start afresh"
    )
    return hopeless(case, Reason.TYPE_CHANGED, detail)


def _ask_again(
    contract_type: ContractType, case: Case, answer: Repair, faults: tuple[Issue, ...]
) -> Conclusion:
    """A refused answer changes nothing, and leaves the question open for a better one."""
    paths = [operation.get("path") for operation in answer.patch]
    again = {
        issue.key: _as_question(contract_type, case, issue)
        for issue in askable(contract_type, case)
        if issue.kind == "identity" or any(path in paths for path in issue.causes)
    }
    codes = tuple(dict.fromkeys(code for code, _ in again))
    case = case.with_attempt(Attempt(answer.tier, answer.by, Result.REFUSED, codes, faults))
    why = f"the answer by {answer.by} was refused: {label(faults[0].path)}: {faults[0].message}"
    if not again:
        # An invalid contract stays just that, and open to a better correction.
        return hopeless(case, Reason.INVALID if case.issues else Reason.PATCH_REFUSED, why, faults)
    issues = tuple(again.get(issue.key, issue) for issue in case.issues)
    asked = replace(case, issues=issues, escalated=why)
    return Conclusion(Signal.FOR_PRIMARY_OR_PERSON, asked, faults)


def _as_question(contract_type: ContractType, case: Case, issue: Issue) -> Issue:
    """A model has already given this up, so it goes back to a person and costs no second call."""
    question = issue.question or f"What should {' or '.join(map(label, issue.causes))} be?"
    candidates = issue.candidates
    if not candidates and len(issue.causes) == 1:
        candidates = contract_type.outline.choices(issue.causes[0], case.contract)
    return replace(issue, kind="identity", question=question, candidates=candidates)
