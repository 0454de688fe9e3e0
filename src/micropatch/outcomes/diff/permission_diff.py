"""Where a new version of the types permits more, or less, than the old one.

Each version is first flattened into terms. A term is one entry of the policy, such as
"`repair.aliases` at /status: wip as OPEN". The terms are found by walking the pydantic model of the
type file, so no key can be forgotten.

A term that the other version does not cover is a change. The change is "wider" if it permits more,
and "narrower" if it permits less. `EFFECTS` decides which, by whether the term's key grants or
withholds permission. When in doubt, as for a key that `EFFECTS` lacks, a change counts as wider.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import takewhile

from pydantic import BaseModel

from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import ANY_DEPTH, covered, includes, is_pointer, label, meet
from ...schemas.json.values import MISSING, Json, dumps, same, show
from ...schemas.json_schema.shapes import ModelShape
from ...schemas.references import Table
from ...schemas.text.spelling import respells
from ...schemas.text.words import fold_name
from .schema_diff import repairable_patterns, schema_changes


class Effect(Enum):
    """How permissions change when a policy key gains an entry, a higher number or `true`."""

    GRANTS = auto()
    WITHHOLDS = auto()
    UNORDERED = auto()
    NOTHING = auto()


_KEYS = {
    Effect.GRANTS: """enabled framing yaml lossless convert enums aliases defaults casts
        settle_names derived time_windows resolvers forced restore drop composed allow remove
        tool_calls max_attempts max_operations failing_only usd calls seconds""",
    Effect.WITHHOLDS: """locked private confirm closed rules references choices
        guards min_confidence""",
    # Both adding and removing a key alias can permit more. Without the alias, the misspelt key may
    # be accepted and ignored.
    Effect.UNORDERED: "key_aliases",
    Effect.NOTHING: "version name description schema_file model loop",
}
EFFECTS = {key: effect for effect, keys in _KEYS.items() for key in keys.split()}
"""The effect of each policy key. `schema_file`, `model` and `loop` have none, since they only name
a schema or code, whose content is compared separately.
"""

_CHECKS = ("resolvers", "derived", "time_windows")
"""Policy keys that add a check as well as a repair. The check runs even with repair off, and models
may not change the values that these keys cover.
"""
_EXACT_PATTERNS = (
    *("defaults", "derived", "time_windows", "key_aliases", "restore", "drop"),
    *("references", "choices"),
)
"""Policy keys whose patterns match only the value itself, and not the values nested in it."""
_IN_ORDER = ("defaults", "convert", "derived")
"""Policy keys whose entries are applied in order, so that reordering them is a change."""
_ANY_SPELLING = "in any letter case and spacing"
_INSIDE = "changes to the valid values in a list or object that has an issue"
_SEMANTIC = "changes to valid values for a semantic issue"
_ANY = "changes to any valid value"
_SCOPES = {None: [_SEMANTIC], True: [_INSIDE], False: [_ANY, _INSIDE, _SEMANTIC]}
"""What tier 3 may do under each value of `failing_only`. None and True each permit something that
the other does not."""
_SETTLES = "as the answer to a resolver's question"


@dataclass(frozen=True, slots=True)
class Term:
    """One entry of a policy, such as one alias under `repair.aliases`.

    `what` describes the entry, and `path` is its pattern. `extras` are further things that it
    permits, such as matching in any letter case. Terms with the same `order_group` can apply to the
    same value, so their order matters.
    """

    key: str
    effect: Effect
    path: str | None = None
    what: str = ""
    extras: frozenset[str] = frozenset()
    order_group: str | None = None

    @property
    def covers_children(self) -> bool:
        return self.key.rpartition(".")[2] not in _EXACT_PATTERNS


@dataclass(frozen=True, slots=True)
class Terms:
    """A type's policy, flattened. `settings` are the keys with one value, such as `max_attempts`.

    `sections` names the parts of the policy that are turned on.
    """

    entries: list[Term]
    settings: dict[str, Json]
    sections: set[str]


def effect_of(key: str) -> Effect:
    return EFFECTS.get(key.rpartition(".")[2], Effect.UNORDERED)


def terms_of(contract_type: ContractType, old_names: Mapping[str, str] = {}) -> Terms:
    """Flatten a type's policy. `old_names` maps renamed functions back, to hide the rename."""
    contract_type = _with_names(contract_type, old_names)
    found = Terms([], {}, set())
    _walk(contract_type, contract_type.spec, "", found)
    for key in _CHECKS:
        for pattern, source in getattr(contract_type.policy, key).items():
            is_table = key == "resolvers" and _table(contract_type, pattern)
            what = "the check" if is_table else f"the check by {_text(source)}"
            found.entries.append(Term(f"repair.{key}", Effect.WITHHOLDS, pattern, what))
    if isinstance(contract_type.shape, ModelShape):
        validators = contract_type.shape.validators()
        found.entries.extend(Term("model", Effect.WITHHOLDS, None, each) for each in validators)
    return found


def _with_names(contract_type: ContractType, names: Mapping[str, str]) -> ContractType:
    spec, policy = contract_type.spec, contract_type.policy
    functions = {
        key: {pattern: names.get(name, name) for pattern, name in getattr(policy, key).items()}
        for key in ("convert", "derived", "resolvers")
    }
    renamed = {
        "rules": tuple(names.get(name, name) for name in spec.rules),
        "repair": policy.model_copy(update=functions),
    }
    return replace(contract_type, spec=spec.model_copy(update=renamed))


def _walk(contract_type: ContractType, section: BaseModel, name: str, found: Terms) -> None:
    if not getattr(section, "enabled", True):
        return
    found.sections.add(name)
    for own_key, value in section:
        key = f"{name}.{own_key}".lstrip(".")
        if (effect := effect_of(key)) is Effect.NOTHING:
            continue
        if isinstance(value, BaseModel):
            _walk(contract_type, value, key, found)
        elif own_key == "failing_only":
            found.entries.extend(Term(key, effect, None, what) for what in _SCOPES[value])
        elif isinstance(value, Mapping | tuple | list):
            found.entries.extend(_entries(contract_type, Term(key, effect), value))
        else:
            found.settings[key] = value


def _entries(contract_type: ContractType, blank: Term, value: Json) -> Iterator[Term]:
    if not isinstance(value, Mapping):
        for item in value:
            yield replace(blank, path=item) if _is_pattern(item) else _term(blank, _text(item))
        return
    own_key = blank.key.rpartition(".")[2]
    for at, given in value.items():
        here = replace(blank, path=at, order_group="" if own_key in _IN_ORDER else None)
        if own_key == "resolvers" and (table := _table(contract_type, at)):
            yield from _table_terms(here, table)  # compare the content, not the file name
        elif own_key == "aliases":
            settles = contract_type.policy.settle_names and covered(contract_type.resolvers, at)
            yield from _aliases(here, given, [_SETTLES] * settles)
        elif own_key == "key_aliases":
            yield from (
                replace(here, what=_pair(*pair), order_group=pair[0]) for pair in given.items()
            )
        else:
            said = given if isinstance(given, tuple) else [given]
            yield from (_term(here, _text(each)) for each in said)


def _term(term: Term, what: str, *extras: str) -> Term:
    return Term(term.key, term.effect, term.path, what, frozenset(extras), term.order_group)


def _table(contract_type: ContractType, pattern: str) -> Table | None:
    resolver = contract_type.resolvers.get(pattern)
    return resolver if isinstance(resolver, Table) else None


def _table_terms(here: Term, table: Table) -> Iterator[Term]:
    """Yield a `Term` for each name that a resolver's table maps to exactly one identity."""
    for identity in table.identities:
        alone = len(table._by_name[fold_name(identity)]) == 1
        yield _term(here, _pair(identity, identity), *[_ANY_SPELLING] * alone)
    for name, (first, *others) in table._by_name.items():
        spellings = dict.fromkeys(map(_as_matched, table._spellings[name]))
        for spelling in spellings if not others else ():
            if spelling != _as_matched(first):
                yield _term(here, _pair(spelling, first))


def _as_matched(name: str) -> str:
    """Fold a name's case and spacing, unless the case may carry meaning, as in `mW`."""
    return fold_name(name) if respells(fold_name(name), name) else name


def _aliases(here: Term, aliases: Mapping[str, Json], extras: list[str]) -> Iterator[Term]:
    """Yield a `Term` for each alias.

    An alias matches in any case and spacing, unless that would confuse it with another alias.
    """
    meanings = defaultdict(set)
    for name, meaning in aliases.items():
        meanings[fold_name(name)].add(_text(meaning))
    for name, meaning in aliases.items():
        named = replace(here, order_group=fold_name(name))
        if len(meanings[fold_name(name)]) == 1:
            yield _term(named, _pair(_as_matched(name), meaning), _ANY_SPELLING, *extras)
        else:
            yield _term(named, _pair(name, meaning), *extras)


def _is_pattern(value: Json) -> bool:
    return isinstance(value, str) and is_pointer(value)


def _pair(name: str, meaning: Json) -> str:
    return f"{_text(name)} as {_text(meaning)}"


def _text(value: Json) -> str:
    return dumps(value.model_dump() if isinstance(value, BaseModel) else value).decode()


_INCLUDED_IN = {
    "repair.enums": "repair.lossless",
    "repair.casts": "repair.lossless",
    "repair.micro_patch.locked": "locked",
    "repair.reconsider.locked": "locked",
}
_NEW_ISSUES = ("rules", "references", "choices", "model")
"""A new check under these keys can also permit more, because a repair may act on the new issues."""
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
    """Yield each policy entry in `these` that no entry in `those` includes, with a description."""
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
    """Yield each entry that an earlier one no longer overrides, with the earlier one's pattern.

    Removing or reordering an alias can let another alias apply, which permits a new repair.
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
    """Whether a lock or guard would restrict anything if it were added to the policy `those`.

    A tier's lock restricts nothing unless that tier's `allow` overlaps the locked path.
    """
    section = term.key.rpartition(".")[0]
    if section.count(".") == 0:
        return bool(those.sections)
    allowed = [each.path or "" for each in those.entries if each.key == f"{section}.allow"]
    return any(meet(pattern, term.path or "") for pattern in allowed)
