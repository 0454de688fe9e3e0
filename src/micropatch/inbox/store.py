"""The interface between the inbox and the place where the failures are stored.

Records are passed to a callback, `take`, and not returned. There may be more of them than fit in
memory, and the Kafka store reads them inside an event loop of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from ..schemas.outcome import Outcome
from ..schemas.review import AuditEntry, Dismissal
from ..schemas.submission import Submission
from ..streams.files import Damaged
from .queue import Member, Queue
from .resubmit import Decision, fingerprint, kept_answer

Take: TypeAlias = Callable[[Outcome], None]
Warn: TypeAlias = Callable[[object], None]


@dataclass(slots=True)
class Settled:
    """Counts of what happened to the failures that a person chose."""

    accepted: int = 0
    saved: int = 0
    """The answer was applied, but the contract has another fault, so it is open again."""
    failed: int = 0
    dismissed: int = 0
    pending: int = 0
    """Sent to a Kafka worker, whose verdict had not come when we stopped waiting."""
    late: int = 0
    """Someone else had closed the failure first."""
    left_out: int = 0
    """The failure could not be sent, and the store has printed a warning that says why."""

    def count(self, verdict: Outcome) -> None:
        if verdict.accepted:
            self.accepted += 1
        elif kept_answer(verdict):
            self.saved += 1
        else:
            self.failed += 1

    @property
    def resubmitted(self) -> int:
        return self.accepted + self.saved + self.failed + self.pending


class Store(Protocol):
    """A file of outcomes, or the Kafka topics. It takes one call at a time.

    `name` is the file or topic, for messages. `damaged` lists the records that could not be read.
    Any method raises VersionError if it meets a record that a newer release wrote.

    `resubmit` and `dismiss` must first get the sole right to write, and then check again which
    members are open. That is what keeps two people from closing the same failure.
    """

    name: str
    damaged: list[Damaged]

    def queue(self) -> Queue:
        """Read whatever has been stored since the last call, and return the updated queue."""

    def load(self, members: Sequence[Member], take: Take) -> None:
        """Call `take` with each member's record, in any order. Expired records are skipped."""

    def decision(self, failed: Outcome) -> Decision | None:
        """Say how a failure was closed, as far as the last call of `queue` has seen."""

    def resubmit(
        self,
        members: Sequence[Member],
        build: Callable[[Outcome], Submission],
        on_verdict: Take,
        on_sent: Take | None = None,
    ) -> Settled:
        """Close each member with the submission that `build` makes of its record.

        `on_verdict` gets each new outcome once it is stored. A store that leaves the verdict to a
        worker also calls `on_sent` with each failure whose resubmission it has committed.
        """

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled: ...

    def dismissals(self, take: Callable[[Dismissal], None]) -> None: ...

    def accepted(self, take: Take) -> None:
        """Call `take` with every accepted outcome that has repairs, and perhaps with others."""

    def audit_entries(self, take: Callable[[AuditEntry], None]) -> None:
        """Call `take` with every stored draw and mark, the oldest first."""

    def add_audit_entries(self, entries: Sequence[AuditEntry]) -> None: ...


def load_in_order(store: Store, members: Sequence[Member]) -> list[tuple[Member, Outcome]]:
    """Each member with its record, leaving out any that has expired."""
    found: dict[str, Outcome] = {}
    store.load(members, lambda failed: found.update({fingerprint(failed.input): failed}))
    return [(member, found[member.key]) for member in members if member.key in found]
