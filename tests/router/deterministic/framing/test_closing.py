"""Missing closing brackets."""

import pytest

from micropatch.router.deterministic.framing import Framed, frame
from micropatch.schemas.json_schema.index import SchemaIndex


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


PAIR = closed(n={}, tags={"type": "array", "maxItems": 2})
GRID = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "text", "finish_reason", "added"),
    [
        (PAIR, '{"n":1,"tags":["x","y"', None, "]}"),
        (PAIR, '{"tags":[],"n":true', None, "}"),
        (PAIR, '{"tags":["x"', "stop", "]}"),
        ({}, '{"a":[{"x":1,"y":2}]', "end_turn", "}"),
        (GRID, "[[1,2],[3,4]", "STOP", "]"),
        (closed(a={}, b={}), '{"a":{"x":1,"y":2}', "stop", "}"),
        ({"properties": {"a": {"required": ["y"]}}}, '{"a":{"x":1,"y":2}', "stop", "}"),
    ],
)
def test_they_are_added_where_nothing_can_be_missing(schema, text, finish_reason, added):
    expected = Framed((text + added).encode(), ("closed_brackets",))
    assert frame(text, SchemaIndex(schema), finish_reason) == expected


@pytest.mark.parametrize(
    ("schema", "text", "path"),
    [
        (PAIR, '{"n":1,"tags":["x"', "/tags"),
        (PAIR, '{"tags":["x","y"', ""),
        ({"type": "object"}, '{"n":"x"', ""),
    ],
)
@pytest.mark.parametrize("finish_reason", [None, "stop_sequence"])
def test_room_for_more_is_a_cut_unless_the_model_stopped(schema, text, path, finish_reason):
    issue = frame(text, SchemaIndex(schema), finish_reason)
    assert (issue.code, issue.path) == ("cut_off", path)


@pytest.mark.parametrize(
    "text",
    ['{"n":', '{"n":12', '{"n":"x', '{"n":"x",', '{"n":[', '{"n":"x" // y}', '{"n":"x}\nSay "'],
)
@pytest.mark.parametrize("finish_reason", [None, "stop"])
def test_the_last_value_must_be_finished(text, finish_reason):
    assert frame(text, SchemaIndex(closed(n={})), finish_reason).code == "cut_off"


def test_what_finishes_a_number():
    index = SchemaIndex(closed(n={}))
    assert frame('{"n":12\n', index, None).code == "cut_off"
    assert frame('{"n":12\n', index, "stop").text == b'{"n":12}'
    assert frame('```\n{"n":12\n```', index, None).text == b'{"n":12}'


def test_a_limit_refuses_even_where_there_is_no_room():
    assert frame('{"n":"x"', SchemaIndex(closed(n={})), "length").code == "cut_off"


@pytest.mark.parametrize(
    ("schema", "text", "path"),
    [
        (closed(a={}, y={}), '{"a":{"x":1,"y":2}', "/a/y"),
        ({}, '{"a":{"b":{"x":1,"y":2}}', "/a/b/y"),
        ({}, '{"a":{"x":1,"y":1e999}', "/a/y"),
        ({}, "[[1,2]", "/0/1"),
    ],
)
def test_a_bracket_that_could_belong_in_two_places_is_not_added(schema, text, path):
    issue = frame(text, SchemaIndex(schema), "stop")
    assert (issue.code, issue.path) == ("syntax", path)
