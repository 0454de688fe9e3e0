"""Readings on a real broker. The second model is scripted."""

import asyncio
import json
import threading

import pytest

from micropatch import Outcome, ScriptedModel
from micropatch.outcomes.report.sources import tally_topics
from micropatch.outcomes.report.tally import Tally
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.headers import submission_headers
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import Topics
from support.types import order, write_type

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize("inline", [False, True])
def test_other_contracts_do_not_wait_for_a_reading(broker, tmp_path, inline):
    may_answer = threading.Event()

    async def read(request):
        while not may_answer.is_set():
            await asyncio.sleep(0.01)
        return '{"currency": "EUR"}'

    repair = {"framing": True, "lossless": [""]}
    types = [
        write_type(tmp_path, name="paid", confirm=["/currency"], repair=repair),
        write_type(tmp_path, name="plain", repair=repair),
    ]
    inputs = {
        "right": ("paid", order()),
        "wrong": ("paid", order(currency="USD")),
        "mended": ("paid", order(currency="eur")),
        "valid": ("plain", order()),
        "untidy": ("plain", order(currency="eur")),
    }
    sent = [
        Submission(json.dumps(value, indent=3).encode(), id, type, {"request": "Pay in euros."})
        for id, (type, value) in inputs.items()
    ]
    topics = Topics(broker.address)

    def by_id(topic):
        return {r.headers["micropatch-id"].decode(): r.value for r in topics.read(topic)[topic]}

    with local_worker(topics, flow_of(types, second=ScriptedModel(read)), inline=inline) as worker:
        topics.send({"value": each.raw, "headers": submission_headers(each)} for each in sent)
        worker.await_verdicts(2)
        assert by_id("accepted").keys() == {"valid", "untidy"}
        may_answer.set()
        worker.await_verdicts(5)

    accepted = by_id("accepted")
    assert (accepted["right"], json.loads(accepted["mended"])) == (sent[0].raw, order())
    assert list(Outcome.from_json(by_id("failed")["wrong"]).issues[0].candidates) == ["USD", "EUR"]
    assert Outcome.from_json(by_id("receipts")["right"]).readings[0].passed
    tally = Tally()
    asyncio.run(tally_topics(Cluster(topics.address, topics.prefix), tally, tally.add))
    figures = tally.figures()
    assert (figures["inputs"], [row["calls"] for row in figures["models"]]) == (5, [3])
