"""Reads contract types, and the schemas, code and tables that they name."""

from .assemble import make_type
from .catalog import bundled_names, load_type, load_types

__all__ = ["bundled_names", "load_type", "load_types", "make_type"]
