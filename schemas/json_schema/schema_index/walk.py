# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..forms import F as F
from ..forms import MAX_FORMS as MAX_FORMS
from ..forms import Walker as Walker
