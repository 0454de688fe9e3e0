"""A type file's data as a TypeSpec, with each fault in the file's own words."""

from collections.abc import Sequence
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, show
from ...schemas.policy import TypeSpec
from ...schemas.text.spelling import listing, suggestion

VERSION = 1

_WANTED = {
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "a mapping, such as {key: value}",
    "model_type": "a mapping, such as {key: value}",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
}


def read_spec(data: Json) -> TypeSpec:
    if not isinstance(data, dict):
        raise ContractTypeError(
            f"expected a mapping with `name`, and `schema` or `model`, got {show(data)}"
        )
    version = data.get("version", VERSION)
    if type(version) is not int or version < VERSION:
        raise ContractTypeError(f"version: expected {VERSION}, got {show(version)}")
    if version > VERSION:
        raise ContractTypeError(
            f"version: the file has format version {version}, but this release reads version "
            f"{VERSION}; upgrade micropatch"
        )
    if "name" not in data and data.keys() & {"$schema", "properties"}:
        raise ContractTypeError(
            "this is a JSON Schema, not a contract type; `micropatch init` writes a type for it"
        )
    # A `repair:` whose lines are all commented out declares nothing.
    given = {key: value for key, value in data.items() if (key, value) != ("repair", None)}
    try:
        return TypeSpec.model_validate(given)
    except ValidationError as error:
        details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise faults([_fault(detail) for detail in details]) from None


def faults(messages: Sequence[str]) -> ContractTypeError:
    """Several faults as one error, so that one run shows them all."""
    if len(messages) == 1:
        return ContractTypeError(messages[0])
    return ContractTypeError("\n  ".join([f"{len(messages)} faults:", *messages[:30]]))


def _fault(detail: ErrorDetails) -> str:
    steps = [step for step in detail["loc"] if step != "[key]"]
    key = "".join(f"[{s}]" if isinstance(s, int) or s[:1] in "/" else f".{s}" for s in steps)
    kind = detail["type"]
    if kind == "extra_forbidden":
        problem = _unknown(steps)
    elif kind == "missing":
        problem = "this key is required"
    elif kind == "value_error":
        problem = str(detail["ctx"]["error"])
    else:
        wanted = _WANTED.get(kind) or detail["msg"].partition(" should ")[2].split(" ", 1)[-1]
        problem = f"expected {wanted}, got {show(detail['input'])}"
    return f"{key.lstrip('.')}: {problem}" if key else problem


def _unknown(steps: Sequence[str | int]) -> str:
    sections = _sections(TypeSpec, "")
    section = max((name for name in sections if _is_in(name, steps)), key=len)
    name = str(steps[-1])
    if homes := [home for home, keys in sections.items() if name in keys]:
        places = " or ".join(f"under {home}" if home else "at the top level" for home in homes)
        return f"unknown key here; it belongs {places}"
    keys = sections[section]
    if not section and name == "each":
        return "this key is for a tool set, which has `tools` in place of `name` and `schema`"
    if not section and suggestion(name, [*keys, "tools"]) == suggestion("tools", ["tools"]):
        return "unknown key; a tool set has `tools: FILE` in place of `name` and `schema`"
    return f"unknown key{suggestion(name, keys) or f'; expected one of {listing(keys)}'}"


def _is_in(section: str, steps: Sequence[str | int]) -> bool:
    names = section.split(".") if section else []
    return names == list(steps[: len(names)])


def _sections(model: type[BaseModel], name: str) -> dict[str, list[str]]:
    """The keys of each section of the file, by the section's dotted name."""
    found = {name: [field.alias or key for key, field in model.model_fields.items()]}
    for key, field in model.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                found |= _sections(kind, f"{name}.{key}".lstrip("."))
    return found
