# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .validate import NUMBER_RANGE as NUMBER_RANGE
from .validate import out_of_range as out_of_range
