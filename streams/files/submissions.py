"""Reading submissions from files, one at a time. A bad line does not stop the lines after it."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

from ...schemas.errors import FormatError
from ...schemas.issue import Issue
from ...schemas.json.values import Json, not_text, parse_exact, show
from ...schemas.outcome import Reason
from ...schemas.stored import build
from ...schemas.submission import MAX_BYTES, UNREAD, StoredSubmission, Submission

# JSON escapes can make a submission's line several times the size of the text that it holds.
MAX_LINE = 8 * MAX_BYTES
_KEYS = ("id", "type", "raw", "context", "finish_reason", "envelope", "parsed", "found_in")
# How a JSON object starts in UTF-16, in either byte order, with or without a byte order mark.
_UTF16_OBJECT = re.compile(rb'(\xff\xfe|\xfe\xff)?\0?\{\0"')


@dataclass(frozen=True, slots=True)
class Rejected:
    """An input that could not be read as a submission. It still gets a fail-closed record."""

    submission: Submission
    reason: Reason
    issue: Issue


def numbered_lines(stream: IO[bytes], limit: int = MAX_LINE) -> Iterator[tuple[int, bytes | None]]:
    """Yield the number and text of each line that is not blank, without its line break.

    The text is None for a line of more than `limit` bytes, which is never held in memory whole.
    """
    for number, line in enumerate(iter(lambda: stream.readline(limit + 8), b""), 1):
        text = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if len(text) > limit:
            while line and not line.endswith(b"\n"):
                line = stream.readline(1 << 20)
            yield number, None
        elif text.strip():
            yield number, text


def utf8_lines(stream: IO[bytes], name: str) -> Iterator[tuple[int, bytes | None]]:
    """Like `numbered_lines`, but raise one FormatError for UTF-16, which PowerShell's `>` writes.

    Otherwise every line of such a file would be reported as damaged.
    """
    for number, line in numbered_lines(stream):
        if line and _UTF16_OBJECT.match(line):
            raise FormatError(f"{name}: not UTF-8 text (it is UTF-16); save the file as UTF-8")
        yield number, line


def read_whole(stream: IO[bytes], name: str, base: Submission) -> Submission | Rejected:
    """Read a file that holds one model output. `base` supplies the default type and context."""
    raw = stream.read(MAX_BYTES + 8).removeprefix(codecs.BOM_UTF8)
    found = replace(base, raw=raw, id=name, source=name)
    return found if len(raw) <= MAX_BYTES else _too_large(found, MAX_BYTES)


def read_lines(stream: IO[bytes], name: str, base: Submission) -> Iterator[Submission | Rejected]:
    """Read a file in which each line is one model output."""
    return _read(stream, name, base, MAX_BYTES)


def read_submissions(
    stream: IO[bytes], name: str, base: Submission
) -> Iterator[Submission | Rejected]:
    """Read a file in which each line is a JSON object with the model's text under `raw`."""
    for line in _read(stream, name, base, MAX_LINE):
        yield line if isinstance(line, Rejected) else read_submission(line)


def _read(
    stream: IO[bytes], name: str, base: Submission, limit: int
) -> Iterator[Submission | Rejected]:
    for number, raw in numbered_lines(stream, limit):
        place = f"{name}:{number}"
        found = Submission(raw, place, base.type, base.context, base.finish_reason, place)
        yield _too_large(found, limit) if raw is None else found


def _too_large(found: Submission, limit: int) -> Rejected:
    message = f"over the limit of {limit:,} bytes; the original is at {found.source}"
    return Rejected(replace(found, raw=None), Reason.TOO_LARGE, Issue("too_large", "", message))


def parse_text(data: bytes) -> Json:
    """Parse strict JSON. The ValueError says whether the encoding or the syntax is wrong."""
    try:
        return parse_exact(data)
    except ValueError as error:
        raise ValueError(not_text(data) or f"not JSON ({error})") from None


def read_submission(line: Submission) -> Submission | Rejected:
    """Parse one line of a submissions file.

    `line.raw` is the line's text. The other fields of `line` are the defaults for the result.
    """
    try:
        fields = parse_text(line.raw or b"")
        if isinstance(fields, dict) and type(fields.get("id")) in (str, int) and fields["id"] != "":
            line = replace(line, id=str(fields["id"]))
        return _submission(fields, line)
    except ValueError as error:
        problem = f"not a submission: {error}"
    except FormatError as error:
        problem = str(error)
    return Rejected(
        line, Reason.BAD_INPUT, Issue("bad_submission", "", f"{line.source}: {problem}")
    )


def _submission(fields: Json, line: Submission) -> Submission:
    if not isinstance(fields, dict) or "raw" not in fields:
        raise FormatError("not a submission: expected an object with the model's text under `raw`")
    if not (isinstance(fields["raw"], str) or "raw_base64" in fields):
        raise FormatError("not a submission: `raw` must be a string, with the model's text in it")
    if fields["raw"] is not None and fields.get("raw_base64") is not None:
        raise FormatError("not a submission: expected `raw` or `raw_base64`, not both")
    if not (fields.get("id") is None or type(fields["id"]) in (str, int)):
        raise FormatError(f"not a submission: `id` must be a string, got {show(fields['id'])}")
    if fields.get("version", 1) != 1:
        raise FormatError(f"a submission of format version {show(fields['version'])}; expected 1")
    given = {key: fields[key] for key in (*_KEYS, "raw_base64") if fields.get(key) is not None}
    known = {"raw": None, "type": line.type, "finish_reason": line.finish_reason}
    merged = known | given | {"id": line.id, "source": line.source}
    submission: Submission = build(StoredSubmission, merged, "a submission")
    submission.context = line.context | submission.context
    if submission.envelope and submission.raw is not None:
        # An envelope from a file is not trusted. Rebuild the whole record, so that the gate
        # finds the contract in it again.
        submission.raw, submission.envelope = submission.record(submission.raw), UNREAD
    return submission
