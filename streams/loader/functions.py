"""A policy written in Python, as the data that its file would hold."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, as_json

Functions: TypeAlias = dict[str, Callable[..., Json]]

_BY_PATTERN = ("derived", "convert", "resolvers")


def as_written(keys: Mapping[str, Any]) -> tuple[dict[str, Json], Functions]:
    """The keys with `module:name` in place of each function, and the functions by that text."""
    functions: Functions = {}

    def named(value: Any) -> Any:
        if not callable(value):
            return fspath(value) if isinstance(value, PathLike) else value
        reference = first = _reference(value)
        count = 1
        while functions.setdefault(reference, value) != value:  # such as two lambdas
            reference = f"{first} ({(count := count + 1)})"
        return reference

    data = dict(keys)
    if isinstance(rules := data.get("rules"), list | tuple):
        data["rules"] = list(map(named, rules))
    elif callable(rules):
        data["rules"] = named(rules)
    if isinstance(repair := data.get("repair"), Mapping):
        data["repair"] = repair = dict(repair)
        for key in _BY_PATTERN:
            if isinstance(repair.get(key), Mapping):
                repair[key] = {pattern: named(each) for pattern, each in repair[key].items()}
    for key, value in data.items():
        try:
            data[key] = as_json(value)
        except ValueError as error:
            raise ContractTypeError(
                f"{key}: expected what a file could hold, but {error}"
            ) from None
    return data, functions


def _reference(function: Any) -> str:
    """The same however the module was reached: as a script, by import, or from a type's folder."""
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None) or "builtins"
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        spec = getattr(main, "__spec__", None)
        module = spec.name if spec else Path(getattr(main, "__file__", module)).stem
    return re.sub(r"^_micropatch_\w+\.", "", module) + f":{named.__qualname__}"
