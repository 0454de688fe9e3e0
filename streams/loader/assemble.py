"""A type file's data, with all that it names, as a checked ContractType."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar

from pydantic import BaseModel

from ...router.loop import with_loop
from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError
from ...schemas.identity import Resolver
from ...schemas.json.values import Json, as_json
from ...schemas.json_schema.model_shape import ModelShape
from ...schemas.json_schema.schema_index import Outline
from ...schemas.json_schema.schema_shape import JsonSchemaShape
from ...schemas.json_schema.type_check import find_faults, model_tiers
from ...schemas.policy import TypeSpec
from . import code, tables
from .files import inside
from .schema_files import read_schema
from .spec import faults, read_spec

T = TypeVar("T")
Shape: TypeAlias = JsonSchemaShape | ModelShape


def make_type(
    spec: Mapping[str, Json],
    schema: Json = None,
    *,
    folder: str | PathLike[str] = ".",
    functions: Mapping[str, Callable[..., Json]] | None = None,
) -> ContractType:
    """A contract type from what its file would hold, checked in the same way.

    `schema` is a JSON Schema or a pydantic model, and stands in for the key of that name. A rule,
    derived field or resolver is looked up in `functions` by its text, and otherwise in `folder`.
    """
    data = as_json(spec)
    if schema is None:
        return assemble(read_spec(data), None, Path(folder), functions or {})
    is_model = isinstance(schema, type)
    stand_in = {} if data.keys() & {"schema", "model"} else {"model" if is_model else "schema": ""}
    shape = model_shape(schema) if is_model else JsonSchemaShape(schema)
    named = read_spec({"name": "contract", **stand_in, **data})
    return assemble(named, shape, Path(folder), functions or {})


def assemble(
    spec: TypeSpec,
    shape: Shape | None,
    folder: Path,
    given: Mapping[str, Callable[..., Json]],
    outline: Outline | None = None,
    *,
    is_tool: bool = False,
) -> ContractType:
    """`outline` is the shape's, where the caller has made it already."""

    def function(reference: str) -> Callable[..., Json]:
        found = given[reference] if reference in given else code.find(reference, folder)
        return code.with_context(found, reference)

    def resolver(reference: str) -> Resolver:
        if reference not in given and tables.names_table(reference):
            return tables.read_table(reference, folder)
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
        rules=_each("rules", {name: name for name in spec.rules}, function),
        derived=_each("repair.derived", spec.repair.derived, function),
        converters=_each("repair.convert", spec.repair.convert, function),
        resolvers=_each("repair.resolvers", spec.repair.resolvers, resolver),
        is_tool=is_tool,
    )
    if outline is not None and not spec.closed:
        vars(contract_type)["outline"] = outline
    if found := find_faults(contract_type):
        raise faults(found)
    if isinstance(shape, ModelShape):
        contract_type = _under_every_name(contract_type, shape)
    if spec.loop is not None:
        with inside("loop"):
            return with_loop(contract_type, code.find(spec.loop, folder))
    return contract_type


def _under_every_name(contract_type: ContractType, shape: ModelShape) -> ContractType:
    """What protects a pydantic field under one of its names must do so under its others too."""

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
        with inside("model"):
            return model_shape(code.find(spec.model, folder))
    with inside(f"schema: {spec.schema_file}"):
        return read_schema(folder / str(spec.schema_file))


def model_shape(model: object, wanted: str = "a pydantic model") -> ModelShape:
    if not (isinstance(model, type) and issubclass(model, BaseModel)) or model is BaseModel:
        raise ContractTypeError(
            f"expected {wanted}, got {model!r:.80}; wrap any other type in a RootModel"
        )
    return ModelShape(model)


def _each(key: str, references: Mapping[str, str], load: Callable[[str], T]) -> dict[str, T]:
    loaded: dict[str, T] = {}
    for name, reference in references.items():
        with inside(f"{key}[{name}]"):
            if reference not in loaded:
                loaded[reference] = load(reference)
    return {name: loaded[reference] for name, reference in references.items()}
