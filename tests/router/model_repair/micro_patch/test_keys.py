"""Keys that tier 2 moves or takes away. The model is scripted."""

import json

import pytest

from micropatch import Gate, Loop, ModelReply, ScriptedModel
from micropatch.schemas.json.values import dumps
from support.types import answering, gate, replying, write_type

PARCEL = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where the parcel goes."},
        "weight": {"type": "number"},
        "remark": {"type": "string"},
        "speed": {"enum": ["slow", "fast"]},
    },
    "required": ["city"],
    "additionalProperties": False,
}
ALLOW = {"allow": [""]}
REMOVE = ALLOW | {"remove": [""]}


def repair(folder, contract, model, small=ALLOW, schema=PARCEL, request=None, **keys):
    made = gate(folder, schema, patch_model=model, repair={"micro_patch": small}, **keys)
    text = contract if isinstance(contract, str) else json.dumps(contract)
    return made.repair(text, context={"request": request} if request else None)


@pytest.mark.parametrize("reply", [{"field_for_town": "city"}, {"town": "city"}, {"city": "Ørsta"}])
def test_a_moved_value_fills_a_missing_key_and_needs_no_remove(tmp_path, reply):
    model = replying(reply, reply)
    outcome = repair(tmp_path, '{"town": "Ørsta", "weight": 1.50}', model)
    assert outcome.text.decode() == '{"city":"Ørsta","weight":1.50}'
    assert outcome.repairs[0].patch == [{"op": "move", "from": "/town", "path": "/city"}]
    first, second = (request.prompt for request in model.requests)
    assert "Where the parcel goes." in first
    assert '{"field_for_town": "city" | "remark" | null}' in first
    assert model.requests[0].schema["required"] == ["field_for_town"]
    assert '"remark" | "city" | null' in second


def test_two_answers_for_one_key_are_no_answer(tmp_path):
    reply = {"note": "(drop)", "field_for_note": "remark"}
    outcome = repair(tmp_path, {"city": "Oslo", "note": "x1"}, replying(reply, reply), REMOVE)
    assert outcome.attempts[0].faults[0].code == "bad_reply"
    assert not outcome.accepted


def test_an_unlikely_move_is_held_back(tmp_path):
    tokens = (('{"field_for_note": ', 0.0), ('"remark"', -2.0), ("}", 0.0))
    reply = ModelReply("".join(token for token, _ in tokens), logprobs=tokens)
    outcome = repair(tmp_path, {"city": "Oslo", "note": "x1"}, ScriptedModel([reply]))
    assert "confidence guard" in outcome.detail


def test_a_long_value_moves_whole_although_only_its_start_is_shown(tmp_path):
    model, text = replying(*[{"note": "remark"}] * 2), "Ring twice. " * 5000
    outcome = repair(tmp_path, {"city": "Oslo", "note": text}, model)
    assert outcome.contract == {"city": "Oslo", "remark": text}
    assert len(model.requests[0].prompt) < 500


@pytest.mark.parametrize("answer", ["(drop)", "city", "weight", "nowhere", 3, ["remark"]])
def test_without_remove_a_key_goes_only_to_a_free_key_that_fits(tmp_path, answer):
    outcome = repair(tmp_path, {"city": "Oslo", "note": "x1"}, answering({"note": answer}))
    assert outcome.attempts[0].faults[0].code == "bad_value"
    assert not outcome.accepted


@pytest.mark.parametrize(
    "small", [{"allow": ["/city"]}, {"allow": ["/remark"]}, ALLOW | {"locked": ["/remark"]}]
)
def test_no_call_is_made_for_a_key_with_nowhere_to_go(tmp_path, small):
    outcome = repair(tmp_path, {"city": "Oslo", "note": "x1"}, replying(), small)
    assert (outcome.reason, outcome.usage.calls) == ("invalid", 0)


def test_a_key_is_dropped_and_another_filled_in_one_patch(tmp_path):
    model = replying(*[{"colour": "(drop)"}, {"city": "Oslo"}] * 2)
    outcome = repair(tmp_path, {"colour": "red"}, model, REMOVE, request="A red one to Oslo")
    assert outcome.contract == {"city": "Oslo"}


@pytest.mark.parametrize(("one", "other"), [("remark", "(drop)"), ("(drop)", "remark")])
@pytest.mark.parametrize("unsure", [False, True])
def test_the_second_question_must_confirm_a_keys_fate(tmp_path, one, other, unsure):
    model = replying({"note": one}, {"note": None if unsure else other})
    outcome = repair(tmp_path, {"city": "Oslo", "note": "x1"}, model, REMOVE)
    assert "second_question" in outcome.detail
    assert not outcome.issues[0].candidates


def test_two_keys_cannot_mean_one(tmp_path):
    model = answering({"a": "remark", "b": "remark"})
    outcome = repair(tmp_path, {"city": "Oslo", "a": "x1", "b": "x2"}, model, REMOVE)
    assert "same meaning" in outcome.detail


@pytest.mark.parametrize(
    ("contract", "small", "accepted"),
    [
        ({"city": "Oslo", "speed": "any"}, REMOVE, True),
        ({"city": "Oslo", "speed": "any"}, ALLOW, False),
        ({"city": []}, REMOVE, False),
    ],
)
def test_only_an_optional_key_under_remove_may_go(tmp_path, contract, small, accepted):
    model = answering({list(contract)[-1]: "(drop)"})
    outcome = repair(tmp_path, contract, model, small, request="Send it to Oslo")
    assert outcome.contract == ({"city": "Oslo"} if accepted else None)


def test_a_key_is_not_dropped_to_quiet_a_rule(tmp_path):
    code = "def light(c, _):\n    if 'weight' in c: yield Issue('heavy', '/weight', 'too heavy')"
    keys = {"code": code, "rules": ["checks:light"]}
    model = answering({"weight": "(drop)"})
    outcome = repair(tmp_path, {"city": "Oslo", "weight": 90}, model, REMOVE, **keys)
    assert outcome.attempts[0].faults[0].code == "bad_value"


def test_an_unknown_key_reaches_a_patcher_of_your_own(tmp_path):
    def first_free(round, targets):
        (target,) = targets
        assert target.unknown
        assert not target.removable
        return [{"op": "move", "from": target.path, "path": f"/{next(iter(target.absent))}"}]

    path = write_type(tmp_path, PARCEL, repair={"micro_patch": ALLOW})
    outcome = Gate.load(path, loop=Loop(patcher=first_free)).repair('{"city": "Oslo", "kg": 2}')
    assert outcome.contract == {"city": "Oslo", "weight": 2}


@pytest.mark.parametrize(
    ("contract", "moves"),
    [
        ({"city": "Oslo", "a": "x"}, [("/a", "/city")]),
        ({"city": "Oslo", "a": "x", "b": "x"}, [("/a", "/remark"), ("/b", "/remark")]),
        ({"remark": "Oslo"}, [("/remark", "/city")]),
    ],
)
def test_a_move_that_is_more_than_a_new_name_still_needs_remove(tmp_path, contract, moves):
    patch = [{"op": "move", "from": one, "path": other} for one, other in moves]
    outcome = gate(tmp_path, PARCEL, repair={"micro_patch": ALLOW}).apply(dumps(contract), patch)
    assert [issue.code for issue in outcome.issues] == ["removal"]
