"""A record batch that we compress ourselves: aiokafka has one codec for all of a producer's topics.

Like `internals.py`, this leans on aiokafka beyond its documented classes. The layout is Kafka's
record batch, version 2.
"""

import struct
from collections.abc import Callable

from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import calc_crc32c

from .headers import Message

GZIP, ZSTD = 1, 4
HEADER_BYTES = 61
_LENGTH, _CHECKSUM, _ATTRIBUTES, _PRODUCER = 8, 17, 21, 43  # where each starts in the header


class Batch(BatchBuilder):  # type: ignore[misc]
    """For a transaction. It may be sent once."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__(most_bytes, 0, is_transactional=1)

    @property
    def is_built(self) -> bool:
        return self._buffer is not None

    def add(self, message: Message) -> bool:
        """False if it is full. An empty batch takes a record of any size."""
        key, value, headers, time = message
        if self._builder.append(self._relative_offset, time, key, value, headers) is None:
            return False
        self._relative_offset += 1
        return True

    def compress(self, compressor: Callable[[memoryview], tuple[int, bytes]]) -> None:
        """Close it. `compressor` gives a codec's number and its output, used if that is smaller."""
        plain = self._build()
        codec, body = compressor(memoryview(plain)[HEADER_BYTES:])
        if HEADER_BYTES + len(body) < len(plain):
            self._buffer = packed = plain[:HEADER_BYTES] + body
            struct.pack_into(">i", packed, _LENGTH, len(packed) - _LENGTH - 4)
            packed[_ATTRIBUTES + 1] |= codec

    def _set_producer_state(self, producer: int, epoch: int, sequence: int) -> None:
        if self._buffer is None:
            super()._set_producer_state(producer, epoch, sequence)
            return
        struct.pack_into(">qhi", self._buffer, _PRODUCER, producer, epoch, sequence)
        checksum = calc_crc32c(memoryview(self._buffer)[_ATTRIBUTES:])
        struct.pack_into(">I", self._buffer, _CHECKSUM, checksum)
