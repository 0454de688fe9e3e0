# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .submission import is_cut_off as is_cut_off
from .submission import stopped_by_itself as stopped_by_itself
from .submission import hit_token_limit as hit_token_limit
