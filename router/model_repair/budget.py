# FORWARD
# ruff: noqa
from .calls import call_limit as call_limit
from .calls import usage_of as usage_of
