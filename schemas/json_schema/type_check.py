# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..type_check import find_faults as find_faults
from ..type_check import model_tiers as model_tiers
from ..type_check import fixes as fixes
from ..type_check import patterns_of as patterns_of
from ..type_check import has_options as has_options
