"""Right and lazy answers, scripted, at each tier. A model wrote and labelled the cases.

A case is `missed` where the rules get it wrong: "always", or only "unguarded", with `guards: []`.
One with `second_model` is an option that no text states, which is kept only if that model agrees.
"""

import json
from copy import deepcopy
from itertools import cycle, product
from pathlib import Path

import pytest
from jsonpointer import set_pointer

from micropatch import Gate, ScriptedModel
from support.types import answering

GUARDS = ["planted_text", "evidence", "confidence", "second_question"]
TIERS = ("micro_patch", "reconsider")
WRONG_RESULTS = ("clamp", "placeholder", "cut", "elision")


def cases(name):
    lines = Path(__file__).with_name(f"{name}.jsonl").read_text("utf-8").splitlines()
    return list(map(json.loads, lines))


# The tiers share one rule, so to save time they take turns with the larger sets.
RUNS = [*product(cases("model-answers"), TIERS)]
SETS = ("languages", "forms", "scripts", "options", "everyday")
LARGER = [case for name in SETS for case in cases(name)]
RUNS += zip([case for case in LARGER if case.get("missed") != "always"], cycle(TIERS))
UNGUARDED = [run for run in RUNS if run[0]["why"] in WRONG_RESULTS and "missed" not in run[0]]


def name_of(value):
    return value if isinstance(value, str) else value["id"]


def answered(case, tier, guards):
    """The outcome, and the contract with the answer in it."""
    meant = set_pointer(json.loads(case["raw"]), case["path"], deepcopy(case["answer"]))
    name = next(key for key in reversed(case["path"].split("/")) if not key.isdigit())
    reply = json.dumps(meant if tier == "reconsider" else {name: case["answer"]})
    model = ScriptedModel(lambda request: reply)
    policy = {tier: {"allow": [case["path"]], "guards": guards}}
    models = {"patch_model": model, "primary_model": model}
    if case.get("second_model"):
        models["second_model"] = answering({name: case["answer"]})
    repairing = Gate.define(case["schema"], repair=policy, **models)
    return repairing.repair(case["raw"], context=case["context"]), meant


@pytest.mark.parametrize(("case", "tier"), RUNS, ids=name_of)
def test_a_right_answer_is_kept_and_a_lazy_one_is_not(case, tier):
    outcome, meant = answered(case, tier, GUARDS)
    assert outcome.contract == (meant if case["expect"] == "accept" else None), outcome.detail
    assert outcome.reason != "internal_error", outcome.detail


@pytest.mark.parametrize(("case", "tier"), UNGUARDED, ids=name_of)
def test_a_wrong_result_is_refused_without_any_guard(case, tier):
    outcome, _ = answered(case, tier, [])
    assert outcome.reason in ("needs_clarification", "repair_abandoned", "attempts_exhausted")
