"""Resubmitting on Kafka, each failure once: the order in which that is made sure.

The topic `resubmitted` lists the fingerprint of every failure that was taken up or dismissed.
The records that a worker is to judge again go to another topic, `resubmissions`. An entry and its
resubmission are committed in one transaction, so a crash leaves both or neither. All runs share one
transactional id. Starting a producer under it fences the run before, so a run can commit only while
what it has read of the list is still the whole list.
"""

import asyncio
import contextlib
import random
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from typing import TypeVar

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from ..schemas.dismissal import Dismissal
from ..schemas.json.values import Json, dumps
from ..schemas.limits import MAX_BYTES
from ..schemas.resubmission import VERSION
from ..schemas.stored import read_versioned
from ..schemas.submission import Submission
from ..streams.kafka.client.cluster import LEDGER, Cluster, ClusterError
from ..streams.kafka.client.connection import ABANDONED_SECONDS, COMMIT_SECONDS, connect, denial
from ..streams.kafka.client.headers import (
    RESUBMISSION,
    TIER,
    TYPE,
    Message,
    Record,
    partition_of,
    restored,
)
from ..streams.kafka.client.internals import new_producer, record_size, stop_producer
from ..streams.kafka.client.lifetime import close
from ..streams.kafka.client.reader import ends, read
from ..streams.kafka.client.topics import TopicPlan, create_missing, read_limits
from ..streams.topology import FAILED, RESUBMISSIONS

T = TypeVar("T")

BATCH = 200
TURNS = 6
READ_SECONDS = 300
_OPENED = b"opened"


class _Interrupted(Exception):
    """The turn is over, most likely because another run began. Its last commit may have landed."""


class Ledger:
    """One run's turn. `taken` has the fingerprints that are committed or queued.

    `own` has those of them that this run put there, also in a turn that was interrupted.
    """

    def __init__(self, cluster: Cluster, room: int, run: str) -> None:
        self.taken: set[str] = set()
        self.own: set[str] = set()
        self._run = run
        self._cluster, self._room = cluster, room
        self._queued: list[tuple[str, int, Message]] = []
        self._bytes = 0
        self._producer = new_producer(
            cluster,
            transactional_id=cluster.group("resubmit"),
            transaction_timeout_ms=ABANDONED_SECONDS * 1000,
            max_batch_size=min(room, 16 * 1024),
            max_request_size=2 * MAX_BYTES,
        )

    async def open(self) -> None:
        # 1. Fence. This settles any transaction that the run before left open.
        with _interruptible():
            await self._producer.start()
        # 2. Commit a mark. Reading as far as that proves that no earlier entry was missed.
        self._queued.append((LEDGER, 0, (_OPENED, dumps({"version": VERSION}), [], None)))
        (mark,) = await self.commit()
        # 3. Read the list.
        records = read(self._cluster, LEDGER, follow=True)
        with _interruptible():
            async with asyncio.timeout(READ_SECONDS), contextlib.aclosing(records):
                async for record in records:
                    self.taken.add(key_of(record))
                    if self._run.encode() in (record.value or b""):
                        self.own.add(key_of(record))
                    if record.partition == 0 and record.offset >= mark:
                        return

    @property
    def full(self) -> bool:
        return len(self._queued) >= 2 * BATCH or self._bytes >= MAX_BYTES

    def queue(self, failed: Record, submission: Submission) -> str | None:
        """Queue a resubmission, with the key and headers of its failure; or say why it cannot."""
        link = submission.resubmission
        assert link is not None
        headers = restored(each for each in failed.headers if each[0] not in (TIER, RESUBMISSION))
        if submission.type and not any(name == TYPE and value for name, value in headers):
            headers.append((TYPE, submission.type.encode()))
        headers.append((RESUBMISSION, link.to_json()))
        value = submission.record(submission.raw or b"")
        # Under its first timestamp, an old record might expire before a worker had read it.
        message, size = (failed.key, value, headers, None), record_size(failed.key, value, headers)
        if size > self._room:
            topic = self._cluster.topic(RESUBMISSIONS)
            return f"it is too large for {topic}; raise its max.message.bytes"
        self._enter(link.of, submission)
        self._queued.append((RESUBMISSIONS, partition_of(submission.source) or 0, message))
        self._bytes += size
        return None

    def dismiss(self, submission: Submission, dismissal: Dismissal) -> None:
        """Queue an entry with no resubmission."""
        self._enter(dismissal.of, submission, dismissal=dismissal)

    def _enter(self, key: str, submission: Submission, **more: Json) -> None:
        assert key not in self.taken
        entry = {"version": VERSION, "id": submission.id, "source": submission.source}
        value = dumps({**entry, "run": self._run, **more})
        self._queued.append((LEDGER, 0, (key.encode(), value, [], None)))
        self.taken.add(key)
        self.own.add(key)

    async def commit(self) -> list[int]:
        """Publish all that is queued, or none of it. Returns the offsets."""
        queued, self._queued, self._bytes = self._queued, [], 0
        if not queued:
            return []
        with _interruptible():
            async with asyncio.timeout(COMMIT_SECONDS), self._producer.transaction():
                sends = [await self._send(*each) for each in queued]
                # aiokafka would commit even though a send had been refused.
                stored = await asyncio.gather(*sends)
        return [each.offset for each in stored]

    async def _send(self, name: str, partition: int, message: Message) -> Awaitable[Record]:
        topic, (key, value, headers, _) = self._cluster.topic(name), message
        partition %= len(await self._producer.partitions_for(topic))
        sent: Awaitable[Record] = await self._producer.send(
            topic, value, key, partition, headers=headers
        )
        return sent

    async def release(self) -> None:
        await stop_producer(self._producer)


async def in_turn(cluster: Cluster, work: Callable[[Ledger], Awaitable[T]]) -> T:
    """Do `work` with the sole right to resubmit. If that is lost, `work` is called afresh."""
    async with connect(cluster) as admin:
        room = await _provide(admin, cluster)
    run = uuid.uuid4().hex
    for turn in range(1, TURNS + 1):
        ledger = Ledger(cluster, room, run)
        try:
            await ledger.open()
            return await work(ledger)
        except _Interrupted as error:
            cause = error.__cause__
        finally:
            await close(ledger.release())
        await asyncio.sleep(random.uniform(0.5, 1.5) * turn)  # so that the other run can finish
    raise ClusterError(
        f"interrupted {TURNS} times, by another `answer`, `dismiss` or `redrive` or by the brokers "
        f"({cause!r}); run it again, which sends nothing twice"
    )


async def peek(cluster: Cluster) -> set[str]:
    """What has been taken up, without a turn: it changes nothing, and may be out of date."""
    return {key_of(record) async for record in entries(cluster)}


async def entries(
    cluster: Cluster, start: Mapping[int, int] | None = None
) -> AsyncGenerator[Record, None]:
    """The list as `peek` sees it. There is none before the first run."""
    async with connect(cluster) as admin:
        if cluster.topic(LEDGER) not in await admin.list_topics():
            return
    async with contextlib.aclosing(read(cluster, LEDGER, start=start or {})) as records:
        async for record in records:
            yield record


def dismissal_in(entry: Record) -> Dismissal | None:
    """Raises FormatError."""
    fields = read_versioned(entry.value or b"", "an entry", VERSION)
    return Dismissal.from_fields(fields["dismissal"]) if "dismissal" in fields else None


def key_of(record: Record) -> str:
    return (record.key or b"").decode(errors="replace")


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    # A producer that learns between two sends that it was fenced calls the second one illegal.
    except (errors.KafkaError, errors.IllegalOperation, TimeoutError) as error:
        raise denial(error) or _Interrupted() from error


async def _provide(admin: AIOKafkaAdminClient, cluster: Cluster) -> int:
    """Make sure of both topics. Returns the size of the largest resubmission."""
    ledger, existing = cluster.topic(LEDGER), await admin.list_topics()
    if cluster.topic(FAILED) not in existing:  # a typo must create nothing
        raise ClusterError(
            f"the topic {cluster.topic(FAILED)} does not exist, "
            "or this user may not see it; check --prefix and --topic"
        )
    if (
        ledger not in existing
        and cluster.topic(RESUBMISSIONS) in existing
        and any((await ends(cluster, RESUBMISSIONS)).values())
        and ledger not in await admin.list_topics()  # another run may have just made it
    ):
        raise ClusterError(
            f"the topic {ledger} has been deleted, or this user may not see it, so what was "
            "answered could be accepted a second time; to go on regardless, create it with "
            "retention.ms=-1"
        )
    await create_missing(admin, cluster, [RESUBMISSIONS], TopicPlan())
    await create_missing(admin, cluster, [LEDGER], TopicPlan(partitions=1))
    limits = await read_limits(admin, cluster, [LEDGER, RESUBMISSIONS])
    if limits[LEDGER].retention:
        raise ClusterError(
            f"the topic {ledger} would forget what has been resubmitted; "
            "set its retention.ms and retention.bytes to -1, or its cleanup.policy to compact"
        )
    return limits[RESUBMISSIONS].room
