"""Follows the tutorial and the how-tos as a reader would, on a terminal in an empty folder.

A code block under a line like "`app.py`:" is saved as that file. In a `console` block, each line
that starts with "$ " is run, and must print the lines below it. The models are scripted.
"""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import click

from support.model_server import ModelServer
from support.operating import read_terminal

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"(?:^`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.M | re.S)
PROGRESS = re.compile(r"\x1b\[\?25l.*\x1b\[2K|[^\n]*\r\x1b\[K", re.S)  # drawn, and then wiped


def on_a_terminal(command, folder, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MICROPATCH_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    screen, device = pty.openpty()
    with subprocess.Popen(
        ["sh", "-c", command],
        cwd=folder,
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        stdout=device,
        stderr=subprocess.STDOUT,
    ):
        os.close(device)
        shown = read_terminal(screen)
    return click.unstyle(PROGRESS.sub("", shown)).replace("\r\n", "\n")


def follow(page, folder):
    """Does what the page says, checks each command's output, and returns the commands."""
    commands = []
    for file, language, body in BLOCK.findall((DOCS / page).read_text("utf-8")):
        if file:
            (folder / file).write_text(body, "utf-8")
        elif language == "console":
            for step in re.split(r"^\$ ", body, flags=re.M)[1:]:
                command, _, expected = step.partition("\n")
                assert on_a_terminal(command, folder) == expected, command
                commands.append(command)
    return commands


def test_the_tutorial(tmp_path):
    commands = follow("tutorial.md", tmp_path)
    assert commands[0].startswith("micropatch init")
    assert commands[-1] == "python peek.py"

    # Step 3 lets the reader name real models, and step 4 says that the right amount is accepted.
    app = tmp_path / "app.py"
    app.write_text(app.read_text().replace("200", "20"))
    with ModelServer(['{"reason": "damaged"}'] * 2 + ['{"amount": 20}']) as server:
        shown = on_a_terminal(
            "python app.py",
            tmp_path,
            OPENAI_BASE_URL=server.url,
            MICROPATCH_PATCH_MODEL="openai:small",
            MICROPATCH_SECOND_MODEL="openai:second",
        )
    assert "Refund(order='A-17', amount=20, reason='damaged'" in shown
    assert [call.model for call in server.requests] == ["small", "second", "second"]
    assert not any("NL91" in call.prompt for call in server.requests)


def test_changing_a_policy(tmp_path):
    commands = follow("policy.md", tmp_path)
    assert {"suggest", "diff"} < {command.split()[1] for command in commands}


def test_large_documents(tmp_path):
    assert follow("large-documents.md", tmp_path)
