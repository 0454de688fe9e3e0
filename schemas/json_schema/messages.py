"""The messages of schema issues. They go into prompts and records, so each has a bounded length.

When a value fails every branch of a union, listing the faults of all the branches helps nobody. The
second half of this file picks the branch that the writer most likely meant.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import takewhile

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import Json, Number, shorten, show
from . import forms

MAX_OPTIONS = 12

MISSING_PROPERTY = "this property is required"
UNION_CODES = ("any_of", "one_of")
_MOST_BRANCHES = 4

_EXPECTED = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusive_minimum": "more than {}",
    "exclusive_maximum": "less than {}",
    "multiple_of": "a multiple of {}",
    "min_length": "a length of at least {}",
    "max_length": "a length of at most {}",
    "min_items": "at least {} item(s)",
    "max_items": "at most {} item(s)",
    "min_properties": "at least {} key(s)",
    "max_properties": "at most {} key(s)",
    "min_contains": "at least {} item(s) of the kind that `contains` describes",
    "max_contains": "at most {} item(s) of the kind that `contains` describes",
    "contains": "an item of the kind that `contains` describes",
    "unique_items": "items that all differ",
    "unevaluated_items": "no items beyond those that the schema describes",
    "pattern": "text that matches {}",
    "format": "the format {}",
    "not": "a value that does not fit {}",
}


def quote(value: Json, limit: int = 80) -> str:
    """A value as short JSON for a message. Unlike `show`, it skips most of a large value."""
    if isinstance(value, str):
        return show(value[:limit], limit)
    left = limit

    def clipped(part: Json) -> Json:
        nonlocal left
        left -= 1
        if isinstance(part, dict | list):
            kept = {
                key: clipped(v) for key, v in takewhile(lambda _: left > 0, pointers.members(part))
            }
            return kept if isinstance(part, dict) else list(kept.values())
        if isinstance(part, Decimal):
            return Number(str(part))
        return part[:limit] if isinstance(part, str) else part

    return show(clipped(value), limit)


def expected(wanted: str, value: Json) -> str:
    return f"expected {wanted}, got {quote(value)}"


def one_of(options: Sequence[Json]) -> str:
    listed = ", ".join(quote(option, 40) for option in options[:MAX_OPTIONS])
    more = f" and {len(options) - MAX_OPTIONS} more" if len(options) > MAX_OPTIONS else ""
    return listed if len(options) == 1 else f"one of {listed}{more}"


def keyword_message(code: str, argument: Json, value: Json) -> str | None:
    """The message for a failed keyword, such as `minimum`, or None if we have no wording for it."""
    return expected(_EXPECTED[code].format(quote(argument)), value) if code in _EXPECTED else None


@dataclass(slots=True)
class Mismatch:
    """An issue, with the JSON `types` or the `options` that would have been valid, where known.

    If a union has added the types of its other branches to the message, `alone` is the message as
    it was before that.
    """

    issue: Issue
    types: Sequence[str] = ()
    options: Sequence[Json] = ()
    alone: str | None = None


@dataclass(frozen=True, slots=True)
class Branch:
    """How a value failed one branch of a union.

    `keys` is the number of the value's keys that the branch names.
    """

    faults: Sequence[Mismatch]
    keys: int = 0

    def at(self, path: str, *codes: str) -> list[Mismatch]:
        """The faults at `path` that have one of these codes."""
        return [f for f in self.faults if f.issue.path == path and f.issue.code in codes]


def wrong_type(path: str, value: Json, types: Sequence[str]) -> Mismatch:
    return Mismatch(Issue("type", path, expected(" or ".join(types), value)), types=types)


def not_listed(code: str, path: str, value: Json, options: Sequence[Json]) -> Mismatch:
    message = expected(one_of(options), value)
    return Mismatch(Issue(code, path, message), options=options)


def union_faults(
    code: str, path: str, value: Json, branches: Sequence[Branch]
) -> Sequence[Mismatch]:
    """The faults of the union branch that was clearly meant, or else one for the whole union."""
    found = _of_one_branch(code, path, value, branches)
    if len(found) != 1 or found[0].issue.path != path or isinstance(value, dict | list):
        return found
    return [_with_other_types(found[0], branches)]


def _with_other_types(fault: Mismatch, branches: Sequence[Branch]) -> Mismatch:
    """Add the types that the other branches allow to the message about a scalar.

    A scalar's type says little about which branch was meant: "500" may well be meant as a number.
    """
    issue, alone = fault.issue, fault.alone or fault.issue.message
    own = (f for branch in branches for f in branch.faults if f.issue.path == issue.path)
    types = [name for name in dict.fromkeys(t for f in own for t in f.types) if name != "null"]
    wanted, got, value = alone.partition(", got ")
    if issue.code == "type" or not (types and got and wanted.startswith("expected ")):
        return fault
    message = f"{wanted}, or {' or '.join(types)}{got}{value}"
    return Mismatch(replace(issue, message=message), types, fault.options, alone)


def _of_one_branch(
    code: str, path: str, value: Json, branches: Sequence[Branch]
) -> Sequence[Mismatch]:
    """Find the union branch that the value was meant to fit, and return that branch's faults.

    Branches are ruled out by type, then by `enum` and `const`, then by how well their keys match.
    """
    left = [branch for branch in branches if not branch.at(path, "type", "false_schema")]
    if not left and (types := [t for b in branches for f in b.at(path, "type") for t in f.types]):
        return [wrong_type(path, value, list(dict.fromkeys(types)))]
    if len(left) > 1:
        if unlisted := _unlisted(left, path, value):
            return unlisted
        left = _best(left, lambda branch: not branch.at(path, "enum", "const"))
    if len(left) > 1 and isinstance(value, dict):
        for key, tag in value.items():
            if unlisted := _unlisted(left, pointers.child(path, key), tag):
                return unlisted
        left = _best(left, lambda branch: branch.keys)
        left = _best(left, lambda branch: _has_its_keys(branch, path))
    if len(left) == 1:
        return left[0].faults
    return _shared(left) or [Mismatch(union_issue(code, path, value, left or branches))]


def union_issue(code: str, path: str, value: Json, branches: Sequence[Branch]) -> Issue:
    """One issue for a whole union. It gives the first fault of each of the first few branches."""
    firsts = [branch.faults[0].issue for branch in branches if branch.faults]
    reasons = (f"{issue.path[len(path) :]}: {issue.message}".removeprefix(": ") for issue in firsts)
    said = list(dict.fromkeys(shorten(reason, 100) for reason in reasons))
    either = "; or ".join(said[:_MOST_BRANCHES])
    if len(said) > _MOST_BRANCHES:
        either += f"; or one of {len(said) - _MOST_BRANCHES} more forms"
        if all(i.code == "required" and pointers.parent(i.path) == path for i in firsts):
            keys = dict.fromkeys(pointers.split(issue.path)[-1] for issue in firsts)
            either = f"it needs {one_of(list(keys))}"
    return Issue(code, path, f"{quote(value, 40)} fits none of the allowed forms: {either}")


def _best(branches: Sequence[Branch], score: Callable[[Branch], int]) -> list[Branch]:
    top = max(map(score, branches))
    return [branch for branch in branches if score(branch) == top]


def _unlisted(branches: Sequence[Branch], path: str, value: Json) -> list[Mismatch]:
    """If `value` fails an `enum` or `const` in every branch, one fault listing all the options."""
    options: list[Json] = []
    for branch in branches:
        if not (found := branch.at(path, "enum", "const")):
            return []
        options += found[0].options
    return [not_listed("enum", path, value, forms.distinct(options))]


def _has_its_keys(branch: Branch, path: str) -> bool:
    about_keys = (f.issue for f in branch.faults if f.issue.code == "required")
    return not any(pointers.parent(issue.path) == path for issue in about_keys)


def _shared(branches: Sequence[Branch]) -> list[Mismatch]:
    """The faults that every branch has, which are faults whichever branch was meant."""
    each = [{(f.issue.key, f.issue.message) for f in branch.faults} for branch in branches]
    first = branches[0].faults if branches else ()
    return [f for f in first if all((f.issue.key, f.issue.message) in own for own in each)]
