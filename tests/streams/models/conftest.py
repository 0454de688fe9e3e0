import contextlib

import pytest

from micropatch.streams.models import open_model
from micropatch.streams.models import retry as _retry
from support.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch, tmp_path):
    # Anthropic's SDK also looks for a login on disk.
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(_retry, "FIRST_PAUSE", 0.01)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def serve(monkeypatch):
    """Start a scripted server, and open a model that talks to it."""
    with contextlib.ExitStack() as stack:

        def start(spec, replies, *, price=None, delay=0):
            server = stack.enter_context(ModelServer(replies, delay=delay))
            for variable, value in server.variables.items():
                monkeypatch.setenv(variable, value)
            return open_model(spec, price=price), server

        yield start
