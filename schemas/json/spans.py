# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .pointer import span as span
