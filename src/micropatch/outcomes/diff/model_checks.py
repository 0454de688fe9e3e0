"""What a pydantic model checks beyond its JSON Schema: validators, and settings such as strict."""

from dataclasses import dataclass, field
from typing import Any

from ...schemas.json.pointer import child

_NO_CHECK = {
    *("cls", "cls_name", "computed_fields", "field_name", "frozen", "generic_origin", "metadata"),
    *("model_name", "ref", "serialization", "serialization_alias", "serialization_exclude"),
    *("title", "type"),
}
_BOUNDS = {"ge", "gt", "le", "lt", "multiple_of"}
_LENGTHS = {"max_length", "min_length"}
_IN_THE_JSON_SCHEMA = {
    "int": _BOUNDS,
    "float": _BOUNDS,
    "str": _LENGTHS,
    "list": _LENGTHS,
    "literal": {"expected"},
    "enum": {"members"},
    "default": {"default", "type"},
    "nullable": {"type"},
}
"""For each kind of pydantic core schema, the keys that the JSON Schema diff already covers."""
_OVERRIDES = ("pydantic_js_annotation_functions", "pydantic_js_extra")


@dataclass
class ModelChecks:
    """`values` holds each setting and validator, keyed by place in the contract and name."""

    values: dict[tuple[str, str], Any] = field(default_factory=dict)
    classes: list[type] = field(default_factory=list)


def model_checks(core: Any, *, everything: bool = False) -> ModelChecks:
    """Collect the checks in a pydantic core schema.

    Constraints that also appear in the JSON Schema are left out, unless `everything` is set.
    """
    found = ModelChecks()
    definitions = {each["ref"]: each for each in core.get("definitions", ())}
    first_used: dict[str, str] = {}
    field_orders: dict[str, list[str]] = {}

    def note(place: str, name: str, value: object) -> None:
        while (place, name) in found.values:
            name += "'"
        found.values[place, name] = value

    def walk(node: Any, place: str, hidden: bool) -> None:
        if node["type"] == "definitions":
            node = node["schema"]
        if node["type"] == "definition-ref":
            node = definitions[node["schema_ref"]]
        if (ref := node.get("ref")) in first_used:
            note(place, "the same as", first_used[ref])
            return
        if ref:
            first_used[ref] = place
        kind = node["type"]
        hidden = hidden or any(node.get("metadata", {}).get(key) for key in _OVERRIDES)
        shown = () if hidden else _IN_THE_JSON_SCHEMA.get(kind, ())
        if isinstance(node.get("cls"), type):
            found.classes.append(node["cls"])
        if "type" not in shown and not kind.startswith("function-"):
            note(place, kind, None)
        for key, value in sorted(node.items(), key=lambda item: item[0] == "function"):
            if key in _NO_CHECK or key in shown:
                continue
            if key == "function":  # noted last, so that inner validators come first
                function = value["function"]
                name = getattr(function, "__name__", type(function).__name__)
                depth = sum(at == place and "validator" in n for at, n in found.values)
                mode = kind.removeprefix("function-")
                note(place, f"{mode} validator {name}" + depth * "'", function)
            elif key == "config":
                note(place, key, {k: v for k, v in sorted(value.items()) if k != "title"})
            elif key == "members":
                note(place, key, [member.value for member in value])
            elif not (inner := _inner_schemas(key, value, place)):
                note(place, f"{kind} {key}", value)
            else:
                if key == "fields":
                    field_orders[place] = list(inner)
                for below in sorted(inner):
                    for each in inner[below]:
                        walk(each, below, hidden)

    walk(core, "", everything)
    # A validator that is given `info.data` sees only the fields before its own.
    if "with-info" in repr(core):
        found.values |= {(place, "field order"): order for place, order in field_orders.items()}
    return found


def _inner_schemas(key: str, value: Any, place: str) -> dict[str, list[Any]]:
    """The core schemas under a key, by the place in the contract that they check."""
    if key == "default":
        return {}
    if _is_schema(value):
        return {child(place, "*") if key in ("items_schema", "values_schema") else place: [value]}
    if isinstance(value, dict) and key in ("fields", "choices"):
        return {child(place, str(name)): [inner] for name, inner in value.items()}
    if isinstance(value, list):
        items = [item[0] if isinstance(item, tuple) and item else item for item in value]
        if all(map(_is_schema, items)):
            return {child(place, item.get("name", at)): [item] for at, item in enumerate(items)}
    return {}


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)
