# FORWARD
# ruff: noqa
from .calls import call_limit as call_limit
from .calls import affordable as affordable
from .calls import usage_of_hung as usage_of_hung
from .calls import usage_of as usage_of
