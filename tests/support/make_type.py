"""A contract type from data, without a file."""

from pathlib import Path

from micropatch.schemas.json.values import as_json
from micropatch.schemas.json_schema.shapes import JsonSchemaShape
from micropatch.streams.loader.build import build_type, model_shape, read_spec


def make_type(spec, schema, *, functions=None):
    """Build a type from the keys that its file would hold, with the same checks as for a file.

    `schema` is a JSON Schema or a pydantic model. `functions` has the functions that `spec` names.
    """
    is_model = isinstance(schema, type)
    keys = {"name": "contract", "model" if is_model else "schema": "", **as_json(spec)}
    shape = model_shape(schema) if is_model else JsonSchemaShape(schema)
    return build_type(read_spec(keys), shape, Path(), functions or {})
