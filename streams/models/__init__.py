"""Clients for language models. Each provider's SDK is imported only when it is opened."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ...schemas.errors import MicropatchError
from ...schemas.model import Model, Price

__all__ = ["open_model"]


@dataclass(frozen=True, slots=True)
class OwnServer:
    """One model's own address and key. The two settings are named in messages."""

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

    `price` stands in for the listed one. `base_url` is this model's own server, which gets `key`
    and no key from the environment. Or give your own `client` of that provider's SDK, sync or
    async, which is never changed or closed. Nothing is sent until the first request.
    """
    if client is None:
        url = None if base_url is None else str(base_url)  # a client's own is an object
        server = own_server(url, key, "open_model(base_url=...)", "open_model(key=...)")
        return open_at(spec, price, server)
    if base_url is not None or key is not None:
        raise MicropatchError("a client has its own address and key, so leave out base_url and key")
    if spec.startswith("replay:"):
        raise MicropatchError("a recording calls no server, so leave out the client")
    return open_at(spec, price, client)


def open_at(spec: str, price: Price | None, source: object) -> Model:
    """`source` is a `Server`, the user's client, or None for the provider's variables."""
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
            from pathlib import Path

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
    """None where the model has no address of its own, and so uses its provider's variables."""
    key = checked_key(key_setting, key or "")
    if url is not None:
        return OwnServer(checked_url(url_setting, url.strip()), key, url_setting, key_setting)
    if key:
        raise MicropatchError(f"{key_setting} needs {url_setting}, the server that it is meant for")
    return None


def custom_headers(variable: str) -> list[str]:
    """The headers that an SDK adds from this variable. They may hold another server's key."""
    lines = os.environ.get(variable, "").split("\n")
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def checked_url(variable: str, url: str) -> str:
    """The address itself is never quoted, since it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise MicropatchError(f"{variable} is not an address; write it as http://HOST:PORT/PATH")


def checked_key(variable: str, key: str) -> str:
    """A key read from a file often ends in a line break, which no header may hold."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise MicropatchError(f"{variable} holds characters that no key has; copy the key again")
    return key
