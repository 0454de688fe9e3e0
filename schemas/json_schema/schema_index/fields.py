# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..fields import NoMatch as Unknown
from ..fields import matching as matching
from ..fields import fields as fields
from ..fields import children as children
from ..fields import has_enum as has_enum
