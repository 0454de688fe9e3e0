"""`answer` and `redrive` on the real broker. Every model here is scripted."""

import asyncio
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from aiokafka import errors

from micropatch import Gate, Outcome
from micropatch.demo import CONTEXT
from micropatch.inbox.ledger import BATCH, in_turn
from micropatch.inbox.resubmit import answered, fingerprint, redriven
from micropatch.schemas.errors import ModelUnavailable
from micropatch.schemas.submission import Resubmission, answer_by
from micropatch.streams.kafka.client import topics as topic_module
from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.headers import to_submission
from micropatch.streams.models.scripted import ScriptedModel
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import wait_until
from support.kafka_settings import refuse_settings
from support.operating import AMBIGUOUS, SETTLED, call, lines, on_a_terminal, start
from support.types import order, write_type


def on(topics, *words):
    return call(*words, "--broker", topics.address, "--prefix", topics.prefix)


def held(topics, name):
    return topics.read(name)[name]


def await_records(topics, name, count):
    wait_until(lambda: len(held(topics, name)) >= count, f"{count} records on {name}", pause=0.1)


def stage_failures(topics, count):
    """Records on `failed` as a worker leaves them, with no worker to take a resubmission."""
    gate = Gate.load("analysis")
    failed = [gate.repair(json.dumps(AMBIGUOUS), context=CONTEXT, id=f"q{n}") for n in range(count)]
    topics.create("failed")
    records = ({"value": f.to_json(), "headers": {"micropatch-id": f.id}} for f in failed)
    topics.send(records, "failed")
    return failed


def resubmitted(topics):
    return sorted(record.id for record in held(topics, "resubmissions"))


def test_an_ambiguous_metric_is_seen_answered_accepted_once_and_verified(topics):
    headers = [
        ("trace", b"1"),
        ("trace", b"2"),
        ("micropatch-id", b"q1"),
        ("micropatch-context", json.dumps(CONTEXT).encode()),
        ("micropatch-finish-reason", b"stop"),
    ]
    raw = f"```json\n{json.dumps(AMBIGUOUS)}\n```"
    where = ["--broker", topics.address, "--prefix", topics.prefix]
    with local_worker(topics, flow_of(["analysis"]), partitions=2):
        topics.send([{"value": raw, "key": b"k", "headers": headers, "partition": 1}])
        shown = on_a_terminal("tail", "escalation", "--from-beginning", "--count", 1, *where)
        assert 'found     "margin" at /current_clause/bindings/metric' in shown
        assert 'question  Which one is meant by "margin"?' in shown
        assert 'one of    "gross_margin", "net_margin"' in shown
        assert "answer    micropatch answer q1 VALUE" in shown
        await_records(topics, "failed", 1)

        assert on(topics, "answer", "q1", "profit", "--by", "me").exit_code == 0
        await_records(topics, "failed", 2)
        assert sum(b"was refused" in each.value for each in held(topics, "escalation")) == 1
        assert on(topics, "answer", "q1", "net_margin", "--by", "me").exit_code == 0
        again = on(topics, "answer", "q1", "gross_margin", "--by", "other")
        assert (again.exit_code, "already been answered" in again.stderr) == (2, True)
        assert on(topics, "redrive").stderr.startswith("0 resubmitted, 2 taken up before")
        await_records(topics, "accepted", 1)

    assert [len(held(topics, name)) for name in ("generated", "resubmissions")] == [1, 2]
    (accepted,) = held(topics, "accepted")
    assert (json.loads(accepted.value), accepted.key, accepted.partition) == (SETTLED, b"k", 1)
    ours = [("micropatch-type", b"analysis"), ("micropatch-tier", b"reconsideration")]
    assert sorted(accepted.header_list) == sorted(headers + ours)

    receipts = on(topics, "tail", "receipts", "--no-follow").stdout_bytes
    receipt = Outcome.from_json(receipts)
    assert [repair.by for repair in receipt.repairs] == ["framing", "person:me"]
    assert (receipt.input.context, receipt.input.finish_reason) == (CONTEXT, "stop")
    assert receipt.input.resubmission.source == f"{topics.prefix}.generated/1@0"
    verified = call("verify", "--type", "analysis", "-", input=receipts)
    assert (verified.exit_code, verified.stdout) == (0, "1 verified, 0 rejected\n")


def test_redriving_twice_after_an_outage_gives_each_contract_once(topics, tmp_path, monkeypatch):
    monkeypatch.setattr("micropatch.streams.kafka.worker.job.FIRST_BACKOFF_SECONDS", 0.01)
    reply = [ModelUnavailable("down")]
    type_file = write_type(tmp_path, repair={"micro_patch": {"allow": ["/note"]}})
    flow = flow_of([type_file], ScriptedModel(lambda request: reply[0]))
    inputs = [{"value": json.dumps(order(customer=name, note=7))} for name in "abc"]
    inputs[0]["headers"] = inputs[1]["headers"] = {"micropatch-id": "used-twice"}
    others = [
        {"value": "prose"},
        {"value": json.dumps(order()), "headers": {"micropatch-context": "{"}},
    ]
    outage = ["redrive", "--reason", "model_unavailable"]

    with local_worker(topics, flow):
        topics.send(inputs + others)
        await_records(topics, "failed", 5)
        assert len(lines(on(topics, *outage, "--dry-run").stdout)) == 3
        assert not topics.partitions("resubmitted")

        assert on(topics, *outage).stderr.startswith("3 resubmitted")  # too early
        await_records(topics, "failed", 8)
        reply[0] = '{"note": "7"}'
        assert on(topics, *outage).stderr.startswith("3 resubmitted, 3 taken up before")
        assert on(topics, *outage).stderr.startswith("0 resubmitted, 6 taken up before")
        await_records(topics, "accepted", 3)

    assert [len(held(topics, name)) for name in ("generated", "resubmissions")] == [5, 3 + 3]
    accepted = [json.loads(record.value) for record in held(topics, "accepted")]
    assert sorted(each["customer"] for each in accepted) == ["a", "b", "c"]
    rest = on(topics, "redrive", "--dry-run")
    assert [each["reason"] for each in lines(rest.stdout)] == ["unreadable"]
    assert "@4: left out, as it was never read as a whole submission" in rest.stderr


def test_a_number_that_came_parsed_is_cast_neither_when_published_nor_when_redriven(
    topics, tmp_path
):
    raw = json.dumps(order(customer=1.1))  # the model may have written 1.10
    batch = [{"id": "parsed", "raw": raw, "parsed": True}, {"id": "as-written", "raw": raw}]
    (tmp_path / "batch.jsonl").write_text("\n".join(map(json.dumps, batch)))
    with local_worker(topics, flow_of([write_type(tmp_path, repair={"casts": ["/customer"]})])):
        assert on(topics, "publish", "--submissions", tmp_path / "batch.jsonl").exit_code == 0
        topics.await_verdicts(2)
        assert on(topics, "redrive").stderr.startswith("1 resubmitted")
        await_records(topics, "failed", 2)

    assert [each.id for each in held(topics, "accepted")] == ["as-written"]
    failed = [Outcome.from_json(each.value) for each in held(topics, "failed")]
    assert [(each.id, each.input.parsed) for each in failed] == [("parsed", True)] * 2


@pytest.mark.parametrize("seconds_between_sends", [0, 0.5])
def test_a_run_that_another_overtakes_starts_again_and_sends_nothing_twice(
    topics, seconds_between_sends
):
    count = BATCH + 5
    failed = stage_failures(topics, count)
    record = SimpleNamespace(key=None, headers=[("micropatch-id", b"q0")])
    turns = []

    async def slow_answer(ledger):
        turns.append(fingerprint(failed[0].input) in ledger.taken)
        if not turns[-1]:
            ledger.resubmit(record, failed[0], answered(failed[0], {"/x": 1}, "me"))
            other = await asyncio.to_thread(on, topics, "redrive")
            assert other.stderr.startswith(f"{count} resubmitted")
            send = ledger._send

            async def slow_send(*given):
                return await asyncio.sleep(seconds_between_sends, await send(*given))

            ledger._send = slow_send
            await ledger.commit()

    asyncio.run(in_turn(Cluster(topics.address, topics.prefix), slow_answer))
    assert turns == [False, True]
    assert resubmitted(topics) == sorted(each.id for each in failed)


def test_runs_that_start_at_once_send_each_record_once(topics):
    failed = stage_failures(topics, 20)
    where = ["--broker", topics.address, "--prefix", topics.prefix]
    calls = [["redrive"], ["redrive"], ["answer", "q3", "net_margin", "--by", "me"]]
    runs = [start(*words, *where) for words in calls]
    errors = [run.communicate(timeout=90)[1] for run in runs]
    assert [run.returncode for run in runs[:2]] == [0, 0], errors
    assert runs[2].returncode == 0 or b"already been answered or redriven" in errors[2]
    assert all(len(error.splitlines()) == 1 for error in errors), errors
    assert resubmitted(topics) == sorted(each.id for each in failed)


def test_what_a_crashed_run_left_uncommitted_is_undone_and_sent_again(topics):
    failed = stage_failures(topics, 2)
    topics.create("resubmitted", config={"retention.ms": "-1"})
    topics.create("resubmissions")
    crashed = topics.producer(**{"transactional.id": f"micropatch.{topics.prefix}.resubmit"})
    crashed.init_transactions(30)
    crashed.begin_transaction()
    crashed.produce(topics.full("resubmissions"), b"{}", headers={"micropatch-id": "q0"})
    crashed.produce(topics.full("resubmitted"), b"{}", redriven(failed[0]).resubmission.of)
    assert crashed.flush(30) == 0
    assert on(topics, "redrive").stderr.startswith("2 resubmitted")
    assert resubmitted(topics) == ["q0", "q1"]


def test_records_are_chosen_by_type_and_time_and_a_bad_one_costs_only_itself(topics):
    gate = Gate.load("trip")
    old, new, huge = (gate.repair("?" * size, id=f"q{size}") for size in (1, 2, 9000))
    topics.create("resubmissions", config={"max.message.bytes": "5000"})
    topics.create("failed")
    old.time -= timedelta(hours=2)
    stamped = [{"value": old.to_json(), "timestamp": int(old.time.timestamp() * 1000)}]
    topics.send(stamped + [{"value": v} for v in (b"{", huge.to_json(), new.to_json())], "failed")

    def chosen(*words):
        return [each["id"] for each in lines(on(topics, "redrive", "--dry-run", *words).stdout)]

    assert chosen("--until", "1h", "--type", "trip") == ["q1"]
    assert chosen("--type", "analysis") == []
    result = on(topics, "redrive", "--since", "1h")
    assert (result.exit_code, resubmitted_values(topics)) == (1, [b"??"])
    assert "failed/0@1: not an outcome" in result.stderr
    assert "q9000: left out, as it is too large" in result.stderr


def resubmitted_values(topics):
    return [record.value for record in held(topics, "resubmissions")]


@pytest.mark.parametrize(
    ("id", "error"), [("q9", 'has no failed record with the id "q9"'), ("q0", "would forget")]
)
def test_an_unknown_id_or_a_ledger_that_expires_stops_an_answer(topics, id, error):
    stage_failures(topics, 1)
    topics.create("resubmissions")
    topics.create("resubmitted", config={"retention.ms": "60000"})
    result = on(topics, "answer", id, "net_margin", "--by", "me")
    assert (result.exit_code, resubmitted(topics)) == (2, [])
    assert error in result.stderr


@pytest.mark.parametrize("service", ["hides", "hides_values", "will_not_say", "caps_retention"])
def test_a_service_that_hides_or_refuses_settings_still_takes_a_redrive(
    topics, monkeypatch, service
):
    """The service is staged, on the real broker."""
    stage_failures(topics, 1)
    describe = topic_module.topic_configs

    async def hiding(*given):
        error = errors.PolicyViolationError if service == "will_not_say" else errors.NoError
        return [
            (topic, error, dict.fromkeys(shown) if service == "hides_values" else {})
            for topic, _, shown in await describe(*given)
        ]

    if service == "caps_retention":
        refuse_settings(monkeypatch, lambda key, value: value == "-1")
    else:
        monkeypatch.setattr(topic_module, "topic_configs", hiding)
    assert on(topics, "redrive").stderr.startswith("1 resubmitted")
    assert on(topics, "redrive").stderr.startswith("0 resubmitted, 1 taken up before")
    policy = "compact" if service == "caps_retention" else "delete"
    assert topics.setting("resubmitted", "cleanup.policy") == policy


def test_a_deleted_ledger_is_not_made_again_so_that_nothing_is_sent_twice(topics):
    stage_failures(topics, 1)
    assert on(topics, "redrive").exit_code == 0
    topics.admin.delete_topics([name := topics.full("resubmitted")])[name].result(30)
    wait_until(lambda: not topics.partitions("resubmitted"), "the ledger to go")
    again = on(topics, "redrive")
    assert (again.exit_code, f"{name} has been deleted" in again.stderr) == (2, True)
    assert (resubmitted(topics), topics.partitions("resubmitted")) == (["q0"], [])


def test_a_mistyped_prefix_creates_no_topic(topics):
    result = on(topics, "redrive")
    assert (result.exit_code, topics.partitions("resubmitted")) == (2, [])
    assert "check --prefix" in result.stderr


def test_the_header_is_read_whole_and_a_newer_one_is_a_fault():
    link = Resubmission("sha256:0", "t/0@0", (answer_by("me", [{"op": "add", "value": 1.10}]),))

    def read(value):
        headers = [("micropatch-resubmission", value)]
        record = SimpleNamespace(topic="t", partition=0, offset=1, value=b"{}", headers=headers)
        return to_submission(record, resubmitted=True)

    submission, fault = read(link.to_json())
    assert (submission.resubmission, fault) == (link, None)
    assert (
        "micropatch-resubmission is a resubmission of format version 2" in read(b'{"version":2}')[1]
    )
    assert "is not a resubmission: not JSON" in read(b"\xff")[1]
