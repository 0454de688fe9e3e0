# FORWARD
# ruff: noqa
from .model import CLOSEST as CLOSEST
from .model import Target as Target
