"""A submission's way in: checked, and then opened as a case."""

import re
from collections.abc import Iterable

from ...schemas.case import Case, Stage
from ...schemas.contract_type import ContractType
from ...schemas.finish import is_cut_off, stopped_by_itself
from ...schemas.issue import Issue
from ...schemas.json.values import show
from ...schemas.outcome import Reason
from ...schemas.submission import Submission
from ...schemas.text.spelling import listing, near
from .tool_names import call_repairs
from .validate import Findings, fatal, validate

_CALL = re.compile("tool|function", re.IGNORECASE)
_ARGUMENTS = re.compile(r"(?<=[({=>]).{2,}", re.DOTALL)
_MAX_NAMES = 15
_MAX_BLANK = 100  # a longer run of white space is a model that has run away


def examine(contract_type: ContractType, submission: Submission) -> Findings:
    raw = submission.raw
    if raw is None:
        return fatal(Reason.BAD_INPUT, "tombstone", "the record has no value")
    if contract_type.is_tool and is_cut_off(submission.finish_reason):
        return fatal(Reason.UNREADABLE, "cut_off", stopped_call(submission).message)
    if submission.found_in and not contract_type.policy.mends_calls:
        message = "this did not come as a tool call, and the tool has no repair.tool_calls"
        return fatal(Reason.UNREADABLE, "not_a_call", message)
    findings = validate(contract_type, raw, submission.context)
    # A bare number is the one JSON text that is still valid when its end is missing.
    if findings.readable and raw[-1:].isdigit() and is_cut_off(submission.finish_reason):
        return fatal(Reason.UNREADABLE, "cut_off", "the model was cut off inside a number")
    if findings.fatal and is_call_without_arguments(contract_type, submission):
        return findings._replace(fatal=None)
    return findings


def stopped_call(submission: Submission) -> Issue:
    """SDKs close a call that was cut off, so even valid arguments may be only a part."""
    reason = show(submission.finish_reason)
    return Issue("cut_off", "", f"the finish reason {reason} does not say that the call is whole")


def is_call_without_arguments(contract_type: ContractType, submission: Submission) -> bool:
    """Whether the input is blank and stands for `{}`, which `repair.lossless` may then write.

    Where there are optional keys, a blank could also be a reply that never came. So it counts
    only if the producer says that the model called a tool.
    """
    policy, finish_reason = contract_type.policy, submission.finish_reason
    if not (policy.enabled and "" in policy.lossless) or submission.raw is None:
        return False
    root = contract_type.outline.root
    if len(submission.raw) > _MAX_BLANK or submission.raw.strip() or not root.accepts({}):
        return False
    takes_none = root.keywords("properties") or False in root.keywords("additionalProperties")
    if takes_none and not root.names:
        return not is_cut_off(finish_reason)
    return stopped_by_itself(finish_reason) and bool(_CALL.search(finish_reason or ""))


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
        repairs=call_repairs(contract_type, submission),
    )


def unknown_type(name: str | None, loaded: Iterable[str]) -> Issue:
    shown = _ARGUMENTS.sub("...", name or "")  # a model may write them, private or not, in the name
    problem = "the input names no type" if name is None else f"there is no type {show(shown)}"
    names, wanted = list(loaded), (name or "")[:200]
    if close := near(wanted, names):
        return Issue("unknown_type", "", f"{problem}; did you mean {' or '.join(close)}?")
    if wanted and len(names) > _MAX_NAMES:
        names = near(wanted, names, _MAX_NAMES + 1, cutoff=0)
    return Issue("unknown_type", "", f"{problem}; expected one of {listing(names, _MAX_NAMES)}")
