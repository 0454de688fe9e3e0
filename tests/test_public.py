"""The public face. Programs that follow the manual must keep working.

formats/public.json lists what released manuals have shown. More may be added to the product
without a change there, but nothing listed may go. The arguments of a call that come before `*` may
be given by position, so they must also stay first and in order.
"""

import inspect
import json
from importlib import import_module
from pathlib import Path

import pytest

import micropatch
from micropatch.cli.main import main
from support.agents import needs

PUBLIC = json.loads((Path(__file__).parent / "formats/public.json").read_text())


def test_the_librarys_names():
    assert set(PUBLIC["names"]) <= set(micropatch.__all__)


@pytest.mark.parametrize(("module", "names"), PUBLIC["adapters"].items())
def test_the_adapters_names(module, names):
    needs(module)
    assert set(names) <= set(import_module(f"micropatch.{module}").__all__)


@pytest.mark.parametrize(("call", "arguments"), PUBLIC["calls"].items())
def test_the_librarys_arguments(call, arguments):
    found = micropatch
    for name in call.split("."):
        found = getattr(found, name)
    in_order, _, by_name = (part.split() for part in arguments.partition("*"))
    parameters = inspect.signature(found).parameters
    positional = [
        name
        for name, each in parameters.items()
        if each.kind is each.POSITIONAL_OR_KEYWORD and name != "self"
    ]
    assert positional[: len(in_order)] == in_order
    assert set(by_name) <= set(parameters)


def test_the_commands_and_their_flags():
    for name, listed in PUBLIC["commands"].items():
        parameters = main.get_command(None, name).params
        assert set(listed.split()) <= {flag for each in parameters for flag in each.opts}, name
