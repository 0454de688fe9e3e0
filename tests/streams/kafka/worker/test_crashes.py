"""Real worker processes, killed and frozen at the worst moments."""

import asyncio
import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.protocol.commit import OffsetFetchResponse_v3
from confluent_kafka import TopicPartition as Position

from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.client.internals.requests import stable_offset
from micropatch.streams.kafka.worker.transaction import PartitionClaim
from support import kafka_workload as workload
from support.kafka_client import Topics, wait_until
from support.kafka_process import WorkerProcess

WITHOUT_MODELS = {"none": 90, "deterministic": 4, "needs_clarification": 3, "unreadable": 3}
ONE = ("--partitions", 1)


def backlog(topics, count, mix=WITHOUT_MODELS):
    kinds = workload.mixed(count, mix=mix)
    topics.create("generated")
    topics.send(workload.record(number, kind) for number, kind in enumerate(kinds))
    return kinds


def written(topics, isolation):
    found = topics.read("accepted", "failed", "issues", isolation=isolation)
    return sum(map(len, found.values()))


def test_kill_9_on_either_side_of_a_commit_leaves_one_verdict_an_input(broker):
    """Side by side, since each must sit out the dead worker's session."""
    runs = {fault: Topics(broker.address) for fault in ("die-before-commit", "die-after-commit")}
    with contextlib.ExitStack() as stack:
        for fault, topics in runs.items():
            kinds = backlog(topics, 2000)
            with WorkerProcess(topics, *ONE, fault=fault) as doomed:
                assert doomed.process.wait(60) == -signal.SIGKILL
            assert topics.committed("validator") < 2000, "it died too late to prove anything"
            stack.enter_context(WorkerProcess(topics, *ONE))
        for topics in runs.values():
            topics.await_verdicts(2000)
            assert workload.audit(topics, kinds).clean
    before = runs["die-before-commit"]
    assert written(before, "read_uncommitted") > written(before, "read_committed")


def test_a_worker_frozen_inside_a_transaction_is_fenced_when_it_wakes(topics):
    kinds = backlog(topics, 6000, {"none": 1})
    alone = (*ONE, "--stages", "validator")
    with WorkerProcess(topics, *alone, fault="freeze-before-commit") as zombie:
        state = psutil.Process(zombie.pid).status
        wait_until(lambda: zombie.check() or state() == psutil.STATUS_STOPPED, "the freeze")
        with WorkerProcess(topics, *alone) as heir:
            topics.await_verdicts(len(kinds), check=heir.check)
            zombie.signal(signal.SIGCONT)
            (first, *_) = wait_until(lambda: zombie.events("partition_restarting"), "the fence")
            assert "Fenced" in first["error"]
            wait_until(lambda: len(topics.members("validator")) == 2, "it to rejoin")
            heir.signal(signal.SIGTERM)
            heir.process.wait(10)
        topics.send([workload.record(len(kinds))])
        topics.await_verdicts(len(kinds) + 1, check=zombie.check)
    assert workload.audit(topics, [*kinds, "none"]).clean
    assert written(topics, "read_uncommitted") > written(topics, "read_committed")


def test_sigterm_leaves_the_group_at_once_with_no_transaction_open(topics):
    kinds = backlog(topics, 20_000, {"none": 1})
    with WorkerProcess(topics, *ONE) as worker:
        wait_until(lambda: worker.check() or topics.partitions("metrics"), "the topics")
        topics.await_verdicts(1, check=worker.check)
        worker.signal(signal.SIGTERM)
        assert worker.process.wait(10) == 0
    assert topics.members("validator") == []
    done = len(topics.read("accepted", seconds=10)["accepted"])
    assert done == topics.committed("validator") < len(kinds)


def test_records_that_expired_unread_are_reported(topics):
    backlog(topics, 1, {"none": 1})
    alone = (*ONE, "--stages", "validator")
    with WorkerProcess(topics, *alone) as worker:
        worker.await_ready()
        topics.await_verdicts(1)
        worker.signal(signal.SIGTERM)
        worker.process.wait(10)
    topics.send(map(workload.record, [1, 2, 3]))
    (deleted,) = topics.admin.delete_records([Position(topics.full("generated"), 0, 3)]).values()
    deleted.result(30)
    with WorkerProcess(topics, *alone) as worker:
        topics.await_verdicts(2, check=worker.check)
        (event,) = worker.events("records_expired")
    assert (event["level"], event["first"], event["last"]) == ("error", 1, 2)


def test_a_coordinator_that_is_loading_is_not_taken_for_a_new_partition(topics):
    """The one reply is staged, since a real coordinator loads in milliseconds."""
    topics.create("generated")

    async def claim_while_loading():
        cluster = Cluster(topics.address, topics.prefix)
        claim = PartitionClaim(
            cluster, topics.prefix, TopicPartition(topics.full("generated"), 0), 10_000
        )
        async with connect(cluster) as admin:
            send = admin._send_request

            async def loading(request, node_id=None):
                if request.API_KEY != OffsetFetchResponse_v3.API_KEY:
                    return await send(request, node_id)
                return OffsetFetchResponse_v3(0, [], errors.CoordinatorLoadInProgressError.errno)

            admin._send_request = loading
            try:
                with pytest.raises(errors.CoordinatorLoadInProgressError):
                    await claim.open(admin)
            finally:
                await claim.close()

    asyncio.run(claim_while_loading())


def test_an_offset_is_not_read_while_a_commit_of_it_is_under_way(topics):
    topics.create("generated")
    cluster, partition = Cluster(topics.address), TopicPartition(topics.full("generated"), 0)

    async def read_around_a_commit():
        other = AIOKafkaProducer(transactional_id=topics.prefix, **cluster.client_options())
        async with other, connect(cluster) as admin:
            async with other.transaction():
                await other.send_offsets_to_transaction({partition: 7}, topics.prefix)
                with pytest.raises(errors.KafkaError):
                    await stable_offset(admin, topics.prefix, partition)
            for _ in range(300):
                with contextlib.suppress(errors.KafkaError):
                    return await stable_offset(admin, topics.prefix, partition)
                await asyncio.sleep(0.1)

    assert asyncio.run(read_around_a_commit()) == 7


@pytest.mark.usefixtures("broker")  # for its skip: the run starts its own, in order to kill it
def test_a_short_chaos_run_loses_and_doubles_nothing():
    script = Path(__file__).parents[4] / "benchmarks" / "chaos.py"
    short = ["--inputs", "2000", "--partitions", "3", "--brokers", "1", "--mode", "inline"]
    short += ["--faults", "3"]
    short += [f"--only={kind}" for kind in ("worker-killed", "worker-frozen", "leader-killed")]
    done = subprocess.run([sys.executable, script, *short], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lost 0, duplicated 0, wrong 0" in done.stdout
