"""A closing bracket too many is read past only where no other bracket could be the wrong one."""

from ....schemas.json import pointer
from ....schemas.json.values import Json, parse
from ....schemas.shape.outline import Outline
from ....schemas.shape.outline.forms import type_of
from .document import Reading
from .fault import Fault

# If so many members could move, all are taken to. A bound keeps the search linear.
_LOOKED_AT = 16


def check_surplus(reading: Reading, outline: Outline) -> None:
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
