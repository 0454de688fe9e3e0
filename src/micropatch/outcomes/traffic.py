"""Reading past traffic from files and from the input topic, and selecting records from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import IO, TypeAlias

from ..schemas.issue import Issue
from ..schemas.outcome import Outcome, Reason
from ..schemas.submission import Submission
from ..streams.files import (
    MAX_LINE,
    Damaged,
    Rejected,
    numbered_lines,
    parse_text,
    read_entry,
    read_outcome,
    read_submission,
    utf8_lines,
)
from ..streams.kafka.client.cluster import Cluster
from ..streams.kafka.client.headers import time_of, to_submission
from ..streams.layout import Layout
from ..streams.topology import GENERATED

Past: TypeAlias = Outcome | Submission | Rejected | Damaged
"""One past record. `Rejected` is an input that the gate refuses whatever its type."""

_NEITHER = (
    "neither an outcome nor a submission, which has the model's text under `raw`; "
    "for a file of one model output or event a line, add --lines"
)


@dataclass(frozen=True, slots=True)
class Selection:
    """Filters on records. A record is wanted if it passes every filter that is set."""

    types: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None

    def matches(self, id: str | None, type: str | None, reason: object) -> bool:
        filters = ((self.ids, id), (self.types, type), (self.reasons, reason))
        return all(not wanted or found in wanted for wanted, found in filters)

    def wants(self, outcome: Outcome) -> bool:
        return self.matches(outcome.id, outcome.type, outcome.reason) and self.spans(outcome.time)

    def spans(self, time: datetime | None) -> bool:
        if time is None:
            return not (self.since or self.until)
        return (self.since or time) <= time and (self.until is None or time < self.until)


def in_file(stream: IO[bytes], name: str, layout: Layout, *, lines: bool) -> Iterator[Past]:
    """Read a file of outcomes or submissions or, with `lines`, of one model output a line."""
    for number, line in numbered_lines(stream) if lines else utf8_lines(stream, name):
        place = f"{name}:{number}"
        whole = Submission(line, place, source=place)
        if line is None:
            yield Damaged(place, f"over {MAX_LINE:,} bytes long")
        elif lines:
            yield layout.open(whole)
        elif isinstance(found := _line(whole, line, place), Outcome):
            yield _reopened(found, layout)
        elif found:
            yield layout.open(found) if isinstance(found, Submission) else found


def _line(whole: Submission, line: bytes, place: str) -> Past | None:
    """Parse one line. Return None for a dismissal or an audit entry, which holds no input."""
    entry = read_entry(line, place) if b'"status"' in line and b'"input"' in line else None
    if entry and not isinstance(entry, Damaged):
        return entry if isinstance(entry, Outcome) else None
    try:
        fields = parse_text(line)
    except ValueError as error:
        return Damaged(place, str(error))
    if isinstance(fields, dict) and "raw" in fields:
        found = read_submission(whole)
        if isinstance(found, Rejected):
            return Damaged(place, found.issue.message.removeprefix(f"{place}: "))
        return found
    if isinstance(fields, dict) and {"version", "input"} & fields.keys():
        return entry if isinstance(entry, Damaged) else read_outcome(line, place)
    return Damaged(place, _NEITHER)


def _reopened(outcome: Outcome, layout: Layout) -> Outcome:
    """Extract the contract from a stored event again, since the layout flags may have changed."""
    if outcome.input.envelope is None:
        return outcome
    found = layout.open(outcome.input)
    if isinstance(found, Rejected):
        return replace(outcome, input=replace(outcome.input, raw=None))
    if found is outcome.input:
        return outcome
    return replace(outcome, input=found, type=found.type)


async def on_topic(cluster: Cluster, span: Selection, take: Callable[[Past], None]) -> None:
    """Pass each committed record of the input topic to `take`, read as a worker reads it."""
    from ..streams.kafka.client.records import read

    async for record in read(cluster, GENERATED, start=span.since or "beginning"):
        if span.spans(time_of(record)):
            whole, fault = to_submission(record)
            if fault:
                take(Rejected(whole, Reason.BAD_INPUT, Issue("bad_header", "", fault)))
            else:
                take(cluster.layout.open(whole, record.headers))
