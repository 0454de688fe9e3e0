"""Where a recorded outcome has a model's repair, that model was scripted."""

import json

import pytest

from micropatch.cli import stdio
from micropatch.outcomes.diff import traffic_diff
from support.operating import call, repaired, submission
from support.types import gate, order, replying, write_type

COUNTS = ("newly_accepted", "newly_failed", "changed", "needs_model", "same")
OLD = {"enums": ["/status"], "defaults": {"/currency": "EUR"}}
NEW = {
    "aliases": {"/status": {"wip": "IN_PROGRESS"}},
    "defaults": {"/currency": "USD"},
    "micro_patch": {"allow": ["/lines/*/qty"]},
}
TRAFFIC = {
    "valid": order(),
    "hopeless": order(customer=1),
    "wip1": order(status="wip"),
    "wip2": order(status="WIP"),
    "lower": order(status="open"),
    "bare": {key: value for key, value in order().items() if key != "currency"},
    "none": order(lines=[{"sku": "A", "qty": 0, "unit": "kg"}]),
}
EXPECTED = {"newly_accepted": 2, "newly_failed": 1, "changed": 1, "needs_model": 1, "same": 2}


def version(folder, name, **keys):
    (folder / name).mkdir()
    return write_type(folder / name, **keys)


@pytest.fixture
def pair(tmp_path):
    return version(tmp_path, "old", repair=OLD), version(tmp_path, "new", repair=NEW)


@pytest.fixture
def outcomes(tmp_path, pair):
    return repaired(tmp_path, *(submission(c, id) for id, c in TRAFFIC.items()), type=pair[0])


def diff(*words, **settings):
    result = call("diff", *words, "--json", **settings)
    return result, json.loads(result.stdout)


def counts(figures):
    return {key: figures[key] for key in COUNTS if figures[key]}


def ids(figures):
    return {g["change"]: [e["id"] for e in g["examples"]] for g in figures["groups"]}


@pytest.mark.parametrize("file", ["outcomes.jsonl", "batch.jsonl"])
def test_outcomes_and_submissions_tell_the_same(pair, outcomes, file):
    result, figures = diff(*pair, outcomes.with_name(file))
    assert (result.exit_code, result.stderr, counts(figures)) == (1, "", EXPECTED)
    assert ids(figures) == {
        "newly_failed": ["lower"],
        "changed": ["bare"],
        "newly_accepted": ["wip1", "wip2"],
        "needs_model": ["none"],
    }
    assert figures["groups"][1]["examples"][0]["detail"] == '/currency: "EUR" -> "USD"'


def test_only_a_widening_a_new_failure_or_a_changed_contract_holds_it(tmp_path, pair, outcomes):
    old = pair[0]
    narrower = version(tmp_path, "narrower", repair={"defaults": OLD["defaults"]})
    assert call("diff", old, old, outcomes).exit_code == 0
    assert call("diff", old, narrower).exit_code == 0
    assert call("diff", old, narrower, outcomes).exit_code == 1
    assert call("diff", narrower, old).exit_code == 1
    assert call("diff", old, tmp_path / "missing.yaml").exit_code == 2


def test_a_type_that_is_left_alone_in_its_folder_takes_unnamed_inputs_too(tmp_path):
    for count in (1, 2, 3):
        (tmp_path / str(count)).mkdir()
        for name in "abc"[:count]:
            write_type(tmp_path / str(count), name=name)
    assert call("diff", tmp_path / "3", tmp_path / "2").exit_code == 0
    result, figures = diff(tmp_path / "2", tmp_path / "1")
    assert result.exit_code == 1
    assert "the inputs that name none" in figures["wider"][0]["change"]


def test_changed_code_is_named_and_the_traffic_shows_what_it_does(tmp_path):
    old, new = (
        version(
            tmp_path,
            name,
            code=f"def to(v): return {to!r}",
            repair={"convert": {"/status": "checks:to"}},
        )
        for name, to in (("old", "OPEN"), ("new", "DONE"))
    )
    result, figures = diff(old, new, "-", "--lines", input=json.dumps(order(status="?")))
    assert (result.exit_code, counts(figures)) == (1, {"changed": 1})
    assert [each["change"] for each in figures["wider"]] == ["checks:to changed"]


def test_traffic_that_is_newly_accepted_never_passes(tmp_path):
    """The rule builds the name of its file as it runs, so the two versions look the same."""
    code = """
from pathlib import Path

def check(order):
    if order["customer"] in Path(__file__).with_suffix(".txt").read_text():
        yield Issue("barred", "/customer", "barred")
"""
    old, new = (version(tmp_path, v, code=code, rules=["checks:check"]) for v in ("old", "new"))
    old.with_name("checks.txt").write_text("c1")
    new.with_name("checks.txt").write_text("c2")
    result = call("diff", old, new, "-", "--lines", input=json.dumps(order()))
    assert result.exit_code == 1
    assert result.stdout.endswith("Needs review: inputs are newly accepted.\n")
    assert "Authority is the same" not in result.stdout


def test_what_a_model_made_of_an_input_is_what_code_is_held_to(tmp_path):
    policy = {"reconsider": {"allow": ["/status"], "guards": []}}
    answers = replying(order(status="DONE"), order(status="OPEN"), order(status="OPEN"))
    orders = gate(tmp_path, repair=policy, primary_model=answers)
    past = [orders.repair(json.dumps(order(status=s)), id=s) for s in ("shut", "Shut", "new")]
    new = version(tmp_path, "new", repair=policy | {"aliases": {"/status": {"shut": "DONE"}}})
    lines = b"\n".join(each.to_json() for each in past)
    _, figures = diff(tmp_path / "order.yaml", new, "-", input=lines)
    assert counts(figures) == {"same": 1, "changed": 1, "needs_model": 1}
    assert (ids(figures)["changed"], figures["model_spared"]) == (["Shut"], 2)


def test_an_answer_is_not_a_second_input(pair, outcomes):
    answer = call("answer", "wip1", "DONE", "--file", outcomes, "--type", pair[0])
    assert answer.exit_code == 0, answer.output
    _, figures = diff(*pair, outcomes)
    assert (counts(figures), figures["skipped"]) == (EXPECTED, {"resubmitted": 1})


def test_a_damaged_or_newer_line_is_named_and_the_rest_is_compared(pair, outcomes):
    whole = outcomes.read_bytes()
    first = whole.splitlines()[0]
    newer = first.replace(b'"version":1', b'"version":2', 1)
    bad = b"\r\n".join([first[:50], newer, json.dumps(order()).encode(), b'{"raw": 1}', b""])
    outcomes.write_bytes(b"\xef\xbb\xbf" + bad + whole)
    result, figures = diff(pair[0], pair[0], outcomes)
    assert (result.exit_code, figures["damaged"], figures["same"]) == (1, 4, 7)
    said = result.stderr.splitlines()
    assert all(line.startswith(f"{outcomes}:{n}: ") for n, line in enumerate(said, 1))
    assert "version" in said[1] and "--lines" in said[2]


def test_records_of_which_none_can_be_compared_are_no_pass(tmp_path, pair, outcomes):
    other = write_type(tmp_path, name="other")
    result, figures = diff(other, other, outcomes)
    assert (result.exit_code, figures["skipped"]) == (1, {"unknown_type": 7})


def test_events_are_opened_as_the_worker_opens_them(pair):
    events = [{"text": json.dumps(contract)} for contract in TRAFFIC.values()] + [{"ping": 1}]
    lines = "\n".join(map(json.dumps, events))
    result, figures = diff(*pair, "-", "--lines", "--contract-at", "/text", input=lines)
    assert (counts(figures), figures["skipped"]) == (EXPECTED, {"no_input": 1})
    assert "stdin:8: the event has nothing at /text" in result.stderr


def test_a_span_of_outcomes(pair, outcomes):
    assert diff(*pair, outcomes, "--since", "1h")[1]["inputs"] == 7
    assert diff(*pair, outcomes, "--until", "1h")[1]["inputs"] == 0
    assert call("diff", *pair, outcomes.with_name("batch.jsonl"), "--since", "1h").exit_code == 2


def test_contract_text_stays_text(pair):
    line = json.dumps(submission(order(status="wip"), "\x1b[2J\nNo authority widens."))
    shown = call("diff", *pair, "-", input=line).stdout
    assert "\x1b" not in shown and "\nNo authority" not in shown
    assert shown.endswith("Needs review: authority widens.\n")


def test_groups_stop_growing_and_counts_stay_true(pair, outcomes, monkeypatch):
    monkeypatch.setattr(traffic_diff, "MAX_GROUPS", 1)
    _, figures = diff(*pair, outcomes, "--examples", 1)
    assert counts(figures) == EXPECTED
    assert [g["cause"] for g in figures["groups"]].count("(other)") == 3
    assert {len(g["examples"]) for g in figures["groups"]} == {1}


def test_a_utf16_file_is_named_once(pair, outcomes):
    outcomes.write_text(outcomes.read_text("utf-8"), "utf-16")
    result = call("diff", *pair, outcomes)
    assert (result.exit_code, result.stderr.count("UTF-")) == (2, 3)
    assert "it is UTF-16" in result.stderr


def test_progress_goes_to_stderr(pair, outcomes, monkeypatch):
    monkeypatch.setattr(stdio, "LOG_SECONDS", 0)
    monkeypatch.setattr(stdio, "TERMINAL_SECONDS", 0)
    assert diff(*pair, outcomes)[0].stderr.endswith("7 records read (100%)\n")


def test_a_span_of_the_input_topic(pair, topics):
    def event(id, contract, day):
        value = json.dumps({"data": contract})
        return {"value": value, "headers": {"micropatch-id": id}, "timestamp": day * 86_400_000}

    topics.create("raw", 2, {"retention.ms": "-1"})
    outside = [event("early", TRAFFIC["lower"], 1), event("late", TRAFFIC["lower"], 9)]
    inside = [event(id, contract, 5) for id, contract in TRAFFIC.items()]
    poison = {"value": b"\xff", "timestamp": 5 * 86_400_000}
    topics.send([outside[0], *inside, poison, outside[1]], "raw")
    where = ["--broker", topics.address, "--topic", f"generated={topics.full('raw')}"]
    span = ["--since", "1970-01-04", "--until", "1970-01-08"]
    _, figures = diff(*pair, *where, *span, "--contract-at", "/data")
    assert (counts(figures), figures["skipped"]) == (EXPECTED, {"no_input": 1})
    assert ids(figures)["newly_failed"] == ["lower"]
