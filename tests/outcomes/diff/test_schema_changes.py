"""Which changes of a JSON Schema `diff` lets pass."""

import json
import random

import pytest

from micropatch import Gate
from micropatch.outcomes.diff.permission_diff import diff_permissions
from support.make_type import make_type
from support.operating import call
from support.types import write_type

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def field(schema, **more):
    return {"type": "object", "properties": {"a": schema, "b": TEXT}, **more}


def compared(old, new, **keys):
    return diff_permissions(
        *({"t": make_type({"name": "t", **keys}, schema)} for schema in (old, new))
    )


def test_a_loosened_schema_is_named_and_exits_1(tmp_path):
    tight = field(NUMBER | {"maximum": 100, "enum": [1, 2]}, required=["a"])
    paths = []
    for name, schema in (("old", tight), ("new", field(NUMBER))):
        (tmp_path / name).mkdir()
        paths.append(write_type(tmp_path / name, schema))
    result = call("diff", *paths, "--json")
    assert result.exit_code == 1
    assert {(s["key"], s["path"], s["change"]) for s in json.loads(result.stdout)["wider"]} == {
        ("schema", "/required", 'removed ["a"]'),
        ("schema", "/properties/a/maximum", "removed 100"),
        ("schema", "/properties/a/enum", "removed [1,2]"),
    }
    assert call("diff", *reversed(paths)).exit_code == 0


TIGHTENINGS = [
    ({"maximum": 100}, {"maximum": 99.5}),
    ({"minLength": 1}, {"minLength": 2}),
    ({}, {"maxItems": 3}),
    ({}, {"pattern": "^a"}),
    ({}, {"format": "date"}),
    ({"enum": [1, 2, True]}, {"enum": [2, 1]}),
    ({"type": ["string", "null"]}, TEXT),
    ({"type": "number"}, NUMBER),
    (TEXT | {"nullable": True}, TEXT),
    ({"uniqueItems": False}, {"uniqueItems": True}),
    (field(TEXT), field(TEXT, required=["a"])),
    (field(TEXT), field(TEXT, additionalProperties=False)),
    (field(TEXT, additionalProperties=TEXT), field(TEXT, additionalProperties=False)),
    ({"items": {}}, {"items": TEXT}),
    ({"anyOf": [TEXT, NUMBER]}, {"anyOf": [TEXT, NUMBER | {"minimum": 0}]}),
]


@pytest.mark.parametrize(("loose", "tight"), TIGHTENINGS)
def test_a_tightening_is_narrower_and_its_reverse_is_wider(loose, tight):
    forth, back = compared(field(loose), field(tight)), compared(field(tight), field(loose))
    assert (bool(forth.wider), bool(forth.narrower)) == (False, True)
    assert (bool(back.wider), bool(back.narrower)) == (True, False)


@pytest.mark.parametrize(("loose", "tight"), TIGHTENINGS[:4])
@pytest.mark.parametrize(
    "around",
    [
        lambda s: {"not": s},
        lambda s: {"if": s, "then": False},
        lambda s: {"oneOf": [s, TEXT]},
        lambda s: {"contains": s, "maxContains": 1},
    ],
)
def test_a_tightening_counts_where_it_can_loosen(around, loose, tight):
    assert compared(field(around(loose)), field(around(tight))).wider


def test_a_definition_is_judged_in_each_place_that_uses_it():
    def schema(most):
        small = {"$ref": "#/$defs/small"}
        properties = {"a": small, "b": {"not": small}, "c": {"$ref": "#"}}
        return {"properties": properties, "$defs": {"small": {"maximum": most}}}

    found = compared(schema(9), schema(5))
    assert "/properties/b/not/maximum" in [shift.path for shift in found.wider]
    assert "/properties/a/maximum" in [shift.path for shift in found.narrower]


@pytest.mark.parametrize(
    ("keys", "is_wider"),
    [
        ({"repair": {"lossless": [""]}}, True),
        ({"repair": {"micro_patch": {"allow": ["/a"]}}}, True),
        ({"repair": {"reconsider": {"allow": ["/*"]}}}, True),
        ({"repair": {"micro_patch": {"allow": ["/b"]}}}, False),
        ({"repair": {"lossless": [""]}, "locked": ["/a"]}, False),
        ({"repair": {"lossless": [""], "enabled": False}}, False),
    ],
)
def test_a_tightening_counts_where_a_repair_may_act_on_it(keys, is_wider):
    for tight in (field(NUMBER | {"maximum": 5}), field(NUMBER, required=["a"])):
        assert bool(compared(field(NUMBER), tight, **keys).wider) is is_wider


def test_framing_can_act_on_a_closed_object_but_not_on_a_bound():
    framing = {"repair": {"framing": True}}
    assert compared(field(TEXT), field(TEXT, additionalProperties=False), **framing).wider
    assert not compared(field(TEXT), field(TEXT | {"maxLength": 5}), **framing).wider


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"properties": {"title": TEXT}}, {"properties": {"title": NUMBER}}),
        ({"properties": {"description": TEXT}}, {"properties": {}}),
        ({"const": {"title": "a"}}, {"const": {"title": "b"}}),
        ({"properties": {}}, {"properties": {"new": TEXT}}),
        ({"properties": {"a": False}}, {"properties": {"a": True}}),
        ({"enum": [1]}, {"enum": [True]}),
        ({"pattern": "^a"}, {"pattern": "^b"}),
        ({"default": True}, {"default": False}),
        ({"x-unit": "kg"}, {"x-unit": "g"}),
        ({}, {"additionalProperties": TEXT}),
        ({"allOf": [TEXT]}, {"allOf": [NUMBER, TEXT]}),
    ],
)
def test_any_other_change_is_wider_both_ways(old, new):
    assert compared(field(old), field(new)).wider
    assert compared(field(new), field(old)).wider


@pytest.mark.parametrize("private", [{"writeOnly": True}, {"format": "password"}])
def test_a_value_that_is_no_longer_private_is_wider(private):
    assert compared(field(TEXT | private), field(TEXT)).wider
    assert not compared(field(TEXT), field(TEXT | private)).wider


def test_another_draft_is_wider():
    draft_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
    assert compared(field(NUMBER) | draft_4, field(NUMBER)).wider


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (field(TEXT), field(TEXT | {"title": "A", "examples": ["x"]}, description="An order")),
        (field({"not": TEXT}), field({"not": TEXT | {"description": "text"}})),
        (field({"enum": [1, 2], "maximum": 2}), field({"maximum": 2.0, "enum": [2, 1]})),
        (field(TEXT, required=["a", "b"]), field(TEXT, required=["b", "a"])),
        (field(TEXT), field({"$ref": "#/$defs/x", "title": "X"}, **{"$defs": {"x": TEXT}})),
        (field(TEXT), field({"type": ["string"]}, required=[], **{"$defs": {"unused": NUMBER}})),
    ],
)
def test_annotations_order_and_definitions_are_no_change(old, new):
    found = compared(old, new, repair={"lossless": [""], "framing": True})
    assert found.wider == found.narrower == found.other == []


def test_a_change_that_passes_accepts_no_value_that_was_refused():
    rng = random.Random(9)
    values = [None, True, 0, 1, 3, 2.5, "", "abc", [], [1], [1, 1], ["a", 3], {}, {"a": 1}]
    values += [{"a": "abc"}, {"a": 3, "b": 1}, {"b": []}]

    def schema(rng, depth=2):
        plain = {
            "type": rng.choice(["string", "number", "integer", ["array", "object"]]),
            "enum": rng.sample(values, 6),
            "maximum": rng.randrange(4),
            "minItems": rng.randrange(3),
            "required": rng.sample("ab", rng.randrange(3)),
            "additionalProperties": rng.random() < 0.5,
            "unevaluatedProperties": rng.random() < 0.5,
        }
        made = dict(rng.sample(sorted(plain.items()), rng.randrange(3)))
        if depth:
            one, other = schema(rng, depth - 1), schema(rng, depth - 1)
            made |= rng.choice(
                [
                    *({key: one} for key in ("not", "items", "contains")),
                    *({key: [one, other]} for key in ("anyOf", "oneOf", "allOf")),
                    {"if": one, "then": other},
                    {"properties": {"a": one, "b": other}},
                ]
            )
        return made

    def edited(node):
        inner = [key for key in ("not", "items", "contains", "if", "then") if key in node]
        listed = [key for key in ("anyOf", "oneOf", "allOf") if key in node]
        if inner and rng.random() < 0.7:
            return node | {inner[0]: edited(node[inner[0]])}
        if listed and rng.random() < 0.7:
            return node | {listed[0]: [edited(node[listed[0]][0]), node[listed[0]][1]]}
        return node | schema(rng, 0)

    passed = 0
    for _ in range(300):
        old = field(schema(rng))
        new = field(edited(old["properties"]["a"]))
        found = compared(old, new)
        if found.narrower and not found.wider:
            passed += 1
            before, after = Gate.define(old), Gate.define(new)
            for text in (json.dumps({"a": value}) for value in values):
                assert before.repair(text).accepted or not after.repair(text).accepted, (old, new)
    assert passed > 30


def test_a_private_mark_beside_a_reference_counts_in_draft_7_too():
    def schema(**mark):
        draft = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"x": TEXT}}
        return field({"$ref": "#/definitions/x", **mark}) | draft

    assert compared(schema(writeOnly=True), schema()).wider
