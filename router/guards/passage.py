# FORWARD
# ruff: noqa
from ...schemas.text.passage import Passage as Passage
