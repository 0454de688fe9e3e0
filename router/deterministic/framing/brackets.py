"""Closing brackets that a document lacks, or has too many of.

The reader adds or skips them. The checks here refuse that wherever the text and the schema leave
a second way to mend it.
"""

import re

from ....schemas.json import pointer
from ....schemas.json.values import Json, parse
from ....schemas.json_schema.schema_index import Outline
from ....schemas.json_schema.schema_index.forms import type_of
from .document import Reading
from .fault import Fault

_MORE_TEXT = re.compile(r"\s*+\S")
# If so many members could move, all are taken to. A bound keeps the search linear.
_LOOKED_AT = 16


def check_closing(text: str, reading: Reading, outline: Outline, *, stopped: bool) -> None:
    """Refuse the brackets that the reader added, unless the text can only have ended that way."""
    here, end = reading.unclosed, reading.end
    if here is None:
        return
    # A line break alone proves nothing: whatever saved the cut text may have added it.
    finished = _MORE_TEXT.match(text, end) or (stopped and end < len(text))
    if text[end - 1].isdigit() and not finished:
        raise Fault("cut_off", "the text ends in a number that may have had more digits", end)
    document = parse(reading.json.encode())
    if stopped:
        if movable := _movable(document, here, outline):
            cause = "a closing bracket is missing, either before the last member or"
            raise Fault("syntax", cause, end, path=movable)
        return
    while not outline.has_room(here, document):
        if not here:
            return
        here = pointer.parent(here)
    raise Fault("cut_off", "more may have followed where the document stops", end, path=here)


def _movable(document: Json, here: str, outline: Outline) -> str | None:
    """A last member that would belong one level up if the bracket was dropped before it.

    In `{"a": {"x": 1, "y": 2}` the missing brace may be the last one, or the one after the 1.
    """
    outer = pointer.get(document, here)
    while True:
        name, inner = _last(outer)
        if type(inner) is not type(outer) or not inner:
            return None
        below = pointer.child(here, name)
        key, value = _last(inner)
        if len(inner) > 1 and outline.has_room(here, document):
            if isinstance(outer, list):
                free, slot = True, pointer.child(here, len(outer))
            else:
                required = outline.at(below, document).get("required", ())
                free, slot = key not in outer and key not in required, pointer.child(here, key)
            if free and _broad(type_of(value)) in map(_broad, outline.types(slot, document)):
                return pointer.child(below, key)
        here, outer = below, inner


def _broad(name: str) -> str:
    """Only a plain mismatch rules the other place out: a doubt must end in a refusal."""
    return "number" if name == "integer" else name


def _last(container: Json) -> tuple[str | int, Json]:
    key = next(reversed(container)) if isinstance(container, dict) else len(container) - 1
    return key, container[key]


def check_surplus(reading: Reading, outline: Outline) -> None:
    """Refuse a bracket that the reader skipped, if another one could be the wrong one."""
    if not reading.surplus:
        return
    document = parse(reading.json.encode())
    for (here, closer), at in reading.surplus.items():
        if reading.unclosed is not None:
            raise Fault("syntax", f"another bracket may be meant by the {closer}", at, path=here)
        value = pointer.get(document, here)
        if _lacks_opening(value, here, closer, outline, document):
            raise Fault("fragment", f"nothing opens the {closer}", at, path=here)
        kind = dict if closer == "}" else list
        if type(value) is kind and (early := _closed_early(value, here, outline, document)):
            cause = f"either {early} was closed too early, or there is a {closer} too many"
            raise Fault("syntax", cause, at, path=early)


def _lacks_opening(value: Json, here: str, closer: str, outline: Outline, document: Json) -> bool:
    """Whether the value may be the last member of a container whose start is missing."""
    allowed = outline.types(here, document)
    if closer == "}":
        return isinstance(value, list) and "object" in allowed
    return "array" in allowed and type_of(value) in outline.types(pointer.child(here, 0))


def _closed_early(value: Json, here: str, outline: Outline, document: Json) -> str | None:
    """A container that could hold the members after it.

    In `{"a": {"x": 1}, "y": 2}}` the surplus brace may be the last one, or the one after the 1.
    """
    pending = [(here, value)]
    for place, outer in pending:
        members = list(pointer.members(outer))
        for n, (key, inner) in enumerate(members):
            if type(inner) is not type(outer):
                continue
            below = pointer.child(place, key)
            pending.append((below, inner))
            rest = members[n + 1 : n + 1 + _LOOKED_AT]
            if rest and all(
                _could_move(name, member, place, below, outline, document) for name, member in rest
            ):
                return below
    return None


def _could_move(
    key: str | int, value: Json, place: str, below: str, outline: Outline, document: Json
) -> bool:
    inner = pointer.get(document, below)
    if isinstance(key, str):
        own = outline.names(below, document)
        if key in inner or (own and key not in own and key in outline.names(place, document)):
            return False
    slot = pointer.child(below, key if isinstance(key, str) else len(inner))
    allowed, kind = outline.types(slot, document), type_of(value)
    return kind in allowed or (
        kind in ("integer", "number") and bool(allowed & {"integer", "number"})
    )
