"""Follows docs/guide.md on a terminal: saves each file that it shows and runs each command."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click

GUIDE = Path(__file__).resolve().parents[1] / "docs" / "guide.md"
BLOCK = re.compile(r"(?:^`(?P<file>[\w.]+)`:\n\n)?^```\w+\n(?P<body>.*?)^```$", re.M | re.S)
PROGRESS = re.compile(r"\x1b\[\?25l.*\x1b\[2K|[^\n]*\r\x1b\[K", re.S)  # drawn, and then wiped


def on_a_terminal(command, folder):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MICROPATCH_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    screen, device = pty.openpty()
    with subprocess.Popen(
        ["sh", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=device,
        stderr=subprocess.STDOUT,
    ):
        os.close(device)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    return click.unstyle(PROGRESS.sub("", shown.decode())).replace("\r\n", "\n")


def test_each_command_prints_what_the_guide_shows(tmp_path):
    commands = []
    for block in BLOCK.finditer(GUIDE.read_text(encoding="utf-8")):
        if block["file"]:
            (tmp_path / block["file"]).write_text(block["body"], encoding="utf-8")
            continue
        command, _, expected = block["body"].removeprefix("$ ").partition("\n")
        assert on_a_terminal(command, tmp_path) == expected, command
        commands.append(command)
    assert commands[0].startswith("micropatch init")
    assert {"suggest", "diff"} < {command.split()[1] for command in commands}
    assert commands[-1] == "python app.py"
