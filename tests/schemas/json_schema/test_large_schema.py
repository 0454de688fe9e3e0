"""A large schema is compiled a part at a time, and gives the same answers as a small one."""

import json

import pytest

from micropatch.schemas.json_schema import engine
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.json_schema.normal_form import subschemas
from micropatch.schemas.json_schema.shapes import JsonSchemaShape


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def layers(count):
    """Each definition refers to every other, as the parts of a chart do."""
    fields = {f"part{n}": ref(f"Part{n}") for n in range(count)} | {"kind": {"enum": ["bar"]}}
    return {"$defs": {f"Part{n}": {"properties": fields} for n in range(count)}, **ref("Part0")}


def issues(shape, value):
    return [issue.key for issue in shape.check(json.dumps(value).encode(), value)]


def test_only_the_parts_that_a_value_reaches_are_compiled(monkeypatch):
    shape, compiled = JsonSchemaShape(layers(70)), []
    compile_schema = engine.rs.validator_for

    def counting(schema, **options):
        compiled.extend(subschemas(schema))
        return compile_schema(schema, **options)

    monkeypatch.setattr(engine.rs, "validator_for", counting)
    assert issues(shape, {"part7": {"part3": {"kind": "pie"}}}) == [("enum", "/part7/part3/kind")]
    assert 0 < len(compiled) < 70 * 70 / 10


@pytest.fixture
def every_schema_is_large(monkeypatch):
    monkeypatch.setattr(engine, "LARGE", 0)


@pytest.mark.usefixtures("every_schema_is_large")
@pytest.mark.parametrize("kind", ["bar", "pie"])
def test_the_deepest_contract_is_explained(kind):
    value = {"kind": kind}
    for _ in range(190):
        value = {"part0": value}
    assert SchemaIndex(layers(1)).accepts("", value) == (kind == "bar")
    wrong = [("enum", "/part0" * 190 + "/kind")]
    assert issues(JsonSchemaShape(layers(1)), value) == wrong * (kind == "pie")


@pytest.mark.usefixtures("every_schema_is_large")
def test_a_definition_may_refer_to_itself_or_be_looked_into():
    looped = {"$defs": {"A": {"allOf": [ref("A"), ref("A")], "type": "integer"}}, **ref("A")}
    assert [SchemaIndex(looped).accepts("", value) for value in (1, "1")] == [True, False]
    sealed = {"$defs": {"A": {"properties": {"a": {}}}}, "unevaluatedProperties": False, **ref("A")}
    assert [SchemaIndex(sealed).accepts("", {key: 1}) for key in "ab"] == [True, False]
