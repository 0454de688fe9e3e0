"""Clients for language models. `open_model` turns a name such as `openai:NAME` into one.

Each provider has one file, `openai.py` and `anthropic.py`, with a subclass of `ProviderModel`. Its
SDK is imported only when a model is opened. The providers share `provider.py`, `retry.py` and
`dialects.py`. `recording.py` and `scripted.py` stand in for a real model.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ...schemas.errors import MicropatchError
from ...schemas.model import Model, Price


@dataclass(frozen=True, slots=True)
class OwnServer:
    """The server address and API key given for one model, in place of the provider's defaults.

    `url_setting` and `key_setting` say where the user set each, for error messages.
    """

    url: str = field(repr=False)
    key: str = field(repr=False)
    url_setting: str
    key_setting: str


def open_model(
    spec: str,
    *,
    price: Price | None = None,
    base_url: str | None = None,
    key: str | None = None,
    client: object = None,
) -> Model:
    """Open `openai:NAME`, `anthropic:NAME`, or a recording as `replay:FILE` or `replay:FILE#NAME`.

    `price` replaces the listed price. `base_url` is a server for this model alone, which is sent
    `key` and never a key from the environment. You can instead pass your own `client` of the
    provider's SDK, sync or async; it is never changed or closed. Nothing is sent until the first
    request.
    """
    if client is None:
        url = None if base_url is None else str(base_url)  # it may be an SDK's URL object
        server = own_server(url, key, "open_model(base_url=...)", "open_model(key=...)")
        return open_at(spec, price, server)
    if base_url is not None or key is not None:
        raise MicropatchError("a client has its own address and key, so leave out base_url and key")
    if spec.startswith("replay:"):
        raise MicropatchError("a recording calls no server, so leave out the client")
    return open_at(spec, price, client)


def open_at(spec: str, price: Price | None, source: object) -> Model:
    """Open a model. `source` is an OwnServer, the user's client, or None to use the environment."""
    if price is not None and not all(0 <= n < float("inf") for n in (price.input, price.output)):
        raise MicropatchError(
            f"the price of {spec} must be two amounts of 0 or more, in dollars for a million tokens"
        )
    provider, _, name = spec.partition(":")
    if name and name == name.strip():
        if provider == "openai":
            from .openai import OpenAIModel

            return OpenAIModel(name, price, source)
        if provider == "anthropic":
            from .anthropic import AnthropicModel

            return AnthropicModel(name, price, source)
        if provider == "replay":
            from .recording import Replay

            if "#" in name and not Path(name).exists():
                path, _, model = name.rpartition("#")
                return Replay(path, model, price=price)
            return Replay(name, price=price)
    raise MicropatchError(
        f"{spec!r} is not a model: write openai:NAME, anthropic:NAME or replay:FILE "
        "(for a local server, openai:NAME with OPENAI_BASE_URL set)"
    )


def own_server(
    url: str | None, key: str | None, url_setting: str, key_setting: str
) -> OwnServer | None:
    """Check the server address and API key given for one model. Return None if it has neither."""
    key = checked_key(key_setting, key or "")
    if url is not None:
        return OwnServer(checked_url(url_setting, url.strip()), key, url_setting, key_setting)
    if key:
        raise MicropatchError(f"{key_setting} needs {url_setting}, the server that it is meant for")
    return None


def custom_headers(variable: str) -> list[str]:
    """The names of the headers that an SDK adds from this environment variable.

    Those headers may hold an API key for the default server, so they must not go to any other
    server.
    """
    lines = os.environ.get(variable, "").split("\n")
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def checked_url(variable: str, url: str) -> str:
    """Return `url` if it is an HTTP address. The error omits the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise MicropatchError(f"{variable} is not an address; write it as http://HOST:PORT/PATH")


def checked_key(variable: str, key: str) -> str:
    """Strip and check an API key. One that was read from a file often ends in a line break."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise MicropatchError(f"{variable} holds characters that no key has; copy the key again")
    return key
