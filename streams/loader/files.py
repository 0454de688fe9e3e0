"""Reads a type's YAML, JSON Schema and alias tables, with errors that say where the problem is."""

import csv
import io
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
from ...schemas.json.values import Json, Number, as_json, parse, parse_exact, show
from ...schemas.json_schema.normal_form import ANNOTATIONS
from ...schemas.json_schema.shapes import JsonSchemaShape
from ...schemas.references import Table
from ...schemas.text.spelling import listing, suggestion
from ...schemas.text.words import fold_name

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
_SCHEMA_SUFFIXES = (".json", *YAML_SUFFIXES)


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
        # The validator library rewords any error from `retrieve`, so raise the original error.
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
            if other.suffix.lower() in _SCHEMA_SUFFIXES and _id_of(read_data(other)) == uri:
                return other
    raise ContractTypeError(
        "nothing is fetched from the network; save that schema beside this one, with that `$id`"
    )


# A resolver's table of identities and their aliases, in YAML or CSV

_TABLE_SUFFIXES = (*YAML_SUFFIXES, ".csv", ".tsv")
_SEPARATORS = ",;\t|"
_NO_IDENTITY = re.compile(r"^$|^```|[\x00-\x1f]")
_ALIAS_COLUMN = re.compile(r"alias(es)? ?[0-9]*")


def is_table_reference(reference: str) -> bool:
    return reference.partition("#")[0].lower().endswith(_TABLE_SUFFIXES)


def read_table(reference: str, folder: Path) -> Table:
    """Load the table that a reference such as `people.csv` or `ontology.yaml#people` names."""
    name, _, section = reference.partition("#")
    path = folder / name
    with error_context(reference):
        if path.suffix.lower() in YAML_SUFFIXES:
            aliases = _from_yaml(_section(read_yaml(path, all_text=True), section))
        elif section:
            raise ContractTypeError("only a YAML file has sections; leave out the # part")
        else:
            aliases = _from_csv(read_text(path))
        if not aliases:
            raise ContractTypeError("expected at least one identity, but the table is empty")
    return Table(aliases)


def _section(data: Json, section: str) -> Json:
    if not section:
        return data
    known = list(data) if isinstance(data, dict) else []
    if section not in known:
        hint = suggestion(section, known) or f"; the file has {listing(known) or 'none'}"
        raise ContractTypeError(f"no section {section}{hint}")
    return data[section]


def _from_yaml(data: Json) -> dict[str, list[str]]:
    if isinstance(data, list):
        return {identity: [] for identity in _names(data, "the list")}
    if not isinstance(data, dict | None):
        raise ContractTypeError(
            f"expected a list of identities, or each with its list of aliases, got {show(data)}"
        )
    return {key: _names(others or [], key) for key, others in (data or {}).items()}


def _names(data: Json, place: str) -> list[str]:
    if isinstance(data, list) and all(isinstance(name, str) and name.strip() for name in data):
        return data
    hint = "; if this is a section, name it as FILE#SECTION" if isinstance(data, dict) else ""
    raise ContractTypeError(f"{place}: expected a list of names, got {show(data)}{hint}")


def _from_csv(text: str) -> dict[str, list[str]]:
    lines = text.split("\n")
    start, separator, header = _header(lines)
    identity = header.index("identity")
    columns = [index for index, name in enumerate(header) if _ALIAS_COLUMN.fullmatch(name)]
    if header.count("identity") > 1:
        raise ContractTypeError(f"line {start + 1}: expected one `identity` column, got several")
    if not columns and any(name not in ("", "identity") for name in header):
        raise ContractTypeError(
            f"line {start + 1}: expected an `aliases` column beside `identity`, "
            f"got {listing(filter(None, header))}"
        )
    body = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    aliases: dict[str, list[str]] = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
            if not any(cells) or [fold_name(cell) for cell in cells] == header:
                continue
            with error_context(f"line {start + 1 + reader.line_num}"):
                if len(row) == 1 < len(header) and set(row[0]) & set(_SEPARATORS):
                    raise ContractTypeError(f"expected {separator} between the cells")
                _check_row(cells, header)
            names = (name.strip() for index in columns for name in re.split("[|\n]", cells[index]))
            aliases.setdefault(cells[identity], []).extend(filter(None, names))
    except csv.Error as error:
        raise ContractTypeError(f"line {start + 1 + reader.line_num}: not CSV: {error}") from None
    return aliases


def _check_row(cells: list[str], header: list[str]) -> None:
    if any(cells[len(header) :]):
        raise ContractTypeError(
            f"expected {len(header)} cell(s) as in the header, got {len(cells)}; put | between "
            "aliases, and quotes around a name that has the separator in it"
        )
    # An identity is copied into contracts verbatim, so refuse stray text from an export or a paste.
    if _NO_IDENTITY.search(identity := cells[header.index("identity")]):
        raise ContractTypeError(f"expected an identity on one line, got {show(identity)}")


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Find the header row, which has an `identity` cell. Return its index, separator and cells."""
    found = []
    for number, line in enumerate(lines[:50]):
        for separator in _SEPARATORS:
            row = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            if "identity" in (header := [fold_name(cell) for cell in row]):
                found.append((number, separator, header))
    # A title line could also say "identity", so prefer the first row that has an alias column too.
    if found:
        return max(found, key=lambda each: any(map(_ALIAS_COLUMN.fullmatch, each[2])))
    first = next((line for line in lines if line.strip()), "")
    raise ContractTypeError(
        "expected a header row such as `identity,aliases`, with commas, semicolons or tabs "
        f"between the columns, but the file starts with {show(first)}"
    )
