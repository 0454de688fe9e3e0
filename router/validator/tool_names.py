# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .admit import TOOL_NAME as TOOL_NAME
from .admit import TOOL_CALL as TOOL_CALL
from .admit import CALL_REPAIRS as CALL_REPAIRS
from .admit import tool_named as tool_named
from .admit import call_repairs as call_repairs
