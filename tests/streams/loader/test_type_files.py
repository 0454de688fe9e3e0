import json

import pytest

from micropatch import ContractTypeError, Gate
from micropatch.schemas.json.values import dumps
from micropatch.streams.loader import bundled_names, load_type, load_types

HEAD = "name: t\nschema: s.json\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "expected a mapping with `name`"),
        ("name: t", "expected exactly one of `schema`"),
        ("schema: s.json", "name: this key is required"),
        ('{"properties": {}}', "this is a JSON Schema, not a contract type"),
        ("version: 2\nnew: 1", "format version 2, but this release reads version 1; upgrade"),
        (HEAD + "version: true", "version: expected 1, got true"),
        (HEAD + "lokced: []", "lokced: unknown key; did you mean locked?"),
        (HEAD + "framing: true", "framing: unknown key here; it belongs under repair"),
        (HEAD + "repair: {budget: {cals: 1}}", "repair.budget.cals: unknown key; did you mean c"),
        (HEAD + "repair: {time_windows: {/a: {strat: b}}}", "[/a].strat: unknown key; did you m"),
        (HEAD + "repair: {framing: yes}", 'repair.framing: expected true or false, got "yes"'),
        (HEAD + "repair: {micro_patch: {}}", "repair.micro_patch.allow: this key is required"),
        (HEAD + "repair: {budget: {calls: -1}}", "expected greater than or equal to 0, got -1"),
        (HEAD + "repair: {budget: {usd: .inf}}", "inf is not JSON"),
        (HEAD + "repair: {defaults: {a: 1}}", "repair.defaults.a: expected a path such as"),
        (HEAD + "locked: /a", 'locked: expected a list, such as [a, b], got "/a"'),
        (HEAD + "locked: [a.b]", "locked[0]: expected a path such as /lines/*/unit"),
        (HEAD + "calendar: {week_starts: mon}", "calendar.week_starts: expected 'monday'"),
        (HEAD + "locked: []\nlocked: []", 'line 4: not valid YAML: found duplicate key "locked"'),
        (HEAD + "repair:\n\tframing: true", "line 4: not valid YAML"),
        (HEAD + "locked: !!python/name:os.sep", "line 3: not valid YAML"),
        (HEAD + "locked: &a [*a]", "not valid YAML"),
        ("name:\xa0t\nschema: s.json", "the text has no-break spaces"),
        (HEAD.encode("utf-16"), "not UTF-8 text"),
        ("name: t\nschema: S.json", "schema: S.json: no such file; did you mean s.json?"),
        ("name: t\nschema: .", "schema: .: cannot be read"),
    ],
)
def test_a_wrong_file_names_the_key_and_what_was_expected(fault, text, words):
    assert words in fault(text)


def test_values_are_kept_as_they_were_typed(save):
    text = "repair: {defaults: {/a: 2026-08-09, /b: 0.10000000000000000001, /c: no, /d: 19.90},"
    kind = load_type(save("t.yaml", HEAD + text + " aliases: {/e: {01: x, true: y, null: z}}}"))
    written = b'{"/a":"2026-08-09","/b":0.10000000000000000001,"/c":"no","/d":19.90}'
    assert dumps(kind.policy.defaults) == written
    assert list(kind.policy.aliases["/e"]) == ["01", "true", "null"]


def test_a_file_as_windows_saves_it(save):
    clean = HEAD + "locked:\n  - /a\n"
    saved = b"\xef\xbb\xbf\r\n" + clean.replace("\n", "\r\n\r\n").strip().encode()
    assert load_type(save("T.YAML", saved)).spec == load_type(save("t.yaml", clean)).spec


def test_a_repair_section_that_is_all_comments_is_off(save):
    assert not load_type(save("t.yaml", HEAD + "repair:\n  # framing: true")).policy.enabled


def test_a_folder_gives_its_types_and_passes_over_the_rest(save, tmp_path):
    save("a.yaml", "name: a\nschema: s.json")
    save("B.YML", "name: b\nschema: s.yaml")
    save("s.yaml", "$schema: https://json-schema.org/draft/2020-12/schema\ntype: object")
    save("ontology.yaml", "name: sales\nmetrics: {revenue: [sales]}")
    save("table.yaml", "name: [title]\nmodel: [make]\nrules:")
    save("list.yaml", "[a, b]")
    assert list(load_types([tmp_path, tmp_path / "a.yaml"])) == ["b", "a"]
    with pytest.raises(ContractTypeError, match="expected one contract type, got b, a"):
        load_type(tmp_path)


@pytest.mark.parametrize("text", ["name: b\nshema: s.json", "nme: b\nschema: s.json", "name: ["])
def test_a_broken_type_in_a_folder_is_not_passed_over(save, tmp_path, text):
    save("a.yaml", HEAD)
    save("b.yaml", text)
    with pytest.raises(ContractTypeError, match=r"b\.yaml: "):
        load_types([tmp_path])


def test_two_types_may_not_share_a_name(save):
    with pytest.raises(ContractTypeError, match=r"b\.yaml: name: .*a\.yaml is also named t"):
        load_types([save("a.yaml", HEAD), save("b.yaml", HEAD)])


def test_what_is_not_there_is_named(tmp_path):
    with pytest.raises(ContractTypeError, match="did you mean trip"):
        load_type("trips")
    with pytest.raises(ContractTypeError, match="no contract type in this folder"):
        load_type(tmp_path)


def test_every_bundled_type_loads_under_its_name():
    assert {"analysis", "trip"} <= set(bundled_names())
    assert list(load_types(bundled_names())) == bundled_names()


def with_references(save, folder="", **root):
    line = {
        "properties": {"unit": {"$ref": "../units.yaml#/definitions/unit"}, "next": {"$ref": "#"}}
    }
    save(f"{folder}parts/a line.json", json.dumps(line))
    save(f"{folder}units.yaml", "definitions: {unit: {enum: [kg]}}")
    save(f"{folder}s.json", json.dumps({**root, "items": {"$ref": "parts/a%20line.json"}}))
    return load_type(save(f"{folder}t.yaml", HEAD + "repair: {enums: [/*/next/unit]}"))


@pytest.mark.parametrize(
    "root",
    [
        {},
        {"$id": "s.json"},
        {"$id": "https://schemas.invalid/v1/s.json"},
        {"$schema": "http://json-schema.org/draft-07/schema#"},
    ],
)
def test_references_reach_the_files_beside_the_schema(save, root):
    outcome = Gate(with_references(save, **root)).repair('[{"next": {"unit": "KG"}}]')
    assert outcome.contract == [{"next": {"unit": "kg"}}]


def test_the_hash_covers_the_referenced_files_but_not_their_folder(save, tmp_path):
    first = with_references(save, "one/").schema_hash
    assert with_references(save, "two/").schema_hash == first
    save("two/units.yaml", "definitions: {unit: {enum: [g]}}")
    assert load_type(tmp_path / "two/t.yaml").schema_hash != first


def test_an_address_is_looked_for_among_the_files_and_never_fetched(save, fault):
    save("s.json", '{"$ref": "https://schemas.invalid/unit"}')
    assert "$ref to https://schemas.invalid/unit: nothing is fetched" in fault(HEAD)
    save("any.json", '{"$id": "https://schemas.invalid/unit", "enum": ["kg"]}')
    assert load_type(save("t.yaml", HEAD)).schema_index.choices("") == ["kg"]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ('{"type": "object",}', "schema: s.json: not JSON: trailing comma at line 1"),
        ('{"type": "object", "type": "array"}', "duplicate key"),
        ('{"name": "order", "input_schema": {}}', "this wraps one in `input_schema`"),
        ('{"$ref": "gone.json"}', "schema: s.json: $ref to gone.json: no such file"),
        ('{"$schema": "https://schemas.invalid/meta"}', "nothing is fetched"),
    ],
)
def test_a_wrong_schema_file_is_named(save, fault, schema, words):
    save("s.json", schema)
    assert words in fault(HEAD)
