"""For tests of the commands that settle and check outcomes. Every model here is scripted."""

import contextlib
import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

from click.testing import CliRunner

from micropatch.cli.main import main
from micropatch.demo import CONTEXT, METRIC, analysis
from support.kafka_process import MICROPATCH, environment

AMBIGUOUS = analysis({METRIC: "margin"})
SETTLED = analysis({METRIC: "net_margin"})


def call(*words, **settings):
    """The command, in this process."""
    own = dict.fromkeys(name for name in os.environ if name.startswith("MICROPATCH_"))
    settings["env"] = own | settings.get("env", {})
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **settings)


def start(*words, **settings):
    """The command, as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment()}
    return subprocess.Popen([*MICROPATCH, *map(str, words)], **pipes | settings)


def on_a_terminal(*words):
    """What the command shows on a real terminal. It runs in this process."""
    ours, theirs = pty.openpty()
    with ThreadPoolExecutor(1) as reader:
        shown = reader.submit(read_terminal, ours)
        with (
            os.fdopen(theirs, "w", encoding="utf-8") as screen,
            contextlib.redirect_stdout(screen),
            contextlib.suppress(SystemExit),
        ):
            main(list(map(str, words)))
    return shown.result()


def read_terminal(descriptor):
    """All that is written to a terminal until its other side closes."""
    shown = b""
    with os.fdopen(descriptor, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(65536):  # Linux raises once the other side has closed
            shown += more
    return shown.decode()


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def submission(contract, id="q1", **more):
    raw = contract if isinstance(contract, str) else json.dumps(contract)
    return {"id": id, "raw": raw, "context": CONTEXT, **more}


def repaired(folder, *submissions, type="analysis"):
    """A file of the outcomes that `micropatch repair` gives with no model."""
    batch, outcomes = folder / "batch.jsonl", folder / "outcomes.jsonl"
    batch.write_text("".join(json.dumps(each) + "\n" for each in submissions))
    outcomes.write_bytes(call("repair", "--type", type, "--submissions", batch).stdout_bytes)
    return outcomes


def accepted_in(path):
    return [each for each in lines(path.read_bytes()) if each["status"] == "accepted"]


def trips(count, nights=0):
    """Trips that all have one wrong value for `nights`, though trip N asks for N + 2 nights."""
    trip = {"destination": "Rome", "nights": nights, "travellers": 2, "activities": ["walk"]}
    return [
        submission(trip, f"t{n}", context={"request": f"Plan {n + 2} nights in Rome for two"})
        for n in range(count)
    ]


def asking(count, word="margin", prefix="q"):
    """Submissions that all leave the same question, each with a request of its own."""
    contract = analysis({METRIC: word})
    return [
        submission(
            contract, f"{prefix}{n}", context=CONTEXT | {"request": f"Why is {word} {n} low?"}
        )
        for n in range(count)
    ]
