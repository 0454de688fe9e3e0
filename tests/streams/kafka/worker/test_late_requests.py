"""A connection breaks, but the request that was on it still reaches the real broker, late.

The break and the delay are staged. A proxy that resets its client would have the same effect.
"""

import asyncio
import contextlib

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.protocol.transaction import EndTxnRequest, TxnOffsetCommitRequest

from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.client.internals.connections import BrokerConnection
from micropatch.streams.kafka.worker.transaction import PartitionClaim

INPUTS = [b"0", b"1", b"2"]


@pytest.mark.parametrize(
    ("kind", "arrives_before"),
    [
        (EndTxnRequest, "send_offsets_to_transaction"),  # and commits verdicts with no offset
        (TxnOffsetCommitRequest, "commit_transaction"),  # and puts the offset back
    ],
)
def test_a_request_that_arrives_in_the_next_transaction_doubles_nothing(
    topics, monkeypatch, kind, arrives_before
):
    for name in ("generated", "accepted"):
        topics.create(name)
    cluster = Cluster(topics.address, topics.prefix)
    source, target = (TopicPartition(topics.full(name), 0) for name in ("generated", "accepted"))
    send, step = BrokerConnection.send, getattr(AIOKafkaProducer, arrives_before)
    delayed, arrived = [], []

    def breaking(link, request, expect_response=True):
        if isinstance(request, kind) and not delayed:
            delayed.append(request)
            link.close()
            raise errors.KafkaConnectionError("reset")
        return send(link, request, expect_response)

    async def work(admin):
        """As a lane does, but it dies at the end of the step that the late request meets."""
        claim = PartitionClaim(cluster, topics.prefix, source, 10_000)

        async def meeting(producer, *arguments):
            late = offset == 1 and not arrived
            if late:
                arrived.append(await admin._send_request(delayed[0]))
            if not late or kind is TxnOffsetCommitRequest:
                await step(producer, *arguments)
            if late:
                raise errors.KafkaError("died")

        monkeypatch.setattr(AIOKafkaProducer, arrives_before, meeting)
        try:
            for offset in range(await claim.open(admin) or 0, len(INPUTS)):
                await claim.commit({target: [(None, INPUTS[offset], [], None)]}, offset + 1)
        finally:
            await claim.close()

    async def run():
        async with connect(cluster) as admin, asyncio.timeout(60):
            while True:
                with contextlib.suppress(errors.KafkaError):
                    return await work(admin)

    monkeypatch.setattr(BrokerConnection, "send", breaking)
    asyncio.run(run())
    assert arrived
    assert [record.value for record in topics.read("accepted")["accepted"]] == INPUTS
