"""Text, YAML and JSON files as JSON values, with errors that name the place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, Number, as_json, parse, parse_exact
from ...schemas.text.spelling import suggestion

YAML_SUFFIXES = (".yaml", ".yml")

_TAG = "tag:yaml.org,2002:"


@contextmanager
def inside(place: object) -> Iterator[None]:
    """Put the file or the key in front of every fault that is found in it."""
    try:
        yield
    except ContractTypeError as error:
        raise ContractTypeError(f"{place}: {error}") from error.__cause__


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ContractTypeError(
            f"not UTF-8 text (at byte {error.start}); save the file with the encoding UTF-8"
        ) from None
    except FileNotFoundError:
        beside = [other.name for other in path.parent.glob("*")]
        raise ContractTypeError(f"no such file{suggestion(path.name, beside)}") from None
    except (OSError, ValueError) as error:
        raise ContractTypeError(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def read_data(path: Path) -> Json:
    """A YAML file if it is named as one, and otherwise a JSON file."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return read_yaml(path)
    try:
        return parse_exact(read_text(path).encode())
    except ValueError as error:
        raise ContractTypeError(f"not JSON: {error}") from None


class _AsWritten(SafeConstructor):
    """Keys, dates and decimals stay as they were typed."""

    def construct_mapping(self, node: Node, deep: bool = False) -> Json:
        for key, _ in node.value if isinstance(node, MappingNode) else ():
            if isinstance(key, ScalarNode) and key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
        return super().construct_mapping(node, deep)

    def decimal(self, node: ScalarNode) -> float:
        try:
            exact = isinstance(parse(node.value.encode()), float)
        except ValueError:
            exact = False
        return Number(node.value) if exact else float(self.construct_yaml_float(node))


class _AllText(_AsWritten):
    """For tables of names, in which 007 and 1.10 are not numbers."""


_AsWritten.add_constructor(_TAG + "timestamp", SafeConstructor.construct_yaml_str)
_AsWritten.add_constructor(_TAG + "float", _AsWritten.decimal)
for _kind in ("bool", "float", "int"):
    _AllText.add_constructor(_TAG + _kind, SafeConstructor.construct_yaml_str)


def read_yaml(path: Path, *, all_text: bool = False) -> Json:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AllText if all_text else _AsWritten
    text = read_text(path)
    try:
        return as_json(yaml.load(text))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(filter(None, (error.context, error.problem)))
        if isinstance(error, DuplicateKeyError):
            problem = str(error.problem).partition(" with value")[0] + "; give each key once"
        elif "\xa0" in text:
            problem += "; the file has no-break spaces, which YAML does not take for spaces"
        raise ContractTypeError(f"line {mark.line + 1}: not valid YAML: {problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise ContractTypeError(f"not valid YAML: {' '.join(str(error).split())}") from None
