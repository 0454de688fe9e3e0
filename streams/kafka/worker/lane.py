"""One partition of one stage: read it, hand it to the stage's agent, and commit what is done."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from ....schemas.case import Stage
from ...topology import MODEL_STAGES, WRITTEN
from ..client.cluster import Cluster
from ..client.connection import raise_if_final
from ..client.topics import Limit, read_limits
from .job import Job
from .logs import log, name_of
from .outbox import Outbox
from .placement import place
from .source import Source, weight
from .transaction import Claim
from .work import Work

WINDOW_BYTES = 2 * 1024 * 1024
"""Reading pauses while this much is read and not yet committed."""
OPEN_SECONDS = 30
RETRY_SECONDS = (1.0, 5.0)
"""At least a heartbeat, so that a worker that was fenced learns why before it claims again."""


@dataclass(frozen=True, slots=True)
class Post:
    """What all the lanes of one stage share. `settled` is clear while its group rebalances."""

    cluster: Cluster
    admin: AIOKafkaAdminClient
    work: Work
    submit: Callable[[Job], Awaitable[None]]
    settled: asyncio.Event
    on_commit: Callable[[Outbox], None]

    @property
    def stage(self) -> Stage:
        return self.work.stage


class Lane:
    """Every error has one remedy: drop all that is uncommitted, and claim the partition afresh."""

    def __init__(self, post: Post, partition: TopicPartition) -> None:
        self.partition = partition
        self._post = post
        self._where = {"topic": partition.topic, "partition": partition.partition}
        self._source: Source | None = None
        self._window: deque[Job] = deque()
        self._added = asyncio.Event()
        self._freed = asyncio.Event()
        self._committing = asyncio.Lock()

    @property
    def position(self) -> int | None:
        """The first offset that is not yet dealt with, or None while the lane is not open."""
        if self._source is None:
            return None
        return self._window[0].first if self._window else self._source.position

    async def run(self) -> None:
        """Until cancelled. Raises ClusterError for what another try cannot mend."""
        wait, longest = RETRY_SECONDS
        while True:
            await self._post.settled.wait()
            began = time.monotonic()
            try:
                await self._serve()
            except (Exception, asyncio.CancelledError) as error:
                raise_if_final(error)
                log("warning", "partition_restarting", **self._where, error=name_of(error))
            if time.monotonic() - began > 2 * OPEN_SECONDS:
                wait = RETRY_SECONDS[0]
            await asyncio.sleep(wait * random.uniform(1, 1.5))
            wait = min(2 * wait, longest)

    async def finish_commit(self) -> None:
        """Wait for the open transaction, if there is one, and start no other."""
        await self._committing.acquire()

    async def _serve(self) -> None:
        post = self._post
        limits = await read_limits(post.admin, post.cluster, WRITTEN)
        room = min(limit.room for limit in limits.values())
        claim = Claim(post.cluster, post.cluster.group(post.stage), self.partition, room)
        source = Source(post.cluster, self.partition)
        tasks: list[asyncio.Task[None]] = []
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                await source.open(await claim.open(post.admin))
            self._source = source
            log("info", "partition_claimed", **self._where, offset=source.position)
            halves = self._feed(source, limits), self._commit(claim, limits)
            tasks += map(asyncio.create_task, halves)
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._source = None
            for task in tasks:
                task.cancel()
            while self._window:
                self._window.pop().done.cancel()
            await asyncio.gather(claim.close(), source.close(), *tasks, return_exceptions=True)

    async def _feed(self, source: Source, limits: dict[str, Limit]) -> None:
        work = self._post.work
        while True:
            await self._await_room()
            records, size = await source.take()
            if not records:
                continue
            if work.stage in MODEL_STAGES:
                # A job each, so that calls overlap and a finished one need not wait for later ones.
                parts = [([record], record.offset + 1, weight(record)) for record in records]
                parts[-1] = (parts[-1][0], source.position, parts[-1][2])
            else:
                parts = [(records, source.position, size)]
            jobs = [Job(work, *part, self._outbox(limits)) for part in parts]
            del records, parts  # the jobs let go of them when they are done
            self._window += jobs
            self._added.set()
            for job in jobs:
                await self._post.submit(job)
            if work.stage not in MODEL_STAGES:
                # A job costs turns of the event loop whatever its size. So a busy worker lets
                # records gather into one job, where a queue of tiny ones would only grow.
                await asyncio.wait([job.done for job in jobs])

    def _outbox(self, limits: dict[str, Limit]) -> Outbox:
        return Outbox(limits, self.partition.partition, self._post.cluster)

    async def _await_room(self) -> None:
        while sum(job.weight for job in self._window) >= WINDOW_BYTES:
            self._freed.clear()
            await self._freed.wait()

    async def _commit(self, claim: Claim, limits: dict[str, Limit]) -> None:
        while True:
            while not self._window:
                self._added.clear()
                await self._added.wait()
            # No transaction is open during this wait, however long a model takes.
            await self._window[0].done
            async with self._committing:
                await self._commit_finished(claim, await self._finished(limits))
            self._freed.set()

    async def _finished(self, limits: dict[str, Limit]) -> list[Job]:
        """An offset stands for all before it, so only the finished front of the window can go."""
        finished = []
        for job in self._window:
            if not job.done.done():
                break
            finished.append(job)
            if job.left:
                outbox = self._outbox(limits)
                rest = Job(self._post.work, job.left, job.end, sum(map(weight, job.left)), outbox)
                job.end = rest.first
                self._window.insert(len(finished), rest)
                await self._post.submit(rest)
                break
        return finished

    async def _commit_finished(self, claim: Claim, finished: list[Job]) -> None:
        messages = await place([job.outbox for job in finished], self._post.cluster, claim)
        await claim.commit(messages, finished[-1].end)
        for job in finished:
            self._window.popleft()
            self._post.on_commit(job.outbox)
