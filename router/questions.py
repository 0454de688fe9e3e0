"""Which issues a person is asked about, and what a person's answer may change."""

from collections.abc import Sequence

from ..schemas.case import Case, Proposal
from ..schemas.contract_type import ContractType
from ..schemas.issue import UNCONFIRMED, Issue, Refused
from ..schemas.json.pointer import get, label
from ..schemas.json.values import parse_trusted, same
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Repair
from ..schemas.submission import confirmed_paths
from .applier.apply import Applied, is_progress
from .applier.authority import authority_of_person
from .guards.confirm import unconfirmed
from .guards.lost_words import guarded_apply
from .triage import patchable, reconsiderable
from .validator.validate import Findings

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
"""A record that failed for one of these reasons has no question, but can be corrected."""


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


def askable(contract_type: ContractType, case: Case) -> list[Issue]:
    """The issues that can end as a question: identities, and those that a model may give up on."""
    if not (contract_type.policy.enabled and case.readable):
        return [issue for issue in case.issues if issue.code == UNCONFIRMED]
    modelled = [*patchable(contract_type, case), *reconsiderable(contract_type, case)]
    return [issue for issue in case.issues if issue.kind == "identity" or issue in modelled]


def as_asked(contract_type: ContractType, case: Case) -> Case:
    """The case with the issues that the person saw: for a valid contract, those of `confirm`."""
    return case if case.issues else case.but(issues=unconfirmed(contract_type, case))


def apply_answer(contract_type: ContractType, case: Case, answer: Repair) -> Applied | Refused:
    """Apply a person's answer. It must cure the values that it sets, and break nothing else."""
    is_valid, case = not case.issues, as_asked(contract_type, case)
    if confirmed_paths(answer) and not (is_valid and case.issues):
        return Refused((Issue("not_allowed", "", "the contract has nothing to confirm"),))
    if confirmed_paths(answer) and not answer.patch:
        return Applied(case.text, (answer,), Findings((), readable=True, shaped=True))
    asked = [path for issue in case.issues for path in issue.causes]
    authority = authority_of_person(contract_type, asked)
    if is_valid:  # the person was asked about the whole value, so may give a shorter list
        authority = authority._replace(remove=[*authority.remove, *asked])
    applied = guarded_apply(contract_type, case, Proposal(answer.tier, (answer,)), authority)
    if isinstance(applied, Refused):
        return applied
    contract = parse_trusted(applied.text)
    for operation in answer.patch:
        path = operation["path"]
        if operation["op"] not in ("add", "replace") or path not in asked:
            message = f"an answer sets a failing value, and {label(path)} is not one"
            return Refused((Issue("not_allowed", path, message),))
        if not same(get(contract, path), operation["value"], loose_numbers=True):
            message = f"{label(path)} is worked out by code, which gives another value"
            return Refused((Issue("reserved", path, message),))
    findings = applied.findings
    if findings.issues and (findings.fatal or not is_progress(case, [answer], findings)):
        fresh = tuple(issue for issue in findings.issues if issue not in case.issues)
        return Refused(fresh or findings.issues)
    return applied
