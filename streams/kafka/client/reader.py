"""Reading the committed records of a topic, without joining a consumer group or saving offsets."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from datetime import datetime
from typing import Literal, TypeAlias

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from .cluster import Cluster, ClusterError
from .connection import close, connect
from .headers import Record
from .internals.clients import new_consumer

WAIT_SECONDS = 10
"""How long `read(follow=True)` waits for a missing topic, which a worker may be creating."""

Position: TypeAlias = Literal["beginning", "end"] | datetime


async def read(
    cluster: Cluster,
    name: str,
    *,
    start: Position | Mapping[int, int] = "beginning",
    follow: bool = False,
) -> AsyncGenerator[Record, None]:
    """Yield the records of a topic. `name` is its role, such as `failed`.

    Records are in order within each partition. `start` may map partition numbers to offsets, in
    which case unlisted partitions are read from the beginning. Without `follow`, reading stops at
    the records that were committed when it began. Use `contextlib.aclosing` if you may leave the
    loop early. Raises ClusterError, also if the topic does not exist.
    """
    async with _consuming(cluster, name, WAIT_SECONDS if follow else 0) as consumer:
        last = await consumer.end_offsets(list(consumer.assignment()))
        for partition, offset in (await _starts(consumer, last, start)).items():
            consumer.seek(partition, offset)
        while follow or await _unfinished(consumer, last):
            fetched = await consumer.getmany(timeout_ms=100, max_records=1000)
            for partition, records in fetched.items():
                for record in records:
                    if follow or record.offset < last.get(partition, 0):
                        yield record
            if not consumer.assignment():
                raise ClusterError(f"the topic {cluster.topic(name)} has been deleted")


async def end_offsets(cluster: Cluster, name: str) -> dict[int, int]:
    """Each partition's end offset. Pass this to `read` as `start` to get only newer records."""
    async with _consuming(cluster, name, 0) as consumer:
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
        return await _starts(consumer, await consumer.end_offsets([*partitions]), position)
    finally:
        await close(consumer.stop())


@contextlib.asynccontextmanager
async def _consuming(cluster: Cluster, name: str, wait: float) -> AsyncIterator[AIOKafkaConsumer]:
    """Yield a consumer of the whole topic, after waiting up to `wait` seconds for it to exist."""
    topic = cluster.topic(name)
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


async def _starts(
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
