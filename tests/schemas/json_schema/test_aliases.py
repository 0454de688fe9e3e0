"""What protects a pydantic field under one of its names protects it under all of them."""

import json

import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from micropatch import Gate


class Line(BaseModel, populate_by_name=True):
    price: int = Field(validation_alias=AliasChoices("cost", AliasPath("money", "net")))


class Order(BaseModel, populate_by_name=True):
    lines: list[Line] = Field([], alias="items")
    customer: str = Field("", alias="customerId")
    known: dict[str, int] = {}
    count: int = 0


def orders(price):
    lines = ({"cost": price}, {"price": price}, {"money": {"net": price}})
    return [{key: [line]} for key in ("items", "lines") for line in lines]


@pytest.mark.parametrize("pattern", ["/items/*/cost", "/lines/0/price", "/*/*/money/net", "/lines"])
def test_a_lock(pattern):
    gate = Gate.define(Order, locked=[pattern], repair={"lossless": [""]})
    assert not any(gate.repair(order).accepted for order in orders("5"))
    assert all(gate.repair(order | {"count": "1"}).accepted for order in orders(5))


def test_a_tier_s_own_lock():
    gate = Gate.define(Order, repair={"micro_patch": {"allow": [""], "locked": ["/customerId"]}})
    patch = [{"op": "replace", "path": "/customer", "value": "eve"}]
    assert gate.apply(json.dumps({"customer": 1}), patch).reason == "patch_refused"


def test_a_private_pattern():
    gate = Gate.define(Order, private=["/items/*/cost"])
    for order in orders("lemur"):
        assert "<redacted>" in (feedback := gate.repair(order).feedback)
        assert "lemur" not in feedback


def test_a_resolver_and_a_reference():
    resolvers = {"/customerId": lambda name: ["acme"] * (name.lower() == "acme")}
    gate = Gate.define(Order, repair={"resolvers": resolvers})
    assert gate.repair({"customer": "ACME"}).contract == {"customer": "acme"}
    assert gate.repair({"customer": "eve"}).reason == "needs_clarification"
    gate = Gate.define(Order, references={"/customerId": "/known/*"})
    assert gate.repair({"customer": "eve", "known": {}}).issues[0].code == "dangling_reference"


def test_the_policy_hash_is_that_of_the_patterns_as_written():
    class Plain(BaseModel):
        customer: str

    gates = (Gate.define(model, name="order", locked=["/customer"]) for model in (Order, Plain))
    assert len({gate.repair({}).policy_hash for gate in gates}) == 1
