"""Which branch of a union a value was meant for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import Json
from . import wording
from .schema_index import forms

UNION_CODES = ("any_of", "one_of")
_MOST_BRANCHES = 4


@dataclass(slots=True)
class Finding:
    """An issue, with the JSON types or the values that would have done where those are known.

    `alone` is the message before a union added its other `types` to it.
    """

    issue: Issue
    types: Sequence[str] = ()
    options: Sequence[Json] = ()
    alone: str | None = None


@dataclass(frozen=True, slots=True)
class Branch:
    """How one branch failed. `keys` counts those of the object's keys that it declares."""

    findings: Sequence[Finding]
    keys: int = 0

    def at(self, path: str, *codes: str) -> list[Finding]:
        return [f for f in self.findings if f.issue.path == path and f.issue.code in codes]


def wrong_type(path: str, value: Json, types: Sequence[str]) -> Finding:
    return Finding(Issue("type", path, wording.expected(" or ".join(types), value)), types=types)


def not_listed(code: str, path: str, value: Json, options: Sequence[Json]) -> Finding:
    message = wording.expected(wording.one_of(options), value)
    return Finding(Issue(code, path, message), options=options)


def meant(code: str, path: str, value: Json, branches: Sequence[Branch]) -> Sequence[Finding]:
    """The findings of the one branch that was clearly meant, or else one for the union."""
    found = _of_one_branch(code, path, value, branches)
    if len(found) != 1 or found[0].issue.path != path or isinstance(value, dict | list):
        return found
    return [_with_other_types(found[0], branches)]


def _with_other_types(finding: Finding, branches: Sequence[Branch]) -> Finding:
    """A scalar's type is a poor sign of its branch: "500" may well be meant for the number."""
    issue, alone = finding.issue, finding.alone or finding.issue.message
    own = (f for branch in branches for f in branch.findings if f.issue.path == issue.path)
    types = [name for name in dict.fromkeys(t for f in own for t in f.types) if name != "null"]
    wanted, got, value = alone.partition(", got ")
    if issue.code == "type" or not (types and got and wanted.startswith("expected ")):
        return finding
    message = f"{wanted}, or {' or '.join(types)}{got}{value}"
    return Finding(replace(issue, message=message), types, finding.options, alone)


def _of_one_branch(
    code: str, path: str, value: Json, branches: Sequence[Branch]
) -> Sequence[Finding]:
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
        return left[0].findings
    return _shared(left) or [Finding(unclear(code, path, value, left or branches))]


def unclear(code: str, path: str, value: Json, branches: Sequence[Branch]) -> Issue:
    """One issue with the first fault of each branch, or else with a count of those left out."""
    firsts = [branch.findings[0].issue for branch in branches if branch.findings]
    reasons = (f"{issue.path[len(path) :]}: {issue.message}".removeprefix(": ") for issue in firsts)
    said = list(dict.fromkeys(wording.cut(reason, 100) for reason in reasons))
    either = "; or ".join(said[:_MOST_BRANCHES])
    if len(said) > _MOST_BRANCHES:
        either += f"; or one of {len(said) - _MOST_BRANCHES} more forms"
        if all(i.code == "required" and pointers.parent(i.path) == path for i in firsts):
            keys = dict.fromkeys(pointers.split(issue.path)[-1] for issue in firsts)
            either = f"it needs {wording.one_of(list(keys))}"
    return Issue(code, path, f"{wording.quote(value, 40)} fits none of the allowed forms: {either}")


def _best(branches: Sequence[Branch], score: Callable[[Branch], int]) -> list[Branch]:
    top = max(map(score, branches))
    return [branch for branch in branches if score(branch) == top]


def _unlisted(branches: Sequence[Branch], path: str, value: Json) -> list[Finding]:
    """One `enum` finding, where every branch lists values for `path` and none lists this one."""
    options: list[Json] = []
    for branch in branches:
        if not (found := branch.at(path, "enum", "const")):
            return []
        options += found[0].options
    return [not_listed("enum", path, value, forms.distinct(options))]


def _has_its_keys(branch: Branch, path: str) -> bool:
    about_keys = (f.issue for f in branch.findings if f.issue.code == "required")
    return not any(pointers.parent(issue.path) == path for issue in about_keys)


def _shared(branches: Sequence[Branch]) -> list[Finding]:
    """What fails in every branch, and so is wrong whichever was meant."""
    each = [{(f.issue.key, f.issue.message) for f in branch.findings} for branch in branches]
    first = branches[0].findings if branches else ()
    return [f for f in first if all((f.issue.key, f.issue.message) in own for own in each)]
