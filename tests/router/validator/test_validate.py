import json

import pytest

from micropatch import Gate, Outcome
from micropatch.demo import CONTEXT, METRIC, ROUTE, TIME, analysis, unresolved
from micropatch.schemas.issue import MAX_ISSUES
from micropatch.schemas.submission import MAX_BYTES, MAX_DEPTH
from support.types import gate, order


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise KeyError('x')", "KeyError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("raise __import__('asyncio').CancelledError", "CancelledError"),
        ("raise ValueError('\\ud800')", "ValueError"),
        ("return False", "TypeError"),
        ("return ['bad']", "micropatch.Issue"),
        ("return Issue('c', 'lines.0', 'm')", "JSON Pointers"),
        ("return Issue('c', '', 'm', evidence={'a': object()})", "not JSON"),
        ("return Issue('c', '', 'm', kind='urgent')", "kind"),
    ],
)
def test_a_faulty_rule_fails_that_contract_closed(tmp_path, body, said):
    faulty = gate(tmp_path, code=f"def rule(order):\n    {body}\n", rules=["checks:rule"])
    outcome = Outcome.from_json(faulty.repair(json.dumps(order())).to_json())
    assert outcome.reason == "rule_error"
    assert "checks:rule" in outcome.detail
    assert said in outcome.detail


def test_a_rule_cannot_change_what_is_published(tmp_path):
    meddling = gate(tmp_path, code="def rule(order):\n    order.clear()\n", rules=["checks:rule"])
    assert meddling.repair(json.dumps(order())).contract == order()


@pytest.mark.parametrize("first", [3, 10**30])
def test_nor_what_the_next_rule_sees_or_the_outcome_keeps(tmp_path, first):
    code = (
        "def meddle(bids, context):\n    bids.sort()\n    context['seen'] = {1}\n"
        "def rising(bids):\n    return [Issue('falls', '', 'no')] * (bids != sorted(bids))\n"
    )
    bidding = gate(tmp_path, {}, code=code, rules=["checks:meddle", "checks:rising"])
    outcome = bidding.repair(json.dumps([first, 1]), context={"n": 1})
    assert ([issue.code for issue in outcome.issues], outcome.input.context) == (
        ["falls"],
        {"n": 1},
    )


def test_a_finish_reason_must_be_text(tmp_path):
    with pytest.raises(TypeError, match="finish_reason"):
        gate(tmp_path, {}).repair("12", finish_reason=2)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (json.dumps(["x" * MAX_BYTES]), "too_large"),
        ("[" * (MAX_DEPTH + 5) + "]" * (MAX_DEPTH + 5), "too_deep"),
        (json.dumps([1] * (MAX_ISSUES + 1)), "too_many_issues"),
    ],
    ids=["size", "depth", "issues"],
)
def test_input_past_a_limit_is_refused(tmp_path, text, code):
    outcome = gate(tmp_path, {"items": {"type": "string"}}, repair={"framing": True}).repair(text)
    assert (outcome.reason, outcome.issues[0].code) == ("too_large", code)


def test_the_deepest_contract_survives_its_outcome(tmp_path):
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    outcome = gate(tmp_path, {}).repair(text)
    assert Outcome.from_json(outcome.to_json()).text == text.encode()


def test_a_cut_off_number_is_not_taken_for_a_shorter_one(tmp_path):
    numbers = gate(tmp_path, {"type": "integer"})
    assert numbers.repair("12", finish_reason="stop").contract == 12
    assert numbers.repair("12", finish_reason="length").reason == "unreadable"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_another_encoding_is_named(tmp_path, encoding):
    outcome = gate(tmp_path, {}).repair('["caf\xe9"]'.encode(encoding))
    assert "UTF-8" in outcome.detail


def dated(start, end, scope=None):
    time = {"current_phrase": "p", "canonical_scope": scope, "start_date": start, "end_date": end}
    return analysis({TIME: time})


@pytest.mark.parametrize(
    ("contract", "code", "reason"),
    [
        (unresolved("lately"), "unresolved_time_window", "no_model"),
        (dated("2026-08-09", "2026-08-01"), "start_after_end", "needs_clarification"),
        (dated("2026-08-09", None), "incomplete_time_window", "needs_clarification"),
        (analysis({METRIC: "vibes"}), "unknown_identity", "needs_clarification"),
        (
            analysis({"/current_clause/bindings/dimensions/0": "mood"}),
            "unknown_identity",
            "needs_clarification",
        ),
        (
            analysis({"/analysis_plan/hypotheses/0/validation_check/success_condition": " "}),
            "untestable_hypothesis",
            "no_model",
        ),
        (
            analysis({"/current_clause/unresolved_inputs": ["region"]}),
            "ready_with_unresolved_inputs",
            "no_model",
        ),
        (analysis({ROUTE: "FORECAST"}), "route_does_not_fit", "no_model"),
    ],
)
def test_the_rules_of_analysis(contract, code, reason):
    outcome = Gate.load("analysis").repair(json.dumps(contract), context=CONTEXT)
    assert ([issue.code for issue in outcome.issues], outcome.reason) == ([code], reason)


def test_a_scope_settles_reversed_dates():
    contract = dated("2026-07-31", "2026-07-01", "LAST_MONTH")
    outcome = Gate.load("analysis").repair(json.dumps(contract), context=CONTEXT)
    assert outcome.contract == dated("2026-07-01", "2026-07-31", "LAST_MONTH")


def test_dates_are_never_taken_from_this_machines_clock():
    analyses = Gate.load("analysis")
    outcome = analyses.repair(json.dumps(dated(None, None, "LAST_MONTH")))
    assert [issue.code for issue in outcome.issues] == ["missing_organization_date"]
    outcome = analyses.repair(json.dumps(analysis()), context={"today": "9 Aug"})
    assert (outcome.reason, outcome.issues[0].code) == ("bad_input", "bad_context")


@pytest.mark.parametrize("id", [7, 2**70])
def test_each_rule_runs_once_on_the_whole_contract(tmp_path, id):
    code = (
        "seen = set()\n"
        "def take(o):\n    return [Issue('twice', '', 'no')] * (o.pop('id') in seen)\n"
        "def note(o):\n    seen.add(o['id'])\n"
    )
    once = gate(tmp_path, {}, code=code, rules=["checks:take", "checks:note"])
    assert [once.repair(json.dumps({"id": id})).reason for _ in "12"] == [None, "invalid"]
