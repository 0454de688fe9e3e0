"""What the second release stored: format version 1, with more optional fields and records.

Commit 274d78d wrote the data in `v1_extended/`, on files and on a real broker, and it must never be
edited. Its models were scripted. `unsafe-outcomes.jsonl` has receipts that it was wrong to give.
"""

import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from micropatch import Event, Outcome, open_model
from micropatch.inbox.ledger import dismissal_in
from micropatch.router.flow import Flow
from micropatch.router.steps import Step
from micropatch.schemas.case import Case, Stage
from micropatch.schemas.model import ModelRequest
from micropatch.schemas.submission import Resubmission
from micropatch.streams.loader import load_types
from micropatch.streams.models.scripted import ScriptedModel
from micropatch.streams.runner import advance, finish
from support.operating import call, lines
from support.stored import keeps

DATA = Path(__file__).with_name("v1_extended")
TYPES = DATA / "types"
INNER_TOPICS = ("issues", "deterministic", "micro-patch", "escalation", "patches")
OUTCOMES = ("outcomes", "wrapped-outcomes", "unsafe-outcomes")


def stored(name):
    return (DATA / f"{name}.jsonl").read_bytes().splitlines()


def on_topics(*names):
    return [each for each in map(json.loads, stored("topics")) if each["topic"] in names]


def values(*topics):
    return [each["value"].encode() for each in on_topics(*topics)]


def verdicts(*names):
    """The first outcome of each id."""
    records = [json.loads(line) for name in names for line in stored(name)]
    return {each["id"]: each for each in reversed(records)}


def verify(*words):
    return call("verify", "--type", TYPES, *words)


@pytest.mark.parametrize(
    ("reader", "records"),
    [
        *((Outcome, stored(name)) for name in OUTCOMES),
        (Outcome, values("receipts", "failed")),
        (Event, stored("events")),
        (Case, values(*INNER_TOPICS)),
    ],
    ids=[*OUTCOMES, "outcomes on topics", "events", "messages"],
)
def test_each_record_opens_whole(reader, records):
    assert records
    for record in records:
        then = json.loads(record)
        # These two stand beside an outcome, and have readers and tests of their own.
        if reader is Outcome:
            then.pop("dismissal", None)
            then.pop("event", None)
        assert keeps(json.loads(reader.from_json(record).to_json()), then)


def test_each_type_and_tool_keeps_its_hashes():
    types = load_types([TYPES])
    hashes = {
        (each["type"], each["schema_hash"], each["policy_hash"])
        for each in verdicts(*OUTCOMES).values()
        if each["schema_hash"]
    }
    assert hashes == {(name, kind.schema_hash, kind.policy_hash) for name, kind in types.items()}


def test_harmless_receipts_still_verify():
    result = verify(DATA / "outcomes.jsonl")
    assert result.stdout == "20 verified, 0 rejected, 4 failed closed (nothing to replay)\n"
    layout = ("--contract-at", "/data/reply", "--type-from", "/type")
    assert verify(*layout, DATA / "wrapped-outcomes.jsonl").stdout.startswith("2 verified, 0 rej")


REASONS = {
    "valid-values": "/name has no issue, so it must stay as it is",
    "disowned": "there is text beside the document",
    "draft": "there is text beside the document",
    "disguised-key": "/dry_run: this property is not allowed, since it may stand for dryRun",
    "infinity": "/level: expected a number that a 64-bit float can hold",
    **dict.fromkeys(
        ("case", "constraint", "shape", "default"), "nothing to repair here under this release"
    ),
}


@pytest.mark.parametrize("id", REASONS)
def test_a_receipt_that_today_s_rules_would_not_give_is_rejected_with_the_reason(id):
    result = verify(DATA / "unsafe-outcomes.jsonl")
    (line,) = (line for line in result.stdout.splitlines() if f": {id}: " in line)
    assert result.exit_code == 1
    assert REASONS[id] in line


def test_verify_rejects_just_the_receipts_that_the_gate_would_no_longer_give():
    receipts = verdicts("unsafe-outcomes")
    inputs = "\n".join(json.dumps(each["input"]) for each in receipts.values())
    now = lines(call("repair", "--type", TYPES, "--submissions", "-", input=inputs).stdout)
    told = verify(DATA / "unsafe-outcomes.jsonl").stdout
    assert len(now) == len(receipts)
    for each in now:
        is_different = each["contract"] != receipts[each["id"]]["contract"]
        assert (f": {each['id']}: " in told) is is_different, each["id"]


def test_failing_only_false_brings_back_the_old_scope_under_the_same_hash(tmp_path):
    (tmp_path / "checks.py").write_bytes((TYPES / "checks.py").read_bytes())
    declared = (TYPES / "bill.yaml").read_text().replace("]}", "], failing_only: false}")
    (tmp_path / "bill.yaml").write_text(declared)
    receipt = json.dumps(verdicts("unsafe-outcomes")["valid-values"])
    result = call("verify", "--type", tmp_path / "bill.yaml", "-", input=receipt)
    assert result.stdout == "1 verified, 0 rejected\n"


def test_a_message_left_on_any_topic_reaches_its_verdict():
    cases = list(map(Case.from_json, values(*INNER_TOPICS)))
    assert {case.stage for case in cases} == set(Stage) - {Stage.VALIDATOR}
    expected, types = verdicts("outcomes", "unsafe-outcomes"), load_types([TYPES])
    for case in cases:
        then = expected[case.id]
        small = ScriptedModel(lambda request: '{"unit": "kg"}')
        flow = Flow(types, small, ScriptedModel([json.dumps(then["contract"])]))
        outcome = asyncio.run(finish(flow, advance(flow, Step(case), []), []))
        if case.id == "valid-values":  # also where the answer was already on its way to the applier
            assert outcome.reason == "attempts_exhausted"
            assert "/name has no issue" in outcome.detail
        else:
            assert (outcome.reason, outcome.contract) == (then["reason"], then["contract"])


def test_an_answer_and_a_dismissal_on_kafka_still_open():
    (header,) = filter(
        None, (r["headers"].get("micropatch-resubmission") for r in on_topics("generated"))
    )
    answer = Resubmission.from_json(header)
    assert keeps(json.loads(answer.to_json()), json.loads(header))
    entries = {
        each["key"]: dismissal_in(SimpleNamespace(value=each["value"].encode()))
        for each in on_topics("resubmitted")
    }
    assert entries[answer.of] is None
    (dismissal,) = filter(None, entries.values())
    assert (dismissal.id, dismissal.by, dismissal.note) == ("dismissed", "operator", "a load test")


def test_the_inbox_knows_what_was_answered_dismissed_and_redriven():
    def inbox(*words):
        return lines(call("inbox", "--file", DATA / "outcomes.jsonl", *words).stdout)

    assert [group["ids"] for group in inbox()] == [["redriven"]]
    assert "a load test" in json.dumps(inbox("--dismissed"))
    assert keeps(inbox("--export"), list(map(json.loads, stored("cases"))))


def test_an_event_is_put_together_again_from_its_outcome():
    for record in stored("wrapped-outcomes")[:2]:
        outcome = Outcome.from_json(record)
        assert json.loads(outcome.input.event(outcome.text)) == json.loads(record)["event"]


def test_submissions_and_the_recording_give_the_same_contracts():
    recording = DATA / "recording.jsonl"
    models = [
        f"--{tier}-model=replay:{recording}#openai:{name}"
        for tier, name in (("patch", "small"), ("primary", "primary"))
    ]
    result = call("repair", "--type", TYPES, "--submissions", DATA / "submissions.jsonl", *models)
    now = {each["id"]: each["contract"] for each in lines(result.stdout)}
    then = {id: each["contract"] for id, each in verdicts("outcomes").items()}
    # Its recorded prompt shows a secret, which a model is no longer sent.
    del now["private"], then["private"]
    # Its recorded prompt shows `labels` closed, although the schema invites other keys there.
    del now["primary"], then["primary"]
    # Its second question was not blind, so that reply does not answer today's.
    assert now.pop("small") is None
    del then["small"]
    assert now == then


def test_each_recorded_request_is_still_answered():
    for each in map(json.loads, stored("recording")):
        model = open_model(f"replay:{DATA / 'recording.jsonl'}#{each['model']}")
        reply = asyncio.run(model.complete(ModelRequest(**each["request"])))
        assert reply.text == each["reply"]["text"]


def test_exported_cases_are_scored():
    (gate,) = json.loads(call("eval", "--type", TYPES, DATA / "cases.jsonl").stdout)["results"]
    assert [case["verdict"] for case in gate["cases"]] == ["failed_closed"]


@pytest.mark.parametrize("name", OUTCOMES)
def test_report_and_suggest_read_every_outcome(name):
    for command in (["report"], ["suggest", "--type", TYPES]):
        assert call(*command, DATA / f"{name}.jsonl").exit_code == 0
