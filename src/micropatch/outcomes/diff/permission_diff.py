"""Where a new version of the types permits more, or less, than the old one.

Each version is flattened into terms (see `terms.py`). A term that the other version does not cover
is a change, and the effect of its key says whether that change is wider or narrower. When in doubt,
a change counts as wider.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import ANY_DEPTH, includes, label, meet
from ...schemas.json.values import MISSING, Json, same, show
from .schema_diff import repairable_patterns, schema_changes
from .terms import Effect, Term, Terms, effect_of, terms_of

_INCLUDED_IN = {
    "repair.enums": "repair.lossless",
    "repair.casts": "repair.lossless",
    "repair.micro_patch.locked": "locked",
    "repair.reconsider.locked": "locked",
}
_NEW_ISSUES = ("rules", "references", "choices", "model")
"""Adding a check under these keys can widen too, because a repair may act on the new issues."""
_NO_TERMS = Terms([], {}, set())


@dataclass(frozen=True, slots=True)
class PermissionChange:
    """One row of the diff. `path` is a pattern or, if `key` is `schema`, a schema pointer."""

    type: str
    key: str
    path: str | None
    change: str


@dataclass(slots=True)
class PermissionDiff:
    """`wider` has every change that is not proven harmless. `other` lists the removed types."""

    wider: list[PermissionChange] = field(default_factory=list)
    narrower: list[PermissionChange] = field(default_factory=list)
    other: list[PermissionChange] = field(default_factory=list)


def diff_permissions(
    old: Mapping[str, ContractType],
    new: Mapping[str, ContractType],
    moved: Mapping[str, Mapping[str, str]] = {},
) -> PermissionDiff:
    """Compare the policies and schemas of two versions. `code_diff.py` compares their code.

    `moved` maps, for each type, the new name of a renamed function to its old name.
    """
    found = PermissionDiff()
    if len(old) == len(new) == 1 and old.keys() != new.keys():
        (was,), (name,) = old, new
        found.wider.append(PermissionChange(name, "name", None, f"{show(was)} -> {show(name)}"))
        old = {name: old[was]}
    if len(new) == 1 < len(old):
        change = "now the only type, so it also takes the inputs that name none"
        found.wider.append(PermissionChange(next(iter(new)), "type", None, change))
    for name in {**new, **old}:
        before, after = old.get(name), new.get(name)
        if before is None:
            found.wider.append(PermissionChange(name, "type", None, "added"))
        elif after is None:
            found.other.append(PermissionChange(name, "type", None, "removed"))
        elif before.shape is not after.shape:
            for is_wider, path, change in schema_changes(before, after):
                side = found.wider if is_wider else found.narrower
                side.append(PermissionChange(name, "schema", path, change))
        if before and after and before.checks_keys and not after.checks_keys:
            change = "a plain schema with no repair accepts a known key in another spelling"
            found.wider.append(PermissionChange(name, "repair", None, change))
        had = terms_of(before) if before else _NO_TERMS
        has = terms_of(after, moved.get(name, {})) if after else _NO_TERMS
        if before and after and _is_a_different_type(before, after):
            had = _without_grants(had)
        repairs = bool(after and repairable_patterns(after))
        for is_wider, *details in _compared(had, has, repairs):
            (found.wider if is_wider else found.narrower).append(PermissionChange(name, *details))
    return found


def _is_a_different_type(old: ContractType, new: ContractType) -> bool:
    """True if both the name and the schema changed, as when one tool replaces another."""
    return old.name != new.name and old.schema_hash != new.schema_hash


def _without_grants(terms: Terms) -> Terms:
    entries = [term for term in terms.entries if term.effect is not Effect.GRANTS]
    settings = {k: v for k, v in terms.settings.items() if effect_of(k) is not Effect.GRANTS}
    return Terms(entries, settings, terms.sections)


def _compared(old: Terms, new: Terms, repairs: bool) -> Iterator[tuple[bool, str, Json, str]]:
    """Yield (is wider, key, path, description) for each difference.

    `repairs` says whether the new version lets any tier change a value.
    """
    for term, words in _not_covered(new, old):
        if repairs and term.key in _NEW_ISSUES:
            yield True, term.key, term.path, f"added {words}: a repair may act on its issues"
        else:
            yield term.effect is not Effect.WITHHOLDS, term.key, term.path, f"added {words}".strip()
    for term, words in _not_covered(old, new):
        yield term.effect is not Effect.GRANTS, term.key, term.path, f"removed {words}".strip()
    for term, earlier in _moved_ahead(old, new):
        yield True, term.key, term.path, f"{term.what} no longer comes after {label(earlier)}"
    for key in {**new.settings, **old.settings}:
        before, after = old.settings.get(key, MISSING), new.settings.get(key, MISSING)
        if MISSING in (before, after):  # only one version has this section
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


def _not_covered(these: Terms, those: Terms) -> Iterator[tuple[Term, str]]:
    """Yield each of `these` terms that none of `those` covers, with a description of it."""
    alike = defaultdict(list)
    for term in those.entries:
        alike[term.key, term.what].append(term)
    for term in dict.fromkeys(these.entries):
        keys = (term.key, _INCLUDED_IN.get(term.key, term.key))
        others = (other for key in keys for other in alike.get((key, term.what), ()))
        lacking = [term.extras - other.extras for other in others if _includes(other, term)]
        if all(lacking) and (term.effect is not Effect.WITHHOLDS or _would_restrain(term, those)):
            yield term, ", ".join([term.what, *sorted(min(lacking, key=len, default=()))])


def _includes(other: Term, term: Term) -> bool:
    if other.path is None or term.path is None:
        return other.path == term.path
    return includes(other.path, term.path, below=term.covers_children)


def _moved_ahead(old: Terms, new: Terms) -> Iterator[tuple[Term, str]]:
    """Yield each term that an earlier entry used to override, with that entry's pattern.

    Removing or reordering an alias can let another one apply. That counts as wider too.
    """
    was = _order_groups(old)
    for order_group, terms in _order_groups(new).items():
        before = was.get(order_group, [])
        for index, term in enumerate(terms):
            ahead = _ahead(term, before)
            if len(ahead) < len(before):
                still = [(each.path, each.what) for each in terms[:index]]
                lost = (each for each in ahead if (each.path, each.what) not in still)
                if earlier := next((each for each in lost if _competes(each, term)), None):
                    yield term, earlier.path or ""


def _order_groups(terms: Terms) -> dict[tuple[str, str], list[Term]]:
    found = defaultdict(list)
    for term in terms.entries:
        if term.order_group is not None:
            found[term.key, term.order_group].append(term)
    return found


def _ahead(term: Term, terms: list[Term]) -> list[Term]:
    return list(takewhile(lambda each: each.what != term.what or not _includes(each, term), terms))


def _competes(earlier: Term, term: Term) -> bool:
    if term.key == "repair.derived":  # each function sees the results of those before it
        return True
    one, other = earlier.path or "", term.path or ""
    level = term.covers_children or one.count("/") == other.count("/") or ANY_DEPTH in one + other
    return earlier.what != term.what and one != other and level and meet(one, other)


def _would_restrain(term: Term, those: Terms) -> bool:
    """Whether this lock or guard would matter in the other version.

    It would not if that version lets the tier change nothing at that place.
    """
    section = term.key.rpartition(".")[0]
    if section.count(".") == 0:
        return bool(those.sections)
    allowed = [each.path or "" for each in those.entries if each.key == f"{section}.allow"]
    return any(meet(pattern, term.path or "") for pattern in allowed)
