# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .engine import for_engine as for_engine
