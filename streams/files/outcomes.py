"""Files of outcomes, streamed. A damaged line costs that line alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ...schemas.errors import FormatError, VersionError
from ...schemas.json.values import parse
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
        parse(record)  # with a key given twice, another reader could see another contract
    except ValueError as error:
        # A contract at the depth limit is deeper than that inside its outcome.
        if "recursion limit" not in str(error):
            return Damaged(place, f"not an outcome: not strict JSON ({error})")
    return outcome
