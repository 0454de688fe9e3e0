"""Where a gate starts to read when it has no offsets, on the real broker."""

import asyncio
import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from micropatch.schemas.case import Stage
from micropatch.streams.kafka.client.cluster import Cluster, ClusterError, TopicPlan
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.client.topics import create_missing
from micropatch.streams.kafka.worker.offsets import choose_start
from micropatch.streams.topology import READERS, TOPICS
from support import kafka_workload as workload
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import wait_until
from support.kafka_process import WorkerProcess
from support.operating import call

GROUPS = [*Stage, "resubmissions"]


def gate(topics, **settings):
    return local_worker(topics, flow_of(["analysis"]), **settings)


def decide(topics, start=None, roles=READERS):
    """All that a worker does about its offsets as it starts."""

    async def run():
        cluster = Cluster(topics.address, topics.prefix)
        async with connect(cluster) as admin:
            await create_missing(admin, cluster, TOPICS, TopicPlan(1))
            await choose_start(admin, cluster, roles, start)

    asyncio.run(run())


def send(topics, numbers, kind="none", **more):
    topics.send(workload.record(number, kind) | more for number in numbers)


def history(topics, output="accepted", partitions=1):
    """A pipeline that ran before this gate did."""
    topics.create("generated", partitions)
    topics.create(output)
    for partition in range(partitions):
        send(topics, [100 + partition], partition=partition)
    topics.send([{"value": b"{}", "headers": {"micropatch-id": "-1"}}], output)


def accepted(topics):
    return sorted(int(each.id) for each in topics.read("accepted")["accepted"] if each.id != "-1")


def forget(topics, *groups):
    """What Kafka does to a group that has had no member for a week."""
    names = [f"micropatch.{topics.prefix}.{group}" for group in groups]
    for done in topics.admin.delete_consumer_groups(names).values():
        done.result(30)


def test_the_command_says_what_to_type_and_then_takes_it(topics):
    history(topics)
    with WorkerProcess(topics, "--partitions", 1, http=False) as refused:
        assert refused.process.wait(60) == 2
        (line,) = [line for line in refused.log.splitlines() if not line.startswith("{")]
    assert f"{topics.prefix}.accepted already has records" in line
    assert all(f"--start {word}" in line for word in ("oldest", "newest", "TIME"))

    with WorkerProcess(topics, "--start", "newest", http=False) as worker:
        (chosen,) = worker.await_ready().events("start_chosen")
        send(topics, [1])
        topics.await_verdicts(2, check=worker.check)
    assert chosen["offsets_skipped"] == {topics.full("generated"): 1}
    assert accepted(topics) == [1]


def test_a_start_that_is_no_time_is_a_wrong_call():
    done = call("worker", "--type", "trip", "--start", "latest")
    assert (done.exit_code, "expected oldest, newest, a time" in done.stderr) == (2, True)


def test_a_record_on_failed_alone_is_enough_to_refuse(topics):
    history(topics, "failed")
    with pytest.raises(ClusterError, match="failed already has records"):
        decide(topics)


def test_output_that_has_expired_counts_while_there_is_input_to_replay(topics):
    """Offsets expire after a week, and so does `accepted`. The input may be kept for longer."""

    def expire(name):
        for done in topics.admin.delete_records([TopicPartition(topics.full(name), 0, 1)]).values():
            done.result(30)

    history(topics)
    expire("accepted")
    with pytest.raises(ClusterError, match="accepted has had records"):
        decide(topics)
    expire("generated")
    decide(topics)


def test_aborted_records_and_markers_are_no_output_but_an_open_transaction_may_be(topics):
    topics.create("accepted")
    producer = topics.producer(**{"transactional.id": topics.prefix})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topics.full("accepted"), b"{}")
    producer.flush(30)
    with pytest.raises(ClusterError, match="already has records"):
        decide(topics)
    producer.abort_transaction(30)
    assert topics.read("accepted") == {"accepted": []}
    send(topics, [1])
    with gate(topics) as worker:
        worker.await_verdicts(1)


def test_a_time_starts_each_partition_at_its_first_record_since_then(topics):
    history(topics, partitions=2)
    later = round(time.time() * 1000) + 60_000
    send(topics, [1, 2], partition=0, timestamp=later)
    with gate(topics, start=datetime.fromtimestamp(later / 1000, UTC)) as worker:
        send(topics, [3], partition=1)
        worker.await_verdicts(4)
    assert accepted(topics) == [1, 2, 3]


def test_newest_left_in_the_command_skips_nothing_on_idle_or_added_partitions(topics):
    history(topics, partitions=2)
    with gate(topics, start="newest") as worker:
        send(topics, [1], partition=0)
        worker.await_verdicts(2)
    name = topics.full("generated")
    topics.admin.create_partitions([NewPartitions(name, 3)])[name].result(30)
    wait_until(lambda: len(topics.partitions("generated")) == 3, "the new partition")
    for partition in range(3):
        send(topics, [10 + partition], partition=partition)
    with gate(topics, start="newest") as worker:
        worker.await_verdicts(5)
    decide(topics, "oldest")
    assert topics.committed("validator") == 3 + 2 + 1
    assert accepted(topics) == [1, 10, 11, 12]


@pytest.mark.parametrize("start", [None, "newest"])
def test_workers_that_start_together_agree(topics, start):
    if start:
        history(topics, partitions=2)
    else:
        topics.create("generated", 2)
        send(topics, range(20, 60))
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        gates = [gate(topics, start=start) for _ in range(3)]
        worker, *_ = pool.map(stack.enter_context, gates)
        send(topics, range(20))
        worker.await_verdicts(21 if start else 60)
    assert accepted(topics) == list(range(20 if start else 60))


def test_a_stage_that_starts_later_than_the_validator_needs_no_start(topics):
    with gate(topics, stages=[Stage.VALIDATOR]) as validator:
        send(topics, [0], "deterministic")
        send(topics, [1])
        validator.await_verdicts(1)
    with gate(topics, stages=list(Stage)[1:], start="newest") as others:
        others.await_verdicts(2)
    assert accepted(topics) == [0, 1]


@pytest.mark.parametrize("start", ["oldest", "newest", "suggested"])
def test_after_offsets_expire_no_old_repair_or_answer_is_replayed_and_no_new_answer_is_lost(
    topics, start
):
    def answer(id):
        where = "--broker", topics.address, "--prefix", topics.prefix
        assert call("answer", id, "net_margin", "--by", "me", *where).exit_code == 0

    with gate(topics) as worker:
        send(topics, [0], "deterministic")
        send(topics, [1, 2], "needs_clarification")
        worker.await_verdicts(3)
        answer(1)
        wait_until(lambda: len(accepted(topics)) == 2, "the first answer's verdict")
    forget(topics, *GROUPS)
    answer(2)
    send(topics, [3])

    with pytest.raises(ClusterError, match="when this gate last worked") as refusal:
        decide(topics)
    suggested = datetime.fromisoformat(re.search(r"such as (\S+),", str(refusal.value))[1])
    expected = {"oldest": [0, 0, 1, 2, 3, 4], "newest": [0, 1, 2, 4], "suggested": [0, 1, 2, 3, 4]}
    with gate(topics, start=suggested if start == "suggested" else start):
        send(topics, [4], "deterministic")  # it follows any replay through the repair topics
        wait_until(lambda: {2, 4} <= {*accepted(topics)}, "the verdicts")
    assert accepted(topics) == expected[start]


def test_one_stage_that_lost_its_offsets_stops_only_its_own_workers(topics):
    with gate(topics) as worker:
        send(topics, [0], "deterministic")
        worker.await_verdicts(1)
    forget(topics, "applier")
    decide(topics, "newest", roles=["generated", "resubmissions"])
    with pytest.raises(ClusterError, match=r"\.applier has no offsets"):
        decide(topics)


def test_what_the_release_before_left_unread_needs_no_start(topics):
    """That release had no `resubmissions` group, and gave no offsets to a stage that never ran."""
    with gate(topics, stages=[Stage.VALIDATOR]) as validator:
        send(topics, [0], "deterministic")
        send(topics, [1])
        validator.await_verdicts(1)
    forget(topics, *GROUPS[1:])
    with gate(topics) as worker:
        worker.await_verdicts(2)
    assert accepted(topics) == [0, 1]
