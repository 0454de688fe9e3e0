"""A submission as a Kafka record: the model's text is the value, and the rest is in headers.

The producer's own headers are passed through to the accepted record. Some of them describe the
value, such as a schema id or a CloudEvent's attributes. Those would be wrong on a topic such as
`failed`, where the value is micropatch's own JSON. So there they are renamed with a prefix, and
they get their names back on the accepted record.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol, TypeAlias

from ....schemas.errors import FormatError
from ....schemas.json.pointer import is_pointer
from ....schemas.json.values import Json, dumps, parse, parse_trusted
from ....schemas.outcome import Outcome
from ....schemas.submission import Resubmission, Submission
from ...files import Rejected
from ...layout import Layout

Header: TypeAlias = tuple[str, bytes | None]
Message: TypeAlias = tuple[bytes | None, bytes, list[Header], int | None]
"""A record to write: its key, value, headers and timestamp. A timestamp of None means now."""

TYPE = "micropatch-type"
ID = "micropatch-id"
CONTEXT = "micropatch-context"
FINISH_REASON = "micropatch-finish-reason"
PARSED = "micropatch-parsed"
TIER = "micropatch-tier"
RESUBMISSION = "micropatch-resubmission"
TIMESTAMP = "micropatch-timestamp"
PRIVATE = "micropatch-private"
"""On an accepted record, lists the path patterns of its private values. `tail` needs this to mask
them, because it does not load the contract type.
"""
UNREADABLE = "micropatch-unreadable-header"
"""Replaces a header whose name is not valid UTF-8. The value is the bytes of that name."""
TRACE = "micropatch-trace"
"""Carries the ids and start time of a repair's span from one stage to the next."""
HELD = "micropatch-held-"
"""Prefixed to a header such as `content-type` while the record's value is micropatch's own JSON."""

MAX_NAME_BYTES = 1024
_SUBMISSION_HEADERS = frozenset({TYPE, ID, CONTEXT, FINISH_REASON, PARSED})
_YEAR_10000_MS = 253_402_300_800_000
_READ_ON_INPUT = _SUBMISSION_HEADERS | {UNREADABLE}
_READ_ON_RESUBMISSION = _READ_ON_INPUT | {RESUBMISSION}
_VALUE_HEADERS = ("__value_schema_id", "content-type")
_NOT_PASSED_ON = frozenset({ID, TIER, RESUBMISSION, TIMESTAMP, PRIVATE, TRACE})


class Record(Protocol):
    """A record that was read from Kafka. Its headers are in order, and may repeat or be null."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]


def location(record: Record) -> str:
    """Where a record is, such as `contracts.generated/3@1042`."""
    return f"{record.topic}/{record.partition}@{record.offset}"


def partition_of(source: str | None) -> int | None:
    """The partition number in a string from `location`, or None for any other string."""
    digits = (source or "").rpartition("/")[2].partition("@")[0]
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def time_of(record: Record) -> datetime | None:
    """A record's timestamp, or None if it has none or it is out of range (nanoseconds, say)."""
    known = 0 <= record.timestamp < _YEAR_10000_MS
    return datetime.fromtimestamp(record.timestamp / 1000, UTC) if known else None


def to_submission(record: Record, resubmitted: bool = False) -> tuple[Submission, str | None]:
    """Read a record as a submission. Also return what is wrong with its headers, or None.

    A null or empty header counts as absent, and the id defaults to the record's location. Pass
    `resubmitted` only for a record on the `resubmissions` topic. Without it, the header that
    carries a person's answer is ignored, because any producer could forge one on the input topic.
    """
    known = _READ_ON_RESUBMISSION if resubmitted else _READ_ON_INPUT
    source = location(record)
    submission = Submission(record.value, source, None, {}, None, source)
    given: dict[str, bytes] = {}
    fault = None
    for name, value in record.headers:
        if name not in known or not value:
            continue
        try:
            if given.setdefault(name, value) != value:
                fault = f"the header {name} is given twice, with different values"
            elif name == ID:
                submission.id = _name(value)
            elif name == CONTEXT:
                submission.context = _context(value)
            elif name == TYPE:
                submission.type = _name(value)
            elif name == FINISH_REASON:
                submission.finish_reason = _name(value)
            elif name == PARSED:
                submission.parsed = _boolean(value)
            elif name == RESUBMISSION:
                submission.resubmission = link = Resubmission.from_json(value)
                # Keep the original input's location, since it decides the verdict's partition.
                submission.source = link.source or source
            else:
                fault = "the name of a header is not UTF-8"
        except ValueError as error:
            fault = f"the header {name} {error}"
        except FormatError as error:
            fault = f"the header {name} is {error}"
    return submission, fault


def submission_in(record: Record, layout: Layout, resubmitted: bool = False) -> Submission:
    """Read an input record under `layout`. If it is malformed, return as much as could be read."""
    found = layout.open(to_submission(record, resubmitted)[0], record.headers)
    return found.submission if isinstance(found, Rejected) else found


def private_header(accepted: Outcome) -> Header:
    """Build the header that lists the paths of an accepted record's private values.

    Those paths are relative to the contract. If the contract is inside a larger event they would
    not match, so the whole event is marked as private.
    """
    envelope = accepted.input.envelope
    return PRIVATE, dumps([""] if envelope and envelope.before else accepted.private)


def private_paths_of(record: Record) -> list[str]:
    """The paths of a record's private values. If their header is damaged, everything is private."""
    try:
        paths = parse(dict(record.headers).get(PRIVATE) or b"[]")
        return [path if is_pointer(path) else "" for path in paths]
    except (ValueError, TypeError):
        return [""]


def _name(value: bytes) -> str:
    if len(value) > MAX_NAME_BYTES:
        raise ValueError(f"is longer than {MAX_NAME_BYTES} bytes")
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8") from None


def _boolean(value: bytes) -> bool:
    if value.lower() not in (b"true", b"false"):
        raise ValueError("is neither true nor false")
    return value.lower() == b"true"


def _context(value: bytes) -> dict[str, Json]:
    try:
        context = parse(value)
    except ValueError as error:
        raise ValueError(f"is not JSON ({error})") from None
    if not isinstance(context, dict):
        raise ValueError("is not a JSON object")
    for fact in context.values():
        # Any value but a string may hold numbers, which only the slower parser keeps exact.
        if type(fact) is not str:
            return dict(parse_trusted(value))
    return context


def submission_headers(submission: Submission, others: Iterable[Header] = ()) -> list[Header]:
    """The headers for publishing a submission: `others`, minus our reserved names, then our own."""
    ours = {
        TYPE: (submission.type or "").encode(),
        ID: submission.id.encode(),
        CONTEXT: dumps(submission.context) if submission.context else b"",
        FINISH_REASON: (submission.finish_reason or "").encode(),
        PARSED: b"true" if submission.parsed else b"",
    }
    kept = [
        header for header in others if header[0] not in _READ_ON_RESUBMISSION and header[0] != TIER
    ]
    return kept + [(name, value) for name, value in ours.items() if value]


def stamp_headers(headers: Iterable[Header], id: str, tier: str | None) -> list[Header]:
    """Copy an input's headers for an output record, and set our id and tier headers exactly once.

    The header with a person's answer is dropped. Otherwise a consumer that copies headers could
    attach the answer to another contract.
    """
    stamped = [header for header in headers if header[0] not in _NOT_PASSED_ON]
    stamped.append((ID, id.encode()))
    if tier is not None:
        stamped.append((TIER, tier.encode()))
    return stamped


def _describes_value(name: str) -> bool:
    name = name.lower()
    return name in _VALUE_HEADERS or name.startswith(("ce_", "ce-"))


def hide_value_headers(headers: Iterable[Header]) -> list[Header]:
    """Rename headers such as `content-type`, which would be wrong on a record of our own JSON."""
    return [(HELD + name if _describes_value(name) else name, value) for name, value in headers]


def restore_value_headers(headers: Iterable[Header]) -> list[Header]:
    """Undo `hide_value_headers`, for a record that carries the producer's value again."""
    return [
        (name[len(HELD) :], value)
        if name.startswith(HELD) and _describes_value(name[len(HELD) :])
        else (name, value)
        for name, value in headers
    ]


def input_timestamp(record: Record) -> int:
    """The timestamp, in milliseconds, of the original input that this record came from."""
    for name, value in record.headers:
        if name == TIMESTAMP and value and value.isdigit() and len(value) < 19:
            return int(value)
    return record.timestamp
