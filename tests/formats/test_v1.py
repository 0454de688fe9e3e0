"""What users have stored at format version 1. The files in `v1/` must never be edited."""

import asyncio
import json
from pathlib import Path

import pytest

from micropatch import Event, Outcome, ScriptedModel, open_model
from micropatch.inbox.resubmit import fingerprint
from micropatch.router.flow import Flow
from micropatch.router.steps import Step
from micropatch.schemas.case import Case, Stage
from micropatch.schemas.errors import VersionError
from micropatch.schemas.model import ModelRequest, Price
from micropatch.schemas.submission import Resubmission
from micropatch.streams.loader import load_types
from micropatch.streams.runner import advance, finish
from support.operating import call, lines
from support.stored import keeps

V1 = Path(__file__).with_name("v1")
TYPE = V1 / "order.yaml"
READERS = {"outcomes": Outcome, "events": Event, "messages": Case}


def stored(name):
    return (V1 / f"{name}.jsonl").read_bytes().splitlines()


def verdicts():
    """The first outcome of each id."""
    return {each["id"]: each for each in map(json.loads, reversed(stored("outcomes")))}


@pytest.mark.parametrize("name", READERS)
def test_each_record_opens_whole(name):
    for line in stored(name):
        assert keeps(json.loads(READERS[name].from_json(line).to_json()), json.loads(line))


@pytest.mark.parametrize("name", READERS)
def test_a_newer_version_is_refused(name):
    with pytest.raises(VersionError, match="upgrade micropatch"):
        READERS[name].from_json(json.dumps(json.loads(stored(name)[0]) | {"version": 1000}))


def test_the_type_keeps_its_hashes_and_the_receipts_verify():
    kind, receipt = load_types([TYPE])["order"], verdicts()["code"]
    assert (kind.schema_hash, kind.policy_hash) == (receipt["schema_hash"], receipt["policy_hash"])
    assert call("verify", "--type", TYPE, V1 / "outcomes.jsonl").exit_code == 0


def test_a_message_left_on_any_topic_reaches_its_verdict():
    cases, expected = list(map(Case.from_json, stored("messages"))), verdicts()
    assert {case.stage for case in cases} == set(Stage) - {Stage.VALIDATOR}
    for case in cases:
        small = ScriptedModel(['{"unit": "kg"}'], price=Price(1, 2))
        primary = ScriptedModel([json.dumps(expected["primary"]["contract"])], price=Price(3, 15))
        flow = Flow(load_types([TYPE]), small, primary)
        outcome = asyncio.run(finish(flow, advance(flow, Step(case), []), []))
        then = expected[case.id]
        if case.id == "primary" and case.stage is not Stage.APPLIER:
            # The model is asked again, and nothing in the request states its answer.
            assert "the evidence guard" in outcome.detail
        else:
            assert (outcome.reason, outcome.contract) == (then["reason"], then["contract"])


def test_a_resubmission_still_names_the_failure_that_it_took_up():
    """The same fingerprint is the key on the `resubmitted` topic."""
    failed, answered = (o for o in map(Outcome.from_json, stored("outcomes")) if o.id == "question")
    header = json.dumps(json.loads(stored("outcomes")[5])["input"]["resubmission"])
    assert Resubmission.from_json(header) == answered.input.resubmission
    assert answered.input.resubmission.of == fingerprint(failed.input)


def test_submissions_give_the_same_contracts():
    found = lines(call("repair", "--type", TYPE, "--submissions", V1 / "submissions.jsonl").stdout)
    assert [each["id"] for each in found] == ["valid", "code", "small", "primary", "question"]
    assert [each["contract"] for each in found[:2]] == [
        verdicts()[id]["contract"] for id in ("valid", "code")
    ]


def test_labelled_cases_are_scored():
    (gate,) = json.loads(call("eval", "--type", TYPE, V1 / "cases.jsonl").stdout)["results"]
    assert [case["verdict"] for case in gate["cases"]] == ["right", "failed_closed"]


def test_a_recording_answers_its_request():
    first = json.loads(stored("recording")[0])
    model = open_model(f"replay:{V1 / 'recording.jsonl'}#{first['model']}")
    reply = asyncio.run(model.complete(ModelRequest(**first["request"])))
    assert reply.text == first["reply"]["text"]
