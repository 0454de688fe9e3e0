"""`--contract-at` and its like, through the commands that work on files."""

import json

import pytest

from micropatch.demo import CONTEXT, analysis
from support.operating import AMBIGUOUS, SETTLED, call, lines

LAYOUT = ("--contract-at", "/data/reply", "--context-at", "/facts")
TYPE = ("--type", "analysis")
VALID = analysis()


def event(reply):
    return {"id": 2**70, "facts": CONTEXT, "data": {"reply": reply, "by": "模型"}}


def repaired(folder, *events, options=LAYOUT):
    batch, outcomes = folder / "events.jsonl", folder / "outcomes.jsonl"
    batch.write_text("".join(json.dumps(each) + "\n" for each in events))
    outcomes.write_bytes(call("repair", *TYPE, *options, batch).stdout_bytes)
    return outcomes


def test_repair_gives_each_event_back_and_verify_checks_it(tmp_path):
    spaced = json.dumps(VALID, indent=1)
    outcomes = repaired(tmp_path, event(VALID), event(spaced), event(f"```json\n{spaced}\n```"), {})
    as_object, as_text, fenced, empty = lines(outcomes.read_bytes())
    assert (as_object["event"], as_text["event"]) == (event(VALID), event(spaced))
    assert fenced["event"] == event(spaced)
    assert (empty["reason"], empty["type"], "event" in empty) == ("bad_input", "analysis", False)
    for options in (LAYOUT, ()):
        assert "3 verified, 0 rejected" in call("verify", *TYPE, *options, outcomes).stdout
    assert "3 rejected" in call("verify", *TYPE, "--contract-at", "/data/by", outcomes).stdout

    fenced["event"]["data"]["reply"] = "{}"
    as_object["event"]["id"] += 1
    outcomes.write_text(f"{json.dumps(fenced)}\n{json.dumps(as_object)}\n")
    assert call("verify", *TYPE, outcomes).stdout.count("its `event` is not its input") == 2


def test_an_answer_arrives_in_its_event(tmp_path):
    outcomes = repaired(tmp_path, event(AMBIGUOUS))
    (failed,) = lines(outcomes.read_bytes())
    done = call("answer", "--file", outcomes, *TYPE, failed["id"], "net_margin")
    assert json.loads(done.stdout)["event"] == event(SETTLED)
    assert "1 verified" in call("verify", *TYPE, *LAYOUT, outcomes).stdout


def test_a_wrong_pointer_costs_a_redrive(tmp_path):
    outcomes = repaired(tmp_path, event(VALID), options=("--contract-at", "/reply"))
    again = json.loads(call("redrive", "--file", outcomes, *TYPE).stdout)
    assert "this is a whole event" in again["detail"]
    done = call("redrive", "--file", outcomes, *TYPE, *LAYOUT)
    assert json.loads(done.stdout)["event"] == event(VALID)


def test_an_outcomes_input_is_a_submission_of_the_whole_event(tmp_path):
    (first,) = lines(repaired(tmp_path, event(json.dumps(VALID))).read_bytes())
    done = call("repair", *TYPE, *LAYOUT, "--submissions", "-", input=json.dumps(first["input"]))
    assert json.loads(done.stdout)["event"] == first["event"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--contract-at", "data.reply"), "expected a JSON Pointer"),
        (("--type-from", "header:"), "or header:NAME"),
        (("--type-from", "header:kind"), "a file has no headers"),
    ],
)
def test_a_wrong_option_is_a_wrong_call(options, said):
    done = call("repair", *TYPE, *options, "-", input="{}")
    assert (done.exit_code, said in done.stderr) == (2, True)
