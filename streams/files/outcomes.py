"""Files of outcomes, streamed. A damaged line costs that line alone."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ...router.applier.diff import changes
from ...schemas.dismissal import Dismissal
from ...schemas.errors import FormatError, VersionError
from ...schemas.issue import Issue
from ...schemas.json.values import dumps, parse, parse_exact, parse_trusted, same
from ...schemas.outcome import VERSION, Outcome, Reason
from ...schemas.resubmission import Resubmission
from ...schemas.stored import build
from ...schemas.submission import Submission
from .submissions import MAX_LINE, numbered_lines

_DISMISSED = "(dismissed)"
_MINUS_ZERO = re.compile(rb"-0[\s,\]}]")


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


def dismissal_line(failed: Outcome, dismissal: Dismissal) -> bytes:
    """To a reader that knows no dismissals, a failed resubmission with no input and no question.

    So that reader sees no damage, and resubmits neither the record nor this line.
    """
    detail = f"dismissed by {dismissal.by}: {dismissal.note}"
    link = Resubmission(dismissal.of, failed.input.source)
    carrier = Outcome(
        id=failed.id,
        type=_DISMISSED,
        input=Submission(None, failed.id, resubmission=link),
        reason=Reason.BAD_INPUT,
        detail=detail,
        issues=(Issue("dismissed", "", detail),),
        time=dismissal.time,
    )
    return b'%s,"dismissal":%s}' % (carrier.to_json()[:-1], dumps(dismissal))


def read_outcomes(stream: IO[bytes], name: str) -> Iterator[Outcome | Damaged]:
    """Each line but blanks and dismissals. `name` is the file's, for messages."""
    return (found for _, found in placed_outcomes(stream, name))


def placed_outcomes(stream: IO[bytes], name: str) -> Iterator[tuple[str, Outcome | Damaged]]:
    """As `read_outcomes`, with each line's place as `name:number`."""
    for number, line in numbered_lines(stream):
        place = f"{name}:{number}"
        if not isinstance(entry := read_entry(line, place), Dismissal):
            yield place, entry


def read_entry(line: bytes | None, place: str) -> Outcome | Dismissal | Damaged:
    """One line of a file, as `numbered_lines` gives it."""
    if line is None:
        return Damaged(place, f"not an outcome: over {MAX_LINE:,} bytes long")
    found = read_outcome(line, place)
    if isinstance(found, Damaged) or found.type != _DISMISSED:
        return found
    fields = parse_trusted(line)
    try:
        return Dismissal.from_fields(fields["dismissal"]) if "dismissal" in fields else found
    except FormatError as error:
        return Damaged(place, str(error), newer=isinstance(error, VersionError))


def skim_entry(line: bytes | None, place: str) -> Outcome | Dismissal | Damaged:
    """As `read_entry` in half the time, for sorting records and never for passing them on.

    An outcome may lack its contract, and the spelling of its numbers.
    """
    # Of all numbers only this one would get another value, and so another fingerprint.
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
                return build(Outcome, fields, "an outcome")
    return read_entry(line, place)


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
        pairs = changes(parse_trusted(_event(outcome)), parse_trusted(record)["event"])
        return all(
            isinstance(stored, str)
            and made == (outcome.text or b"").decode()
            and same(parse_exact(stored.encode()), outcome.contract)
            for _, made, stored in pairs
        )
    except ValueError:
        return False
