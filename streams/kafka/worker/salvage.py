"""Reading past a header name that is not UTF-8.

Brokers store such a name, and aiokafka then refuses the whole batch that holds it, however often
it is asked. That would stop a partition for good and hide the record's innocent neighbours, so
those batches are fetched and taken apart here. The layout is Kafka's record batch, version 2.
"""

import contextlib
from collections.abc import Iterator

from aiokafka import ConsumerRecord, TopicPartition

from ..client.cluster import Cluster
from ..client.headers import UNREADABLE, Header, Record
from ..client.internals import RawBatch, raw_batches, read_varint


async def salvage(
    cluster: Cluster, partition: TopicPartition, offset: int, enough_bytes: int
) -> tuple[list[Record], int]:
    """The committed records from `offset` on, and the offset at which to carry on."""
    records: list[Record] = []
    async with contextlib.aclosing(raw_batches(cluster, partition, offset)) as batches:
        async for batch in batches:
            records += [record for record in _records(partition, batch) if record.offset >= offset]
            offset = batch.next_offset
            if (enough_bytes := enough_bytes - len(batch.body)) <= 0:
                break
    return records, offset


def _records(partition: TopicPartition, batch: RawBatch) -> Iterator[Record]:
    body, at = batch.body, 0

    def number() -> int:
        nonlocal at
        value, at = read_varint(body, at)
        return value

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
