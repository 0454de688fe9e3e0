"""A person's answer on its way through the flow. Every model here is scripted."""

import json
from dataclasses import replace

import pytest

from micropatch import Outcome
from micropatch.inbox.resubmit import answered, fingerprint, redriven
from micropatch.router.flow import Flow
from micropatch.router.history import history
from micropatch.router.replay import replay
from micropatch.schemas.errors import ModelUnavailable
from micropatch.schemas.patch import Repair, Tier
from micropatch.schemas.submission import Submission
from micropatch.streams.loader import load_types
from micropatch.streams.models.scripted import ScriptedModel
from micropatch.streams.runner import run_in_order
from support.types import ORDER_SCHEMA, answering, order, replying, write_type

CODE = """
def customers(name, context):
    return {"acme": ["c1", "c2"], "c1": ["c1"], "c2": ["c2"]}.get(name, [])

def skus(name, context):
    return {"bolt": ["A", "B"], "A": ["A"], "B": ["B"]}.get(name, [])

def named(order, context):
    if order["customer"] == "?":
        yield Issue("unnamed", "/customer", "no name", kind="identity", question="Who?")

def dollars_for_c2(order, context):
    if order["customer"] == "c2" and order["currency"] != "USD":
        yield Issue("currency", "/currency", "c2 pays in dollars")
"""
POLICY = {
    "framing": True,
    "enums": ["/status"],
    "resolvers": {"/customer": "checks:customers", "/lines/*/sku": "checks:skus"},
    "micro_patch": {"allow": ["/lines/*/unit", "/lines/*/qty"]},
}
LINE = {"sku": "A", "qty": 1, "unit": "kg"}


@pytest.fixture
def run(tmp_path):
    """Runs a submission or a contract. Whatever is accepted must also replay."""

    def run(given, small=None, primary=None, **keys):
        keys = {"rules": ["checks:dollars_for_c2"], "repair": POLICY} | keys
        flow = Flow(load_types([write_type(tmp_path, code=CODE, **keys)]), small, primary)
        if not isinstance(given, Submission):
            raw = given if isinstance(given, str) else json.dumps(given)
            given = Submission(raw.encode(), "1", None, {"request": "bolts"}, "stop", "here")
        (outcome,) = run_in_order(flow, [flow.admit(given)], [], 1)
        outcome = Outcome.from_json(outcome.to_json())
        assert not outcome.accepted or replay(flow.types["order"], outcome) is None
        return outcome

    return run


def test_an_answer_meets_the_contract_as_earlier_repairs_left_it(run):
    asked = run(f"Sure:\n```json\n{json.dumps(order(customer='acme', status='open'))}\n```")
    assert asked.reason == "needs_clarification"
    outcome = run(answered(asked, {"/customer": "c1"}, "me"))
    assert (outcome.contract, outcome.tier) == (order(), "reconsideration")
    assert [r.by for r in outcome.repairs] == ["framing", "enum_case", "person:me"]
    assert outcome.repairs[2].patch == [{"op": "replace", "path": "/customer", "value": "c1"}]
    assert replace(outcome.input, resubmission=None, type=None) == asked.input
    assert outcome.input.resubmission.of == fingerprint(asked.input)
    before = [(repair.by, d["status"], d["customer"]) for repair, d in history(outcome)]
    assert before == [("enum_case", "open", "acme"), ("person:me", "OPEN", "acme")]


def test_what_a_model_repaired_before_it_abstained_is_kept_and_not_paid_for_again(run):
    small = POLICY["micro_patch"] | {"max_operations": 1, "guards": []}
    one_at_a_time = POLICY | {"micro_patch": small}

    def reply(request):
        (name,) = request.schema["properties"]
        return json.dumps({name: 2 if name == "qty" else None})

    wrong = order(lines=[{"sku": "A", "qty": 0, "unit": "?"}])
    asked = run(wrong, ScriptedModel(reply), repair=one_at_a_time)
    assert (asked.reason, len(asked.repairs)) == ("needs_clarification", 1)
    outcome = run(answered(asked, {"/lines/0/unit": "kg"}, "me"), repair=one_at_a_time)
    assert outcome.contract == order(lines=[LINE | {"qty": 2}])
    assert [r.by for r in outcome.repairs] == ["scripted", "person:me"]
    assert outcome.usage.calls == 0


def test_several_questions_are_answered_together_or_in_turn(run):
    asked = run(order(customer="acme", lines=[LINE | {"sku": "bolt"}]))
    both = run(answered(asked, {"/customer": "c1", "/lines/0/sku": "A"}, "me"))
    half = run(answered(asked, {"/customer": "c1"}, "one"))
    assert (half.reason, [i.path for i in half.issues]) == ("needs_clarification", ["/lines/0/sku"])
    rest = run(answered(half, {"/lines/0/sku": "A"}, "two"))
    assert both.contract == rest.contract == order(lines=[LINE])
    assert [r.by for r in rest.repairs] == ["person:one", "person:two"]
    assert rest.input.resubmission.source == "here"


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"/customer": "nobody"}, "names no known identities"),
        ({"/customer": "acme"}, "names 2 known identities"),
        ({"/customer": 7}, "/customer"),
        ({"/customer": "c2"}, "c2 pays in dollars"),
        ({"/customer": "c1", "/currency": "USD"}, "/currency is not one of the failing paths"),
        ({"": order()}, "the root is not one of the failing paths"),
    ],
)
def test_a_refused_answer_changes_nothing_and_the_question_stands(run, values, why):
    asked = run(order(customer="acme"))
    refused = run(answered(asked, values, "me"))
    assert (refused.reason, refused.issues) == ("needs_clarification", asked.issues)
    assert why in refused.detail
    assert not refused.repairs
    assert [(a.by, a.result) for a in refused.attempts] == [("person:me", "refused")]
    assert run(answered(refused, {"/customer": "c1"}, "me")).contract == order()


def test_a_lock_beats_a_person(run):
    keys = {"rules": ["checks:named"], "repair": {"framing": True}}
    asked = run(order(customer="?"), **keys)
    assert run(answered(asked, {"/customer": "c1"}, "me"), **keys).accepted
    refused = run(answered(asked, {"/customer": "c1"}, "me"), locked=["/customer"], **keys)
    assert "/customer is locked" in refused.detail
    assert not refused.accepted


@pytest.mark.parametrize("repair", [POLICY, {"enabled": False}])
def test_a_person_corrects_the_failing_values_together_or_in_turn(run, repair):
    wrong = order(currency="yen")
    del wrong["status"]
    failed = run(wrong, repair=repair)
    both = run(answered(failed, {"/currency": "EUR", "/status": "OPEN"}, "me"), repair=repair)
    half = run(answered(failed, {"/currency": "EUR"}, "one"), repair=repair)
    assert (failed.reason, half.reason) == ("invalid", "invalid")
    rest = run(answered(half, {"/status": "OPEN"}, "two"), repair=repair)
    assert both.contract == rest.contract == order()
    assert [r.by for r in rest.repairs] == ["person:one", "person:two"]


@pytest.mark.parametrize(
    ("values", "locked", "why"),
    [
        ({"/currency": "EUR"}, ["/currency"], "/currency is locked"),
        ({"/currency": "pounds"}, [], "pounds"),
        ({"/currency": "EUR", "/status": "DONE"}, [], "/status is not one of the failing paths"),
    ],
)
def test_a_refused_correction_leaves_the_record_invalid(run, values, locked, why):
    failed = run(order(currency="yen"), locked=locked)
    refused = run(answered(failed, values, "me"), locked=locked)
    assert (refused.reason, refused.issues, refused.repairs) == ("invalid", failed.issues, ())
    assert why in refused.detail


def test_a_correction_of_a_whole_list_drops_no_item(run):
    schema = ORDER_SCHEMA | {"properties": {"lines": {"maxItems": 1}}}
    failed = run(order(), schema=schema, repair={})
    refused = run(answered(failed, {"/lines": [LINE]}, "me"), schema=schema, repair={})
    assert (refused.reason, "remove" in refused.detail) == ("invalid", True)


def test_a_valid_contract_is_not_open_to_an_answer(run):
    asked = run(order(customer="acme"))
    moved = replace(answered(asked, {"/customer": "c2"}, "me"), raw=json.dumps(order()).encode())
    assert run(moved).reason == "patch_refused"


def test_a_models_question_comes_back_after_a_bad_answer_with_no_second_call(run):
    asked = run(order(lines=[LINE | {"unit": "?"}]), answering({"unit": None}))
    refused = run(answered(asked, {"/lines/0/unit": "stone"}, "me"))
    assert (refused.reason, refused.usage.calls) == ("needs_clarification", 0)
    assert list(refused.issues[0].candidates) == ["kg", "each"]
    assert run(answered(refused, {"/lines/0/unit": "kg"}, "me")).accepted


def test_an_answer_survives_an_outage_and_leaves_tier_3_its_attempt(run):
    policy = POLICY | {"reconsider": {"allow": ["/currency"], "max_attempts": 1}}
    asked = run(order(customer="acme", currency="euro"), repair=policy)
    down = ScriptedModel([ModelUnavailable("down")])
    failed = run(answered(asked, {"/customer": "c1"}, "me"), primary=down, repair=policy)
    assert failed.reason == "model_unavailable"
    outcome = run(redriven(failed), primary=replying(order()), repair=policy)
    assert (outcome.contract, [r.by for r in outcome.repairs]) == (
        order(),
        ["person:me", "scripted"],
    )


@pytest.mark.parametrize("tier", list(Tier))
def test_repairs_that_come_with_an_answer_are_checked_like_any_other(run, tier):
    asked = run(order(customer="acme"))
    extra = Repair(tier, "enum_case", [{"op": "replace", "path": "/status", "value": "DONE"}])
    outcome = run(answered(replace(asked, repairs=(extra,)), {"/customer": "c1"}, "me"))
    assert (outcome.reason, outcome.repairs) == ("type_changed", ())
    assert run(redriven(outcome)).reason == "needs_clarification"


def test_repairs_that_end_in_no_answer_are_bad_input(run):
    failed = run(order(lines=[LINE | {"unit": "?"}]))
    again = redriven(failed)
    patch = [{"op": "replace", "path": "/lines/0/unit", "value": "kg"}]
    link = replace(again.resubmission, repairs=(Repair(Tier.MICRO_PATCH, "scripted", patch),))
    assert run(replace(again, resubmission=link)).reason == "bad_input"


def test_the_fingerprint_is_a_stored_format():
    given = Submission(b"{}", "a", "order", {"today": "2026-08-09"}, "stop", "t/0@1")
    assert fingerprint(given) == (
        "sha256:6fdfe9491af81f3972b327ef6cc692d2e5399abe9b3d658d07ae550f94b0d340"
    )
    others = [replace(given, source="t/0@2"), replace(given, raw=b"[]"), replace(given, context={})]
    assert fingerprint(given) not in map(fingerprint, others)
