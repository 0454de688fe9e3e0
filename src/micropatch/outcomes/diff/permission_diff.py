"""Where one version of the types has more or less authority than another."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import ANY_DEPTH, includes, label, meet
from ...schemas.json.values import MISSING, Json, same, show
from .schema_changes import repairable_patterns, schema_changes
from .terms import Effect, Term, Terms, effect_of, terms_of

_INCLUDED_IN = {
    "repair.enums": "repair.lossless",
    "repair.casts": "repair.lossless",
    "repair.micro_patch.locked": "locked",
    "repair.reconsider.locked": "locked",
}
_NEW_ISSUES = ("rules", "references", "choices", "model")
"""A further entry under these keys finds new issues, which a fix or a model may then repair."""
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
    """`wider` has all that is not shown to be harmless. `other` has the types that were removed."""

    wider: list[Shift] = field(default_factory=list)
    narrower: list[Shift] = field(default_factory=list)
    other: list[Shift] = field(default_factory=list)


def shifts(
    old: Mapping[str, ContractType],
    new: Mapping[str, ContractType],
    moved: Mapping[str, Mapping[str, str]] = {},
) -> Shifts:
    """The changes of policy and schema. The caller compares the code of the types' functions.

    `moved` has, by type, the old name of each function that is unchanged but for its name.
    """
    found = Shifts()
    if len(old) == len(new) == 1 and old.keys() != new.keys():
        (was,), (name,) = old, new
        found.wider.append(Shift(name, "name", None, f"{show(was)} -> {show(name)}"))
        old = {name: old[was]}
    if len(new) == 1 < len(old):
        change = "now the only type, so it also takes the inputs that name none"
        found.wider.append(Shift(next(iter(new)), "type", None, change))
    for name in {**new, **old}:
        before, after = old.get(name), new.get(name)
        if before is None:
            found.wider.append(Shift(name, "type", None, "added"))
        elif after is None:
            found.other.append(Shift(name, "type", None, "removed"))
        elif before.shape is not after.shape:
            for is_wider, path, change in schema_changes(before, after):
                side = found.wider if is_wider else found.narrower
                side.append(Shift(name, "schema", path, change))
        if before and after and before.checks_keys and not after.checks_keys:
            change = "a plain schema with no repair accepts a known key in another spelling"
            found.wider.append(Shift(name, "repair", None, change))
        had = terms_of(before) if before else _NO_TERMS
        has = terms_of(after, moved.get(name, {})) if after else _NO_TERMS
        if before and after and _is_another(before, after):
            had = _without_grants(had)
        repairs = bool(after and repairable_patterns(after))
        for is_wider, *shift in _compared(had, has, repairs):
            (found.wider if is_wider else found.narrower).append(Shift(name, *shift))
    return found


def _is_another(old: ContractType, new: ContractType) -> bool:
    """As when one tool takes another's place, and the shared policy now applies to it."""
    return old.name != new.name and old.schema_hash != new.schema_hash


def _without_grants(terms: Terms) -> Terms:
    entries = [term for term in terms.entries if term.effect is not Effect.GRANTS]
    settings = {k: v for k, v in terms.settings.items() if effect_of(k) is not Effect.GRANTS}
    return Terms(entries, settings, terms.sections)


def _compared(old: Terms, new: Terms, repairs: bool) -> Iterator[tuple[bool, str, Json, str]]:
    """Whether each difference widens, with its key, its path and its words.

    `repairs` says whether the new version lets any tier change a value.
    """
    for term, words in _beyond(new, old):
        if repairs and term.key in _NEW_ISSUES:
            yield True, term.key, term.path, f"added {words}: a repair may act on its issues"
        else:
            yield term.effect is not Effect.WITHHOLDS, term.key, term.path, f"added {words}".strip()
    for term, words in _beyond(old, new):
        yield term.effect is not Effect.GRANTS, term.key, term.path, f"removed {words}".strip()
    for term, rival in _promoted(old, new):
        yield True, term.key, term.path, f"{term.what} no longer comes after {label(rival)}"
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


def _beyond(these: Terms, those: Terms) -> Iterator[tuple[Term, str]]:
    """The terms of one side that nothing on the other side amounts to, each with its words."""
    alike = defaultdict(list)
    for term in those.entries:
        alike[term.key, term.what].append(term)
    for term in dict.fromkeys(these.entries):
        keys = (term.key, _INCLUDED_IN.get(term.key, term.key))
        others = (other for key in keys for other in alike.get((key, term.what), ()))
        lacking = [term.powers - other.powers for other in others if _includes(other, term)]
        if all(lacking) and (term.effect is not Effect.WITHHOLDS or _would_restrain(term, those)):
            yield term, ", ".join([term.what, *sorted(min(lacking, key=len, default=()))])


def _includes(other: Term, term: Term) -> bool:
    if other.path is None or term.path is None:
        return other.path == term.path
    return includes(other.path, term.path, below=term.reaches_down)


def _promoted(old: Terms, new: Terms) -> Iterator[tuple[Term, str]]:
    """The terms that were there before, but had to give way to an entry at another pattern."""
    was = _contests(old)
    for contest, terms in _contests(new).items():
        before = was.get(contest, [])
        for index, term in enumerate(terms):
            ahead = _ahead(term, before)
            if len(ahead) < len(before):
                still = [(each.path, each.what) for each in terms[:index]]
                lost = (each for each in ahead if (each.path, each.what) not in still)
                if rival := next((each for each in lost if _competes(each, term)), None):
                    yield term, rival.path or ""


def _contests(terms: Terms) -> dict[tuple[str, str], list[Term]]:
    found = defaultdict(list)
    for term in terms.entries:
        if term.contest is not None:
            found[term.key, term.contest].append(term)
    return found


def _ahead(term: Term, terms: list[Term]) -> list[Term]:
    return list(takewhile(lambda each: each.what != term.what or not _includes(each, term), terms))


def _competes(rival: Term, term: Term) -> bool:
    if term.key == "repair.derived":  # a later function sees what an earlier one gave
        return True
    one, other = rival.path or "", term.path or ""
    level = term.reaches_down or one.count("/") == other.count("/") or ANY_DEPTH in one + other
    return rival.what != term.what and one != other and level and meet(one, other)


def _would_restrain(term: Term, those: Terms) -> bool:
    """A tier's locks and guards say nothing about a side that does not give it that power."""
    section = term.key.rpartition(".")[0]
    if section.count(".") == 0:
        return bool(those.sections)
    allowed = [each.path or "" for each in those.entries if each.key == f"{section}.allow"]
    return any(meet(pattern, term.path or "") for pattern in allowed)
