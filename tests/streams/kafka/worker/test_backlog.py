"""What a worker holds of a backlog grows neither with its compression nor with the partitions."""

import asyncio

from aiokafka import TopicPartition

from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.worker.lane import WORKER_BYTES, BufferLimits, PartitionReader

SIZE, COUNT, PARTITIONS = 100_000, 200, 48


def test_a_zstd_backlog_is_read_in_parts_that_fit_the_workers_buffer_limits(topics):
    topics.create("generated", 1)
    records = ({"value": b"%d" % number + b" " * SIZE} for number in range(COUNT))
    topics.send(records, **{"compression.type": "zstd", "linger.ms": 100})  # one fetch holds all
    buffers = BufferLimits()
    buffers.busy.update(range(PARTITIONS))

    async def read():
        partition = TopicPartition(topics.full("generated"), 0)
        source = PartitionReader(
            Cluster(topics.address, topics.prefix), partition, buffers.read_size
        )
        await source.open(None)
        try:
            while source.position < COUNT:
                taken, weight = await source.take()
                parts.append(([int(record.value) for record in taken], weight))
        finally:
            await source.close()

    parts = []
    asyncio.run(read())
    assert [number for numbers, _ in parts for number in numbers] == list(range(COUNT))
    # A lane has two parts at most, and each may pass its share by one record.
    assert 2 * (max(weight for _, weight in parts) - SIZE) * PARTITIONS <= WORKER_BYTES
