# FORWARD
# ruff: noqa
from .prompt import sketch as sketch
from .prompt import options as options
from .prompt import constraints as constraints
from .prompt import reply_schema as reply_schema
