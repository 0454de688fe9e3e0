# FORWARD
# ruff: noqa
from ..loop import should_stop as should_stop
from .models import max_attempts as max_attempts
from ..loop import hard_cap as hard_cap
from ..loop import quality_stable as quality_stable
