# FORWARD
# ruff: noqa
from .outcomes import Keeper as Keeper
