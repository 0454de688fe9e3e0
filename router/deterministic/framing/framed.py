"""The steps of framing, in order."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ....schemas.finish import is_cut_off, stopped_by_itself
from ....schemas.issue import Issue
from ....schemas.json.values import parse, show
from ....schemas.json_schema.schema_index import Outline
from ....schemas.limits import MAX_BYTES
from .brackets import check_closing, check_surplus
from .fault import Fault
from .prose import check_prose, without_marks
from .reply import Reply, read_reply
from .yaml_reply import read_yaml_reply

_BOM = "\ufeff"
_FENCE = re.compile(rb"\s*+```(?:json)?[ \t\r]*+\n\s*+(?=[{\[])")


@dataclass(frozen=True, slots=True)
class Framed:
    """A reply's one reading as strict JSON. `notes` names, in sorted order, what was read past."""

    text: bytes
    notes: tuple[str, ...]


def frame(text: str, outline: Outline, finish_reason: str | None, name: str = "") -> Framed | Issue:
    """Recover the document in a text that is not strict JSON, if it is plainly the answer.

    `name` is the contract type's, by which an announcement may call the document. The result has
    not been validated against the schema.
    """
    return _framed(text, outline, finish_reason, lambda reply: check_prose(reply, outline, name))


def frame_yaml(
    text: str, outline: Outline, finish_reason: str | None, name: str = "", *, or_json: bool
) -> Framed | Issue:
    """As `frame`, for a type that takes YAML. With `or_json`, it takes loose JSON too."""
    check = partial(check_prose, outline=outline, name=name)
    as_yaml = _framed(text, outline, finish_reason, check, yaml=True)
    if not or_json:
        return as_yaml
    as_json = _framed(text, outline, finish_reason, check)
    if isinstance(as_yaml, Issue) and as_yaml.code == "no_document":
        return as_yaml if isinstance(as_json, Issue) and as_json.code == "no_document" else as_json
    if isinstance(as_json, Issue):
        return as_yaml
    cause = "the word before the JSON may announce it, or be a YAML key"  # result: {"a": 1}
    return Fault("extra_text", cause, 0).issue(text, yaml=True)


def reread_yaml(text: str) -> bytes:
    """The JSON for a reply that `frame_yaml` accepted earlier, or b"" if it holds no YAML."""
    try:
        reply = read_yaml_reply(text.removeprefix(_BOM), None, stopped=True)
    except Fault:
        return b""
    return reply.copies[0].json.encode()


def find_document(text: str, outline: Outline, finish_reason: str | None) -> Framed | Issue:
    """The one whole document in a text, whatever the prose around it says.

    It differs from `frame` just where that gives `EXTRA_TEXT`. The prose may take the document
    back, so never accept this result unless something else has judged the prose.
    """
    return _framed(text, outline, finish_reason, lambda _: None)


def dropped_text(text: str, outline: Outline, *, yaml: bool = False) -> list[str]:
    """What a reply says beside its document's values: reasoning, prose and comments."""
    body = text.removeprefix(_BOM)
    try:
        if yaml:
            reply = read_yaml_reply(body, outline, stopped=True)
        else:
            reply = read_reply(body, outline.types(""))
    except Fault:
        return [text]
    said = [reply.text[start:end] for start, end in reply.reasoning]
    said += [without_marks(reply.text[start:end]) for start, end in reply.gaps()]
    said += [comment for copy in reply.copies for comment in copy.comments]
    return [each for each in said if each.strip()]


def without_document(text: str, outline: Outline, mark: str) -> str | None:
    """A reply with `mark` in its document's place, less the reasoning that leads up to that.

    None if the result would mislead: a comment would be hidden, or the text has `mark` already.
    """
    try:
        reply = read_reply(text.removeprefix(_BOM), outline.types(""))
    except Fault:
        return None
    if mark in text or any(copy.comments for copy in reply.copies):
        return None
    cuts = [(copy.start, copy.end, mark) for copy in reply.copies]
    cuts += [(start, end, "") for start, end in reply.reasoning if end <= reply.copies[0].start]
    text = reply.text
    for start, end, instead in sorted(cuts, reverse=True):
        text = text[:start] + instead + text[end:]
    return text.strip()


def _framed(
    text: str,
    outline: Outline,
    finish_reason: str | None,
    check: Callable[[Reply], None],
    *,
    yaml: bool = False,
) -> Framed | Issue:
    body = text.removeprefix(_BOM)
    try:
        encoded = _encode(body)
        if is_cut_off(finish_reason):
            # Even a whole document may have been the first of two, or about to be corrected.
            cause = f"the finish reason {show(finish_reason)} says that the reply was stopped"
            raise Fault("cut_off", cause, len(body))
        if yaml:
            reply = read_yaml_reply(body, outline, stopped=stopped_by_itself(finish_reason))
            document, notes = reply.copies[0].json.encode(), _notes(reply)
            check(reply)
        elif fenced := _only_fenced(encoded):
            document, notes = fenced, {"fence"}
        else:
            reply = read_reply(body, outline.types(""))
            document, notes = _whole(reply, outline, stopped=stopped_by_itself(finish_reason))
            check(reply)
    except Fault as fault:
        return fault.issue(body, yaml=yaml)
    if len(body) < len(text):
        notes.add("byte_order_mark")
    return Framed(document, tuple(sorted(notes)))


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


def _whole(reply: Reply, outline: Outline, *, stopped: bool) -> tuple[bytes, set[str]]:
    """The document and its notes, once it is certain that no part of it is missing."""
    text, reading, end = reply.text, reply.copies[0], reply.copies[-1].end
    check_surplus(reading, outline)
    document = _encode(reading.json)
    check_closing(text, reading, outline, stopped=stopped)
    wrapped = reply.reasoning or reply.fenced
    if wrapped and not stopped and text[end - 1].isdigit() and not text[end:].strip():
        raise Fault("cut_off", "the text ends in a number that may have had more digits", end)
    return document, _notes(reply)


def _notes(reply: Reply) -> set[str]:
    reading = reply.copies[0]
    found = {
        "closed_brackets": reading.unclosed is not None,
        "fence": reply.fenced,
        "prose": reply.prose,
        "reasoning": bool(reply.reasoning),
        "repeated_document": len(reply.copies) > 1,
        "surplus_bracket": bool(reading.surplus),
    }
    return reading.notes | {note for note, present in found.items() if present}


def _encode(text: str) -> bytes:
    try:
        encoded = text[: MAX_BYTES + 1].encode()
    except UnicodeEncodeError as error:
        raise Fault("bad_unicode", "there is half of a character", error.start) from None
    if len(encoded) > MAX_BYTES:
        raise Fault("too_large", f"over {MAX_BYTES:,} bytes are in the text that starts", 0)
    return encoded
