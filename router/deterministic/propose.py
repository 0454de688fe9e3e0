# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from .stage import EMPTY_ARGUMENTS as EMPTY_ARGUMENTS
from .stage import PROSE_READ as PROSE_READ
from .stage import READINGS as READINGS
from .stage import deterministic as deterministic
from .stage import is_builtin_repair as is_code
from .stage import prose_to_read as prose_to_read
from .stage import propose_framing as reading
from .stage import with_fixes as with_fixes
