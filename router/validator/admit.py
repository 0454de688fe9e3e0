"""The first look at a new submission: find its tool, validate it, and open a case for it.

Nothing can be validated until the tool is known. So a misspelled tool name is corrected here,
before any tier runs, and the correction is recorded as a repair.
"""

import re
from collections.abc import Collection, Iterable

from ...schemas.case import Case, Stage
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.values import show
from ...schemas.outcome import Reason
from ...schemas.patch import Repair, Tier
from ...schemas.submission import Submission, is_cut_off, stopped_by_itself
from ...schemas.text.spelling import listing, near, respells
from ...schemas.text.words import bare
from .validate import Findings, fatal, validate

_CALL = re.compile("tool|function", re.IGNORECASE)
_ARGUMENTS = re.compile(r"(?<=[({=>]).{2,}", re.DOTALL)
_MAX_NAMES = 15
_MAX_BLANK = 100  # more white space than this means that the model got stuck in a loop
TOOL_NAME, TOOL_CALL = CALL_REPAIRS = ("tool_name", "tool_call")
"""The repairs of a call itself. They come first in a receipt, and have an empty patch."""
_MAX_NAME = 300
# What chat templates put around a name. Any other prefix may be another tool's namespace.
_PREFIX = re.compile(r"(?:functions?|default_api)[.:/](.+?)(?::\d+)?", re.IGNORECASE)
_SUFFIX = re.compile(r"(?:\(\)|<\|channel\|>(?:commentary|analysis|final)?(?: ?json)?)$")
# Punctuation between two digits is not a separator. It is part of a number, such as a version.
_SEPARATOR = re.compile(r"(?<=[^\W\d])[-./:\s]+(?=\w)|(?<=\d)[-./:\s]+(?=[^\W\d])")


def examine(contract_type: ContractType, submission: Submission) -> Findings:
    """Validate a new submission, taking into account how it arrived and why the model stopped."""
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
    """The issue for a cut-off call. SDKs close its JSON, so even valid arguments may be partial."""
    reason = show(submission.finish_reason)
    return Issue("cut_off", "", f"the finish reason {reason} does not say that the call is whole")


def is_call_without_arguments(contract_type: ContractType, submission: Submission) -> bool:
    """Whether a blank input stands for `{}`, which `repair.lossless` may then write.

    If the tool has optional keys, a blank could also be a reply that never arrived. In that case it
    counts only if the finish reason says that the model called a tool.
    """
    policy, finish_reason = contract_type.policy, submission.finish_reason
    if not (policy.enabled and "" in policy.lossless) or submission.raw is None:
        return False
    root = contract_type.schema_index.root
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
    # A model may write the arguments into the name, and those may be private.
    shown = _ARGUMENTS.sub("...", name or "")
    problem = "the input names no type" if name is None else f"there is no type {show(shown)}"
    names, wanted = list(loaded), (name or "")[:200]
    if close := near(wanted, names):
        return Issue("unknown_type", "", f"{problem}; did you mean {' or '.join(close)}?")
    if wanted and len(names) > _MAX_NAMES:
        names = near(wanted, names, _MAX_NAMES + 1, cutoff=0)
    return Issue("unknown_type", "", f"{problem}; expected one of {listing(names, _MAX_NAMES)}")


def tool_named(written: str, names: Collection[str]) -> str | None:
    """The one tool that `written` names, ignoring case, separators and a template's additions."""
    if written in names:
        return written
    if len(written) > _MAX_NAME:
        return None
    text = _SUFFIX.sub("", written.strip().strip("\"'`")).strip()
    readings = [text, inner[1].strip()] if (inner := _PREFIX.fullmatch(text)) else [text]
    if text in names:
        return text
    alike = [(each, name) for each in readings for name in names if bare(each) == bare(name)]
    # `function.list` may be `list` with a prefix, or `function_list` with another separator.
    if readings[-1] in names and all(each == readings[-1] for each, _ in alike):
        return readings[-1]
    if len(alike) != 1:
        return None
    text, name = alike[0]
    return name if respells(_SEPARATOR.sub("_", text), _SEPARATOR.sub("_", name)) else None


def call_repairs(contract_type: ContractType, submission: Submission) -> tuple[Repair, ...]:
    """The repairs that record how the call was found and how its tool's name was corrected."""
    if not contract_type.policy.mends_calls:
        return ()
    repairs, written = [], submission.type
    if submission.found_in:
        repairs.append(Repair(Tier.DETERMINISTIC, TOOL_CALL, [], (submission.found_in,)))
    if written and written != contract_type.name and tool_named(written, [contract_type.name]):
        repairs.append(Repair(Tier.DETERMINISTIC, TOOL_NAME, [], (written,)))
    return tuple(repairs)
