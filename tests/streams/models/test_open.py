import asyncio
import subprocess
import sys

import pytest

from micropatch.schemas.errors import MicropatchError
from micropatch.schemas.model import ModelRequest, Price
from micropatch.streams.models import open_model
from support.model_server import ModelServer

REQUEST = ModelRequest(system="", prompt="Which unit?")


@pytest.mark.parametrize("spec", ["", "gpt-4o", "openai", "openai:", "openai: x", "ollama:x"])
def test_a_wrong_spec_says_how_to_write_one(spec):
    with pytest.raises(MicropatchError, match="openai:NAME, anthropic:NAME"):
        open_model(spec)


def test_the_name_is_the_spec_and_may_hold_colons(serve, provider):
    model, server = serve(f"{provider}:small:1.7b", ["kg"])
    asyncio.run(model.complete(REQUEST))
    assert model.name == f"{provider}:small:1.7b"
    assert server.requests[0].model == "small:1.7b"


@pytest.mark.parametrize("key", [None, "", " \n", "sk-\u201csecret\u201d"])
def test_a_missing_or_mangled_key_names_its_variable(provider, monkeypatch, key):
    variable = f"{provider.upper()}_API_KEY"
    if key is not None:
        monkeypatch.setenv(variable, key)
    with pytest.raises(MicropatchError, match=variable) as caught:
        open_model(f"{provider}:m")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("url", ["localhost:8000", "http://me:secret@localhost:port", "http://"])
def test_a_wrong_address_names_its_variable(provider, monkeypatch, url):
    variable = f"{provider.upper()}_BASE_URL"
    monkeypatch.setenv(variable, url)
    with pytest.raises(MicropatchError, match=variable) as caught:
        open_model(f"{provider}:m")
    assert "secret" not in str(caught.value)


def test_a_local_server_needs_no_key(monkeypatch):
    with ModelServer(["kg"]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert asyncio.run(open_model("openai:m").complete(REQUEST)).text == "kg"


def test_a_key_read_from_a_file_loses_its_line_break(provider, monkeypatch):
    with ModelServer(["kg"]) as server:
        for name, value in (server.variables | {f"{provider.upper()}_API_KEY": "k\n"}).items():
            monkeypatch.setenv(name, value)
        asyncio.run(open_model(f"{provider}:m").complete(REQUEST))
    sent = server.requests[0].headers
    # Older versions of Anthropic's SDK send the key in a header of its own.
    assert (sent.get("authorization"), sent.get("x-api-key")) in [("Bearer k", None), (None, "k")]


def test_anthropic_takes_a_token_in_place_of_a_key(monkeypatch):
    with ModelServer(["kg"]) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "t")
        asyncio.run(open_model("anthropic:m").complete(REQUEST))
    assert server.requests[0].headers["authorization"] == "Bearer t"


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf")])
def test_a_price_that_would_defeat_the_budget_is_refused(amount):
    with pytest.raises(MicropatchError, match="price"):
        open_model("openai:m", price=Price(1, amount))


LIFE = """
import asyncio, gc, os, sys, warnings
from micropatch.schemas.model import ModelRequest
from micropatch.streams.models import open_model
from micropatch.streams.models import recording
from micropatch.streams.models import scripted

def loaded():
    return [name for name in ("openai", "anthropic", "genai_prices") if name in sys.modules]

def ask(model):
    return asyncio.run(model.complete(ModelRequest(system="", prompt="?", timeout=20))).text

assert loaded() == []
kept, dropped = open_model(sys.argv[1] + ":m"), open_model(sys.argv[1] + ":m")
assert loaded() == [sys.argv[1], "genai_prices"]
assert [ask(kept), ask(dropped), ask(kept)] == ["kg"] * 3
del dropped
gc.collect()
with warnings.catch_warnings(action="ignore"):  # newer Pythons warn of any fork beside a thread
    if os.fork() == 0:
        os._exit(ask(kept) != "kg")
assert os.wait()[1] == 0 and ask(kept) == "kg"
"""


def test_a_process_loads_one_sdk_survives_a_fork_and_exits_in_silence():
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", LIFE]
    with ModelServer(lambda call: "kg") as server:
        processes = [  # side by side, since importing an SDK is slow
            subprocess.Popen([*command, provider], env=server.environ(), stderr=subprocess.PIPE)
            for provider in ("openai", "anthropic")
        ]
        ends = [(process.communicate()[1], process.returncode) for process in processes]
    assert (ends, server.calls) == ([(b"", 0)] * 2, 10)
