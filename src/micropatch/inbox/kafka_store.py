"""The inbox on Kafka.

A failure on the `failed` topic is open until it is listed in the ledger, a topic that records each
answer, redrive and dismissal. Resubmissions go to a third topic, and a worker repairs them.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import TypeVar

from ..schemas.errors import FormatError, VersionError
from ..schemas.outcome import Outcome
from ..schemas.review import AuditEntry, Dismissal
from ..schemas.submission import Submission
from ..streams.files import Damaged, read_outcome, skim_entry
from ..streams.kafka.client.cluster import Cluster, ClusterError
from ..streams.kafka.client.connection import run_quietly
from ..streams.kafka.client.headers import ID, Record, location
from ..streams.kafka.client.records import end_offsets, read
from ..streams.topology import FAILED, RECEIPTS
from .ledger import Ledger, audit_entry_in, decision_in, dismissal_in, entries, in_turn, key_of
from .resubmit import Decision, dismissed, fingerprint, obstacle
from .store import Member, Queue, Settled, Subset, Take, Warn

T = TypeVar("T")

_Write = Callable[[Ledger, Record, Outcome], str | None]
"""Queues the resubmission or dismissal of one failure. If it cannot, it returns the reason."""
_CACHE_BYTES = 2**24


class KafkaStore:
    """The `Store` for Kafka. `Member.place` packs a record's timestamp, partition and offset.

    `wait` is how many seconds `resubmit` waits for each next verdict; with 0 it does not wait.
    With `skip_newer`, a record from a newer release counts as damaged and does not stop the run.
    """

    def __init__(
        self,
        cluster: Cluster,
        warn: Warn,
        wait: float = 0,
        *,
        subset: Subset | None = None,
        skip_newer: bool = False,
    ) -> None:
        self.name = cluster.topic(FAILED)
        self.damaged: list[Damaged] = []
        self._cluster, self._warn, self._wait = cluster, warn, wait
        self._subset, self._skip_newer = subset, skip_newer
        self._queue = Queue(subset)
        self._entries: dict[str, Record] = {}  # the ledger, by key
        # For each partition, the offset at which the next read starts.
        self._next_failure: dict[int, int] = {}
        self._next_entry: dict[int, int] = {}
        self._cache: dict[int, Record] = {}

    def queue(self) -> Queue:
        async def catch_up() -> None:
            # Read the ledger (the list of closed failures) last, so that it is up to date for every
            # failure that we have read.
            await self._read_failures()
            await self._read_ledger()

        run_quietly(catch_up())
        return self._queue

    def load(self, members: Sequence[Member], take: Take) -> None:
        async def load_each() -> None:
            async with aclosing(self._records(members)) as records:
                async for _, failed in records:
                    take(failed)

        run_quietly(load_each())

    def decision(self, failed: Outcome) -> Decision | None:
        entry = self._entries.get(fingerprint(failed.input))
        return self._parse_entry(entry, decision_in) if entry else None

    def resubmit(
        self,
        members: Sequence[Member],
        build: Callable[[Outcome], Submission],
        on_verdict: Take,
        on_sent: Take | None = None,
    ) -> Settled:
        def write(ledger: Ledger, record: Record, failed: Outcome) -> str | None:
            return obstacle(failed) or ledger.resubmit(record, failed, build(failed))

        async def send() -> Settled:
            starts = await self._verdict_offsets()
            settled, sent = await self._close_each(members, write, on_sent)

            def count(verdict: Outcome) -> None:
                settled.count(verdict)
                on_verdict(verdict)

            if starts and sent:
                await self._await_verdicts(starts, sent, count)
            settled.pending = len(sent)
            return settled

        return run_quietly(send())

    def dismiss(self, members: Sequence[Member], by: str, note: str) -> Settled:
        def write(ledger: Ledger, record: Record, failed: Outcome) -> None:
            ledger.dismiss(failed.input, dismissed(failed, by, note))

        settled, closed = run_quietly(self._close_each(members, write, None))
        settled.dismissed = len(closed)
        return settled

    def dismissals(self, take: Callable[[Dismissal], None]) -> None:
        self._each_entry(dismissal_in, take)

    def accepted(self, take: Take) -> None:
        async def read_receipts() -> None:
            async with aclosing(read(self._cluster, RECEIPTS)) as records:
                async for record in records:
                    found = read_outcome(record.value or b"", location(record))
                    if isinstance(found, Damaged):
                        self._leave_out(found)
                    elif found.accepted:
                        take(found)

        run_quietly(read_receipts())

    def audit_entries(self, take: Callable[[AuditEntry], None]) -> None:
        self._each_entry(audit_entry_in, take)

    def add_audit_entries(self, entries: Sequence[AuditEntry]) -> None:
        async def write(ledger: Ledger) -> None:
            # When this is retried after an interruption, skip the entries already committed.
            for entry in entries[len(ledger.own) :]:
                ledger.add_audit_entry(entry)
                if ledger.full:
                    await ledger.commit()
            await ledger.commit()

        run_quietly(in_turn(self._cluster, write))

    async def _read_failures(self) -> None:
        subset = self._subset
        ids = {id.encode(errors="replace") for id in subset.ids} if subset else None
        since = subset.since if subset and not self._next_failure else None
        records = read(self._cluster, FAILED, start=since or dict(self._next_failure))
        async with aclosing(records):
            async for record in records:
                if not ids or dict(record.headers).get(ID) in ids:
                    found = skim_entry(record.value or b"", location(record))
                    if isinstance(found, Damaged):
                        self._leave_out(found)
                    elif isinstance(found, Outcome):
                        self._queue.add(found, _place(record))
                self._next_failure[record.partition] = record.offset + 1

    async def _read_ledger(self) -> None:
        async for record in entries(self._cluster, dict(self._next_entry)):
            self._queue.close(key_of(record))
            self._entries[key_of(record)] = record
            self._next_entry[record.partition] = record.offset + 1

    def _each_entry(self, parse: Callable[[Record], T | None], take: Callable[[T], None]) -> None:
        async def catch_up() -> None:
            # Fail here on a mistyped --prefix, which would otherwise look like having no entries.
            await end_offsets(self._cluster, FAILED)
            await self._read_ledger()

        run_quietly(catch_up())
        for record in self._entries.values():
            if found := self._parse_entry(record, parse):
                take(found)

    def _parse_entry(self, record: Record, parse: Callable[[Record], T | None]) -> T | None:
        try:
            return parse(record)
        except FormatError as error:
            damaged = Damaged(location(record), str(error), isinstance(error, VersionError))
            if damaged not in self.damaged:
                self._leave_out(damaged)
            return None

    def _leave_out(self, damaged: Damaged) -> None:
        if damaged.newer and not self._skip_newer:
            raise VersionError(str(damaged))
        self.damaged.append(damaged)

    async def _records(
        self, members: Sequence[Member]
    ) -> AsyncGenerator[tuple[Record, Outcome], None]:
        wanted = {member.place: member for member in members}
        async with aclosing(self._fetch(set(wanted))) as records:
            async for record in records:
                place, found = _place(record), read_outcome(record.value or b"", location(record))
                if isinstance(found, Outcome) and fingerprint(found.input) == wanted[place].key:
                    del wanted[place]
                    yield record, found
        for member in wanted.values():  # these have expired since we listed them
            self._queue.close(member.key)

    async def _fetch(self, places: set[int]) -> AsyncGenerator[Record, None]:
        """Yield the records at these places on `failed`.

        The records of the last fetch are cached, because an answer loads them twice: once to check
        them, and once to send them.
        """
        if places <= self._cache.keys():
            for record in [each for place, each in self._cache.items() if place in places]:
                yield record
            return
        start, room, self._cache = dict(self._next_failure), _CACHE_BYTES, {}
        for partition, offset in map(_partition_and_offset, places):
            start[partition] = min(start[partition], offset)
        async with aclosing(read(self._cluster, FAILED, start=start)) as records:
            async for record in records:
                if (place := _place(record)) in places:
                    places.remove(place)
                    if (room := room - len(record.value or b"")) > 0:
                        self._cache[place] = record
                    yield record
                    if not places:
                        return

    async def _close_each(
        self, members: Sequence[Member], write: _Write, on_committed: Take | None
    ) -> tuple[Settled, set[str]]:
        """Call `write` for each failure in `members` that is still open, and commit in batches.

        Returns counts of the failures that were skipped, and the fingerprints of those we closed.
        """
        warned: set[str] = set()  # so that a retry does not warn about a record twice

        async def turn(ledger: Ledger) -> tuple[Settled, set[str]]:
            still_open = [member for member in members if member.key not in ledger.taken]
            late, batch = len(members) - len(still_open) - len(ledger.own), list[Outcome]()

            async def commit() -> None:
                await ledger.commit()
                if on_committed:
                    for failed in batch:
                        on_committed(failed)
                batch.clear()

            async with aclosing(self._records(still_open)) as records:
                async for record, failed in records:
                    if not (why := write(ledger, record, failed)):
                        batch.append(failed)
                    elif location(record) not in warned:
                        warned.add(location(record))
                        self._warn(f"{failed.id}: left out, as {why}")
                    if ledger.full:
                        await commit()
            await commit()
            return Settled(late=late, left_out=len(members) - late - len(ledger.own)), ledger.own

        return await in_turn(self._cluster, turn)

    async def _verdict_offsets(self) -> dict[str, Mapping[int, int]]:
        """The offsets from which to watch each topic for verdicts. Empty if we will not wait."""
        if not self._wait:
            return {}
        try:
            return {
                RECEIPTS: await end_offsets(self._cluster, RECEIPTS),
                FAILED: self._next_failure,
            }
        except ClusterError as error:
            self._warn(f"the verdicts cannot be followed: {error}")
            return {}

    async def _await_verdicts(
        self, starts: Mapping[str, Mapping[int, int]], sent: set[str], take: Take
    ) -> None:
        """Follow the topics until each failure in `sent` has its verdict, or the wait times out.

        A fingerprint is removed from `sent` when its verdict comes.
        """
        loop = asyncio.get_running_loop()

        async def follow(name: str, timeout: asyncio.Timeout) -> None:
            records = read(self._cluster, name, start=starts[name], follow=True)
            async with aclosing(records):
                async for record in records:
                    if b'"resubmission"' not in (record.value or b""):
                        continue
                    found = read_outcome(record.value or b"", location(record))
                    link = found.input.resubmission if isinstance(found, Outcome) else None
                    if isinstance(found, Outcome) and link and link.of in sent:
                        sent.remove(link.of)
                        take(found)
                        if not sent or timeout.expired():
                            return
                        timeout.reschedule(loop.time() + self._wait)

        followers: list[asyncio.Task[None]] = []
        try:
            async with asyncio.timeout(self._wait) as timeout:
                followers += [asyncio.create_task(follow(name, timeout)) for name in starts]
                done, _ = await asyncio.wait(followers, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
        except TimeoutError:
            pass
        except ClusterError as error:
            self._warn(f"the verdicts cannot be followed: {error}")
        finally:
            for follower in followers:
                follower.cancel()
            await asyncio.gather(*followers, return_exceptions=True)


def _place(record: Record) -> int:
    """Pack a record's position into one integer, which takes little memory and sorts by time."""
    return (max(record.timestamp, 0) << 32 | record.partition) << 64 | record.offset


def _partition_and_offset(place: int) -> tuple[int, int]:
    return (place >> 64) % 2**32, place % 2**64
