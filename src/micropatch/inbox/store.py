"""What the inbox needs of the place where the failures are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from ..schemas.dismissal import Dismissal
from ..schemas.outcome import Outcome
from ..schemas.submission import Submission
from ..streams.files.outcomes import Damaged
from .queue import Member, Queue

Take: TypeAlias = Callable[[Outcome], None]
Tell: TypeAlias = Callable[[object], None]


@dataclass(slots=True)
class Settled:
    """What became of the members that a person chose.

    `late` had been settled by someone else, `pending` have no verdict yet, and `left` could not
    be sent, for a reason that the store has told.
    """

    accepted: int = 0
    failed: int = 0
    dismissed: int = 0
    pending: int = 0
    late: int = 0
    left: int = 0

    def count(self, verdict: Outcome) -> None:
        self.accepted += verdict.accepted
        self.failed += not verdict.accepted

    @property
    def changed(self) -> bool:
        return bool(self.accepted or self.failed or self.dismissed or self.pending)


class Store(Protocol):
    """`damaged` has the records that the last reading had to leave out.

    `answer` and `dismiss` must look again, with the sole right to write, at what is still open.
    """

    name: str
    damaged: list[Damaged]

    def queue(self) -> Queue:
        """As it stands now. Raises VersionError for a record of a newer format."""

    def load(self, members: Sequence[Member], take: Take) -> None:
        """Hand over the record of each, unless it has gone."""

    def answer(
        self, members: Sequence[Member], resubmit: Callable[[Outcome], Submission], take: Take
    ) -> Settled:
        """`take` gets each verdict, once that is stored."""

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled: ...

    def accepted(self, take: Take) -> None:
        """Hand over at least every accepted outcome that has repairs."""

    def dismissals(self, take: Callable[[Dismissal], None]) -> None: ...
