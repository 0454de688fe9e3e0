"""`micropatch tail` on the real broker."""

import json
from datetime import UTC, datetime

import pytest

from micropatch.demo import CONTEXT, METRIC, ROUTE, analysis
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import Topics, wait_until
from support.operating import AMBIGUOUS, call, lines, on_a_terminal, start

HOSTILE = "\x1b]0;x\x07\x9b"
HOSTILE_ID = f"{HOSTILE}; echo"


def record(id, contract, type="analysis"):
    headers = {
        "micropatch-id": id,
        "micropatch-type": type,
        "micropatch-context": json.dumps(CONTEXT),
    }
    return {"value": json.dumps(contract, indent=1), "headers": headers}


@pytest.fixture(scope="module")
def filled(broker):
    """Topics that a worker has filled, and a time between the first records and the last two."""
    topics = Topics(broker.address)
    early = {"fine": analysis(), "alias": analysis({METRIC: "sales"}), "ambiguous": AMBIGUOUS}
    with local_worker(topics, flow_of(["analysis", "trip"])) as worker:
        topics.send([*(record(*each) for each in early.items()), record("trip", {}, "nothing")])
        worker.await_verdicts(4)
        between = datetime.now(UTC).isoformat()
        late = {"route": analysis({ROUTE: "LOOKUP"}), HOSTILE_ID: analysis({METRIC: HOSTILE})}
        topics.send(record(*each) for each in late.items())
        worker.await_verdicts(6)
    return ["--broker", topics.address, "--prefix", topics.prefix], between


def tail(filled, *words):
    result = call("tail", *words, "--no-follow", *filled[0])
    assert (result.exit_code, result.stderr) == (0, "")
    return lines(result.stdout_bytes)


def ids(records):
    return {each["id"] for each in records}


def test_an_escalation_in_a_pipe_has_the_path_the_value_and_the_question(filled):
    (shown,) = tail(filled, "escalation", "--id", "ambiguous")
    (issue,) = shown.pop("issues")
    assert (issue["path"], issue["found"]) == (METRIC, {METRIC: "margin"})
    assert issue["question"] == 'Which one is meant by "margin"?'
    assert issue["candidates"] == ["gross_margin", "net_margin"]
    assert list(shown) == ["version", "id", "type", "source", "reason", "why"]
    assert "names 2 known identities" in shown["why"]


def test_filters_choose_by_reason_type_id_and_time(filled):
    asking = {"ambiguous", HOSTILE_ID}
    assert ids(tail(filled, "escalation", "--reason", "needs_clarification")) == asking
    assert ids(tail(filled, "escalation", "--reason", "invalid")) == {"route"}
    assert ids(tail(filled, "failed", "--type", "nothing")) == {"trip"}
    assert ids(tail(filled, "failed", "--since", filled[1])) == {"route", HOSTILE_ID}
    assert ids(tail(filled, "metrics", "--reason", "no_model")) == {"route"}
    assert ids(tail(filled, "receipts", "--type", "analysis")) == {"alias"}
    assert tail(filled, "accepted", "--id", "fine") == [analysis()]


def test_the_count_is_of_records_that_match(filled):
    assert ids(tail(filled, "failed", "--id", "route", "--count", 1)) == {"route"}
    assert len(tail(filled, "failed", "--count", 2)) == 2


@pytest.mark.parametrize("words", [["escalation"], ["failed"], ["escalation", "--json"]])
def test_contract_text_cannot_control_a_terminal(filled, words):
    shown = on_a_terminal("tail", *words, "--no-follow", "--id", HOSTILE_ID, *filled[0])
    assert "\\u001b]0;x\\u0007\\u009b" in shown
    assert not {"\x07", "\x9b"} & set(shown)
    assert "--json" in words or "; echo' VALUE" in shown


def test_it_follows_from_the_end_past_bad_records_and_joins_no_group(topics):
    topics.create("accepted")
    topics.send([{"value": '"old"'}], "accepted")
    groups = {g.group_id for g in topics.admin.list_consumer_groups().result(30).valid}
    run = start(
        "tail", "accepted", "--count", 2, "--broker", topics.address, "--prefix", topics.prefix
    )

    def sent_until_seen():
        topics.send([{"value": '"new"'}, {"value": "{"}], "accepted")
        return run.poll() is not None

    try:
        wait_until(sent_until_seen, "tail to stop")
    finally:
        run.kill()
    printed, errors = run.communicate()
    assert (run.returncode, lines(printed)) == (0, ["new", "new"])
    assert b"the contract is not JSON" in errors
    assert {g.group_id for g in topics.admin.list_consumer_groups().result(30).valid} <= groups


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["accepted", "--reason", "invalid"], "drop --reason"),
        (["failed", "--since", "2h", "--from-beginning"], "not both"),
        (["failed", "--since", "999999d"], "expected a time"),
        (["failed", "--no-follow"], "does not exist"),
    ],
)
def test_a_wrong_call_says_why(topics, words, error):
    result = call("tail", *words, "--broker", topics.address, "--prefix", topics.prefix)
    assert result.exit_code == 2
    assert error in result.stderr
