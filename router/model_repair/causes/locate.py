# FORWARD
# ruff: noqa
from ...loop import located as located
from ...loop import locating as locating
