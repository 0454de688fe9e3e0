"""What one field's repair puts on the wire, through each real SDK to a scripted server."""

import json

import pytest

from micropatch import Gate, open_model
from micropatch.demo import CONTEXT, unresolved
from support.model_server import ModelServer
from support.types import gate

LIMIT = 2048


@pytest.fixture(params=["openai", "anthropic"])
def sent(request, monkeypatch):
    """Runs `repair(model)` against these replies, and gives the outcome and each request."""

    def sent(repair, replies):
        with ModelServer(replies) as server:
            for name, value in server.variables.items():
                monkeypatch.setenv(name, value)
            return repair(open_model(f"{request.param}:scripted")), server.requests

    return sent


def test_the_requests_are_the_same_for_1_16_and_160_kb(sent):
    right = '{"canonical_scope": "CURRENT_MONTH_TO_DATE"}'
    bodies = []
    for size in (1_000, 16_000, 160_000):
        contract = unresolved("month to date")
        contract["analysis_plan"]["steps"] += ["Compare one more segment with the rest"] * (
            (size - len(json.dumps(contract))) // 42 + 1
        )
        text = json.dumps(contract)
        assert size <= len(text) < size + 50

        def repair(model, text=text):
            return Gate.load("analysis", patch_model=model).repair(text, context=CONTEXT)

        outcome, calls = sent(repair, ['{"canonical_scope": "SOON"}', right, right])
        assert outcome.accepted
        assert "not accepted" in calls[1].prompt
        assert max(call.size for call in calls) <= LIMIT
        bodies.append([call.body for call in calls])
    assert bodies[0] == bodies[1] == bodies[2]


WIDE = {f"field_{n}": {"type": "integer", "minimum": 1, "maximum": 9} for n in range(12)}


@pytest.mark.parametrize(
    "field",
    [
        {"enum": [f"option {n}" for n in range(32)]},
        {"enum": [f"option {n}" for n in range(5000)]},
        {"type": "integer", "description": "A long note. " * 50},
        {"type": "object", "properties": WIDE, "additionalProperties": False},
    ],
)
@pytest.mark.parametrize("filler", ["word ", "語", '"\\\n'])
@pytest.mark.parametrize("asked", [0, 3000])
def test_no_slice_and_no_feedback_breaks_the_cap(sent, tmp_path, field, filler, asked):
    schema = {"type": "object", "properties": {"value": field}, "required": ["value"]}
    text = json.dumps({f"note{n}": filler * 2000 for n in range(20)})

    def repair(model):
        policy = {"micro_patch": {"allow": ["/value"]}}
        made = gate(tmp_path, schema, repair=policy, patch_model=model)
        return made.repair(text, context={"request": "".join(f"{filler}{n}" for n in range(asked))})

    outcome, calls = sent(repair, lambda call: json.dumps({"value": [filler * 2000]}))
    assert all(call.size <= LIMIT for call in calls)
    assert len(calls) == 2 or ("\\" in filler and "does not fit in 2 KB" in outcome.detail)
