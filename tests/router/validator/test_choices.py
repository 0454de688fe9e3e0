"""`choices`, and a rule's candidates, in each part of a repair. The models are scripted."""

import json

import pytest
from pydantic import BaseModel

from micropatch import ContractTypeError, Gate, Issue, Tools
from micropatch.cli.authority_table import describe
from micropatch.outcomes.diff.permission_diff import diff_permissions
from micropatch.router.replay import replay
from micropatch.streams.models.scripted import ScriptedModel
from support.make_type import make_type

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
ENTRY = {"type": ["object", "null"], "properties": {"condition": TEXT}}
JOB = {
    "type": "object",
    "properties": {
        "needs": {"anyOf": [TEXT, TEXTS]},
        "after": TEXTS,
        "depends_on": {"anyOf": [TEXTS, {"type": "object", "additionalProperties": ENTRY}]},
        "weights": {"type": "object", "additionalProperties": {"type": "number"}},
        "retries": {"type": "integer"},
    },
}
CI = {"type": "object", "properties": {"jobs": {"type": "object", "additionalProperties": JOB}}}
REPEAT = {"type": "object", "properties": {"repeat": TEXT}}
CHART = {
    "type": "object",
    "properties": {
        "field": {"anyOf": [TEXT, REPEAT, {"type": "null"}], "description": "The column to plot"},
        "layer": {"type": "array", "items": {"$ref": "#"}},
    },
}
FIELDS = {"/**/field": "context:/columns/*"}
COLUMNS = {"columns": ["month", "total_revenue_eur", "region"]}
MANY = {"columns": [*(f"measure_{n}_of_stock" for n in range(400)), "total_revenue_eur"]}


def jobs(**deploy):
    return {"jobs": {"build": {}, "unit_test": {}, "deploy": deploy}}


def model(answer):
    return ScriptedModel(lambda request: json.dumps(answer), keep_requests=True)


def ci(pattern="/jobs/*/needs", **keys):
    return Gate.define(CI, choices={pattern: "/jobs/*"}, **keys)


@pytest.mark.parametrize(
    ("pattern", "job", "wrong"),
    [
        ("needs", {"needs": "tests"}, "needs"),
        ("needs", {"needs": ["build", "tests"]}, "needs/1"),
        ("needs/*", {"needs": "tests"}, "needs"),
        ("needs/*", {"needs": ["build", "tests"]}, "needs/1"),
        ("depends_on", {"depends_on": ["tests"]}, "depends_on/0"),
        ("depends_on", {"depends_on": {"tests": {"condition": "up"}}}, "depends_on/tests"),
        ("depends_on/*", {"depends_on": ["tests"]}, "depends_on/0"),
        ("depends_on/*", {"depends_on": {"tests": {"condition": "up"}}}, "depends_on/tests"),
        ("depends_on/*", {"depends_on": {"tests": None}}, "depends_on/tests"),
        ("weights", {"weights": {"tests": 1}}, "weights/tests"),
        ("weights/*", {"weights": {"tests": 1}}, "weights/tests"),
    ],
)
def test_a_name_is_a_value_an_item_or_a_key(pattern, job, wrong):
    gate = ci(f"/jobs/*/{pattern}", repair={"lossless": [""]})
    text = json.dumps(jobs(**job))
    outcome = gate.repair(text)
    assert [issue.path for issue in outcome.issues] == [f"/jobs/deploy/{wrong}"]
    assert outcome.feedback.count('one of "build", "unit_test", "deploy"') == 1
    right = text.replace("tests", "unit_test")
    assert gate.repair(right).text == right.encode()
    for restyled in ("Unit_Test", "unitTest"):
        assert gate.repair(text.replace("tests", restyled)).unwrap() == json.loads(right)


def test_other_lossless_fixes_see_the_options():
    gate = ci("/jobs/*/after", repair={"lossless": [""]})
    assert gate.repair(jobs(after="build, unit_test")).unwrap() == jobs(
        after=["build", "unit_test"]
    )
    assert gate.repair({"arguments": jobs(after="Build")}).unwrap() == jobs(after=["build"])


def test_a_list_of_one_is_not_unwrapped_to_escape_its_options():
    assert not ci("/jobs/*/needs/*", repair={"lossless": [""]}).repair(jobs(needs=["x"])).accepted


def test_an_entry_is_never_dropped_for_being_empty():
    gate = ci("/jobs/*/weights", repair={"lossless": [""]})
    for weights in ({"build": None, "deploy": 1}, {"tests": None, "deploy": 1}):
        assert not gate.repair(jobs(weights=weights)).accepted
    gate = ci("/jobs/*/depends_on", repair={"lossless": [""]})
    assert not gate.repair(jobs(depends_on={"data": {}})).accepted


def test_enums_and_aliases_take_a_choice():
    gate = ci(repair={"enums": ["/jobs/*/needs"], "aliases": {"/jobs/*/needs": {"make": "build"}}})
    assert gate.repair(jobs(needs=["BUILD"])).unwrap() == jobs(needs=["build"])
    assert gate.repair(jobs(needs="make")).unwrap() == jobs(needs="build")


def test_null_and_the_keys_that_the_schema_names_are_no_names():
    gate = Gate.define(CHART, choices=FIELDS)
    chart = {"field": None, "layer": [{"field": {"repeat": "row"}}]}
    assert gate.repair(chart, context=COLUMNS).accepted


def test_a_field_of_each_item_and_numbers_are_options():
    schema = {"properties": {"nodes": {"type": "array"}, "first": {"type": "integer"}}}
    gate = Gate.define(schema, choices={"/first": "/nodes/*/id"}, repair={"lossless": [""]})
    nodes = [{"id": 1}, {"id": 2}]
    assert gate.repair({"nodes": nodes, "first": "2"}).unwrap()["first"] == 2
    assert "one of 1, 2" in gate.repair({"nodes": nodes, "first": 3}).feedback


@pytest.mark.parametrize(
    "context", [COLUMNS, *({"columns": MANY["columns"][-n:]} for n in (20, 35, 45, 401))]
)
def test_tier_2_chooses_among_the_options(context):
    def repair(answer):
        small = model({"field": answer})
        policy = {"micro_patch": {"allow": ["/**/field"]}}
        gate = Gate.define(CHART, choices=FIELDS, repair=policy, patch_model=small)
        return gate.repair({"layer": [{"field": "revenue"}]}, context=context), small

    outcome, small = repair("total_revenue_eur")
    assert outcome.unwrap() == {"layer": [{"field": "total_revenue_eur"}]}
    assert ["total_revenue_eur" in request.prompt for request in small.requests] == [True, True]
    if context is COLUMNS:
        assert '"month" | "total_revenue_eur" | "region"' in small.requests[0].prompt
        assert "The column to plot" in small.requests[0].prompt
    outcome, _ = repair("revenue_eur")
    assert not outcome.accepted
    assert "total_revenue_eur" in outcome.feedback
    assert len(outcome.feedback) < 700


@pytest.mark.parametrize("more", [0, 60, 400])
def test_tier_2_renames_a_key(more):
    small = model({"field_for_tests": "unit_test"})
    policy = {"micro_patch": {"allow": ["/jobs/*/depends_on"]}}
    gate = ci("/jobs/*/depends_on", repair=policy, patch_model=small)
    contract = jobs(depends_on={"tests": {"condition": "up"}})
    contract["jobs"] |= {f"package_{number}": {} for number in range(more)}
    outcome = gate.repair(contract)
    assert outcome.unwrap()["jobs"]["deploy"] == {"depends_on": {"unit_test": {"condition": "up"}}}


@pytest.mark.parametrize(
    ("entries", "accepted"),
    [({"unit_test": {"condition": "up"}}, True), ({"unit_test": {}}, False), ({}, False)],
)
def test_tier_3_may_rename_a_key_but_not_lose_its_value(entries, accepted):
    policy = {"reconsider": {"allow": ["/jobs/*/depends_on"]}}
    gate = ci("/jobs/*/depends_on", repair=policy, primary_model=model(jobs(depends_on=entries)))
    assert gate.repair(jobs(depends_on={"tests": {"condition": "up"}})).accepted == accepted


def test_tier_3_is_shown_the_options_and_its_guard_takes_one():
    primary = model({"field": "total_revenue_eur"})
    policy = {"reconsider": {"allow": [""]}}
    gate = Gate.define(CHART, choices=FIELDS, repair=policy, primary_model=primary)
    assert gate.repair({"field": "revenue"}, context=MANY).accepted
    assert "total_revenue_eur" in primary.requests[0].prompt


def test_a_missing_value_has_the_options_too():
    schema = {**CHART, "required": ["field"]}
    outcome = Gate.define(schema, choices=FIELDS).repair({}, context=COLUMNS)
    assert 'expected one of "month", "total_revenue_eur", "region"' in outcome.feedback


@pytest.mark.parametrize(
    ("context", "why"),
    [
        ({}, "the context has no /columns"),
        ({"columns": []}, "the context has nothing there"),
        ({"columns": "month"}, "the context has nothing there"),
        ({"columns": [{"name": "month"}]}, "as in /columns/*/name"),
    ],
)
def test_a_missing_source_fails_closed_and_costs_no_call(context, why):
    small = model({"field": "month"})
    policy = {"micro_patch": {"allow": [""]}}
    gate = Gate.define(CHART, choices=FIELDS, repair=policy, patch_model=small)
    outcome = gate.repair({"field": "month"}, context=context)
    assert (outcome.reason, small.requests) == ("bad_input", [])
    assert why in outcome.detail
    assert gate.repair({"layer": []}, context=context).accepted


def test_a_source_that_the_contract_lacks_is_the_writers_fault():
    schema = {"properties": {"jobs": {"type": "object"}, "first": TEXT}}
    gate = Gate.define(schema, choices={"/first": "/jobs/*"}, repair={"lossless": [""]})
    outcome = gate.repair({"first": "build"})
    assert outcome.reason == "invalid"
    assert "the contract has no /jobs" in outcome.feedback
    assert gate.repair({"first": "Build", "jobs": '{"build": {}}'}).unwrap()["first"] == "build"


def test_a_private_option_is_valid_but_never_shown():
    schema = {"properties": {"staff": TEXTS, "vip": TEXT, "owner": TEXT}}
    small = model({"owner": "Bo Berg"})
    keys = {"choices": {"/owner": "/staff/*"}, "repair": {"micro_patch": {"allow": ["/owner"]}}}
    staff = ["Al", "Cy Quill", "Bo Berg"]
    gate = Gate.define(schema, private=["/staff/0", "/vip"], patch_model=small, **keys)
    contract = {"staff": staff, "vip": "Cy Quill", "owner": "Berg"}
    outcome = gate.repair(contract)
    assert outcome.unwrap()["owner"] == "Bo Berg"
    said = repr([outcome.issues, small.requests])
    assert '"Al"' not in said
    assert "Quill" not in said
    assert gate.repair(contract | {"owner": "Al"}).accepted


def test_a_private_value_gets_no_list_of_options():
    outcome = Gate.define(CHART, choices=FIELDS, private=["/field"]).repair(
        {"field": "revenue"}, context=COLUMNS
    )
    assert "revenue" not in outcome.feedback + repr(outcome.issues) + outcome.detail


def offers(*candidates, kind="local"):
    def rule(chart):
        if chart["field"] not in candidates:
            yield Issue("unknown", "/field", "no such field", candidates=candidates, kind=kind)

    return [rule]


@pytest.mark.parametrize(
    ("rules", "shown"),
    [
        (offers("text", "usage"), True),
        (offers("text"), False),
        (offers("text", "usage", kind="identity"), False),
    ],
)
def test_several_candidates_are_options_for_tier_2(rules, shown):
    small = model({"field": "text"})
    policy = {"micro_patch": {"allow": ["/field"]}}
    outcome = Gate.define(CHART, rules=rules, repair=policy, patch_model=small).repair(
        {"field": "answer"}
    )
    assert outcome.accepted == shown
    assert any('"text"' in request.prompt for request in small.requests) == shown


def test_a_repair_is_replayed_with_its_own_context():
    keys = {"name": "chart", "choices": FIELDS, "repair": {"lossless": [""]}}
    outcome = Gate.define(CHART, **keys).repair({"field": "Month"}, context=COLUMNS)
    assert replay(make_type(keys, CHART), outcome) is None
    other = make_type(keys | {"choices": {"/field": "context:/rows/*"}}, CHART)
    assert "the context has no /rows" in replay(other, outcome).message


def test_diff_check_and_the_hash():
    plain, chosen = (make_type(keys, CHART) for keys in ({}, {"choices": FIELDS}))
    assert make_type({"choices": {}}, CHART).policy_hash == plain.policy_hash != chosen.policy_hash
    assert not diff_permissions({"c": plain}, {"c": chosen}).wider
    assert [shift.key for shift in diff_permissions({"c": chosen}, {"c": plain}).wider] == [
        "choices"
    ]
    assert "/**/field from context:/columns/*" in describe(chosen)


def test_a_pydantic_tool_in_a_set():
    class Plot(BaseModel):
        field: str

    class Ping(BaseModel):
        host: str

    tools = Tools.define({"plot": Plot, "ping": Ping}, choices=FIELDS, repair={"lossless": [""]})
    assert tools.repair("plot", {"field": "Region"}, context=COLUMNS).unwrap().field == "region"
    assert tools.repair("ping", {"host": "a"}).accepted


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"choices": {"/jobs/*/neds": "/jobs/*"}}, "did you mean /jobs/\\*/needs"),
        ({"choices": {"/jobs/*/needs": "/job/*"}}, "did you mean /jobs/\\*"),
        ({"choices": {"/jobs/*/needs": "jobs"}}, "expected a path in the contract"),
        (
            {"choices": {"/jobs/*/after": "/jobs/*"}, "references": {"/jobs/*/after/*": "/jobs/*"}},
            "is in `references` too",
        ),
    ],
)
def test_faulty_declarations(keys, message):
    with pytest.raises(ContractTypeError, match=message):
        Gate.define(CI, **keys)
