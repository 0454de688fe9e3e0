# FORWARD
# ruff: noqa
from .options import layout_options as layout_options
