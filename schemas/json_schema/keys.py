# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .unknown_keys import Route as Route
from .unknown_keys import WRAPPERS as WRAPPERS
from .unknown_keys import KeyCheck as KeyCheck
from .unknown_keys import KnownKeys as KnownKeys
