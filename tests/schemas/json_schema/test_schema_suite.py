"""The standard's own test suite, through the gate and through the schema index."""

import pytest

from micropatch import Gate
from micropatch.schemas.contract_type import ContractType
from micropatch.schemas.json.pointer import get, parent
from micropatch.schemas.json.values import MISSING, dumps, parse_exact
from micropatch.schemas.json_schema import engine
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.json_schema.shapes import JsonSchemaShape
from micropatch.schemas.policy import TypeSpec
from support.corpora import folder

DRAFTS = {
    "draft7": ("http://json-schema.org/draft-07/schema#", 927),
    "draft2020-12": ("https://json-schema.org/draft/2020-12/schema", 1299),
}
REMOTES = "http://localhost:1234/"

# The schema index binds a dynamic reference once, and knows only the standard vocabularies.
INDEX_DIFFERS = {
    "multiple dynamic paths to the $dynamicRef keyword",
    "schema that uses custom metaschema with with no validation vocabulary",
}


def cases(draft):
    suite = folder("json-schema-test-suite")

    def remote(uri):
        return parse_exact((suite / "remotes" / uri.removeprefix(REMOTES)).read_bytes())

    for path in sorted((suite / "tests" / draft).glob("*.json")):
        for group in parse_exact(path.read_bytes()):
            schema = group["schema"]
            if isinstance(schema, dict):
                schema = {"$schema": DRAFTS[draft][0], **schema}
            shape = JsonSchemaShape(schema, retrieve=remote)
            kind = ContractType(TypeSpec(name="suite", schema=path.name), shape)
            for test in group["tests"]:
                # Deliberately unlike the standard's default, a format is checked.
                valid = test["valid"] and "only an annotation by default" not in test["description"]
                yield kind, group["description"], test, valid


@pytest.mark.parametrize("draft", DRAFTS)
def test_the_gate_gives_the_standards_verdict_at_true_pointers(draft):
    wrong, count = [], 0
    for kind, group, test, valid in cases(draft):
        count += 1
        outcome = Gate(kind).repair(dumps(test["data"]))
        places = [parent(i.path) if i.code == "required" else i.path for i in outcome.issues]
        explained = outcome.reason == "invalid" and places
        located = all(get(test["data"], place) is not MISSING for place in places)
        if outcome.accepted != valid or not (valid or (explained and located)):
            wrong.append((group, test["description"], outcome.reason, outcome.issues))
    assert wrong == []
    assert count == DRAFTS[draft][1]


@pytest.mark.parametrize("large", [0, engine.LARGE])
@pytest.mark.parametrize("draft", DRAFTS)
def test_the_index_agrees_and_needs_no_other_file(draft, large, monkeypatch):
    monkeypatch.setattr(engine, "LARGE", large)
    wrong = {
        group
        for kind, group, test, valid in cases(draft)
        if SchemaIndex(kind.shape.schema).accepts("", test["data"]) != valid
    }
    assert wrong <= INDEX_DIFFERS
