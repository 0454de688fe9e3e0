"""We declare what we import. A package that only comes along with another can stop coming."""

import ast
import sys
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.agents import needs
from support.requirements import ADAPTERS, REQUIREMENTS

ROOT = Path(__file__).parents[1]


def imported(paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


@cache
def distributions():
    return packages_distributions()


def undeclared(paths, requirements):
    libraries = {name.partition(".")[0] for name in imported(paths)}
    # `compression.zstd` is in the standard library from Python 3.14, and `backports.zstd` before.
    libraries -= {"micropatch", "compression", "backports", *sys.stdlib_module_names}
    assert libraries
    sources, declared = distributions(), names(requirements)
    return [n for n in libraries if declared.isdisjoint(map(canonicalize_name, sources[n]))]


def test_each_library_that_the_source_imports_is_declared():
    paths = [p for name in ("schemas", "router", "streams") for p in (ROOT / name).rglob("*.py")]
    paths += [path for path in ROOT.glob("src/micropatch/**/*.py") if path.stem not in ADAPTERS]
    assert undeclared(paths, REQUIREMENTS) == []


@pytest.mark.parametrize(("adapter", "extra"), ADAPTERS.items())
def test_a_framework_comes_only_with_its_adapters_extra(adapter, extra):
    assert names(extra).isdisjoint(names(REQUIREMENTS))
    needs(adapter)
    # The code of the distribution `fastmcp` is in `fastmcp-slim`, which it pins.
    declared = [*REQUIREMENTS, *extra, *(f"{name}-slim" for name in names(extra))]
    assert undeclared([ROOT / f"src/micropatch/{adapter}.py"], declared) == []
