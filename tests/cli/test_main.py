"""What every command has in common: its help, and a variable for each flag."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from micropatch.cli.main import main

ROOT = Path(__file__).parents[2]
COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


def flags(command):
    return [each for each in command.params if isinstance(each, click.Option)]


def test_help_lists_every_command_under_a_heading():
    source = "".join(map(Path.read_text, (ROOT / "src/micropatch/cli/commands").glob("*.py")))
    defined = set(re.findall(r'@click.command\(\s*"(\w+)"', source))
    shown = CliRunner().invoke(main, ["--help"]).stdout
    assert defined == set(COMMANDS)
    assert {name for name in defined if f"\n  {name} " not in shown} == set()
    assert "Run on Kafka:\n  worker " in shown and "Commands:" not in shown


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_and_each_flag_a_variable(name):
    assert f"micropatch {name}" in COMMANDS[name].epilog
    for flag in flags(COMMANDS[name]):
        assert flag.envvar == "MICROPATCH" + flag.opts[0][1:].replace("-", "_").upper()


def test_help_and_import_load_no_heavy_library():
    code = (
        "import sys, micropatch.cli.main as cli\n"
        "cli.main(['--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "worker" in done.stdout
    heavy = {"faust", "aiokafka", "openai", "anthropic", "genai_prices", "jinja2", "rich"}
    assert heavy & set(done.stderr.split()) == set()
