# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .pydantic_schema import ModelSchemas as Declaration
