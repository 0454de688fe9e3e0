"""One suite for the embedded runner and the real broker. Every model here is scripted."""

import json
import re
from dataclasses import dataclass

import pytest

from micropatch import Event, Outcome, Price
from micropatch.demo import CONTEXT, METRIC, ROUTE, TIME, TRIP, analysis, unresolved
from micropatch.router.flow import Flow
from micropatch.schemas.submission import Submission
from micropatch.streams.loader import load_types
from micropatch.streams.runner import run_in_order
from support.types import answering, order, replying, write_type

CHECK = "/analysis_plan/hypotheses/1/validation_check"
GOOD_CHECK = analysis()["analysis_plan"]["hypotheses"][1]["validation_check"]


@dataclass
class Seen:
    """What a user of either back end can see, by submission id."""

    accepted: dict
    outcomes: dict
    escalated: set
    events: list

    def contract(self, id="1"):
        return json.loads(self.accepted[id])

    def named(self, name):
        return [event for event in self.events if event.name == name]


def embedded(flow, submissions):
    events = []
    steps = map(flow.admit, submissions)
    outcomes = {o.id: o for o in run_in_order(flow, steps, [events.append], 1)}
    return Seen(
        {id: o.text for id, o in outcomes.items() if o.accepted},
        {id: o for id, o in outcomes.items() if o.repairs or not o.accepted},
        {id for id, o in outcomes.items() if o.escalated},
        events,
    )


def on_kafka(broker, parts, submissions):
    from support.kafka_backend import flow_of, run_on_kafka

    topics = run_on_kafka(broker, flow_of(*parts), submissions)
    assert len(topics["accepted"]) + len(topics["failed"]) == len(submissions)
    outcomes = [Outcome.from_json(r.value) for r in topics["failed"] + topics["receipts"]]
    return Seen(
        {r.headers["micropatch-id"].decode(): r.value for r in topics["accepted"]},
        {outcome.id: outcome for outcome in outcomes},
        {json.loads(record.value)["id"] for record in topics["escalation"]},
        [Event.from_json(record.value) for record in topics["metrics"]],
    )


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def run(request):
    def run(*inputs, type="analysis", small=None, primary=None):
        submissions = [
            each if isinstance(each, Submission) else Submission(raw(each), str(n), None, CONTEXT)
            for n, each in enumerate(inputs, 1)
        ]
        if request.param == "embedded":
            return embedded(Flow(load_types([type]), small, primary), submissions)
        return on_kafka(request.getfixturevalue("broker"), ([type], small, primary), submissions)

    return run


def raw(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def test_a_valid_contract_comes_out_byte_for_byte(run):
    text = b" " + json.dumps(analysis(), indent=3).replace("Size", "\\u0053ize").encode() + b"\r\n"
    seen = run(text)
    assert seen.accepted == {"1": text}
    assert seen.outcomes == {}


def test_month_to_date_gets_its_scope_from_a_model_and_its_dates_from_code(run):
    # Still 8 August in UTC, and already the 9th in Jerusalem.
    context = {"now": "2026-08-08T22:30:00Z", "timezone": "Asia/Jerusalem"}
    submission = Submission(raw(unresolved("month to date")), "1", "analysis", context)
    seen = run(submission, small=answering({"canonical_scope": "CURRENT_MONTH_TO_DATE"}))

    assert json.dumps(seen.contract()) == json.dumps(analysis())
    outcome = seen.outcomes["1"]
    assert outcome.tier == "micro_patch"
    assert [(r.by, {op["path"]: op["value"] for op in r.patch}) for r in outcome.repairs] == [
        ("scripted", {f"{TIME}/canonical_scope": "CURRENT_MONTH_TO_DATE"}),
        ("time_window", {f"{TIME}/start_date": "2026-08-01", f"{TIME}/end_date": "2026-08-09"}),
    ]
    (requested,) = seen.named("repair_requested")
    assert requested.type == "analysis"
    assert (requested.data["attempt"], requested.data["max_attempts"]) == (1, 2)
    assert requested.data["paths"] == [TIME]
    assert len(seen.named("schema_violation")) == len(seen.named("output_validated")) == 1
    (verdict,) = seen.named("verdict")
    assert verdict.data["tier"] == "micro_patch"
    assert verdict.data["input_tokens"] == outcome.usage.input_tokens > 0
    assert verdict.data["cost_usd"] is None
    assert verdict.data["seconds"] > 0


def test_a_hypothesis_gets_its_missing_check(run):
    seen = run(analysis({CHECK: None}), small=answering({"validation_check": GOOD_CHECK}))
    assert seen.contract() == analysis()


def test_a_reply_that_changes_the_hypothesis_is_refused(run):
    changed = analysis({"/analysis_plan/hypotheses/1/statement": "Prices rose"})
    seen = run(
        analysis({CHECK: None}),
        small=answering({"validation_check": GOOD_CHECK, "statement": "Prices rose"}),
        primary=replying(changed),
    )
    assert seen.accepted == {}
    attempts = seen.outcomes["1"].attempts
    assert {attempt.result for attempt in attempts} == {"refused"}
    assert [fault.code for fault in attempts[-1].faults] == ["locked"]


def test_identity_comes_from_the_ontology_or_a_person_and_never_from_a_model(run):
    primary = replying(analysis(), analysis())
    seen = run(
        *(analysis({METRIC: name}) for name in ("Sales", "margin", "revenu")),
        small=answering({"metric": "revenue"}),
        primary=primary,
    )
    assert list(seen.accepted) == ["1"]
    assert seen.contract() == analysis()
    assert seen.escalated == {"2", "3"}
    for id, candidates in {"2": ["gross_margin", "net_margin"], "3": ["revenue"]}.items():
        outcome = seen.outcomes[id]
        assert (outcome.reason, outcome.usage.calls) == ("needs_clarification", 0)
        assert list(outcome.issues[0].candidates) == candidates
        assert outcome.issues[0].question


def test_tier_3_repairs_a_wrong_route(run):
    seen = run(analysis({ROUTE: "LOOKUP"}), small=answering({}), primary=replying(analysis()))
    assert seen.contract() == analysis()
    assert seen.escalated == {"1"}
    assert (seen.outcomes["1"].tier, seen.outcomes["1"].usage.calls) == ("reconsideration", 1)


def test_an_answer_that_oversteps_reconsider_allow_is_refused(run):
    answer = analysis({"/current_clause/intent": "COMPARE"})
    seen = run(analysis({ROUTE: "LOOKUP"}), primary=replying(answer))
    assert seen.accepted == {}
    (attempt,) = seen.outcomes["1"].attempts
    assert [fault.key for fault in attempt.faults] == [("not_allowed", "/current_clause/intent")]


def test_the_same_failure_twice_is_abandoned(run):
    broken = TRIP | {"nights": "3"}
    seen = run(broken, type="trip", primary=replying(broken, TRIP))
    outcome = seen.outcomes["1"]
    assert (outcome.reason, outcome.usage.calls) == ("repair_abandoned", 1)
    assert "`trip`" in outcome.detail
    assert [event.type for event in seen.named("repair_abandoned")] == ["trip"]
    assert len(seen.named("schema_violation")) == 2


def test_a_budget_too_small_for_the_next_call_ends_without_making_it(run, tmp_path):
    repair = {"micro_patch": {"allow": ["/status"]}, "budget": {"usd": 0.0001}}
    small = replying({"status": "OPEN"}, price=Price(3, 15))
    seen = run(order(status="new"), type=write_type(tmp_path, repair=repair), small=small)
    assert (seen.outcomes["1"].reason, seen.outcomes["1"].usage.calls) == ("budget_exhausted", 0)
    assert small.requests == []


def test_what_needs_a_model_fails_closed_without_one_and_says_so(run):
    seen = run(unresolved("month to date"), analysis({ROUTE: "LOOKUP"}))
    assert [seen.outcomes[id].reason for id in "12"] == ["no_model", "no_model"]
    assert re.search("patch.model", seen.outcomes["1"].detail)
    assert re.search("primary.model", seen.outcomes["2"].detail)
    assert seen.escalated == {"1", "2"}


def test_each_bad_input_gets_one_record_and_the_next_goes_on(run, tmp_path):
    code = "def paid(order):\n    1 / (order['customer'] != 'boom')\n"
    inputs = {
        "not_text": Submission(b'{"a": "\xff"}', "not_text"),
        "empty": Submission(b"", "empty"),
        "tombstone": Submission(None, "tombstone"),
        "unknown_type": Submission(raw(order()), "unknown_type", "invoice"),
        "rule_error": Submission(raw(order(customer="boom")), "rule_error"),
    }
    type = write_type(tmp_path, code=code, rules=["checks:paid"])
    seen = run(*inputs.values(), order(), type=type)
    assert list(seen.accepted) == ["6"]
    for cause, submission in inputs.items():
        outcome = seen.outcomes[cause]
        assert [issue.code for issue in outcome.issues] == [cause]
        assert Outcome.from_json(outcome.to_json()).input.raw == submission.raw
    assert "checks:paid raised ZeroDivisionError" in seen.outcomes["rule_error"].detail
