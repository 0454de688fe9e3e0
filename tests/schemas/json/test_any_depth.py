"""`**` in patterns: the matcher against a plain definition, then each kind of pattern."""

import json
import random
from itertools import product

import pytest
from pydantic import AliasChoices, BaseModel, Field

from micropatch import ContractTypeError, Gate
from micropatch.cli.authority_table import describe
from micropatch.outcomes.diff.permission_diff import diff_permissions
from micropatch.schemas.json import pointer as pointers
from micropatch.streams.models.scripted import ScriptedModel
from support.make_type import make_type

CHART = {
    "type": "object",
    "properties": {
        "mark": {"enum": ["bar", "line"]},
        "title": {"type": "string"},
        "token": {"type": "string"},
        "width": {"type": "integer"},
        "extra": {},
        "tags": {"type": "array", "items": {"type": "string"}},
        "layer": {"type": "array", "items": {"$ref": "#"}},
    },
}
DEEP = "/layer/0/layer/0"


def nested(**inner):
    return {"layer": [{"layer": [inner]}]}


def words(alphabet, longest):
    return [keys for n in range(longest + 1) for keys in product(alphabet, repeat=n)]


def matches(pattern, keys):
    if not pattern:
        return not keys
    if pattern[0] == "**":
        return any(matches(pattern[1:], keys[n:]) for n in range(len(keys) + 1))
    return bool(keys) and pattern[0] in ("*", keys[0]) and matches(pattern[1:], keys[1:])


def test_the_matcher_agrees_with_the_definition():
    paths = words(["a", "b", "**"], 3)
    document = {"a": {"a": {"b": 1}, "**": {"a": 2}}, "b": 3}
    present = [p for p in paths if pointers.get(document, pointers.join(p)) is not pointers.MISSING]
    for pattern in words(["a", "b", "*", "**"], 3):
        text = pointers.join(pattern)
        for path in paths:
            above = any(matches(pattern, path[:n]) for n in range(len(path) + 1))
            assert pointers.names(text, pointers.join(path)) == matches(pattern, path)
            assert pointers.covers(text, pointers.join(path)) == above
        found = sorted(path for path, _ in pointers.find(document, text))
        assert found == sorted(pointers.join(p) for p in present if matches(pattern, p))


def test_patterns_are_compared_soundly():
    patterns, paths = words(["a", "b", "*", "**"], 3), words(["a", "b", "c"], 5)
    named = {p: {path for path in paths if matches(p, path)} for p in patterns}
    covered = {p: {path for path in paths if matches((*p, "**"), path)} for p in patterns}
    for one, other in random.Random(1).sample(list(product(patterns, repeat=2)), 3000):
        a, b = pointers.join(one), pointers.join(other)
        assert not pointers.includes(a, b) or covered[other] <= covered[one]
        assert not pointers.includes(a, b, below=False) or named[other] <= named[one]
        assert pointers.meet(a, b) or covered[one].isdisjoint(covered[other])


@pytest.mark.parametrize(
    "patch",
    [
        [{"op": "replace", "path": f"{DEEP}/title", "value": "b"}],
        [{"op": "replace", "path": "/layer/0", "value": {"layer": [{"title": "b"}]}}],
        [{"op": "add", "path": "/layer/-", "value": {"title": "b"}}],
        [{"op": "add", "path": "/title", "value": "b"}],
        [{"op": "remove", "path": "/layer/0/layer"}],
    ],
)
def test_a_lock_holds_at_any_depth(patch):
    tier = {"allow": [""], "remove": [""]}
    locked = Gate.define(CHART, locked=["/**/title"], repair={"micro_patch": tier})
    outcome = locked.apply(nested(title="a"), patch)
    assert not outcome.accepted
    assert "locked by /**/title" in outcome.to_json().decode()
    assert Gate.define(CHART, repair={"micro_patch": tier}).apply(nested(title="a"), patch).accepted


def test_permissions_reach_any_depth_and_no_further():
    gate = Gate.define(CHART, repair={"lossless": ["/**/mark"]})
    assert gate.repair({"mark": "BAR"} | nested(mark="Line")).unwrap() == (
        {"mark": "bar"} | nested(mark="line")
    )
    assert not gate.repair(nested(width="5")).accepted


def test_a_private_value_is_hidden_at_any_depth_and_nothing_else_is():
    asked = []
    model = ScriptedModel(lambda request: asked.append(request) or '{"mark": "bar"}')
    tier = {"allow": ["/**/mark"]}
    gate = Gate.define(
        CHART, private=["/**/token"], repair={"micro_patch": tier}, patch_model=model
    )
    chart = nested(mark="column", token="hunter2222", extra="in plain sight")
    chart["extra"] = {"deep": [{"token": "swordfish99"}]}
    outcome = gate.repair(chart, context={"request": "a bar chart, with swordfish99"})
    assert outcome.accepted
    assert outcome.private == ("/layer/*/layer/*/token", "/extra/*/*/token")
    prompt = asked[0].prompt
    assert "in plain sight" in prompt
    assert "hunter2222" not in prompt
    assert "swordfish99" not in prompt


def test_a_value_of_the_wrong_shape_is_private_only_where_one_was_expected():
    gate = Gate.define(CHART, private=["/**/token"])
    assert "hunter2222" not in gate.repair({"layer": ["hunter2222"]}).feedback
    assert "sales" in gate.repair({"tags": "sales"}).feedback


def test_closed_and_references_at_any_depth():
    closed = Gate.define(CHART, closed=["/**/layer/*"])
    assert closed.repair({"why": 1}).accepted
    assert [issue.path for issue in closed.repair(nested(why=1)).issues] == [f"{DEEP}/why"]
    linked = Gate.define(CHART, references={"/**/tags/*": "/layer/*/title"})
    chart = {"layer": [{"title": "a", "layer": [{"tags": ["a", "b"]}]}]}
    assert [issue.path for issue in linked.repair(chart).issues] == [f"{DEEP}/tags/1"]


def test_a_derived_field_at_any_depth_is_not_added_to_every_object():
    gate = Gate.define(CHART, repair={"derived": {"/**/width": lambda chart: 7}})
    assert gate.repair(nested(width=1)).unwrap() == nested(width=7)


def test_a_lock_at_any_depth_holds_under_a_pydantic_alias():
    class Part(BaseModel):
        price: int = Field(validation_alias=AliasChoices("price", "cost"))
        parts: list["Part"] = []

    gate = Gate.define(Part, locked=["/**/price"], repair={"micro_patch": {"allow": [""]}})
    patch = [{"op": "replace", "path": "/parts/0/cost", "value": 9}]
    assert not gate.apply(json.dumps({"price": 1, "parts": [{"cost": 2}]}), patch).accepted


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"locked": ["/**/titel"]}, r"did you mean /\*\*/title"),
        ({"locked": ["/**/mark"], "repair": {"enums": ["/layer/*/mark"]}}, "can never change"),
        ({"references": {"/title": "/**/layer/*/title"}}, "expected the items' keys"),
    ],
)
def test_faulty_declarations(keys, message):
    with pytest.raises(ContractTypeError, match=message):
        Gate.define(CHART, **keys)


@pytest.mark.parametrize(
    ("narrow", "wide"), [("/*/mark", "/**/mark"), ("/mark", "/**/mark"), ("/layer/**/mark", "/**")]
)
def test_diff_knows_which_pattern_is_wider(narrow, wide):
    def wider(old, new):
        types = ({"c": make_type({"name": "c", **keys}, CHART)} for keys in (old, new))
        return [shift.path for shift in diff_permissions(*types).wider]

    def allowing(pattern):
        return {"repair": {"micro_patch": {"allow": [pattern]}}}

    assert wider(allowing(narrow), allowing(wide)) == [wide]
    assert wider(allowing(wide), allowing(narrow)) == []
    assert wider({"locked": [wide]}, {"locked": [narrow]}) == [wide]
    assert wider({"locked": [narrow]}, {"locked": [wide]}) == []


def test_diff_knows_that_a_repair_can_act_on_a_deep_tightening():
    def chart(limits):
        inner = {"properties": {"width": {"type": "integer", **limits}}}
        schema = {"properties": {"a": {"properties": {"b": inner}}}}
        return {"c": make_type({"name": "c", "repair": {"casts": ["/**/width"]}}, schema)}

    assert diff_permissions(chart({}), chart({"minimum": 1})).wider


def test_check_shows_a_pattern_for_any_depth():
    spec = {"locked": ["/**/title"], "repair": {"micro_patch": {"allow": [""]}}}
    rows = [line.split() for line in describe(make_type(spec, CHART)).splitlines()]
    assert ["/title", "locked", "locked", "locked"] in rows
    assert ["any", "depth", "/**/title", "in", "locked"] in rows


@pytest.mark.parametrize(("value", "accepted"), [({"ink": 1}, True), ({"token": "s3cret"}, False)])
def test_a_private_pattern_stops_a_rename_only_if_the_key_holds_a_private_value(value, accepted):
    schema = {"properties": {"style": {"type": "object"}}, "additionalProperties": False}
    gate = Gate.define(schema, private=["/**/token"], repair={"micro_patch": {"allow": [""]}})
    patch = [{"op": "move", "from": "/look", "path": "/style"}]
    assert gate.apply(json.dumps({"look": value}), patch).accepted == accepted
