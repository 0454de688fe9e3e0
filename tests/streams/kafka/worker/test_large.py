"""The stated 8 MiB holds, though a repair's messages hold the contract two or three times."""

import json
import random

import pytest

from micropatch import Outcome
from micropatch.schemas.submission import MAX_BYTES
from support.kafka_backend import flow_of, local_worker
from support.types import noise, order, write_type


def filled(before="", after="", **changes):
    """Exactly as long as a contract may be."""
    around = len(before + json.dumps(order(note="", **changes)) + after)
    return (before + json.dumps(order(note=noise(MAX_BYTES - around), **changes)) + after).encode()


@pytest.fixture
def flow(tmp_path):
    return flow_of([write_type(tmp_path, repair={"framing": True, "enums": ["/status"]})])


def test_the_largest_contract_passes_is_repaired_or_fails_with_its_input(topics, flow):
    topics.create("generated", 1, {"max.message.bytes": str(2 * MAX_BYTES)})
    valid, invalid = filled(), filled(currency="XXX")
    fenced = filled("```json\n", "\n```", status="open")
    with local_worker(topics, flow) as worker:
        topics.send({"value": value} for value in (valid, fenced, invalid))
        worker.await_verdicts(3)

    found = topics.read("accepted", "receipts", "failed")
    (failure,) = (Outcome.from_json(record.value) for record in found["failed"])
    assert failure.reason == "invalid"
    passed, repaired = (record.value for record in found["accepted"])
    (receipt,) = (Outcome.from_json(record.value) for record in found["receipts"])
    whole = {
        "valid": passed == valid,
        "repaired": json.loads(repaired) == json.loads(fenced[8:-4]) | {"status": "OPEN"},
        "receipt": (receipt.input.raw, receipt.text) == (fenced, repaired),
        "failure": failure.input.raw == invalid,
    }
    assert all(whole.values()), whole


def test_a_record_that_no_codec_brings_within_its_topics_limit_fails_closed(topics, flow):
    topics.create("receipts", 1, {"max.message.bytes": "20000"})
    notes = [random.Random(0).randbytes(size).hex() for size in (15_000, 25_000)]
    with local_worker(topics, flow, inline=True) as worker:
        topics.send({"value": json.dumps(order(status="open", note=note))} for note in notes)
        worker.await_verdicts(2)
    found = topics.read("accepted", "failed")
    assert [json.loads(record.value)["note"] for record in found["accepted"]] == notes[:1]
    assert [json.loads(record.value)["reason"] for record in found["failed"]] == ["too_large"]
