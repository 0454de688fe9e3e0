"""A lane reads one partition's records, hands them to a Faust agent, and commits the results.

A lane runs two tasks that share a queue of jobs, called its window. One task reads records and adds
jobs at the back. The other commits the finished jobs at the front, so results are committed in
input order even if model calls finish out of order. Reading pauses while the window is full, which
is the worker's backpressure.

Errors all have the same remedy. The lane drops everything that is uncommitted, claims the partition
again, and continues from the committed offset.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from ....schemas.case import Stage
from ...topology import MODEL_STAGES, WRITTEN
from ..client.cluster import Cluster
from ..client.connection import close, raise_if_final
from ..client.headers import Record
from ..client.internals.batches import salvage
from ..client.internals.clients import FETCH_WAIT_SECONDS, new_consumer
from ..client.topics import TopicLimits, read_limits
from .job import Job, JobContext, weight
from .monitor import log, safe_description
from .offsets import TopicWatcher
from .outbox import Outbox
from .transaction import PartitionClaim, assign_partitions

WORKER_BYTES = 32 * 1024 * 1024
"""How many bytes of uncommitted records a worker may hold, over all of its partitions."""
MAX_LANE_BYTES = 2 * 1024 * 1024
MIN_LANE_BYTES = 64 * 1024

FETCH_BYTES = 1024 * 1024

OPEN_SECONDS = 30
RETRY_SECONDS = (1.0, 5.0)
"""The first and the longest pause before retrying a partition after an error. The first is at least
one heartbeat, so that a worker whose partition was reassigned finds out before claiming it again.
"""


class BufferLimits:
    """Divides a fixed memory budget among the `busy` partitions, however many there are."""

    def __init__(self) -> None:
        self.busy: set[object] = set()

    def window(self) -> int:
        """How many bytes of uncommitted records one partition may have before reading pauses."""
        return min(max(WORKER_BYTES // (len(self.busy) or 1), MIN_LANE_BYTES), MAX_LANE_BYTES)

    def read_size(self) -> int:
        """Bytes to read at once: half the limit, so that one half runs while the other commits."""
        return self.window() // 2


class PartitionReader:
    """Reads one partition's committed records, a limited amount at a time.

    It has its own consumer, outside any group, so a stalled partition delays no other. The consumer
    prefetches only once, so not calling `take` pauses the partition. `read_size` returns the most
    bytes to take at once. `position` is the offset after the last record taken.
    """

    def __init__(
        self, cluster: Cluster, partition: TopicPartition, read_size: Callable[[], int]
    ) -> None:
        self._read_size = read_size
        self.position = 0
        self._partition = partition
        self._resumed = False
        self._consumer = new_consumer(
            cluster,
            # Raise if our offset is out of range. A silent reset would skip or repeat records.
            auto_offset_reset="none",
            max_partition_fetch_bytes=FETCH_BYTES,
            fetch_max_wait_ms=FETCH_WAIT_SECONDS * 1000,  # the broker answers sooner if it can
            consumer_timeout_ms=5000,
        )

    async def open(self, committed: int | None) -> None:
        self._consumer.assign([self._partition])
        await self._consumer.start()
        self._resumed = committed is not None
        self._seek(committed or 0)

    async def close(self) -> None:
        await close(self._consumer.stop())

    async def take(self) -> tuple[list[Record], int]:
        """Return the next records and their size in memory. Wait at most a second for any."""
        try:
            return await self._take()
        except errors.OffsetOutOfRangeError:
            await self._skip_expired()
            return [], 0
        except (UnicodeDecodeError, errors.CorruptRecordException):
            # A header name is not UTF-8. aiokafka's compiled decoder raises the first error for
            # that, and its Python decoder the second.
            records, end = await salvage(
                self._consumer, self._partition, self.position, self._read_size()
            )
            self._seek(end)
            return records, sum(map(weight, records))

    async def _take(self) -> tuple[list[Record], int]:
        records: list[Record] = []
        size, count = 0, 1
        # Take a few records at a time, as a compressed fetch can expand to many times its size.
        while True:
            wait = 0 if records else 1000
            fetched = await self._consumer.getmany(timeout_ms=wait, max_records=count)
            if not fetched:
                break
            records += fetched[self._partition]
            weights = [*map(weight, fetched[self._partition])]
            size += sum(weights)
            if (left := self._read_size() - size) <= 0:
                break
            count = min(left // max(weights) + 1, 4 * count, 64)
        self.position = await self._consumer.position(self._partition)
        return records, size

    async def _skip_expired(self) -> None:
        """Move to the oldest record that still exists. Log an error if unread ones were deleted."""
        first = (await self._consumer.beginning_offsets([self._partition]))[self._partition]
        if first <= self.position:
            raise errors.OffsetOutOfRangeError(f"offset {self.position} is past the end")
        if self._resumed or self.position:
            topic, partition = self._partition
            where = {"topic": topic, "partition": partition}
            log("error", "records_expired", **where, first=self.position, last=first - 1)
        self._seek(first)

    def _seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)
        self.position = offset


@dataclass(frozen=True, slots=True)
class LaneContext:
    """What one topic's partitions share. `settled` is cleared while the group rebalances."""

    watcher: TopicWatcher
    cluster: Cluster
    admin: AIOKafkaAdminClient
    jobs: JobContext
    buffers: BufferLimits
    submit: Callable[[Job], Awaitable[None]]
    on_commit: Callable[[Outbox], None]
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def role(self) -> str:
        return self.jobs.role

    @property
    def stage(self) -> Stage:
        return self.jobs.stage


class Lane:
    """Processes one partition for as long as it is assigned to this worker."""

    def __init__(self, context: LaneContext, partition: TopicPartition) -> None:
        self.partition = partition
        self._context = context
        self._where = {"topic": partition.topic, "partition": partition.partition}
        self._reader: PartitionReader | None = None
        self._window: deque[Job] = deque()
        self._window_grew = asyncio.Event()
        self._window_shrank = asyncio.Event()
        self._committing = asyncio.Lock()

    @property
    def position(self) -> int | None:
        """The first offset that is not yet committed, or None until the partition is claimed."""
        if self._reader is None:
            return None
        return self._window[0].first if self._window else self._reader.position

    async def run(self) -> None:
        """Run until cancelled, retrying after errors. Raises ClusterError if no retry can help."""
        wait, longest = RETRY_SECONDS
        while True:
            await self._context.settled.wait()
            began = time.monotonic()
            try:
                await self._serve()
            except (Exception, asyncio.CancelledError) as error:
                raise_if_final(error)
                log("warning", "partition_restarting", **self._where, error=safe_description(error))
            if time.monotonic() - began > 2 * OPEN_SECONDS:
                wait = RETRY_SECONDS[0]
            await asyncio.sleep(wait * random.uniform(1, 1.5))
            wait = min(2 * wait, longest)

    async def finish_commit(self) -> None:
        """Wait for any open transaction to finish, and prevent another from starting."""
        await self._committing.acquire()

    async def _serve(self) -> None:
        """Claim the partition and process it until something fails, then drop uncommitted work."""
        context = self._context
        limits = await read_limits(context.admin, context.cluster, WRITTEN)
        room = min(limit.room for limit in limits.values())
        claim = PartitionClaim(
            context.cluster, context.cluster.group_of(context.role), self.partition, room
        )
        reader = PartitionReader(context.cluster, self.partition, context.buffers.read_size)
        tasks: list[asyncio.Task[None]] = []
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                if (committed := await claim.open(context.admin)) is None:
                    await context.watcher.check_new_partition(context.role)
                await reader.open(committed)
            self._reader = reader
            log("info", "partition_claimed", **self._where, offset=reader.position)
            loops = self._read_loop(reader, limits), self._commit_loop(claim)
            tasks += map(asyncio.create_task, loops)
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._reader = None
            context.buffers.busy.discard(self)
            for task in tasks:
                task.cancel()
            while self._window:
                self._window.pop().done.cancel()
            await asyncio.gather(claim.close(), reader.close(), *tasks, return_exceptions=True)

    async def _read_loop(self, reader: PartitionReader, limits: dict[str, TopicLimits]) -> None:
        while True:
            while sum(job.weight for job in self._window) >= self._context.buffers.window():
                self._window_shrank.clear()
                await self._window_shrank.wait()
            await self._submit_next(reader, limits)

    async def _submit_next(self, reader: PartitionReader, limits: dict[str, TopicLimits]) -> None:
        """Read the next records, queue them as jobs, and send each job to the stage's agent."""
        context = self._context
        records: Sequence[Record]
        records, size = await reader.take()
        end = reader.position

        def add(records: Sequence[Record], end: int, size: int) -> Job:
            self._window.append(Job(context.jobs, limits, records, end, size))
            context.buffers.busy.add(self)
            self._window_grew.set()
            return self._window[-1]

        if context.stage in MODEL_STAGES:
            # One job per record, so that model calls overlap and a finished record can be committed
            # without waiting for later ones.
            for job in [
                add([record], end if record is records[-1] else record.offset + 1, weight(record))
                for record in records
            ]:
                await context.submit(job)
            return
        # Each job has a fixed overhead on the event loop. So we wait for this one before reading
        # on: under load, records then gather into a few large jobs, not many tiny ones.
        while records:
            await context.submit(job := add(records, end, size))
            await job.done
            records, size = job.left, size - job.weight

    async def _commit_loop(self, claim: PartitionClaim) -> None:
        while True:
            while not self._window:
                self._context.buffers.busy.discard(self)
                self._window_grew.clear()
                await self._window_grew.wait()
            # No transaction is open during this wait, however long a model takes.
            await self._window[0].done
            async with self._committing:
                await self._commit_finished(claim)
            self._window_shrank.set()

    async def _commit_finished(self, claim: PartitionClaim) -> None:
        """Commit the finished jobs at the front of the queue, in one transaction.

        A committed offset covers every record before it, so we stop at the first unfinished job.
        """
        finished = list(takewhile(lambda job: job.done.done(), self._window))
        for job in finished:
            # This raises if the job failed, in which case it has no results to commit.
            job.done.result()
        outboxes = [outbox for job in finished for outbox in job.outboxes]
        messages = await assign_partitions(outboxes, self._context.cluster, claim)
        await self._context.watcher.check_topic(self._context.role)
        await claim.commit(messages, finished[-1].end)
        for _ in finished:
            self._window.popleft()
        for outbox in outboxes:
            self._context.on_commit(outbox)
