"""Framing recovers the document from a reply that is not strict JSON, and never guesses.

Start at `frame`, below. It takes three steps, and each raises a FramingError if it is in doubt:

1. `reply.py` finds the document. It skips reasoning blocks, and parses loose JSON with
   `json_reader.py` and `comments.py`. For YAML, `yaml_reader.py` does this step.
2. `brackets.py` checks that no part of the document can be missing.
3. `prose.py` checks that the text around the document is harmless.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ....schemas.issue import Issue
from ....schemas.json.values import parse, show
from ....schemas.json_schema.index import SchemaIndex
from ....schemas.submission import MAX_BYTES, is_cut_off, stopped_by_itself
from .brackets import check_closing, check_surplus
from .errors import FramingError
from .prose import EXTRA_TEXT as EXTRA_TEXT
from .prose import check_prose, without_marks
from .reply import ScannedReply, scan_reply
from .yaml_reader import scan_yaml_reply

_BOM = "\ufeff"
_FENCE = re.compile(rb"\s*+```(?:json)?[ \t\r]*+\n\s*+(?=[{\[])")


@dataclass(frozen=True, slots=True)
class Framed:
    """The recovered document as strict JSON. `notes` names what was tolerated, such as "fence"."""

    text: bytes
    notes: tuple[str, ...]


def frame(
    text: str, index: SchemaIndex, finish_reason: str | None, name: str = ""
) -> Framed | Issue:
    """Recover the JSON document from a reply, or return the issue that prevents it.

    `name` is the contract type's name, which the prose may use for the document. The result has not
    been validated against the schema.
    """
    return _frame(text, index, finish_reason, lambda reply: check_prose(reply, index, name))


def frame_yaml(
    text: str, index: SchemaIndex, finish_reason: str | None, name: str = "", *, or_json: bool
) -> Framed | Issue:
    """Like `frame`, for a type that accepts YAML. If `or_json` is true, loose JSON is tried too."""
    check = partial(check_prose, schema_index=index, name=name)
    as_yaml = _frame(text, index, finish_reason, check, yaml=True)
    if not or_json:
        return as_yaml
    as_json = _frame(text, index, finish_reason, check)
    if isinstance(as_yaml, Issue) and as_yaml.code == "no_document":
        return as_yaml if isinstance(as_json, Issue) and as_json.code == "no_document" else as_json
    if isinstance(as_json, Issue):
        return as_yaml
    # The text is valid both as YAML and as JSON after prose, as in `result: {"a": 1}`.
    cause = "the word before the JSON may announce it, or be a YAML key"
    return FramingError("extra_text", cause, 0).issue(text, yaml=True)


def reread_yaml(text: str) -> bytes:
    """Return the JSON for a reply that `frame_yaml` accepted earlier, or b"" if it is not YAML."""
    try:
        reply = scan_yaml_reply(text.removeprefix(_BOM), None, stopped=True)
    except FramingError:
        return b""
    return reply.copies[0].json.encode()


def find_document(text: str, index: SchemaIndex, finish_reason: str | None) -> Framed | Issue:
    """Like `frame`, but without checking the prose around the document.

    The prose may retract the document, so accept the result only if a model has checked the prose.
    """
    return _frame(text, index, finish_reason, lambda _: None)


def dropped_text(text: str, index: SchemaIndex, *, yaml: bool = False) -> list[str]:
    """Return the text that framing drops from a reply: its reasoning, prose and comments."""
    body = text.removeprefix(_BOM)
    try:
        if yaml:
            reply = scan_yaml_reply(body, index, stopped=True)
        else:
            reply = scan_reply(body, index.types(""))
    except FramingError:
        return [text]
    dropped = [reply.text[start:end] for start, end in reply.reasoning]
    dropped += [without_marks(reply.text[start:end]) for start, end in reply.gaps()]
    dropped += [comment for copy in reply.copies for comment in copy.comments]
    return [each for each in dropped if each.strip()]


def without_document(text: str, index: SchemaIndex, mark: str) -> str | None:
    """Return a reply's prose, with `mark` in place of the document and no leading reasoning.

    Returns None if the result would mislead the model that reads it, because the document has
    comments that would be hidden or because the reply already contains `mark`.
    """
    try:
        reply = scan_reply(text.removeprefix(_BOM), index.types(""))
    except FramingError:
        return None
    if mark in text or any(copy.comments for copy in reply.copies):
        return None
    cuts = [(copy.start, copy.end, mark) for copy in reply.copies]
    cuts += [(start, end, "") for start, end in reply.reasoning if end <= reply.copies[0].start]
    text = reply.text
    for start, end, instead in sorted(cuts, reverse=True):
        text = text[:start] + instead + text[end:]
    return text.strip()


def _frame(
    text: str,
    index: SchemaIndex,
    finish_reason: str | None,
    check: Callable[[ScannedReply], None],
    *,
    yaml: bool = False,
) -> Framed | Issue:
    body = text.removeprefix(_BOM)
    try:
        encoded = _encode(body)
        if is_cut_off(finish_reason):
            # Even if the document looks complete, the model may have been about to add a second one
            # or to correct it.
            cause = f"the finish reason {show(finish_reason)} says that the reply was stopped"
            raise FramingError("cut_off", cause, len(body))
        if yaml:
            reply = scan_yaml_reply(body, index, stopped=stopped_by_itself(finish_reason))
            document, notes = reply.copies[0].json.encode(), _notes(reply)
            check(reply)
        elif fenced := _only_fenced(encoded):
            document, notes = fenced, {"fence"}
        else:
            reply = scan_reply(body, index.types(""))
            document, notes = _complete_document(
                reply, index, stopped=stopped_by_itself(finish_reason)
            )
            check(reply)
    except FramingError as error:
        return error.issue(body, yaml=yaml)
    if len(body) < len(text):
        notes.add("byte_order_mark")
    return Framed(document, tuple(sorted(notes)))


def _only_fenced(text: bytes) -> bytes | None:
    """The fast path: if the reply is just strict JSON in a code fence, return that JSON."""
    text = text.rstrip()
    if not (opening := _FENCE.match(text)) or not text.endswith(b"```"):
        return None
    document = text[opening.end() : -3].rstrip(b" \t\r\n")
    try:
        parse(document)
    except ValueError:
        return None
    return document


def _complete_document(
    reply: ScannedReply, index: SchemaIndex, *, stopped: bool
) -> tuple[bytes, set[str]]:
    """Return the reply's document and notes, or raise if part of the document may be missing."""
    text, parsed, end = reply.text, reply.copies[0], reply.copies[-1].end
    check_surplus(parsed, index)
    document = _encode(parsed.json)
    check_closing(text, parsed, index, stopped=stopped)
    wrapped = reply.reasoning or reply.fenced
    if wrapped and not stopped and text[end - 1].isdigit() and not text[end:].strip():
        raise FramingError(
            "cut_off", "the text ends in a number that may have had more digits", end
        )
    return document, _notes(reply)


def _notes(reply: ScannedReply) -> set[str]:
    parsed = reply.copies[0]
    found = {
        "closed_brackets": parsed.unclosed is not None,
        "fence": reply.fenced,
        "prose": reply.prose,
        "reasoning": bool(reply.reasoning),
        "repeated_document": len(reply.copies) > 1,
        "surplus_bracket": bool(parsed.surplus),
    }
    return parsed.notes | {note for note, present in found.items() if present}


def _encode(text: str) -> bytes:
    try:
        encoded = text[: MAX_BYTES + 1].encode()
    except UnicodeEncodeError as error:
        raise FramingError("bad_unicode", "there is half of a character", error.start) from None
    if len(encoded) > MAX_BYTES:
        raise FramingError("too_large", f"over {MAX_BYTES:,} bytes are in the text that starts", 0)
    return encoded
