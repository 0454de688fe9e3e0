"""`micropatch redrive --file`. The one model here is a scripted server."""

import json
import threading

import pytest

from support.kafka_client import wait_until
from support.kafka_process import environment
from support.model_server import ModelServer
from support.operating import accepted_in, call, lines, repaired, start, submission
from support.types import order, write_type

LOWER = order(status="open")


@pytest.fixture
def failed(tmp_path):
    """Three failures and a success, under a type that has since been given `enums`."""
    given = {"a": LOWER, "b": order(), "c": "prose", "d": LOWER}
    batch = [submission(each, id, finish_reason="stop") for id, each in given.items()]
    file = repaired(tmp_path, *batch, type=write_type(tmp_path))
    write_type(tmp_path, repair={"enums": ["/status"]})
    return file


def redrive(file, *words):
    return call("redrive", "--file", file, "--type", file.with_name("order.yaml"), *words)


def ids(records):
    return [each["id"] for each in records]


def test_after_a_fix_to_the_type_each_record_is_accepted_once(failed):
    original = lines(failed.read_bytes())[0]["input"]
    first = redrive(failed, "--reason", "invalid")
    assert (first.exit_code, ids(lines(first.stdout))) == (0, ["a", "d"])
    again = lines(first.stdout)[0]["input"]
    assert again.pop("resubmission")["source"] == original["source"]
    assert again == original | {"type": "order"}

    second = redrive(failed, "--reason", "invalid")
    assert (second.exit_code, second.stdout) == (0, "")
    assert second.stderr == "0 resubmitted, 2 taken up before, 0 left out\n"
    assert ids(accepted_in(failed)) == ["b", "a", "d"]


def test_an_input_that_was_since_repaired_afresh_is_not_accepted_twice(failed):
    type_file = write_type(failed.parent)
    redrive(failed, "--id", "a")
    write_type(failed.parent, repair={"enums": ["/status"]})
    afresh = call("repair", "--type", type_file, "--submissions", failed.with_name("batch.jsonl"))
    failed.write_bytes(failed.read_bytes() + afresh.stdout_bytes)
    redrive(failed)
    assert ids(accepted_in(failed)).count("a") == 1


def test_a_resubmission_that_fails_again_can_be_redriven_again(failed):
    write_type(failed.parent)
    for _ in range(2):
        result = redrive(failed, "--id", "a")
        assert (result.exit_code, ids(lines(result.stdout))) == (1, ["a"])
    write_type(failed.parent, repair={"enums": ["/status"]})
    assert redrive(failed, "--id", "a").exit_code == 0
    assert redrive(failed, "--id", "a").stdout == ""
    assert ids(accepted_in(failed)) == ["b", "a"]


def test_a_dry_run_lists_what_would_go_and_changes_nothing(failed):
    redrive(failed, "--id", "d")
    before = failed.read_bytes()
    result = redrive(failed, "--dry-run")
    assert [(each["id"], each["reason"]) for each in lines(result.stdout)] == [
        ("a", "invalid"),
        ("c", "unreadable"),
    ]
    assert result.stderr == "2 would be resubmitted, 1 taken up before, 0 left out\n"
    assert failed.read_bytes() == before


def test_only_records_of_a_loaded_type_are_chosen(failed):
    assert call("redrive", "--file", failed, "--type", "trip", "--dry-run").stdout == ""


def test_a_repeated_line_goes_once_but_two_inputs_with_one_id_both_go(tmp_path):
    twice = [submission(LOWER), submission(LOWER | {"note": "other"})]
    file = repaired(tmp_path, *twice, type=write_type(tmp_path))
    file.write_bytes(file.read_bytes() * 2)
    write_type(tmp_path, repair={"enums": ["/status"]})
    redrive(file)
    assert [each["contract"] for each in accepted_in(file)] == [order(), order(note="other")]


def test_an_input_that_a_later_repair_accepted_is_not_sent_again(failed):
    type_file, batch = failed.with_name("order.yaml"), failed.with_name("batch.jsonl")
    later = call("repair", "--type", type_file, "--submissions", batch).stdout_bytes
    failed.write_bytes(failed.read_bytes() + later)
    assert redrive(failed, "--reason", "invalid").stdout == ""


def test_a_line_torn_by_a_crash_is_reported_and_its_record_goes_again(failed):
    redrive(failed, "--id", "a")
    whole = failed.read_bytes()
    failed.write_bytes(whole[: whole.rindex(b'"input"')])
    result = redrive(failed, "--id", "a")
    assert "outcomes.jsonl:5: not an outcome" in result.stderr
    assert result.exit_code == 1
    assert json.loads(failed.read_bytes().splitlines()[5])["contract"] == order()
    assert redrive(failed, "--id", "a").stdout == ""


def test_a_damaged_line_that_still_names_its_record_holds_it_back(failed):
    redrive(failed, "--id", "a")
    *before, last = failed.read_bytes().splitlines(keepends=True)
    failed.write_bytes(b"".join(before) + last[1:])
    assert redrive(failed, "--id", "a").stdout == ""


def test_a_newer_format_stops_the_run_since_it_may_hold_a_resubmission(failed):
    failed.write_bytes(before := failed.read_bytes() + b'{"version": 2}\n')
    result = redrive(failed)
    assert (result.exit_code, failed.read_bytes()) == (2, before)
    assert "outcomes.jsonl:5: an outcome of format version 2" in result.stderr


def test_what_is_not_the_producers_whole_input_is_left_out(tmp_path):
    type_file = write_type(tmp_path, repair={"micro_patch": {"allow": ["/note"]}})
    file = repaired(tmp_path, order(id="unwrapped"), type=type_file)
    (tmp_path / "order.json").write_text(json.dumps(order()))
    patch = json.dumps([{"op": "remove", "path": "/customer"}])
    refused = call("apply", "--type", type_file, tmp_path / "order.json", "-", input=patch)
    file.write_bytes(file.read_bytes() + refused.stdout_bytes)
    result = redrive(file)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "unwrapped: left out, as it was never read as a whole submission" in result.stderr
    assert "order.json: left out, as it came with a patch" in result.stderr


def test_a_run_killed_half_way_is_finished_by_the_one_that_waited(tmp_path):
    type_file = write_type(
        tmp_path, repair={"enums": ["/status"], "micro_patch": {"allow": ["/note"]}}
    )
    given = {"quick": LOWER, "slow": order(note=7)}
    (tmp_path / "old").mkdir()
    batch = [submission(each, id) for id, each in given.items()]
    file = repaired(tmp_path, *batch, type=write_type(tmp_path / "old"))
    released = threading.Event()

    with ModelServer(lambda _: released.wait(60) and '{"note": "7"}') as server:
        words = ["redrive", "--file", file, "--type", type_file, "--patch-model", "openai:scripted"]
        first = start(*words, env=environment(server.environ()))
        try:
            wait_until(lambda: server.calls, "the first run's call")
            second = start(*words, env=environment(server.environ()))
            assert b"waiting for a lock" in second.stderr.readline()
        finally:
            first.kill()
            released.set()
        assert ids(lines(first.communicate()[0])) == ["quick"]
        assert ids(lines(second.communicate(timeout=60)[0])) == ["slow"]
    assert ids(accepted_in(file)) == ["quick", "slow"]


def test_printing_into_the_file_itself_is_refused(failed):
    before = failed.read_bytes()
    with failed.open("ab") as same:
        run = start("redrive", "--file", failed, "--type", "trip", stdout=same)
        assert b"do not redirect into" in run.communicate(timeout=60)[1]
    assert failed.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--since", "yesterday"], "expected a time such as"),
        (["--reason", "outage"], "'model_unavailable'"),
    ],
)
def test_a_wrong_call_says_why(failed, words, error):
    result = redrive(failed, *words)
    assert result.exit_code == 2
    assert error in result.stderr


def test_records_are_chosen_by_when_they_failed(failed):
    old, *rest = lines(failed.read_bytes())
    rows = [old | {"time": "2020-01-02T03:04:05Z"}, *rest]
    failed.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert ids(lines(redrive(failed, "--dry-run", "--since", "1h").stdout)) == ["c", "d"]
    assert ids(lines(redrive(failed, "--dry-run", "--until", "1h").stdout)) == ["a"]
