"""Which branch of a union a value was meant for, judged by how each branch failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .. import pointer as pointers
from ..issue import Issue
from ..values import Json, same, show
from . import wording


@dataclass(frozen=True, slots=True)
class Finding:
    """An issue, with the JSON types or the values that would have done where those are known."""

    issue: Issue
    types: Sequence[str] = ()
    options: Sequence[Json] = ()


Branch: TypeAlias = Sequence[Finding]


def wrong_type(path: str, value: Json, types: Sequence[str]) -> Finding:
    return Finding(Issue("type", path, wording.expected(" or ".join(types), value)), types=types)


def not_listed(code: str, path: str, value: Json, options: Sequence[Json]) -> Finding:
    return Finding(Issue(code, path, wording.expected(wording.one_of(options), value)), (), options)


def meant(code: str, path: str, value: Json, branches: Sequence[Branch]) -> Branch:
    """The findings of the one branch that was clearly meant, or else one for the union."""
    left = [branch for branch in branches if not _at(branch, path, "type", "false_schema")]
    if not left:
        types = [name for branch in branches for f in _at(branch, path, "type") for name in f.types]
        if types:
            return [wrong_type(path, value, list(dict.fromkeys(types)))]
    if len(left) > 1 and (listed := _pooled(left, path, value)):
        return listed
    if len(left) > 1 and isinstance(value, dict):
        for key, tag in value.items():
            if unknown := _pooled(left, pointers.child(path, key), tag, tag=True):
                return unknown
        left = [branch for branch in left if not _mistagged(branch, path)] or left
        left = _best_fitting(left, path)
    if len(left) == 1:
        return left[0]
    # What fails in every branch is wrong whichever was meant.
    shared = [
        finding
        for finding in (left[0] if left else ())
        if all(any(other.issue == finding.issue for other in branch) for branch in left[1:])
    ]
    return shared or [Finding(Issue(code, path, _unclear(path, value, left or branches)))]


def _at(branch: Branch, path: str, *codes: str) -> list[Finding]:
    return [f for f in branch if f.issue.path == path and f.issue.code in codes]


def _pooled(branches: Sequence[Branch], path: str, value: Json, *, tag: bool = False) -> Branch:
    """One `enum` finding, where every branch lists values for `path` and none lists this one."""
    each = [_at(branch, path, "enum", "const") for branch in branches]
    if not all(each):
        return []
    options: list[Json] = []
    for found in each:
        options += [o for o in found[0].options if not any(same(o, seen) for seen in options)]
    if tag and all(len(found[0].options) == len(options) for found in each):
        return []  # the same list in every branch tells none of them apart
    return [not_listed("enum", path, value, options)]


def _mistagged(branch: Branch, path: str) -> bool:
    return any(
        len(f.options) == 1 and f.issue.path != path and pointers.parent(f.issue.path) == path
        for f in branch
    )


def _best_fitting(branches: Sequence[Branch], path: str) -> list[Branch]:
    """The branches whose keys the object has: none is missing and none is extra."""
    fitting = [
        branch
        for branch in branches
        if not any(
            f.issue.code in ("required", "additional_properties")
            and pointers.parent(f.issue.path) == path
            for f in branch
        )
    ]
    return fitting or list(branches)


def _unclear(path: str, value: Json, branches: Sequence[Branch]) -> str:
    firsts = (branch[0].issue for branch in branches[:4] if branch)
    reasons = (
        wording.cut(f"{i.path[len(path) :]}: {i.message}".removeprefix(": "), 100) for i in firsts
    )
    return f"{show(value, 40)} fits none of the allowed forms: {'; or '.join(reasons)}"
