# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .submission import RESUBMISSION_VERSION as VERSION
from .submission import PERSON as PERSON
from .submission import Resubmission as Resubmission
from .submission import answer_by as answer_by
from .submission import confirmed_paths as confirmed_paths
from .submission import is_answer as is_answer
