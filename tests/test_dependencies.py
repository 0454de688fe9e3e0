"""We declare what we import. A package that only comes along with another can stop coming."""

import ast
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.requirements import REQUIREMENTS

ROOT = Path(__file__).parents[1]


def imported():
    for folder in ("schemas", "router", "streams", "src"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (each.name for each in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module


def test_each_library_that_the_source_imports_is_declared():
    declared = {canonicalize_name(Requirement(each).name) for each in REQUIREMENTS}
    libraries = {name.partition(".")[0] for name in imported()}
    libraries -= {"micropatch", *sys.stdlib_module_names}
    assert "pydantic" in libraries
    sources = packages_distributions()
    assert not [n for n in libraries if declared.isdisjoint(map(canonicalize_name, sources[n]))]
