# FORWARD
# ruff: noqa
from .apply import review as review
from .apply import is_progress as is_progress
from .apply import attempted as attempted
from .apply import changed as changed
