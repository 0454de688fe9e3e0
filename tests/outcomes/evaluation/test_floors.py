"""`eval --max-wrong`, with a scripted server that is as sure as each case tells it to be."""

import json
import math
import re

import pytest

from micropatch import ModelReply
from support.model_server import ModelServer, Response, thinker
from support.operating import call, on_a_terminal
from support.types import order, write_type

DONE = order(status="DONE")
ANSWER = '{"status": "DONE"}'
TIER = {"allow": ["/status"], "guards": ["confidence"]}


def cases(count, sure, expected=DONE):
    raw = json.dumps(order(status=f"finished, sure to {sure}"))
    return [{"id": "same", "raw": raw, "expected": expected}] * count


MIXED = cases(30, 0.97) + cases(10, 0.55, order())


def as_sure_as_told(request):
    if request.body["model"] == "primary":
        return json.dumps(DONE)
    sure = float(re.search(r"sure to ([\d.]*\d)", request.prompt)[1])
    return ModelReply(ANSWER, logprobs=((ANSWER, math.log(sure)),))


@pytest.fixture
def words(tmp_path):
    def words(labelled, limit="20%", **policy):
        kind = write_type(tmp_path, repair={"micro_patch": TIER} | policy)
        path = tmp_path / "cases.jsonl"
        path.write_text("".join(json.dumps(case) + "\n" for case in labelled))
        return "eval", "--type", kind, path, "--no-baseline", "--max-wrong", limit

    return words


def run(words, *more, script=as_sure_as_told):
    with ModelServer(script) as server:
        ran = call(*words, "--patch-model", "openai:small", *more, env=server.variables)
    return ran, json.loads(ran.stdout)["max_wrong"], server.calls


def counts(found):
    return {each["floor"]: (each["count"], each["of"]) for each in found["floors"]}


def test_the_floor_is_found_for_no_more_calls_and_the_gate_then_does_as_it_said(words):
    ran, found, calls = run(words(MIXED))
    assert (ran.exit_code, found["floor"], calls, found["usage"]["calls"]) == (0, 0.6, 40, 40)
    assert [counts(found)[floor] for floor in (0.4, 0.6, 0.99)] == [(10, 40), (0, 30), (0, 0)]
    assert "With min_confidence: 0.6, at most 20% of" in ran.stderr
    assert json.loads(ran.stdout)["results"][0]["wrong_model_repairs"]["count"] == 10

    ran, found, _ = run(words(MIXED, "0.2", micro_patch=TIER | {"min_confidence": 0.6}))
    assert (ran.exit_code, found["floor"], counts(found)[0.6]) == (0, 0.6, (0, 30))
    assert "has that floor already" in ran.stderr


def test_what_tier_3_makes_of_a_held_answer_counts_and_is_paid_for_once(words):
    both = words(MIXED, reconsider={"allow": ["/status"]})
    ran, found, calls = run(both, "--primary-model", "openai:primary")
    assert set(counts(found).values()) == {(10, 40)}
    assert (ran.exit_code, found["shown"], found["more_cases_at_this_rate"]) == (1, False, None)
    assert calls == 80 and "no number of cases is enough" in ran.stderr


def test_an_outage_at_a_higher_floor_shows_nothing(words):
    def script(request):
        return Response(401) if request.body["model"] == "primary" else as_sure_as_told(request)

    both = words(MIXED, reconsider={"allow": ["/status"]})
    ran, found, _ = run(both, "--primary-model", "openai:primary", script=script)
    assert (ran.exit_code, found["floor"], found["more_cases"]) == (1, None, None)
    assert "got no reply" in ran.stderr


def test_the_cases_that_it_asks_for_are_enough_and_one_fewer_is_not(words):
    valid = {"raw": json.dumps(DONE), "expected": DONE}
    ran, found, _ = run(words(cases(5, 0.97) + [valid] * 5))
    assert (ran.exit_code, found["more_cases"]) == (1, 24)
    assert "at least 24 more cases" in ran.stderr
    assert [run(words(cases(n, 0.97)))[0].exit_code for n in (16, 17)] == [1, 0]


@pytest.mark.parametrize(
    ("guards", "why"), [(["confidence"], "no_logprobs"), ([], "no_guard")], ids=str
)
def test_where_no_floor_can_act_the_type_is_tested_as_it_is(words, guards, why):
    for count, status, more in ((13, 1, 1), (14, 0, None)):
        given = words(cases(count, 1), micro_patch=TIER | {"guards": guards})
        ran, found, _ = run(given, script=lambda request: ANSWER)
        assert (ran.exit_code, found["more_cases"], found["no_floor"]) == (status, more, why)
        assert found["floor"] is None and "No floor was tried" in ran.stderr


def test_repairs_by_code_neither_help_the_bound_nor_hide_behind_it(words):
    by_code = {"raw": json.dumps(order(status="done")), "expected": DONE}
    ran, found, _ = run(words([by_code] * 30, enums=["/status"]))
    assert (ran.exit_code, found["more_cases"]) == (1, 14)
    wrong = by_code | {"expected": order()}
    ran, found, _ = run(words([*cases(17, 0.97), wrong], enums=["/status"]))
    assert (ran.exit_code, found["shown"]) == (1, True)
    assert "1 case(s) were accepted wrongly with no model" in ran.stderr


def test_a_model_that_thinks_is_not_asked_again_at_each_floor(words):
    def script(request):
        reply = thinker(ANSWER, switch="ignored")(request)
        return as_sure_as_told(request) if reply.finish == "stop" else reply

    _, found, calls = run(words(cases(3, 0.97)), "--concurrency", "1", script=script)
    assert (calls, counts(found)[0.95]) == (4, (0, 3))


def test_a_recording_serves_every_floor_and_a_terminal_gets_the_table(words, tmp_path):
    run(words(MIXED)[:-2], "--record", tmp_path / "run.jsonl")
    shown = on_a_terminal(*words(MIXED), "--patch-model", f"replay:{tmp_path / 'run.jsonl'}")
    shown = " ".join(shown.split())
    assert "micropatch: 10 of 40 (25.0%); at most 38.71% at 95% confidence" in shown
    assert "0.99 0 0 100%" in shown and "With min_confidence: 0.6," in shown


@pytest.mark.parametrize("limit", ["2%", "0.02", " 2 % ", ".02", "2.0%", "2e-2"])
def test_ways_to_write_the_limit(words, limit):
    assert json.loads(call(*words(cases(1, 1), limit)).stdout)["max_wrong"]["limit"] == 0.02


@pytest.mark.parametrize(
    "limit", ["2", "1", "100%", "0", "0%", "-2%", "nan", "snan", "inf%", "2,5%", "2%%", "", "1e-9"]
)
def test_a_limit_that_is_no_share_is_refused(words, limit):
    ran = call(*words(cases(1, 1), limit))
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert "--max-wrong" in ran.stderr and "such as" in ran.stderr
