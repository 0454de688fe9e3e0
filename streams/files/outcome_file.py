"""A file of outcomes as the one record of which of its failures have been taken up.

A resubmission's outcome is appended to the same file, and names the failure that it took up. So
the verdict and the mark are one write, and a crash leaves both or neither. A lock on the file
makes runs take turns.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ...router.escalation.resubmit import fingerprint
from ...schemas.errors import MicropatchError, VersionError
from ...schemas.outcome import Outcome
from .outcomes import Damaged, outcome_line, read_outcome, read_outcomes
from .submissions import numbered_lines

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
        ids, taken = {failed.id for failed in failures}, set()
        parents: dict[str, str] = {}
        accepted = []
        self._stream.seek(0)
        for _, line in numbered_lines(self._stream):
            each = read_outcome(line or b"", self._name)
            if isinstance(each, Damaged):  # it may have been an accepted contract before the damage
                taken |= {link.decode() for link in _LINK.findall(line or b"")}
            elif each.id in ids:
                if each.input.resubmission:
                    parents[fingerprint(each.input)] = each.input.resubmission.of
                if each.accepted:
                    accepted.append(fingerprint(each.input))

        def first(key: str) -> str:
            while key in parents:  # a fingerprint covers its parent's, so there is no cycle
                key = parents[key]
            return key

        # The very same input may have been put through `repair` again, which ends its whole chain.
        settled = set(map(first, accepted))
        return taken | settled | {*parents.values(), *(k for k in parents if first(k) in settled)}

    def append(self, outcome: Outcome) -> Outcome:
        """Returns once the outcome is on the disk. Nobody may be shown it before that."""
        self._stream.seek(-1, os.SEEK_END)
        torn = self._stream.read(1) != b"\n"
        self._stream.write(b"\n" * torn + outcome_line(outcome) + b"\n")
        self._stream.flush()
        os.fsync(self._stream.fileno())
        return outcome


@contextmanager
def locked(path: Path, *, write: bool, waiting: Callable[[], None]) -> Iterator[OutcomeFile]:
    """The file, once no other run is changing it. The lock ends with the process at the latest."""
    try:
        import fcntl
    except ImportError:
        raise MicropatchError("--file needs file locks, as Linux and macOS have them") from None
    if not path.is_file():
        raise MicropatchError(f"{path} must be a regular file, since new outcomes are added to it")
    with path.open("a+b" if write else "rb") as stream:
        kind = fcntl.LOCK_EX if write else fcntl.LOCK_SH
        try:
            fcntl.flock(stream, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(stream, kind)
        yield OutcomeFile(stream, str(path))
