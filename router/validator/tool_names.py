"""Which tool a name stands for, and the receipt's record of a call that was mended.

The validator needs the tool before it can check anything, so a name is mended on the way in.
"""

import re
from collections.abc import Collection

from ...schemas.contract_type import ContractType
from ...schemas.patch import Repair, Tier
from ...schemas.submission import Submission
from ...schemas.text.spelling import bare, respells

TOOL_NAME, TOOL_CALL = CALL_REPAIRS = ("tool_name", "tool_call")
"""These come first in a receipt. They leave the arguments alone, so their patch is empty."""

_MAX_NAME = 300
# What chat templates put around a name. Any other prefix may be another tool's namespace.
_PREFIX = re.compile(r"(?:functions?|default_api)[.:/](.+?)(?::\d+)?", re.IGNORECASE)
_SUFFIX = re.compile(r"(?:\(\)|<\|channel\|>(?:commentary|analysis|final)?(?: ?json)?)$")
# Between two digits a mark is part of a number, such as a version.
_SEPARATOR = re.compile(r"(?<=[^\W\d])[-./:\s]+(?=\w)|(?<=\d)[-./:\s]+(?=[^\W\d])")


def tool_named(written: str, names: Collection[str]) -> str | None:
    """The one tool whose name this is, apart from case, separators and a template's additions."""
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
    """What was mended on the way to this type, for the receipt."""
    if not contract_type.policy.mends_calls:
        return ()
    repairs, written = [], submission.type
    if submission.found_in:
        repairs.append(Repair(Tier.DETERMINISTIC, TOOL_CALL, [], (submission.found_in,)))
    if written and written != contract_type.name and tool_named(written, [contract_type.name]):
        repairs.append(Repair(Tier.DETERMINISTIC, TOOL_NAME, [], (written,)))
    return tuple(repairs)
