# FORWARD
# ruff: noqa
from .library.tools import Tools as Tools
