"""Tier 3 with a large schema or a long contract. The model is scripted."""

import copy
import json

import pytest

from micropatch import Gate, Issue
from support.types import replying

STEP = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "shell": {"enum": ["bash", "pwsh"], "description": "What runs the script."},
        "run": {"type": "string"},
    },
    "additionalProperties": False,
}
THEMES = {f"theme{n}": {"enum": [f"ink{n}-{m}" for m in range(20)]} for n in range(300)}
SCHEMA = {
    "type": "object",
    "properties": {
        "title": {"type": "string"},
        "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}},
        "zone": {"enum": [f"zone-{n}" for n in range(5000)] + ["europe-west"]},
        "config": {"type": "object", "properties": THEMES},
    },
    "$defs": {"step": STEP},
}
FREE = {"allow": [""], "remove": [""], "failing_only": False, "guards": []}


def plan(count=40, **second):
    steps = [{"name": f"step {n}", "shell": "bash", "run": f"make part-{n}"} for n in range(count)]
    steps[1] |= second
    return {"title": "Build", "steps": steps}


def repair(contract, answer, schema=SCHEMA, **keys):
    model = replying(answer)
    gate = Gate.define(schema, repair={"reconsider": FREE}, primary_model=model, **keys)
    return gate.repair(json.dumps(contract)), model.requests[0]


def test_only_the_failing_value_s_schema_and_its_holder_s_are_sent():
    contract = plan(shell="zsh")
    _, request = repair(contract, plan())
    parts = dict(line.split(": ", 1) for line in request.prompt.splitlines() if line[0] == "/")
    assert {path: json.loads(part) for path, part in parts.items()} == {
        "/steps/1/shell": STEP["properties"]["shell"],
        "/steps/1": STEP,
    }
    assert "theme" not in request.prompt


def test_many_faults_and_a_long_enum_stay_within_16_kb():
    contract = plan() | {"zone": "west-europe", "config": {"theme7": 1, "other": 1}}
    for step in contract["steps"]:
        step["shell"] = "zsh"
    _, request = repair(contract, plan())
    assert len(request.system + request.prompt) < len(json.dumps(contract)) + 16_000
    schema = request.prompt.partition("Contract:")[0]
    assert '"europe-west"' in schema
    assert '"ink7-19"' in schema
    assert schema.count("/shell: ") == 1


@pytest.mark.parametrize(
    "answer",
    [
        {"set_paths": {"/steps/1/shell": "bash"}},
        {"set_paths": {"/steps/1": plan()["steps"][1]}, "remove_paths": []},
        plan(),
    ],
    ids=["a value", "an object", "the whole contract"],
)
def test_each_form_of_answer_gives_the_same_patch(answer):
    outcome, _ = repair(plan(shell="zsh"), answer)
    assert outcome.contract == plan()
    assert outcome.repairs[0].patch == [
        {"op": "replace", "path": "/steps/1/shell", "value": "bash"}
    ]


def test_every_index_means_the_item_that_was_shown():
    answer = {
        "set_paths": {"/steps/-": {"run": "last"}, "/steps/11/run": "x", "/steps/1/shell": "bash"},
        "remove_paths": ["/steps/2", "/steps/10"],
    }
    steps = plan()["steps"]
    steps[11]["run"] = "x"
    outcome, _ = repair(plan(shell="zsh"), answer)
    assert outcome.contract["steps"] == [*steps[:2], *steps[3:10], *steps[11:], {"run": "last"}]


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ({"steps": plan()["steps"]}, "removal"),
        ({"title": "Build", "steps": [{"shell": "bash"}]}, "removal"),
        ({"/steps/1/shell": "bash"}, "removal"),
        ({"set_paths": {"/steps/1": {"name": "step 1", "shell": "bash"}}}, "removal"),
        ({"set_paths": {"/steps": plan()["steps"][:2]}}, "removal"),
        ({"set_paths": {"steps/1/shell": "bash"}}, "bad_reply"),
        ({"set_paths": {"/steps/99/shell": "bash"}}, "bad_reply"),
        ({"set_paths": {"/steps/1/shell": "bash"}, "remove_paths": ["/steps/1"]}, "bad_reply"),
        ({"set_paths": {"/steps/1/shell": "bash"}, "title": "Other"}, "bad_reply"),
        ({"remove_paths": "/steps/1"}, "bad_reply"),
    ],
)
def test_nothing_is_deleted_for_not_being_repeated(answer, code):
    outcome, _ = repair(plan(shell="zsh"), answer)
    assert not outcome.accepted
    assert outcome.attempts[0].faults[0].code == code


def test_a_small_contract_is_asked_for_whole_and_a_fragment_of_it_deletes_nothing():
    outcome, request = repair({"name": "a", "shell": "zsh"}, {"shell": "bash"}, STEP)
    assert "the whole corrected contract" in request.system
    assert outcome.attempts[0].faults[0].code == "removal"


def test_a_whole_answer_may_still_drop_what_an_issue_is_about():
    def no_step_twice(contract):
        if contract["steps"][-1] in contract["steps"][:-1]:
            yield Issue("repeated", "/steps", "a step is repeated", kind="semantic")

    contract = plan()
    contract["steps"].append(copy.deepcopy(contract["steps"][0]))
    assert repair(contract, plan(), rules=[no_step_twice])[0].contract == plan()
    assert repair(plan(script="x"), plan())[0].contract == plan()


def test_a_long_contract_fits_the_token_limit_and_keeps_its_private_values():
    answer = {"set_paths": {"/steps/1/shell": "bash"}}
    outcome, request = repair(plan(1500, shell="zsh"), answer, private=["/title"])
    assert outcome.contract == plan(1500)
    assert request.max_tokens <= 16_000
    assert "Build" not in request.prompt


def test_options_from_the_contract_are_listed():
    schema = {
        "type": "object",
        "properties": {"jobs": {"type": "object"}, "needs": {"type": "string"}},
    }
    contract = {"jobs": {"test": {}, "lint": {}}, "needs": "checks"}
    _, request = repair(contract, contract, schema, choices={"/needs": "/jobs/*"})
    assert 'Options for /needs: ["test","lint"]' in request.prompt


@pytest.mark.parametrize(("count", "kept"), [(40, slice(30)), (4, slice(1, 2))])
def test_a_fault_in_one_item_does_not_excuse_the_loss_of_others(count, kept):
    def no_sudo(contract):
        for number, step in enumerate(contract["steps"]):
            if "sudo" in step["run"]:
                yield Issue("sudo", f"/steps/{number}/run", "no sudo", kind="semantic")

    contract, steps = plan(count, run="sudo make"), plan(count)["steps"]
    for answer in (plan() | {"steps": steps[kept]}, {"set_paths": {"/steps": steps[kept]}}):
        outcome, _ = repair(contract, answer, rules=[no_sudo])
        assert outcome.attempts[0].faults[0].code == "removal"
    del steps[1]
    assert repair(contract, plan() | {"steps": steps}, rules=[no_sudo])[0].accepted


def test_a_wrong_name_is_not_cured_by_moving_it_in_among_the_options():
    job = {"properties": {"needs": {"type": "object"}}}
    schema = {"properties": {"jobs": {"additionalProperties": job}}}
    model = replying({"jobs": {"db": {}, "web": {"needs": {}}, "database": {}}})
    keys = {"choices": {"/jobs/*/needs": "/jobs/*"}, "repair": {"reconsider": {"allow": [""]}}}
    gate = Gate.define(schema, primary_model=model, **keys)
    outcome = gate.repair('{"jobs": {"db": {}, "web": {"needs": {"database": {}}}}}')
    assert outcome.attempts[0].faults[0].code == "removal"
