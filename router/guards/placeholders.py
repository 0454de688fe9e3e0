# FORWARD
# ruff: noqa
from ...schemas.text.placeholders import is_placeholder as is_placeholder
