"""Recordings of a scripted model that earlier releases wrote. Never edit or rewrite them.

`first-release.jsonl` is from 3aecb08. `second-release.jsonl` is from 274d78d, which ran `CASES`.
"""

import asyncio
import json
from pathlib import Path

import pytest

from micropatch import Gate, Issue, ModelRequest, open_model

FIRST = Path(__file__).with_name("first-release.jsonl")
SECOND = Path(__file__).with_name("second-release.jsonl")
SMALL = {"micro_patch": {"allow": [""], "guards": []}}
PRIMARY = {"reconsider": {"allow": [""], "guards": []}}
STAY = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "nights": {"type": "integer", "description": "Length of the stay."},
        "breakfast": {"type": "boolean"},
    },
    "required": ["city", "nights", "breakfast"],
}
GOOD = {"city": "Porto", "nights": 4, "breakfast": True}
LONG = GOOD | {"notes": "A quiet room, please. " * 100}
ROOMS = {"room": {"enum": [f"room with a view, number {n}" for n in range(450)]}}
LARGE = STAY | {"properties": STAY["properties"] | ROOMS}


def known_city(contract, context):
    if contract["city"] != "Porto":
        yield Issue("city", "/city", "no such city", candidates=["Porto", "Faro"])


CASES = {
    "a rejected false": (STAY, {"repair": SMALL}, GOOD, {"nights": False}),
    "a long contract": (STAY, {"repair": PRIMARY}, LONG, {"nights": "four"}),
    "a large schema": (LARGE, {"repair": PRIMARY}, GOOD, {"nights": "four"}),
    "a rule's options": (STAY, {"repair": PRIMARY, "rules": [known_city]}, GOOD, {"city": "Prt"}),
}


def replayed(recording, schema, keys, contract, **context):
    model = open_model(f"replay:{recording}")
    gate = Gate.define(schema, **keys, patch_model=model, primary_model=model)
    return gate.repair(json.dumps(contract), context=context)


@pytest.mark.parametrize("recording", [FIRST, SECOND])
def test_each_recorded_request_is_answered(recording):
    model = open_model(f"replay:{recording}")
    for line in map(json.loads, recording.read_text().splitlines()):
        reply = asyncio.run(model.complete(ModelRequest(**line["request"])))
        assert reply.text == line["reply"]["text"]


@pytest.mark.parametrize(("schema", "keys", "right", "fault"), CASES.values(), ids=CASES)
def test_a_question_that_is_worded_differently_now_is_still_answered(schema, keys, right, fault):
    assert replayed(SECOND, schema, keys, right | fault).contract == right


def test_a_reply_for_another_large_schema_is_not_given():
    nights = {"nights": {"type": "integer", "maximum": 30}}
    changed = LARGE | {"properties": LARGE["properties"] | nights}
    outcome = replayed(SECOND, changed, {"repair": PRIMARY}, GOOD | {"nights": "four"})
    assert outcome.reason == "model_unavailable"


def test_the_first_release_showed_no_request_and_its_replies_are_still_given():
    small = {"allow": [""], "guards": ["evidence", "confidence"]}  # it had no blind reading
    contract = {"city": "Porto", "nights": "four of them", "breakfast": "yes please"}
    for context in ({}, {"request": "Four nights in Porto, with breakfast"}):
        outcome = replayed(FIRST, STAY, {"repair": {"micro_patch": small}}, contract, **context)
        assert outcome.contract == GOOD


def test_by_default_a_reply_that_saw_no_request_is_not_enough():
    keys = {"repair": {"micro_patch": {"allow": [""]}}}
    contract = {"city": "Porto", "nights": "four of them", "breakfast": "yes please"}
    outcome = replayed(FIRST, STAY, keys, contract, request="Five nights in Porto, with breakfast")
    assert outcome.reason == "model_unavailable"
    assert "record it again" in outcome.detail
