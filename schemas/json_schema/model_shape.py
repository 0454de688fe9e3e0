# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .shapes import ModelShape as ModelShape
