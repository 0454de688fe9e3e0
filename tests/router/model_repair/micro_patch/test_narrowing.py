"""What tier 2 is shown: neighbours, names and the cap; and references between items of lists."""

import json

import pytest

from micropatch import ContractTypeError, Gate, Loop
from micropatch.router.model_repair.dialogue import MAX_TARGET_BYTES
from micropatch.schemas.json.values import dumps
from micropatch.streams.models.scripted import ScriptedModel
from support.types import answering, gate, replying, write_type


def items(**properties):
    return {"type": "array", "items": {"type": "object", "properties": properties}}


TEXT, UNIT = {"type": "string"}, {"enum": ["kg", "each"]}
SHOP = {
    "type": "object",
    "properties": {
        "products": items(sku=TEXT, name=TEXT, sold_by=UNIT, parts={"items": TEXT}),
        "lines": items(id=TEXT, sku=TEXT, unit=UNIT),
    },
}
REFERENCES = {"/lines/*/sku": "/products/*/sku", "/products/*/parts/*": "/products/*/sku"}
SMALL = {"micro_patch": {"allow": ["/lines/*/unit", "/products/*/sold_by"]}}
FLOUR, EGG = {"sku": "A", "name": "flour"}, {"sku": "B", "name": "egg"}


def targets_for(folder, schema, contract, **keys):
    seen = []
    loop = Loop(patcher=lambda round, targets: seen.extend(targets))
    Gate.load(write_type(folder, schema, **keys), loop=loop).repair(json.dumps(contract))
    return seen


def shop_targets(folder, products, lines):
    contract = {"products": products, "lines": lines}
    return targets_for(folder, SHOP, contract, references=REFERENCES, repair=SMALL)


def size(target):
    return sum(len(dumps(part)) for part in (target.facts, target.choices, target.schema))


def test_an_item_is_shown_with_what_it_refers_to_and_nothing_further(tmp_path):
    products = [EGG, FLOUR | {"parts": ["B"]}]
    (target,) = shop_targets(tmp_path, products, [{"id": "L1", "sku": "A", "unit": "?"}])
    assert target.facts == {"id": "L1", "sku": "A", "unit": "?", "sku item": FLOUR}


def test_an_item_is_shown_with_what_refers_to_it_under_the_cap(tmp_path):
    lines = [{"id": f"{n}{'x' * 200}", "sku": "A", "unit": "kg"} for n in range(500)]
    (target,) = shop_targets(tmp_path, [EGG, FLOUR | {"sold_by": "?", "parts": ["B"]}], lines)
    assert target.facts["parts 0 item"] == EGG
    assert target.facts["referred to by (1)"]["unit"] == "kg"
    assert size(target) <= MAX_TARGET_BYTES


def test_a_target_keeps_its_name_wherever_its_item_stands(tmp_path):
    one, two = ({"id": id, "sku": "A", "unit": "?"} for id in ("L1", "L2"))
    both = shop_targets(tmp_path, [FLOUR], [one, two])
    assert {t.name: t.path for t in both} == {
        "unit_of_L1": "/lines/0/unit",
        "unit_of_L2": "/lines/1/unit",
    }
    assert [t.name for t in shop_targets(tmp_path, [FLOUR], [two])] == ["unit_of_L2"]
    assert [t.name for t in shop_targets(tmp_path, [FLOUR], [two | {"id": "a\nb"}])] == ["unit"]


def one_field(schema):
    return {"type": "object", "properties": {"code": schema}, "required": ["code"]}


CODE = {"micro_patch": {"allow": ["/code"]}}
MANY = [f"code-{n:05}" for n in range(5000)]
LARGE = {
    "a huge enum": ({"enum": MANY}, {"code": "?"}),
    "a huge list of constants": ({"oneOf": [{"const": c} for c in MANY[:200]]}, {"code": "?"}),
    "a long description": (UNIT | {"description": "word " * 5000}, {"code": "?"}),
    "a long wrong value": (UNIT, {"code": "é\n😀" * 20_000}),
    "long neighbours": (UNIT, {"code": "?", **{f"n{n}": '"😀' * 9000 for n in range(9)}}),
    "a long key": (UNIT, {"code": "?", "k" * 9000: 1}),
}


@pytest.mark.parametrize(("schema", "contract"), LARGE.values(), ids=LARGE)
def test_nothing_large_breaks_the_cap_or_the_size_of_a_request(tmp_path, schema, contract):
    (target,) = targets_for(tmp_path, one_field(schema), contract, repair=CODE)
    assert size(target) <= MAX_TARGET_BYTES
    assert target.choices in ((), ["kg", "each"])

    small = ScriptedModel(lambda request: '{"code": "wrong"}', keep_requests=True)
    outcome = gate(tmp_path, one_field(schema), repair=CODE, patch_model=small).repair(
        json.dumps(contract)
    )
    assert not outcome.accepted
    assert max(len(dumps([r.system, r.prompt, r.schema])) for r in small.requests) <= 2048


def test_an_answer_is_checked_against_the_whole_of_an_enum_too_long_to_show(tmp_path):
    small = answering({"code": "code-04711"})
    codes = gate(tmp_path, one_field({"enum": MANY}), repair=CODE, patch_model=small)
    assert codes.repair('{"code": "see code-04711"}').contract == {"code": "code-04711"}


def test_a_text_too_long_to_show_whole_goes_to_tier_3_and_costs_tier_2_nothing(tmp_path):
    small, primary = replying({"code": "short"}), replying({"code": "summary"})
    policy = CODE | {"reconsider": {"allow": ["/code"], "remove": ["/code"], "guards": []}}
    schema = one_field(TEXT | {"maxLength": 100})
    texts = gate(tmp_path, schema, repair=policy, patch_model=small, primary_model=primary)
    outcome = texts.repair(json.dumps({"code": "word " * 1000}))
    assert (outcome.contract, small.requests) == ({"code": "summary"}, [])
    assert "does not fit" in outcome.escalated


def test_items_of_a_list_are_restored_at_its_end_with_those_that_they_need(tmp_path):
    policy = {"restore": {"/products/*/sku": "/catalogue"}}
    shop = gate(tmp_path, SHOP, references=REFERENCES, repair=policy)
    cake, lines = {"sku": "C", "parts": ["A", "B"]}, [{"sku": "C"}, {"sku": "C"}]
    text = json.dumps({"products": [EGG], "lines": lines})
    outcome = shop.repair(text, context={"catalogue": [FLOUR, cake, EGG | {"name": "other"}]})
    assert outcome.contract == {"products": [EGG, cake, FLOUR], "lines": lines}
    for catalogue in ([FLOUR], [cake, cake | {"name": "rival"}], "text"):
        assert shop.repair(text, context={"catalogue": catalogue}).reason == "needs_clarification"


def test_a_missing_item_does_not_hold_up_the_fixes_that_the_schema_needs(tmp_path):
    policy = {"restore": {"/products/*/sku": "/catalogue"}, "enums": ["/lines/*/unit"]}
    shop = gate(tmp_path, SHOP, references=REFERENCES, repair=policy)
    text = json.dumps({"products": [], "lines": [{"sku": "A", "unit": "KG"}]})
    outcome = shop.repair(text, context={"catalogue": [FLOUR]})
    assert outcome.contract == {"products": [FLOUR], "lines": [{"sku": "A", "unit": "kg"}]}


def test_a_name_that_two_items_have_refers_to_neither(tmp_path):
    text = json.dumps({"products": [FLOUR, FLOUR], "lines": [{"sku": "A"}]})
    (issue,) = gate(tmp_path, SHOP, references=REFERENCES).repair(text).issues
    assert issue.key == ("ambiguous_reference", "/lines/0/sku")


def test_an_item_that_is_referred_to_is_not_dropped_whatever_a_rule_says(tmp_path):
    code = (
        "def stale(shop):\n"
        "    for n, product in enumerate(shop['products']):\n"
        "        yield Issue('stale', f'/products/{n}', 'no longer sold')\n"
    )
    keys = {"rules": ["checks:stale"], "repair": {"drop": {"/products/*": ["stale"]}}}
    shop = gate(tmp_path, SHOP, references=REFERENCES, code=code, **keys)
    many = [{"sku": str(n)} for n in range(12)]
    assert shop.repair(json.dumps({"products": many})).contract == {"products": []}
    outcome = shop.repair(json.dumps({"products": [FLOUR], "lines": [{"sku": "A"}]}))
    assert (outcome.accepted, outcome.repairs) == (False, ())


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"references": {"/line/*/sku": "/products/*/sku"}}, "did you mean /lines"),
        ({"references": {"/lines/*/sku": "/products/*/skew"}}, "matches nothing"),
        ({"references": {"/lines/*/sku": "/products"}}, "expected the items' keys"),
        ({"references": {"/lines/*/sku": "/products/*"}}, "an index names no item"),
        ({"references": {"/lines": "/products/*/sku"}}, "holds no name"),
        ({"repair": {"restore": {"/products/*": "/catalogue"}}}, "an index names no item"),
        ({"repair": {"drop": {"/lines": ["stale"]}}}, "expected items and their codes"),
        ({"locked": ["/lines"], "repair": {"drop": {"/lines/*": ["x"]}}}, "can never change"),
    ],
)
def test_a_wrong_declaration_stops_the_start(tmp_path, keys, said):
    with pytest.raises(ContractTypeError, match=said):
        gate(tmp_path, SHOP, **keys)
