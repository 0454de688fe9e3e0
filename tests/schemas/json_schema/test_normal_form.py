from micropatch import Gate
from micropatch.schemas.json_schema.dialects import normalize
from micropatch.schemas.json_schema.normal_form import rewrite, subschemas

TREE = {
    "title": "tree",
    "properties": {
        "children": {"title": "children", "items": {"$ref": "#"}},
        "secret": {"title": "secret", "writeOnly": True},
        "default": {"title": "a key that is named like a keyword"},
    },
    "if": {"title": "if"},
    "then": {"title": "then"},
    "default": {"title": "data, and not a schema"},
}


def titles(schemas):
    return {schema["title"] for schema in schemas if "title" in schema}


def test_data_is_never_taken_for_a_schema():
    rewritten = rewrite(TREE, lambda schema: schema | {"seen": True})
    assert rewritten["default"] == {"title": "data, and not a schema"}
    assert rewritten["properties"]["default"]["seen"]
    assert [schema.get("seen") for schema in subschemas(rewritten)] == [True] * 7
    assert not any("seen" in schema for schema in subschemas(TREE))


def test_a_search_follows_recursive_references_and_ends():
    schema = normalize(TREE)
    ids = schema.containing(lambda each: "writeOnly" in each)
    found = [each for each in schema.everything if id(each) in ids]
    assert titles(found) == {"tree", "children", "secret"}


def test_a_condition_applies_to_a_value_only_if_asked_for():
    schema = normalize(TREE)
    item = schema.root["properties"]["children"]["items"]
    assert titles(schema.applicable([item])) == {"tree", "then"}
    assert titles(schema.applicable([item], with_if=True)) == {"tree", "if", "then"}


def test_a_schema_that_refers_to_itself_by_its_file_name_can_be_repaired(tmp_path):
    (tmp_path / "order.json").write_text(
        '{"properties": {"unit": {"$ref": "order.json#/$defs/unit"}},'
        ' "$defs": {"unit": {"enum": ["kg"]}}}'
    )
    (tmp_path / "order.yaml").write_text("{name: order, schema: order.json, repair: {enums: ['']}}")
    assert Gate.load(tmp_path / "order.yaml").repair('{"unit": "KG"}').contract == {"unit": "kg"}
