import json
from datetime import date

import pytest

from micropatch import Gate, Issue
from support.lossless import TEXT, WHOLE, closed, listed, repaired
from support.make_type import make_type
from support.types import answering

SCHEMA = closed(minutes=listed(WHOLE), note=TEXT)


def in_minutes(value):
    return int(value.removesuffix("h")) * 60 if value.endswith("h") else None


def convert(function, minutes, **keys):
    policy = {"convert": {"/minutes/*": "own:f"}}
    sent = {"minutes": minutes, "note": "2h"}
    return repaired(SCHEMA, sent, repair=policy, functions={"own:f": function}, **keys)


def test_it_runs_on_the_values_that_have_an_issue_and_is_recorded():
    outcome = convert(in_minutes, [5, "2h"])
    assert outcome.contract == {"minutes": [5, 120], "note": "2h"}
    assert [(r.tier, r.by) for r in outcome.repairs] == [("deterministic", "convert:own:f")]
    assert not convert(in_minutes, ["2h"], locked=["/minutes/0"]).accepted


@pytest.mark.parametrize("function", [in_minutes, int, lambda value: value, lambda value: [1]])
def test_when_it_declines_the_next_tier_has_its_turn(function):
    policy = {"convert": {"/n": "own:f"}, "micro_patch": {"allow": ["/n"]}}
    contract_type = make_type({"repair": policy}, closed(n=WHOLE), functions={"own:f": function})
    outcome = Gate(contract_type, patch_model=answering({"n": 3})).repair('{"n": "3 min"}')
    assert (outcome.contract, [r.by for r in outcome.repairs]) == ({"n": 3}, ["scripted"])


@pytest.mark.parametrize("function", [lambda value: {}[value], lambda value: {1, 2}])
def test_a_function_that_breaks_fails_the_contract_closed(function):
    outcome = convert(function, ["x"])
    assert (outcome.reason, "the converter own:f" in outcome.detail) == ("rule_error", True)


def test_it_is_called_once_with_copies_and_never_on_its_own_result():
    seen = []

    def halve(value, context):
        seen.append(value)
        context["spoiled"] = True
        return value // 2

    def small(contract, context):
        return Issue("large", "/n", f"{contract['n']} is too large") if contract["n"] > 9 else None

    spec = {"rules": ["own:small"], "repair": {"convert": {"/n": "own:halve"}}}
    functions = {"own:small": small, "own:halve": halve}
    outcome = Gate(make_type(spec, closed(n=WHOLE), functions=functions)).repair('{"n": 32}')
    assert (outcome.reason, seen, outcome.input.context) == ("invalid", [32], {})


def test_an_object_with_the_wrong_keys_is_the_value_and_a_date_is_written_as_json():
    def day(parts):
        return {"day": date(parts["y"], parts["m"], parts["d"])}

    sent = json.dumps({"at": {"y": 2027, "m": 3, "d": 5}}).encode()
    schema, policy = closed(at=closed(day=TEXT)), {"convert": {"/at": "own:day"}}
    outcome = repaired(schema, sent, repair=policy, functions={"own:day": day})
    assert outcome.contract == {"at": {"day": "2027-03-05"}}


@pytest.mark.parametrize("sent", [{"_n": "2"}, {"output": {"n": "2"}}, {"n": ["2"]}])
@pytest.mark.parametrize(
    ("own", "meant"),
    [
        ({"convert": {"/n": "own:hours"}}, 120),
        ({"aliases": {"/n": {"2": 120}}}, 120),
        ({"convert": {"/n": "own:declines"}}, 2),
    ],
)
def test_the_types_own_fix_comes_first_for_a_value_that_is_laid_bare(sent, own, meant):
    functions = {
        "own:hours": lambda value: int(value) * 60 if isinstance(value, str) else None,
        "own:declines": lambda value: None,
    }
    outcome = repaired(closed(n=WHOLE), sent, repair={"lossless": [""], **own}, functions=functions)
    assert outcome.contract == {"n": meant}
