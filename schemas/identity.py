# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .references import Matches as Matches
from .references import Resolver as Resolver
from .references import fold as fold
from .references import Table as Table
