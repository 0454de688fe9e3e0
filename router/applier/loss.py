# FORWARD
# ruff: noqa
from .diff import successors as successors
from .diff import is_lost as is_lost
