# FORWARD
# ruff: noqa
from ..questions import CORRECTABLE as CORRECTABLE
from ..questions import questions as questions
from ..questions import open_to_answer as open_to_answer
from ..questions import askable as askable
from ..questions import as_asked as as_asked
from ..questions import apply_answer as apply_answer
