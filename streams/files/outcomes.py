"""Files of outcomes, streamed. A damaged line costs that line alone."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ...router.applier.diff import changes
from ...schemas.errors import FormatError, VersionError
from ...schemas.json.values import parse, parse_checked, parse_exact, same
from ...schemas.outcome import Outcome
from .submissions import MAX_LINE, numbered_lines


@dataclass(frozen=True, slots=True)
class Damaged:
    """A record that could not be read. `place` is a file and line, or a topic and offset.

    `newer` says that it has another format version, so it may be sound and only beyond us.
    """

    place: str
    problem: str
    newer: bool = False

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


def outcome_line(outcome: Outcome) -> bytes:
    """With the repaired event, if the input was one, since a file has no `accepted` topic."""
    line = outcome.to_json()
    if event := _event(outcome):
        return b'%s,"event":%s}' % (line[:-1], event.translate(None, b"\r\n"))
    return line


def read_outcomes(stream: IO[bytes], name: str) -> Iterator[Outcome | Damaged]:
    """Each line that is not blank, in order. `name` is the file's, for messages."""
    return (found for _, found in placed_outcomes(stream, name))


def placed_outcomes(stream: IO[bytes], name: str) -> Iterator[tuple[str, Outcome | Damaged]]:
    """As `read_outcomes`, with each line's place as `name:number`."""
    for number, line in numbered_lines(stream):
        place = f"{name}:{number}"
        if line is None:
            yield place, Damaged(place, f"not an outcome: over {MAX_LINE:,} bytes long")
        else:
            yield place, read_outcome(line, place)


def read_outcome(record: bytes, place: str) -> Outcome | Damaged:
    try:
        outcome = Outcome.from_json(record)
    except FormatError as error:
        return Damaged(place, str(error), newer=isinstance(error, VersionError))
    try:
        fields = parse(record)  # with a key given twice, another reader could see another contract
    except ValueError as error:
        # A contract at the depth limit is deeper than that inside its outcome.
        if "recursion limit" not in str(error):
            return Damaged(place, f"not an outcome: not strict JSON ({error})")
        return outcome
    if "event" in fields and not _has_its_event(record, outcome):
        return Damaged(place, "not an outcome: its `event` is not its input with its `contract`")
    return outcome


def _event(outcome: Outcome) -> bytes:
    envelope = outcome.input.envelope
    if outcome.text is None or envelope is None or not envelope.before:
        return b""
    return outcome.input.event(outcome.text).removeprefix(codecs.BOM_UTF8)


def _has_its_event(record: bytes, outcome: Outcome) -> bool:
    """A contract that stands in it as text is compared by value: the stored one is respaced."""
    try:
        pairs = changes(parse_checked(_event(outcome)), parse_checked(record)["event"])
        return all(
            isinstance(stored, str)
            and made == (outcome.text or b"").decode()
            and same(parse_exact(stored.encode()), outcome.contract)
            for _, made, stored in pairs
        )
    except ValueError:
        return False
