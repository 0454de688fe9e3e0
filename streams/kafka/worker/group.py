"""Membership of the consumer groups, which decides which partitions this worker processes."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from ...topology import READERS
from ..client.cluster import Cluster, ClusterError
from ..client.connection import close, raise_if_final
from ..client.internals.clients import new_consumer
from ..client.internals.requests import group_members
from .lane import Lane, LaneContext
from .monitor import log, safe_description

SESSION_SECONDS = 10
"""How long a worker that has stopped sending heartbeats keeps its partitions."""
FINISH_SECONDS = 3
"""When we give up a partition, how long its open transaction gets to finish."""

CONFLICT_CHECK_SECONDS = 3
CONFLICT_WAIT_SECONDS = SESSION_SECONDS + 2
"""How long to wait for a worker with our prefix but other topics to leave the consumer group. It
may already be dead, since a killed worker stays listed for SESSION_SECONDS.
"""


class GroupMember:
    """Joins one topic's consumer group, and runs a `Lane` to process each assigned partition.

    The group's consumer reads no records. The lanes have their own consumers and keep running
    during a rebalance, so a partition that stays with this worker loses no time and no model calls.
    """

    def __init__(self, context: LaneContext) -> None:
        self.stage = context.stage
        self._context = context
        self._topic = context.cluster.topic(context.role)
        self._lanes: dict[TopicPartition, tuple[Lane, asyncio.Task[None]]] = {}
        self._consumer: AIOKafkaConsumer | None = None
        self._assigned: set[TopicPartition] = set()
        self._reassigned = asyncio.Event()

    @property
    def ready(self) -> bool:
        """Whether the consumer group is stable and every assigned partition is being read."""
        lanes = [lane for lane, _ in self._lanes.values()]
        return (
            self._context.settled.is_set()
            and self._lanes.keys() == self._assigned
            and all(lane.position is not None for lane in lanes)
        )

    async def lag(self) -> dict[TopicPartition, int]:
        """For each partition that is being read, how many offsets remain to be committed."""
        if self._consumer is None:
            return {}
        ends = await self._consumer.end_offsets(list(self._lanes))
        return {
            partition: max(0, ends[partition] - lane.position)
            for partition, (lane, _) in self._lanes.items()
            if partition in ends and lane.position is not None
        }

    async def run(self) -> None:
        """Run until cancelled, then stop reading and leave the group. Raises ClusterError."""
        membership = asyncio.create_task(self._stay_in_group())
        try:
            while True:
                change = asyncio.create_task(self._reassigned.wait())
                watched = [membership, change, *(task for _, task in self._lanes.values())]
                try:
                    done, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    change.cancel()
                for task in done:
                    task.result()
                self._reassigned.clear()
                await self._follow_assignment()
        finally:
            await self._stop(list(self._lanes))
            membership.cancel()
            await asyncio.gather(membership, return_exceptions=True)

    async def _follow_assignment(self) -> None:
        await self._stop(self._lanes.keys() - self._assigned)
        for partition in self._assigned - self._lanes.keys():
            lane = Lane(self._context, partition)
            self._lanes[partition] = lane, asyncio.create_task(lane.run())

    async def _stop(self, partitions: Iterable[TopicPartition]) -> None:
        async def stop(partition: TopicPartition) -> None:
            lane, task = self._lanes.pop(partition)
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(lane.finish_commit(), FINISH_SECONDS)
            finally:
                task.cancel()
            await asyncio.gather(task, return_exceptions=True)

        await asyncio.gather(*map(stop, partitions))

    async def _stay_in_group(self) -> None:
        while True:
            try:
                await self._join()
            except (Exception, asyncio.CancelledError) as error:
                raise_if_final(error)
                log("warning", "group_rejoining", stage=self.stage, error=safe_description(error))
            await asyncio.sleep(1)

    async def _join(self) -> None:
        cluster = self._context.cluster
        # Partitions are assigned in the order of client ids, so a stable id moves fewer of them in
        # a rebalance.
        name = f"micropatch-{socket.gethostname()}-{os.getpid()}"
        consumer = new_consumer(
            cluster,
            client_id=name,
            group_id=cluster.group_of(self._context.role),
            enable_auto_commit=False,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            metadata_max_age_ms=60_000,
            consumer_timeout_ms=5000,
        )
        try:
            consumer.subscribe([self._topic], listener=_RebalanceListener(self, consumer))
            await consumer.start()
            self._consumer = consumer
            while True:
                # All partitions are paused, so this returns nothing. We poll to get any errors.
                await consumer.getmany(timeout_ms=1000)
        finally:
            self._consumer = None
            self.begin_rebalance()
            await close(consumer.stop())

    def begin_rebalance(self) -> None:
        self._context.settled.clear()

    def assign(self, partitions: Iterable[TopicPartition]) -> None:
        self._assigned = set(partitions)
        numbers = sorted(partition.partition for partition in self._assigned)
        log("info", "partitions_assigned", stage=self.stage, topic=self._topic, partitions=numbers)
        self._reassigned.set()
        self._context.settled.set()


class _RebalanceListener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, member: GroupMember, consumer: AIOKafkaConsumer) -> None:
        self._member = member
        self._consumer = consumer

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._member.begin_rebalance()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._member.assign(assigned)


async def refuse_prefix_conflicts(admin: AIOKafkaAdminClient, cluster: Cluster) -> None:
    """Raise ClusterError if running workers use our prefix but read different topics.

    Such workers belong to another gate. The two gates would share transactional ids and inner
    topics, so each would finish some of the other's repairs and publish them on the wrong
    `accepted` topic.
    """
    deadline = time.monotonic() + CONFLICT_WAIT_SECONDS
    while found := await _conflict(admin, cluster):
        if time.monotonic() > deadline:
            role, theirs = found
            raise ClusterError(
                f"running workers with the prefix {cluster.prefix} read {theirs} as `{role}`, and "
                f"this one would read {cluster.topic(role)}; give it the same --topic options, "
                "or a --prefix of its own if it is another gate"
            )
        await asyncio.sleep(0.5)


async def _conflict(admin: AIOKafkaAdminClient, cluster: Cluster) -> tuple[str, str] | None:
    """Find a consumer group of ours whose members read another topic than we would.

    Return our topic's short name, such as `generated`, and the full name of theirs.

    Kafka errors are ignored, because a partial outage should not keep a worker from starting.
    """
    with contextlib.suppress(errors.KafkaError, TimeoutError):
        async with asyncio.timeout(CONFLICT_CHECK_SECONDS):
            for role in READERS:
                read = set().union(*await group_members(admin, cluster.group_of(role)))
                if others := read - {cluster.topic(role)}:
                    return role, min(others)
    return None
