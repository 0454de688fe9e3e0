"""Which partition each record goes to."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from aiokafka import TopicPartition

from ...topology import GENERATED, INNER, METRICS, MODEL_STAGES, READS
from ..client.cluster import Cluster
from ..client.headers import Message
from ..client.internals import key_hash
from .outbox import Outbox
from .transaction import Claim

_SLOW = {READS[stage] for stage in MODEL_STAGES}
_turns = {topic: itertools.count() for topic in _SLOW}


async def place(
    outboxes: Iterable[Outbox], cluster: Cluster, claim: Claim
) -> dict[TopicPartition, list[Message]]:
    """Records with one key stay together, in order, on every topic that consumers read.

    Where such a topic has as many partitions as the input, a record keeps its partition number,
    and so whatever partitioner its producer used. Otherwise its key is hashed as Java's is.
    """
    inputs = await claim.count_partitions(cluster.topic(GENERATED))
    placed: dict[TopicPartition, list[Message]] = defaultdict(list)
    for outbox in outboxes:
        for (name, origin), messages in outbox.messages.items():
            topic = cluster.topic(name)
            count = await claim.count_partitions(topic)
            if name in _SLOW:
                # Dealt out in turn, so that one busy input partition can use every worker's calls.
                for message in messages:
                    placed[TopicPartition(topic, next(_turns[name]) % count)].append(message)
            elif count == inputs or name in INNER or name == METRICS:
                placed[TopicPartition(topic, origin % count)] += messages
            else:
                for message in messages:
                    key = message[0]
                    number = origin if key is None else key_hash(key)
                    placed[TopicPartition(topic, number % count)].append(message)
    return placed
