"""`module:name`, imported from a type's own folder."""

import inspect
import pkgutil
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Context, Json, show
from ...schemas.text.spelling import suggestion
from .folders import import_from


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
    context = next((p for p in parameters[1:] if p.name == "context"), None)
    if context and context.kind is not context.POSITIONAL_ONLY:
        if _binds(function, None, context=None):
            return lambda value, context: function(value, context=context)
    elif not context and _binds(function, None):
        # Any further parameter has a default and another name, so it is the user's own setting.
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
    try:
        return import_from(folder, name)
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
