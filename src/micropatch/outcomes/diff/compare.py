# FORWARD
# ruff: noqa
from .traffic_diff import Comparison as Comparison
