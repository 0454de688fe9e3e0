"""A fingerprint of the user's code: a function, and everything that it uses.

A function's body is read from its syntax tree, so comments, docstrings, formatting and the file's
name do not count. The names in the body are looked up in the loaded program, and their values are
read in turn. So helpers, constants, closures and data loaded at import all count. Library code is
known by its name alone.
"""

import ast
import copyreg
import hashlib
import inspect
import linecache
import marshal
import re
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from functools import cache, cached_property
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel, TypeAdapter

from .model_checks import model_checks

_FOLDER_PACKAGE = re.compile(r"_micropatch_[0-9a-f]{12}\.?")
_CONSTRUCTORS = {"__init__", "__post_init__", "model_post_init"}
_Namespace = dict[str, Any]


class Fingerprint:
    """Hashes of a function or value, and of everything that it uses.

    `parts` is keyed by the chain of names that leads to each part, such as ("helper", "LIMIT").
    `files` are the user's source files that were read.

    `models` are pydantic models whose fields the caller compares itself, so only their methods and
    constants are read here. Pass `method` if the function receives an instance of such a model, as
    a validator does.
    """

    def __init__(self, value: object, models: tuple[type, ...] = (), *, method: bool = False):
        self.parts: dict[tuple[str, ...], str] = {}
        self.files: set[Path] = set()
        self._known = models
        self._models: dict[type, tuple[str, ...]] = dict.fromkeys(models, ()) if method else {}
        self._words = set() if callable(value) else set(_CONSTRUCTORS)
        self._seen: dict[int, tuple[str, object]] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._pending: deque[tuple[tuple[str, ...], object, _Namespace]] = deque([((), value, {})])
        while self._pending:
            while self._pending:
                self._name, value, self._home = self._pending.popleft()
                try:
                    text = self._text(value)
                except RecursionError:
                    text = self._whole_folder()
                self.parts[self._name] = _digest(text.encode(errors="backslashreplace"))
            self._pending.extend(self._model_members())

    def changed(self, other: "Fingerprint") -> list[str]:
        """The names of the helpers and constants that differ. "" means the function itself."""
        names = self.parts.keys() | other.parts.keys()
        differing = {name for name in names if self.parts.get(name) != other.parts.get(name)}
        # If a helper or constant was added or removed, name only its user, which changed too.
        shared = {name for name in differing if name in self.parts and name in other.parts}
        return sorted({name[-1] if name else "" for name in shared or differing})

    def _use(self, name: str, value: object, home: _Namespace) -> None:
        self._pending.append(((*self._name, name), value, home))

    def _text(self, value: Any) -> str:
        kind = type(value)
        if value is None or kind in (bool, int, float, complex, bytes):
            return repr(value)
        if kind is str or isinstance(value, PurePath):
            return self._string(str(value))
        if kind is tuple:
            return f"({','.join(map(self._text, value))})"
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._counts[self._name] += 1
        # Keep a reference to the value, so that Python cannot reuse its id.
        self._seen[id(value)] = f"<{self._name} {self._counts[self._name]}>", value
        if kind in (list, dict):
            return kind.__name__ + self._text(tuple(value.items() if kind is dict else value))
        if kind in (set, frozenset):
            return f"{{{','.join(sorted(map(self._text, value)))}}}"
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if kind is FunctionType:
            return self._function(value)
        return self._object(value)

    def _string(self, text: str) -> str:
        """The text of a string. A path is made relative, so that two checkouts compare equal."""
        content = _data_file(text, self._home)
        if text.startswith(("/", "\\")) or text[1:2] == ":":
            for depth, above in enumerate(Path(self._home.get("__file__", "")).parents[:-1]):
                if Path(text).is_relative_to(above):
                    return f"{depth} up {Path(text).relative_to(above)!r}{content}"
        return repr(_FOLDER_PACKAGE.sub("", text)) + content

    def _module(self, module: ModuleType) -> str:
        if not _is_users(vars(module)):
            return module.__name__
        for name, value in vars(module).items():
            if not name.startswith("__"):
                self._use(name, value, vars(module))
        return "module"

    def _class(self, cls: type) -> str:
        home = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        if not _is_users(home):
            return f"{cls.__module__}.{cls.__qualname__}"
        self._home = self._home or home
        if issubclass(cls, BaseModel):
            self._models.setdefault(cls, self._name)
            return "model" if cls in self._known else self._checks(cls.__pydantic_core_schema__)
        for name, member in vars(cls).items():
            # Names such as `__dict__` and `_abc_impl` are Python's bookkeeping, not user code.
            is_record = name.endswith("_") or name.startswith("_abc_")
            if not (name.startswith("_") and is_record) or _is_method(member):
                self._use(name, member, home)
        lines = range(0)
        with suppress(OSError, TypeError):
            source, first = inspect.getsourcelines(cls)
            lines = range(first, first + len(source))
        # The body's other statements declare fields, as in a dataclass.
        fields = [
            self._code(statement, home, {})
            for node in ast.walk(_tree(home.get("__file__", "")))
            if isinstance(node, ast.ClassDef) and node.name == cls.__name__ and node.lineno in lines
            for statement in node.body
            if isinstance(statement, ast.AnnAssign)
        ]
        members = tuple(cls) if issubclass(cls, Enum) else ()
        return f"class {self._text((cls.__bases__, members))} {fields}"

    def _checks(self, core: Any) -> str:
        checks = model_checks(core, everything=True)
        self._models = dict.fromkeys(checks.classes, self._name) | self._models
        self._words |= _CONSTRUCTORS
        return self._text(tuple(sorted(checks.values.items())))

    def _model_members(self) -> Iterator[tuple[tuple[str, ...], object, _Namespace]]:
        """Yield the methods and constants of pydantic models whose names the code mentions.

        Members that are never mentioned belong to the user's application, and cannot affect
        validation.
        """
        is_dynamic = not self._words.isdisjoint(("getattr", "attrgetter", "methodcaller", "dir"))
        for model, used_by in self._models.items():
            private = getattr(model, "__private_attributes__", {})
            found = {name: (each, model) for name, each in private.items()}
            for base in model.__mro__:
                found = {name: (member, base) for name, member in vars(base).items()} | found
            for name, (member, base) in found.items():
                home = getattr(sys.modules.get(base.__module__), "__dict__", {})
                if name in _CONSTRUCTORS:
                    is_used = name in self._words and (name[0] != "_" or _is_method(member))
                elif name.startswith("__"):  # such as __len__, which code calls without naming it
                    is_used = bool(self.files) and _is_method(member)
                else:
                    is_used = name in self._words or (is_dynamic and name != "_abc_impl")
                key = (*used_by, f"{model.__name__}.{name}")
                if is_used and _is_users(home) and key not in self.parts:
                    yield key, member, home

    def _function(self, function: FunctionType) -> str:
        code, home = function.__code__, function.__globals__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a cell that was never filled
                cells[name] = cell.cell_contents
        if not _is_users(home):
            # A library's decorator keeps the user's function in its closure.
            return f"{home.get('__name__')}.{code.co_qualname}{self._text(tuple(cells.values()))}"
        outer, self._home = self._home, home
        own = {key: value for key, value in vars(function).items() if not key.startswith("__")}
        text = self._text((function.__defaults__, function.__kwdefaults__, own))
        if nodes := _nodes_of(code):
            text += "".join(self._code(_unnamed(node), home, cells) for node in nodes)
        else:  # made by `exec`, or shipped without its source
            named = {name: home[name] for name in code.co_names if name in home}
            text += _digest(marshal.dumps(code, 2)) + self._text(named | cells)
            text += self._whole_folder()
        self._home = outer or home
        return text

    def _code(self, tree: ast.AST, home: _Namespace, cells: _Namespace) -> str:
        """Dump a syntax tree as text, and queue each global or closure it uses to be hashed."""
        self.files.add(Path(home["__file__"]).resolve())
        tree, scope = deepcopy(tree), home | cells
        nodes = list(ast.walk(tree))
        assigned = _local_names(tree) - cells.keys()
        scope = {name: value for name, value in scope.items() if name not in assigned}
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                scope |= _imported(node, home)
        attribute_of = {id(node.value): node for node in nodes if isinstance(node, ast.Attribute)}
        used: dict[str, tuple[object, _Namespace]] = {}
        files = []
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._words.add(node.value)
                files.append(_data_file(node.value, home))
            elif isinstance(node, ast.Attribute):
                self._words.add(node.attr)
            elif isinstance(node, ast.Name):
                self._words.add(node.id)
                if node.id in ("globals", "eval", "exec") and node.id not in scope:
                    used["its module"] = sys.modules.get(home["__name__"]), home
                elif node.id in scope and not (node.id.startswith("__") and node.id in home):
                    name, value, owner = node.id, scope[node.id], home
                    # For `helpers.LIMIT`, hash only LIMIT and not the whole of `helpers`.
                    while isinstance(value, ModuleType) and _is_users(vars(value)):
                        above = attribute_of.get(id(node))
                        if above is None or above.attr not in vars(value):
                            break
                        node, owner = above, vars(value)
                        name, value = f"{name}.{above.attr}", owner[above.attr]
                    used[name] = value, owner
        for name, (value, owner) in used.items():
            self._use(name, value, owner)
        return f"{ast.dump(tree)}{files}"

    def _object(self, value: Any) -> str:
        """The text of any other object, built from the state that pickle would store."""
        if isinstance(value, TypeAdapter):
            return self._checks(value.core_schema)
        if isinstance(value, MethodType):
            return self._text((value.__func__, value.__self__))
        if isinstance(value, property):
            return self._text((value.fget, value.fset))
        if isinstance(value, cached_property):
            return self._text(value.func)
        if isinstance(value, MappingProxyType):
            return self._text(dict(value))
        if isinstance(value, Enum):
            return self._text((type(value), value.name, value.value))
        if type(value).__module__ in ("builtins", "functools") and hasattr(value, "__wrapped__"):
            return self._text((type(value), value.__wrapped__))  # classmethod, lru_cache
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            stored = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:  # it cannot be pickled, like a lock or a connection
            return self._text(type(value)) + self._whole_folder()
        if isinstance(stored, str):
            return f"{getattr(value, '__module__', '')}.{stored}"
        parts = (list(part) if isinstance(part, Iterator) else part for part in stored)
        return self._text(tuple(parts))

    def _whole_folder(self) -> str:
        """Hash every Python file beside the module, for a value that cannot be inspected."""
        file = self._home.get("__file__")
        beside = Path(file).parent.glob("*.py") if file else ()
        return "".join(sorted(module_digest(str(each)) for each in beside))


def _data_file(text: str, home: _Namespace) -> str:
    """If a string names a file beside the module, digest that file, since the code may read it."""
    if "__file__" in home and "." in text[-9:] and not text.endswith(".py"):
        with suppress(OSError, ValueError):
            if (path := Path(home["__file__"]).parent / text).is_file():
                return _digest(path.read_bytes())
    return ""


def module_digest(file: str) -> str:
    try:
        return _digest(ast.dump(_tree(file)).encode())
    except (SyntaxError, ValueError):
        return _digest(Path(file).read_bytes())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_users(module: _Namespace) -> bool:
    """Whether a module belongs to the user, and not to Python, a library or micropatch."""
    top = str(module.get("__name__", "")).partition(".")[0]
    if _FOLDER_PACKAGE.fullmatch(top):
        return True
    where = module.get("__file__") or next(iter(module.get("__path__", ())), None)
    if not where or top == "micropatch" or top in sys.stdlib_module_names:
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(Path(where).parts)


def _is_method(member: object) -> bool:
    """Whether a class member is a function that the user wrote, and not a generated one."""
    function = getattr(member, "__func__", member)
    if not isinstance(function, FunctionType):
        return False
    function = inspect.unwrap(function)
    return _is_users(function.__globals__) and bool(_nodes_of(function.__code__))


def _tree(file: str) -> ast.Module:
    linecache.checkcache(file)
    return _parsed("".join(linecache.getlines(file)))


@cache
def _parsed(source: str) -> ast.Module:
    """The syntax tree without docstrings, and without the annotations of functions."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.Constant):
            node.kind = None
    return tree


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _nodes_of(code: CodeType) -> list[ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda]:
    """Find the definition of a code object in its source file's syntax tree."""
    found: list[ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda] = []
    starts = [(line, column) for line, _, column, end in code.co_positions() if line and end]
    for node in ast.walk(_tree(code.co_filename)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                found.append(node)
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            span = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if node.lineno == code.co_firstlineno and all(
                span[0] <= at <= span[1] for at in starts
            ):
                found.append(node)
    return found


def _unnamed(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> ast.AST:
    """A function's tree without its name and decorators, so that a rename is no change."""
    return node if isinstance(node, ast.Lambda) else type(node)("", node.args, node.body, [])


def _local_names(tree: ast.AST) -> set[str]:
    """The function's own parameters, which hide any global of the same name."""
    arguments = getattr(tree, "args", None)
    if not isinstance(arguments, ast.arguments):
        return set()
    listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
    return {argument.arg for argument in listed}


def _imported(statement: ast.Import | ast.ImportFrom, home: _Namespace) -> _Namespace:
    """Run an import statement from inside a function, and return the names that it binds."""
    names: _Namespace = {}
    with suppress(Exception):
        exec(ast.unparse(statement), dict(home), names)
    return names
