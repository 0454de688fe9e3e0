# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .calls import THINKING_TOKENS as ROOM
from .calls import with_thinking_tokens as with_room
from .calls import ran_out_thinking as starved
