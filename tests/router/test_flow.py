"""Routing, budgets and stopping, with scripted models."""

import asyncio
import json
from dataclasses import replace

import pytest

from micropatch import Gate, MicropatchError, ModelReply, ModelUnavailable, Price
from micropatch.demo import CONTEXT, TRIP, unresolved
from micropatch.router.flow import Flow
from micropatch.schemas.submission import Submission
from micropatch.streams.loader import load_types
from micropatch.streams.models.scripted import ScriptedModel
from support.types import answering, gate, order, replying, write_type

BROKEN = json.dumps(order(status="finished"))
SMALL = {"micro_patch": {"allow": ["/status"], "max_attempts": 5}}
BOTH = SMALL | {"reconsider": {"allow": ["/status"]}}


def test_no_call_is_spent_on_a_contract_that_cannot_be_saved(tmp_path):
    small = replying({"status": "DONE"})
    text = json.dumps(order(status="finished", currency="?"))
    outcome = gate(tmp_path, repair=SMALL, patch_model=small).repair(text)
    assert (outcome.reason, small.requests) == ("invalid", [])
    assert "/currency" in outcome.detail


def test_nonsense_is_abandoned_after_two_attempts_however_many_are_allowed(tmp_path):
    small = replying("banana", {"status": "kiwi"}, {"status": "DONE"})
    outcome = gate(tmp_path, repair=SMALL, patch_model=small).repair(BROKEN)
    assert (outcome.reason, len(outcome.attempts)) == ("repair_abandoned", 2)
    assert small.requests[0].prompt != small.requests[1].prompt


def test_tier_3_takes_over_when_tier_2_gives_up(tmp_path):
    models = {"patch_model": answering({}), "primary_model": replying(order(status="DONE"))}
    outcome = gate(tmp_path, repair=BOTH, **models).repair(BROKEN)
    assert (outcome.contract, outcome.tier) == (order(status="DONE"), "reconsideration")
    assert "gave up" in outcome.escalated


def test_an_abstention_becomes_a_question_with_the_options():
    analyses = Gate.load("analysis", patch_model=answering({"canonical_scope": None}))
    outcome = analyses.repair(json.dumps(unresolved("next quarter")), context=CONTEXT)
    assert outcome.reason == "needs_clarification"
    assert "LAST_QUARTER" in outcome.issues[0].candidates


@pytest.mark.parametrize("error", [ModelUnavailable("503"), RuntimeError("key sk-secret")])
def test_an_outage_is_never_bad_data_and_never_moves_up_a_tier(tmp_path, error):
    primary = replying(order())
    models = {"patch_model": ScriptedModel([error]), "primary_model": primary}
    outcome = gate(tmp_path, repair=BOTH, **models).repair(BROKEN)
    assert (outcome.reason, primary.requests) == ("model_unavailable", [])
    assert b"sk-secret" not in outcome.to_json()


def test_a_model_that_hangs_is_cut_at_the_time_budget(tmp_path):
    async def hang(request):
        await asyncio.sleep(600)

    policy = SMALL | {"budget": {"seconds": 0.05}}
    outcome = gate(tmp_path, repair=policy, patch_model=ScriptedModel(hang)).repair(BROKEN)
    assert outcome.reason == "model_unavailable"


def test_the_ceiling_on_calls_spans_the_tiers(tmp_path):
    models = {"patch_model": answering({}), "primary_model": replying(order())}
    outcome = gate(tmp_path, repair=BOTH | {"budget": {"calls": 2}}, **models).repair(BROKEN)
    assert (outcome.reason, outcome.usage.calls) == ("budget_exhausted", 2)


def test_money_already_spent_counts_against_the_next_call(tmp_path):
    dear = ScriptedModel([ModelReply("?", cost_usd=0.99999)] * 2, price=Price(1, 1))
    outcome = gate(tmp_path, repair=SMALL | {"budget": {"usd": 1}}, patch_model=dear).repair(BROKEN)
    assert (outcome.reason, outcome.usage.cost_usd) == ("budget_exhausted", 0.99999)


def test_a_money_budget_needs_a_price_at_the_start(tmp_path):
    with pytest.raises(MicropatchError, match="price of scripted is unknown"):
        gate(tmp_path, repair=SMALL | {"budget": {"usd": 1}}, patch_model=replying())


def test_time_on_a_topic_is_not_charged(tmp_path):
    now = [0.0]
    flow = Flow(load_types([write_type(tmp_path, repair=SMALL)]), replying(), clock=lambda: now[0])
    case = flow.step(flow.admit(Submission(BROKEN.encode(), "1")).result).result
    now[0] += 3600
    request = flow.step(case).request
    assert request.timeout + request.spare_seconds == 120
    assert flow.step(replace(case, seconds={"none": 120})).result.reason == "budget_exhausted"


def test_a_type_that_changed_in_flight_fails_closed(tmp_path):
    before = Flow(load_types([write_type(tmp_path, repair=SMALL)]))
    after = Flow(load_types([write_type(tmp_path, repair=BOTH)]))
    case = before.admit(Submission(BROKEN.encode(), "1")).result
    assert after.step(case).result.reason == "type_changed"


def test_trip_names_every_failing_path_and_tells_the_model_why_it_is_asked_again():
    primary, events = replying(TRIP | {"nights": 0}, TRIP), []
    trips = Gate.load("trip", primary_model=primary, sinks=[events.append])
    outcome = trips.repair(
        '{"destination": "Porto", "travellers": "2", "activities": ["tram", "cellars"]}'
    )
    assert outcome.contract == TRIP
    first, second = (request.prompt for request in primary.requests)
    assert "- /nights:" in first
    assert "- /travellers:" in first
    assert "not accepted" in second
    assert [event.name for event in events] == [
        *["schema_violation", "repair_requested"] * 2,
        "output_validated",
        "verdict",
    ]


def test_attempts_run_out_with_no_partial_contract():
    primary = replying(TRIP | {"nights": 0}, TRIP | {"destination": "Faro"}, TRIP)
    outcome = Gate.load("trip", primary_model=primary).repair(json.dumps(TRIP | {"nights": None}))
    assert (outcome.reason, outcome.usage.calls) == ("attempts_exhausted", 2)
    assert (outcome.contract, outcome.issues[0].path) == (None, "/nights")
    assert outcome.schema_hash.startswith("sha256:")


def test_a_cut_off_answer_is_refused_even_if_it_parses():
    primary = ScriptedModel(lambda request: ModelReply(json.dumps(TRIP), "length"))
    outcome = Gate.load("trip", primary_model=primary).repair(json.dumps(TRIP | {"nights": 0}))
    assert not outcome.accepted
    assert outcome.attempts[0].faults[0].code == "cut_off"


def test_both_calls_work_inside_a_running_loop(tmp_path):
    orders = gate(tmp_path, repair=SMALL, patch_model=answering({"status": "DONE"}))

    async def both():
        return orders.repair(BROKEN), await orders.arepair(BROKEN)

    assert [outcome.contract for outcome in asyncio.run(both())] == [order(status="DONE")] * 2
