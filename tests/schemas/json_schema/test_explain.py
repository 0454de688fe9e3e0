"""When the engine is asked to list its errors, and how it clears long containers in blocks."""

import json
import random
from unittest.mock import Mock

import pytest

from micropatch.schemas.json_schema.explain import Explainer
from micropatch.schemas.json_schema.shapes import JsonSchemaShape
from support.lossless import TEXT, WHOLE, listed, nullable


def paths(schema, value):
    return [i.path for i in JsonSchemaShape(schema).check(json.dumps(value).encode(), value)]


@pytest.mark.parametrize("size", [32, 33, 257, 1025, 5000])
def test_every_bad_member_is_found_in_order(size):
    bad = sorted({0, size - 1, *random.Random(size).sample(range(size), 9)})
    items = ["x" if n in bad else n for n in range(size)]
    expected = [f"/{n}" for n in bad]
    assert paths(listed(WHOLE), items) == expected
    assert paths(listed(WHOLE) | {"prefixItems": [TEXT]}, items) == expected[1:]
    assert paths({"additionalProperties": WHOLE}, dict(enumerate(items))) == expected
    named = {f"x{n}" if n in bad else n: n for n in range(size)}
    assert paths({"propertyNames": {"pattern": "^[0-9]"}}, named) == [f"/x{n}" for n in bad]


def test_a_sound_long_list_beside_a_fault_has_no_issue():
    schema = {"properties": {"a": listed(WHOLE) | {"unevaluatedItems": False}, "b": WHOLE}}
    assert paths(schema, {"a": [1] * 2000, "b": "x"}) == ["/b"]


def test_the_engine_is_not_asked_about_each_item(monkeypatch):
    asked, holds = [], Explainer._holds
    monkeypatch.setattr(Explainer, "_holds", lambda *args: asked.append(1) or holds(*args))
    assert paths(listed(WHOLE), [1] * 60_000 + ["x"] + [1] * 40_000) == ["/60000"]
    assert len(asked) < 200


def test_the_engine_s_one_error_is_the_issue_that_the_descent_finds(monkeypatch):
    rng = random.Random(0)
    keys, scalars = ["a", "", "1", "01", "a/b"], ['"x"', '"X"', "1", "1.50", "true", "null"]

    def drawn(depth):
        """A schema, and a text that has its form."""
        if depth == 0 or rng.random() < 0.2:
            return rng.choice([TEXT, WHOLE, {"enum": ["x", 1]}, nullable(TEXT)]), rng.choice(
                scalars
            )
        if rng.random() < 0.3:
            schema, text = drawn(depth - 1)
            return listed(schema), f"[{text}]"
        inner = {key: drawn(depth - 1) for key in rng.sample(keys, rng.randint(1, 2))}
        members = ", ".join(f'"{key}": {text}' for key, (_, text) in inner.items())
        return {"properties": {key: schema for key, (schema, _) in inner.items()}}, f"{{{members}}}"

    cases = [(JsonSchemaShape(s), text.encode()) for s, text in (drawn(3) for _ in range(400))]
    lone = [s._explainer.only_issue(s._for_text, text, json.loads(text)) for s, text in cases]
    monkeypatch.setattr(Explainer, "only_issue", lambda *args: None)
    for (shape, text), issue in zip(cases, lone, strict=True):
        assert issue is None or shape.check(text, json.loads(text)) == [issue], text
    assert sum(map(bool, lone)) > 30


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (listed({"required": [f"k{n}" for n in range(200)]}), [{}] * 100),
        (listed({"enum": list(range(200))}), ["x"] * 100),
        (listed({"dependentRequired": {"a": [f"k{n}" for n in range(200)]}}), [{"a": 1}] * 100),
        ({"anyOf": [listed({"$ref": "#"}), listed({"$ref": "#"})]}, [[["x"]]]),
        (WHOLE, "x" * 5000),
    ],
)
def test_the_engine_never_lists_what_could_be_a_great_many_errors(schema, value):
    shape, engine = JsonSchemaShape(schema), Mock()
    assert shape._explainer.only_issue(engine, json.dumps(value).encode(), value) is None
    assert not engine.iter_errors.called
