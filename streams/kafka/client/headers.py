"""A submission as a Kafka record: the text is its value, and the rest is in its headers.

The producer's own headers pass through to the accepted record. But a schema id or a CloudEvent's
attributes would tell a reader of `failed` that its value is the producer's. So on our own records
such headers travel under other names, and so does the input's timestamp.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol, TypeAlias

from ....schemas.errors import FormatError
from ....schemas.json.pointer import is_pointer
from ....schemas.json.values import Json, dumps, parse, parse_trusted
from ....schemas.outcome import Outcome
from ....schemas.resubmission import Resubmission
from ....schemas.submission import Submission
from ...files.submissions import Rejected
from ...layout import Layout

Header: TypeAlias = tuple[str, bytes | None]
Message: TypeAlias = tuple[bytes | None, bytes, list[Header], int | None]
"""A record to write: a key, a value, headers, and a timestamp or None for the present."""

TYPE = "micropatch-type"
ID = "micropatch-id"
CONTEXT = "micropatch-context"
FINISH_REASON = "micropatch-finish-reason"
PARSED = "micropatch-parsed"
TIER = "micropatch-tier"
RESUBMISSION = "micropatch-resubmission"
TIMESTAMP = "micropatch-timestamp"
PRIVATE = "micropatch-private"
"""On an accepted record: the patterns of its private values, for `tail`, which has no type."""
UNREADABLE = "micropatch-unreadable-header"
"""Stands in for a header whose name is not UTF-8. Its value is that name."""
TRACE = "micropatch-trace"
"""On the inner topics only: the ids and the start of the repair's span."""
HELD = "micropatch-held-"

MAX_NAME_BYTES = 1024
_DESCRIBING = frozenset({TYPE, ID, CONTEXT, FINISH_REASON, PARSED})
_YEAR_10000 = 253_402_300_800_000
_READ_ON_INPUT = _DESCRIBING | {UNREADABLE}
_READ = _READ_ON_INPUT | {RESUBMISSION}
_OF_THE_VALUE = ("__value_schema_id", "content-type")
_NOT_PASSED_ON = frozenset({ID, TIER, RESUBMISSION, TIMESTAMP, PRIVATE, TRACE})


class Record(Protocol):
    """A record as it was read. Headers keep their order, and may repeat or be null."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]


def location(record: Record) -> str:
    return f"{record.topic}/{record.partition}@{record.offset}"


def partition_of(source: str | None) -> int | None:
    """The partition in what `location` wrote."""
    digits = (source or "").rpartition("/")[2].partition("@")[0]
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def time_of(record: Record) -> datetime | None:
    """None if it has no timestamp, or one that is no date, as nanoseconds would be."""
    known = 0 <= record.timestamp < _YEAR_10000
    return datetime.fromtimestamp(record.timestamp / 1000, UTC) if known else None


def to_submission(record: Record, resubmitted: bool = False) -> tuple[Submission, str | None]:
    """As much as can be read, and what is wrong with the headers, if anything.

    A null or empty header of ours counts as absent. Without an id, the location is the id.
    `resubmitted` is only for a record on the `resubmissions` topic. Any producer can write to the
    input, so there the header that holds a person's answer is not even read.
    """
    known = _READ if resubmitted else _READ_ON_INPUT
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
                submission.source = link.source or source  # which decides the verdict's partition
            else:
                fault = "the name of a header is not UTF-8"
        except ValueError as error:
            fault = f"the header {name} {error}"
        except FormatError as error:
            fault = f"the header {name} is {error}"
    return submission, fault


def submission_in(record: Record, layout: Layout, resubmitted: bool = False) -> Submission:
    """As much as can be read of a producer's record, whatever is wrong with it."""
    found = layout.open(to_submission(record, resubmitted)[0], record.headers)
    return found.submission if isinstance(found, Rejected) else found


def private_header(accepted: Outcome) -> Header:
    """The patterns are the contract's. Where an event stands around it, all of that is private."""
    envelope = accepted.input.envelope
    return PRIVATE, dumps([""] if envelope and envelope.before else accepted.private)


def private_paths_of(record: Record) -> list[str]:
    """What `private_header` wrote. If that is damaged, everything is private."""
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
        if type(fact) is not str:  # it may hold a number, which only the slow parser keeps exact
            return dict(parse_trusted(value))
    return context


def describe(submission: Submission, others: Iterable[Header] = ()) -> list[Header]:
    """The headers that publish a submission. Any of ours among `others` are replaced."""
    ours = {
        TYPE: (submission.type or "").encode(),
        ID: submission.id.encode(),
        CONTEXT: dumps(submission.context) if submission.context else b"",
        FINISH_REASON: (submission.finish_reason or "").encode(),
        PARSED: b"true" if submission.parsed else b"",
    }
    kept = [header for header in others if header[0] not in _READ and header[0] != TIER]
    return kept + [(name, value) for name, value in ours.items() if value]


def stamp(headers: Iterable[Header], id: str, tier: str | None) -> list[Header]:
    """An input's headers as they go on. The id and the tier are ours to state, and stated once.

    An answer stops here, or a consumer that copies headers would attach it to another contract.
    """
    stamped = [header for header in headers if header[0] not in _NOT_PASSED_ON]
    stamped.append((ID, id.encode()))
    if tier is not None:
        stamped.append((TIER, tier.encode()))
    return stamped


def _describes_value(name: str) -> bool:
    name = name.lower()
    return name in _OF_THE_VALUE or name.startswith(("ce_", "ce-"))


def held(headers: Iterable[Header]) -> list[Header]:
    """For a record of our own."""
    return [(HELD + name if _describes_value(name) else name, value) for name, value in headers]


def restored(headers: Iterable[Header]) -> list[Header]:
    """For a record that has the producer's value again."""
    return [
        (name[len(HELD) :], value)
        if name.startswith(HELD) and _describes_value(name[len(HELD) :])
        else (name, value)
        for name, value in headers
    ]


def first_time(record: Record) -> int:
    """The timestamp of the input that a record stems from, in milliseconds."""
    for name, value in record.headers:
        if name == TIMESTAMP and value and value.isdigit() and len(value) < 19:
            return int(value)
    return record.timestamp
