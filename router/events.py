# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .steps import stage_events as of_stage
from .steps import verdict_events as of_verdict
