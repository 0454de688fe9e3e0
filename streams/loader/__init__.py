"""Loads contract types from YAML files and from Python, with everything that they refer to.

Start at `catalog.py`, which finds the types that a name such as `--type trip.yaml` refers to.
`build.py` turns one type's keys into a checked ContractType, using `files.py` for schemas,
`code.py` for Python functions and `tables.py` for alias tables. `tool_set.py` builds one type for
each tool that `tool_definitions.py` reads. `starter.py` writes the file for `micropatch init`.
"""

from .build import define_type, make_type
from .catalog import bundled_names, is_reference, load_type, load_types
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
