"""All that we use of aiokafka beyond its documented classes. Read this first on an upgrade."""

import struct
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from aiokafka import AIOKafkaClient, AIOKafkaProducer, TopicPartition, codec, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.partitioner import murmur2
from aiokafka.producer import message_accumulator
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.util import decode_varint

from .cluster import Cluster
from .headers import Header
from .lifetime import close

BatchBuilder: TypeAlias = message_accumulator.BatchBuilder

record_size: Callable[[bytes | None, bytes, list[Header]], int] = (
    DefaultRecordBatchBuilder.estimate_size_in_bytes
)
"""The most that a key, a value and headers can take, in a batch of their own."""
read_varint: Callable[[bytearray, int], tuple[int, int]] = decode_varint
"""The number at a position, and the position after it."""

_READ_COMMITTED = 1
_BATCH_HEADER_BYTES = 61
_CODECS = (bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode)


def key_hash(key: bytes) -> int:
    """The hash by which Java's producer chooses a partition."""
    return int(murmur2(key)) & 0x7FFFFFFF


def bootstrap_addresses(cluster: Cluster) -> list[tuple[str, int]]:
    return [(host, port) for host, port, _ in collect_hosts(cluster.brokers, randomize=False)]


async def advertised_by(cluster: Cluster, host: str, port: int) -> list[tuple[str, int]]:
    """The brokers' addresses, as this one gives them. Unlike a client, it raises the real cause."""
    link = await create_conn(host, port, client_id="micropatch", **cluster.security())
    try:
        metadata = await link.send(MetadataRequest([]))
    finally:
        link.close()
    return [(broker[1], broker[2]) for broker in metadata.brokers]


async def stop_producer(producer: AIOKafkaProducer) -> None:
    try:
        await producer.stop()
    finally:
        await producer.client.close()  # `stop` skips this once it has been fenced


async def create_topics(
    admin: AIOKafkaAdminClient, wanted: list[NewTopic]
) -> list[tuple[str, type[Exception], str | None]]:
    """Each topic, with its error, which may be `NoError`, and the broker's message."""
    answers = (await admin.create_topics(wanted)).topic_errors
    return [(topic, errors.for_code(code), message) for topic, code, message in answers]


async def topic_configs(
    admin: AIOKafkaAdminClient, topics: Iterable[str], keys: Iterable[str]
) -> list[tuple[str, type[Exception], dict[str, str]]]:
    """Each topic, with its error, which may be `NoError`, and its values for `keys`."""
    wanted = dict.fromkeys(keys)
    asked = [ConfigResource(ConfigResourceType.TOPIC, topic, wanted) for topic in topics]
    return [
        (topic, errors.for_code(code), {entry[0]: entry[1] for entry in entries})
        for response in await admin.describe_configs(asked)
        for code, _, _, topic, entries in response.resources
    ]


@dataclass(frozen=True, slots=True)
class RawBatch:
    """`body` has the records, decompressed. It is empty for a marker or an aborted batch."""

    base_offset: int
    next_offset: int
    first_timestamp: int
    body: bytearray


async def raw_batches(
    cluster: Cluster, partition: TopicPartition, offset: int
) -> AsyncGenerator[RawBatch, None]:
    """From the batch that holds `offset` to the last committed one, with no record decoded."""
    client = AIOKafkaClient(**cluster.client_options())
    try:
        await client.bootstrap()
        await client.set_topics([partition.topic])
        while True:
            data, aborted = await _fetch_batch(client, partition, offset)
            if not data:
                return
            batch = DefaultRecordBatch(data)
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"bad checksum at offset {offset}")
            undone = batch.is_transactional and any(
                producer == batch.producer_id and first <= batch.base_offset
                for producer, first in aborted
            )
            body = bytearray()
            if not undone and not batch.is_control_batch:
                body += _CODECS[batch.compression_type](data[_BATCH_HEADER_BYTES:])
            offset = batch.next_offset
            yield RawBatch(batch.base_offset, offset, batch.first_timestamp, body)
    finally:
        await close(client.close())


async def _fetch_batch(
    client: AIOKafkaClient, partition: TopicPartition, offset: int
) -> tuple[bytes, list[tuple[int, int]]]:
    """One batch, and the aborted transactions that overlap it."""
    leader = client.cluster.leader_for_partition(partition)
    if leader is None or leader < 0:
        raise errors.LeaderNotAvailableError(partition.topic)
    # However little is asked for, the first batch comes whole.
    wanted = [(partition.topic, [(partition.partition, offset, 1)])]
    response = await client.send(leader, FetchRequest(0, 1, 1, _READ_COMMITTED, wanted))
    answer = response.to_object()["topics"][0]["partitions"][0]
    if answer["error_code"]:
        raise errors.for_code(answer["error_code"])(partition.topic)
    aborted = [(t["producer_id"], t["first_offset"]) for t in answer["aborted_transactions"] or ()]
    data = answer["message_set"] or b""
    return data and data[: 12 + struct.unpack_from(">i", data, 8)[0]], aborted
