# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .messages import MAX_OPTIONS as MAX_OPTIONS
from .messages import MISSING_PROPERTY as MISSING_PROPERTY
from .messages import cut as cut
from .messages import quote as quote
from .messages import expected as expected
from .messages import one_of as one_of
