"""Older brokers, and zstd as other clients write it, on the real broker."""

import asyncio

import pytest
from aiokafka import TopicPartition

from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.internals.batches import HEADER_BYTES, _fetch_batch
from micropatch.streams.kafka.client.internals.clients import new_consumer
from micropatch.streams.kafka.client.internals.connections import BrokerConnection
from support.kafka_process import environment
from support.operating import call, start
from support.types import noise

OFFSET_FETCH = 9
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@pytest.mark.parametrize(("offset_fetch_version", "refused"), [(6, True), (7, False)])
def test_a_broker_before_2_5_is_refused_before_anything_is_written(
    topics, monkeypatch, offset_fetch_version, refused
):
    """The broker's list of versions is staged. Kafka 2.4 has OffsetFetch 6, and 2.5 has 7."""
    look_up = BrokerConnection._do_version_lookup

    async def as_an_old_broker(connection):
        await look_up(connection)
        connection._versions[OFFSET_FETCH] = 0, offset_fetch_version

    monkeypatch.setattr(BrokerConnection, "_do_version_lookup", as_an_old_broker)
    done = call("publish", "-", "--broker", topics.address, "--prefix", topics.prefix, input="{}")
    assert done.exit_code == (2 if refused else 0)
    assert (f"{topics.address}: it is older than Kafka 2.5" in done.stderr) == refused
    assert bool(topics.partitions("generated")) != refused


async def first_frame(topics):
    """The compressed part of the first batch on `accepted`, as the broker stores it."""
    partition = TopicPartition(topics.full("accepted"), 0)
    async with new_consumer(Cluster(topics.address), partition.topic) as consumer:
        data, _ = await _fetch_batch(consumer._client, partition, 0)
    return data[HEADER_BYTES:]


@pytest.mark.parametrize("compressed_by", ["java", "librdkafka"])
def test_a_large_zstd_record_is_read_with_only_aiokafkas_own_codec(topics, tmp_path, compressed_by):
    """On a topic that asks for zstd, the broker compresses with the Java client's code."""
    java = compressed_by == "java"
    config = {"max.message.bytes": "8000000", "compression.type": "zstd" if java else "producer"}
    topics.create("accepted", 1, config)
    value = f'{{"note":"{noise(3_000_000)}"}}'.encode()
    topics.send([{"value": value}], "accepted", **{"compression.type": "none" if java else "zstd"})

    frame = asyncio.run(first_frame(topics))
    assert frame.startswith(ZSTD_MAGIC) and len(frame) > 2**20
    if java:
        assert not frame[4] & 0b1110_0000, "the frame states its content size"

    for name in ("zstandard", "backports"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    where = "--broker", topics.address, "--prefix", topics.prefix
    env = environment(PYTHONPATH=str(tmp_path))
    with start("tail", "accepted", "--no-follow", *where, env=env) as tail:
        printed, errors = tail.communicate(timeout=60)
    assert (errors, printed == value + b"\n") == (b"", True)
