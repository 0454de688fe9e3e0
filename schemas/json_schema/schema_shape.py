# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .shapes import JsonSchemaShape as JsonSchemaShape
