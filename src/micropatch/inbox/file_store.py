"""The inbox on a file of outcomes. Resubmissions are repaired in this process.

The file itself records which failures are closed. The outcome of a resubmission is appended to the
file, and names the failure that was resubmitted. So storing the verdict and closing the failure are
one write, and a crash leaves both or neither. A lock on the file makes several runs take turns.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path
from typing import IO, TypeVar

from ..router.flow import Flow
from ..schemas.errors import FormatError, MicropatchError, VersionError
from ..schemas.json.values import show
from ..schemas.outcome import Outcome
from ..schemas.review import AuditEntry, Dismissal
from ..schemas.submission import Submission
from ..streams.files import (
    Damaged,
    audit_line,
    dismissal_line,
    outcome_line,
    read_entry,
    read_outcome,
    skim_entry,
    utf8_lines,
)
from ..streams.layout import PLAIN, Layout
from ..streams.runner import run_in_order
from .resubmit import Decision, dismissed, fingerprint, obstacle
from .store import Member, NotOpen, Queue, Settled, Subset, Take, Warn

T = TypeVar("T")

_BATCH = 200
"""How many lines are read or written under one lock or one fsync."""
_CONCURRENT_MODEL_CALLS = 4
_LINK = re.compile(rb'"of": ?"(sha256:[0-9a-f]{64})')


class _LockedFile:
    """The open file, while this process holds its lock."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name

    def lines(self, start: int = 0) -> Iterator[tuple[int, int, bytes | None]]:
        """Yield each line's offset, number and text. Numbering begins at the offset `start`."""
        self._stream.seek(start)
        for number, line in utf8_lines(self._stream, self._name):
            yield start, number, line
            start = self._stream.tell()

    def line_at(self, offset: int) -> bytes | None:
        return next((line for _, _, line in self.lines(offset)), None)

    def append(self, lines: Sequence[bytes]) -> list[int]:
        """Write the lines, wait until they are on the disk, and return their offsets."""
        size = self._stream.seek(0, os.SEEK_END)
        self._stream.seek(max(size - 1, 0))
        # If a crash cut the last line short, start a new line so that ours stay readable.
        torn = self._stream.read(1) not in (b"\n", b"")
        self._stream.write(b"\n" * torn + b"".join(line + b"\n" for line in lines))
        self._stream.flush()
        os.fsync(self._stream.fileno())
        return list(accumulate((len(line) + 1 for line in lines[:-1]), initial=size + torn))


class FileStore:
    """The `Store` for a file of outcomes. `Member.place` is the byte offset of a failure's line.

    `flow` and `layout` repair resubmissions, so a command that only reads needs neither.

    A damaged line might be the one that closed a failure, so by default nothing is written while
    the file has one. With `skip_damaged`, writing is allowed, and any failure whose fingerprint the
    damaged line links to is treated as closed.

    By default verdicts are written in batches, and passed on after the lock is released, so that
    output piped to a pager does not block other people. With `stream_verdicts` each is written
    and passed on at once, which suits a long run with model calls.
    """

    def __init__(
        self,
        path: Path,
        warn: Warn,
        flow: Flow | None = None,
        layout: Layout = PLAIN,
        *,
        subset: Subset | None = None,
        skip_damaged: bool = False,
        stream_verdicts: bool = False,
    ) -> None:
        self.name = str(path)
        self._path, self._warn, self._flow, self._layout = path, warn, flow, layout
        self._subset = subset
        self._skip_damaged, self._stream_verdicts = skip_damaged, stream_verdicts
        self._forget()

    def _forget(self) -> None:
        """Drop everything that was read, so that the next read starts at the first line."""
        self.damaged: list[Damaged] = []
        self._queue = Queue(self._subset)
        self._dismissals: dict[str, Dismissal] = {}
        self._resubmissions: dict[str, int] = {}  # fingerprint -> offset of the retry's outcome
        self._audit: list[AuditEntry] = []
        self._last_line: tuple[int, bytes | None] | None = None

    def queue(self) -> Queue:
        with self._locked() as file:
            self._catch_up(file)
        return self._queue

    def load(self, members: Sequence[Member], take: Take) -> None:
        for batch in _batches(iter(members)):
            with self._locked() as file:
                records = list(self._records(file, batch))
            for outcome in records:
                take(outcome)

    def decision(self, failed: Outcome) -> Decision | None:
        key = fingerprint(failed.input)
        if key in self._dismissals:
            return Decision.to_dismiss(self._dismissals[key])
        if key not in self._resubmissions:
            return None
        with self._locked() as file:
            verdict = read_outcome(file.line_at(self._resubmissions[key]) or b"", self.name)
        if isinstance(verdict, Damaged):
            return None
        return Decision.to_resubmit(failed, verdict.input, verdict.time)

    def resubmit(
        self,
        members: Sequence[Member],
        build: Callable[[Outcome], Submission],
        on_verdict: Take,
        on_sent: Take | None = None,
    ) -> Settled:
        flow, settled, written = self._flow, Settled(), list[Member]()
        assert flow is not None

        def submissions(failures: Iterable[Outcome]) -> Iterator[Submission]:
            for failed in failures:
                if why := obstacle(failed):
                    self._warn(f"{failed.id}: left out, as {why}")
                    settled.left_out += 1
                elif failed.type and flow.type_of(failed.type) is None:
                    problem = f"{show(failed.id)} is of the type {failed.type}"
                    raise MicropatchError(f"{problem}; give that with --type")
                else:
                    yield build(failed)

        with self._locked(write=True) as file:
            still_open = self._open_among(file, members)
            settled.late = len(members) - len(still_open)
            failures = self._records(file, still_open)
            steps = (self._layout.admit(flow, each) for each in submissions(failures))
            verdicts = run_in_order(flow, steps, [], _CONCURRENT_MODEL_CALLS)
            for batch in _batches(verdicts, 1 if self._stream_verdicts else _BATCH):
                offsets = file.append([outcome_line(verdict) for verdict in batch])
                for verdict, offset in zip(batch, offsets, strict=True):
                    settled.count(verdict)
                    if self._stream_verdicts:
                        on_verdict(verdict)
                    else:
                        written.append(Member(fingerprint(verdict.input), verdict.id, offset))
        self.load(written, on_verdict)
        return settled

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled:
        with self._locked(write=True) as file:
            still_open = self._open_among(file, members)
            for batch in _batches(self._records(file, still_open)):
                file.append([dismissal_line(each, dismissed(each, by, note)) for each in batch])
        return Settled(dismissed=len(still_open), late=len(members) - len(still_open))

    def dismissals(self, take: Callable[[Dismissal], None]) -> None:
        self.queue()
        for dismissal in self._dismissals.values():
            take(dismissal)

    def accepted(self, take: Take) -> None:
        damaged = []
        with self._locked() as file:
            for _, number, line in file.lines():
                entry = read_entry(line, f"{self.name}:{number}")
                if isinstance(entry, Damaged):
                    damaged.append(_unless_newer(entry))
                elif isinstance(entry, Outcome) and entry.accepted:
                    take(entry)
        self.damaged += [each for each in damaged if each not in self.damaged]

    def audit_entries(self, take: Callable[[AuditEntry], None]) -> None:
        self.queue()
        for entry in self._audit:
            take(entry)

    def add_audit_entries(self, entries: Sequence[AuditEntry]) -> None:
        with self._locked(write=True) as file:
            file.append([audit_line(entry) for entry in entries])

    @contextmanager
    def _locked(self, *, write: bool = False) -> Iterator[_LockedFile]:
        """Open and lock the file, waiting for any other writer. A crash releases the lock too."""
        try:
            import fcntl
        except ImportError:
            raise MicropatchError("--file needs file locks, as Linux and macOS have them") from None
        if not self._path.is_file():
            raise MicropatchError(
                f"{self.name} must be a regular file, since new outcomes are added to it"
            )
        with self._path.open("a+b" if write else "rb", buffering=1 << 16) as stream:
            kind = fcntl.LOCK_EX if write else fcntl.LOCK_SH
            try:
                fcntl.flock(stream, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                self._warn(f"waiting for a lock on {self.name}")
                fcntl.flock(stream, kind)
            yield _LockedFile(stream, self.name)

    def _catch_up(self, file: _LockedFile) -> None:
        """Read the lines that were added since the last call.

        If the last line that we read has changed, someone has edited the file, and we read all of
        it again. We also do so while it has a damaged line, which someone may have just fixed.
        """
        last, self._last_line = self._last_line, None  # after an error, reread the whole file
        resumed = last is not None and not self.damaged and file.line_at(last[0]) == last[1]
        if not resumed:
            self._forget()
            last = None
        lines = file.lines(last[0] if last else 0)
        for offset, number, line in islice(lines, int(resumed), None):
            entry, last = skim_entry(line, f"{self.name}:{number}"), (offset, line)
            if isinstance(entry, Outcome):
                self._queue.add(entry, offset)
                if link := entry.input.resubmission:
                    self._resubmissions[link.of] = offset
            elif isinstance(entry, Dismissal):
                self._queue.close(entry.of)
                self._dismissals[entry.of] = entry
            elif not isinstance(entry, Damaged):
                self._audit.append(entry)
            elif resumed:
                return self._catch_up(file)  # from the start, to learn the line's true number
            else:
                self.damaged.append(_unless_newer(entry))
                # The line may have been an accepted resubmission, so close any failure it names.
                for key in _LINK.findall(line or b""):
                    self._queue.close(key.decode())
        self._last_line = last

    def _open_among(self, file: _LockedFile, members: Sequence[Member]) -> list[Member]:
        self._catch_up(file)
        if self.damaged and not self._skip_damaged:
            raise FormatError(
                f"{self.damaged[0]}. It may have settled one of these records, so nothing was "
                "done; fix or delete that line"
            )
        return self._queue.still_open(members)

    def _records(self, file: _LockedFile, members: Iterable[Member]) -> Iterator[Outcome]:
        for member in members:
            found = read_outcome(file.line_at(member.place) or b"", self.name)
            if isinstance(found, Damaged) or fingerprint(found.input) != member.key:
                self._last_line = None
                raise NotOpen(f"{self.name} was rewritten meanwhile")
            yield found


def _unless_newer(damaged: Damaged) -> Damaged:
    """Raise VersionError if a newer release wrote the line, which may have closed a failure."""
    if damaged.newer:
        raise VersionError(str(damaged))
    return damaged


def _batches(items: Iterator[T], size: int = _BATCH) -> Iterator[list[T]]:
    return iter(lambda: list(islice(items, size)), [])
