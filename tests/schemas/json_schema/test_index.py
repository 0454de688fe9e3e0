import pytest

from micropatch.schemas.json.values import Number
from micropatch.schemas.json_schema.index import SchemaIndex

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NULL, TEXT, WHOLE = {"type": "null"}, {"type": "string"}, {"type": "integer"}


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


PETS = SchemaIndex(
    {
        "type": "array",
        "items": {"oneOf": [ref("Cat"), ref("Dog")]},
        "$defs": {
            "Cat": closed(kind={"const": "cat"}, size={"enum": ["s", "m"]}),
            "Dog": closed(kind={"const": "dog"}, size=WHOLE, friend=ref("Dog")),
        },
    }
)


def test_a_tag_narrows_a_union():
    pets = [{"kind": "cat"}, {"kind": "dog"}, {"kind": "cow"}]
    assert PETS.choices("/0/size", pets) == ["s", "m"]
    assert PETS.types("/1/size", pets) == {"integer"}
    assert PETS.types("/2/size", pets) == PETS.types("/0/size") == {"integer", "string"}
    assert PETS.accepts("/1/size", 3, pets)
    assert not PETS.accepts("/0/size", 3, pets)
    assert list(PETS.at("/0", pets)["properties"]) == ["kind", "size"]


def test_a_value_does_not_narrow_its_own_replacement():
    pets = [{"kind": "cat"}]
    assert PETS.choices("/0/kind", pets) == ["cat", "dog"]
    assert PETS.accepts("/0", {"kind": "dog"}, pets)


def test_a_place_that_the_schema_forbids_takes_nothing():
    assert PETS.types("/0/wings") == PETS.types("/name") == frozenset()
    assert not PETS.accepts("/0/wings", 2)
    assert PETS.at("/0/wings") == {"not": {}}


@pytest.mark.parametrize(
    ("schema", "types", "choices"),
    [
        ({"anyOf": [{"enum": ["a", "b"]}, NULL]}, {"string", "null"}, ["a", "b"]),
        ({"enum": ["a", None]}, {"string", "null"}, ["a"]),
        ({"anyOf": [{"enum": ["a"]}, TEXT]}, {"string"}, []),
        ({"oneOf": [{"const": 1}, {"const": True}]}, {"integer", "boolean"}, [1, True]),
        ({"allOf": [{"enum": ["a", "b"]}, {"enum": ["b", "c"]}]}, {"string"}, ["b"]),
        ({"allOf": [{"type": "number"}, WHOLE]}, {"integer"}, []),
        ({"type": "string", "enum": ["a", 1]}, {"string"}, ["a"]),
        ({"type": ["number", "null"]}, {"number", "null"}, []),
    ],
)
def test_types_and_choices(schema, types, choices):
    index = SchemaIndex(closed(v=schema))
    assert (index.types("/v"), index.choices("/v", {})) == (types, choices)


@pytest.mark.parametrize(
    "schema",
    [
        {"prefixItems": [TEXT], "items": WHOLE},
        {"$schema": DRAFT_7, "items": [TEXT], "additionalItems": WHOLE},
        {"patternProperties": {r"^\p{Nd}$": {}, "^0": TEXT, "^1": WHOLE}, "type": "object"},
    ],
)
def test_positions_and_patterns(schema):
    index = SchemaIndex(schema)
    assert (index.types("/0"), index.types("/1")) == ({"string"}, {"integer"})


def test_draft_7_ignores_what_stands_beside_a_reference():
    schema = {"properties": {"v": {"$ref": "#/definitions/v", **TEXT}}, "definitions": {"v": {}}}
    assert SchemaIndex({"$schema": DRAFT_7, **schema}).accepts("/v", 1)
    assert not SchemaIndex(schema).accepts("/v", 1)


def test_anchors_and_embedded_resources():
    inner = {"$id": "inner.json", "$defs": {"n": WHOLE}, "properties": {"n": ref("n")}}
    schema = {
        **closed(a={"$ref": "#word"}, b=inner),
        "$id": "https://example.org/outer.json",
        "$defs": {"n": {"$anchor": "word", **TEXT}},
    }
    assert (SchemaIndex(schema).types("/a"), SchemaIndex(schema).types("/b/n")) == (
        {"string"},
        {"integer"},
    )


def test_a_condition_is_read_from_the_document():
    index = SchemaIndex(
        {
            "if": {"properties": {"kind": {"const": "a"}}},
            "then": {"properties": {"v": TEXT}},
            "else": {"properties": {"v": WHOLE}},
        }
    )
    assert index.types("/v", {"kind": "a"}) == {"string"}
    assert index.types("/v", {"kind": "b"}) == {"integer"}
    assert index.types("/v") == {"string", "integer"}


def test_at_inlines_references_and_keeps_the_nearest_description():
    unit = {"enum": ["kg"], "description": "any unit"}
    schema = {
        **closed(v={**ref("Unit"), "description": "of weight"}, w={}),
        "$defs": {"Unit": unit},
    }
    index = SchemaIndex(schema)
    assert index.at("/v", {}) == {"description": "of weight", "enum": ["kg"]}
    assert index.at("/w/anything", {}) == {}
    index.at("/v", {})["enum"].clear()
    assert index.choices("/v", {}) == ["kg"]


def test_at_cuts_recursion_off():
    friend = PETS.at("/0/friend", [{"kind": "dog"}])
    assert friend["properties"]["friend"] == {"type": "object"}


def test_at_stays_small_when_definitions_multiply():
    defs = {f"d{n}": closed(a=ref(f"d{n + 1}"), b=ref(f"d{n + 1}")) for n in range(40)}
    assert len(str(SchemaIndex({**ref("d0"), "$defs": {**defs, "d40": TEXT}}).at("", {}))) < 100_000


def test_accepts_checks_formats_and_every_digit():
    index = SchemaIndex(closed(day={"format": "date"}, share={"maximum": 1}))
    assert not index.accepts("/day", "2026-02-30")
    assert not index.accepts("/share", Number("1.0000000000000000000001"))
    assert index.accepts("/share", Number("1.0"))


@pytest.mark.parametrize(
    ("schema", "value", "room"),
    [
        (closed(a={}), {"a": 1}, False),
        (closed(a={}, b={}), {"a": 1}, True),
        ({"properties": {"a": {}}}, {"a": 1}, True),
        ({**closed(a={}), "patternProperties": {"^x": {}}}, {"a": 1}, True),
        ({"maxProperties": 1}, {"a": 1}, False),
        ({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False}, {"a": 1}, False),
        ({"if": {}, "then": closed(a={}, b={}), "unevaluatedProperties": False}, {"a": 1}, True),
        ({"anyOf": [closed(a={}), closed(a={}, b={})]}, {"a": 1}, True),
        ({"anyOf": [closed(a={}), NULL]}, {"a": 1}, False),
        ({"anyOf": [closed(k={"const": 1}), closed(k={"const": 2}, b={})]}, {"k": 1}, False),
        ({"if": {"required": ["b"]}, "else": closed(a={})}, {"a": 1}, True),
        ({"maxItems": 2}, [1, 2], False),
        ({"maxItems": 2}, [1], True),
        ({"prefixItems": [{}], "items": False}, [1], False),
        ({"prefixItems": [{}]}, [1], True),
        (TEXT, [1], True),
    ],
)
def test_has_room(schema, value, room):
    assert SchemaIndex(closed(v=schema)).has_room("/v", {"v": value}) is room


def test_a_branch_that_is_silent_about_a_key_leaves_room_under_it():
    index = SchemaIndex({"anyOf": [closed(v={"maxItems": 1}), {"type": "object"}]})
    assert index.has_room("/v", {"v": [1]})
