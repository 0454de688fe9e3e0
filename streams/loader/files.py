"""Reads text, YAML, JSON and JSON Schema files, with errors that say where the problem is."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ...router.deterministic.framing.yaml_reader import describe_yaml_error, new_yaml_parser
from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, Number, as_json, parse, parse_exact
from ...schemas.json_schema.normal_form import ANNOTATIONS
from ...schemas.json_schema.shapes import JsonSchemaShape
from ...schemas.text.spelling import suggestion

YAML_SUFFIXES = (".yaml", ".yml")

_TAG = "tag:yaml.org,2002:"

# Keys under which a tool definition or an API request holds its schema.
_WRAPPERS = ("function", "input_schema", "inputSchema", "json_schema", "parameters", "schema")
_KEYWORDS = {"const", "contains", "enum", "format", "if", "items", "not", "properties", "required"}
_KEYWORDS |= {"type", "pattern", "minimum", "maximum", "dependencies"}
_KEYWORD = re.compile(
    r"\$|(?:min|max|exclusive|additional|unevaluated|unique|prefix|pattern|property|dependent)"
    r"(?:Items|Length|Properties|Contains|M..imum|Names|Required|Schemas)$|(?:all|any|one|multiple)Of$"
)
_SUFFIXES = (".json", *YAML_SUFFIXES)


@contextmanager
def error_context(place: object) -> Iterator[None]:
    """Prefix any ContractTypeError raised in the block with `place`, such as a file or a key."""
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
    """Read a file as YAML if its suffix says so, and otherwise as JSON."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return read_yaml(path)
    try:
        return parse_exact(read_text(path).encode())
    except ValueError as error:
        raise ContractTypeError(f"not JSON: {error}") from None


class _ExactConstructor(SafeConstructor):
    """Loads YAML so that keys and dates stay text, and decimals keep their digits."""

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


class _TextConstructor(_ExactConstructor):
    """Also loads numbers and booleans as text. In a table of names, 007 and 1.10 are names."""


_ExactConstructor.add_constructor(_TAG + "timestamp", SafeConstructor.construct_yaml_str)
_ExactConstructor.add_constructor(_TAG + "float", _ExactConstructor.decimal)
for _kind in ("bool", "float", "int"):
    _TextConstructor.add_constructor(_TAG + _kind, SafeConstructor.construct_yaml_str)


def read_yaml(path: Path, *, all_text: bool = False) -> Json:
    yaml = new_yaml_parser()
    yaml.Constructor = _TextConstructor if all_text else _ExactConstructor
    text = read_text(path)
    try:
        return as_json(yaml.load(text))
    except MarkedYAMLError as error:
        problem, mark = describe_yaml_error(error, text)
        if isinstance(error, DuplicateKeyError):
            problem = str(error.problem).partition(" with value")[0] + "; give each key once"
        raise ContractTypeError(f"line {mark.line + 1}: not valid YAML: {problem}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise ContractTypeError(f"not valid YAML: {' '.join(str(error).split())}") from None


def read_schema(path: Path) -> JsonSchemaShape:
    """Load a JSON Schema file. Its `$ref`s are resolved to local files, never over the network."""
    schema = read_data(path)
    check_is_schema(schema)
    home = path.resolve()
    failures: list[ContractTypeError] = []

    def retrieve(uri: str) -> Json:
        try:
            with error_context(f"$ref to {uri.removeprefix(home.parent.as_uri() + '/')}"):
                return read_data(_file_for(uri, home.parent, _id_of(schema)))
        except ContractTypeError as error:
            failures.append(error)
            raise

    try:
        return JsonSchemaShape(schema, home.as_uri(), retrieve)
    except ContractTypeError as error:
        # The validator library rewords any error from `retrieve`, so raise our own original.
        raise (failures[0] if failures else error) from None


def check_is_schema(schema: Json) -> None:
    """Raise if the user passed a tool definition or a sample document in place of a schema.

    JSON Schema ignores unknown keywords, so either would load as a schema that accepts everything.
    """
    if isinstance(schema, dict) and not schema.keys() & {"$ref", "$schema", "properties"}:
        for key in _WRAPPERS:
            if isinstance(schema.get(key), dict):
                raise ContractTypeError(
                    f"expected a JSON Schema, but this wraps one in `{key}`; "
                    "give the inner schema alone, or a list of such tools as a tool set"
                )
    own = schema.keys() - ANNOTATIONS if isinstance(schema, dict) else ()
    if own and not any(key in _KEYWORDS or _KEYWORD.match(key) for key in own):
        raise ContractTypeError(
            "expected a JSON Schema, but this has no keyword such as `type` or `properties`, "
            "so every contract would fit it; is it a sample?"
        )


def _id_of(schema: Json) -> str:
    own = schema.get("$id") if isinstance(schema, dict) else None
    return own.rstrip("#") if isinstance(own, str) else ""


def _file_for(uri: str, folder: Path, root_id: str) -> Path:
    """Find the local file for the URI of a `$ref`.

    The URI may be a file path, a path relative to the root schema's `$id`, or the `$id` of another
    file in the same folder.
    """
    wanted, base = urlsplit(uri), urlsplit(root_id)
    if wanted.scheme == "file" and not wanted.netloc:
        return Path(url2pathname(wanted.path))
    if wanted[:2] == base[:2] and wanted.path.startswith("/"):
        start = posixpath.dirname(base.path) or "/"
        if (beside := folder / unquote(posixpath.relpath(wanted.path, start))).is_file():
            return beside
    for other in sorted(folder.iterdir()):
        with suppress(ContractTypeError):
            if other.suffix.lower() in _SUFFIXES and _id_of(read_data(other)) == uri:
                return other
    raise ContractTypeError(
        "nothing is fetched from the network; save that schema beside this one, with that `$id`"
    )
