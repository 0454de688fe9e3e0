# FORWARD
# ruff: noqa
from .calls import UNSCORED as UNSCORED
from .calls import Call as Call
from .calls import Calls as Calls
from .calls import Caller as Caller
