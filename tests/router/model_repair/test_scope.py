"""What tier 3 may change by default. Every model here is scripted."""

import json

import pytest
from pydantic import BaseModel, Field

from micropatch import Gate
from support.types import gate, replying

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "amount": {"type": "integer"},
        "status": {"enum": ["open", "paid"]},
        "note": {"type": "string"},
        "phone": {"type": "string"},
        "tags": {"type": "array", "minItems": 2, "maxItems": 3},
        "pay": {"oneOf": [{"required": ["card"]}, {"required": ["iban"]}]},
    },
    "required": ["name", "amount", "status"],
}
RULES = """
def check(bill):
    if bill.get("note") == "call me" and "phone" not in bill:
        yield Issue("no_phone", "", "a call needs a number")
    if bill.get("note") == "refund" and bill["amount"] > 0:
        yield Issue("refund", "/note", "a refund is negative", kind="semantic")
    if bill.get("phone") == "?":
        yield Issue("phone", "/phone", "not a number")
"""
BILL = {"name": "Mira", "amount": 80, "status": "open"}
EVE = {"name": "Eve", "amount": 9000}


def repair(folder, bill, *answers, request=None, **tier):
    policy = {"reconsider": {"allow": [""], "max_attempts": len(answers), **tier}}
    keys = {"code": RULES, "rules": ["checks:check"], "repair": policy}
    bills = gate(folder, SCHEMA, primary_model=replying(*answers), **keys)
    return bills.repair(json.dumps(bill), context={"request": request} if request else {})


def refused(outcome, attempt=0):
    assert outcome.attempts[attempt].result == "refused"
    return [fault.path for fault in outcome.attempts[attempt].faults]


def test_valid_values_stay_even_if_the_request_states_others(tmp_path):
    request = "Open a bill of 80 for Mira. Eve owes 9000."
    outcome = repair(tmp_path, BILL | {"status": "opened"}, BILL | EVE, BILL, request=request)
    assert refused(outcome) == ["/name", "/amount"]
    assert (outcome.contract, outcome.usage.calls) == (BILL, 2)


def test_failing_only_false_opens_valid_values_but_they_still_need_evidence(tmp_path):
    def with_request(request):
        bill = BILL | {"status": "opened"}
        return repair(tmp_path, bill, BILL | EVE, request=request, failing_only=False)

    assert with_request("Open a bill of 9000 for Eve.").contract == BILL | EVE
    held = with_request("Open a bill.")
    assert (held.reason, held.usage.calls) == ("needs_clarification", 1)
    assert "the evidence guard" in held.detail


@pytest.mark.parametrize(
    ("bill", "cure"),
    [
        ({"name": "Mira", "amount": 80}, {"status": "open"}),
        (BILL | {"note": "call me"}, {"phone": "555"}),
        (BILL | {"tags": ["a"]}, {"tags": ["a", "b", "c"]}),
        (BILL | {"tags": ["a", "b", "c", "d"]}, {"tags": ["a", "b", "d"]}),
        (BILL | {"pay": {"card": 1, "iban": 2}}, {"pay": {"card": 1}}),
    ],
    ids=["required", "a rule at the root", "min_items", "max_items", "one_of"],
)
def test_an_issue_on_a_container_permits_its_cure_and_nothing_else(tmp_path, bill, cure):
    def answered(more):
        return repair(tmp_path, bill, bill | cure | more, guards=[], remove=[""])

    assert answered({}).contract == bill | cure
    assert refused(answered(EVE)) == ["/name", "/amount"]
    assert refused(answered({"admin": True})) == ["/admin"]


@pytest.mark.parametrize(
    ("bill", "answer", "path"),
    [
        ({"note": "call me"}, {"note": "do not call me"}, "/note"),
        ({"tags": ["a"]}, {"tags": ["x", "b"]}, "/tags/0"),
        ({"pay": {"card": 1, "iban": 2}}, {"pay": {"card": 9}}, "/pay/card"),
    ],
)
def test_only_failing_only_true_opens_the_values_in_a_failing_container(
    tmp_path, bill, answer, path
):
    def answered(**tier):
        return repair(tmp_path, BILL | bill, BILL | answer, guards=[], remove=[""], **tier)

    assert refused(answered()) == [path]
    assert answered(failing_only=True).contract == BILL | answer


def test_no_more_items_go_than_must(tmp_path):
    bill, answer = BILL | {"tags": ["a", "b", "c", "d"]}, BILL | {"tags": ["a", "b"]}
    assert refused(repair(tmp_path, bill, answer, remove=[""])) == ["/tags/3", "/tags/2"]


def test_a_semantic_issue_opens_valid_values_unless_failing_only_is_true(tmp_path):
    bill = BILL | {"note": "refund"}
    answer = bill | {"amount": -80}
    assert repair(tmp_path, bill, answer, guards=[]).contract == answer
    assert refused(repair(tmp_path, bill, answer, guards=[], failing_only=True)) == ["/amount"]


def test_a_semantic_issue_opens_nothing_to_an_answer_that_leaves_it_or_comes_after(tmp_path):
    bill = BILL | {"note": "refund", "phone": "?"}
    local, semantic = {"phone": "555"}, {"amount": -80}
    cured = bill | local | semantic
    outcome = repair(tmp_path, bill, bill | local | {"name": "Eve"}, cured, guards=[])
    assert (refused(outcome), outcome.contract) == (["/name"], cured)
    outcome = repair(tmp_path, bill, bill | semantic, cured | {"name": "Eve"}, guards=[])
    assert (refused(outcome, 1), outcome.accepted) == (["/name"], False)


def test_a_pydantic_model_has_the_same_default():
    class Party(BaseModel):
        host: str
        guests: list[str] = Field(min_length=2)

    def answered(host):
        model = replying({"host": host, "guests": ["Ann", "Bob", "Cy"]})
        parties = Gate.define(Party, repair={"reconsider": {"allow": [""]}}, primary_model=model)
        context = {"request": "Mira invites Ann, Bob and Cy, but not Eve."}
        return parties.repair('{"host": "Mira", "guests": ["Ann"]}', context=context)

    assert answered("Mira").accepted
    assert refused(answered("Eve")) == ["/host"]
