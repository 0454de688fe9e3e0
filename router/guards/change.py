"""What a model's answer changed, value by value, and what there is to judge it by."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.identity import Table
from ...schemas.issue import Issue
from ...schemas.json.pointer import get, leaves, names, related, split
from ...schemas.json.values import MISSING, Json, same
from ...schemas.patch import Operation
from .passage import Passage


class Written(NamedTuple):
    """`old` stood at `path`, or is MISSING."""

    path: str
    old: Json
    new: Json


class Change:
    """`difference` is the real one, as `diff` gives it. `shown` is what a narrowing looked up."""

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        before: Json,
        difference: Sequence[Operation],
        shown: Json = None,
    ) -> None:
        self.case, self.before, self.shown = case, before, shown
        self.outline, self.composed = contract_type.outline, contract_type.policy.composed
        self._tables = {at: t for at, t in contract_type.resolvers.items() if isinstance(t, Table)}
        self.locale = contract_type.locale(case.input.context)
        self.passage = cache(lambda text: Passage(text, self.locale))
        self.every = [
            Written(
                step["path"],
                MISSING if step["op"] == "add" else get(before, step["path"]),
                step.get("value", MISSING),
            )
            for step in difference
        ]

    @cached_property
    def written(self) -> list[Written]:
        """The new values. One that only moved, untouched, is the producer's and not the model's."""
        left = [
            value
            for each in self.every
            if each.old is not MISSING
            for value in _parts(each.old, deep=each.new is MISSING)
        ]
        written = []
        for each in (each for each in self.every if each.new is not MISSING):
            moved = next((at for at, value in enumerate(left) if same(value, each.new)), None)
            if moved is None:
                written.append(each)
            else:
                del left[moved]
        return written

    def leaves(self) -> Iterator[tuple[Written, str, Json]]:
        """Each new scalar or empty container, with its path."""
        return ((each, *leaf) for each in self.written for leaf in leaves(each.new, each.path))

    def was_offered(self, path: str, value: Json) -> bool:
        """Whether the model was shown the value among those of the field's table."""
        tables = (table for pattern, table in self._tables.items() if names(pattern, path))
        known = any(value in table.identities for table in tables)
        return known and any(same(value, leaf) for _, leaf in leaves(self.shown))

    def is_in_a_table(self, text: str) -> bool:
        return any(text in table.identities for table in self._tables.values())

    def issues_at(self, path: str) -> list[Issue]:
        issues = self.case.issues
        return [i for i in issues if any(related(p, path) for p in (i.path, *i.causes))]


def key_of(path: str) -> str:
    return next((key for key in reversed(split(path)) if not key.isdigit()), "value")


def _parts(value: Json, *, deep: bool) -> Iterator[Json]:
    yield value
    if deep and isinstance(value, dict | list):
        yield from (leaf for _, leaf in leaves(value))
