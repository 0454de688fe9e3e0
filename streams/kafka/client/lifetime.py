# FORWARD
# ruff: noqa
from .connection import close as close
from .connection import run_quietly as run_quietly
