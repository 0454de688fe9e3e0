# FORWARD
# ruff: noqa
from .runner import close_on as close_on
from .runner import in_background as in_background
from .runner import on_own_thread as on_own_thread
