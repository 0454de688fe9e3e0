"""Repairs that release 1 left on the inner topics are finished by this worker."""

import json
from collections import Counter
from pathlib import Path

import pytest

from micropatch import Outcome, ScriptedModel
from micropatch.router.flow import Flow
from micropatch.schemas.case import Stage
from micropatch.schemas.model import Price
from micropatch.streams.loader import load_types
from micropatch.streams.topology import INNER, READS
from support.kafka_backend import local_worker
from support.kafka_client import wait_until
from support.operating import call

V1 = Path(__file__).parents[3] / "formats" / "v1"


def stored(name):
    return [(line, json.loads(line)) for line in (V1 / name).read_bytes().splitlines()]


def verdicts(topics):
    return [record for found in topics.read("accepted", "failed").values() for record in found]


@pytest.mark.parametrize("inline", [False, True])
def test_a_repair_left_on_each_inner_topic_is_finished(topics, tmp_path, inline):
    then = {each["id"]: each for _, each in reversed(stored("outcomes.jsonl"))}
    messages = stored("messages.jsonl")
    for name in INNER:
        left = [
            {"key": b"k", "value": line, "headers": [("micropatch-id", case["id"].encode())]}
            for line, case in messages
            if READS[Stage(case["stage"])] == name
        ]
        assert left, name
        topics.create(name)
        topics.send(left, name)
    small = ScriptedModel(lambda _: '{"unit": "kg"}', price=Price(1, 2))
    primary = ScriptedModel(lambda _: json.dumps(then["primary"]["contract"]), price=Price(3, 15))
    flow = Flow(load_types([V1 / "order.yaml"]), small, primary)
    with local_worker(topics, flow, inline=inline) as worker:
        wait_until(lambda: worker.check() or len(verdicts(topics)) >= len(messages), "verdicts")

    found = topics.read("accepted", "failed", "receipts")
    ids = Counter(case["id"] for _, case in messages)  # one contract's, from each of its hops
    assert Counter(each.id for each in verdicts(topics)) == ids
    for record in found["accepted"]:
        assert (record.key, json.loads(record.value)) == (b"k", then[record.id]["contract"])
    for record in found["failed"]:
        assert Outcome.from_json(record.value).reason == then[record.id]["reason"]
    assert len(found["receipts"]) == len(found["accepted"])
    receipts = tmp_path / "receipts.jsonl"
    receipts.write_bytes(b"\n".join(record.value for record in found["receipts"]))
    assert call("verify", "--type", V1 / "order.yaml", receipts).exit_code == 0
