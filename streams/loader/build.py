"""Builds a checked ContractType from the keys of a type file, or from the same keys in Python.

`read_spec` validates the keys. `build_type` then loads the schema, functions and tables that they
name, and checks the policy against the schema. Every mistake is raised as a ContractTypeError that
names the key as the user wrote it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ...router.loop import with_loop
from ...schemas.contract_type import ContractType, find_faults, model_tiers
from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, as_json, show
from ...schemas.json_schema.shapes import JsonSchemaShape, ModelShape
from ...schemas.policy import TypeSpec
from ...schemas.references import Resolver
from ...schemas.text.spelling import listing, suggestion
from . import code
from .code import functions_to_references
from .files import check_is_schema, error_context, is_table_reference, read_schema, read_table

T = TypeVar("T")
Shape: TypeAlias = JsonSchemaShape | ModelShape

VERSION = 1

# Plain words for pydantic's error types.
_EXPECTED = {
    "tuple_type": "a list, such as [a, b]",
    "dict_type": "a mapping, such as {key: value}",
    "model_type": "a mapping, such as {key: value}",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
}


def define_type(shape: Any, keys: Mapping[str, Any]) -> ContractType:
    """Build the type for `Gate.define`, from a pydantic model or a JSON Schema."""
    data, functions = functions_to_references(keys)
    read = shape_of(shape)
    title = shape.__name__ if isinstance(shape, type) else shape.get("title")
    name = type_name(title) if isinstance(title, str) and title else "contract"
    return build_type(spec_for_shape(shape, {"name": name, **data}), read, Path(), functions)


def type_name(class_name: str) -> str:
    """Convert a class name to a type name: `PurchaseOrder` becomes `purchase_order`."""
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()


def shape_of(shape: Any) -> Shape:
    if not isinstance(shape, Mapping):
        return model_shape(shape, "a pydantic model or a JSON Schema as a dict")
    try:
        schema = as_json(shape)
    except ValueError as error:
        raise ContractTypeError(f"expected a JSON Schema, but {error}") from None
    check_is_schema(schema)
    return JsonSchemaShape(schema)


def spec_for_shape(shape: Any, data: Mapping[str, Json], source: str = "a JSON Schema") -> TypeSpec:
    """Validate a type's keys when its model or schema was passed as an object, not named in a key.

    A TypeSpec must have `schema` or `model`, so we fill in the class name or the `source` label.
    """
    for key in data.keys() & {"schema", "model"}:
        hint = "; a language model is `patch_model` or `primary_model`" * (key == "model")
        raise ContractTypeError(f"{key}: the shape is given already, so leave this key out{hint}")
    own = {"model": shape.__name__} if isinstance(shape, type) else {"schema": source}
    return read_spec({**data, **own})


def build_type(
    spec: TypeSpec,
    shape: Shape | None,
    folder: Path,
    given: Mapping[str, Callable[..., Json]],
    *,
    is_tool: bool = False,
) -> ContractType:
    """Load the functions and tables that a type names, and check its policy against its schema.

    `given` maps a `module:name` reference to its function, for those passed directly in Python.
    """

    def function(reference: str) -> Callable[..., Json]:
        found = given[reference] if reference in given else code.find(reference, folder)
        return code.with_context(found, reference)

    def resolver(reference: str) -> Resolver:
        if reference not in given and is_table_reference(reference):
            return read_table(reference, folder)
        if ":" not in reference and reference not in given:
            raise ContractTypeError(
                "expected table.csv, table.yaml, ontology.yaml#section or module:function, "
                f"got {reference}"
            )
        return function(reference)

    shape = shape or read_shape(spec, folder)
    contract_type = ContractType(
        spec,
        shape.closed(spec.closed) if spec.closed else shape,
        rules=_load_each("rules", {name: name for name in spec.rules}, function),
        derived=_load_each("repair.derived", spec.repair.derived, function),
        converters=_load_each("repair.convert", spec.repair.convert, function),
        resolvers=_load_each("repair.resolvers", spec.repair.resolvers, resolver),
        is_tool=is_tool,
    )
    if found := find_faults(contract_type):
        raise combined_error(found)
    if isinstance(shape, ModelShape):
        contract_type = _with_field_aliases(contract_type, shape)
    if spec.loop is not None:
        with error_context("loop"):
            return with_loop(contract_type, code.find(spec.loop, folder))
    return contract_type


def _with_field_aliases(contract_type: ContractType, shape: ModelShape) -> ContractType:
    """Extend the policy's restrictions to every name that a pydantic field accepts.

    Otherwise a model could get around a lock on `/amount` by writing the field under an alias.
    """

    def extended(given: Json) -> Json:
        added = {name: at for at in given for name in shape.other_names(at) if name not in given}
        if isinstance(given, Mapping):
            return {**given, **{name: given[at] for name, at in added.items()}}
        return (*given, *added)

    def section(given: Json, *keys: str) -> Json:
        return given.model_copy(update={key: extended(getattr(given, key)) for key in keys})

    written = contract_type.spec
    tiers = {name: section(tier, "locked") for name, tier in model_tiers(written.repair).items()}
    policy = section(written.repair, "resolvers").model_copy(update=tiers)
    spec = section(written, "locked", "private", "confirm", "references", "choices")
    if policy.model_dump() != written.repair.model_dump():
        spec = spec.model_copy(update={"repair": policy})
    if spec.model_dump() == written.model_dump():
        return contract_type
    resolvers = extended(contract_type.resolvers)
    return replace(contract_type, spec=spec, written=written, resolvers=resolvers)


def read_shape(spec: TypeSpec, folder: Path) -> Shape:
    if spec.model is not None:
        with error_context("model"):
            return model_shape(code.find(spec.model, folder))
    with error_context(f"schema: {spec.schema_file}"):
        return read_schema(folder / str(spec.schema_file))


def model_shape(model: object, wanted: str = "a pydantic model") -> ModelShape:
    if not (isinstance(model, type) and issubclass(model, BaseModel)) or model is BaseModel:
        raise ContractTypeError(
            f"expected {wanted}, got {model!r:.80}; wrap any other type in a RootModel"
        )
    return ModelShape(model)


def _load_each(key: str, references: Mapping[str, str], load: Callable[[str], T]) -> dict[str, T]:
    """Load each value of `references`, keeping its key. A repeated reference is loaded once."""
    loaded: dict[str, T] = {}
    for name, reference in references.items():
        with error_context(f"{key}[{name}]"):
            if reference not in loaded:
                loaded[reference] = load(reference)
    return {name: loaded[reference] for name, reference in references.items()}


def read_spec(data: Json) -> TypeSpec:
    """Validate a type file's data, and report all of its mistakes in one error."""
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
    # `repair:` is null when all the lines under it are commented out. Treat it as absent.
    given = {key: value for key, value in data.items() if (key, value) != ("repair", None)}
    try:
        return TypeSpec.model_validate(given)
    except ValidationError as error:
        details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise combined_error([_describe_error(detail) for detail in details]) from None


def combined_error(messages: Sequence[str]) -> ContractTypeError:
    """Combine several messages into one error, so that the user can fix them all at once."""
    if len(messages) == 1:
        return ContractTypeError(messages[0])
    return ContractTypeError("\n  ".join([f"{len(messages)} faults:", *messages[:30]]))


def _describe_error(detail: ErrorDetails) -> str:
    """Reword a pydantic error in the style `repair.framing: expected true or false`."""
    steps = [step for step in detail["loc"] if step != "[key]"]
    key = "".join(f"[{s}]" if isinstance(s, int) or s[:1] in "/" else f".{s}" for s in steps)
    kind = detail["type"]
    if kind == "extra_forbidden":
        problem = _describe_unknown_key(steps)
    elif kind == "missing":
        problem = "this key is required"
    elif kind == "value_error":
        problem = str(detail["ctx"]["error"])
    else:
        wanted = _EXPECTED.get(kind) or detail["msg"].partition(" should ")[2].split(" ", 1)[-1]
        problem = f"expected {wanted}, got {show(detail['input'])}"
    return f"{key.lstrip('.')}: {problem}" if key else problem


def _describe_unknown_key(steps: Sequence[str | int]) -> str:
    """Explain an unknown key: say where it belongs, or suggest the nearest known key."""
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
    """Map each section's dotted name, such as `repair.budget`, to the keys that it allows."""
    found = {name: [field.alias or key for key, field in model.model_fields.items()]}
    for key, field in model.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                found |= _sections(kind, f"{name}.{key}".lstrip("."))
    return found
