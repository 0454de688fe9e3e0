# FORWARD
# ruff: noqa
from .apply import MAX_TRIALS as MAX_TRIALS
from .apply import semantic as semantic
from .apply import valid_changes as valid_changes
