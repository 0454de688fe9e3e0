"""Decides whether it was safe to add missing closing brackets, or to skip surplus ones.

The JSON reader makes both changes provisionally. The checks here use the schema to look for a
second way in which the brackets could have been meant, and refuse the document if they find one.
"""

import re

from ....schemas.json import pointer
from ....schemas.json.values import Json, parse
from ....schemas.json_schema.forms import type_of
from ....schemas.json_schema.index import SchemaIndex
from .errors import FramingError
from .json_reader import ParsedValue

_MORE_TEXT = re.compile(r"\s*+\S")
# To keep `_closed_early` linear, it checks only this many of the members after a container. If they
# could all belong inside that container, it assumes that the rest could too.
_MAX_MEMBERS_CHECKED = 16


def check_closing(text: str, parsed: ParsedValue, index: SchemaIndex, *, stopped: bool) -> None:
    """Raise if the reader added closing brackets and the document could have ended another way.

    `stopped` is true if the finish reason says that the model stopped by itself. Otherwise the text
    may have been cut off, so every unclosed container must already be as full as its schema allows.
    """
    here, end = parsed.unclosed, parsed.end
    if here is None:
        return
    # A trailing line break does not prove that the last number is complete, because the program
    # that saved a cut-off reply may have added the line break.
    finished = _MORE_TEXT.match(text, end) or (stopped and end < len(text))
    if text[end - 1].isdigit() and not finished:
        raise FramingError(
            "cut_off", "the text ends in a number that may have had more digits", end
        )
    document = parse(parsed.json.encode())
    if stopped:
        if member := _ambiguous_last_member(document, here, index):
            cause = "a closing bracket is missing, either before the last member or"
            raise FramingError("syntax", cause, end, path=member)
        return
    while not index.has_room(here, document):
        if not here:
            return
        here = pointer.parent(here)
    raise FramingError("cut_off", "more may have followed where the document stops", end, path=here)


def _ambiguous_last_member(document: Json, here: str, index: SchemaIndex) -> str | None:
    """Return the pointer to a last member that could equally belong to the parent container.

    In `{"a": {"x": 1, "y": 2}`, the missing brace may belong at the end or after the 1. So `/a/y`
    is ambiguous, unless the schema rules out a "y" at the top level.
    """
    outer = pointer.get(document, here)
    while True:
        name, inner = _last(outer)
        if type(inner) is not type(outer) or not inner:
            return None
        below = pointer.child(here, name)
        key, value = _last(inner)
        if len(inner) > 1 and index.has_room(here, document):
            if isinstance(outer, list):
                free, slot = True, pointer.child(here, len(outer))
            else:
                required = index.at(below, document).get("required", ())
                free, slot = key not in outer and key not in required, pointer.child(here, key)
            if free and _type_fits(value, slot, index, document):
                return pointer.child(below, key)
        here, outer = below, inner


def _type_fits(value: Json, path: str, index: SchemaIndex, document: Json) -> bool:
    """Whether the schema allows a value of this type at `path`. All numbers count as one type."""
    kind, numbers = type_of(value), {"integer", "number"}
    return bool(index.types(path, document) & (numbers if kind in numbers else {kind}))


def _last(container: Json) -> tuple[str | int, Json]:
    key = next(reversed(container)) if isinstance(container, dict) else len(container) - 1
    return key, container[key]


def check_surplus(parsed: ParsedValue, index: SchemaIndex) -> None:
    """Raise if the reader skipped a closing bracket, and the mistake could lie somewhere else."""
    if not parsed.surplus:
        return
    document = parse(parsed.json.encode())
    for (here, closer), at in parsed.surplus.items():
        if parsed.unclosed is not None:
            raise FramingError(
                "syntax", f"another bracket may be meant by the {closer}", at, path=here
            )
        value = pointer.get(document, here)
        if _lacks_opening(value, here, closer, index, document):
            raise FramingError("fragment", f"nothing opens the {closer}", at, path=here)
        kind = dict if closer == "}" else list
        if type(value) is kind and (early := _closed_early(value, here, index, document)):
            cause = f"either {early} was closed too early, or there is a {closer} too many"
            raise FramingError("syntax", cause, at, path=early)


def _lacks_opening(value: Json, here: str, closer: str, index: SchemaIndex, document: Json) -> bool:
    """Whether a surplus `closer` could close a container around `value` whose start was lost."""
    allowed = index.types(here, document)
    if closer == "}":
        return isinstance(value, list) and "object" in allowed
    return "array" in allowed and type_of(value) in index.types(pointer.child(here, 0))


def _closed_early(value: Json, here: str, index: SchemaIndex, document: Json) -> str | None:
    """Return the pointer to a container that could also hold the members which follow it.

    In `{"a": {"x": 1}, "y": 2}}`, the surplus brace may be the last one or the one after the 1. In
    the second case "y" belongs inside "a", so the result is `/a`.
    """
    pending = [(here, value)]
    for place, outer in pending:
        members = list(pointer.members(outer))
        for n, (key, inner) in enumerate(members):
            if type(inner) is not type(outer):
                continue
            below = pointer.child(place, key)
            pending.append((below, inner))
            rest = members[n + 1 : n + 1 + _MAX_MEMBERS_CHECKED]
            if rest and all(
                _could_move(name, member, place, below, index, document) for name, member in rest
            ):
                return below
    return None


def _could_move(
    key: str | int, value: Json, place: str, below: str, index: SchemaIndex, document: Json
) -> bool:
    """Whether a member of the container at `place` would also fit in its sibling at `below`."""
    inner = pointer.get(document, below)
    if isinstance(key, str):
        own = index.names(below, document)
        if key in inner or (own and key not in own and key in index.names(place, document)):
            return False
    slot = pointer.child(below, key if isinstance(key, str) else len(inner))
    return _type_fits(value, slot, index, document)
