"""Services that refuse or hide a topic's setting, staged on the real broker."""

import asyncio

import pytest

from micropatch.streams.kafka.client import topics as module
from micropatch.streams.kafka.client.cluster import Cluster, ClusterError, TopicPlan
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.client.topics import create_missing, read_limits
from support.kafka_backend import flow_of, local_worker
from support.kafka_settings import refuse_settings

DAY = 86_400_000


def on(topics, function, *arguments, **options):
    async def run():
        cluster = Cluster(topics.address, topics.prefix, **options)
        async with connect(cluster) as admin:
            return await function(admin, cluster, *arguments)

    return asyncio.run(run())


def refuse(monkeypatch, *keys):
    refuse_settings(monkeypatch, lambda key, value: key in keys)


@pytest.mark.parametrize("keys", [("min.insync.replicas",), ("retention.ms", "cleanup.policy")])
def test_a_topic_does_without_just_the_settings_that_are_refused(topics, monkeypatch, keys):
    refuse(monkeypatch, *keys)
    created = on(topics, create_missing, ["generated", "failed"], TopicPlan(1))
    assert [each.refused for each in created.values()] == [keys, keys]
    assert topics.setting("failed", "max.message.bytes") == str(module.MAX_BYTES)


def warnings_of_a_worker(topics, caplog):
    with local_worker(topics, flow_of(["trip"]), stages=["router"]):
        return {each.msg: each.fields for each in caplog.records if each.levelname == "WARNING"}


def test_failed_and_the_ledger_keep_their_records_and_the_other_topics_do_not(topics, caplog):
    assert warnings_of_a_worker(topics, caplog) == {}
    on(topics, create_missing, ["resubmitted"], TopicPlan(1))
    for name in ("failed", "resubmitted"):
        assert [topics.setting(name, f"retention.{by}") for by in ("ms", "bytes")] == ["-1", "-1"]
    assert topics.setting("accepted", "retention.ms") == str(7 * DAY)


def test_where_retention_is_capped_failed_gets_the_most_it_can_and_the_log_says_so(
    topics, caplog, monkeypatch
):
    def over_the_cap(key, value):
        return key == "retention.ms" and not 0 < int(value) <= 45 * DAY

    refuse_settings(monkeypatch, over_the_cap)
    warned = warnings_of_a_worker(topics, caplog)
    assert warned["settings_refused"]["topics"] == {topics.full("failed"): ("retention.ms",)}
    assert warned["failures_expire"]["settings"] == {"retention.ms": str(30 * DAY)}


def test_an_older_failed_topic_is_left_as_it_is_with_a_warning(topics, caplog):
    topics.create("failed", config={"retention.ms": str(7 * DAY)})
    assert [*warnings_of_a_worker(topics, caplog)] == ["failures_expire"]
    assert topics.setting("failed", "retention.ms") == str(7 * DAY)


def test_a_retention_that_was_chosen_is_never_left_out(topics, monkeypatch):
    refuse(monkeypatch, "retention.ms")
    with pytest.raises(ClusterError, match=r"cannot create the topic .*retention\.ms"):
        on(topics, create_missing, ["failed"], TopicPlan(1, retention_days=30))
    assert not topics.partitions("failed")


@pytest.mark.parametrize("shown", [{}, {"max.message.bytes": None, "cleanup.policy": ""}])
def test_hidden_settings_are_assumed(topics, monkeypatch, shown):
    async def hiding(*given):
        return [(topic, error, shown) for topic, error, _ in await real(*given)]

    real = module.topic_configs
    monkeypatch.setattr(module, "topic_configs", hiding)
    on(topics, create_missing, ["failed"], TopicPlan(1))
    limit = on(topics, read_limits, ["failed"])["failed"]
    assert limit.hidden == ("max.message.bytes", "cleanup.policy")
    assert 900_000 < limit.room < 1_000_000 and not (limit.compacted or limit.keeps_codec)
