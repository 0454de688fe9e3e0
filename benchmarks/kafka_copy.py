"""The baseline: a bare aiokafka loop that copies one topic to another, a transaction a batch.

    kafka_copy.py ADDRESS PREFIX send|batch

`send` hands over each record, as aiokafka's manual does. `batch` fills record batches itself,
which is the least that any Python program could spend on this.
"""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

BATCH_BYTES = 512 * 1024


async def by_send(producer, topic, partition, records):
    return [
        await producer.send(topic, r.value, r.key, partition, headers=list(r.headers))
        for r in records
    ]


async def by_batch(producer, topic, partition, records):
    sends, batch = [], producer.create_batch()
    for r in records:
        while not batch.append(timestamp=None, key=r.key, value=r.value, headers=list(r.headers)):
            sends.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    return [*sends, await producer.send_batch(batch, topic, partition=partition)]


async def main(address: str, prefix: str, style: str) -> None:
    forward = {"send": by_send, "batch": by_batch}[style]
    group = f"micropatch.{prefix}.validator"
    consumer = AIOKafkaConsumer(
        f"{prefix}.generated",
        bootstrap_servers=address,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        session_timeout_ms=30_000,
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=address, transactional_id=group, max_batch_size=BATCH_BYTES
    )
    async with producer, consumer:
        await producer.partitions_for(f"{prefix}.accepted")
        print("ready", flush=True)
        while True:
            fetched = await consumer.getmany(timeout_ms=1000)
            if not fetched:
                continue
            async with producer.transaction():
                sends = []
                for source, records in fetched.items():
                    sends += await forward(
                        producer, f"{prefix}.accepted", source.partition, records
                    )
                for send in sends:
                    await send
                ends = {source: records[-1].offset + 1 for source, records in fetched.items()}
                await producer.send_offsets_to_transaction(ends, group)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
