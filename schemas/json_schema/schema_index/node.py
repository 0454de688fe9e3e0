# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..index import SchemaNode as SchemaNode
