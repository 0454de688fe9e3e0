"""What one value may be, as alternative forms. A form is the schemas that all apply at once."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

import jsonschema_rs as rs

from ...json.pointer import index_of
from ...json.values import Json, dumps, same
from ..dialect import Schema

Form: TypeAlias = tuple[Schema, ...]
Flat: TypeAlias = tuple[dict[str, Json], ...]
"""A form whose references and unions are spelled out, so only its own keywords need reading."""

TYPES = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
ANY_OTHER = "*"

_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string", type(None): "null"}
_NAMES |= {bool: "boolean", int: "integer"}


def type_of(value: Json) -> str:
    return _NAMES.get(type(value)) or ("integer" if float.is_integer(value) else "number")


def types(form: Flat) -> frozenset[str]:
    """The JSON types that a form allows, with `integer` wherever there is `number`."""
    allowed = TYPES
    for node in form:
        named = node.get("type", TYPES)
        names = {named} if isinstance(named, str) else set(named)
        allowed &= (names | {"integer"}) if "number" in names else names
    listed = values(form)
    return allowed if listed is None else allowed & {type_of(value) for value in listed}


def values(form: Flat) -> list[Json] | None:
    """The values that a form lists, or None if it does not list them."""
    lists = [node["enum"] for node in form if "enum" in node]
    lists += [[node["const"]] for node in form if "const" in node]
    if not lists:
        return None
    return [value for value in lists[0] if all(among(value, other) for other in lists[1:])]


def all_values(alternatives: Iterable[Flat]) -> list[Json]:
    found: list[Json] = []
    for form in alternatives:
        allowed = types(form)
        own = [None] if allowed == {"null"} else values(form)
        if own is None and allowed:
            return []
        found += [value for value in own or () if type_of(value) in allowed]
    return distinct(found)


def distinct(options: Iterable[Json]) -> list[Json]:
    return list({dumps(option): option for option in options}.values())


def among(value: Json, options: Iterable[Json]) -> bool:
    if isinstance(value, str):
        return value in options
    return any(same(value, option, loose_numbers=True) for option in options)


def tell_apart(lists: Iterable[list[Json]]) -> bool:
    """Whether the lists of values differ, and any two that differ have no value in common."""
    sets = {frozenset(map(dumps, each)) for each in lists}
    return len(sets) > 1 and sum(map(len, sets)) == len(frozenset().union(*sets))


def requires(form: Flat, key: str) -> bool:
    return any(key in node.get("required", ()) for node in form)


def required_keys(form: Flat) -> set[str]:
    return {key for node in form for key in node.get("required", ())}


def declared_keys(form: Flat) -> list[str]:
    return list(dict.fromkeys(key for node in form for key in node.get("properties", ())))


def named_keys(form: Flat) -> list[str]:
    """The declared keys, and those that are only required."""
    required = (key for node in form for key in node.get("required", ()))
    return list(dict.fromkeys([*declared_keys(form), *required]))


def own_member(node: dict[str, Json], key: str | int) -> list[Schema]:
    """What one schema's own keywords put on a key or an index."""
    if isinstance(key, int):
        return node.get("prefixItems", [])[key : key + 1] or _given(node, "items")
    own = [node["properties"][key]] if key in node.get("properties", ()) else []
    patterns = node.get("patternProperties", {})
    own += [inner for pattern, inner in patterns.items() if _matcher(pattern).is_valid(key)]
    return own or _given(node, "additionalProperties")


def of_property(form: Flat, key: str) -> Form:
    """The schemas that an object's form puts on one key; none if it is silent about it."""
    found = [inner for node in form for inner in own_member(node, key)]
    return tuple(found or _unevaluated(form, "unevaluatedProperties"))


def of_other_properties(form: Flat) -> list[Form]:
    """The forms of the keys that an object does not name."""
    patterned = [(inner,) for node in form for inner in node.get("patternProperties", {}).values()]
    rest = tuple(inner for node in form for inner in _given(node, "additionalProperties"))
    return [*patterned, rest or tuple(_unevaluated(form, "unevaluatedProperties"))]


def is_index(key: str) -> bool:
    return key in ("-", ANY_OTHER) or index_of(key) is not None


def of_item(form: Flat, key: str) -> Form:
    """The schemas that an array's form puts on one index. `*` and `-` are past its fixed items."""
    index = int(key) if key.isdigit() else fixed_items(form)
    if any(index >= node.get("maxItems", index + 1) for node in form):
        return (False,)
    found = [inner for node in form for inner in own_member(node, index)]
    return tuple(found or _unevaluated(form, "unevaluatedItems"))


def fixed_items(form: Flat) -> int:
    return max((len(node.get("prefixItems", ())) for node in form), default=0)


def is_full(form: Flat, container: Json) -> bool:
    """Whether the form certainly refuses any further member."""
    if isinstance(container, list):
        return False in of_item(form, str(len(container)))
    if any(len(container) >= node.get("maxProperties", len(container) + 1) for node in form):
        return True
    absent = [of_property(form, key) for key in declared_keys(form) if key not in container]
    return all(False in member for member in (*absent, *of_other_properties(form)))


def _given(node: dict[str, Json], keyword: str) -> list[Schema]:
    return [node[keyword]] if keyword in node else []


def _unevaluated(form: Flat, keyword: str) -> list[Schema]:
    # Under these keywords a member may count as evaluated by a schema that is not in the form.
    if any(key in node for node in form for key in ("anyOf", "contains", "dependentSchemas", "if")):
        return []
    return [inner for node in form for inner in _given(node, keyword)]


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> rs.Validator:
    """The validator's own regular expressions, which are ECMAScript's and not Python's."""
    return rs.validator_for({"pattern": pattern})
