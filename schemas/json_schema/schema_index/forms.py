# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..forms import Form as Form
from ..forms import Flat as Flat
from ..forms import TYPES as TYPES
from ..forms import ANY_OTHER as ANY_OTHER
from ..forms import type_of as type_of
from ..forms import types as types
from ..forms import values as values
from ..forms import all_values as all_values
from ..forms import distinct as distinct
from ..forms import among as among
from ..forms import tell_apart as tell_apart
from ..forms import requires as requires
from ..forms import required_keys as required_keys
from ..forms import declared_keys as declared_keys
from ..forms import named_keys as named_keys
from ..forms import own_member as own_member
from ..forms import of_property as of_property
from ..forms import of_other_properties as of_other_properties
from ..forms import is_index as is_index
from ..forms import of_item as of_item
from ..forms import fixed_items as fixed_items
from ..forms import is_full as is_full
