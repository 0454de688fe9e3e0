"""Submissions and outcomes in files, which usually hold one JSON object a line.

A damaged line is reported to the caller and does not stop the lines after it. Files that we create
are readable by their owner only, since contracts and requests may be confidential.

A file of outcomes also stores dismissals and audit entries. Each of those is written inside a dummy
outcome of the type `(dismissed)`, so that earlier releases can still read the file.
"""

import codecs
import contextlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import IO, TypeAlias

from ..router.applier.diff import changes
from ..schemas.errors import FormatError, MicropatchError, VersionError
from ..schemas.issue import Issue
from ..schemas.json.values import (
    Json,
    build,
    dumps,
    dumps_checked,
    not_text,
    parse,
    parse_exact,
    parse_trusted,
    same,
    show,
)
from ..schemas.outcome import VERSION, Outcome, Reason
from ..schemas.review import AuditEntry, Dismissal, Mark, audit_entry
from ..schemas.submission import MAX_BYTES, UNREAD, Resubmission, StoredSubmission, Submission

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
        # The file says how to split the record into contract and envelope (the bytes around the
        # contract), but we do not trust that. Rejoin the two, so that the gate splits them itself.
        submission.raw, submission.envelope = submission.record(submission.raw), UNREAD
    return submission


# Outcomes

_DISMISSED = "(dismissed)"
_MINUS_ZERO = re.compile(rb"-0[\s,\]}]")


@dataclass(frozen=True, slots=True)
class Damaged:
    """A record that could not be read. `place` is a file and line, or a topic and offset.

    `newer` means that the record has a format version which this release does not know.
    """

    place: str
    problem: str
    newer: bool = False

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


Entry: TypeAlias = Outcome | Dismissal | AuditEntry | Damaged
"""Anything that one line of the file can hold."""


class Keeper:
    """Appends each outcome that it is called with to a file. This is a gate's `keep` option.

    The file is opened anew for each line, so it can be rotated at any time.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        try:
            open_owner_only(self.path, "ab").close()
        except OSError as error:
            raise MicropatchError(f"keep: cannot write to {path}: {error.strerror}") from None

    def __call__(self, outcome: Outcome) -> None:
        append_line(self.path, outcome.to_json())


def outcome_line(outcome: Outcome) -> bytes:
    """Return the outcome as a line. If the input was an event, the repaired event is added.

    "Event" means a larger JSON document with the contract inside. On Kafka the repaired event goes
    to the `accepted` topic, but a file has nowhere else to put it.
    """
    line = outcome.to_json()
    if event := _repaired_event(outcome):
        return _with_field(line, b"event", event.translate(None, b"\r\n"))
    return line


def dismissal_line(failed: Outcome, dismissal: Dismissal) -> bytes:
    return _inside_outcome(dismissal, failed.input.source)


def audit_line(entry: AuditEntry) -> bytes:
    """Return an audit entry as a line, disguised as a dismissal that dismisses no real failure.

    Older releases cannot read an audit entry. Disguised like this, it does not look damaged to
    them.
    """
    by, what = "audit", "drawn"
    if isinstance(entry, Mark):
        by, what = entry.by, "marked right" if entry.right else "marked wrong"
    dismissal = Dismissal(
        of="audit", id=entry.id, type=entry.type, by=by, note=f"audit: {what}", time=entry.time
    )
    return _with_field(_inside_outcome(dismissal, None), b"audit", dumps(entry))


def _inside_outcome(dismissal: Dismissal, source: str | None) -> bytes:
    """Wrap a dismissal in an outcome that looks like a failed resubmission with no input.

    Older releases cannot read a dismissal. Wrapped like this, they do not report the line as
    damaged, and they treat the dismissed record as already resubmitted. With no input, the line
    cannot be redriven.
    """
    detail = f"dismissed by {dismissal.by}: {dismissal.note}"
    wrapper = Outcome(
        id=dismissal.id,
        type=_DISMISSED,
        input=Submission(None, dismissal.id, resubmission=Resubmission(dismissal.of, source)),
        reason=Reason.BAD_INPUT,
        detail=detail,
        issues=(Issue("dismissed", "", detail),),
        time=dismissal.time,
    )
    return _with_field(wrapper.to_json(), b"dismissal", dumps(dismissal))


def _with_field(line: bytes, name: bytes, value: bytes) -> bytes:
    return b'%s,"%s":%s}' % (line[:-1], name, value)


def skim_entries(stream: IO[bytes], name: str) -> Iterator[Entry]:
    """Parse each line of the file `name` with `skim_entry`. Raises FormatError for UTF-16."""
    return (skim_entry(line, f"{name}:{number}") for number, line in utf8_lines(stream, name))


def placed_outcomes(stream: IO[bytes], name: str) -> Iterator[tuple[str, Outcome | Damaged]]:
    """Yield each outcome with its place, as `name:number`. Raises FormatError for UTF-16.

    Dismissals and audit entries are skipped.
    """
    for number, line in utf8_lines(stream, name):
        place = f"{name}:{number}"
        if isinstance(entry := read_entry(line, place), Outcome | Damaged):
            yield place, entry


def read_outcomes(stream: IO[bytes], name: str) -> Iterator[Outcome | Damaged]:
    """Yield each outcome in a file, skipping dismissals and audit entries."""
    return (found for _, found in placed_outcomes(stream, name))


def read_entry(line: bytes | None, place: str) -> Entry:
    """Parse one line of a file. None stands for a line that was too long to read."""
    if line is None:
        return Damaged(place, f"not an outcome: over {MAX_LINE:,} bytes long")
    found = read_outcome(line, place)
    if isinstance(found, Damaged) or found.type != _DISMISSED:
        return found
    fields = parse_trusted(line)
    try:
        if "audit" in fields:
            return audit_entry(fields["audit"])
        return Dismissal.from_fields(fields["dismissal"]) if "dismissal" in fields else found
    except FormatError as error:
        return Damaged(place, str(error), newer=isinstance(error, VersionError))


def skim_entry(line: bytes | None, place: str) -> Entry:
    """Like `read_entry`, but twice as fast, because an outcome may come back incomplete.

    An outcome includes its contract only if the contract was repaired, and a number such as 1.50
    may come back as 1.5. So use the result to group or count records, and never store or resubmit
    it.
    """
    # The fast parser reads -0 as 0, which would change the input's fingerprint.
    if line and not _MINUS_ZERO.search(line):
        with contextlib.suppress(ValueError, FormatError, LookupError, TypeError):
            fields = parse(line)
            accepted = fields["reason"] is None
            if (
                same(fields["version"], VERSION)
                and fields["status"] == ("accepted" if accepted else "failed")
                and (fields["contract"] is None) != accepted
                and fields["type"] != _DISMISSED
                and "event" not in fields
            ):
                if accepted and fields.get("repairs"):
                    fields["text"] = dumps_checked(fields["contract"])
                return build(Outcome, {"time": None} | fields, "an outcome")
    return read_entry(line, place)


def read_outcome(record: bytes, place: str) -> Outcome | Damaged:
    """Parse and check one outcome, from a line of a file or from a Kafka record."""
    try:
        outcome = Outcome.from_json(record)
    except FormatError as error:
        return Damaged(place, str(error), newer=isinstance(error, VersionError))
    try:
        # The strict parser refuses duplicate keys, which two readers might resolve differently.
        fields = parse(record)
    except ValueError as error:
        # Too deep a nesting is not damage: a contract may use the parser's whole depth, and the
        # outcome around it adds one level.
        if "recursion limit" not in str(error):
            return Damaged(place, f"not an outcome: not strict JSON ({error})")
        return outcome
    if "event" in fields and not _has_its_event(record, outcome):
        return Damaged(place, "not an outcome: its `event` is not its input with its `contract`")
    return outcome


def _repaired_event(outcome: Outcome) -> bytes:
    envelope = outcome.input.envelope
    if outcome.text is None or envelope is None or not envelope.before:
        return b""
    return outcome.input.event(outcome.text).removeprefix(codecs.BOM_UTF8)


def _has_its_event(record: bytes, outcome: Outcome) -> bool:
    """Check that the stored `event` is the input's event with the accepted contract in it.

    Where the event holds the contract as a string, that string is parsed and compared by value,
    because storing the contract may have changed its white space.
    """
    try:
        pairs = changes(parse_trusted(_repaired_event(outcome)), parse_trusted(record)["event"])
        return all(
            isinstance(stored, str)
            and made == (outcome.text or b"").decode()
            and same(parse_exact(stored.encode()), outcome.contract)
            for _, made, stored in pairs
        )
    except ValueError:
        return False


# Creating files and appending to them

_OWNER_ONLY = 0o600


def open_owner_only(path: str | PathLike[str], mode: str) -> IO[bytes]:
    """Like `open` in a binary mode. A file that is new or empty gets the mode 0600."""
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY))  # noqa: SIM115
    restrict_if_empty(file)
    return file


def append_line(path: Path, line: bytes) -> None:
    """Append a line in a single write, so that threads and processes can share the file."""
    with open_owner_only(path, "a+b") as file:
        # A crash or an editor may have left the last line without its line break. Add one, so that
        # our line stays readable.
        torn = False
        if file.seekable() and file.tell():
            file.seek(-1, os.SEEK_END)
            torn = file.read(1) != b"\n"
        file.write(b"\n" * torn + line + b"\n")


def restrict_if_empty(stream: IO[bytes]) -> None:
    """Set the mode 0600 on an open file that is empty, such as one a shell just made for `>`.

    A file that already holds something keeps the mode that its owner chose.
    """
    # The stream may not be a file, another user may own it, or this may be Windows.
    with contextlib.suppress(OSError, AttributeError):
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            os.fchmod(stream.fileno(), _OWNER_ONLY)
