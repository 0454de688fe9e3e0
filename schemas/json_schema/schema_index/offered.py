# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ...choices import Violation as Stray
from ...choices import IndexWithOptions as OutlineWithOptions
from ...choices import NodeWithOptions as PlaceWithOptions
