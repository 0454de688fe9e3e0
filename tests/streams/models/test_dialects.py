import copy
import json
from typing import Literal

import jsonschema_rs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from micropatch.streams.models.dialects import for_anthropic, for_local, for_openai


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class Line(BaseModel, extra="forbid"):
    pattern: str = Field(pattern="^[A-Z]+$")
    unit: Literal["kg", "g"] | None


class Order(BaseModel, extra="forbid"):
    lines: list[Line]


def test_a_local_server_gets_no_reference_or_pattern():
    unit = {"anyOf": [{"enum": ["kg", "g"]}, {"type": "null"}]}
    line = closed(pattern={"type": "string"}, unit=unit)
    assert for_local(Order.model_json_schema()) == closed(lines={"type": "array", "items": line})


@pytest.mark.parametrize("dialect", [for_openai, for_anthropic])
def test_a_hosted_model_reads_what_is_not_enforced(dialect):
    schema = Order.model_json_schema()
    before = copy.deepcopy(schema)
    field = dialect(schema)["properties"]["lines"]["items"]["properties"]["pattern"]
    assert field == {"type": "string", "description": 'pattern: "^[A-Z]+$"'}
    assert schema == before


def test_a_default_or_example_never_suggests_an_answer():
    schema = closed(unit={"type": "string", "default": "kg", "examples": ["kg"]})
    assert "kg" not in json.dumps([for_local(schema), for_openai(schema), for_anthropic(schema)])


def test_an_optional_field_stays_optional():
    schema = closed(a={"type": "string"}) | {"required": []}
    assert for_openai(schema) is None
    assert for_anthropic(schema) == for_local(schema) == schema


@pytest.mark.parametrize(
    "field",
    [
        True,
        {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]},
        {"type": "object", "additionalProperties": {"type": "string"}},
        {"type": "object", "additionalProperties": closed(a={"type": "string"})},
        {"type": ["object", "null"], "additionalProperties": {"$ref": "#"}},
        {"type": "string", "additionalProperties": {"type": "object"}},
        {"type": "array"},
        {"enum": [[1]]},
        {"$ref": "#"},
        {"$ref": "other.json"},
    ],
)
def test_what_strict_mode_cannot_say_is_not_forced_into_it(field):
    schema = closed(field=field)
    assert (for_openai(schema), for_anthropic(schema)) == (None, None)
    assert "$ref" not in json.dumps(for_local(schema))


def test_a_local_server_gets_the_simplified_values_of_a_map():
    class Stock(BaseModel, extra="forbid"):
        lines: dict[str, Line]

    lines = for_local(Stock.model_json_schema())["properties"]["lines"]
    assert lines["additionalProperties"] == for_local(Line.model_json_schema())


def test_a_field_named_like_a_keyword_is_only_a_field():
    schema = closed(additionalProperties={"type": "string"}, enum=closed(items={"type": "null"}))
    assert for_openai(schema) == for_anthropic(schema) == schema


def test_references_that_fan_out_are_given_up_on():
    levels = {str(n): closed(**{k: {"$ref": f"#/$defs/{n + 1}"} for k in "ab"}) for n in range(30)}
    assert for_local({"$ref": "#/$defs/0", "$defs": levels}) is None


def test_a_local_server_may_write_the_fields_of_every_part():
    parts = [{"properties": {"b": {"type": "string"}}}]
    simple = for_local({"type": "object", "properties": {"a": {}}, "allOf": parts})
    assert simple["additionalProperties"] is True


VALUES = [None, True, 1, 1.5, "a", [], [1], ["a", 1], [{"a": 1}], {}]
VALUES += [{key: value} for key in "ab" for value in VALUES] + [{"a": 1, "b": "a"}]
TYPES = st.sampled_from(["object", "array", "string", "integer", "null", ["object", "null"]])
LEAVES = st.one_of(
    st.booleans(),
    TYPES.map(lambda name: {"type": name}),
    st.sampled_from([{"$ref": "#/$defs/leaf"}, {"const": 1}, {"enum": ["a", None, 1]}]),
)


def branches(child):
    several = st.lists(child, min_size=1, max_size=2)
    fields = st.dictionaries(st.sampled_from("ab"), child)
    keywords = {
        "type": TYPES,
        "properties": fields,
        "patternProperties": fields,
        "required": st.lists(st.sampled_from("ab"), unique=True),
        **dict.fromkeys(["additionalProperties", "items"], child),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], several),
    }
    some = st.lists(st.sampled_from(list(keywords)), min_size=1, max_size=3, unique=True)
    return some.flatmap(lambda keys: st.fixed_dictionaries({key: keywords[key] for key in keys}))


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(st.recursive(LEAVES, branches, max_leaves=6))
def test_no_dialect_rules_out_a_value_that_the_schema_allows(field):
    schema = closed(field=field) | {"$defs": {"leaf": closed(a={"type": "integer"})}}
    original = jsonschema_rs.validator_for(schema)
    allowed = [{"field": value} for value in VALUES if original.is_valid({"field": value})]
    for simple in filter(None, (for_local(schema), for_openai(schema), for_anthropic(schema))):
        assert all(map(jsonschema_rs.validator_for(simple).is_valid, allowed)), simple
