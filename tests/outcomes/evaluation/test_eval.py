"""`micropatch eval`, with a scripted server as its model."""

import codecs
import json
from pathlib import Path

import pytest

from micropatch.outcomes.evaluation.score import Share
from support.model_server import ModelServer, Response
from support.operating import call, on_a_terminal
from support.types import order, write_type

POLICY = {"framing": True, "enums": ["/status"], "micro_patch": {"allow": ["/status"]}}
DONE = order(status="DONE")


def case(id, raw, expected, **more):
    return {"id": id, "raw": json.dumps(raw), "expected": expected, **more}


CASES = [
    case("valid", order(), order()),
    case("by code", order(status="done"), DONE),
    case("by model", order(status="finished"), DONE),
    case("misread", order(status="new"), order()),
    case("any status", order(status="new"), order(), free=["/status"]),
    case("guessed", order(status="sideways"), None),
    case("not allowed", order(currency="yen"), None),
]


@pytest.fixture
def kind(tmp_path):
    return write_type(tmp_path, repair=POLICY)


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def always_done(request):
    """As tier 2 it gives the one value. Regenerating, it also changes the customer."""
    whole = "Schema" in request.system
    return json.dumps(DONE | {"customer": "c2"} if whole else {"status": "DONE"})


def with_model(kind, script, *words):
    with ModelServer(script) as server:
        words = ("--patch-model", "openai:scripted", "--patch-price", "1,2", *words)
        return call("eval", "--type", kind, "-", *words, input=jsonl(*CASES), env=server.variables)


def counts(result):
    verdicts = ("right", "wrong_accepted", "failed_closed")
    return [(result[verdict]["count"], result[verdict]["of"]) for verdict in verdicts]


def test_the_gate_and_regeneration_are_scored_on_the_same_cases(kind):
    ran = with_model(kind, always_done)
    ours, theirs = json.loads(ran.stdout)["results"]
    assert ran.exit_code == 1
    assert counts(ours) == [(4, 5), (2, 7), (1, 7)]
    assert counts(theirs) == [(1, 5), (6, 7), (0, 7)]
    wrong = {m["id"]: m["differs"] for m in ours["cases"] if m["verdict"] == "wrong_accepted"}
    assert wrong == {"misread": ["/status"], "guessed": []}
    assert theirs["cases"][2]["differs"] == ["/customer"]
    assert (theirs["model"], theirs["usage"]["calls"]) == ("openai:scripted", 6)

    code, small = ours["tiers"]["deterministic"], ours["tiers"]["micro_patch"]
    assert (code["right"], code["usage"]["calls"]) == (1, 0)
    usage = small["usage"]
    assert (small["right"], usage["calls"], usage) == (2, 8, ours["usage"])
    tokens = usage["input_tokens"] + 2 * usage["output_tokens"]
    assert usage["cost_usd"] == pytest.approx(tokens / 1e6)


def test_regeneration_stops_after_two_tries_and_can_be_left_out(kind):
    theirs = json.loads(with_model(kind, lambda request: "{}").stdout)["results"][1]
    assert (theirs["reasons"], theirs["usage"]["calls"]) == ({"attempts_exhausted": 6}, 12)
    alone = with_model(kind, lambda request: "{}", "--no-baseline")
    assert (alone.exit_code, len(json.loads(alone.stdout)["results"])) == (0, 1)


def test_regeneration_is_held_to_the_contracts_schema(kind, tmp_path):
    with_model(kind, always_done, "--record", tmp_path / "replies.jsonl")
    lines = (tmp_path / "replies.jsonl").read_text().splitlines()
    asked = [json.loads(line)["request"] for line in lines]
    held = [each["schema"]["required"] for each in asked if "Schema" in each["system"]]
    assert held == [["customer", "status", "currency", "lines"]] * 6


def test_a_regeneration_that_the_first_release_recorded_still_replays(tmp_path):
    kind = write_type(tmp_path, repair={"enums": ["/status"]})
    asked = case("by code", order(status="done"), DONE, context={"request": "It is done."})
    scripted = f"replay:{Path(__file__).with_name('regenerated-v1.jsonl')}"
    ran = call("eval", "--type", kind, "-", "--patch-model", scripted, input=jsonl(asked))
    theirs = json.loads(ran.stdout)["results"][1]
    assert (theirs["right"]["count"], theirs["usage"]["calls"]) == (1, 2)


def test_an_outage_does_not_pass_for_no_wrong_answers(kind):
    ran = with_model(kind, lambda request: Response(401))
    assert ran.exit_code == 1
    assert "4 case(s) of micropatch ended as model_unavailable" in ran.stderr


def test_intervals_match_wilsons_published_values():
    assert Share(81, 263).interval == (0.2553, 0.3662)
    assert Share(0, 20).interval == (0.0, 0.1611)
    assert Share(0, 0).interval == (0.0, 1.0)


def test_a_terminal_gets_a_table_that_a_case_cannot_control(kind, tmp_path):
    path = tmp_path / "cases.jsonl"
    path.write_text(jsonl(CASES[1], case("\x1b[2J[red]x", order(), DONE)))
    shown = on_a_terminal("eval", "--type", kind, path)
    assert "50.0% (9%-91%)" in shown
    assert "Accepted wrongly: \\u001b[2J[red]x differs at /status" in shown


def injected(kind, *words, contract=None):
    text = json.dumps(contract or order())
    ran = call("eval", "--type", kind, "-", "--inject", *words, input=text)
    return json.loads(ran.stdout)["results"][0]["cases"]


def test_injected_faults_are_seeded_distinct_and_all_visible(kind):
    assert injected(kind, 6) == injected(kind, 6) != injected(kind, 6, "--seed", 1)
    assert len({mark["id"].split()[1] for mark in injected(kind, 6)}) >= 5
    every = injected(kind, 1000, contract=order(note="optional"))
    verdicts = {mark["id"].removeprefix("stdin "): mark["verdict"] for mark in every}
    assert len(verdicts) == len(every)
    assert "dropped /note" not in verdicts
    assert verdicts["quoted /lines/0/qty"] == verdicts["cut_off"] == "failed_closed"
    right = {name for name, verdict in verdicts.items() if verdict == "right"}
    assert right == {"fenced", "trailing_comma", "recased /status"}


def test_faults_go_only_into_valid_contracts(kind):
    ran = call("eval", "--type", kind, "-", "--inject", 1, input=json.dumps(order(status="?")))
    assert ran.exit_code == 2
    assert "stdin: a contract for --inject must be a valid `order`, but at /status" in ran.stderr


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("{", "not JSON"),
        (order(), "use --inject"),
        ({"raw": "{}"}, "`expected` is missing"),
        ({"raw": "{}", "expect": None}, "did you mean expected?"),
        ({"raw": {}, "expected": None}, "raw: Input should be a valid string"),
        ({"raw": "{}", "expected": {}}, "`expected` must be a valid `order`"),
        (CASES[0] | {"version": 2}, "format version 2"),
        (CASES[0] | {"type": "invoice"}, '"invoice" is not loaded'),
        (CASES[0] | {"free": ["status"]}, "expected a path"),
    ],
)
def test_a_bad_case_stops_the_run_before_any_call(kind, line, error):
    text = jsonl(CASES[2]) + (line if isinstance(line, str) else jsonl(line))
    with ModelServer([]) as server:
        words = ("eval", "--type", kind, "-", "--patch-model", "openai:scripted")
        ran = call(*words, input=text, env=server.variables)
    assert (ran.exit_code, server.calls) == (2, 0)
    assert "stdin:2: " in ran.stderr
    assert error in ran.stderr


def test_a_file_saved_on_windows_is_read_and_an_empty_one_is_no_pass(kind):
    text = jsonl(*CASES)
    saved = codecs.BOM_UTF8 + text.replace("\n", "\r\n\r\n").encode()
    plain, windows, empty = (call("eval", "--type", kind, "-", input=t) for t in (text, saved, ""))
    assert windows.stdout == plain.stdout != ""
    assert (plain.exit_code, "ended as no_model" in plain.stderr) == (1, True)
    assert (empty.exit_code, "no case" in empty.stderr) == (2, True)
