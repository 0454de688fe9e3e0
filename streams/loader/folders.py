"""Imports from a type's folder, without putting that folder on `sys.path`.

Each folder becomes a package of its own, so two `checks.py` never meet and the application's
`schemas` stays its own. Inside those modules, `import helpers` finds the sibling file, at the top
or later in a function.
"""

import builtins
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_FOLDERS: dict[str, "_Folder"] = {}


def import_from(folder: Path, name: str) -> ModuleType:
    """The folder's module of that name if it has one, and otherwise the installed one."""
    importlib.invalidate_caches()
    package = "_micropatch_" + hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
    own = _FOLDERS.setdefault(package, _Folder(folder, package))
    if not own.provides(name.partition(".")[0]):
        return importlib.import_module(name)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        error.name = (error.name or "").removeprefix(f"{package}.")
        raise


class _Folder:
    def __init__(self, path: Path, package: str) -> None:
        self.path, self.package = str(path), package

    def provides(self, top: str) -> bool:
        """Whether the module is here, and a plain `import` would not give that very file.

        One that the application can import itself is shared with it, and so runs only once.
        """
        here = PathFinder.find_spec(top, [self.path])
        if here is None or top == "micropatch":
            return False
        try:
            plain = importlib.util.find_spec(top)
        except ValueError:  # a module that was put in `sys.modules` by hand
            return True
        if plain is None:
            return True
        if here.origin is None:  # a bare folder, which yields to any real module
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
        top = name.partition(".")[0]
        if level or top in sys.stdlib_module_names or not self.provides(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


class _Finder:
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
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        folder = _FOLDERS[module.__name__.partition(".")[0]]
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": folder.import_statement}
        super().exec_module(module)
