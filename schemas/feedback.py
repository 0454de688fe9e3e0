# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .outcome import MAX_LINES as MAX_LINES
from .outcome import CUT_OFF as CUT_OFF
from .outcome import NOT_FINISHED as NOT_FINISHED
from .outcome import NOT_CHECKED as NOT_CHECKED
from .outcome import describe_issues as describe
