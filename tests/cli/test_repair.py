import codecs
import json
import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner

from micropatch.cli.main import main
from micropatch.schemas.submission import MAX_BYTES
from support import operating
from support.types import order, write_type

GOOD = json.dumps(order())
FIXABLE = json.dumps(order(status="open"))
BAD = json.dumps(order(status="?"))


@pytest.fixture
def micropatch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = {"framing": True, "enums": ["/status"], "micro_patch": {"allow": ["/note"]}}
    write_type(tmp_path, repair=policy)

    def call(line, files=None, **settings):
        for name, content in (files or {}).items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, line, catch_exceptions=False, **settings)

    return call


def outcomes(result):
    return [json.loads(line) for line in result.stdout_bytes.splitlines()]


def test_each_file_is_one_output_and_each_outcome_one_line(micropatch):
    files = {"a.txt": json.dumps(order(), indent=2), "b.txt": f"```json\n{FIXABLE}\n```"}
    result = micropatch("repair --type order.yaml a.txt b.txt -", files, input=GOOD)
    assert result.exit_code == 0
    assert [(o["id"], o["tier"], o["contract"]) for o in outcomes(result)] == [
        ("a.txt", "none", order()),
        ("b.txt", "deterministic", order()),
        ("stdin", "none", order()),
    ]


def test_one_bad_line_costs_that_line_alone(micropatch):
    lines = [GOOD.encode(), b"\xff\xfe", b"x" * (MAX_BYTES + 100), BAD.encode(), GOOD.encode()]
    result = micropatch("repair --type order.yaml in.jsonl", {"in.jsonl": b"\n".join(lines)})
    assert result.exit_code == 1
    assert [(o["id"], o["reason"]) for o in outcomes(result)] == [
        ("in.jsonl:1", None),
        ("in.jsonl:2", "bad_input"),
        ("in.jsonl:3", "too_large"),
        ("in.jsonl:4", "invalid"),
        ("in.jsonl:5", None),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", codecs.BOM_UTF8 + f"{GOOD}\n{FIXABLE}\n".encode()),
        ("in.jsonl", f"{GOOD}\r\n{FIXABLE}\r\n"),
        ("in.jsonl", f"\n{GOOD}\n \n\n{FIXABLE}"),
        ("IN.JSONL", f"{GOOD}\n{FIXABLE}\n"),
    ],
)
def test_files_as_people_save_them(micropatch, name, content):
    result = micropatch(f"repair --type order.yaml {name}", {name: content})
    assert [(o["tier"], o["contract"]) for o in outcomes(result)] == [
        ("none", order()),
        ("deterministic", order()),
    ]


def test_a_utf16_file_is_named_as_such(micropatch):
    files = {"in.jsonl": f"{GOOD}\n{GOOD}\n".encode("utf-16")}
    for flag in ("--lines", "--submissions"):
        result = micropatch(f"repair --type order.yaml {flag} in.jsonl", files)
        assert all("UTF-8" in outcome["detail"] for outcome in outcomes(result))


def test_submissions(micropatch):
    lines = [
        {"id": "a", "type": "order", "raw": FIXABLE, "context": {"agent": "x"}},
        {"id": 7, "type": "trip", "raw": GOOD},
        {"raw": GOOD},
        {"id": "d", "raw": order()},
        {"id": "e", "raw": GOOD, "context": []},
        {"text": GOOD},
    ]
    text = "".join(json.dumps(line) + "\n" for line in lines) + "{oops"
    call = """repair --type order.yaml --type trip --context '{"team": 1}' --submissions s"""
    found = outcomes(micropatch(call, {"s": text}))
    assert [(o["id"], o["reason"]) for o in found] == [
        ("a", None),
        ("7", "invalid"),
        ("s:3", "unknown_type"),
        ("d", "bad_input"),
        ("e", "bad_input"),
        ("s:6", "bad_input"),
        ("s:7", "bad_input"),
    ]
    assert found[0]["input"]["context"] == {"team": 1, "agent": "x"}
    assert found[-1]["input"]["raw"] == "{oops"


def test_a_failed_outcomes_input_can_be_submitted_again(micropatch):
    (first,) = outcomes(micropatch("repair --type order.yaml in", {"in": b"\xff"}))
    call = "repair --type order.yaml --submissions again"
    (second,) = outcomes(micropatch(call, {"again": json.dumps(first["input"])}))
    assert second["input"]["raw_base64"] == first["input"]["raw_base64"]


def test_options_come_from_the_environment_and_events_go_to_a_file(micropatch, tmp_path):
    env = {"MICROPATCH_TYPE": "order.yaml", "MICROPATCH_EVENTS": "events.jsonl"}
    assert micropatch("repair -", input=FIXABLE, env=env).exit_code == 0
    events = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    assert [e["event"] for e in events] == ["schema_violation", "output_validated", "verdict"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("repair --type order.yaml missing.txt", "missing.txt"),
        ("repair --type nowhere.yaml -", "nowhere.yaml"),
        ("repair --type order.yaml --type trip -", "--submissions"),
        ("repair --type order.yaml --context [] -", "JSON object"),
        ("repair --type order.yaml --patch-model gpt -", "openai:"),
        ("repair --type order.yaml --patch-price 1 -", "two prices"),
        ("apply --type order.yaml order.schema.json -", "JSON Patch"),
    ],
)
def test_a_wrong_call_exits_with_2(micropatch, line, said):
    result = micropatch(line, input=GOOD[:-1])
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_apply(micropatch):
    def apply(path):
        patch = codecs.BOM_UTF8 + json.dumps([{"op": "add", "path": path, "value": "x"}]).encode()
        result = micropatch("apply --type order.yaml c p", {"c": GOOD, "p": patch})
        return result.exit_code, outcomes(result)[0]["contract"]

    assert apply("/note") == (0, order(note="x"))
    assert apply("/customer") == (1, None)


def test_on_a_terminal_results_are_words_and_contract_text_is_inert(micropatch, tmp_path):
    (tmp_path / "in").write_text(json.dumps(order(lines=[{"\x1b]0;x\x07\x9b": 1}])))
    ours, theirs = pty.openpty()
    code = "from micropatch.cli.main import main; main()"
    call = [sys.executable, "-c", code, "repair", "--type", "order.yaml", "in"]
    assert subprocess.run(call, stdout=theirs, check=False).returncode == 1
    shown = os.read(ours, 65536).decode()
    assert "failed closed" in shown
    assert "\\u001b]0;x\\u0007\\u009b" in shown
    assert not {"\x07", "\x9b"} & set(shown)


def test_the_demo_shows_each_tier_and_names_its_models(micropatch):
    result = micropatch("demo --json")
    assert result.exit_code == 0
    assert [(o["tier"], o["reason"]) for o in outcomes(result)] == [
        ("none", None),
        ("deterministic", None),
        ("micro_patch", None),
        ("reconsideration", None),
        ("reconsideration", None),
        ("none", "needs_clarification"),
        ("none", "unreadable"),
        ("none", "needs_clarification"),
    ]
    assert outcomes(result)[-1]["issues"][0]["candidates"] == [200, 20]
    assert "recorded" in result.stderr
    assert "scripted" in result.stderr


@pytest.mark.parametrize("more", [{"id": 1.5}, {"raw_base64": "e30="}])
def test_a_submission_with_two_readings_is_refused(more):
    line = json.dumps({"raw": "{}", **more})
    (outcome,) = outcomes(
        operating.call("repair", "--type", "trip", "--submissions", "-", input=line)
    )
    assert (outcome["reason"], next(iter(more)) in outcome["detail"]) == ("bad_input", True)


@pytest.mark.parametrize("piped", [False, True])
def test_outcomes_are_not_added_to_the_input(tmp_path, piped):
    (path := tmp_path / "replies.jsonl").write_text("{}\n")
    command = ("repair", "--type", "trip", "--lines", "-" if piped else path)
    with (
        path.open("rb") as source,
        path.open("ab") as same,
        operating.start(*command, stdin=source, stdout=same) as run,
    ):
        try:
            assert b"do not redirect" in run.communicate(timeout=20)[1]
        finally:
            run.kill()
    assert path.read_text() == "{}\n"
