"""A submission's way in: checked, and then opened as a case."""

from collections.abc import Iterable

from ...schemas.case import Case, Stage
from ...schemas.contract_type import ContractType
from ...schemas.finish import is_cut_off
from ...schemas.issue import Issue
from ...schemas.json.values import show
from ...schemas.outcome import Reason
from ...schemas.submission import Submission
from .validate import Findings, fatal, validate


def examine(contract_type: ContractType, submission: Submission) -> Findings:
    raw = submission.raw
    if raw is None:
        return fatal(Reason.BAD_INPUT, "tombstone", "the record has no value")
    findings = validate(contract_type, raw, submission.context)
    # A bare number is the one JSON text that is still valid when its end is missing.
    if findings.readable and raw[-1:].isdigit() and is_cut_off(submission.finish_reason):
        return fatal(Reason.UNREADABLE, "cut_off", "the model was cut off inside a number")
    return findings


def open_case(contract_type: ContractType, submission: Submission, findings: Findings) -> Case:
    return Case(
        stage=Stage.VALIDATOR,
        type=contract_type.name,
        schema_hash=contract_type.schema_hash,
        policy_hash=contract_type.policy_hash,
        input=submission,
        readable=findings.readable,
        shaped=findings.shaped,
        issues=findings.issues,
        found=findings.issues,
    )


def unknown_type(name: str | None, loaded: Iterable[str]) -> Issue:
    problem = "the input names no type" if name is None else f"there is no type {show(name)}"
    return Issue("unknown_type", "", f"{problem}; expected one of {', '.join(loaded)}")
