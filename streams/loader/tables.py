"""Reads a resolver's table of identities and their aliases from a YAML or CSV file."""

import csv
import io
import re
from pathlib import Path

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json, show
from ...schemas.references import Table
from ...schemas.text.spelling import listing, suggestion
from ...schemas.text.words import fold_name
from .files import YAML_SUFFIXES, error_context, read_text, read_yaml

_SUFFIXES = (*YAML_SUFFIXES, ".csv", ".tsv")
_SEPARATORS = ",;\t|"
_NO_IDENTITY = re.compile(r"^$|^```|[\x00-\x1f]")
_ALIAS_COLUMN = re.compile(r"alias(es)? ?[0-9]*")


def is_table_reference(reference: str) -> bool:
    return reference.partition("#")[0].lower().endswith(_SUFFIXES)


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
