"""Missing closing brackets are supplied only where nothing else can be missing."""

import re

from ....schemas.json import pointer
from ....schemas.json.values import Json, parse
from ....schemas.shape.outline import Outline
from ....schemas.shape.outline.forms import type_of
from .document import Reading
from .fault import Fault

_MORE_TEXT = re.compile(r"\s*+\S")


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
