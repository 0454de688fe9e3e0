# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .normal_form import Schema as Schema
from .dialects import Retrieve as Retrieve
from .normal_form import DEFS as DEFS
from .dialects import ROOT_URI as ROOT_URI
from .engine import WHOLE_NUMBER as WHOLE_NUMBER
from .engine import MAX_DIGITS as MAX_DIGITS
from .dialects import draft_of as draft_of
from .engine import for_engine as for_engine
from .engine import formats as formats
from .normal_form import map_subschemas as map_subschemas
from .normal_form import subschemas as subschemas
from .dialects import Sources as Sources
