"""Three real brokers with Kafka's own time limits, one of which freezes or dies."""

import time

import pytest
from click.testing import CliRunner

from micropatch.cli.main import main
from support import kafka_workload as workload
from support.broker import BrokerUnavailable, running_three
from support.kafka_client import Topics, wait_until
from support.kafka_cluster import Roles, frozen
from support.kafka_process import WorkerProcess

pytestmark = pytest.mark.kafka
PARTITIONS = range(6)
VALIDATOR = ("--stages", "validator")


@pytest.fixture
def trio():
    try:
        with running_three() as started:
            yield started
    except BrokerUnavailable as error:
        pytest.skip(str(error))


def test_one_broker_of_three_freezes_and_later_dies(trio):
    """One test, so that a parallel run starts one cluster."""
    topics = Topics(trio.address)
    with WorkerProcess(topics, *VALIDATOR) as worker:
        worker.await_ready()
        send(topics, PARTITIONS)
        topics.await_verdicts(len(PARTITIONS), check=worker.check)
        roles = Roles(topics)
        node = roles.group_coordinator("validator")
        assert node in {roles.leader("generated", n) for n in PARTITIONS}
        assert node in {roles.transaction_coordinator("validator", n) for n in PARTITIONS}
        sick = trio.brokers[node]
        well = ",".join(each.address for each in trio.brokers.values() if each is not sick)
        with frozen(sick):
            a_frozen_broker_stalls_no_partition_for_long(worker, topics.prefix, sick, well, roles)
            topics_made_meanwhile_have_three_copies(sick, well)
        wait_until(lambda: worker.events("broker_joined"), "the broker to come back")
        assert not worker.events("cluster_unreachable")
    sick.kill()
    commands_start_while_a_dead_broker_is_still_listed(sick, well)


def a_frozen_broker_stalls_no_partition_for_long(worker, prefix, sick, well, roles):
    struck, topics = time.monotonic(), Topics(well, prefix)
    # What can be published at once is caught in open transactions. The rest follows the failover.
    early = [n for n in PARTITIONS if roles.leader("generated", n) != sick.node]
    send(topics, early, first=len(PARTITIONS))
    (left,) = wait_until(lambda: worker.events("broker_left"), "the log to name the broker")
    assert (left["broker"], left["address"], left["running"]) == (sick.node, sick.address, 2)
    topics, count = Topics(well, prefix), 2 * len(PARTITIONS) + len(early)
    send(topics, PARTITIONS, first=count - len(PARTITIONS))
    topics.await_verdicts(count, 90, worker.check)
    # Usually under 20. A commit that the freeze catches can keep Kafka's own coordinator waiting
    # for up to 50 on a busy machine. aiokafka's waits, which this guards against, take over 100.
    assert time.monotonic() - struck < 75, worker.log
    assert workload.audit(topics, ["none"] * count).clean


def topics_made_meanwhile_have_three_copies(sick, well):
    topics = Topics(well)
    run(topics, sick, "publish", "-", stdin="{}")
    assert copies(topics, "generated") == {3}
    assert topics.setting("generated", "min.insync.replicas") == "2"


def commands_start_while_a_dead_broker_is_still_listed(sick, well):
    topics = Topics(well)
    with WorkerProcess(Topics(f"{sick.address},{well}", topics.prefix), *VALIDATOR) as worker:
        for _ in range(8):  # the broker to ask is picked by chance
            done = run(Topics(well), sick, "tail", "--no-follow", "accepted", status=2)
            assert "does not exist" in done.output
        run(topics, sick, "publish", "-", stdin="{}")
        worker.await_ready()
        assert worker.events("topics_created")[0]["copies"] == 3
    assert copies(topics, "accepted") == copies(topics, "generated") == {3}


def send(topics, partitions, first=0):
    topics.send(workload.record(n) | {"partition": p} for n, p in enumerate(partitions, first))


def run(topics, sick, *args, stdin=None, status=0):
    where = ["--broker", f"{sick.address},{topics.address}", "--prefix", topics.prefix]
    done = CliRunner().invoke(main, [*args, *where], input=stdin)
    assert done.exit_code == status, done.output
    return done


def copies(topics, name):
    partitions = topics.admin.list_topics(timeout=30).topics[topics.full(name)].partitions
    return {len(each.replicas) for each in partitions.values()}
