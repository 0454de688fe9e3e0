# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .references import Matches as Matches
from .references import Resolver as Resolver
from .text.words import fold_name as fold
from .references import Table as Table
