"""A receipt of tier 1 outlives the release that wrote it, and still cannot be forged."""

import json

import pytest

from micropatch import Gate, Outcome
from micropatch.router.deterministic import fixes
from micropatch.router.deterministic.fixes.rewrites import RANKS
from micropatch.router.replay import replay
from support.lossless import TEXT, WHOLE, closed, listed
from support.make_type import make_type
from support.types import answering

POLICY = {"lossless": [""], "micro_patch": {"allow": ["/n"], "guards": []}}
TYPE = make_type({"repair": POLICY}, closed(tags=listed(TEXT), n=WHOLE))


def receipt(sent):
    outcome = Gate(TYPE, patch_model=answering({"n": 12})).repair(json.dumps(sent))
    assert outcome.accepted
    return json.loads(outcome.to_json())


def fault(record):
    return replay(TYPE, Outcome.from_json(json.dumps(record)))


@pytest.mark.parametrize(
    "later",
    [
        lambda spot: [12] * (spot.value == "a dozen"),  # it does what a model did
        lambda spot: [["x", "y"]] * (spot.value == "x-y"),  # it gives a second reading
    ],
)
def test_it_verifies_once_there_are_more_fixes(monkeypatch, later):
    sent = {"tags": "x-y", "n": "a dozen"}
    record = receipt(sent)
    monkeypatch.setitem(RANKS[-1], "later", later)
    monkeypatch.setattr(fixes.find_fixes, "__defaults__", (fixes.lossless.NAMES | {"later"},))
    assert Gate(TYPE, patch_model=answering({"n": 12})).repair(json.dumps(sent)).repairs != (
        Outcome.from_json(json.dumps(record)).repairs
    )
    assert fault(record) is None


def test_a_framing_note_under_an_earlier_name_is_no_reason_to_reject():
    framed = make_type({"repair": {"framing": True}}, closed(n=WHOLE))
    record = json.loads(Gate(framed).repair('<mm:think>One.</mm:think>{"n": 1}').to_json())
    assert record["repairs"][0]["notes"] == ["reasoning"]
    record["repairs"][0]["notes"] = ["prose"]
    assert replay(framed, Outcome.from_json(json.dumps(record))) is None
    record["contract"]["n"] = 2
    assert replay(framed, Outcome.from_json(json.dumps(record))).code == "contract"


def test_another_value_under_a_fixs_name_is_rejected():
    record = receipt({"tags": "x", "n": 1})
    record["repairs"][0]["patch"][0]["value"] = record["contract"]["tags"] = ["y"]
    assert fault(record).code == "repair"


def test_half_of_a_fix_is_rejected():
    record = receipt({"tags[0]": "x", "tags[1]": "y", "n": 1})
    record["repairs"][0]["patch"][1]["value"] = record["contract"]["tags"] = ["x"]
    assert fault(record).code == "repair"


def test_a_fix_without_the_one_before_it_is_rejected():
    record = receipt({"tags": [], "n": {"value": "5"}})
    assert [repair["by"] for repair in record["repairs"]] == ["wrapper", "cast"]
    del record["repairs"][0]
    assert fault(record).code == "repair"
