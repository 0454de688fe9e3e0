# FORWARD
# ruff: noqa
from ..replay import replay as replay
from ..replay import redo as redo
