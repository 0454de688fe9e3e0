"""The two kinds of shape that a contract type can have."""

from .json_schema import JsonSchemaShape
from .pydantic_model import ModelShape

__all__ = ["JsonSchemaShape", "ModelShape"]
