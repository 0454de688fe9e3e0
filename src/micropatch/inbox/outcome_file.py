"""A file of outcomes as the one record of which of its failures have been taken up.

A resubmission's outcome is appended to the same file, and names the failure that it took up. So
the verdict and the mark are one write, and a crash leaves both or neither. A lock on the file
makes runs take turns.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO

from ..schemas.dismissal import Dismissal
from ..schemas.errors import MicropatchError, VersionError
from ..schemas.outcome import Outcome
from ..streams.files.outcomes import Damaged, outcome_line, read_entry, read_outcomes
from ..streams.files.submissions import utf8_lines
from .chains import Chains
from .resubmit import fingerprint

_LINK = re.compile(rb'"of": ?"(sha256:[0-9a-f]{64})')


class OutcomeFile:
    """Made by `locked`."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name

    def failures(
        self, wanted: Callable[[Outcome], bool], report: Callable[[Damaged], None]
    ) -> list[Outcome]:
        """Raises VersionError for a newer record, which might have taken any of them up."""
        self._stream.seek(0)
        found = []
        for each in read_outcomes(self._stream, self._name):
            if isinstance(each, Damaged) and each.newer:
                raise VersionError(str(each))
            if isinstance(each, Damaged):
                report(each)
            elif not each.accepted and wanted(each):
                found.append(each)
        return found

    def taken(self, failures: list[Outcome]) -> set[str]:
        """The fingerprints that must not be resubmitted, of these failures and their forebears."""
        ids, chains = {failed.id for failed in failures}, Chains()
        for _, _, line in self.lines():
            each = read_entry(line, self._name)
            if isinstance(each, Damaged):
                chains.taken.update(links_in(line))
            elif isinstance(each, Dismissal):
                chains.taken.add(each.of)
            elif isinstance(each, Outcome) and each.id in ids:
                chains.add(fingerprint(each.input), each)
        return chains.over({fingerprint(failed.input) for failed in failures})

    def lines(self, start: int = 0) -> Iterator[tuple[int, int, bytes | None]]:
        """As `numbered_lines` from an offset, each first with an offset for `line_at`."""
        self._stream.seek(start)
        for number, line in utf8_lines(self._stream, self._name):
            yield start, number, line
            start = self._stream.tell()

    def line_at(self, offset: int) -> bytes | None:
        return next((line for _, _, line in self.lines(offset)), None)

    def append(self, outcome: Outcome) -> Outcome:
        self.extend([outcome_line(outcome)])
        return outcome

    def extend(self, lines: Sequence[bytes]) -> list[int]:
        """Returns their offsets, once they are on the disk. Show nobody a verdict before that."""
        self._stream.seek(-1, os.SEEK_END)
        torn = self._stream.read(1) != b"\n"
        start = self._stream.tell() + torn
        self._stream.write(b"\n" * torn + b"".join(line + b"\n" for line in lines))
        self._stream.flush()
        os.fsync(self._stream.fileno())
        return list(accumulate((len(line) + 1 for line in lines[:-1]), initial=start))


def links_in(damaged: bytes | None) -> list[str]:
    """What a line seems to take up. It may have been an accepted contract before the damage."""
    return [link.decode() for link in _LINK.findall(damaged or b"")]


@contextmanager
def locked(path: Path, *, write: bool, waiting: Callable[[], None]) -> Iterator[OutcomeFile]:
    """The file, once no other run is changing it. The lock ends with the process at the latest."""
    try:
        import fcntl
    except ImportError:
        raise MicropatchError("--file needs file locks, as Linux and macOS have them") from None
    if not path.is_file():
        raise MicropatchError(f"{path} must be a regular file, since new outcomes are added to it")
    with path.open("a+b" if write else "rb", buffering=1 << 16) as stream:
        kind = fcntl.LOCK_EX if write else fcntl.LOCK_SH
        try:
            fcntl.flock(stream, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(stream, kind)
        yield OutcomeFile(stream, str(path))
