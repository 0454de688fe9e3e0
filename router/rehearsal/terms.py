"""All that a contract type declares, as a flat list of terms that can be compared one by one.

The terms are found by walking the type's own model, so no key can be left out. `EFFECTS` only says
which way a key points, and any change to a key that it does not list counts as a widening.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from pydantic import BaseModel

from ...schemas.contract_type import ContractType
from ...schemas.identity import Table, fold
from ...schemas.json.pointer import is_pointer
from ...schemas.json.values import Json, dumps


class Effect(Enum):
    """What more of a key does: a further entry, a higher number, or `true`."""

    GRANTS = auto()
    WITHHOLDS = auto()
    UNORDERED = auto()
    NOTHING = auto()


_KEYS = {
    Effect.GRANTS: """enabled framing lossless key_aliases convert enums aliases defaults casts
        settle_names derived time_windows resolvers forced restore drop composed allow remove
        max_attempts max_operations usd calls seconds""",
    Effect.WITHHOLDS: "locked closed rules references guards min_confidence failing_only",
    Effect.NOTHING: "version name description schema_file model",
}
EFFECTS = {key: effect for effect, keys in _KEYS.items() for key in keys.split()}

_CHECKS = ("resolvers", "derived", "time_windows")
"""These also check their values, with repair on or off, and keep every model away from them."""
_OWN_DEPTH = ("defaults", "derived", "time_windows", "key_aliases", "restore", "drop", "references")
"""A pattern under these keys names just the value there, and nothing below it."""
_ENTRIES = ("aliases", "key_aliases")


@dataclass(frozen=True, slots=True)
class Term:
    """One entry under a key such as `repair.aliases`: where it holds, and what it says there."""

    key: str
    effect: Effect
    path: str | None = None
    what: str = ""

    @property
    def reaches_down(self) -> bool:
        return self.key.rpartition(".")[2] not in _OWN_DEPTH


@dataclass(frozen=True, slots=True)
class Terms:
    """`settings` are the keys with a single value. `sections` are those that are in force."""

    entries: list[Term]
    settings: dict[str, Json]
    sections: set[str]


def effect_of(key: str) -> Effect:
    return EFFECTS.get(key.rpartition(".")[2], Effect.UNORDERED)


def terms_of(contract_type: ContractType) -> Terms:
    found = Terms([], {}, set())
    _walk(contract_type, contract_type.spec, "", found)
    for key in _CHECKS:
        patterns = getattr(contract_type.policy, key)
        found.entries.extend(
            Term(f"repair.{key}", Effect.WITHHOLDS, pattern, "the check") for pattern in patterns
        )
    return found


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
        elif isinstance(value, Mapping | tuple | list):
            entries = _entries(contract_type, field, value)
            found.entries.extend(Term(key, effect, path, what) for path, what in entries)
        else:
            found.settings[key] = value


def _entries(
    contract_type: ContractType, field: str, value: Json
) -> Iterator[tuple[str | None, str]]:
    if not isinstance(value, Mapping):
        for item in value:
            yield (item, "") if _is_pattern(item) else (None, _text(item))
        return
    for at, given in value.items():
        resolver = contract_type.resolvers.get(at) if field == "resolvers" else None
        if isinstance(resolver, Table):  # what counts is in the table, whatever its file is called
            said = [_pair(name, identity) for name, identity in _settled(resolver)]
        elif field in _ENTRIES:
            matched = fold if field == "aliases" else str
            said = [_pair(matched(name), meaning) for name, meaning in given.items()]
        else:
            said = list(map(_text, given if isinstance(given, tuple) else [given]))
        yield from ((at, each) if _is_pattern(at) else (None, f"{at}: {each}") for each in said)


def _settled(table: Table) -> Iterator[tuple[str, str]]:
    """Each name that stands for just one identity, with that identity."""
    yield from ((identity, identity) for identity in table.identities)
    for name, (first, *others) in table._by_name.items():
        if not others and name != fold(first):
            yield name, first


def _is_pattern(value: Json) -> bool:
    return isinstance(value, str) and is_pointer(value)


def _pair(name: str, meaning: Json) -> str:
    return f"{_text(name)} as {_text(meaning)}"


def _text(value: Json) -> str:
    return dumps(value.model_dump() if isinstance(value, BaseModel) else value).decode()
