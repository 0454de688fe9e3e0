"""Schemas as OpenAPI and JavaScript's tools write them."""

import json

import pytest

from micropatch import ContractTypeError
from micropatch.schemas.json_schema.shapes import JsonSchemaShape
from support.lossless import TEXT, WHOLE, closed, repaired
from support.types import gate

NULLABLE = {"nullable": True}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def faults(shape, value):
    return [(issue.path, issue.code) for issue in shape.check(json.dumps(value).encode(), value)]


@pytest.mark.parametrize("draft", [{}, DRAFT_7])
@pytest.mark.parametrize(
    "field",
    [
        WHOLE | NULLABLE,
        {"type": ["integer", "null"]} | NULLABLE,
        WHOLE | NULLABLE | {"enum": [1, None]},
        {"$ref": "#/definitions/N"} | NULLABLE,
        {"allOf": [{"$ref": "#/definitions/N"}]} | NULLABLE,
        {"oneOf": [WHOLE, {"type": "array"}]} | NULLABLE,
        {"$ref": "#/components/schemas/default"},
    ],
)
def test_nullable_allows_null_and_nothing_else(field, draft):
    others = {"definitions": {"N": WHOLE}, "components": {"schemas": {"default": WHOLE | NULLABLE}}}
    schema = draft | closed(["a"], a=field, b=WHOLE) | others
    assert faults(JsonSchemaShape(schema), {"a": "x", "b": 1}) == [("/a", "type")]
    assert repaired(schema, {"a": None, "b": "1"}).contract == {"a": None, "b": 1}
    assert repaired(schema, {"a": None, "b": 1}, closed=[""]).accepted


@pytest.mark.parametrize("draft", [{}, DRAFT_7])
def test_repairs_read_nullable_in_a_schema_of_several_files(tmp_path, draft):
    (tmp_path / "whole.json").write_text(json.dumps(draft | WHOLE))
    schema = draft | closed(
        ["a", "b"], a={"$ref": "whole.json"} | NULLABLE, b={"$ref": "whole.json"}
    )
    several = gate(tmp_path, schema, repair={"lossless": [""]})
    assert several.repair({"a": "null", "b": "1"}).contract == {"a": None, "b": 1}
    assert not several.repair({"a": 1, "b": "null"}).accepted


def test_an_enum_must_list_null_itself():
    assert faults(JsonSchemaShape(TEXT | NULLABLE | {"enum": ["a"]}), None) == [("", "enum")]


def test_data_and_property_names_are_not_keywords():
    data = {"type": "string", "nullable": True, "pattern": "[\\w-.]", "$ref": "é"}
    shape = JsonSchemaShape(closed(nullable=True, type={"const": data}))
    assert faults(shape, {"nullable": 1, "type": data}) == []


def test_the_schema_that_is_hashed_stays_as_written():
    field = TEXT | NULLABLE
    assert JsonSchemaShape(field).schema == field
    shape = JsonSchemaShape({"$ref": "größe.json"}, retrieve=lambda uri: field)
    assert list(shape.schema["$defs"].values()) == [field]
    assert faults(shape, None) == []


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-\.]+$", "a-b.c", "a,b"),
        (r"^[+-\d]+$", "+-1", ","),
        (r"^[^\s-_a-c]+$", "dA", "b"),
        (r"^[\p{L}-']+$", "é-'", "1"),
        (r"^{\d{2}}$", "{12}", "{1}"),
        (r"^\é\€$", "é€", "e€"),
        (r"^\<a\>$", "<a>", "a"),
        (r"^[^\<\>]+$", "a", "<"),
        (r"^a[^]b$", "a\nb", "ab"),
        (r"^[\ud83d\ude00-\ud83d\ude4f]$", "😁", "a"),
    ],
    ids=ascii,
)
def test_a_pattern_is_read_as_javascript_reads_it(pattern, good, bad):
    shape = JsonSchemaShape({"pattern": pattern, "patternProperties": {pattern: WHOLE}})
    assert (faults(shape, good), faults(shape, bad)) == ([], [("", "pattern")])
    assert faults(shape, {good: "x", bad: "x"}) == [(f"/{good}", "type")]


@pytest.mark.parametrize("pattern", ["(", "[z-a]", r"a\Z", "a{,2}", r"[\w-.][[:alpha:]]"])
def test_a_broken_or_foreign_pattern_is_refused(pattern):
    with pytest.raises(ContractTypeError, match="/pattern"):
        JsonSchemaShape({"pattern": pattern})


@pytest.mark.parametrize(
    "name", ["Größe", "尺寸", "a b", "Page[Item]", "List<a|b>", "100%"], ids=ascii
)
def test_a_reference_may_name_anything(name):
    schema = closed(a={"$ref": f"#/$defs/{name}"}, b={"$ref": "#/$defs/%E9%87%8F"})
    schema["$defs"] = {name: WHOLE, "量": TEXT}
    assert repaired(schema, {"a": "1", "b": "1"}).contract == {"a": 1, "b": "1"}
