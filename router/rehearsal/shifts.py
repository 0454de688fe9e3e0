"""Where one version of the types has more or less authority than another."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import covers, names
from ...schemas.json.values import MISSING, Json, same, show
from ..applier.diff import changes
from .terms import Effect, Term, Terms, effect_of, terms_of

_INCLUDED_IN = {
    "repair.enums": "repair.lossless",
    "repair.casts": "repair.lossless",
    "repair.micro_patch.locked": "locked",
    "repair.reconsider.locked": "locked",
}
_NO_TERMS = Terms([], {}, set())


@dataclass(frozen=True, slots=True)
class Shift:
    """`path` is a pattern, or under the key `schema` a pointer into the schema."""

    type: str
    key: str
    path: str | None
    change: str


@dataclass(slots=True)
class Shifts:
    """`other` are changes to what exists and what is valid, which grant nothing by themselves."""

    wider: list[Shift] = field(default_factory=list)
    narrower: list[Shift] = field(default_factory=list)
    other: list[Shift] = field(default_factory=list)


def shifts(old: Mapping[str, ContractType], new: Mapping[str, ContractType]) -> Shifts:
    found = Shifts()
    if len(old) == len(new) == 1 and old.keys() != new.keys():
        (was,), (name,) = old, new
        found.other.append(Shift(name, "name", None, f"{show(was)} -> {show(name)}"))
        old = {name: old[was]}
    for name in {**new, **old}:
        before, after = old.get(name), new.get(name)
        if before and after:
            found.other += _schema_changes(name, before, after)
        else:
            found.other.append(Shift(name, "type", None, "added" if after else "removed"))
        terms = (terms_of(each) if each else _NO_TERMS for each in (before, after))
        for is_wider, *shift in _compared(*terms):
            (found.wider if is_wider else found.narrower).append(Shift(name, *shift))
    return found


def _compared(old: Terms, new: Terms) -> Iterator[tuple[bool, str, Json, str]]:
    """Whether each difference widens, with its key, its path and its words."""
    for term in _beyond(new, old):
        yield term.effect is not Effect.WITHHOLDS, term.key, term.path, _words("added", term)
    for term in _beyond(old, new):
        yield term.effect is not Effect.GRANTS, term.key, term.path, _words("removed", term)
    for key in {**new.settings, **old.settings}:
        before, after = old.settings.get(key, MISSING), new.settings.get(key, MISSING)
        if MISSING in (before, after):  # its section is in force on one side alone
            grants = key != "repair.enabled" and effect_of(key) is not Effect.WITHHOLDS
            if grants and (before is True or after is True):
                yield after is True, key, None, "turned on" if after is True else "turned off"
        elif not same(before, after, loose_numbers=True):
            yield _widens(key, before, after), key, None, f"{show(before)} -> {show(after)}"


def _widens(key: str, before: Json, after: Json) -> bool:
    if (effect := effect_of(key)) is Effect.UNORDERED:
        return True
    low, high = (math.inf if value is None else value for value in (before, after))  # no cap
    return bool(low < high) == (effect is Effect.GRANTS)


def _words(verb: str, term: Term) -> str:
    return f"{verb} {term.what}".strip()


def _beyond(these: Terms, those: Terms) -> Iterator[Term]:
    """The terms of one side that nothing on the other side amounts to."""
    paths = defaultdict(list)
    for term in those.entries:
        paths[term.key, term.what].append(term.path)
    for term in dict.fromkeys(these.entries):
        keys = (term.key, _INCLUDED_IN.get(term.key, term.key))
        includes = covers if term.reaches_down else names
        others = (path for key in keys for path in paths.get((key, term.what), ()))
        if not any(
            path == term.path or (None not in (path, term.path) and includes(path, term.path))  # type: ignore[arg-type]
            for path in others
        ) and (term.effect is not Effect.WITHHOLDS or _would_restrain(term, those)):
            yield term


def _would_restrain(term: Term, those: Terms) -> bool:
    """A tier's locks and guards say nothing about a side that does not give it that power."""
    section = term.key.rpartition(".")[0]
    if section.count(".") == 0:
        return bool(those.sections)
    allowed = [each.path or "" for each in those.entries if each.key == f"{section}.allow"]
    return any(_meet(pattern, term.path or "") for pattern in allowed)


def _meet(one: str, other: str) -> bool:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return all(a == b or "*" in (a, b) for a, b in pairs)


def _schema_changes(name: str, old: ContractType, new: ContractType) -> Iterator[Shift]:
    for path, before, after in changes(old.shape.schema, new.shape.schema):
        yield Shift(name, "schema", path, f"{show(before)} -> {show(after)}")
