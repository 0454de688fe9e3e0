"""The inbox on Kafka: `failed`, less what the ledger lists. A worker gives the verdicts."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence

from ..schemas.dismissal import Dismissal
from ..schemas.errors import FormatError, VersionError
from ..schemas.outcome import Outcome
from ..schemas.submission import Submission
from ..streams.files.outcomes import Damaged, read_outcome, skim_entry
from ..streams.kafka.client.cluster import Cluster, ClusterError
from ..streams.kafka.client.headers import Record, location
from ..streams.kafka.client.lifetime import run_quietly
from ..streams.kafka.client.reader import ends, read
from ..streams.topology import FAILED, RECEIPTS
from .ledger import Ledger, dismissal_in, entries, in_turn, key_of
from .queue import Member, Queue
from .resubmit import dismissed, fingerprint
from .store import Settled, Take, Tell

_Write = Callable[[Ledger, Record, Outcome], str | None]
"""Queues one record's settlement, or says why it cannot."""
_KEPT_BYTES = 2**24


class KafkaStore:
    """`patience` is how many seconds an answer waits for each next verdict."""

    def __init__(self, cluster: Cluster, patience: float, tell: Tell) -> None:
        self.name = cluster.topic(FAILED)
        self.damaged: list[Damaged] = []
        self._cluster, self._patience, self._tell = cluster, patience, tell
        self._queue = Queue()
        self._next_failure: dict[int, int] = {}
        self._next_entry: dict[int, int] = {}
        self._kept: dict[int, Record] = {}

    def queue(self) -> Queue:
        run_quietly(self._read_on())
        return self._queue

    def load(self, members: Sequence[Member], take: Take) -> None:
        async def hand_over() -> None:
            async with contextlib.aclosing(self._records(members)) as records:
                async for _, failed in records:
                    take(failed)

        run_quietly(hand_over())

    def answer(
        self, members: Sequence[Member], resubmit: Callable[[Outcome], Submission], take: Take
    ) -> Settled:
        def write(ledger: Ledger, record: Record, failed: Outcome) -> str | None:
            return ledger.queue(record, resubmit(failed))

        async def send() -> Settled:
            starts = await self._verdict_topics()
            settled, sent = await self._settle(members, write)

            def told(verdict: Outcome) -> None:
                settled.count(verdict)
                take(verdict)

            if starts and sent:
                await self._await_verdicts(starts, sent, told)
            settled.pending = len(sent)
            return settled

        return run_quietly(send())

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled:
        def write(ledger: Ledger, record: Record, failed: Outcome) -> None:
            ledger.dismiss(failed.input, dismissed(failed, by, note))

        settled, closed = run_quietly(self._settle(members, write))
        settled.dismissed = len(closed)
        return settled

    def accepted(self, take: Take) -> None:
        async def hand_over() -> None:
            async with contextlib.aclosing(read(self._cluster, RECEIPTS)) as records:
                async for record in records:
                    found = read_outcome(record.value or b"", location(record))
                    if isinstance(found, Damaged):
                        self._leave_out(found)
                    elif found.accepted:
                        take(found)

        run_quietly(hand_over())

    def dismissals(self, take: Callable[[Dismissal], None]) -> None:
        async def hand_over() -> None:
            await ends(self._cluster, FAILED)  # or a wrong prefix would look like no dismissals
            async with contextlib.aclosing(entries(self._cluster)) as records:
                async for record in records:
                    try:
                        if dismissal := dismissal_in(record):
                            take(dismissal)
                    except FormatError as error:
                        newer = isinstance(error, VersionError)
                        self._leave_out(Damaged(location(record), str(error), newer))

        run_quietly(hand_over())

    async def _read_on(self) -> None:
        failures = read(self._cluster, FAILED, start=dict(self._next_failure))
        async with contextlib.aclosing(failures):
            async for record in failures:
                found = skim_entry(record.value or b"", location(record))
                if isinstance(found, Damaged):
                    self._leave_out(found)
                elif isinstance(found, Outcome):
                    self._queue.add(found, _place(record))
                self._next_failure[record.partition] = record.offset + 1
        async for record in entries(self._cluster, dict(self._next_entry)):
            self._queue.close(key_of(record))
            self._next_entry[record.partition] = record.offset + 1

    def _leave_out(self, damaged: Damaged) -> None:
        if damaged.newer:
            raise VersionError(str(damaged))
        self.damaged.append(damaged)

    async def _records(
        self, members: Sequence[Member]
    ) -> AsyncGenerator[tuple[Record, Outcome], None]:
        wanted = {member.place: member for member in members}
        async with contextlib.aclosing(self._at(set(wanted))) as records:
            async for record in records:
                place, found = _place(record), read_outcome(record.value or b"", location(record))
                if isinstance(found, Outcome) and fingerprint(found.input) == wanted[place].key:
                    del wanted[place]
                    yield record, found
        for member in wanted.values():  # retention took these since they were listed
            self._queue.close(member.key)

    async def _at(self, places: set[int]) -> AsyncGenerator[Record, None]:
        """The last that were read are kept, since an answer checks its records and then sends."""
        if places <= self._kept.keys():
            for record in [each for place, each in self._kept.items() if place in places]:
                yield record
            return
        start, room, self._kept = dict(self._next_failure), _KEPT_BYTES, {}
        for partition, offset in map(_where, places):
            start[partition] = min(start[partition], offset)
        async with contextlib.aclosing(read(self._cluster, FAILED, start=start)) as records:
            async for record in records:
                if (place := _place(record)) in places:
                    places.remove(place)
                    if (room := room - len(record.value or b"")) > 0:
                        self._kept[place] = record
                    yield record
                    if not places:
                        return

    async def _settle(self, members: Sequence[Member], write: _Write) -> tuple[Settled, set[str]]:
        """Also returns the fingerprints that this run has closed."""

        async def turn(ledger: Ledger) -> tuple[Settled, set[str]]:
            due = [member for member in members if member.key not in ledger.taken]
            late = len(members) - len(due) - len(ledger.own)
            async with contextlib.aclosing(self._records(due)) as records:
                async for record, failed in records:
                    if why := write(ledger, record, failed):
                        self._tell(f"{failed.id}: left out, as {why}")
                    if ledger.full:
                        await ledger.commit()
            await ledger.commit()
            return Settled(late=late, left=len(members) - late - len(ledger.own)), ledger.own

        return await in_turn(self._cluster, turn)

    async def _verdict_topics(self) -> dict[str, Mapping[int, int]]:
        """Where the verdicts will come, or nothing if they are not to be awaited."""
        if not self._patience:
            return {}
        try:
            return {RECEIPTS: await ends(self._cluster, RECEIPTS), FAILED: self._next_failure}
        except ClusterError as error:
            self._tell(f"the verdicts cannot be followed: {error}")
            return {}

    async def _await_verdicts(
        self, starts: Mapping[str, Mapping[int, int]], sent: set[str], take: Take
    ) -> None:
        """Takes from `sent` each that gets its verdict."""
        loop = asyncio.get_running_loop()

        async def follow(name: str, limit: asyncio.Timeout) -> None:
            records = read(self._cluster, name, start=starts[name], follow=True)
            async with contextlib.aclosing(records):
                async for record in records:
                    if b'"resubmission"' not in (record.value or b""):
                        continue
                    found = read_outcome(record.value or b"", location(record))
                    link = found.input.resubmission if isinstance(found, Outcome) else None
                    if isinstance(found, Outcome) and link and link.of in sent:
                        sent.remove(link.of)
                        take(found)
                        if not sent or limit.expired():
                            return
                        limit.reschedule(loop.time() + self._patience)

        followers: list[asyncio.Task[None]] = []
        try:
            async with asyncio.timeout(self._patience) as limit:
                followers += [asyncio.create_task(follow(name, limit)) for name in starts]
                done, _ = await asyncio.wait(followers, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
        except TimeoutError:
            pass
        except ClusterError as error:
            self._tell(f"the verdicts cannot be followed: {error}")
        finally:
            for follower in followers:
                follower.cancel()
            await asyncio.gather(*followers, return_exceptions=True)


def _place(record: Record) -> int:
    """One number, for memory's sake, that sorts by time across the partitions."""
    return (max(record.timestamp, 0) << 32 | record.partition) << 64 | record.offset


def _where(place: int) -> tuple[int, int]:
    return (place >> 64) % 2**32, place % 2**64
