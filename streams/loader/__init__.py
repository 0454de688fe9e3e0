"""Reads contract types, and the schemas, code and tables that they name."""

from .assemble import make_type
from .catalog import bundled_names, is_reference, load_type, load_types
from .define import define_type
from .tool_set import define_tools

__all__ = [
    "bundled_names",
    "define_tools",
    "define_type",
    "is_reference",
    "load_type",
    "load_types",
    "make_type",
]
