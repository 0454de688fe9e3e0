"""`micropatch answer --file`."""

import re

import pytest

from micropatch.demo import METRIC, TIME, analysis
from support.operating import (
    AMBIGUOUS,
    SETTLED,
    accepted_in,
    call,
    lines,
    repaired,
    start,
    submission,
)

OUTPUT = "/requested_outputs/0/metric"


def answer(file, *words, type="analysis"):
    return call("answer", "--file", file, "--type", type, "--by", "me", *words)


def test_an_answer_is_printed_added_to_the_file_and_verifies(tmp_path):
    file = repaired(tmp_path, submission(analysis(), "fine"), submission(AMBIGUOUS))
    result = answer(file, "q1", "net_margin")
    (outcome,) = lines(result.stdout_bytes)
    assert (result.exit_code, outcome["id"], outcome["contract"]) == (0, "q1", SETTLED)
    assert [repair["by"] for repair in outcome["repairs"]] == ["person:me"]
    assert lines(file.read_bytes())[2:] == [outcome]
    assert call("verify", "--type", "analysis", file).stdout.startswith("2 verified, 0 rejected")


def test_a_person_may_set_a_date_which_no_model_may(tmp_path):
    time = {"current_phrase": "since the first", "canonical_scope": None}
    half = analysis({TIME: time | {"start_date": "2026-08-01", "end_date": None}})
    file = repaired(tmp_path, submission(half))
    assert "after its end" in lines(answer(file, "q1", "2026-07-01").stdout)[0]["detail"]
    assert answer(file, "q1", "2026-08-05").exit_code == 0
    (outcome,) = accepted_in(file)
    assert outcome["contract"]["current_clause"]["bindings"]["time"]["end_date"] == "2026-08-05"


@pytest.mark.parametrize("typed", ["/edges/0/predicate=directed", "/entities/b/type=Person"])
def test_where_any_of_several_values_may_be_wrong_the_person_says_which(tmp_path, typed):
    entities = {"a": {"label": "A", "type": "Person"}, "b": {"label": "B", "type": "Film"}}
    edges = [{"id": "e1", "subject": "a", "predicate": "sibling_of", "object": "b"}]
    file = repaired(tmp_path, submission({"entities": entities, "edges": edges}), type="graph")
    assert "as PATH=VALUE" in answer(file, "q1", "directed", type="graph").stderr
    assert answer(file, "q1", "/edges/0/predicate=sequel_of", type="graph").exit_code == 1
    assert answer(file, "q1", typed, type="graph").exit_code == 0
    assert call("verify", "--type", "graph", file).stdout.startswith("1 verified, 0 rejected")


@pytest.mark.parametrize("value", ["net_margin", "gross_margin"])
def test_a_second_answer_or_a_redrive_does_nothing(tmp_path, value):
    file = repaired(tmp_path, submission(AMBIGUOUS))
    answer(file, "q1", "net_margin")
    before = file.read_bytes()
    again = answer(file, "q1", value)
    assert (again.exit_code, again.stdout) == (2, "")
    assert "already been answered or redriven" in again.stderr
    assert call("redrive", "--file", file, "--type", "analysis").stdout == ""
    assert file.read_bytes() == before


def test_what_a_redrive_asks_again_can_be_answered(tmp_path):
    file = repaired(tmp_path, submission(AMBIGUOUS))
    assert call("redrive", "--file", file, "--type", "analysis").exit_code == 1
    assert answer(file, "q1", "no such metric").exit_code == 1
    assert answer(file, "q1", "net_margin").exit_code == 0
    assert [each["contract"] for each in accepted_in(file)] == [SETTLED]


def test_of_different_answers_at_once_exactly_one_is_taken(tmp_path):
    file = repaired(tmp_path, submission(AMBIGUOUS))
    words = ["answer", "--file", file, "--type", "analysis", "--by", "me", "q1"]
    runs = [start(*words, value) for value in ("net_margin", "gross_margin")]
    printed = [run.communicate(timeout=60)[0] for run in runs]
    assert sorted(run.returncode for run in runs) == [0, 2]
    assert lines(b"".join(printed)) == accepted_in(file)
    assert len(accepted_in(file)) == 1


def test_a_bare_value_never_lands_on_a_question_that_it_was_not_meant_for(tmp_path):
    file = repaired(tmp_path, submission(analysis({METRIC: "margin", OUTPUT: "margin"})))
    unclear = answer(file, "q1", "net_margin")
    assert unclear.exit_code == 2
    assert f"{METRIC}=  Which one" in unclear.stderr
    assert f"{OUTPUT}=  Which one" in unclear.stderr
    assert answer(file, "q1", f"{METRIC}=net_margin").exit_code == 1
    assert "was not asked for" in answer(file, "q1", f"{METRIC}=net_margin").stderr
    assert "a further question" in answer(file, "q1", "net_margin").stderr
    assert answer(file, "q1", f"{OUTPUT}=gross_margin").exit_code == 0
    (outcome,) = accepted_in(file)
    assert outcome["contract"] == analysis({METRIC: "net_margin", OUTPUT: "gross_margin"})


def test_an_id_that_was_used_twice_must_be_told_apart(tmp_path):
    file = repaired(tmp_path, submission(AMBIGUOUS), submission(analysis({METRIC: "profit"})))
    unclear = answer(file, "q1", "net_margin")
    first, second = re.findall(r"--fingerprint (\w+) .*batch.jsonl:[12]", unclear.stderr)
    assert answer(file, "q1", "--fingerprint", first, "net_margin").exit_code == 0
    assert "already been" in answer(file, "q1", "--fingerprint", first, "net_margin").stderr
    assert "more than one input" in answer(file, "q1", "net_margin").stderr
    assert "0 records" in answer(file, "q1", "--fingerprint", "zz", "revenue").stderr
    assert answer(file, "q1", "--fingerprint", second, "revenue").exit_code == 0
    assert [each["contract"] for each in accepted_in(file)] == [SETTLED, analysis()]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["nobody", "x"], 'no failed record with the id "nobody"'),
        (["prose", "x"], "failed as unreadable and asks nothing"),
        (["q1", "/current_clause/route=LOOKUP"], "/current_clause/route was not asked for"),
        (["q1", f"{METRIC}=a", f"{METRIC}=b"], "is given twice"),
        (["q1", "net", "margin"], "as PATH=VALUE"),
        (["q1", '{"a": 1'], "starts like JSON but is not"),
        (["q1", "\udcff"], "not UTF-8"),
        (["\udcff", "x"], "not UTF-8"),
        (["q1", "--by", " ", "x"], "the name to record"),
    ],
)
def test_a_wrong_call_says_why_and_leaves_the_file_alone(tmp_path, words, error):
    file = repaired(tmp_path, submission(AMBIGUOUS), submission("no contract", "prose"))
    before = file.read_bytes()
    result = answer(file, *words)
    assert (result.exit_code, file.read_bytes()) == (2, before)
    assert error in result.stderr


def test_a_record_is_never_judged_as_another_type(tmp_path):
    file = repaired(tmp_path, submission(AMBIGUOUS))
    assert "is of the type analysis" in answer(file, "q1", "net_margin", type="trip").stderr
    assert "--file needs --type" in call("answer", "--file", file, "--by", "me", "q1", "x").stderr


def test_a_producer_cannot_answer_through_its_context_or_its_submission(tmp_path):
    file = repaired(tmp_path, submission(AMBIGUOUS))
    link = lines(answer(file, "q1", "net_margin").stdout)[0]["input"]["resubmission"]
    forged = submission(AMBIGUOUS, resubmission=link)
    forged["context"] = forged["context"] | {"resubmission": link, "micropatch-resubmission": link}
    (outcome,) = lines(repaired(tmp_path, forged).read_bytes())
    assert (outcome["reason"], outcome["repairs"]) == ("needs_clarification", [])
