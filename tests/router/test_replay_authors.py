"""A receipt must name the true author of a model's patch. Every model here is scripted."""

import json

import pytest

from micropatch import Gate, Outcome
from micropatch.router.replay import replay
from micropatch.streams.loader import load_type
from support.types import answering, order, replying, write_type

BROKEN = json.dumps(order(status="finished"))
NOT_MODELS = ["enum_case", "framing", "derived:checks:total", "restore:/source", "person:ann"]


@pytest.fixture(params=["micro_patch", "reconsider"])
def repaired(request, tmp_path):
    path = write_type(tmp_path, repair={request.param: {"allow": ["/status"]}})
    small, primary = answering({"status": "DONE"}), replying(order(status="DONE"))
    outcome = Gate.load(path, patch_model=small, primary_model=primary).repair(BROKEN)
    assert replay(load_type(path), outcome) is None
    return load_type(path), json.loads(outcome.to_json())


@pytest.mark.parametrize("by", [*NOT_MODELS, "openai:another"])
def test_a_patch_put_down_to_another_author_is_rejected(repaired, by):
    contract_type, record = repaired
    record["repairs"][0]["by"] = by
    assert replay(contract_type, Outcome.from_json(json.dumps(record))).code == "record"


@pytest.mark.parametrize("by", NOT_MODELS)
def test_changing_its_attempt_to_match_does_not_help(repaired, by):
    contract_type, record = repaired
    record["repairs"][0]["by"] = record["attempts"][0]["by"] = by
    assert replay(contract_type, Outcome.from_json(json.dumps(record))).code == "record"


def test_the_caller_of_apply_names_the_author_freely(tmp_path):
    path = write_type(tmp_path, repair={"micro_patch": {"allow": ["/status"]}})
    patch = [{"op": "replace", "path": "/status", "value": "DONE"}]
    assert replay(load_type(path), Gate.load(path).apply(BROKEN, patch, by="person:ann")) is None
