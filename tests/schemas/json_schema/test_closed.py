import json

import pytest
from pydantic import BaseModel, ConfigDict, Field

from micropatch import Gate
from micropatch.schemas.errors import ContractTypeError
from micropatch.schemas.json.values import dumps, parse
from support.make_type import make_type


def strangers(schema, document, closed=("",)):
    kind = make_type({"closed": list(closed)}, schema)
    issues = kind.shape.check(dumps(document), document)
    assert {issue.code for issue in issues} <= {"additional_properties"}
    assert kind.schema_index.accepts("", document) == (not issues)
    return [issue.path for issue in issues]


def having(*keys, **properties):
    return {"properties": dict.fromkeys(keys, True) | properties}


A, B = having("a"), having("b")
REF = {"$ref": "#/$defs/it"}
CAT, DOG = having("lives", kind={"const": "cat"}), having("bark", kind={"const": "dog"})


@pytest.mark.parametrize(
    ("schema", "document", "expected"),
    [
        (having(o=A), {"o": {"a": 1, "x": 1}, "y": 1}, ["/o/x", "/y"]),
        ({"type": "object"}, {"x": 1}, []),
        ({"properties": {}}, {"x": 1}, ["/x"]),
        ({"properties": {}, "additionalProperties": True}, {"x": 1}, []),
        ({**A, "additionalProperties": True}, {"x": 1}, []),
        ({**A, "additionalProperties": {}}, {"x": 1}, []),
        ({"allOf": [A], "unevaluatedProperties": True}, {"x": 1}, []),
        ({**having(o=A), "additionalProperties": True}, {"o": {"x": 1}, "y": 1}, ["/o/x"]),
        ({**A, "additionalProperties": B}, {"x": {"b": 1, "y": 1}}, ["/x/y"]),
        ({**A, "required": ["r"]}, {"r": 1}, []),
        ({**A, "patternProperties": {"^x-": B}}, {"x-1": {"a": 1}, "y": 1}, ["/x-1/a", "/y"]),
        (
            {"patternProperties": {"^x-": B}, "additionalProperties": A},
            {"x-1": {"a": 1}, "y": {"b": 1}},
            ["/x-1/a", "/y/b"],
        ),
        ({"allOf": [A, B]}, {"a": 1, "b": 1, "x": 1}, ["/x"]),
        ({"allOf": [having(o=A), having(o=B)]}, {"o": {"a": 1, "b": 1, "x": 1}}, ["/o/x"]),
        ({"allOf": [{"items": A}, {"items": B}]}, [{"a": 1, "b": 1, "x": 1}], ["/0/x"]),
        (
            {**having(p=REF, q=REF | B), "$defs": {"it": A}},
            {"p": {"a": 1, "b": 1}, "q": {"a": 1, "b": 1}},
            ["/p/b"],
        ),
        ({**A, "oneOf": [CAT, DOG]}, {"a": 1, "kind": "cat", "lives": 9, "bark": 1}, ["/bark"]),
        ({"anyOf": [A, {"type": "null"}]}, {"a": 1, "x": 1}, ["/x"]),
        ({**A, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1, "x": 1}, ["/x"]),
        ({**A, "if": A, "then": B}, {"a": 1, "b": 1, "x": 1}, ["/x"]),
        ({**A, "dependentSchemas": {"a": B}}, {"a": 1, "b": 1, "x": 1}, ["/x"]),
        (having(next={"$ref": "#"}), {"next": {"next": {"x": 1}}}, ["/next/next/x"]),
        ({"contains": A}, [{"a": 1, "x": 1}], []),
        (True, {"x": 1}, []),
    ],
)
def test_an_object_takes_the_keys_of_every_schema_that_describes_it(schema, document, expected):
    assert strangers(schema, document) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("/p", ["/p/x"]),
        ("/list/1", ["/list/1/x"]),
        ("/list/*", ["/list/0/x", "/list/1/x"]),
        ("/map/k", ["/map/k/x"]),
        ("/*/*", ["/list/0/x", "/list/1/x", "/map/j/x", "/map/k/x"]),
    ],
)
def test_a_shared_definition_is_closed_only_under_the_pattern(pattern, expected):
    schema = having(p=REF, q=REF, list={"items": REF}, map={"additionalProperties": REF})
    odd = {"x": 1}
    document = {"p": odd, "q": odd, "list": [odd, odd], "map": {"j": odd, "k": odd}, "x": 1}
    assert strangers(schema | {"$defs": {"it": A}}, document, [pattern]) == expected


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [A, B]},
        {**having("a", "b"), "not": A},
        {**having("a", "b"), "if": B, "then": {"required": ["b"]}},
    ],
)
def test_closing_never_allows_what_the_schema_refuses(schema):
    assert not Gate(make_type({"closed": [""]}, schema)).repair('{"a": 1}').accepted


def test_a_stranger_is_reported_beside_other_issues_as_the_keyword_would():
    schema = {**having(n={"type": "integer"}), "required": ["loanId"]}
    text = json.dumps({"loan_id": 1, "n": "1"}).encode()
    by_key = make_type({"closed": [""]}, schema).shape.check(text, parse(text))
    by_keyword = make_type({}, schema | {"additionalProperties": False}).shape
    assert by_key == by_keyword.check(text, parse(text))
    assert len(by_key) == 3


def test_a_model_is_closed_under_each_name_of_its_fields():
    class Job(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        dry_run: bool = Field(False, alias="dry")
        tags: dict[str, int] = {}
        after: "Job | None" = None

    document = {"dry_run": True, "tags": {"x": 1}, "after": {"dry": True, "dryRun": True}}
    assert strangers(Job, document) == ["/after/dryRun"]


def test_a_pattern_that_matches_nothing_stops_loading():
    with pytest.raises(ContractTypeError, match="closed: /optoins matches nothing"):
        make_type({"closed": ["/optoins"]}, having(options=A))


def test_an_object_that_stays_open_has_the_hash_that_stored_outcomes_have():
    class Page(BaseModel, extra="allow"):
        title: str

    inviting = make_type({"closed": [""]}, {**having(o=A), "additionalProperties": True})
    assert inviting.schema_hash.startswith("sha256:22b36bb3f968293b")
    page = make_type({"closed": [""]}, Page)
    assert page.schema_hash.startswith("sha256:9b82d578655c22c7")
    assert Gate(page).repair({"title": "a", "icon": "b"}).accepted
