"""Each bad record gives one fail-closed record that says where it is, and the next goes on."""

import asyncio
import json
import time

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer import message_accumulator
from aiokafka.record import default_records
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from micropatch import Outcome
from micropatch.router.flow import Flow
from micropatch.schemas.case import Stage
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.client.cluster import Cluster, ClusterError
from micropatch.streams.kafka.worker.lane import PartitionReader
from micropatch.streams.loader import load_types
from micropatch.streams.topology import INNER
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import wait_until
from support.types import noise, order, write_type

REPAIR = {"enums": ["/status"]}
RULE = """
def moody(contract, context):
    if contract["customer"] == "raise":
        raise KeyError("no such customer")
    if contract["customer"] == "exit":
        raise SystemExit(3)
    if contract["customer"] == "cancel":
        raise __import__("asyncio").CancelledError
    if contract["customer"] == "interrupt":
        raise KeyboardInterrupt
    if contract["customer"] == "slow":
        __import__("time").sleep(0.05)
"""


@pytest.fixture
def flow(tmp_path):
    path = write_type(tmp_path, repair=REPAIR, code=RULE, rules=["checks:moody"])
    return flow_of([path])


def text(**changes):
    return json.dumps(order(**changes)).encode()


def named(id, value=None, headers=(), **more):
    return {"value": value or text(), "headers": [("micropatch-id", id), *headers], **more}


def verdicts(topics):
    """The accepted ids, and the failed outcomes by their source, without the prefix."""
    found = topics.read("accepted", "failed")
    failed = [Outcome.from_json(record.value) for record in found["failed"]]
    by_source = {each.input.source.removeprefix(f"{topics.prefix}."): each for each in failed}
    assert len(by_source) == len(failed)
    return sorted(record.id for record in found["accepted"]), by_source


def test_bad_input_fails_closed_with_its_cause_and_its_original(topics, flow):
    bad = [
        ({"value": b"\xff\xfe{\x00"}, "bad_input", "not_text"),
        ({"value": b""}, "bad_input", "empty"),
        ({"value": None, "key": b"k"}, "bad_input", "tombstone"),
        ({"value": None, "key": None}, "bad_input", "tombstone"),
        (named("a", headers=[("micropatch-type", b"nope")]), "unknown_type", "unknown_type"),
        (named("b", headers=[("micropatch-type", b"\xff")]), "bad_input", "bad_header"),
        (named("c", headers=[("micropatch-context", b"{")]), "bad_input", "bad_header"),
        (named("d", headers=[("micropatch-context", b"[]")]), "bad_input", "bad_header"),
        (named("e", headers=[("micropatch-id", b"other")]), "bad_input", "bad_header"),
        (named("p", headers=[("micropatch-parsed", b"yes")]), "bad_input", "bad_header"),
        (named("f" * 2000), "bad_input", "bad_header"),
        (named("g", text(customer="raise")), "rule_error", "rule_error"),
        (named("h", text(customer="exit")), "rule_error", "rule_error"),
        (named("j", text(customer="cancel")), "rule_error", "rule_error"),
        (named("i", b"[" * 5000), "too_large", "too_deep"),
    ]
    harmless = [("micropatch-id", b"last"), ("micropatch-context", None), ("micropatch-type", b"")]
    with local_worker(topics, flow) as worker:
        topics.send([*(record for record, _, _ in bad), named("last", headers=harmless)])
        worker.await_verdicts(len(bad) + 1)

    accepted, failed = verdicts(topics)
    assert accepted == ["last"]
    assert len(failed) == len(bad)
    for offset, (record, reason, code) in enumerate(bad):
        outcome = failed[f"generated/0@{offset}"]
        assert (outcome.reason, outcome.issues[0].code) == (reason, code)
        assert outcome.input.raw == record["value"]


class Latin1(str):
    def encode(self, *_):
        return str(self).encode("latin-1")


async def publish_with_a_latin1_header(topics, codec, stamp=None):
    """One batch that is aborted and one that is committed, each with a bad record inside."""
    settings = {"transactional_id": topics.prefix, "compression_type": codec}
    async with AIOKafkaProducer(bootstrap_servers=topics.address, **settings) as producer:
        for turn, end in [(b"no", producer.abort_transaction), (b"", producer.commit_transaction)]:
            batch = producer.create_batch()
            for id, name in [(b"before", "fine"), (b"bad", Latin1("café")), (b"after", "fine")]:
                headers = [(name, b"1"), ("flag", None), ("micropatch-id", turn + id)]
                batch.append(timestamp=stamp, key=b"k", value=text(), headers=headers)
            await producer.begin_transaction()
            await (await producer.send_batch(batch, topics.full("generated"), partition=0))
            await end()


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_a_header_name_that_is_not_utf8_costs_only_its_own_record(topics, flow, codec, monkeypatch):
    topics.create("generated")
    with monkeypatch.context() as patch:  # no Python client writes such a name by itself
        builder = default_records._DefaultRecordBatchBuilderPy
        patch.setattr(message_accumulator, "DefaultRecordBatchBuilder", builder)
        asyncio.run(publish_with_a_latin1_header(topics, codec))
    with local_worker(topics, flow) as worker:
        worker.await_verdicts(3)
        topics.send([named("later")])
        worker.await_verdicts(4)

    accepted, failed = verdicts(topics)
    assert accepted == ["after", "before", "later"]
    (outcome,) = failed.values()
    assert (outcome.id, outcome.reason, outcome.input.raw) == ("bad", "bad_input", text())
    assert "not UTF-8" in outcome.detail
    neighbour = topics.read("accepted")["accepted"][0]
    assert (neighbour.key, neighbour.value) == (b"k", text())
    assert neighbour.header_list[:2] == [("fine", b"1"), ("flag", None)]


@pytest.mark.parametrize("clock", ["CreateTime", "LogAppendTime"])
def test_the_neighbours_of_a_bad_header_name_keep_the_time_that_any_consumer_sees(
    topics, clock, monkeypatch
):
    topics.create("generated", 1, {"message.timestamp.type": clock, "retention.ms": "-1"})
    builder = default_records._DefaultRecordBatchBuilderPy
    monkeypatch.setattr(message_accumulator, "DefaultRecordBatchBuilder", builder)
    began = time.time() * 1000
    asyncio.run(publish_with_a_latin1_header(topics, None, stamp=1000))

    async def read():
        partition = TopicPartition(topics.full("generated"), 0)
        reader = PartitionReader(Cluster(topics.address), partition, lambda: 2**20)
        await reader.open(None)
        try:
            while not (records := (await reader.take())[0]):
                pass
            return records
        finally:
            await reader.close()

    (stamp,) = {record.timestamp for record in asyncio.run(read())}
    assert stamp == 1000 if clock == "CreateTime" else stamp >= int(began)


def test_a_record_too_large_to_forward_fails_closed(topics, flow):
    limits = {"accepted": 20_000, "issues": 30_000, "receipts": 15_000, "failed": 4096}
    for name, limit in limits.items():
        # Such a topic measures a record as it is, however well it was compressed.
        topics.create(
            name, 1, {"max.message.bytes": str(limit), "compression.type": "uncompressed"}
        )
    records = [
        named("valid", text(note="x" * 25_000)),
        named("case", text(note="x" * 35_000, status="open")),
        named("receipt", text(note="x" * 10_000, status="open")),
        named("invalid", text(note="x" * 10_000, customer="raise")),
        named("headers", headers=[("big", b"x" * 25_000)], key=b"k"),
        named("key", key=b"k" * 25_000),
        named("\x01" * 1000, text(note="x" * 25_000)),
        *(named(f"fits-{n}", text(note="x" * 19_000)) for n in range(3)),
    ]
    with local_worker(topics, flow) as worker:
        topics.send(records)
        worker.await_verdicts(len(records))

    accepted, failed = verdicts(topics)
    assert accepted == ["fits-0", "fits-1", "fits-2"]
    reasons = [failed[f"generated/0@{offset}"].reason for offset in range(7)]
    assert reasons == ["too_large"] * 3 + ["rule_error"] + ["too_large"] * 3
    assert all(outcome.input.source in outcome.detail for outcome in failed.values())
    assert topics.read("receipts")["receipts"] == []


def test_a_record_near_the_brokers_default_limit_is_repaired(topics, flow):
    with local_worker(topics, flow) as worker:
        topics.send([named("big", text(note='"' * 500_000, status="open"))])
        worker.await_verdicts(1)
    (record,) = topics.read("accepted")["accepted"]
    assert json.loads(record.value) == order(note='"' * 500_000)


def test_a_limit_lowered_under_a_running_worker_causes_no_loop(topics, flow):
    with local_worker(topics, flow) as worker:
        lower = ConfigEntry(
            "max.message.bytes", "5000", incremental_operation=AlterConfigOpType.SET
        )
        change = ConfigResource("topic", topics.full("accepted"), incremental_configs=[lower])
        topics.admin.incremental_alter_configs([change])[change].result(30)
        wait_until(lambda: topics.setting("accepted", "max.message.bytes") == "5000", "the limit")
        topics.send([named("big", text(note=noise(9000))), named("small"), named("bad", b"{")])
        worker.await_verdicts(3)
    accepted, failed = verdicts(topics)
    assert "small" in accepted
    assert failed["generated/0@0"].reason == "too_large"
    assert len(accepted) + len(failed) == 3


def test_a_foreign_message_on_an_inner_topic_fails_closed(topics, flow):
    case = Flow(load_types(flow.types)).admit(Submission(text(status="open"), "x")).result
    fields = json.loads(case.to_json())
    foreign = {
        "not JSON": b"hello",
        "`version`": b'{"hello": 1}',
        "format version 2": json.dumps(fields | {"version": 2}).encode(),
        "input": json.dumps(fields | {"input": 5}).encode(),
        "for the validator stage": json.dumps(fields | {"stage": "validator"}).encode(),
    }
    with local_worker(topics, flow) as worker:
        for name in INNER:
            topics.send([*({"value": value} for value in foreign.values()), {"key": b"k"}], name)
        topics.send([named("next", text(status="open"))])
        worker.await_verdicts(len(INNER) * (len(foreign) + 1) + 1)

    accepted, failed = verdicts(topics)
    assert accepted == ["next"]
    assert {outcome.reason for outcome in failed.values()} == {"bad_message"}
    for name in INNER:
        for offset, (why, value) in enumerate(foreign.items()):
            outcome = failed[f"{name}/0@{offset}"]
            assert why in outcome.detail
            assert outcome.input.raw == value


def test_a_type_changed_in_flight_fails_closed(topics, flow, tmp_path):
    with local_worker(topics, flow, stages=[Stage.VALIDATOR]):
        topics.send([named("old", text(status="open"))])
        wait_until(lambda: topics.read("issues")["issues"], "the validator")
    changed = flow_of([write_type(tmp_path, repair=REPAIR, locked=["/lines"])])
    with local_worker(topics, changed) as worker:
        topics.send([named("new", text(status="open"))])
        worker.await_verdicts(2)

    accepted, failed = verdicts(topics)
    assert accepted == ["new"]
    outcome = failed["generated/0@0"]
    assert (outcome.reason, outcome.input.raw) == ("type_changed", text(status="open"))


def test_a_backlog_behind_a_slow_rule_is_committed_as_it_goes_and_in_order(topics, flow):
    ids = [f"{number:03}" for number in range(90)]
    topics.create("generated")
    topics.send(named(id, text(customer="slow")) for id in ids)
    with local_worker(topics, flow) as worker:
        worker.await_verdicts(1)
    assert 0 < topics.committed("validator") < len(ids)
    with local_worker(topics, flow) as worker:
        worker.await_verdicts(len(ids))
    assert [record.id for record in topics.read("accepted")["accepted"]] == ids


def test_an_exception_that_escapes_a_step_costs_one_record(topics, flow):
    with local_worker(topics, flow) as worker:
        topics.send([named("bad", text(customer="interrupt")), named("next")])
        worker.await_verdicts(2)
    accepted, failed = verdicts(topics)
    assert accepted == ["next"]
    assert failed["generated/0@0"].reason == "internal_error"


@pytest.mark.parametrize(
    ("name", "config", "advice"),
    [
        ("patches", {"cleanup.policy": "compact"}, "set its cleanup.policy to delete"),
        ("failed", {"max.message.bytes": "1000"}, "raise its max.message.bytes"),
    ],
)
def test_a_topic_that_would_lose_records_stops_the_start(topics, flow, name, config, advice):
    topics.create(name, 1, config)
    with pytest.raises(ClusterError, match=f"{name} .*{advice}"), local_worker(topics, flow):
        pass
