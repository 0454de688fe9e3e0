"""A marker in private fields is found nowhere but in the contracts. Every model is scripted.

Each test also runs on the same type with nothing private, where it must find the marker everywhere.
"""

import html
import json
import logging
import os
import re
import stat
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import _NamedTextIOWrapper

from micropatch import FailedClosed, Gate, ScriptedModel, open_model
from micropatch.streams.models.recording import Recorder
from support import private
from support.browser import serving
from support.kafka_process import SCRIPTED_MODELS, WorkerProcess
from support.model_server import ModelServer
from support.operating import call, lines, start
from support.private import DIGITS, leaks, submissions, without_contracts, write_type

BOTH = pytest.mark.parametrize("is_private", [True, False], ids=["private", "control"])
NEW_SSN = f"{DIGITS[:6]}-{DIGITS[6:]}0"


@pytest.fixture
def shown(monkeypatch):
    """What a command prints for a person, and into a pipe if that is a listing too."""

    def shown(*words, piped=False):
        with monkeypatch.context() as patch:
            patch.setattr(_NamedTextIOWrapper, "isatty", lambda stream: stream is sys.stdout)
            result = call(*words)
        assert result.exit_code in (0, 1) and result.output, result.output
        return result.output + (call(*words).output if piped else "")

    return shown


def judge(places, is_private, clean_anyway):
    found = {name: leaks(text) for name, text in places.items()}
    assert all(places.values())
    if is_private:
        assert {name: leaked[:2] for name, leaked in found.items() if leaked} == {}
    else:
        assert {name for name, leaked in found.items() if not leaked} == clean_anyway


def pages(*words):
    """Every page that the inbox links to, and those that follow a wrong answer and a right one."""
    seen = []
    with serving(*words) as link:
        origin, _, query = link.partition("/?")
        opener = build_opener(ProxyHandler({}))

        def visit(path, form=None):
            try:
                reply = opener.open(origin + path, form and urlencode(form).encode())
            except HTTPError as error:
                assert form and error.code < 500
                reply = error
            with reply:
                seen.append(reply.read().decode())
            return seen[-1]

        paths, known, forms = [f"/?{query}"], set(), []
        for path in paths:
            page = visit(path)
            linked = map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', page))
            for each in linked:
                # Links to one record or group differ in their other parameters. One will do.
                identity = each.partition("?")[0], *re.findall(r"\bkey=[^&]+", each)
                if identity not in known:
                    known.add(identity)
                    paths.append(each)
            if path.startswith("/record") and 'value="&#34;/ssn&#34;"' in page:
                forms.append(path)
        for typed in (f"{NEW_SSN}x", NEW_SSN):
            hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', visit(forms[0]))
            form = {name: html.unescape(value) for name, value in hidden}
            visit(forms[0], form | {"by": "me", "do": "answer", "text0": typed})
    assert "Show an accepted contract" in seen[-1]
    return html.unescape("\n".join(seen))


def members(shown, *where):
    groups = [each["group"] for each in lines(call("inbox", *where).stdout)]
    return "".join(shown("inbox", *where, "--group", group, piped=True) for group in groups)


@BOTH
def test_in_the_library(tmp_path, caplog, is_private):
    def failing_sink(outcome):
        raise ValueError(outcome.input.raw)

    model, events = ScriptedModel(private.answer, keep_requests=True), []
    recorder = Recorder(model, tmp_path / "recording.jsonl")
    models = {"patch_model": recorder, "primary_model": recorder}
    type_file = write_type(tmp_path, is_private)
    gate = Gate.load(type_file, **models, sinks=[events.append], keep=failing_sink)
    given = list(submissions(seed=1, rounds=12))
    with caplog.at_level(logging.DEBUG):
        outcomes = [gate.repair(**each) for each in given]

    places = {
        "requests": model.requests,
        "recording": (tmp_path / "recording.jsonl").read_text(),
        "events": [event.to_json() for event in events],
        "log": caplog.text,
        "records": "\n".join(without_contracts(each.to_json()) for each in outcomes),
        "feedback": "\n".join(each.feedback for each in outcomes),
        "reprs": "\n".join(map(repr, outcomes)),
        "exceptions": [(str(e := FailedClosed(each)), e) for each in outcomes if not each.accepted],
    }
    judge(places, is_private, {"events", "log"})
    tiers = {each.id.rpartition(" ")[0]: each.tier for each in outcomes if each.accepted}
    for name in ("public enum", "cast, then a model", "wrapped", "quoted", "quoted part", "fenced"):
        assert tiers[name] == "micro_patch", name
    assert (tiers["tier 3"], tiers["cast"]) == ("reconsideration", "deterministic")
    for outcome, each in zip(outcomes, given, strict=True):
        assert outcome.input.raw.decode() == each["raw"]
        assert "redacted" not in json.dumps(outcome.contract)
        if each["id"].startswith(("public enum", "tier 3", "recurs in a failing")):
            assert outcome.contract == json.loads(each["raw"]) | {"priority": "high"}, each["id"]

    replay = open_model(f"replay:{tmp_path / 'recording.jsonl'}")
    again = Gate.load(type_file, patch_model=replay, primary_model=replay)
    assert [again.repair(**each).text for each in given[:30]] == [e.text for e in outcomes[:30]]


@BOTH
def test_on_files(tmp_path, shown, is_private):
    type_file = write_type(tmp_path / "new", is_private)
    strict = write_type(tmp_path / "old", is_private, lossless=[], framing=False)
    batch, file, cases = (tmp_path / name for name in ("batch.jsonl", "out.jsonl", "cases.jsonl"))
    given = list(submissions(seed=2, rounds=2))
    batch.write_text("".join(json.dumps(each) + "\n" for each in given))
    cases.write_text("".join(json.dumps(each | {"expected": None}) + "\n" for each in given))
    typed = ("--type", type_file)

    with ModelServer(private.answer) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.variables.items():
            patch.setenv(name, value)
        repair = ("repair", *typed, "--submissions", batch, *SCRIPTED_MODELS)
        file.write_bytes(call(*repair, "--events", tmp_path / "events").stdout_bytes)
        places = {
            "repair": shown(*repair),
            "eval": shown("eval", *typed, cases, *SCRIPTED_MODELS, piped=True),
            "requests": server.requests,
        }
    answer = ("answer", "--file", file, *typed, "pattern 0")
    places |= {
        "events": (tmp_path / "events").read_text(),
        "inbox": shown("inbox", "--file", file, piped=True),
        "members": members(shown, "--file", file),
        "wrong answer": shown(*answer, f"/ssn={NEW_SSN}x"),
        "answer": shown(*answer, f"/ssn={NEW_SSN}"),
        "pages": pages("--file", file, *typed),
        "redrive": shown("redrive", "--file", file, *typed),
        "report": shown("report", file) + call("report", file, "--json").output,
        "report page": call("report", file, "--html", "-").output,
        "suggest": shown("suggest", file, "--min-count", 1),
        "suggest with a type": shown("suggest", "--type", strict, file, "--min-count", 1),
        "diff": shown("diff", strict, type_file, file) + shown("diff", type_file, strict, file),
        "records": "\n".join(map(without_contracts, file.read_text().splitlines())),
    }
    assert "accepted after a person's answer" in places["answer"]
    assert call("verify", *typed, file).exit_code == 0

    forged = [each for each in lines(file.read_text()) if each["contract"]]
    for each in forged:
        each["contract"]["pin"] += 1
    file.write_text("".join(json.dumps(each) + "\n" for each in forged))
    places["verify"] = shown("verify", *typed, file)
    places["verify"] += shown("verify", "--type", strict, "--ignore-hashes", file)
    judge(places, is_private, {"events", "eval", "report", "report page"})


@BOTH
def test_on_kafka(tmp_path, topics, shown, is_private):
    given = list(submissions(seed=3, rounds=2))
    where = ("--broker", topics.address, "--prefix", topics.prefix)
    with (
        ModelServer(private.answer) as server,
        WorkerProcess(
            topics, *SCRIPTED_MODELS, type=write_type(tmp_path, is_private), env=server.environ()
        ) as worker,
    ):
        worker.await_ready()
        topics.send(
            {
                "value": each["raw"],
                "headers": {
                    "micropatch-id": each["id"],
                    "micropatch-context": json.dumps(each["context"]),
                    "micropatch-type": "no such type" if each["id"] == "none 1" else "patient",
                },
            }
            for each in given
        )
        topics.await_verdicts(len(given), check=worker.check)
        places = {"pages": pages(*where), "log": worker.log, "counters": worker.get("/metrics")[1]}
        places["requests"] = server.requests

    names = (
        "failed",
        "receipts",
        "issues",
        "deterministic",
        "micro-patch",
        "escalation",
        "patches",
    )
    written = topics.read("accepted", "metrics", *names)
    for name in ("failed", "receipts"):
        places[name] = "\n".join(without_contracts(each.value) for each in written[name])
    places["metrics"] = written["metrics"]
    # The context is the producer's own header, and goes with its contract.
    places["headers"] = [
        (each.key, header)
        for records in written.values()
        for each in records
        for header in each.header_list
        if header[0] != "micropatch-context"
    ]
    for name in ("accepted", "failed", "receipts", "escalation", "metrics"):
        piped = name in ("escalation", "metrics")
        places[f"tail {name}"] = shown("tail", name, "--no-follow", *where, piped=piped)
    places["inbox"] = shown("inbox", *where, piped=True)
    places["report"] = shown("report", *where)
    places["suggest"] = shown("suggest", *where, "--min-count", 1)
    judge(places, is_private, {"log", "counters", "metrics", "headers", "tail metrics", "report"})

    accepted = {each.id: each.value for each in written["accepted"]}
    raws = {each["id"]: each["raw"] for each in given}
    assert accepted["none 0"] == raws["none 0"].encode()
    assert json.loads(accepted["tier 3 0"]) == json.loads(raws["tier 3 0"]) | {"priority": "high"}


def test_only_the_owner_may_read_a_file_that_holds_contracts(tmp_path):
    before = os.umask(0)
    try:
        type_file, kept = write_type(tmp_path / "type"), tmp_path / "kept"
        model = Recorder(ScriptedModel(private.answer), tmp_path / "recording")
        gate = Gate.load(type_file, keep=kept, patch_model=model)
        kept.unlink()  # as when it is rotated
        given = {each["id"]: each for each in submissions(seed=4, rounds=1)}
        gate.repair(**given["pattern 0"])
        call("answer", "--file", kept, "--type", type_file, "pattern 0", f"/ssn={NEW_SSN}")
        call("inbox", "--file", kept, "--export", tmp_path / "cases")
        with (tmp_path / "redirected").open("wb") as stdout:
            process = start("repair", "--type", type_file, "-", stdin=-1, stdout=stdout)
            process.communicate(given["none 0"]["raw"].encode())
    finally:
        os.umask(before)
    modes = {p.name: stat.S_IMODE(p.stat().st_mode) for p in tmp_path.iterdir() if p.is_file()}
    assert modes == dict.fromkeys(["kept", "recording", "cases", "redirected"], 0o600)
    assert all(leaks((tmp_path / name).read_text()) for name in ("kept", "cases", "redirected"))
