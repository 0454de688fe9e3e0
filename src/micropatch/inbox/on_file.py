"""The inbox on a file of outcomes. The repairs run in this process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ..router.flow import Flow
from ..schemas.dismissal import Dismissal
from ..schemas.errors import FormatError, MicropatchError, VersionError
from ..schemas.outcome import Outcome
from ..schemas.submission import Submission
from ..streams.files.outcomes import (
    Damaged,
    dismissal_line,
    outcome_line,
    read_entry,
    read_outcome,
    skim_entry,
)
from ..streams.runner import run_in_order
from .outcome_file import OutcomeFile, links_in, locked
from .queue import Member, NotOpen, Queue
from .resubmit import dismissed, fingerprint
from .store import Settled, Take, Tell

T = TypeVar("T")

_BATCH = 200
"""How many lines go to the disk at once."""
_CONCURRENCY = 4


class FileStore:
    """A member's place is its offset. `flow` is needed only for answers.

    Nothing is handed over under the lock, or one person's pager would hold up everyone else.
    """

    def __init__(self, path: Path, flow: Flow | None, tell: Tell) -> None:
        self.name = str(path)
        self.damaged: list[Damaged] = []
        self._path, self._flow, self._tell = path, flow, tell
        self._queue = Queue()
        self._last: tuple[int, bytes | None] | None = None

    def queue(self) -> Queue:
        with self._locked() as file:
            return self._read_on(file)

    def load(self, members: Sequence[Member], take: Take) -> None:
        for batch in _batches(iter(members)):
            with self._locked() as file:
                records = list(self._records(file, batch))
            for outcome in records:
                take(outcome)

    def answer(
        self, members: Sequence[Member], resubmit: Callable[[Outcome], Submission], take: Take
    ) -> Settled:
        flow = self._flow
        assert flow is not None

        def admissible(failed: Outcome) -> Submission:
            if flow.type_of(failed.type) is None:  # a group has one type, so this is the first
                raise MicropatchError(f"these are of the type {failed.type}; give that with --type")
            return resubmit(failed)

        written: list[Member] = []
        with self._locked(write=True) as file:
            due = self._due(file, members)
            settled = Settled(late=len(members) - len(due))
            steps = (flow.admit(admissible(failed)) for failed in self._records(file, due))
            for verdicts in _batches(run_in_order(flow, steps, [], _CONCURRENCY)):
                offsets = file.extend([outcome_line(verdict) for verdict in verdicts])
                for verdict, offset in zip(verdicts, offsets, strict=True):
                    settled.count(verdict)
                    written.append(Member(fingerprint(verdict.input), verdict.id, offset))
        self.load(written, take)
        return settled

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled:
        with self._locked(write=True) as file:
            due = self._due(file, members)
            for batch in _batches(self._records(file, due)):
                file.extend([dismissal_line(each, dismissed(each, by, note)) for each in batch])
        return Settled(dismissed=len(due), late=len(members) - len(due))

    def accepted(self, take: Take) -> None:
        for entry in self._entries():
            if isinstance(entry, Outcome) and entry.accepted:
                take(entry)

    def dismissals(self, take: Callable[[Dismissal], None]) -> None:
        for dismissal in [each for each in self._entries() if isinstance(each, Dismissal)]:
            take(dismissal)

    def _locked(self, *, write: bool = False) -> AbstractContextManager[OutcomeFile]:
        return locked(
            self._path,
            write=write,
            waiting=lambda: self._tell(f"waiting for a lock on {self.name}"),
        )

    def _read_on(self, file: OutcomeFile) -> Queue:
        """From where the last reading ended, if the file has only grown since."""
        last, self._last = self._last, None
        resumed = last is not None and not self.damaged and file.line_at(last[0]) == last[1]
        if not resumed:
            self._queue, self.damaged, last = Queue(), [], None
        lines = file.lines(last[0] if last else 0)
        for offset, number, line in islice(lines, int(resumed), None):
            entry, last = skim_entry(line, f"{self.name}:{number}"), (offset, line)
            if isinstance(entry, Outcome):
                self._queue.add(entry, offset)
            elif isinstance(entry, Dismissal):
                self._queue.close(entry.of)
            elif not isinstance(entry, Damaged):
                continue
            elif resumed:
                return self._read_on(file)  # from the start, for the line's true number
            else:
                self._leave_out(entry)
                for key in links_in(line):
                    self._queue.close(key)
        self._last = last
        return self._queue

    def _leave_out(self, damaged: Damaged) -> None:
        if damaged.newer:
            raise VersionError(str(damaged))
        self.damaged.append(damaged)

    def _due(self, file: OutcomeFile, members: Sequence[Member]) -> list[Member]:
        due = self._read_on(file).still_open(members)
        if self.damaged:
            raise FormatError(
                f"{self.damaged[0]}. It may have settled one of these records, so nothing was "
                "done; fix or delete that line"
            )
        return due

    def _records(self, file: OutcomeFile, members: Iterable[Member]) -> Iterator[Outcome]:
        for member in members:
            found = read_outcome(file.line_at(member.place) or b"", self.name)
            if isinstance(found, Damaged) or fingerprint(found.input) != member.key:
                self._last = None
                raise NotOpen(f"{self.name} was rewritten meanwhile")
            yield found

    def _entries(self) -> Iterator[Outcome | Dismissal]:
        self.damaged, self._last = [], None
        with self._locked() as file:
            for _, number, line in file.lines():
                entry = read_entry(line, f"{self.name}:{number}")
                if isinstance(entry, Damaged):
                    self._leave_out(entry)
                elif isinstance(entry, Outcome | Dismissal):
                    yield entry


def _batches(items: Iterator[T]) -> Iterator[list[T]]:
    return iter(lambda: list(islice(items, _BATCH)), [])
