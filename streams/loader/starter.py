"""Writes the type file for `micropatch init`. It only validates; repairs are commented out."""

import heapq
import json
import math
import os
import re
import textwrap
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...schemas.errors import ContractTypeError
from ...schemas.json.pointer import child
from ...schemas.json_schema.index import SchemaIndex, children, fields
from ...schemas.text.spelling import listing
from .build import read_shape, read_spec, type_name
from .files import read_data
from .tool_set import is_tool_list, read_tool_set

MAX_LISTED = 60
_MAX_KEYS, _MAX_VISITS = 45, 150

_TOOL_SET = """\
## A tool set. As it stands it only validates; remove a single `#` to turn a line on.
## `micropatch check` on this file shows who may change what.
version: 1
tools: {source}

## The keys of a contract type hold for every tool. A path need only match in one of them.
# repair:
#   ## Repair a value's form where only one reading is possible, such as "12" for 12.
#   lossless: [""]
#   ## Read past fences, prose, trailing commas and the like.
#   framing: true
#   ## Repair a tool's name that has one reading, and read calls that were written as text.
#   tool_calls: true

## Keys for one tool, in addition to those above.
# each:
{each}
"""

_TEMPLATE = """\
## A contract type. As it stands it only validates; remove a single `#` to turn a line on.
## `micropatch check` on this file shows who may change what.
version: 1
name: {name}
{key}: {source}

## A path covers all that is below it, and `*` is any one key or index. This schema has:
{paths}

## Functions in a checks.py beside this file that take the contract and yield micropatch.Issue:
## rules: [checks:totals_add_up]

## Values that nothing may change.
# locked: [{first}]

## Values that no model, log or message may show.
# private: []

## Valid values that a second model must confirm from the request (--second-model).
# confirm: []

## Refuse keys that the schema does not list, so that a misspelled optional one is noticed.
# closed: [""]

# repair:
#   ## Tier 1, by code. Repair a value's form where only one reading is possible, such as "12"
#   ## for 12, `loan_id` for `loanId` or one value for a list. "" is the whole contract.
#   lossless: [""]
#   ## Read past fences, prose, trailing commas and the like.
#   framing: true
#   ## Fill a missing key, as in {{/currency: EUR}}.
#   defaults: {{}}
#   ## Tier 2: the paths that a small model may set (--patch-model).
#   micro_patch: {{allow: [], max_operations: 4, max_attempts: 2}}
#   ## Tier 3: the paths that the primary model may rewrite (--primary-model).
#   ## Its guards hold back a value that neither the request nor the contract supports.
#   reconsider: {{allow: [], max_attempts: 1}}
#   budget: {{calls: 6, seconds: 60}}
"""


def write_starter(source: str, output: Path | None) -> Path:
    """Write a type file for a schema file, a file of tools or `module:Class`, and return its path.

    Without `output`, the file goes next to the source. An existing file is never overwritten.
    """
    module, colon, model = source.rpartition(":")
    if colon and re.fullmatch(r"[\w.]+", model) and not Path(source).exists():
        home = Path(module).parent if module.endswith(".py") else Path()
        name = type_name(model.rpartition(".")[2])
        output = output or home / f"{name}.yaml"
        key, reference = "model", f"{Path(module).name.removesuffix('.py')}:{model}"
        found_here = (home / f"{reference.partition(':')[0]}.py").is_file()
        if found_here and output.parent.resolve() != home.resolve():
            raise ContractTypeError(
                f"a type finds its module in its own folder, so put {output.name} beside {module}"
            )
        if "/" in module and not module.endswith(".py"):
            raise ContractTypeError(f"expected {module}.py:{model} or a dotted module name")
    elif source.lower().endswith(".py"):
        raise ContractTypeError(f"expected the model's class too, as in {source}:Order")
    else:
        name = Path(source).name.partition(".")[0] or "contract"
        output = output or Path(source).parent / f"{name}.yaml"
        key, reference = "schema", Path(os.path.relpath(source, output.parent)).as_posix()
    if key == "schema" and _holds_tools(output.parent / reference):
        text = _tool_set_text(reference, output.parent)
    else:
        shape = read_shape(read_spec({"name": name, key: reference}), output.parent)
        text = _text(name, key, reference, shape.index)
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ContractTypeError(
            f"{output} already exists; name another file with --output, or remove it first"
        ) from None
    return output


def _holds_tools(path: Path) -> bool:
    try:
        return is_tool_list(read_data(path))
    except ContractTypeError:  # the caller reports this when it reads the file as a schema
        return False


def _tool_set_text(source: str, folder: Path) -> str:
    lines = []
    for name, tool in islice(read_tool_set({"tools": source}, folder).items(), MAX_LISTED):
        paths = (_scalar(place) for place, leaf in fields(tool.schema_index) if leaf and place)
        lines += [
            f"#   ## {listing(paths) or 'no arguments'}",
            f"#   {_scalar(name)}: {{locked: []}}",
        ]
    return _TOOL_SET.format(source=_scalar(source), each="\n".join(lines))


def _text(name: str, key: str, source: str, index: SchemaIndex) -> str:
    leaves = list(islice((place for place, leaf in fields(index) if leaf), MAX_LISTED + 1))
    listed = list(map(_scalar, leaves))
    return _TEMPLATE.format(
        name=_scalar(name),
        key=key,
        source=_scalar(source),
        paths="\n".join(
            f"##   {p}" for p in (_overview(index) if len(leaves) > MAX_LISTED else listed)
        ),
        first=listed[0],
    )


def _overview(index: SchemaIndex) -> list[str]:
    """Summarize a schema that has too many paths to list, as its main objects with their keys."""
    shown: dict[tuple[int, ...], list[str]] = {}
    left = MAX_LISTED
    for position, place, names in _objects(index):
        if place:
            text = f"{_scalar(place)}: {listing(map(_scalar, names), _MAX_KEYS)}"
        else:
            text = listing((_scalar(child("", name)) for name in names), MAX_LISTED)
        lines = textwrap.wrap(
            text,
            94,
            subsequent_indent="    " * bool(place),
            break_long_words=False,
            break_on_hyphens=False,
        )
        if shown and len(lines) > left:
            break
        shown[position], left = lines, left - len(lines)
    return [*(line for position in sorted(shown) for line in shown[position]), "and more"]


def _objects(index: SchemaIndex) -> Iterator[tuple[tuple[int, ...], str, list[str]]]:
    """Yield the position, path and keys of each distinct object in a schema.

    `position` is a sort key that gives the schema's own order.

    The objects most likely to appear in a contract come first. One under a required key is certain
    to appear. One under an optional key is taken to be less likely the more siblings the key has.
    """
    pending: list[tuple[float, tuple[int, ...], str]] = [(0.0, (), "")]
    seen = set()
    for _ in range(_MAX_VISITS):
        if not pending:
            return
        rarity, position, place = heapq.heappop(pending)
        names = children(index, place, [])
        if any(name != "*" for name in names):
            if frozenset(names) in seen:
                continue
            seen.add(frozenset(names))
            yield position, place, names
        here = index.place(place)
        for number, name in enumerate(names):
            step = 0.1 if name == "*" or here.requires(name, {}) else math.log(len(names) + 1)
            heapq.heappush(pending, (rarity + step, (*position, number), child(place, name)))


def _scalar(text: str) -> str:
    """Write a string as YAML, with quotes only if it could be read as something else."""
    plain = re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z/]([\w./*~-]|:(?=\w))*", text)
    return text if plain else json.dumps(text)
