# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .submission import Envelope as Envelope
from .submission import UNREAD as UNREAD
