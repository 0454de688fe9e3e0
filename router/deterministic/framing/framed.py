"""The steps of framing, in order."""

import re
from dataclasses import dataclass

from ....schemas.finish import is_cut_off, stopped_by_itself
from ....schemas.issue import Issue
from ....schemas.json.values import parse, show
from ....schemas.limits import MAX_BYTES
from ....schemas.shape.outline import Outline
from .choice import choose
from .closing import check_closing
from .drafts import blanked, check_drafts, find_drafts, opening_drafts
from .edges import check_ending, check_neighbours
from .fault import Fault
from .reply import Reply, scan
from .surplus import check_surplus

_BOM = "\ufeff"
_FENCE = re.compile(rb"\s*+```(?:json)?[ \t\r]*+\n\s*+(?=[{\[])")


@dataclass(frozen=True, slots=True)
class Framed:
    """A reply's one reading as strict JSON. `notes` names, in sorted order, what was read past."""

    text: bytes
    notes: tuple[str, ...]


def frame(text: str, outline: Outline, finish_reason: str | None) -> Framed | Issue:
    """Recover the document in a text that is not strict JSON, if it has exactly one reading.

    The result has not been validated against the schema.
    """
    body = text.removeprefix(_BOM)
    try:
        document, notes = _read(body, outline, finish_reason)
    except Fault as fault:
        return fault.issue(body)
    if len(body) < len(text):
        notes.add("byte_order_mark")
    return Framed(document, tuple(sorted(notes)))


def _read(text: str, outline: Outline, finish_reason: str | None) -> tuple[bytes, set[str]]:
    encoded = _encode(text)
    if is_cut_off(finish_reason):
        # Even a whole document may have been the first of two, or about to be corrected.
        cause = f"the finish reason {show(finish_reason)} says that the reply was stopped"
        raise Fault("cut_off", cause, len(text))
    if document := _only_fenced(encoded):
        return document, {"fence"}
    roots, stopped = outline.types(""), stopped_by_itself(finish_reason)
    scalars = bool(roots - {"object", "array"})
    # Drafts are hidden only if they are in the way. So a reply's notes, which receipts hold, do not
    # change when we come to know more kinds of reasoning.
    reply = None
    try:
        reply = scan(text, scalars=scalars)
        return _answer(text, reply, outline, roots, stopped=stopped)
    except Fault as fault:
        found = find_drafts(text, reply) if reply else opening_drafts(text, fault)
        drafts = [draft for draft in found if draft.sure]
        if not drafts:
            raise
    text = blanked(text, drafts)
    reply = scan(text, scalars=scalars, reasoned=True)
    return _answer(text, reply, outline, roots, stopped=stopped)


def _only_fenced(text: bytes) -> bytes | None:
    """The commonest repair of all: strict JSON in a fence, and nothing else."""
    text = text.rstrip()
    if not (opening := _FENCE.match(text)) or not text.endswith(b"```"):
        return None
    document = text[opening.end() : -3].rstrip(b" \t\r\n")
    try:
        parse(document)
    except ValueError:
        return None
    return document


def _answer(
    text: str, reply: Reply, outline: Outline, roots: frozenset[str], *, stopped: bool
) -> tuple[bytes, set[str]]:
    reading, copies = choose(text, reply, roots)
    check_drafts(text, reply, copies)
    check_surplus(reading, outline)
    document = _encode(reading.json)
    check_neighbours(text, copies)
    check_closing(text, reading, outline, stopped=stopped)
    check_ending(text, reply, copies[-1], stopped=stopped)
    found = {
        "closed_brackets": reading.unclosed is not None,
        "fence": bool(reply.fences),
        "prose": reply.prose or len(reply.passages) > len(copies),
        "reasoning": reply.reasoned,
        "repeated_document": len(copies) > 1,
        "surplus_bracket": bool(reading.surplus),
    }
    return document, reading.notes | {note for note, present in found.items() if present}


def _encode(text: str) -> bytes:
    try:
        encoded = text[: MAX_BYTES + 1].encode()
    except UnicodeEncodeError as error:
        raise Fault("bad_unicode", "there is half of a character", error.start) from None
    if len(encoded) > MAX_BYTES:
        raise Fault("too_large", f"over {MAX_BYTES:,} bytes are in the text that starts", 0)
    return encoded
