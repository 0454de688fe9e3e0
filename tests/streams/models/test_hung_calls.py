"""A call has a time limit of its own, inside the budget. Every model here is scripted."""

import asyncio
import json
import time

import pytest

from micropatch.router.model_repair import calls
from micropatch.router.model_repair.calls import call_limit
from micropatch.schemas.model import Price
from micropatch.schemas.patch import Tier
from micropatch.schemas.policy import Budget
from micropatch.streams.models.scripted import ScriptedModel
from support.model_server import Response
from support.types import gate, order

BROKEN = json.dumps(order(currency="euros"))
ANSWER = '{"currency": "EUR"}'


@pytest.fixture
def repair(tmp_path, monkeypatch):
    def run(model, limit=0.2, **budget_keys):
        monkeypatch.setattr(calls, "call_limit", lambda *of: call_limit(*of) - 30 + limit)
        policy = {"micro_patch": {"allow": ["/currency"], "guards": []}, "budget": budget_keys}
        return gate(tmp_path, repair=policy, patch_model=model).repair(BROKEN)

    return run


def taking(*seconds, **options):
    delays = list(seconds)
    return ScriptedModel(lambda request: asyncio.sleep(delays.pop(0), ANSWER), **options)


@pytest.mark.parametrize(
    ("seconds", "small", "primary"), [(60, 30, 60), (120, 30, 60), (600, 510, 540)]
)
def test_the_limits_are_as_documented(seconds, small, primary):
    tiers = Tier.MICRO_PATCH, Tier.RECONSIDERATION
    assert [call_limit(Budget(seconds=seconds), tier) for tier in tiers] == [small, primary]


def test_a_call_that_hangs_is_made_once_more_and_both_are_counted(repair):
    outcome = repair(taking(60, 0))
    assert (outcome.status, outcome.usage.calls) == ("accepted", 2)
    assert sum(outcome.seconds.values()) < 30


def test_two_that_hang_fail_the_contract_and_say_what_to_raise(repair):
    outcome = repair(taking(60, 60, 0))
    assert (outcome.reason, outcome.usage.calls) == ("model_unavailable", 2)
    assert "within 0.2 s" in outcome.detail and "raise budget.seconds" in outcome.detail


def test_the_second_call_needs_the_budget_and_the_model_keeps_the_blame(repair):
    outcome = repair(taking(60, 0), calls=1)
    assert (outcome.reason, outcome.usage.calls) == ("model_unavailable", 1)


def test_a_cap_holds_even_if_the_cancelled_call_is_billed(repair):
    price = Price(1, 1)
    most = repair(taking(60, price=price), usd=1, calls=1).usage.cost_usd
    assert most > 0
    tight = repair(taking(60, 0, price=price), usd=1.5 * most)
    assert (tight.reason, tight.usage.calls) == ("model_unavailable", 1)
    assert repair(taking(60, 0, price=price), usd=2.5 * most).status == "accepted"


def test_a_slow_model_gets_what_its_owner_added_to_the_budget(repair):
    outcome = repair(taking(0.4), seconds=180)
    assert (outcome.status, outcome.usage.calls) == ("accepted", 1)


def test_a_server_that_hangs_once_is_asked_again(repair, serve, provider):
    model, server = serve(f"{provider}:m", [ANSWER, Response(200, b" " * 999, drip=0.1), ANSWER])
    assert repair(model, limit=30).status == "accepted"  # the SDK's first request is a slow one
    assert repair(model, limit=1).status == "accepted"
    assert server.calls == 3


@pytest.mark.parametrize(("wait", "status"), [(1.5, "accepted"), (600, "failed")])
def test_a_wait_that_the_provider_asks_for_may_outlast_the_limit_but_not_the_budget(
    repair, serve, wait, status
):
    busy = Response(429, headers={"retry-after": wait})
    model, _ = serve("openai:m", [ANSWER, busy, ANSWER])
    repair(model, limit=30)
    began = time.monotonic()
    outcome = repair(model, limit=1)
    assert (outcome.status, outcome.usage.calls) == (status, 1)
    assert (wait if status == "accepted" else 0) <= time.monotonic() - began < 30
