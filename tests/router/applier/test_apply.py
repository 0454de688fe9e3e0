import json
from dataclasses import replace

import pytest

from micropatch.router.applier import apply as stage
from micropatch.router.applier.authority import Authority
from micropatch.router.flow import Flow
from micropatch.schemas.case import Proposal, Stage
from micropatch.schemas.patch import Repair, Tier
from micropatch.schemas.submission import Submission
from micropatch.streams.loader import load_types
from support.corpora import CASES
from support.types import gate, order, write_type

A, B = order()["lines"]
C = {"sku": "C", "qty": 3, "unit": "kg"}
SUITE = CASES / "json-patch-tests"


def apply(tmp_path, patch, contract=None, *, allow=("",), locked=(), repair=None, **tier):
    policy = {"micro_patch": {"allow": allow, **tier}, **(repair or {})}
    return gate(tmp_path, locked=locked, repair=policy).apply(
        json.dumps(contract or order()), patch
    )


def op(name, path, value=None, **more):
    return {"op": name, "path": path, "value": value, **more}


def codes(outcome):
    assert not outcome.accepted
    return {issue.code for issue in outcome.issues}


@pytest.mark.parametrize(
    "patch",
    [
        {"op": "add"},
        ["add"],
        [{"op": "merge", "path": "/note"}],
        [{"op": ["add"], "path": "/note"}],
        [{"op": "add", "path": "/note"}],
        [{"op": "move", "path": "/note"}],
        [op("add", "note")],
        [op("add", "/a~2")],
        [op("add", 3)],
    ],
)
def test_a_malformed_patch_is_refused(tmp_path, patch):
    assert codes(apply(tmp_path, patch)) == {"bad_patch"}


def test_the_operation_count_is_a_ceiling(tmp_path):
    patch = [op("add", "/note", "a"), op("add", "/note", "b")]
    assert apply(tmp_path, patch, max_operations=2).contract["note"] == "b"
    assert codes(apply(tmp_path, patch, max_operations=1)) == {"too_many_operations"}


def test_nothing_is_allowed_unless_declared(tmp_path):
    patch = [op("add", "/note", "a")]
    assert codes(gate(tmp_path).apply(json.dumps(order()), patch)) == {"not_allowed"}
    assert codes(apply(tmp_path, patch, repair={"enabled": False})) == {"not_allowed"}


def test_from_needs_authority_too(tmp_path):
    patch = [op("copy", "/note", **{"from": "/customer"})]
    assert codes(apply(tmp_path, patch, allow=["/note"])) == {"not_allowed"}


@pytest.mark.parametrize(
    "patch",
    [
        [op("replace", "/lines/0/sku", "Z")],
        [op("replace", "/lines/0", A | {"sku": "Z"})],
        [op("add", "/lines/0", C)],
        [op("add", "/lines/-", C)],
        [op("move", "/lines/0", **{"from": "/lines/1"})],
        [op("replace", "", order(lines=[B, A]))],
    ],
)
def test_a_lock_beats_allow_and_holds_its_place(tmp_path, patch):
    assert "locked" in codes(apply(tmp_path, patch, locked=["/lines/*/sku"], remove=[""]))


@pytest.mark.parametrize(
    "patch",
    [
        [op("remove", "/lines/1")],
        [op("replace", "/lines", [A, C])],
        [op("replace", "/lines", [B, C, C | {"sku": "D"}])],
        [op("replace", "/lines/1", A)],
        [op("replace", "/lines/1", {"sku": "Z", "qty": 9, "unit": "kg"})],
        [op("move", "/spare", **{"from": "/note"})],
        [op("add", "/lines", [])],
        [op("replace", "/note", None)],
        [op("replace", "/note", " ")],
    ],
)
def test_losing_content_needs_its_own_permission(tmp_path, patch):
    contract = order(lines=[A, B, C], note="fragile")
    assert codes(apply(tmp_path, patch, contract)) == {"removal"}
    assert apply(tmp_path, patch, contract, remove=["/lines", "/note"]).accepted


def test_inserting_and_reordering_lose_nothing(tmp_path):
    assert apply(tmp_path, [op("add", "/lines/0", C)]).contract["lines"] == [C, A, B]
    swap = [op("move", "/lines/0", **{"from": "/lines/1"})]
    assert apply(tmp_path, swap).contract["lines"] == [B, A]


def test_an_operation_need_not_have_a_value(tmp_path):
    outcome = apply(tmp_path, [{"op": "remove", "path": "/lines/1"}], remove=["/lines/*"])
    assert outcome.contract["lines"] == [A]


def test_true_is_not_one(tmp_path):
    applier = gate(tmp_path, {}, locked=["/flag"], repair={"micro_patch": {"allow": [""]}})
    assert codes(applier.apply('{"flag": 1}', [op("replace", "", {"flag": True})])) == {"locked"}
    applier = gate(tmp_path, {}, repair={"micro_patch": {"allow": [""]}})
    assert codes(applier.apply('{"flag": 1}', [op("test", "/flag", True)])) == {"patch_failed"}


def test_a_patch_that_fails_half_way_changes_nothing(tmp_path):
    outcome = apply(tmp_path, [op("add", "/note", "a"), op("replace", "/lines/7/qty", 1)])
    assert (outcome.reason, outcome.contract, outcome.repairs) == ("patch_refused", None, ())


def test_the_result_is_revalidated_in_full(tmp_path):
    outcome = apply(tmp_path, [op("replace", "/status", "DONE")], order(status="?", currency="?"))
    assert (outcome.reason, [issue.path for issue in outcome.issues]) == ("invalid", ["/currency"])


def test_untouched_numbers_and_key_order_survive_a_restated_object(tmp_path):
    text = '{"z":{"b":1.10,"big":123456789012345678901234567890,"a":"x"},"d":0.1000000000000000000001,"n":-0}'  # noqa: E501
    applier = gate(tmp_path, {}, repair={"micro_patch": {"allow": ["/z"]}})
    restated = {"a": "y", "big": 123456789012345678901234567890, "b": 1.1}
    outcome = applier.apply(text, [op("replace", "/z", restated)])
    assert outcome.text.decode() == text.replace('"x"', '"y"')


def test_derived_fields_follow_the_patch_and_are_never_patched(tmp_path):
    code = "def total(order):\n    return sum(line['qty'] for line in order['lines'])\n"
    policy = {"derived": {"/total": "checks:total"}, "micro_patch": {"allow": [""]}}
    applier, text = gate(tmp_path, code=code, repair=policy), json.dumps(order(total=3))
    outcome = applier.apply(text, [op("replace", "/lines/0/qty", 5)])
    assert outcome.contract["total"] == 7
    assert [repair.by for repair in outcome.repairs] == ["patch", "derived:checks:total"]
    assert codes(applier.apply(text, [op("replace", "/total", 4)])) == {"reserved"}


def test_an_identity_cannot_be_swapped_by_restating_its_holder(tmp_path):
    (tmp_path / "skus.yaml").write_text("[A, B, C]")
    repair = {"resolvers": {"/lines/*/sku": "skus.yaml"}}
    outcome = apply(tmp_path, [op("replace", "/lines/0", A | {"sku": "C"})], repair=repair)
    assert codes(outcome) == {"reserved"}


@pytest.mark.skipif(not SUITE.exists(), reason="the JSON Patch test suite is not present")
def test_the_json_patch_suite(tmp_path):
    policy = {"micro_patch": {"allow": [""], "remove": [""], "max_operations": 100}}
    applier = gate(tmp_path, {}, repair=policy)
    cases = [case for file in sorted(SUITE.glob("*.json")) for case in json.loads(file.read_text())]
    enabled = [case for case in cases if not case.get("disabled")]
    for case in enabled:
        outcome = applier.apply(json.dumps(case["doc"]), case["patch"])
        assert outcome.accepted == ("error" not in case), case
        if "expected" in case:
            expected = json.dumps(case["expected"], sort_keys=True)
            assert json.dumps(outcome.contract, sort_keys=True) == expected, case
    assert len(enabled) > 100


@pytest.mark.parametrize(
    ("wanted", "before", "whole", "part"),
    [
        ({"type": "array"}, "penicillin, and latex", ["penicillin", "latex"], ["latex"]),
        ({"type": "array"}, "2, 2, -3", [2, 2, -3], [2, -3]),
        ({"type": "array"}, "2, -3", [2, -3], [2, 3]),
        ({"type": "array"}, "C, C++", ["C", "C++"], ["C", "C"]),
        ({"type": "array"}, '[{"sku": "A\\n1"}]', [{"sku": "A\n1"}], [{"sku": "A"}]),
        ({"type": "object"}, "High St, flat 4", {"at": "High St", "flat": 4}, {"at": "High St"}),
        ({"maxLength": 6}, "放门口  别按铃", "放门口别按铃", "放门口"),
        ({"anyOf": [{"maxLength": 9}, {"pattern": "^#"}]}, "do  not  go", "do not go", "do go"),
        ({"maxLength": 20}, "with  food,  no  alcohol", "with food no alcohol", "with food"),
    ],
)
def test_words_are_content_too(tmp_path, wanted, before, whole, part):
    def put(value, **more):
        policy = {"micro_patch": {"allow": ["/v"], **more}}
        texts = gate(tmp_path, {"properties": {"v": wanted}}, repair=policy)
        return texts.apply(json.dumps({"v": before}), [{"op": "add", "path": "/v", "value": value}])

    assert put(whole).accepted
    assert put(part).issues[0].code == "removal"
    assert put(part, remove=["/v"]).accepted


def test_an_insertion_may_not_shift_items_outside_its_authority(tmp_path):
    policy = {"micro_patch": {"allow": ["/l/0"]}}
    schema = {"properties": {"l": {"type": "array"}}}
    outcome = gate(tmp_path, schema, repair=policy).apply('{"l": [1, 2]}', [op("add", "/l/0", 0)])
    assert [(issue.code, issue.path) for issue in outcome.issues] == [
        ("not_allowed", "/l/1"),
        ("not_allowed", "/l/2"),
    ]


def test_a_derived_value_never_overwrites_a_locked_one(tmp_path):
    line = {"properties": {"n": {"type": "integer"}, "twice": {"type": "integer"}}}
    doubled = gate(
        tmp_path,
        {"properties": {"l": {"type": "array", "items": line}}},
        code="def twice(line, context):\n    return 2 * line['n']\n",
        locked=["/l/0/twice"],
        repair={"derived": {"/l/*/twice": "checks:twice"}, "micro_patch": {"allow": ["/l/*/n"]}},
    )
    text = json.dumps({"l": [{"n": 1, "twice": 2}] * 2})
    assert doubled.apply(text, [op("replace", "/l/1/n", 4)]).contract["l"][1]["twice"] == 8
    assert codes(doubled.apply(text, [op("replace", "/l/0/n", 4)])) == {"locked"}


@pytest.mark.parametrize("repair", [{"enums": ["/status"]}, {"framing": True, "enabled": False}])
def test_a_message_cannot_bring_framing_that_the_type_does_not_declare(tmp_path, repair):
    flow = Flow(load_types([write_type(tmp_path, repair=repair)]))
    text = json.dumps(order()).encode()
    case = flow.admit(Submission(b"Sure! " + text, "a")).result
    framing = Repair(Tier.DETERMINISTIC, "framing", [], ("prose",))
    proposal = Proposal(Tier.DETERMINISTIC, (framing,), text=text)
    after = flow.step(replace(case, stage=Stage.APPLIER, proposal=proposal)).result
    assert (after.stage, after.readable, after.repairs) == (Stage.ROUTER, False, ())
    assert [fault.code for fault in after.attempts[0].faults] == ["not_allowed"]


def test_declared_framing_is_validated_and_needs_its_reading(tmp_path):
    types = load_types([write_type(tmp_path, repair={"framing": True})])
    text = json.dumps(order(status="?")).encode()
    case = Flow(types).admit(Submission(b"Sure! " + text, "a")).result

    def framed(reading):
        proposal = Proposal(Tier.DETERMINISTIC, (), text=reading)
        return stage.apply(types["order"], case, proposal, Authority("repair"))

    applied = framed(text)
    assert (applied.text, [issue.path for issue in applied.findings.issues]) == (text, ["/status"])
    assert [fault.code for fault in framed(None).faults] == ["not_allowed"]
    with pytest.raises(AttributeError):
        applied.text = b"what was never checked"


def test_a_result_too_deep_to_write_is_refused(tmp_path):
    anything = gate(tmp_path, {}, repair={"micro_patch": {"allow": [""]}})
    patch = [op("copy", "/0" * 150, **{"from": ""})]
    assert codes(anything.apply("[" * 150 + "]" * 150, patch)) == {"patch_failed"}


def test_deriving_a_field_cannot_edit_the_contract(tmp_path):
    code = "def total(order):\n    return order['lines'].pop()['qty']\n"
    policy = {"derived": {"/total": "checks:total"}, "micro_patch": {"allow": [""]}}
    patch = [op("replace", "/lines/1/qty", 5)]
    outcome = gate(tmp_path, code=code, repair=policy).apply(json.dumps(order(total=2)), patch)
    assert outcome.contract == order(lines=[A, B | {"qty": 5}], total=5)


def test_a_field_that_cannot_be_derived_yet_leaves_the_issue_to_the_validator(tmp_path):
    code = "def total(order):\n    return sum(line['qty'] for line in order['lines'])\n"
    policy = {"derived": {"/total": "checks:total"}, "micro_patch": {"allow": [""]}}
    patch = [op("replace", "/lines/1/qty", "five")]
    outcome = gate(tmp_path, code=code, repair=policy).apply(json.dumps(order(total=3)), patch)
    assert codes(outcome) == {"type"}


def test_a_refusal_tells_at_most_twenty_faults(tmp_path):
    patch = [op("add", f"/{number}", 0) for number in range(30)]
    assert len(apply(tmp_path, patch, allow=["/note"], max_operations=30).issues) == 20


@pytest.mark.parametrize(
    ("raw", "reading", "taken"),
    [(b" ", "{}", True), (b" ", '{"a": 1}', False), (b" ", "{} ", False), (b"no", "{}", False)],
)
def test_without_framing_only_a_blank_call_may_be_read_and_only_as_empty(
    tmp_path, raw, reading, taken
):
    schema = {"type": "object", "properties": {}}
    types = load_types([write_type(tmp_path, schema, repair={"lossless": [""]})])
    case = Flow(types).admit(Submission(b" ", "a", finish_reason="tool_calls")).result
    case = replace(case, input=replace(case.input, raw=raw))
    proposal = Proposal(Tier.DETERMINISTIC, (), text=reading.encode())
    applied = stage.apply(types["order"], case, proposal, Authority("repair"))
    assert isinstance(applied, stage.Applied) == taken


KEEPING = """
def total(order):
    return sum(line["qty"] for line in order["lines"])

def check(order):
    if order["status"] == "DONE" and "note" not in order:
        yield Issue("no_note", "", "a finished order needs a note")
    if order["currency"] == "USD":
        yield Issue("abroad", "/status", "the wrong route", kind="semantic")
    if order["customer"] == "c3" and len(order["lines"]) < 3:
        yield Issue("too_few", "/lines", "this customer orders three lines or more")
"""
NOTE, CUSTOMER = op("add", "/note", "a"), op("replace", "/customer", "c2")
EUROS = op("replace", "/currency", "EUR")


@pytest.mark.parametrize(
    ("changes", "patch", "refused"),
    [
        ({}, [NOTE], []),
        ({}, [NOTE, CUSTOMER], ["/customer"]),
        ({}, [op("add", "/extra", 1), NOTE], ["/extra"]),
        ({"currency": "USD"}, [NOTE], []),
        ({"currency": "USD"}, [NOTE, op("add", "/extra", 1)], ["/extra"]),
        ({"currency": "USD"}, [NOTE, CUSTOMER], ["/customer"]),
        ({"currency": "USD"}, [CUSTOMER], ["/customer"]),
        ({"customer": "c3"}, [op("add", "/lines/-", C)], []),
        ({"customer": "c3"}, [op("add", "/lines/-", C)] * 2, ["/lines/2"]),
        ({"currency": "USD"}, [EUROS, CUSTOMER], []),
        ({"currency": "USD"}, [op("replace", "/customer", 1)], ["/customer"]),
        ({"total": 0}, [NOTE, op("add", "/extra", 1)], ["/extra"]),
    ],
)
def test_tier_3_changes_a_valid_value_only_to_cure_a_semantic_issue(
    tmp_path, changes, patch, refused
):
    policy = {"reconsider": {"allow": [""]}, "derived": {"/total": "checks:total"}}
    types = load_types([write_type(tmp_path, code=KEEPING, rules=["checks:check"], repair=policy)])
    contract = order(status="DONE", total=3) | changes
    case = Flow(types).admit(Submission(json.dumps(contract).encode())).result
    proposal = Proposal(Tier.RECONSIDERATION, (Repair(Tier.RECONSIDERATION, "model", patch),))
    authority = Authority("reconsider", allow=[""], keeps_valid=True)
    applied = stage.apply(types["order"], case, proposal, authority)
    assert [fault.path for fault in getattr(applied, "faults", ())] == refused
    anywhere = stage.apply(types["order"], case, proposal, Authority("reconsider", allow=[""]))
    assert isinstance(anywhere, stage.Applied)
