"""Loads contract types from YAML files and from Python, with everything that they refer to.

This module finds the types that `--type` names: a file, a folder, a bundled name or a gate in
Python. The others do the rest:

    build      turns one type's keys into a checked ContractType
    tool_set   builds a type for each tool in a set
    files      reads YAML, schemas and alias tables
    code       imports the user's Python functions
    starter    writes the file for `micropatch init`
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder
from os import PathLike, fspath
from pathlib import Path

from ... import schemas
from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json
from ...schemas.text.spelling import listing, suggestion
from . import code
from .build import build_type, read_spec
from .files import YAML_SUFFIXES, error_context, read_yaml
from .tool_set import is_tool_list, read_tool_set

_BUNDLED = Path(schemas.__file__).parent / "bundled"
_TYPE_KEYS = {"name", "schema", "model", "repair", "locked", "private", "confirm", "rules"}
_TOOL_SET_KEYS = {"tools", "each"}
_REFERENCE = re.compile(r"(?:(?P<folder>.*[/\\])(?=\w+\.py:))?(?P<name>[\w.]+:[\w.]+)")


def bundled_names() -> list[str]:
    return sorted(p.stem for p in _BUNDLED.glob("*/*.yaml") if p.stem == p.parent.name)


def load_type(spec: str | PathLike[str]) -> ContractType:
    """Load one type by its path or bundled name. Raises ContractTypeError if that gives several."""
    found = load_types([spec])
    if len(found) > 1:
        raise ContractTypeError(
            f"{fspath(spec)}: expected one contract type, got {listing(found)}; name one file, "
            "or one tool as FILE#TOOL, or load them all with Tools.load"
        )
    return next(iter(found.values()))


def load_types(specs: Iterable[str | PathLike[str]]) -> dict[str, ContractType]:
    """Load the types from some `--type` values, such as files or folders, keyed by type name."""
    types: dict[str, ContractType] = {}
    origins: dict[str, Path | str] = {}
    for spec in specs:
        for origin, found in _sources(spec):
            for name, contract_type in found.items():
                if not _same(origins.setdefault(name, origin), origin):
                    raise ContractTypeError(
                        f"{origin}: name: {origins[name]} is also named {name}; "
                        "give each its own name"
                    )
                types[name] = contract_type
    return types


def is_reference(module: str, name: str) -> bool:
    """Whether `module:name` refers to a Python object.

    The same text could also be two types, such as `old.yaml:new.yaml`, separated by a colon.
    """
    match = _REFERENCE.fullmatch(f"{module}:{name}")
    if match is None or Path(name).suffix in YAML_SUFFIXES:
        return False
    if module.endswith(".py"):
        return True
    file = Path(*module.split("."))
    if os.path.isfile(f"{file}.py") or os.path.isfile(file / "__init__.py"):  # noqa: PTH113
        return True
    is_type = os.path.exists(module) or module in bundled_names()  # noqa: PTH110
    return not is_type and PathFinder.find_spec(module.partition(".")[0]) is not None


def _same(one: Path | str, other: Path | str) -> bool:
    return Path(one).resolve() == Path(other).resolve()


def _sources(spec: str | PathLike[str]) -> Iterator[tuple[Path | str, Mapping[str, ContractType]]]:
    """Yield each file or Python reference that a `--type` value covers, with the types in it."""
    text = fspath(spec)
    source, _, tool = text.partition("#")
    # We use os.path because Path.exists raises if a name is too long for the file system.
    if tool and source and not os.path.exists(text):  # noqa: PTH110
        known = {
            name: (origin, t) for origin, found in _sources(source) for name, t in found.items()
        }
        if tool not in known:
            hint = suggestion(tool, known) or f"; it has {listing(known)}"
            raise ContractTypeError(f"{source}: there is no tool {tool}{hint}")
        yield known[tool][0], {tool: known[tool][1]}
    elif (match := _REFERENCE.fullmatch(text)) and not os.path.exists(text):  # noqa: PTH110
        with error_context(text):
            found = _from_python(match["name"], Path(match["folder"] or ""))
        yield text, found
    else:
        yield from ((path, _from_file(path)) for path in _files(spec))


def _from_file(path: Path) -> Mapping[str, ContractType]:
    with error_context(path):
        data = read_yaml(path)
        if isinstance(data, dict) and isinstance(data.get("tools"), str):
            return read_tool_set(data, path.parent)
        if is_tool_list(data):
            raise ContractTypeError(
                "expected a contract type, with the tools in a file of their own, as in "
                "`tools: tools.json`; `micropatch init` writes one for such a file"
            )
        spec = read_spec(data)
        return {spec.name: build_type(spec, None, path.parent, {})}


def _from_python(reference: str, folder: Path) -> Mapping[str, ContractType]:
    found = code.find(reference, folder)
    if isinstance(found, type) or not hasattr(found, "_contract_types"):
        raise ContractTypeError(
            f"expected what Gate.define or Tools.define gives, got {found!r:.80}"
        )
    types: Mapping[str, ContractType] = found._contract_types()
    return types


def _files(spec: str | PathLike[str]) -> list[Path]:
    path, text, bundled = Path(spec), fspath(spec), bundled_names()
    # A bundled name wins over a local file, so that `trip` means the same in every working
    # directory. Users can write `./trip` for a local one.
    if isinstance(spec, str) and spec in bundled:
        return [_BUNDLED / spec / f"{spec}.yaml"]
    try:
        if text and path.is_dir():
            return _in_folder(path)
        if text and path.exists():
            return [path]
        beside = [str(other) for other in _yaml_files(path.parent)] if path.parent.is_dir() else []
    except OSError as error:
        raise ContractTypeError(f"{text}: cannot be read: {error.strerror}") from None
    raise ContractTypeError(
        f"{text}: no such file or folder, and not a bundled type ({listing(bundled)})"
        + suggestion(text, [*bundled, *beside])
    )


def _yaml_files(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in YAML_SUFFIXES)


def _in_folder(folder: Path) -> list[Path]:
    found = []
    for path in _yaml_files(folder):
        with error_context(path):
            if _is_type(read_yaml(path)):
                found.append(path)
    if not found:
        raise ContractTypeError(
            f"{folder}: no contract type in this folder; expected a YAML file with `name`, and "
            "`schema` or `model`"
        )
    return found


def _is_type(data: Json) -> bool:
    """Whether a YAML file in a folder is meant as a type, and not as a table or a schema.

    The test is loose on purpose, so that a type with a misspelled key gives an error and is not
    silently skipped. An alias table is told apart because all its values are lists, and a JSON
    Schema because it has at most one of a type file's keys.
    """
    if not isinstance(data, dict):
        return False
    keys = data.keys() & (_TYPE_KEYS | _TOOL_SET_KEYS)
    if any(isinstance(data[key], str) for key in keys - {"name"}):
        return True
    return (len(keys) > 1 and isinstance(data.get("name"), str)) or _has_misspelled_shape(data)


def _has_misspelled_shape(data: dict[str, Json]) -> bool:
    texts = [key for key, value in data.items() if isinstance(value, str) and key != "$schema"]
    return "name" in texts and any(suggestion(key, ("schema", "model")) for key in texts)
