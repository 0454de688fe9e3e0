"""Topics and offsets that go missing, on a real broker that creates any topic it is asked about."""

import asyncio
import signal

import pytest
from aiokafka import TopicPartition, errors

from micropatch.schemas.case import Stage
from micropatch.streams.kafka.client.cluster import Cluster, ClusterError
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.client.internals.clients import (
    new_consumer,
    new_producer,
    stop_producer,
)
from micropatch.streams.kafka.client.internals.connections import BrokerConnection
from micropatch.streams.kafka.worker.offsets import TopicWatcher
from support import kafka_workload as workload
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import wait_until
from support.kafka_process import WorkerProcess
from support.operating import start

VALIDATOR = ("--partitions", 1, "--stages", "validator")


def delete(topics, name):
    topics.admin.delete_topics([topics.full(name)])[topics.full(name)].result(30)
    wait_until(lambda: not topics.partitions(name), "the topic to go", pause=0.01)


def last_words(worker):
    assert worker.process.wait(30) == 2
    return worker.log.splitlines()[-1]


def test_no_client_of_ours_makes_the_broker_create_a_topic(topics):
    async def ask():
        cluster = Cluster(topics.address, topics.prefix)
        async with connect(cluster) as admin:
            producer, consumer = new_producer(cluster), new_consumer(cluster)
            await producer.start()
            await consumer.start()
            await admin.describe_topics([topics.full("admin")])
            wanted = TopicPartition(topics.full("consumer"), 0)
            asking = producer.send(topics.full("producer"), b"{}"), consumer.end_offsets([wanted])
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*asking), 0.5)
            await stop_producer(producer)
            await consumer.stop()

    asyncio.run(ask())
    topics.send([{"value": b"{}"}], "theirs")  # as any other client does
    found = [topics.partitions(name) for name in ("admin", "producer", "consumer", "theirs")]
    assert found == [[], [], [], [0]]


def test_a_deleted_output_stops_the_worker_and_the_next_one_makes_it_and_loses_nothing(topics):
    with WorkerProcess(topics, *VALIDATOR, http=False) as worker:
        worker.await_ready()
        delete(topics, "failed")
        topics.send([workload.record(0, "bad_input")])
        assert f"the topic {topics.full('failed')} was deleted" in last_words(worker)
    assert not topics.partitions("failed")
    with WorkerProcess(topics, *VALIDATOR, http=False) as worker:
        assert worker.await_ready().events("topics_created")[0]["topics"] == [topics.full("failed")]
        topics.await_verdicts(1, check=worker.check)
    assert topics.setting("failed", "retention.ms") == "-1"
    assert workload.audit(topics, ["bad_input"]).clean


def test_an_input_that_is_made_again_unseen_is_not_read_from_the_old_position(topics):
    with WorkerProcess(topics, *VALIDATOR, http=False) as worker:
        worker.await_ready()
        topics.send([workload.record(0)])
        topics.await_verdicts(1, check=worker.check)
        worker.signal(signal.SIGSTOP)
        delete(topics, "generated")
        topics.create("generated")
        topics.send(map(workload.record, [1, 2, 3]))
        worker.signal(signal.SIGCONT)
        assert "was deleted and created again" in last_words(worker)
    flow = flow_of(["analysis"])
    with local_worker(topics, flow, stages=[Stage.VALIDATOR], start="oldest") as worker:
        worker.await_verdicts(4)
    assert workload.audit(topics, ["none"] * 4).clean


def test_a_group_that_loses_its_offsets_under_a_worker_is_not_taken_for_a_new_one(topics):
    topics.create("generated")

    async def claim_with_no_offset(anchored):
        cluster = Cluster(topics.address, topics.prefix)
        async with connect(cluster) as admin:
            await TopicWatcher(admin, cluster, anchored).check_new_partition("generated")

    with local_worker(
        topics, flow_of(["trip"]), stages=[Stage.ROUTER]
    ):  # which leaves the input alone
        asyncio.run(claim_with_no_offset([]))
        with pytest.raises(ClusterError, match="lost its offsets"):
            asyncio.run(claim_with_no_offset(["generated"]))


def test_the_check_before_a_commit_waits_out_a_short_outage(topics, monkeypatch):
    """The broken connections are staged."""
    topics.create("generated")
    send, failures = BrokerConnection.send, [errors.KafkaConnectionError("reset")] * 3

    def breaking(link, request, expect_response=True):
        if failures:
            link.close()
            raise failures.pop()
        return send(link, request, expect_response)

    async def check():
        cluster = Cluster(topics.address, topics.prefix)
        async with connect(cluster) as admin:
            monkeypatch.setattr(BrokerConnection, "send", breaking)
            await TopicWatcher(admin, cluster).check_topic("generated")

    asyncio.run(check())
    assert not failures


def test_tail_says_that_its_topic_was_deleted(topics):
    topics.create("accepted")
    topics.send([{"value": b"{}"}], "accepted")
    where = "--broker", topics.address, "--prefix", topics.prefix
    with start("tail", "accepted", "--from-beginning", *where) as tail:
        try:
            assert tail.stdout.readline() == b"{}\n"
            delete(topics, "accepted")
            assert (tail.wait(30), b"has been deleted" in tail.stderr.read()) == (2, True)
        finally:
            tail.kill()
    assert not topics.partitions("accepted")
