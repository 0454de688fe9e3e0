"""Converts between Python functions and the `module:name` references that type files use.

A reference is looked up in the type file's own folder first. We do not put that folder on
`sys.path`, because two types may each have a `checks.py`, and a file in the folder could shadow one
of the application's modules. Instead, each folder is imported as a package with a generated name.
Its modules get their own `__import__`, so that a plain `import helpers` still finds the sibling
file, whether it runs at import time or later inside a function.
"""

import builtins
import hashlib
import importlib
import importlib.util
import inspect
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Context, Json, as_json, show
from ...schemas.text.spelling import suggestion

Functions: TypeAlias = dict[str, Callable[..., Json]]

# The sections of `repair` that map a path pattern to a function.
_FUNCTIONS_BY_PATTERN = ("derived", "convert", "resolvers")

_FOLDERS: dict[str, "_FolderPackage"] = {}


def find(reference: str, folder: Path) -> object:
    """Return the object that `module:name` refers to, importing the module if necessary."""
    module_name, colon, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    if not colon or not name or not all(module_name.split(".")) or "/" in module_name:
        raise ContractTypeError(
            f"expected module:name, such as checks:totals_add_up for a checks.py beside the type, "
            f"got {show(reference)}"
        )
    found: object = _import(module_name, folder.resolve())
    for part in name.split("."):
        if not hasattr(found, part):
            raise ContractTypeError(f"{module_name} has no {name}{suggestion(part, dir(found))}")
        found = getattr(found, part)
    return found


def with_context(function: object, reference: str) -> Callable[[Json, Context], Json]:
    """Adapt a user's function so that it can always be called as `function(value, context)`.

    The user's function may take the value alone.
    """
    if not callable(function):
        raise ContractTypeError(f"expected {reference} to be a function")
    if inspect.iscoroutinefunction(function):
        raise ContractTypeError(f"expected {reference} to be a plain function, not `async def`")
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # some built-in functions have no signature to inspect
        return lambda value, context: function(value)
    context = next((p for p in parameters[1:] if p.name == "context"), None)
    if context and context.kind is not context.POSITIONAL_ONLY:
        if _binds(function, None, context=None):
            return lambda value, context: function(value, context=context)
    elif not context and _binds(function, None):
        # The function needs only the value. Any further parameters keep their defaults.
        return lambda value, context: function(value)
    elif _binds(function, None, None):
        return function
    raise ContractTypeError(
        f"expected {reference} to take (value) or (value, context), "
        f"but it takes {inspect.signature(function)}"
    )


def _binds(function: Callable[..., object], *positional: None, **named: None) -> bool:
    try:
        inspect.signature(function).bind(*positional, **named)
    except TypeError:
        return False
    return True


def _import(name: str, folder: Path) -> ModuleType:
    """Import a user's module, and turn any failure into an error that names the file and line."""
    try:
        return _import_from(folder, name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            beside = (module.name for module in pkgutil.iter_modules([str(folder)]))
            raise ContractTypeError(
                f"no module {name} in {folder} or among the installed packages"
                + suggestion(name, beside)
            ) from None
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise ContractTypeError(
            f"importing {name} raised {type(error).__name__}: {error}{where}"
        ) from error


def functions_to_references(keys: Mapping[str, Any]) -> tuple[dict[str, Json], Functions]:
    """Convert a policy written in Python to the plain data that a type file would hold.

    Each function is replaced by its `module:name`. The second result maps these back to the
    functions.
    """
    functions: Functions = {}

    def named(value: Any) -> Any:
        if not callable(value):
            return fspath(value) if isinstance(value, PathLike) else value
        reference = first = _reference(value)
        count = 1
        while functions.setdefault(reference, value) != value:  # two lambdas share a name
            reference = f"{first} ({(count := count + 1)})"
        return reference

    data = dict(keys)
    if isinstance(rules := data.get("rules"), list | tuple):
        data["rules"] = list(map(named, rules))
    elif callable(rules):
        data["rules"] = named(rules)
    if isinstance(repair := data.get("repair"), Mapping):
        data["repair"] = repair = dict(repair)
        for key in _FUNCTIONS_BY_PATTERN:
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
    """Return a function's `module:name`, which becomes part of the policy's hash.

    The result must be the same whether the module was run as a script, imported normally, or
    imported from a type's folder.
    """
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None) or "builtins"
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        spec = getattr(main, "__spec__", None)
        module = spec.name if spec else Path(getattr(main, "__file__", module)).stem
    return re.sub(r"^_micropatch_\w+\.", "", module) + f":{named.__qualname__}"


def _import_from(folder: Path, name: str) -> ModuleType:
    """Import a module from the folder if it is there, and otherwise from the installed packages."""
    importlib.invalidate_caches()
    package = "_micropatch_" + hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
    own = _FOLDERS.setdefault(package, _FolderPackage(folder, package))
    if not own.provides(name.partition(".")[0]):
        return importlib.import_module(name)
    if _FolderFinder not in sys.meta_path:
        sys.meta_path.insert(0, _FolderFinder)
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        error.name = (error.name or "").removeprefix(f"{package}.")
        raise


class _FolderPackage:
    def __init__(self, path: Path, package: str) -> None:
        self.path, self.package = str(path), package

    def provides(self, top: str) -> bool:
        """Whether to import the top-level module `top` from this folder, under its generated name.

        If a normal `import` would find the very same file, we use the normal import, so that the
        module runs only once and is shared with the application.
        """
        here = PathFinder.find_spec(top, [self.path])
        if here is None or top == "micropatch":
            return False
        try:
            plain = importlib.util.find_spec(top)
        except ValueError:  # the module is in `sys.modules` but has no spec
            return True
        if plain is None:
            return True
        if here.origin is None:  # a folder without `__init__.py` never shadows a real module
            return False
        return plain.origin is None or Path(plain.origin).resolve() != Path(here.origin).resolve()

    def import_statement(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` function for the modules in this folder."""
        top = name.partition(".")[0]
        if level or top in sys.stdlib_module_names or not self.provides(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


class _FolderFinder:
    """An import hook that makes each type file's folder importable under a generated name."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folder = _FOLDERS.get(name.partition(".")[0])
        if folder is None:
            return None
        if name == folder.package:
            package = ModuleSpec(name, None, is_package=True)
            package.submodule_search_locations = [folder.path]
            return package
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FolderLoader(name, spec.loader.path)
        return spec


class _FolderLoader(SourceFileLoader):
    """Runs a module with its folder's `__import__` in place of the built-in one."""

    def exec_module(self, module: ModuleType) -> None:
        folder = _FOLDERS[module.__name__.partition(".")[0]]
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": folder.import_statement}
        super().exec_module(module)
