"""Model-written, model-labelled faults of shape, most after a public bug report."""

import json
from pathlib import Path

import pytest

from micropatch import ContractTypeError
from micropatch.schemas.json.values import parse, same
from support.lossless import repaired

LINES = Path(__file__).with_name("shape-faults.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: json.loads(line)["id"])
def test_a_reported_fault_gives_its_result(line):
    case = json.loads(line)
    keys = {"repair": {}} | case["type"]
    try:
        outcome = repaired(
            case["schema"], case["raw"].encode(), finish_reason=case.get("finish_reason"), **keys
        )
    except ContractTypeError:
        assert case["expect"] == "either"
        return
    assert case["expect"] in ("either", "accept" if outcome.accepted else "not_accept"), outcome
    if outcome.accepted:
        assert same(parse(outcome.text), parse(line)["value"])
