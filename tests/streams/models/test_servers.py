"""Each model can have its own server, which sees no other server's key."""

import asyncio
import json

import pytest

from micropatch import MicropatchError, ModelRequest, ModelUnavailable, open_model
from micropatch.cli.options import open_models
from support.model_server import ModelServer, Response

SHARED = {
    "OPENAI_API_KEY": "secret-1",
    "OPENAI_ADMIN_KEY": "secret-2",
    "OPENAI_ORG_ID": "secret-3",
    "OPENAI_PROJECT_ID": "secret-4",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: secret-5\nauthorization: Bearer secret-6",
    "ANTHROPIC_API_KEY": "secret-7",
    "ANTHROPIC_AUTH_TOKEN": "secret-8",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: secret-9\nx-api-key: secret-10",
}


def ask(model):
    return asyncio.run(model.complete(ModelRequest(system="", prompt="Hello"))).text


@pytest.mark.parametrize("key", ["own-key", None])
def test_an_own_server_gets_nothing_from_the_providers_variables(provider, key, monkeypatch):
    with ModelServer([]) as shared, ModelServer(["hi"]) as own:
        for variable, value in (shared.variables | SHARED).items():
            monkeypatch.setenv(variable, value)
        assert ask(open_model(f"{provider}:m", base_url=own.url, key=key)) == "hi"
    headers = json.dumps(own.requests[0].headers)
    assert "secret" not in headers
    assert ("own-key" in headers, shared.calls) == (bool(key), 0)


def test_three_models_on_three_servers(monkeypatch):
    with ModelServer(["a"]) as a, ModelServer(["b"]) as b, ModelServer(["c"]) as c:
        servers, given = {"patch": a, "primary": b, "second": c}, {}
        for role, server in servers.items():
            monkeypatch.setenv(f"MICROPATCH_{role.upper()}_KEY", f"key-of-{role}")
            given |= {f"{role}_model": "openai:m", f"{role}_url": server.url}
        assert list(map(ask, open_models(**given).values())) == ["a", "b", "c"]
    for role, server in servers.items():
        assert f"Bearer key-of-{role}" in server.requests[0].headers.values()


def test_a_key_needs_its_address(monkeypatch):
    monkeypatch.setenv("MICROPATCH_SECOND_KEY", "k")
    with pytest.raises(MicropatchError, match="MICROPATCH_SECOND_KEY needs --second-url"):
        open_models(second_model="openai:m")


def test_a_failure_names_the_models_own_setting(provider):
    with ModelServer([Response(401)]) as server:
        models = open_models(second_model=f"{provider}:m", second_url=server.url)
        with pytest.raises(ModelUnavailable, match="check MICROPATCH_SECOND_KEY"):
            ask(models["second_model"])
