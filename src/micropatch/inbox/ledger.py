"""The ledger, a Kafka topic that makes sure each failure is closed only once.

The topic `resubmitted` has an entry for every failure that was answered, redriven or dismissed,
keyed by its fingerprint. The record that a worker is to repair goes to a second topic,
`resubmissions`. The entry and that record are committed in one transaction, so a crash leaves both
or neither.

Two runs of a command must not both see a failure as open and both resubmit it. So all runs share
one transactional id. When a run starts its producer, Kafka fences the previous run, which can then
commit nothing more. We call the time until a run is fenced its turn. Nobody else can write during
the turn, so the run's copy of the ledger stays complete.

Audit entries are stored in the ledger too, under random keys that match no failure.
"""

import asyncio
import contextlib
import random
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from ..schemas.json.values import Json, build, dumps, read_versioned
from ..schemas.outcome import Outcome
from ..schemas.review import AuditEntry, Dismissal, audit_entry
from ..schemas.submission import MAX_BYTES, RESUBMISSION_VERSION, Submission
from ..streams.kafka.client.cluster import LEDGER, Cluster, ClusterError, TopicPlan
from ..streams.kafka.client.connection import (
    ABANDONED_SECONDS,
    COMMIT_SECONDS,
    close,
    connect,
    permission_error,
)
from ..streams.kafka.client.headers import (
    RESUBMISSION,
    TIER,
    TYPE,
    Message,
    Record,
    partition_of,
    restore_value_headers,
)
from ..streams.kafka.client.internals.batches import record_size
from ..streams.kafka.client.internals.clients import new_producer, stop_producer
from ..streams.kafka.client.records import end_offsets, read
from ..streams.kafka.client.topics import create_missing, read_limits
from ..streams.topology import FAILED, RESUBMISSIONS
from .resubmit import Decision

T = TypeVar("T")

BATCH = 200
TURNS = 6
READ_SECONDS = 300
_OPENED = b"opened"


class _Interrupted(Exception):
    """A Kafka call failed, most likely as another run fenced us. Our last commit may stand."""


class Ledger:
    """The writer of the topic that lists closed failures. It queues entries, then commits them.

    `taken` has the keys of all entries, whether committed or queued. `own` has those that this run
    added, including any from before it was interrupted and retried. `room` is the size in bytes of
    the largest record that `resubmissions` accepts.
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
        # 1. Fence the previous run. Kafka also ends any transaction that it left open.
        with _interruptible():
            await self._producer.start()
        # 2. Commit a marker. Once we have read up to the marker, we have seen every earlier entry.
        self._queued.append(
            (LEDGER, 0, (_OPENED, dumps({"version": RESUBMISSION_VERSION}), [], None))
        )
        (marker,) = await self.commit()
        # 3. Read the ledger up to the marker.
        records = read(self._cluster, LEDGER, follow=True)
        with _interruptible():
            async with asyncio.timeout(READ_SECONDS), contextlib.aclosing(records):
                async for record in records:
                    self.taken.add(key_of(record))
                    if self._run.encode() in (record.value or b""):
                        self.own.add(key_of(record))
                    if record.partition == 0 and record.offset >= marker:
                        return

    @property
    def full(self) -> bool:
        return len(self._queued) >= 2 * BATCH or self._bytes >= MAX_BYTES

    def resubmit(self, record: Record, failed: Outcome, submission: Submission) -> str | None:
        """Queue a submission and the entry that closes `failed`, or return why it cannot be sent.

        `record` is the Kafka record that holds `failed`. The submission gets its key and headers.
        """
        link = submission.resubmission
        assert link is not None
        headers = restore_value_headers(
            each for each in record.headers if each[0] not in (TIER, RESUBMISSION)
        )
        if submission.type and not any(name == TYPE and value for name, value in headers):
            headers.append((TYPE, submission.type.encode()))
        headers.append((RESUBMISSION, link.to_json()))
        value = submission.record(submission.raw or b"")
        # Use a new timestamp. With the old one, the record might expire before a worker reads it.
        message, size = (record.key, value, headers, None), record_size(record.key, value, headers)
        if size > self._room:
            topic = self._cluster.topic(RESUBMISSIONS)
            return f"it is too large for {topic}; raise its max.message.bytes"
        decision = Decision.to_resubmit(failed, submission, datetime.now(UTC))
        self._add_entry(link.of, id=submission.id, source=submission.source, decision=decision)
        self._queued.append((RESUBMISSIONS, partition_of(submission.source) or 0, message))
        self._bytes += size
        return None

    def dismiss(self, submission: Submission, dismissal: Dismissal) -> None:
        id, source = submission.id, submission.source
        self._add_entry(dismissal.of, id=id, source=source, dismissal=dismissal)

    def add_audit_entry(self, entry: AuditEntry) -> None:
        self._add_entry(f"audit:{uuid.uuid4().hex}", audit=entry)

    def _add_entry(self, key: str, **fields: Json) -> None:
        assert key not in self.taken
        value = dumps({"version": RESUBMISSION_VERSION, "run": self._run, **fields})
        self._queued.append((LEDGER, 0, (key.encode(), value, [], None)))
        self.taken.add(key)
        self.own.add(key)

    async def commit(self) -> list[int]:
        """Publish everything that is queued in one transaction, and return the offsets."""
        queued, self._queued, self._bytes = self._queued, [], 0
        if not queued:
            return []
        with _interruptible():
            async with asyncio.timeout(COMMIT_SECONDS), self._producer.transaction():
                sends = [await self._send(*each) for each in queued]
                # Wait for each send here, because aiokafka commits even if one was refused.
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
    """Call `work` as the ledger's only writer. If another run fences this one, start again."""
    async with connect(cluster) as admin:
        room = await _ensure_topics(admin, cluster)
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


async def entries(
    cluster: Cluster, start: Mapping[int, int] | None = None
) -> AsyncGenerator[Record, None]:
    """Read the ledger without fencing its writer, so entries may be added meanwhile.

    Before the first run has created the topic, this yields nothing.
    """
    async with connect(cluster) as admin:
        if cluster.topic(LEDGER) not in await admin.list_topics():
            return
    async with contextlib.aclosing(read(cluster, LEDGER, start=start or {})) as records:
        async for record in records:
            yield record


def dismissal_in(entry: Record) -> Dismissal | None:
    """The dismissal that a ledger entry holds, if any. Raises FormatError."""
    fields = _fields(entry)
    return Dismissal.from_fields(fields["dismissal"]) if "dismissal" in fields else None


def audit_entry_in(entry: Record) -> AuditEntry | None:
    """The audit's draw or mark that a ledger entry holds, if any. Raises FormatError."""
    fields = _fields(entry)
    return audit_entry(fields["audit"]) if "audit" in fields else None


def decision_in(entry: Record) -> Decision:
    """Say how a ledger entry closed its failure. Raises FormatError."""
    if dismissal := dismissal_in(entry):
        return Decision.to_dismiss(dismissal)
    # Entries from earlier releases have no `decision`.
    fields = _fields(entry).get("decision", {"action": "resubmitted"})
    return build(Decision, fields, "an entry")


def _fields(entry: Record) -> dict[str, Json]:
    return read_versioned(entry.value or b"", "an entry", RESUBMISSION_VERSION)


def key_of(record: Record) -> str:
    return (record.key or b"").decode(errors="replace")


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    # aiokafka raises IllegalOperation if the producer is fenced between two sends.
    except (errors.KafkaError, errors.IllegalOperation, TimeoutError) as error:
        raise permission_error(error) or _Interrupted() from error


async def _ensure_topics(admin: AIOKafkaAdminClient, cluster: Cluster) -> int:
    """Create and check `resubmitted` and `resubmissions`. Return the latter's size limit."""
    ledger, existing = cluster.topic(LEDGER), await admin.list_topics()
    if cluster.topic(FAILED) not in existing:  # a mistyped prefix must not create topics
        raise ClusterError(
            f"the topic {cluster.topic(FAILED)} does not exist, "
            "or this user may not see it; check --prefix and --topic"
        )
    if (
        ledger not in existing
        and cluster.topic(RESUBMISSIONS) in existing
        and any((await end_offsets(cluster, RESUBMISSIONS)).values())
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
