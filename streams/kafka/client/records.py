"""Reading a topic's records and publishing submissions, for the commands that are not workers.

A reader sees only committed records. It joins no consumer group and saves no offsets.
"""

import asyncio
import contextlib
import queue
import threading
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
)
from dataclasses import replace
from datetime import datetime
from typing import Literal, TypeAlias, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from ....schemas.submission import MAX_BYTES, Submission
from ...files import Rejected
from ...layout import PLAIN, Layout
from ...topology import GENERATED
from .cluster import Cluster, ClusterError, TopicPlan
from .connection import close, connect
from .headers import Header, Record, submission_headers
from .internals.clients import new_consumer, new_producer, stop_producer
from .topics import create_missing

WAIT_SECONDS = 10
"""How long `read(follow=True)` waits for a missing topic, which a worker may be creating."""

Position: TypeAlias = Literal["beginning", "end"] | datetime


async def read(
    cluster: Cluster,
    role: str,
    *,
    start: Position | Mapping[int, int] = "beginning",
    follow: bool = False,
) -> AsyncGenerator[Record, None]:
    """Yield the records of a topic. `role` is its name without the prefix, such as `failed`.

    Records are in order within each partition. `start` may map partition numbers to offsets, in
    which case unlisted partitions are read from the beginning. Without `follow`, reading stops at
    the records that were committed when it began. Use `contextlib.aclosing` if you may leave the
    loop early. Raises ClusterError, also if the topic does not exist.
    """
    async with _consumer_of(cluster, role, WAIT_SECONDS if follow else 0) as consumer:
        last = await consumer.end_offsets(list(consumer.assignment()))
        for partition, offset in (await _start_offsets(consumer, last, start)).items():
            consumer.seek(partition, offset)
        while follow or await _unfinished(consumer, last):
            fetched = await consumer.getmany(timeout_ms=100, max_records=1000)
            for partition, records in fetched.items():
                for record in records:
                    if follow or record.offset < last.get(partition, 0):
                        yield record
            if not consumer.assignment():
                raise ClusterError(f"the topic {cluster.topic(role)} has been deleted")


async def end_offsets(cluster: Cluster, role: str) -> dict[int, int]:
    """Each partition's end offset. Pass this to `read` as `start` to get only newer records."""
    async with _consumer_of(cluster, role, 0) as consumer:
        found = await consumer.end_offsets(list(consumer.assignment()))
    return {partition.partition: offset for partition, offset in found.items()}


async def offsets_at(
    cluster: Cluster,
    partitions: Collection[TopicPartition],
    position: Position,
    *,
    uncommitted: bool = False,
) -> dict[TopicPartition, int]:
    """The offset of `position` in each partition. Raises KafkaError.

    The end is the start of the oldest open transaction, unless `uncommitted` is set. No record is
    read, so this works without the Read permission.
    """
    level = "read_uncommitted" if uncommitted else "read_committed"
    consumer = new_consumer(cluster, isolation_level=level, retry_backoff_ms=20)
    try:
        consumer.assign(partitions)
        consumer.pause(*partitions)
        await consumer.start()
        if position == "beginning":
            return dict(await consumer.beginning_offsets([*partitions]))
        return await _start_offsets(consumer, await consumer.end_offsets([*partitions]), position)
    finally:
        await close(consumer.stop())


@contextlib.asynccontextmanager
async def _consumer_of(cluster: Cluster, role: str, wait: float) -> AsyncIterator[AIOKafkaConsumer]:
    """Yield a consumer of the whole topic, after waiting up to `wait` seconds for it to exist."""
    topic = cluster.topic(role)
    async with connect(cluster) as admin:
        await _await_topic(admin, topic, wait)
        consumer = new_consumer(
            cluster, topic, auto_offset_reset="earliest", fetch_max_bytes=8 * 1024 * 1024
        )
        try:
            await consumer.start()
            yield consumer
        except UnicodeDecodeError:
            raise ClusterError(
                f"{topic} holds a record that is not ours, with a header name that is not UTF-8; "
                "start reading from a later time"
            ) from None
        finally:
            await close(consumer.stop())


async def _await_topic(admin: AIOKafkaAdminClient, topic: str, seconds: float) -> None:
    deadline = asyncio.get_running_loop().time() + seconds
    while topic not in await admin.list_topics():
        if asyncio.get_running_loop().time() >= deadline:
            raise ClusterError(
                f"the topic {topic} does not exist, or this user may not see it; "
                "check --prefix and --topic, or start a worker, which creates it"
            )
        await asyncio.sleep(0.2)


async def _start_offsets(
    consumer: AIOKafkaConsumer, ends: dict[TopicPartition, int], start: Position | Mapping[int, int]
) -> dict[TopicPartition, int]:
    """The offsets to seek to. A partition that is left out is read from its beginning."""
    if isinstance(start, Mapping):
        return {part: start[part.partition] for part in ends if part.partition in start}
    if not isinstance(start, datetime):
        return ends if start == "end" else {}
    since = max(0, int(start.timestamp() * 1000))
    found = await consumer.offsets_for_times(dict.fromkeys(ends, since))
    return {part: first.offset if first else ends[part] for part, first in found.items()}


async def _unfinished(consumer: AIOKafkaConsumer, ends: dict[TopicPartition, int]) -> bool:
    # Compare positions, not the offsets of records. A partition usually ends with a transaction
    # marker, which takes up an offset but is never delivered.
    for partition, end in ends.items():
        if await consumer.position(partition) < end:
            return True
    return False


# Publishing submissions to the input topic

T = TypeVar("T")

ACK_SECONDS = 60
MAX_UNACKED = 1000


async def publish(
    cluster: Cluster,
    inputs: Iterator[Submission | Rejected],
    key: bytes | None,
    on_left_out: Callable[[str], None],
) -> int:
    """Publish submissions, all with one `key`, and return how many Kafka has acknowledged.

    The input topic is created if it is missing. An input that is malformed, or does not have the
    cluster's layout, is skipped, and `on_left_out` is called with the reason.

    Raises ClusterError. Retries never duplicate a record, but this is not a transaction: records
    that were stored before an error stay published.
    """
    async with connect(cluster) as admin:
        await create_missing(admin, cluster, [GENERATED], TopicPlan())
        producer = new_producer(cluster, enable_idempotence=True, max_request_size=2 * MAX_BYTES)
        try:
            await producer.start()
            sender = _Sender(producer, cluster)
            async for found in _read_in_thread(inputs):
                if isinstance(found, Rejected):
                    on_left_out(found.issue.message)
                elif fault := _layout_fault(found, cluster.layout):
                    on_left_out(fault)
                else:
                    await sender.send(found, key)
            await sender.flush()
            return sender.count
        finally:
            await close(stop_producer(producer))


class _Sender:
    """Sends submissions without waiting for each. `count` is how many Kafka has acknowledged."""

    def __init__(self, producer: AIOKafkaProducer, cluster: Cluster) -> None:
        self.count = 0
        self._producer = producer
        self._topic = cluster.topic(GENERATED)
        self._type_header = cluster.layout.type_header
        self._unacked: deque[tuple[str, asyncio.Future[object]]] = deque()

    async def send(self, submission: Submission, key: bytes | None) -> None:
        name = submission.source or submission.id or "a submission"
        if submission.id == submission.source:
            # This id is only a file name and line, which a later run may repeat. Without an id,
            # the worker uses the record's location, which is unique.
            submission = replace(submission, id="")
        theirs: list[Header] = []
        if self._type_header and submission.type:
            theirs.append((self._type_header, submission.type.encode()))
        headers = submission_headers(submission, theirs)
        # aiokafka refuses to send a record that has neither a key nor a value.
        value = b"" if submission.raw is None and key is None else submission.raw
        sending = self._producer.send(self._topic, value, key, headers=headers)
        self._unacked.append((name, await self._wait(name, sending)))
        if len(self._unacked) >= MAX_UNACKED:
            await self.flush()

    async def flush(self) -> None:
        """Wait until Kafka has acknowledged every submission that was sent."""
        while self._unacked:
            await self._wait(*self._unacked.popleft())
            self.count += 1

    async def _wait(self, name: str, step: Awaitable[T]) -> T:
        topic = self._topic
        try:
            async with asyncio.timeout(ACK_SECONDS):
                return await step
        except errors.MessageSizeTooLargeError:
            problem = f"is too large for {topic}; raise the topic's max.message.bytes"
        except (TimeoutError, errors.UnknownTopicOrPartitionError):
            problem = f"was not acknowledged; check the brokers, and that {topic} still exists"
        raise ClusterError(f"{name} {problem} (others may have been published)")


def _layout_fault(submission: Submission, layout: Layout) -> str | None:
    if layout is not PLAIN and isinstance(opened := layout.open(submission), Rejected):
        return f"{submission.source}: {opened.issue.message}"
    return None


async def _read_in_thread(
    inputs: Iterator[Submission | Rejected],
) -> AsyncIterator[Submission | Rejected]:
    """Iterate in a thread, so that the producer keeps sending while we wait on a quiet pipe."""
    ready: queue.Queue[Submission | Rejected | Exception | None] = queue.Queue(256)

    def read() -> None:
        try:
            for found in inputs:
                ready.put(found)
        except Exception as error:
            ready.put(error)
        ready.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            found = ready.get_nowait()
        except queue.Empty:
            await asyncio.sleep(0.002)
            continue
        if isinstance(found, Exception):
            raise found
        if found is None:
            return
        yield found
