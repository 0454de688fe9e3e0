"""What a person is asked, and how far an answer may reach."""

from collections.abc import Sequence

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import get, label
from ...schemas.json.values import parse_checked, same
from ...schemas.patch import Repair, Tier
from ..applier.apply import Applied, Refused, apply
from ..applier.authority import Authority, authority_of
from ..calls.convergence import is_progress
from ..triage import patchable, reconsiderable


def questions(issues: Sequence[Issue]) -> list[Issue]:
    """Those of a `needs_clarification` record's issues that wait for a person.

    An identity stops the flow before any model is asked, so the others may yet be repaired.
    """
    personal = [issue for issue in issues if issue.kind == "identity"]
    return personal or [issue for issue in issues if issue.question]


def askable(kind: ContractType, case: Case) -> list[Issue]:
    """The issues that can end as a question: identities, and those on which a model may abstain."""
    if not (kind.policy.enabled and case.readable):
        return []
    modelled = [*patchable(kind, case), *reconsiderable(kind, case)]
    return [issue for issue in case.issues if issue.kind == "identity" or issue in modelled]


def apply_answer(kind: ContractType, case: Case, answer: Repair) -> Applied | Refused:
    """Put an answer through the applier. It must settle what it sets, and break nothing else."""
    asked = [path for issue in askable(kind, case) for path in issue.causes]
    applied = apply(kind, case.text, [answer], _authority(kind, asked), case.input.context)
    if isinstance(applied, Refused):
        return applied
    contract = parse_checked(applied.text)
    for operation in answer.patch:
        path = operation["path"]
        if operation["op"] not in ("add", "replace") or path not in asked:
            message = f"an answer sets a value that was asked for, and {label(path)} was not"
            return Refused((Issue("not_allowed", path, message),))
        if not same(get(contract, path), operation["value"], loose_numbers=True):
            message = f"{label(path)} is worked out by code, which gives another value"
            return Refused((Issue("reserved", path, message),))
    findings = applied.findings
    if findings.issues and (findings.fatal or not is_progress(case, [answer], findings)):
        fresh = tuple(issue for issue in findings.issues if issue not in case.issues)
        return Refused(fresh or findings.issues)
    return applied


def _authority(kind: ContractType, asked: Sequence[str]) -> Authority:
    """Nothing is reserved from a person, but the type's locks hold, and so does its `remove`."""
    tiers = (Tier.MICRO_PATCH, Tier.RECONSIDERATION)
    return Authority(
        "repair",
        allow=("",),
        locked=kind.spec.locked,
        remove=[pattern for tier in tiers for pattern in authority_of(kind, tier).remove],
        failing=asked,
        failing_only=True,
    )
