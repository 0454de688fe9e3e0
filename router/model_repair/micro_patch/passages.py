# FORWARD
# ruff: noqa
from .prompt import as_text as as_text
from .prompt import sent_size as sent_size
from .prompt import passages as passages
from .prompt import excerpt as excerpt
