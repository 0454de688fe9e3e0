"""Writing and reading Kafka's record batches (format version 2), where aiokafka falls short.

We compress batches ourselves, because aiokafka uses one codec for all of a producer's topics. The
usual codec is gzip, which every Kafka client and service can read. But gzip only finds repeats
within 32 KB, and a receipt holds its contract twice. So a record that gzip leaves too large for its
topic is compressed with zstd, with a window that covers the whole record.

We decode a batch ourselves if it has a header name that is not UTF-8. Brokers accept such a name,
but aiokafka then fails on the whole batch every time it is fetched. That would block the partition
for ever, along with the good records in the same batch.
"""

import math
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, ConsumerRecord, TopicPartition, codec, errors
from aiokafka.partitioner import murmur2
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c, decode_varint

from ..headers import UNREADABLE, Header, Message, Record
from .requests import raise_for_code

GZIP, ZSTD = 1, 4
HEADER_BYTES = 61
# The byte offsets of four fields in a batch's header.
_LENGTH, _CHECKSUM, _ATTRIBUTES, _PRODUCER = 8, 17, 21, 43
_READ_COMMITTED = 1
_LOG_APPEND_TIME = 1
_DECOMPRESSORS = (
    bytes,
    codec.gzip_decode,
    codec.snappy_decode,
    codec.lz4_decode,
    codec.zstd_decode,
)

record_size: Callable[[bytes | None, bytes, list[Header]], int] = (
    DefaultRecordBatchBuilder.estimate_size_in_bytes
)
"""An upper bound on the size of a batch that holds one record, given its key, value and headers."""

BATCH_BYTES = 512 * 1024
LARGEST_BYTES = 64 * 1024 * 1024
"""The largest uncompressed batch that we write, since every reader has to hold it in memory."""
_MIN_COMPRESSED_BYTES = 512
"""A batch up to this size is not worth compressing."""


def key_hash(key: bytes) -> int:
    """The hash that Java's producer uses to choose a key's partition."""
    return int(murmur2(key)) & 0x7FFFFFFF


class RecordBatch(BatchBuilder):  # type: ignore[misc]
    """A transactional batch that we can compress before sending. It may be sent only once."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__(max_bytes, 0, is_transactional=1)

    @property
    def is_built(self) -> bool:
        return self._buffer is not None

    def add(self, message: Message) -> bool:
        """Append a record, or return False if it does not fit. An empty batch takes any record."""
        key, value, headers, time = message
        if self._builder.append(self._relative_offset, time, key, value, headers) is None:
            return False
        self._relative_offset += 1
        return True

    def compress(self, zstd_above: float = math.inf) -> None:
        """Close the batch and gzip it, or use zstd if it would still be over `zstd_above` bytes.

        The batch stays uncompressed if compression does not make it smaller.
        """
        plain = self._build()
        records = memoryview(plain)[HEADER_BYTES:]
        codec, body = GZIP, _gzip(records)
        if HEADER_BYTES + len(body) > zstd_above:
            codec, body = ZSTD, _zstd_with_long_window(records)
        if len(body) < len(records):
            self._buffer = packed = plain[:HEADER_BYTES] + body
            struct.pack_into(">i", packed, _LENGTH, len(packed) - _LENGTH - 4)
            packed[_ATTRIBUTES + 1] |= codec

    def _set_producer_state(self, producer: int, epoch: int, sequence: int) -> None:
        """aiokafka calls this before sending. We edit a compressed batch's header in place."""
        if self._buffer is None:
            super()._set_producer_state(producer, epoch, sequence)
            return
        struct.pack_into(">qhi", self._buffer, _PRODUCER, producer, epoch, sequence)
        checksum = calc_crc32c(memoryview(self._buffer)[_ATTRIBUTES:])
        struct.pack_into(">I", self._buffer, _CHECKSUM, checksum)


class PackedMessage(Message):
    """A large message that is already compressed into a `batch` of its own.

    Of the tuple's fields, only the key is filled in. It is still needed to choose the partition.
    """

    batch: RecordBatch


def pack(message: Message, max_bytes: int) -> PackedMessage | None:
    """Compress one large message. Return None if no codec brings it within `max_bytes`."""
    packed = PackedMessage((message[0], b"", [], None))
    packed.batch = batch = RecordBatch(max_bytes)
    batch.add(message)
    if batch.size() > LARGEST_BYTES:
        return None
    batch.compress(zstd_above=max_bytes)
    return packed if batch.size() <= max_bytes else None


def to_batches(
    messages: Iterable[Message], max_bytes: int, compressed: bool
) -> Iterator[RecordBatch]:
    """Group messages, in order, into batches of at most `max_bytes`.

    A single message over `max_bytes` must already have been compressed by `pack`.
    """
    for batch in _fill_batches(messages, min(max_bytes, BATCH_BYTES)):
        if compressed and batch.size() > _MIN_COMPRESSED_BYTES and not batch.is_built:
            batch.compress()
        yield batch


def _fill_batches(messages: Iterable[Message], size: int) -> Iterator[RecordBatch]:
    batch = None
    for message in messages:
        if type(message) is PackedMessage:
            yield from filter(None, [batch, message.batch])
            batch = None
        elif not (batch and batch.add(message)):
            if batch:
                yield batch
            batch = RecordBatch(size)
            batch.add(message)
    if batch:
        yield batch


def _gzip(data: memoryview) -> bytes:
    return zlib.compress(data, 1, wbits=31)


def _zstd_with_long_window(data: memoryview) -> bytes:
    """Compress so that a repeat is found anywhere in `data`.

    aiokafka's zstd codec cannot set the window. Only its level 20 has a large enough one, and on an
    8 MiB contract that takes 90 times as long and another 170 MB of memory.
    """
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options: dict[int, int] = {
        zstd.CompressionParameter.window_log: LARGEST_BYTES.bit_length() - 1,
        zstd.CompressionParameter.enable_long_distance_matching: True,
    }
    return bytes(zstd.compress(data, options=options))


async def salvage(
    consumer: AIOKafkaConsumer, partition: TopicPartition, offset: int, enough_bytes: int
) -> tuple[list[Record], int]:
    """Fetch and decode committed records from `offset` on, bypassing aiokafka's decoder.

    It stops after about `enough_bytes`, and also returns the offset to continue from. A header
    whose name is not UTF-8 is replaced by the UNREADABLE header.
    """
    records: list[Record] = []
    while enough_bytes > 0:
        data, aborted = await _fetch_batch(consumer._client, partition, offset)
        if not data:
            break
        batch = DefaultRecordBatch(data)
        if not batch.validate_crc():
            raise errors.CorruptRecordException(f"bad checksum at offset {offset}")
        was_aborted = batch.is_transactional and any(
            producer == batch.producer_id and first <= batch.base_offset
            for producer, first in aborted
        )
        if not was_aborted and not batch.is_control_batch:
            body = bytearray(_DECOMPRESSORS[batch.compression_type](data[HEADER_BYTES:]))
            records += [each for each in _records(partition, batch, body) if each.offset >= offset]
            enough_bytes -= len(body)
        offset = batch.next_offset
    return records, offset


def _records(
    partition: TopicPartition, batch: DefaultRecordBatch, body: bytearray
) -> Iterator[Record]:
    """Decode the records in `body`, which is the decompressed part of `batch` after its header."""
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
        if batch.timestamp_type == _LOG_APPEND_TIME:
            timestamp = batch.max_timestamp  # the broker writes its time only in the batch's header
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


async def _fetch_batch(
    client: AIOKafkaClient, partition: TopicPartition, offset: int
) -> tuple[bytes, list[tuple[int, int]]]:
    """Fetch the raw batch that holds `offset`, or empty bytes at the end of the committed records.

    Also return the producer id and first offset of each aborted transaction that overlaps it.
    """
    leader = client.cluster.leader_for_partition(partition)
    if leader is None or leader < 0:
        raise errors.LeaderNotAvailableError(partition.topic)
    # We ask for one byte, because a broker always returns the first batch whole.
    wanted = [(partition.topic, [(partition.partition, offset, 1)])]
    response = await client.send(leader, FetchRequest(0, 1, 1, _READ_COMMITTED, wanted))
    answer = response.to_object()["topics"][0]["partitions"][0]
    raise_for_code(answer["error_code"], partition.topic)
    aborted = [(t["producer_id"], t["first_offset"]) for t in answer["aborted_transactions"] or ()]
    data = answer["message_set"] or b""
    return data and data[: 12 + struct.unpack_from(">i", data, 8)[0]], aborted
