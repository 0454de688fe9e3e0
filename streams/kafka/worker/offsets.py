"""Where a gate starts to read, and noticing when its offsets stop making sense.

A partition that has no committed offset is read from its oldest record. That is right for a new
gate, and for a partition that was added later. But if the output topics have or once had records,
it would publish old verdicts again, so the user must choose a position with `--start`.

The choice is committed as the group's offsets, for all of a topic's partitions at once, before any
worker joins. From then on the group has offsets, so `--start` has no effect on a restart. Kafka
refuses such a commit once the group has members, which settles a race between two workers.

If a topic or a group's offsets are deleted while a worker runs, the worker stops. Its uncommitted
work is dropped, and the next start creates what is missing and chooses a position again.
"""

import asyncio
import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from ...topology import ACCEPTED, FAILED, GENERATED, INNER, METRICS, RESUBMISSIONS, TOPICS
from ..client.cluster import Cluster, ClusterError
from ..client.connection import COMMIT_SECONDS
from ..client.headers import time_of
from ..client.internals.clients import retrying
from ..client.internals.requests import group_members, has_offsets, set_offsets, topic_id
from ..client.records import Position, end_offsets, offsets_at, read

Start: TypeAlias = Literal["oldest", "newest"] | datetime

COORDINATOR_SECONDS = 120
"""How long to retry while a group's coordinator is loading, or moving off a broker that died."""
_COMMIT_ORDER = (*INNER, RESUBMISSIONS, GENERATED)
"""The order in which the consumer groups get their first offsets. The input topic is last, so that
if a worker dies halfway, the next worker still sees a new gate and chooses all the offsets again.
"""
_LAST_RECORDS = 50
"""How many offsets to read from the end of a partition to find its latest timestamp."""
_POSITIONS: Mapping[Start | None, Position] = {
    None: "beginning",
    "oldest": "beginning",
    "newest": "end",
}

MISSING_CHECKS = 3
"""A topic counts as deleted once this many checks miss it, as a broker's view may be stale."""


@dataclass(frozen=True, slots=True)
class StartOffsets:
    """The result of giving new consumer groups their first offsets.

    `skipped` maps each topic where `--start` decided the offsets to the number of offsets passed
    over. `with_offsets` has the short names of the topics whose groups now have offsets.
    """

    skipped: dict[str, int]
    with_offsets: set[str]


async def choose_start(
    admin: AIOKafkaAdminClient, cluster: Cluster, roles: Collection[str], start: Start | None
) -> StartOffsets:
    """Commit first offsets for the groups that have none. `roles` are the topics this worker reads.

    Raises ClusterError if verdicts could be repeated and `start` is None.
    """
    return await retrying(
        lambda: _StartChooser(admin, cluster).start(roles, start), COORDINATOR_SECONDS
    )


class _StartChooser:
    """One attempt at giving new consumer groups their first offsets."""

    def __init__(self, admin: AIOKafkaAdminClient, cluster: Cluster) -> None:
        self._admin, self._cluster = admin, cluster
        self._partitions: dict[str, list[TopicPartition]] = {}
        self._with_offsets: set[str] = set()

    async def start(self, own_roles: Collection[str], start: Start | None) -> StartOffsets:
        """Commit offsets for each new group: at the beginning if that is harmless, or else where
        `start` says. Without `start`, refuse if this worker could repeat an earlier verdict.
        """
        await self._find_partitions()
        if not (new := await self._without_offsets(_COMMIT_ORDER)):
            return StartOffsets({}, self._with_offsets)
        first = await self._offsets([*new, ACCEPTED, FAILED], "beginning")
        last = await self._offsets([*new, ACCEPTED, FAILED], "end", uncommitted=True)
        not_empty = {role for role in first if first[role] != last[role]}
        expired = [role for role in (ACCEPTED, FAILED) if any(first[role].values())]
        earlier_verdicts = None
        if role := await self._output_with_records(not_empty, last):
            earlier_verdicts = f"{self._cluster.topic(role)} already has records"
        elif not_empty.intersection(new) and expired:
            # The output topics are empty now but once had records. Those verdicts and the group's
            # offsets may have expired, while the inputs that they were for are still there.
            earlier_verdicts = f"{self._cluster.topic(expired[0])} has had records"
        # Check the groups again, because a worker that started just now may have written that
        # output.
        new = await self._without_offsets(new)
        # Before 0.2.0, a group got no offsets until it had read something. If the input has offsets
        # and the newer `resubmissions` topic has none, this gate is being upgraded and is not new.
        upgraded = RESUBMISSIONS in new and GENERATED not in new
        # These topics can be read from the beginning without repeating a verdict. We also set
        # offsets for stages that other workers run. Otherwise a worker that starts later would find
        # our output but no offsets of its own, and would refuse to run without --start.
        harmless = [
            role
            for role in new
            if role != GENERATED and (upgraded or not earlier_verdicts or role not in not_empty)
        ]
        doubtful = [role for role in new if role not in harmless]
        chosen: dict[str, Position] = {}
        if to_decide := [role for role in doubtful if role in own_roles]:
            if earlier_verdicts and start is None:
                raise await self._refusal(to_decide[-1], earlier_verdicts)
            chosen = await self._positions(doubtful if GENERATED in new else to_decide, start)
        skipped = {}
        for role in (each for each in new if each in harmless or each in chosen):
            position = chosen.get(role, "beginning")
            if position == "beginning":
                offsets = first[role]
            elif position == "end" and role != GENERATED:
                # Use the end as we first saw it, before any other worker could add to it.
                offsets = last[role]
            else:
                offsets = (await self._offsets([role], position))[role]
            topic = self._cluster.topic(role)
            with contextlib.suppress(errors.UnknownMemberIdError):  # another worker has joined
                await set_offsets(self._admin, self._cluster.group_of(role), topic, offsets)
                self._with_offsets.add(role)
                if role in chosen:
                    skipped[topic] = sum(offsets.values()) - sum(first[role].values())
        return StartOffsets(skipped, self._with_offsets)

    async def _positions(self, roles: list[str], start: Start | None) -> dict[str, Position]:
        """Turn `--start` into a position for each topic that `roles` names."""
        chosen = start if isinstance(start, datetime) else _POSITIONS[start]
        if GENERATED not in roles:
            return dict.fromkeys(roles, chosen)
        # The input topic gets a new position, so each unfinished repair will either be redone from
        # its input or is not wanted. So skip to the end of the topics between the stages.
        positions: dict[str, Position] = dict.fromkeys(roles, "end")
        positions[GENERATED] = chosen
        if RESUBMISSIONS in roles:
            # Do not skip the answers that people gave while no worker ran, because a failure can be
            # answered only once.
            positions[RESUBMISSIONS] = await self._last_work() or "beginning"
        return positions

    async def _find_partitions(self) -> None:
        roles = {self._cluster.topic(role): role for role in (*_COMMIT_ORDER, ACCEPTED, FAILED)}
        for each in await self._admin.describe_topics([*roles]):
            topic = each["topic"]
            if each["error_code"]:  # a topic that was just created gives a retriable error
                raise errors.for_code(each["error_code"])(topic)
            numbers = (partition["partition"] for partition in each["partitions"])
            self._partitions[roles[topic]] = [TopicPartition(topic, n) for n in numbers]

    async def _without_offsets(self, roles: Collection[str]) -> list[str]:
        """The topics, by short name, whose consumer group has neither offsets nor members."""
        new = []
        for role in roles:
            group, topic = self._cluster.group_of(role), self._cluster.topic(role)
            numbers = [each.partition for each in self._partitions[role]]
            if await has_offsets(self._admin, group, topic, numbers):
                self._with_offsets.add(role)
            elif not await group_members(self._admin, group):
                new.append(role)
        return new

    async def _offsets(
        self, roles: Collection[str], position: Position, *, uncommitted: bool = False
    ) -> dict[str, dict[int, int]]:
        wanted = [each for role in roles for each in self._partitions[role]]
        found = await offsets_at(self._cluster, wanted, position, uncommitted=uncommitted)
        return {role: {at.partition: found[at] for at in self._partitions[role]} for role in roles}

    async def _output_with_records(
        self, not_empty: set[str], last: Mapping[str, Mapping[int, int]]
    ) -> str | None:
        """Return `accepted` or `failed` if that topic holds a verdict, or else None.

        Offsets alone cannot tell, because aborted records and transaction markers have them too.
        """
        for role in (each for each in (ACCEPTED, FAILED) if each in not_empty):
            try:
                if await end_offsets(self._cluster, role) != last[role]:
                    return role  # there may be verdicts behind an open transaction
                async with contextlib.aclosing(read(self._cluster, role)) as records:
                    async for _ in records:
                        return role
            except ClusterError:  # we may lack permission to read it, so assume it has records
                return role
        return None

    async def _last_work(self) -> datetime | None:
        """The time of the gate's latest event or failure, or None if those topics are empty."""
        times = []
        for role in (METRICS, FAILED):
            last = await end_offsets(self._cluster, role)
            tail = {number: max(0, end - _LAST_RECORDS) for number, end in last.items()}
            times += [time_of(record) async for record in read(self._cluster, role, start=tail)]
        return max(filter(None, times), default=None)

    async def _refusal(self, role: str, earlier_verdicts: str) -> ClusterError:
        """The error that asks the user to pass `--start`, with a suggested time if we know one."""
        cluster, stopped = self._cluster, await self._last_work()
        since = "2026-08-09T07:30Z or 2h"
        if stopped:
            since = f"{stopped:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z, when this gate last worked"
        return ClusterError(
            f"{earlier_verdicts}, and the group {cluster.group_of(role)} "
            f"has no offsets on {cluster.topic(role)}, because it is new or they have expired. "
            "Add `--start newest` to take only what comes from now on, `--start oldest` to take "
            f"all that is there, which may repeat verdicts, or `--start TIME`, such as {since}"
        )


class TopicWatcher:
    """Notices that a topic was deleted or recreated, or that a group has lost its offsets.

    `with_offsets` has the short names of the topics whose groups had offsets at startup.
    """

    def __init__(
        self, admin: AIOKafkaAdminClient, cluster: Cluster, with_offsets: Collection[str] = ()
    ) -> None:
        self._admin, self._cluster, self._with_offsets = admin, cluster, with_offsets
        self._ids: dict[str, bytes] = {}

    async def run(self, seconds: float) -> None:
        """Check every topic at this interval, until cancelled. Raises ClusterError."""
        while True:
            await asyncio.sleep(seconds)
            await self.check_topics()

    async def check_topics(self) -> None:
        """Call `check_topic` for every topic. An outage is ignored, as we will check again."""
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            for role in TOPICS:
                await self.check_topic(role)

    async def check_topic(self, role: str) -> None:
        """Raise ClusterError if the topic was deleted or recreated since the first check.

        A recreated topic starts again at offset 0, so our position in the old one would skip
        records.
        """
        topic = self._cluster.topic(role)
        for attempt in range(MISSING_CHECKS):
            await asyncio.sleep(min(attempt, 1))
            if (found := await self._id_of(topic)) is None:
                continue
            if self._ids.setdefault(role, found) == found:
                return
            raise ClusterError(
                f"the topic {topic} was deleted and created again while this worker ran, and its "
                "earlier records are gone; check its settings, and start the worker again"
            )
        raise ClusterError(
            f"the topic {topic} was deleted while this worker ran, and its records are gone; "
            "start the worker again, which creates it"
        )

    async def check_new_partition(self, role: str) -> None:
        """Call this if a partition has no offset. Raises ClusterError if none has one any more."""
        await self.check_topic(role)
        if role not in self._with_offsets:
            return
        group, topic = self._cluster.group_of(role), self._cluster.topic(role)
        (described,) = await self._admin.describe_topics([topic])
        if not (numbers := [each["partition"] for each in described["partitions"]]):
            raise errors.UnknownTopicOrPartitionError(topic)
        if not await has_offsets(self._admin, group, topic, numbers):
            raise ClusterError(
                f"the group {group} lost its offsets while this worker ran; "
                "start the worker again, with --start to say where to carry on"
            )

    async def _id_of(self, topic: str) -> bytes | None:
        """Get a topic's id. Retry through a short outage, as an error discards uncommitted work."""
        async with asyncio.timeout(COMMIT_SECONDS):
            return await retrying(lambda: topic_id(self._admin, topic), COMMIT_SECONDS)
