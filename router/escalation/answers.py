"""The validator's way with a resubmission that carries a person's answer."""

from dataclasses import replace

from ...schemas.case import Case, Stage
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import label
from ...schemas.json.values import parse_checked
from ...schemas.limits import MAX_ISSUES
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Repair, Result
from ...schemas.resubmission import is_answer
from .. import events
from ..applier.apply import Refused
from ..causes.locate import located
from ..receipts.replay import redo
from ..steps import Step, accept, attempted, fail, forward
from .questions import askable


def take_answers(kind: ContractType, opened: Case, repairs: tuple[Repair, ...]) -> Step:
    """Make the earlier repairs again, with no model, and then the answer. The flow does the rest.

    A kept answer is no attempt: tier 3 still has all of its own, should another issue need it.
    """
    if not is_answer(repairs[-1]) or len(repairs) > MAX_ISSUES:
        detail = f"a resubmission's repairs must end with an answer, and be at most {MAX_ISSUES:,}"
        return fail(opened, Reason.BAD_INPUT, detail)
    case = opened
    while len(case.repairs) < len(repairs):
        redone = redo(kind, case, repairs)
        if not isinstance(redone, Refused):
            case = redone
        elif len(case.repairs) == len(repairs) - 1:
            return _ask_again(kind, located(kind, case), repairs[-1], redone.faults)
        else:
            return _overtaken(kind, opened, redone.faults[0].message)
    return forward(case, Stage.ROUTER) if case.issues else accept(case)


def _overtaken(kind: ContractType, case: Case, why: str) -> Step:
    detail = (
        f"the repairs before the answer do not hold under `{kind.name}` as it is now ({why}); "
        "redrive this record to start afresh"
    )
    return fail(case, Reason.TYPE_CHANGED, detail)


def _ask_again(kind: ContractType, case: Case, answer: Repair, faults: tuple[Issue, ...]) -> Step:
    """A refused answer changes nothing, and leaves the question open for a better one."""
    paths = [operation.get("path") for operation in answer.patch]
    again = {
        issue.key: _as_question(kind, case, issue)
        for issue in askable(kind, case)
        if issue.kind == "identity" or any(path in paths for path in issue.causes)
    }
    codes = tuple(dict.fromkeys(code for code, _ in again))
    case = attempted(case, Attempt(answer.tier, answer.by, Result.REFUSED, codes, faults))
    violation = events.schema_violation(case, answer.tier, faults)
    why = f"the answer by {answer.by} was refused: {label(faults[0].path)}: {faults[0].message}"
    if not again:
        return fail(case, Reason.PATCH_REFUSED, why, violation)
    issues = tuple(again.get(issue.key, issue) for issue in case.issues)
    return forward(replace(case, issues=issues, escalated=why), Stage.ESCALATION, violation)


def _as_question(kind: ContractType, case: Case, issue: Issue) -> Issue:
    """A model has already given this up, so it goes back to a person and costs no second call."""
    question = issue.question or f"What should {' or '.join(map(label, issue.causes))} be?"
    candidates = issue.candidates
    if not candidates and len(issue.causes) == 1:
        candidates = kind.outline.choices(issue.causes[0], parse_checked(case.text))
    return replace(issue, kind="identity", question=question, candidates=candidates)
