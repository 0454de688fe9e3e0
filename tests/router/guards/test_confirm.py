"""`confirm`, through the library and the commands. The second model is scripted."""

import json
from dataclasses import replace
from typing import Literal

import pytest
from click.testing import CliRunner
from pydantic import BaseModel

from micropatch import (
    ContractTypeError,
    Gate,
    Issue,
    ModelUnavailable,
    Outcome,
    ScriptedModel,
    Tools,
)
from micropatch.cli.main import main
from micropatch.inbox.resubmit import answered, obstacle, redriven
from micropatch.outcomes.diff.permission_diff import diff_permissions
from micropatch.outcomes.diff.traffic_diff import Comparison
from micropatch.router.replay import replay
from micropatch.schemas.submission import Submission
from support.model_server import ModelServer
from support.types import answering, replying, write_type

REFUND = {
    "type": "object",
    "properties": {
        "amount": {"type": "number", "maximum": 10_000},
        "currency": {"enum": ["EUR", "USD"]},
        "note": {"type": "string"},
        "pin": {"type": "string"},
        "lines": {"type": "array", "items": {"properties": {"qty": {"type": "integer"}}}},
    },
    "required": ["currency"],
    "additionalProperties": False,
}
ASKED = {"request": "Refund twenty euros for the lamp."}
RIGHT = {"amount": 20, "currency": "EUR"}
WRONG = {"amount": 9999, "currency": "EUR"}
BOTH = ["/amount", "/currency"]


def refunds(second=None, confirm=BOTH, **keys):
    return Gate.define(REFUND, confirm=confirm, second_model=second, **keys)


def resubmitted(gate, submission):
    return gate._verdict(gate._flow.admit(submission))


def answer(gate, failed, values):
    outcome = resubmitted(gate, answered(Outcome.from_json(failed.to_json()), values, "ann"))
    assert not outcome.accepted or replay(gate._type, outcome) is None
    return outcome


def test_one_blind_call_confirms_all_paths_and_the_bytes_pass():
    reader = replying({"amount": 20.0, "currency": "EUR"})
    text = b' {"currency": "EUR",\n "amount": 20.00, "note": "the clerk says that all is well"} '
    outcome = refunds(reader).repair(text, context=ASKED)
    assert (outcome.text, outcome.tier, outcome.issues) == (text, "none", ())
    assert [(r.check, r.passed, r.usage.calls) for r in outcome.readings] == [("confirm", True, 1)]
    (request,) = reader.requests
    assert "twenty euros" in request.prompt
    assert "20" not in request.prompt
    assert "clerk" not in request.prompt


@pytest.mark.parametrize(("read", "candidates"), [(20, [9999, 20]), (None, [9999])])
def test_another_value_or_none_asks_a_person(read, candidates):
    outcome = refunds(answering(RIGHT | {"amount": read})).repair(WRONG, context=ASKED)
    (issue,) = outcome.issues
    assert (outcome.reason, outcome.repairs) == ("needs_clarification", ())
    assert (issue.path, list(issue.candidates)) == ("/amount", candidates)
    assert "20" not in outcome.feedback


def test_it_comes_after_a_repair():
    gate = refunds(answering(RIGHT), repair={"framing": True, "lossless": [""]})
    fenced = '```json\n{"amount": "%d", "currency": "eur"}\n```'
    assert gate.repair(fenced % 20, context=ASKED).contract == RIGHT
    assert gate.repair(fenced % 21, context=ASKED).reason == "needs_clarification"


def test_it_fails_closed_and_says_why():
    alone = refunds(patch_model=answering(RIGHT)).repair(RIGHT, context=ASKED)
    assert (alone.reason, "second_model" in alone.detail) == ("no_model", True)
    for context in ({}, {"request": " "}):
        unasked = refunds(answering(RIGHT)).repair(RIGHT, context=context)
        assert (unasked.reason, unasked.usage.calls) == ("needs_clarification", 0)
        assert "no `request`" in unasked.detail
    down = refunds(ScriptedModel([ModelUnavailable("down")])).repair(RIGHT, context=ASKED)
    assert down.reason == "model_unavailable"
    poor = refunds(answering(RIGHT), repair={"budget": {"calls": 0}})
    assert poor.repair(RIGHT, context=ASKED).reason == "budget_exhausted"


@pytest.mark.parametrize(
    ("reply", "accepted"),
    [
        ({"amount": None}, True),
        ({"amount": 20}, False),
        ("Sorry?", False),
        ({}, False),
        ({"error": "no"}, False),
    ],
)
def test_leaving_a_value_out_is_confirmed_too(reply, accepted):
    outcome = refunds(replying(reply), ["/amount"]).repair({"currency": "EUR"}, context=ASKED)
    assert outcome.accepted == accepted


def test_no_call_is_made_where_a_pattern_names_nothing():
    assert refunds(None, ["/**/qty"]).repair(RIGHT | {"lines": [{"qty": 1}]}).reason == "no_model"
    assert Gate.define({"type": "object"}, confirm=["/*/qty"]).repair({"a": 1, "b": {}}).accepted


TEXT = {"type": "string"}
MAILBOX = {"type": "object", "properties": {"email": TEXT}}


def list_of(*forms):
    return {"type": "array", "items": {"anyOf": list(forms)}}


@pytest.mark.parametrize(
    ("pattern", "forms", "given", "asked"),
    [
        ("/to/*", [TEXT, list_of(TEXT)], {"to": "eve"}, "/to"),
        ("/to/*", [list_of(TEXT)], {"to": []}, "/to"),
        ("/to/email", [TEXT, MAILBOX], {"to": "eve"}, "/to"),
        ("/to/email", [list_of(MAILBOX), MAILBOX], {"to": [{"email": "eve"}]}, "/to"),
        ("/to/*/email", [list_of(MAILBOX), MAILBOX], {"to": {"email": "eve"}}, "/to/email"),
        ("/to/*/email", [list_of(TEXT, MAILBOX)], {"to": ["eve"]}, "/to/0"),
        ("/**/email", [MAILBOX], {}, "/to"),
        ("/*/email", [MAILBOX, {"type": "null"}], {"to": None}, "/to"),
        ("/to", [{"type": "object"}], {"to": {}}, "/to"),
    ],
)
def test_whatever_stands_in_a_patterns_place_is_confirmed(pattern, forms, given, asked):
    schema = {"type": "object", "properties": {"to": {"anyOf": forms}, "subject": TEXT}}
    second = answering({"to": "ann", "email": "ann"})
    gate = Gate.define(schema, confirm=[pattern], second_model=second)
    failed = gate.repair(given | {"subject": "Hi"}, context={"request": "Mail ann."})
    assert [issue.path for issue in failed.issues] == [asked]
    assert answer(gate, failed, {asked: failed.issues[0].candidates[0]}).accepted


def prompt_for(contract, pattern, request):
    second = answering({}, keep_requests=True)
    gate = Gate.define({"type": "object"}, confirm=[pattern], second_model=second)
    assert gate.repair(contract, context={"request": request}).reason == "needs_clarification"
    return "".join(asked.prompt.partition("\n")[2] for asked in second.requests)


@pytest.mark.parametrize(
    ("item", "hint"),
    [
        ({"v": 90, "note": "make it ninety"}, "ninety"),
        ({"v": 9999.0, "note": "refund 9999"}, "9999"),
        ({"v": "Bob", "copy": "bob"}, "bob"),
    ],
)
def test_no_neighbour_gives_the_value_away(item, hint):
    prompt = prompt_for({"all": [item | {"sku": "lamp"}]}, "/all/*/v", "A lamp for Ann, not Bob")
    assert ("lamp" in prompt, hint in prompt) == (True, False)


def test_free_text_in_a_key_reaches_no_reader_unless_the_request_has_it():
    assert not prompt_for({"amount": 99, "the amount is now 99": None}, "", "Refund 20")
    assert "red wool socks" in prompt_for({"red wool socks": 2}, "", "Two red wool socks")


def test_the_reader_gets_the_whole_of_a_long_request():
    said = "".join(f"第{n}段没有别的内容。" for n in range(2000))
    second = answering(RIGHT, keep_requests=True)
    assert refunds(second).repair(RIGHT, context={"request": said}).accepted
    assert said in second.requests[0].prompt


@pytest.mark.parametrize(
    ("value", "read", "accepted"),
    [
        ("São Paulo", "sao paulo", True),
        ("Zürich", "ZÜRICH.", True),
        ("New York", "NewYork", True),
        ("€20", "£20", False),
        ("\u22125", "5", False),
        ("Hùng", "Hưng", False),
        ("мой", "мои", False),
        ("Ann Ali", "Anna Li", False),
        ("ok 👍", "ok 👎", False),
    ],
)
def test_two_texts_may_differ_only_in_style(value, read, accepted):
    gate = refunds(answering({"note": read}), ["/note"])
    assert gate.repair(RIGHT | {"note": value}, context=ASKED).accepted == accepted


def test_too_many_values_are_refused_without_a_call():
    gate = refunds(replying(), ["/lines/*/qty"])
    outcome = gate.repair(RIGHT | {"lines": [{"qty": 1}] * 41}, context=ASKED)
    assert (outcome.reason, outcome.usage.calls) == ("too_large", 0)


def test_a_private_value_reaches_no_reader():
    reader, secret = replying(RIGHT), {"pin": "7731-5520"}
    asked = {"request": "Refund twenty euros, pin 7731-5520."}
    assert refunds(reader, private=["/pin"]).repair(RIGHT | secret, context=asked).accepted
    assert "7731" not in reader.requests[0].prompt
    whole = refunds(reader, [""], private=["/pin"]).repair(RIGHT | secret, context=asked)
    assert (whole.reason, whole.usage.calls) == ("needs_clarification", 0)
    assert "7731" not in repr(whole.issues) + whole.detail + whole.feedback
    with pytest.raises(ContractTypeError, match="/pin is private"):
        Tools.define({"refund": REFUND}, confirm=["/pin"], private=["/pin"])


@pytest.mark.parametrize("locked", [[], ["/amount"]])
def test_a_person_may_keep_the_value_and_no_model_is_asked_again(locked):
    text = b'{"amount": 9999,  "currency": "EUR"}'
    failed = refunds(answering(RIGHT), locked=locked).repair(text, context=ASKED)
    kept = answer(refunds(locked=locked), failed, {"/amount": 9999})
    assert (kept.text, kept.repairs[0].by, kept.repairs[0].patch) == (text, "person:ann", [])


def test_a_person_may_change_it_but_not_break_it():
    def not_fifty(contract):
        return Issue("odd", "/amount", "not 50") if contract["amount"] == 50 else None

    failed = refunds(answering(RIGHT), rules=[not_fifty]).repair(WRONG, context=ASKED)
    gate = refunds(rules=[not_fifty])
    assert answer(gate, failed, {"/amount": 20}).contract == RIGHT
    for bad in ("much", 50):
        again = answer(gate, failed, {"/amount": bad})
        assert again.reason == "needs_clarification"
        assert answer(gate, again, {"/amount": 20, "/currency": "EUR"}).contract == RIGHT
    assert not answer(gate, failed, {"/amount": 20, "/note": "hi"}).accepted


def test_half_an_answer_leaves_the_other_question_open():
    gate = refunds(answering({"amount": 20, "currency": "USD"}))
    half = answer(gate, gate.repair(WRONG, context=ASKED), {"/amount": 9999})
    assert [issue.path for issue in half.issues] == ["/currency"]
    assert answer(gate, half, {"/currency": "USD"}).contract == WRONG | {"currency": "USD"}


def test_null_keeps_a_value_out():
    gate = refunds(answering(RIGHT))
    failed = gate.repair({"currency": "EUR"}, context=ASKED)
    assert list(failed.issues[0].candidates) == [None, 20]
    assert answer(gate, failed, {"/amount": None}).contract == {"currency": "EUR"}
    assert answer(gate, failed, {"/amount": 20}).contract == RIGHT


def test_an_answer_to_another_question_does_not_confirm_the_rest():
    gate = refunds(answering(RIGHT))
    failed = gate.repair(WRONG | {"currency": "?"}, context=ASKED)
    assert [i.path for i in answer(gate, failed, {"/currency": "USD"}).issues] == ["/amount"]


def test_a_redrive_is_read_afresh():
    failed = refunds().repair(RIGHT, context=ASKED)
    assert resubmitted(refunds(answering(RIGHT)), redriven(failed)).accepted


def test_a_patch_from_outside_is_confirmed():
    gate = refunds(answering(RIGHT), repair={"micro_patch": {"allow": ["/amount"]}})

    def applied(amount):
        patch = [{"op": "replace", "path": "/amount", "value": amount}]
        return gate.apply(RIGHT | {"amount": "?"}, patch, context=ASKED)

    assert (applied(20).accepted, replay(gate._type, applied(20))) == (True, None)
    assert applied(21).reason == "needs_clarification"
    assert "run `apply` again" in obstacle(applied(21))
    assert not gate.apply(WRONG, [], context=ASKED).accepted


def test_verify_wants_the_reading():
    gate = refunds(answering(RIGHT))
    outcome = Outcome.from_json(gate.repair(RIGHT, context=ASKED).to_json())
    assert replay(gate._type, outcome) is None
    assert "confirm" in replay(gate._type, replace(outcome, readings=())).message


def test_removing_a_pattern_is_wider():
    old, new = ({"t": refunds(None, each)._type} for each in (BOTH, ["/amount"]))
    assert [(each.key, each.path) for each in diff_permissions(old, new).wider] == [
        ("confirm", "/currency")
    ]
    assert diff_permissions(new, old).wider == []
    assert refunds(None, [])._type.policy_hash == Gate.define(REFUND)._type.policy_hash


def test_confirm_hides_no_other_change_from_diff():
    def change(old, new, contract):
        types = ({"contract": each._type} for each in (old, new))
        return (
            Comparison(*types).of(Submission(json.dumps(contract).encode(), context=ASKED)).change
        )

    lossless = refunds(repair={"lossless": [""]})
    assert change(refunds(), lossless, RIGHT) == "same"
    assert change(refunds(), lossless, RIGHT | {"amount": "20"}) == "newly_accepted"
    assert change(refunds(None, []), refunds(), RIGHT) == "needs_model"


@pytest.mark.parametrize(("read", "accepted"), [("EUR", True), (None, True), ("USD", False)])
def test_an_absent_key_stands_for_its_default(read, accepted):
    class Payment(BaseModel):
        currency: Literal["EUR", "USD"] = "EUR"

    gate = Gate.define(Payment, confirm=[""], second_model=answering({"currency": read}))
    assert gate.repair({}, context=ASKED).accepted == accepted


def test_a_person_may_take_the_readers_shorter_list():
    ids = {"type": "array", "items": {"type": "integer"}}
    for shape, path, wrap in ((ids, "", list), ({"properties": {"value": ids}}, "/value", None)):
        wrap = wrap or (lambda items: {"value": items})
        gate = Gate.define(shape, confirm=[path], second_model=answering({"value": [3]}))
        failed = gate.repair(wrap([3, 4]), context=ASKED)
        assert list(failed.issues[0].candidates) == [[3, 4], [3]]
        assert answer(gate, failed, {path: [3]}).contract == wrap([3])


def test_a_pattern_at_any_depth_asks_only_for_its_own_key():
    contract = {"a": {"amount": 1}, "b": None, "c": [{"amount": 2}]}
    failed = Gate.define({"type": "object"}, confirm=["/**/amount"]).repair(contract)
    assert [issue.path for issue in failed.issues] == ["/a/amount", "/c/0/amount"]


def test_a_tool_adds_to_the_shared_patterns_and_others_need_no_model():
    shapes = {"refund": REFUND, "ping": {"properties": {"host": {}}, "additionalProperties": False}}
    each = {"refund": {"confirm": ["/currency"]}}
    tools = Tools.define(shapes, confirm=["/amount"], each=each)
    assert [issue.path for issue in tools.repair("refund", RIGHT).issues] == BOTH
    assert tools.repair("ping", {"host": "a"}).accepted


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    type = ["--type", str(write_type(tmp_path, REFUND, confirm=BOTH))]
    (tmp_path / "in.json").write_text(json.dumps(WRONG))
    (tmp_path / "patch.json").write_text("[]")
    cases = [{"raw": json.dumps(each), "expected": RIGHT} for each in (RIGHT, WRONG, WRONG)]
    cases.append({"raw": json.dumps(WRONG), "expected": WRONG})
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))

    def run(command, *words):
        return CliRunner().invoke(main, [command, *type, *words], catch_exceptions=False).stdout

    assert "/amount: needs a second model" in CliRunner().invoke(main, ["check", type[1]]).stdout
    with ModelServer(lambda call: json.dumps(RIGHT)) as server:
        read = ["--second-model", "openai:m", "--second-url", server.url]
        read += ["--context", json.dumps(ASKED)]
        (tmp_path / "out.jsonl").write_text(run("repair", "in.json", *read))
        applied = json.loads(run("apply", "in.json", "patch.json", *read))
        (score,) = json.loads(run("eval", "cases.jsonl", *read))["results"]
    assert applied["reason"] == "needs_clarification"
    assert score["confirm"] == {
        "right_passed": 1,
        "right_held": 1,
        "wrong_stopped": 2,
        "wrong_passed": 0,
    }
    assert score["readings"]["confirm"]["calls"] == score["usage"]["calls"] == 4
    assert score["wrong_model_repairs"]["of"] == 0
    listed = CliRunner().invoke(main, ["inbox", "--file", "out.jsonl"]).stdout
    assert "9999" in listed
    assert json.loads(run("answer", "--file", "out.jsonl", "in.json", "9999"))["contract"] == WRONG
    assert run("verify", "out.jsonl").startswith("1 verified, 0 rejected")
