# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .validate import stale_field as stale_field
from .validate import stale_dates as stale_dates
