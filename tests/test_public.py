"""The public face. Programs that follow the manual must keep working.

formats/public.json lists what released manuals have shown. More may be added to the product
without a change there, but nothing listed may go.
"""

import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import micropatch
from micropatch.cli.main import main
from support.agents import needs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PUBLIC = json.loads((ROOT / "tests/formats/public.json").read_text())
COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


def test_the_librarys_names():
    assert set(PUBLIC["names"]) <= set(micropatch.__all__)
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in micropatch.__all__ if f"`{name}" not in manual] == []


@pytest.mark.parametrize(("module", "names"), PUBLIC["adapters"].items())
def test_the_adapters_names(module, names):
    needs(module)
    assert set(names) <= set(import_module(f"micropatch.{module}").__all__)


@pytest.mark.parametrize(("call", "arguments"), PUBLIC["calls"].items())
def test_the_librarys_arguments(call, arguments):
    found = micropatch
    for name in call.split("."):
        found = getattr(found, name)
    parameters = inspect.signature(found).parameters
    assert [name for name in parameters if name in arguments] == arguments


def flags(command):
    return [each for each in command.params if isinstance(each, click.Option)]


def test_the_commands_and_their_flags():
    for name, listed in PUBLIC["commands"].items():
        assert set(listed.split()) <= {flag.opts[0] for flag in flags(COMMANDS[name])}, name


def test_help_lists_every_command_under_a_heading():
    modules = {path.stem for path in (ROOT / "src/micropatch/cli/commands").glob("[a-z]*.py")}
    shown = CliRunner().invoke(main, ["--help"]).stdout
    assert {name for name in modules if f"\n  {name} " not in shown} == set()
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_in_the_manual_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
