# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .dialects import _respell_everywhere as throughout
from .dialects import _encode_references as addressed
