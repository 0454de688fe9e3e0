# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .dialogue import MAX_TARGET_BYTES as MAX_BYTES
from .dialogue import size_of as size_of
from .dialogue import cut as cut
