"""A JSON Schema file, and the files beside it that it refers to."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json
from ...schemas.json_schema.schema_shape import JsonSchemaShape
from .files import YAML_SUFFIXES, inside, read_data

_WRAPPERS = ("function", "input_schema", "inputSchema", "json_schema", "parameters", "schema")
_NOTES = {"default", "description", "examples", "title"}
_KEYWORDS = {"const", "contains", "enum", "format", "if", "items", "not", "properties", "required"}
_KEYWORDS |= {"type", "pattern", "minimum", "maximum", "dependencies"}
_KEYWORD = re.compile(
    r"\$|(?:min|max|exclusive|additional|unevaluated|unique|prefix|pattern|property|dependent)"
    r"(?:Items|Length|Properties|Contains|M..imum|Names|Required|Schemas)$|(?:all|any|one|multiple)Of$"
)
_SUFFIXES = (".json", *YAML_SUFFIXES)


def read_schema(path: Path) -> JsonSchemaShape:
    schema = read_data(path)
    refuse_lookalike(schema)
    home = path.resolve()
    failures: list[ContractTypeError] = []

    def retrieve(uri: str) -> Json:
        try:
            with inside(f"$ref to {uri.removeprefix(home.parent.as_uri() + '/')}"):
                return read_data(_file_for(uri, home.parent, _id_of(schema)))
        except ContractTypeError as error:
            failures.append(error)
            raise

    try:
        return JsonSchemaShape(schema, home.as_uri(), retrieve)
    except ContractTypeError as error:
        # The engine wraps what `retrieve` raised in words of its own.
        raise (failures[0] if failures else error) from None


def refuse_lookalike(schema: Json) -> None:
    _refuse_wrapper(schema)
    _refuse_sample(schema)


def _refuse_wrapper(schema: Json) -> None:
    """A tool's definition is a valid JSON Schema, but one that takes every document."""
    if isinstance(schema, dict) and not schema.keys() & {"$ref", "$schema", "properties"}:
        for key in _WRAPPERS:
            if isinstance(schema.get(key), dict):
                raise ContractTypeError(
                    f"expected a JSON Schema, but this wraps one in `{key}`; "
                    "give the inner schema alone, or a list of such tools as a tool set"
                )


def _refuse_sample(schema: Json) -> None:
    """So is a sample contract, since unknown keywords are ignored."""
    own = schema.keys() - _NOTES if isinstance(schema, dict) else ()
    if own and not any(key in _KEYWORDS or _KEYWORD.match(key) for key in own):
        raise ContractTypeError(
            "expected a JSON Schema, but this has no keyword such as `type` or `properties`, "
            "so every contract would fit it; is it a sample?"
        )


def _id_of(schema: Json) -> str:
    own = schema.get("$id") if isinstance(schema, dict) else None
    return own.rstrip("#") if isinstance(own, str) else ""


def _file_for(uri: str, folder: Path, root_id: str) -> Path:
    """The local file for a URI: by its path, by its place beside the root's `$id`, or by `$id`."""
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
