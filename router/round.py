# FORWARD
# ruff: noqa
from .model_repair.dialogue import Round as Round
from .model_repair.dialogue import RoundStore as RoundStore
