# FORWARD
# ruff: noqa
from .options import filter_options as filter_options
from .options import moment as moment
from .options import optional_types as optional_types
from .options import reason_option as reason_option
from .options import type_names as type_names
from ..outcomes.traffic import Selection as Selection
