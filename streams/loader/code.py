"""`module:name`, imported from a type's own folder."""

import importlib
import inspect
import pkgutil
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from ...schemas.errors import ContractTypeError
from ...schemas.spelling import suggestion
from ...schemas.values import Context, Json, show

_LOCK = threading.RLock()
_IMPORTED: dict[Path, dict[str, ModuleType]] = {}
"""The modules that each folder's types brought in, by their plain names."""


def find(reference: str, folder: Path) -> object:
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
    """A function of a value and the context. The user's own may leave the context out."""
    if not callable(function):
        raise ContractTypeError(f"expected {reference} to be a function")
    if inspect.iscoroutinefunction(function):
        raise ContractTypeError(f"expected {reference} to be a plain function, not `async def`")
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in, such as len
        return lambda value, context: function(value)
    if any(p.name == "context" and p.kind is not p.POSITIONAL_ONLY for p in parameters[1:]):
        call, positional, named = (lambda v, c: function(v, context=c)), 1, {"context": None}
    elif _binds(function, 1, {}) and "context" not in [p.name for p in parameters[1:]]:
        # A second parameter with a default and another name is the user's own setting.
        call, positional, named = (lambda v, c: function(v)), 1, {}
    else:
        call, positional, named = function, 2, {}
    if not _binds(function, positional, named):
        raise ContractTypeError(
            f"expected {reference} to take (value) or (value, context), "
            f"but it takes {inspect.signature(function)}"
        )
    return call


def _binds(function: Callable[..., object], positional: int, named: dict[str, None]) -> bool:
    try:
        inspect.signature(function).bind(*[None] * positional, **named)
    except TypeError:
        return False
    return True


def _import(name: str, folder: Path) -> ModuleType:
    local = {module.name for module in pkgutil.iter_modules([str(folder)])}
    with _LOCK, _looking_in(folder, local):
        try:
            return importlib.import_module(name)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                raise ContractTypeError(
                    f"no module {name} in {folder} or among the installed packages"
                    + suggestion(name, local)
                ) from None
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
            where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
            raise ContractTypeError(
                f"importing {name} raised {type(error).__name__}: {error}{where}"
            ) from error


@contextmanager
def _looking_in(folder: Path, local: set[str]) -> Iterator[None]:
    """Let the folder's modules have their plain names while one of them is imported.

    Whoever held a name before gets it back, be that the application or another type's folder. A
    name that was free stays taken, since pydantic and pickle look classes up by it later.
    """
    mine = _IMPORTED.setdefault(folder, {})
    tops = (local - sys.stdlib_module_names - {"micropatch", "__main__"}) | {
        name.partition(".")[0] for other in _IMPORTED.values() for name in other
    }
    displaced = {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in tops and not _lives_in(module, name, folder)
    }
    sys.modules.update(mine)
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            if _lives_in(sys.modules[name], name, folder):
                mine[name] = sys.modules[name]
        sys.modules.update(displaced)


def _lives_in(module: ModuleType, name: str, folder: Path) -> bool:
    """Whether the module is what `import name` finds in that folder."""
    home = folder.joinpath(*name.split("."))
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any(place and Path(place).resolve().with_suffix("") == home for place in places)
