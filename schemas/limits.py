# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .submission import MAX_BYTES as MAX_BYTES
from .submission import MAX_DEPTH as MAX_DEPTH
from .issue import MAX_ISSUES as MAX_ISSUES
from .case import MAX_ROUNDS as MAX_ROUNDS
