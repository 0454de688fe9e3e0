# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..engine import LARGE as LARGE
from ..engine import Validators as Validators
