from dataclasses import replace

import pytest

from micropatch import Issue
from micropatch.router.applier.apply import Applied, is_progress, review
from micropatch.router.validator.validate import Findings
from micropatch.schemas.case import Case, Proposal, Signal, Stage, Stop
from micropatch.schemas.issue import Refused
from micropatch.schemas.outcome import Reason
from micropatch.schemas.patch import Attempt, Repair, Result, Tier, Usage
from micropatch.schemas.submission import Submission

A, B, C = (Issue("wrong", f"/{key}", f"{key} is wrong") for key in "abc")
MODELS = [Tier.MICRO_PATCH, Tier.RECONSIDERATION]


def case(*issues, shaped=True):
    names = {"type": "t", "schema_hash": "s", "policy_hash": "p", "input": Submission(b"{}", "1")}
    return Case(stage=Stage.APPLIER, issues=issues, found=issues, shaped=shaped, **names)


def writing(path, tier=Tier.MICRO_PATCH):
    return (Repair(tier, "author", [{"op": "add", "path": path, "value": 1}]),)


def reviewed(before, tier, *left, **findings):
    repairs = writing("/a", tier)
    applied = Applied(b'{"a":1}', repairs, Findings(left, **findings))
    return review(before, Proposal(tier, repairs), applied)


def test_a_change_that_leaves_no_issue_is_kept_and_recorded():
    repairs = writing("/a") + writing("/b")
    proposal = Proposal(Tier.MICRO_PATCH, repairs, ("wrong",), Usage(calls=1))
    end = review(case(), proposal, Applied(b"[]", repairs, Findings()))
    assert (end.signal, end.case.text, end.case.repairs) == (Signal.VALID, b"[]", repairs)
    attempt = Attempt(Tier.MICRO_PATCH, "author", Result.APPLIED, ("wrong",), (), Usage(calls=1))
    assert end.case.attempts == (attempt,)


@pytest.mark.parametrize("tier", [Tier.DETERMINISTIC, *MODELS])
def test_a_refusal_changes_nothing_and_stops_only_code(tier):
    end = review(case(A), Proposal(tier, writing("/a", tier)), Refused((B, C)))
    assert (end.signal, end.faults, end.case.repaired) == (Signal.INVALID, (B, C), None)
    assert [(a.result, a.faults) for a in end.case.attempts] == [(Result.REFUSED, (B, C))]
    assert end.case.stops == (() if tier in MODELS else (Stop(tier, Reason.INVALID, B.message),))


def test_a_fatal_finding_ends_the_repair():
    end = reviewed(case(A), Tier.MICRO_PATCH, B, C, fatal=Reason.INTERNAL_ERROR)
    assert (end.signal, end.reason) == (Signal.HOPELESS, Reason.INTERNAL_ERROR)
    assert (end.detail, end.case.issues, end.case.repaired) == (B.message, (B, C), None)
    assert [attempt.result for attempt in end.case.attempts] == [Result.STILL_INVALID]


@pytest.mark.parametrize(
    "left", [(replace(A, message="better"),), (A, B), (B,), (Issue("a", "", ""),)]
)
def test_code_may_bring_other_issues_to_light_but_a_model_may_not(left):
    end = reviewed(case(A), Tier.DETERMINISTIC, *left)
    assert (end.signal, end.case.issues, end.case.text) == (Signal.INVALID, left, b'{"a":1}')
    assert [issue.key for issue in end.case.found] == list({i.key: 0 for i in (A, *left)})
    for tier in MODELS:
        end = reviewed(case(A), tier, *left)
        assert (end.faults, end.case.issues, end.case.repaired) == (left, (A,), None)


def test_a_change_by_code_that_leaves_the_same_symptoms_is_undone():
    end = reviewed(case(replace(A, cause="/b")), Tier.DETERMINISTIC, A)
    assert (end.case.repaired, end.case.attempts[0].result) == (None, Result.STILL_INVALID)


def test_a_model_may_cure_one_issue_of_two():
    end = reviewed(case(A, B), Tier.MICRO_PATCH, B)
    assert (end.signal, end.case.issues, end.case.text) == (Signal.INVALID, (B,), b'{"a":1}')


def test_progress_cures_something_and_leaves_no_written_value_wrong():
    assert not is_progress(case(B), writing("/a"), Findings((B,)))
    assert not is_progress(case(B, shaped=False), writing("/a"), Findings((B, C)))
    assert not is_progress(case(A, B), writing("/b"), Findings((B,)))


@pytest.mark.parametrize(("was", "now"), [(False, True), (True, True), (False, False)])
def test_only_rules_that_could_not_run_before_may_find_something_new(was, now):
    findings = Findings((B,), shaped=now)
    assert is_progress(case(A, shaped=was), writing("/a"), findings) == (now and not was)
    assert not is_progress(case(A, shaped=was), writing("/b/inner"), findings)
