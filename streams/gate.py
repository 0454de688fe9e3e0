# FORWARD
# ruff: noqa
from .library.gate import Gate as Gate
