"""pydantic's errors as issues, with true pointers and JSON Schema's codes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json
from ..limits import MAX_ISSUES
from . import unions, wording
from .unions import Branch, Finding

_CODES = {
    "missing": "required",
    "missing_argument": "required",
    "extra_forbidden": "additional_properties",
    "unexpected_keyword_argument": "additional_properties",
    "literal_error": "enum",
    "union_tag_invalid": "enum",
    "union_tag_not_found": "required",
    "greater_than": "exclusive_minimum",
    "greater_than_equal": "minimum",
    "less_than": "exclusive_maximum",
    "less_than_equal": "maximum",
    "string_too_short": "min_length",
    "string_too_long": "max_length",
    "string_pattern_mismatch": "pattern",
    "too_short": "min_items",
    "too_long": "max_items",
    "none_required": "type",
    "is_instance_of": "type",
    "int_from_float": "type",
    "int_parsing": "type",
    "float_parsing": "type",
    "bool_parsing": "type",
}
_FORM = ("type", "enum", "required", "additional_properties")
_KEY = "[key]"


@dataclass(frozen=True, slots=True)
class _Located:
    """`branches` has each union on the way to the issue: its pointer and the branch's label."""

    issue: Issue
    branches: tuple[tuple[str, str | int], ...]


def issues(error: ValidationError, document: Json) -> list[Issue]:
    details = error.errors(include_url=False)[: 20 * MAX_ISSUES]
    found = _resolved([_locate(detail, document) for detail in details], 0, document)
    return list({(issue.key, issue.message): issue for issue in found}.values())


def _resolved(located: Sequence[_Located], depth: int, document: Json) -> Iterator[Issue]:
    """pydantic reports every branch of a plain union, in order. Keep the one that was meant."""

    def union(item: _Located) -> str | None:
        return item.branches[depth][0] if depth < len(item.branches) else None

    for path, group in groupby(located, union):
        if path is None:
            yield from (item.issue for item in group)
            continue
        labelled = groupby(group, lambda item: item.branches[depth][1])
        branches = [list(_resolved(list(own), depth + 1, document)) for _, own in labelled]
        # The declared schema has the say on form. What is left for a branch that the text has the
        # form of is what the model's validators found.
        formed = [own for own in branches if not any(issue.code in _FORM for issue in own)]
        if len(branches) == 1 or len(formed) == 1:
            yield from (formed or branches)[0]
        else:
            failed = [Branch([*map(Finding, own)]) for own in formed or branches]
            yield unions.unclear("any_of", path, pointers.get(document, path), failed)


def _locate(detail: ErrorDetails, document: Json) -> _Located:
    code = _code(detail["type"])
    steps, rest = detail["loc"], ""
    if steps[-1:] == (_KEY,):
        code, steps, rest = "property_names", steps[:-2], pointers.child("", steps[-2])
    elif detail["type"] == "union_tag_not_found" or detail["type"] == "union_tag_invalid":
        names = re.findall(r"'([^']*)'", str(detail.get("ctx", {}).get("discriminator")))
        rest = pointers.child("", names[-1]) if names else ""
        code = code if names else "any_of"
    elif code == "required" and steps:
        steps, rest = steps[:-1], pointers.child("", steps[-1])
    path, branches = _follow(steps, document, detail["input"])
    path += rest
    message = wording.cut(re.sub("^(Value error|Assertion failed), ", "", detail["msg"]))
    value = pointers.get(document, path)
    if code == "required":
        message = wording.MISSING_PROPERTY
    elif code not in ("value_error", "assertion_error") and value is not MISSING:
        message = f"{message}, got {wording.quote(value)}"
    return _Located(Issue(code, path, message), branches)


def _code(kind: str) -> str:
    if kind in _CODES:
        return _CODES[kind]
    if kind.endswith("_type"):
        return "type"
    return "format" if kind.endswith(("_parsing", "_inexact")) else kind


def _follow(
    steps: Sequence[str | int], document: Json, culprit: object
) -> tuple[str, tuple[tuple[str, str | int], ...]]:
    """The pointer in a `loc`, which mixes keys with the labels of union branches.

    A label may be spelled like a key, as in {"type": "text", "text": ...}, so every reading is
    followed, and the one that ends at the value that pydantic refused is the true one.
    """
    readings: dict[str, tuple[Json, tuple[tuple[str, str | int], ...]]] = {"": (document, ())}
    for step in steps:
        longer = {}
        for path, (value, branches) in readings.items():
            member = pointers.get(value, pointers.child("", step))
            if member is not MISSING:
                longer[pointers.child(path, step)] = member, branches
            longer[path] = value, (*branches, (path, step))
        readings = longer
    fewest_labels = sorted(readings, key=lambda path: len(readings[path][1]))
    path = next((p for p in fewest_labels if readings[p][0] == culprit), fewest_labels[0])
    return path, readings[path][1]
