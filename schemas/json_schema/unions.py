# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .messages import UNION_CODES as UNION_CODES
from .messages import Mismatch as Finding
from .messages import Branch as Branch
from .messages import wrong_type as wrong_type
from .messages import not_listed as not_listed
