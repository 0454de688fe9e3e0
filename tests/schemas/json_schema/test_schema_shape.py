import json
import time

import pytest

from micropatch.schemas.errors import ContractTypeError
from micropatch.schemas.issue import MAX_ISSUES
from micropatch.schemas.json.values import parse, parse_exact
from micropatch.schemas.json_schema.shapes import JsonSchemaShape

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def issues(schema, document):
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    return JsonSchemaShape(schema).check(text, parse(text))


def found(schema, document):
    return [issue.key for issue in issues(schema, document)]


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


CAT = record(kind={"const": "cat"}, lives={"type": "integer"})
DOG = record(kind={"enum": ["dog", "puppy"]}, bark={"type": "string"})


def test_each_missing_and_extra_property_has_its_own_pointer():
    schema = {**record(a={}, b={}), "additionalProperties": False}
    assert found(schema, {"x/y": 1, "z~": 2}) == [
        ("required", "/a"),
        ("required", "/b"),
        ("additional_properties", "/x~1y"),
        ("additional_properties", "/z~0"),
    ]


def test_keys_that_look_like_indexes_or_are_empty_keep_their_spelling():
    schema = {"additionalProperties": {"additionalProperties": {"type": "string"}}}
    document = {"01": {"": 1}, "": {"+1": 2}}
    assert found(schema, document) == [("type", "/01/"), ("type", "//+1")]


@pytest.mark.parametrize(
    ("schema", "document", "expected"),
    [
        ({"minLength": 2}, "a", ("min_length", "")),
        ({"exclusiveMaximum": 2}, 2, ("exclusive_maximum", "")),
        ({"const": 1}, True, ("const", "")),
        ({"uniqueItems": True}, [1, 1], ("unique_items", "")),
        ({"contains": {"type": "null"}}, [1], ("contains", "")),
        ({"not": {"type": "null"}}, None, ("not", "")),
        ({"format": "date"}, "2026-02-30", ("format", "")),
        ({"$schema": DRAFT_7, "format": "uuid"}, "12", ("format", "")),
        ({"prefixItems": [{}], "items": False}, [1, 2], ("items", "/1")),
        ({"$schema": DRAFT_7, "items": [{}], "additionalItems": False}, [1, 2], ("items", "/1")),
        ({"propertyNames": {"maxLength": 1}}, {"ab": 1}, ("property_names", "/ab")),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, ("required", "/b")),
        ({"if": record(a={}), "then": record(b={})}, {"a": 1}, ("required", "/b")),
        ({"unevaluatedProperties": False}, {"a": 1}, ("additional_properties", "/a")),
        ({"oneOf": [{"minimum": 1}, {"minimum": 2}]}, 3, ("one_of", "")),
        ({"type": "string", "enum": ["a"]}, 3, ("type", "")),
        (False, 3, ("false_schema", "")),
    ],
)
def test_the_code_is_the_keyword(schema, document, expected):
    assert found(schema, document) == [expected]


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
@pytest.mark.parametrize(
    ("branches", "document", "expected"),
    [
        ([CAT, DOG], {"kind": "cat", "lives": "9"}, [("type", "/lives")]),
        ([CAT, DOG], {"kind": "puppy", "lives": 9}, [("required", "/bark")]),
        ([CAT, DOG], {"kind": "Cat", "lives": 9}, [("enum", "/kind")]),
        ([CAT, DOG], {}, [("required", "/kind")]),
        ([CAT, DOG], 7, [("type", "")]),
        ([CAT, {"type": "null"}], {"kind": "cat"}, [("required", "/lives")]),
        ([{"enum": ["a", "b"]}, {"type": "null"}], "A", [("enum", "")]),
        ([{"const": "a"}, {"const": "b"}], "A", [("enum", "")]),
        ([record(a={"type": "null"}), record(b={})], {"a": 1}, [("type", "/a")]),
        # A constant that only one branch has is a field of that branch, not a tag.
        ([record(v={"const": 1}, a={}), record(b={})], {"v": 2, "a": 1}, [("const", "/v")]),
    ],
)
def test_a_union_reports_the_branch_that_was_meant(union, branches, document, expected):
    assert found({union: branches}, document) == expected


def test_a_union_with_no_clear_branch_is_reported_whole():
    (issue,) = issues({"anyOf": [record(a={}), record(b={})]}, {"c": 1})
    assert issue.key == ("any_of", "")
    assert "/a: this property is required; or /b" in issue.message


def test_an_unknown_tag_lists_the_tags_of_every_branch():
    (issue,) = issues({"oneOf": [CAT, DOG]}, {"kind": "cow"})
    assert issue.message == 'expected one of "cat", "dog", "puppy", got "cow"'


@pytest.mark.parametrize(
    ("schema", "text", "code"),
    [
        (b'{"maximum": 1}', b"1.0000000000000000000001", "maximum"),
        (b'{"maximum": 1e308}', b"1e400", "maximum"),
        (b'{"minimum": 0}', b"-1e-400", "minimum"),
        (b'{"type": "integer"}', b"2.0000000000000000000001", "type"),
        (b'{"enum": [0.1]}', b"0.10000000000000000001", "enum"),
        (b'{"minimum": 0.10000000000000000001}', b"0.1", "minimum"),
        (b'{"maximum": 1}', b"1e99999999999999999999999", "schema"),
    ],
)
def test_no_number_is_rounded_past_a_bound(schema, text, code):
    assert found(parse_exact(schema), text) == [(code, "")]


def test_a_decimal_multiple_is_exact():
    assert found({"multipleOf": 0.01}, b"19.99") == []


def test_messages_are_bounded():
    schema = record(a={"enum": [f"option-{n}" * 20 for n in range(900)]}, b={"type": "null"})
    messages = [issue.message for issue in issues(schema, {"a": "x" * 9000, "b": [[1] * 9000]})]
    assert len(messages) == 2
    assert max(map(len, messages)) < 700


def test_the_deepest_document_is_judged_at_its_deepest_value():
    nest = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"$ref": "#"}}]}
    assert found(nest, b"[" * 199 + b'"x"' + b"]" * 199) == []
    assert found(nest, b"[" * 199 + b"1" + b"]" * 199) == [("type", "/0" * 199)]


def test_a_recursive_union_does_not_double_the_work_at_each_level():
    branch = {"type": "array", "items": {"$ref": "#"}}
    schema = {"anyOf": [{"type": "string"}, branch, {**branch, "minItems": 1}]}
    started = time.process_time()
    assert found(schema, b"[" * 60 + b"1" + b"]" * 60) == [("type", "/0" * 60)]
    assert time.process_time() - started < 2


def test_a_flood_of_faults_stops_at_the_limit():
    started = time.process_time()
    assert len(issues({"items": {"type": "string"}}, [1] * 1_000_000)) == MAX_ISSUES + 1
    assert time.process_time() - started < 3


def test_a_reference_to_outside_is_never_followed():
    with pytest.raises(ContractTypeError, match="nothing is ever fetched"):
        JsonSchemaShape({"$ref": "https://schemas.invalid/order.json"})


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"a": {"type": "text"}}}, "at /properties/a/type"),
        ({"$ref": "#/$defs/gone"}, "gone"),
        ({"pattern": "("}, "not a valid JSON Schema"),
        ({"items": [{}]}, "draft-07"),
        ([], "expected a JSON Schema object"),
    ],
)
def test_a_wrong_schema_is_named(schema, words):
    with pytest.raises(ContractTypeError, match=words):
        JsonSchemaShape(schema)
