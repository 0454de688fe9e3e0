"""Contract types from Python: a shape, and the keys that a type file would have."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, as_json
from ...schemas.json_schema.schema_shape import JsonSchemaShape
from ...schemas.policy import TypeSpec
from .assemble import Shape, assemble, model_shape
from .functions import as_written
from .schema_files import refuse_lookalike
from .spec import read_spec


def define_type(shape: Any, keys: Mapping[str, Any]) -> ContractType:
    data, functions = as_written(keys)
    read = shape_of(shape)
    title = shape.__name__ if isinstance(shape, type) else shape.get("title")
    name = type_name(title) if isinstance(title, str) and title else "contract"
    return assemble(spec_for(shape, {"name": name, **data}), read, Path(), functions)


def type_name(class_name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()


def shape_of(shape: Any) -> Shape:
    if not isinstance(shape, Mapping):
        return model_shape(shape, "a pydantic model or a JSON Schema as a dict")
    try:
        schema = as_json(shape)
    except ValueError as error:
        raise ContractTypeError(f"expected a JSON Schema, but {error}") from None
    refuse_lookalike(schema)
    return JsonSchemaShape(schema)


def spec_for(shape: Any, data: Mapping[str, Json], source: str = "a JSON Schema") -> TypeSpec:
    """The spec of a type whose shape is at hand. `source` stands where a file names its schema."""
    for key in data.keys() & {"schema", "model"}:
        hint = "; a language model is `patch_model` or `primary_model`" * (key == "model")
        raise ContractTypeError(f"{key}: the shape is given already, so leave this key out{hint}")
    own = {"model": shape.__name__} if isinstance(shape, type) else {"schema": source}
    return read_spec({**data, **own})
