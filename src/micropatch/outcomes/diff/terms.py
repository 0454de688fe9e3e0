"""A contract type flattened into terms, such as "`repair.aliases` at /status: wip as OPEN".

The terms are found by walking the pydantic model of the type file, so no key can be forgotten.
`EFFECTS` says whether a key grants or withholds permission. Any change to a key that is missing
from it counts as wider.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from pydantic import BaseModel

from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import covered, is_pointer
from ...schemas.json.values import Json, dumps
from ...schemas.json_schema.shapes import ModelShape
from ...schemas.references import Table
from ...schemas.text.spelling import respells
from ...schemas.text.words import fold_name


class Effect(Enum):
    """What it means to add an entry under a key, raise its number or set it to `true`."""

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
    # Removing a key alias is not safe either: the misspelt key is then accepted and ignored.
    Effect.UNORDERED: "key_aliases",
    Effect.NOTHING: "version name description schema_file model loop",
}
EFFECTS = {key: effect for effect, keys in _KEYS.items() for key in keys.split()}
"""`schema_file`, `model` and `loop` are only names. What they refer to is compared elsewhere."""

_CHECKS = ("resolvers", "derived", "time_windows")
"""These keys also validate, even with repair off, and forbid models to change their values."""
_EXACT_PATTERNS = (
    *("defaults", "derived", "time_windows", "key_aliases", "restore", "drop"),
    *("references", "choices"),
)
"""Under these keys a pattern means only that value, not the values inside it."""
_IN_ORDER = ("defaults", "convert", "derived")
"""Under these keys, entries are applied in order."""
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
    """One entry under a key such as `repair.aliases`. `what` describes it, and `path` is its
    pattern.

    `extras` are further things that it permits, such as matching in any letter case. Terms with the
    same `order_group` can apply to the same value, so their order matters.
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
    """All the terms of a type. `settings` are the keys with one value, such as `max_attempts`.

    `sections` names the parts of the policy that are turned on.
    """

    entries: list[Term]
    settings: dict[str, Json]
    sections: set[str]


def effect_of(key: str) -> Effect:
    return EFFECTS.get(key.rpartition(".")[2], Effect.UNORDERED)


def terms_of(contract_type: ContractType, old_names: Mapping[str, str] = {}) -> Terms:
    """Flatten a type. `old_names` lists renamed functions, so that a rename is no change."""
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
    for field, value in section:
        key = f"{name}.{field}".lstrip(".")
        if (effect := effect_of(key)) is Effect.NOTHING:
            continue
        if isinstance(value, BaseModel):
            _walk(contract_type, value, key, found)
        elif field == "failing_only":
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
    field = blank.key.rpartition(".")[2]
    for at, given in value.items():
        here = replace(blank, path=at, order_group="" if field in _IN_ORDER else None)
        if field == "resolvers" and (table := _table(contract_type, at)):
            yield from _table_terms(here, table)  # compare the content, not the file name
        elif field == "aliases":
            settles = contract_type.policy.settle_names and covered(contract_type.resolvers, at)
            yield from _aliases(here, given, [_SETTLES] * settles)
        elif field == "key_aliases":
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
    """One term for each name that a resolver's table maps to exactly one identity."""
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
    """One term for each alias.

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
