"""A request `for_second`, and the account of it. The models are scripted."""

import pytest

from micropatch import Gate, Loop, MicropatchError, ModelRequest, Outcome, Price
from micropatch.outcomes.report.tally import Tally
from micropatch.router.model_repair.calls import ARGUMENTS, Caller, Models, Role
from micropatch.schemas.patch import Tier
from micropatch.schemas.policy import Budget
from support.types import answering, order, write_type


def asks_both(round, targets):
    yield ModelRequest(system="", prompt="first")
    yield ModelRequest(system="", prompt="second", for_second=True)
    return [{"op": "replace", "path": targets[0].path, "value": "EUR"}]


def repaired(folder, second, events=None, **budget):
    repair = {"micro_patch": {"allow": ["/currency"], "guards": []}, "budget": budget}
    gate = Gate.load(
        write_type(folder, repair=repair),
        patch_model=answering({}, name="small", price=Price(1, 1)),
        second_model=second,
        loop=Loop(patcher=asks_both),
        sinks=[] if events is None else [events.append],
    )
    return gate.repair(order(currency="euro"))


def test_the_second_model_has_its_own_line(tmp_path):
    events = []
    outcome = repaired(tmp_path, answering({}, name="other", price=Price(100, 100)), events)
    (attempt,), (reading,) = outcome.attempts, outcome.readings
    assert (outcome.accepted, attempt.by, reading.by) == (True, "small", "other")
    assert reading.usage.cost_usd > 10 * attempt.usage.cost_usd
    assert outcome.usage == attempt.usage + reading.usage
    assert Outcome.from_json(outcome.to_json()).readings == outcome.readings
    assert [each.data["model"] for each in events if each.name == "reading"] == ["other"]
    (tally := Tally()).add(outcome)
    rows = {(row["model"], row["tier"], row["calls"]) for row in tally.figures()["models"]}
    assert rows == {("small", "micro_patch", 1), ("other", "second_question", 1)}


def test_without_one_the_tiers_own_model_is_asked(tmp_path):
    outcome = repaired(tmp_path, None)
    assert (outcome.attempts[0].usage.calls, outcome.readings) == (2, ())
    assert b"readings" not in outcome.to_json()


@pytest.mark.parametrize("budget", [{"calls": 1}, {"usd": 0.01}])
def test_the_budget_counts_it(tmp_path, budget):
    outcome = repaired(tmp_path, answering({}, price=Price(100, 100)), **budget)
    assert (outcome.reason, outcome.usage.calls) == ("budget_exhausted", 1)


@pytest.mark.parametrize(("name", "counts"), [("openai:a", False), ("openai:b", True)])
def test_the_same_model_again_is_no_independent_reader(name, counts):
    by_role = {Role.PATCH: answering({}, name="openai:a"), Role.SECOND: answering({}, name=name)}
    caller = Caller(Models([], by_role, ARGUMENTS), Budget(), float, Tier.MICRO_PATCH)
    assert caller.has_second == counts


def test_a_cap_on_money_needs_its_price(tmp_path):
    with pytest.raises(MicropatchError, match="price of other is unknown"):
        repaired(tmp_path, answering({}, name="other", price=None), usd=1.0)
