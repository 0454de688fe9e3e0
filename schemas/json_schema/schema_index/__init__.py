# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..index import SchemaIndex as Outline
