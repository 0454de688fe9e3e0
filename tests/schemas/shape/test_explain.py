"""Long containers, whose sound members the engine clears in blocks."""

import json
import random

import pytest

from micropatch.schemas.shape.explain import Explainer
from micropatch.schemas.shape.json_schema import JsonSchemaShape
from support.lossless import TEXT, WHOLE, listed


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
