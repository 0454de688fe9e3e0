"""Authorities that turn a name into an identity."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from .json.values import Context
from .limits import MAX_ISSUES
from .text.spelling import respells

_LONGEST_KEPT = 500


@dataclass(frozen=True, slots=True)
class Matches:
    """`exact` are the identities that a name stands for. `near` ones are only ever candidates."""

    exact: Sequence[str] = ()
    near: Sequence[str] = ()


class Resolver(Protocol):
    """Looks a name up. An identity must resolve to itself. A plain list means exact matches."""

    def __call__(self, name: str, context: Context, /) -> Matches | Sequence[str]: ...


def fold(name: str) -> str:
    """A name without its letter case and spacing: "In Progress" and "in_progress" fold alike.

    A hyphen is spacing only between two letters; elsewhere it may be a sign, a range or a grade.
    """
    text = name.casefold()
    if "-" in text:
        text = "".join(" " if _is_spacing(text, i) else c for i, c in enumerate(text))
    return " ".join(text.replace("_", " ").split())


def _is_spacing(text: str, index: int) -> bool:
    if text[index] != "-" or index == 0:
        return False
    return text[index - 1].isalpha() and text[index + 1 : index + 2].isalpha()


class Table:
    """A resolver over identities and their aliases."""

    def __init__(self, aliases: Mapping[str, Iterable[str]]) -> None:
        self.identities = tuple(aliases)
        self._known = frozenset(aliases)
        self._by_name: dict[str, list[str]] = {}
        self._spellings: dict[str, list[str]] = {}
        for identity, others in aliases.items():
            for spelling in (identity, *others):
                name = fold(spelling)
                self._spellings.setdefault(name, []).append(spelling)
                if self._by_name.setdefault(name, [])[-1:] != [identity]:
                    self._by_name[name].append(identity)
        self._names = list(self._by_name)
        # A search reads the whole table, and each round of a repair asks for the same names.
        self._searched: dict[str, Matches] = {}

    def __call__(self, name: str, context: Context, /) -> Matches:
        if name in self._known:
            return Matches((name,))
        folded = fold(name)
        if exact := self._by_name.get(folded):
            if len(exact) > 1 or any(respells(name, each) for each in self._spellings[folded]):
                return Matches(tuple(exact))
            return Matches(near=tuple(exact))  # such as `MW`, where the table has `mW`
        found = self._searched.get(folded) or self._search(folded)
        if len(self._searched) >= 10 * MAX_ISSUES:
            self._searched.clear()
        if len(folded) <= _LONGEST_KEPT:
            self._searched[folded] = found
        return found

    def _search(self, folded: str) -> Matches:
        from rapidfuzz import fuzz, process  # slow to import, and most gates never need it

        found = process.extract(folded, self._names, scorer=fuzz.ratio, limit=5, score_cutoff=60)
        close = (name for name, _, _ in found)
        return Matches(near=tuple(dict.fromkeys(i for n in close for i in self._by_name[n])))
