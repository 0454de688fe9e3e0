"""Finds the type files that `--type` names: a file, a folder of them or a bundled name."""

from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path

from ... import schemas
from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json
from ...schemas.spelling import listing, suggestion
from .assemble import assemble
from .files import YAML_SUFFIXES, inside, read_yaml
from .spec import read_spec

_BUNDLED = Path(schemas.__file__).parent / "bundled"
_TYPE_KEYS = {"name", "schema", "model", "repair", "locked", "rules"}


def bundled_names() -> list[str]:
    return sorted(p.stem for p in _BUNDLED.glob("*/*.yaml") if p.stem == p.parent.name)


def load_type(spec: str | PathLike[str]) -> ContractType:
    """The one type that `spec` names. Raises ContractTypeError for any fault in it."""
    found = load_types([spec])
    if len(found) > 1:
        raise ContractTypeError(
            f"{fspath(spec)}: expected one contract type, got {listing(found)}; name one file"
        )
    return next(iter(found.values()))


def load_types(specs: Iterable[str | PathLike[str]]) -> dict[str, ContractType]:
    """Every type that the specs name, by its own name."""
    files = {path.resolve(): path for spec in specs for path in _files(spec)}
    types: dict[str, ContractType] = {}
    homes: dict[str, Path] = {}
    for path in files.values():
        with inside(path):
            spec = read_spec(read_yaml(path))
            if homes.setdefault(spec.name, path) != path:
                raise ContractTypeError(
                    f"name: {homes[spec.name]} is also named {spec.name}; give each its own name"
                )
            types[spec.name] = assemble(spec, None, path.parent, {})
    return types


def _files(spec: str | PathLike[str]) -> list[Path]:
    path, text, bundled = Path(spec), fspath(spec), bundled_names()
    # A bare bundled name means the same in every working folder; ./trip names a local one.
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
        with inside(path):
            if _is_type(read_yaml(path)):
                found.append(path)
    if not found:
        raise ContractTypeError(
            f"{folder}: no contract type in this folder; expected a YAML file with `name`, and "
            "`schema` or `model`"
        )
    return found


def _is_type(data: Json) -> bool:
    """Whether a file was meant as a type, so that one with a misspelled key is not skipped.

    A table maps every name to a list, and an ontology or a schema has at most one of these keys.
    """
    if not isinstance(data, dict):
        return False
    keys = data.keys() & _TYPE_KEYS
    if any(isinstance(data[key], str) for key in keys - {"name"}):
        return True
    return (len(keys) > 1 and isinstance(data.get("name"), str)) or _has_misspelled_shape(data)


def _has_misspelled_shape(data: dict[str, Json]) -> bool:
    texts = [key for key, value in data.items() if isinstance(value, str) and key != "$schema"]
    return "name" in texts and any(suggestion(key, ("schema", "model")) for key in texts)
