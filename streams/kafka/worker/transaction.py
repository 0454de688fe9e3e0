"""Exactly-once delivery: the order in which a partition is claimed and its work is committed.

Each input partition has one transactional id, whichever worker it is assigned to. Starting a
producer with that id fences the previous producer, and makes the broker finish or abort the
transaction that it left open. So only the latest claim can commit, and it continues from exactly
where the last commit ended. None of this relies on the consumer group, which only decides which
worker should claim which partition.
"""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from ...topology import ACCEPTED, GENERATED, INNER, METRICS, MODEL_STAGES, READS
from ..client.cluster import Cluster
from ..client.connection import ABANDONED_SECONDS, CLOSE_SECONDS, COMMIT_SECONDS, close
from ..client.headers import Message
from ..client.internals.batches import RecordBatch, key_hash, to_batches
from ..client.internals.clients import new_producer, stop_producer
from ..client.internals.requests import stable_offset
from .outbox import Outbox

_MODEL_TOPICS = {READS[stage] for stage in MODEL_STAGES}
_round_robin = {topic: itertools.count() for topic in _MODEL_TOPICS}


class PartitionClaim:
    """The exclusive right to commit one partition's work.

    After any error, close it and make another. `room` is the size in bytes of the largest batch
    that every output topic accepts.
    """

    def __init__(self, cluster: Cluster, group: str, partition: TopicPartition, room: int) -> None:
        self._group = group
        self._partition = partition
        self._room = room
        self._accepted = cluster.topic(ACCEPTED)
        self._unfinished = False
        self._producer = new_producer(
            cluster,
            transactional_id=f"{group}.{partition.partition}",
            transaction_timeout_ms=ABANDONED_SECONDS * 1000,
            metadata_max_age_ms=60_000,
        )

    async def open(self, admin: AIOKafkaAdminClient) -> int | None:
        """Claim the partition, and return its committed offset, or None if it has none."""
        # 1. Fence the previous producer. Until this returns, its last commit may still complete.
        await self._producer.start()
        # 2. Only now read the offset. We avoid aiokafka's consumer here, because it mistakes a
        #    coordinator that is still loading for "no offset", and would start from the beginning.
        return await stable_offset(admin, self._group, self._partition)

    async def commit(self, messages: Mapping[TopicPartition, Sequence[Message]], end: int) -> None:
        """Publish `messages` and commit the input offset `end`, both or neither."""
        producer = self._producer
        async with asyncio.timeout(COMMIT_SECONDS):
            # 1. Begin.
            await producer.begin_transaction()
            self._unfinished = True
            # 2. Send.
            sends = [
                await producer.send_batch(batch, target.topic, partition=target.partition)
                for target, batch in self._interleaved(messages)
            ]
            # 3. Wait for every send. aiokafka would commit even though one had been refused.
            await asyncio.gather(*sends)
            # 4. Add the offset. If this came sooner, the broker would delay the sends.
            await producer.send_offsets_to_transaction({self._partition: end}, self._group)
            # 5. Commit.
            await producer.commit_transaction()
            self._unfinished = False

    async def count_partitions(self, topic: str) -> int:
        return len(await self._producer.partitions_for(topic))

    async def close(self) -> None:
        await close(self._release())

    async def _release(self) -> None:
        try:
            if self._unfinished:
                # Abort the open transaction now. The partition's next producer would abort it
                # anyway, but consumers of the output are blocked until then.
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(self._producer.abort_transaction(), CLOSE_SECONDS / 2)
        finally:
            await stop_producer(self._producer)

    def _interleaved(
        self, messages: Mapping[TopicPartition, Sequence[Message]]
    ) -> Iterator[tuple[TopicPartition, RecordBatch]]:
        """Alternate between partitions, so that one request adds them all to the transaction."""
        queues = [
            # `accepted` is not compressed, because that would slow down valid contracts.
            zip(itertools.repeat(to), to_batches(queue, self._room, to.topic != self._accepted))
            for to, queue in messages.items()
        ]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*queues)))


async def assign_partitions(
    outboxes: Iterable[Outbox], cluster: Cluster, claim: PartitionClaim
) -> dict[TopicPartition, list[Message]]:
    """Choose a partition for each message, keeping each key on one partition of the output topics.

    If a topic has as many partitions as the input, a record keeps its partition number, which
    respects whatever partitioner its producer used. Otherwise its key is hashed as Java's producer
    does it.
    """
    inputs = await claim.count_partitions(cluster.topic(GENERATED))
    placed: dict[TopicPartition, list[Message]] = defaultdict(list)
    for outbox in outboxes:
        for (role, origin), messages in outbox.messages.items():
            topic = cluster.topic(role)
            count = await claim.count_partitions(topic)
            if role in _MODEL_TOPICS:
                # Spread work for the model stages evenly over their partitions, so that every
                # worker can help with the model calls of one busy input partition.
                for message in messages:
                    placed[TopicPartition(topic, next(_round_robin[role]) % count)].append(message)
            elif count == inputs or role in INNER or role == METRICS:
                placed[TopicPartition(topic, origin % count)] += messages
            else:
                for message in messages:
                    key = message[0]
                    number = origin if key is None else key_hash(key)
                    placed[TopicPartition(topic, number % count)].append(message)
    return placed
