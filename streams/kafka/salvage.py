"""Reading past a header name that is not UTF-8.

Brokers store such a name, and aiokafka then refuses the whole batch that holds it, however often
it is asked. That would stop a partition for good and hide the record's innocent neighbours, so
those batches are fetched and taken apart here. The layout is Kafka's record batch, version 2.
"""

import struct
from collections.abc import Iterator

from aiokafka import AIOKafkaClient, ConsumerRecord, TopicPartition, codec, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.util import decode_varint

from .cluster import Cluster
from .connection import close
from .headers import UNREADABLE, Header, Record

_READ_COMMITTED = 1
_BATCH_HEADER_BYTES = 61
_CODECS = (bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode)


async def salvage(
    cluster: Cluster, partition: TopicPartition, offset: int, enough_bytes: int
) -> tuple[list[Record], int]:
    """The committed records from `offset` on, and the offset at which to carry on."""
    client = AIOKafkaClient(**cluster.client_options())
    records: list[Record] = []
    try:
        await client.bootstrap()
        await client.set_topics([partition.topic])
        while enough_bytes > 0:
            data, aborted = await _fetch_batch(client, partition, offset)
            if not data:
                break
            batch = DefaultRecordBatch(data)
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"bad checksum at offset {offset}")
            undone = batch.is_transactional and any(
                producer == batch.producer_id and first <= batch.base_offset
                for producer, first in aborted
            )
            if not undone and not batch.is_control_batch:
                body = bytearray(_CODECS[batch.compression_type](data[_BATCH_HEADER_BYTES:]))
                records += [r for r in _records(partition, batch, body) if r.offset >= offset]
                enough_bytes -= len(body)
            offset = batch.next_offset
    finally:
        await close(client.close())
    return records, offset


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


def _records(
    partition: TopicPartition, batch: DefaultRecordBatch, body: bytearray
) -> Iterator[Record]:
    at = 0

    def number() -> int:
        nonlocal at
        value, at = decode_varint(body, at)
        return int(value)

    def field() -> bytes | None:
        nonlocal at
        length = number()
        if length < 0:
            return None
        at += length
        return bytes(body[at - length : at])

    while at < len(body):
        number()  # the record's length
        at += 1  # its attributes, which are unused
        timestamp = batch.first_timestamp + number()
        offset = batch.base_offset + number()
        key, value = field(), field()
        headers = tuple(_header(field() or b"", field()) for _ in range(number()))
        sizes = [-1 if part is None else len(part) for part in (key, value)]
        yield ConsumerRecord(*partition, offset, timestamp, 0, key, value, None, *sizes, headers)


def _header(name: bytes, value: bytes | None) -> Header:
    try:
        return name.decode(), value
    except UnicodeDecodeError:
        return UNREADABLE, name
