"""Anthropic's Messages API. It offers no log-probabilities."""

import os
from typing import Any

import anthropic
from pydantic import BaseModel

from ...schemas.errors import MicropatchError
from ...schemas.model import ModelRequest
from . import OwnServer, checked_key, checked_url, custom_headers, dialects
from .provider import (
    Count,
    Finish,
    ProviderModel,
    RawReply,
    TokenCounts,
    nested,
    with_schema_in_words,
)
from .retry import TEMPERATURE, Negotiation, Preferences, RequestOption

_SCHEMA = RequestOption("json_schema", ("format", "schema", "grammar"), constant=False)
# Three ways to limit a model's thinking. Some models take the thinking type `disabled`, some take
# `between_tools` instead, and some can only be set to a low effort.
_DISABLED = RequestOption("disabled", ("thinking",))
_BETWEEN_TOOLS = RequestOption("between_tools", ("thinking", "effort"))
_LOW_EFFORT = RequestOption("low", ("effort",))

# Any other stop reason, or none, is treated as a reply that was cut off.
_FINISH: dict[str | None, Finish] = {
    "end_turn": "stop",
    "refusal": "refusal",
    "schema_enforcement_failed": "refusal",  # the reply's text must not be used
}

# We do the retries and the timeout ourselves. The SDK's tracing is off because its spans would
# count each call's tokens twice, and can be configured to hold the prompt.
_SETTINGS: dict[str, Any] = {"max_retries": 0, "timeout": None, "open_telemetry": False}


class AnthropicModel(ProviderModel):
    provider = "anthropic"
    sdk = anthropic

    def _open(self, own: OwnServer | None) -> anthropic.AsyncAnthropic:
        return _own_client(own) if own else _client(self._model)

    def _endpoint(self, client: Any) -> Any:
        return client.messages.with_raw_response

    def _preferences(self, request: ModelRequest) -> Preferences:
        enforced = request.schema is not None and dialects.for_anthropic(request.schema)
        return (
            [_SCHEMA] if enforced else [],
            [TEMPERATURE],
            [_DISABLED, _BETWEEN_TOOLS, _LOW_EFFORT],
        )

    def _body(self, request: ModelRequest, negotiation: Negotiation) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self._model,
            "max_tokens": negotiation.max_tokens,
            "messages": [{"role": "user", "content": request.prompt}],
        }
        if TEMPERATURE in negotiation.options:
            # Only older models take a temperature, so the SDK has no argument for it.
            body["extra_body"] = {"temperature": 0}
        for thinking in negotiation.options & {_DISABLED, _BETWEEN_TOOLS}:
            body["thinking"] = {"type": thinking.value}
        if negotiation.options & {_BETWEEN_TOOLS, _LOW_EFFORT}:
            body["output_config"] = {"effort": "low"}
        if request.system:
            body["system"] = request.system
        if _SCHEMA in negotiation.options:
            enforced = {"type": "json_schema", "schema": dialects.for_anthropic(request.schema)}
            body.setdefault("output_config", {})["format"] = enforced
        elif request.schema is not None:
            body["system"] = with_schema_in_words(request)
        return body

    def _read(self, body: bytes, request: ModelRequest) -> RawReply:
        reply = _Message.model_validate_json(body)
        tokens = reply.usage.counts() if reply.usage else None
        text = "".join(block.text for block in reply.content if block.type == "text")
        thought = any(block.type.endswith("thinking") for block in reply.content)
        finish = _FINISH.get(reply.stop_reason, "length")
        return RawReply(text, finish, tokens, shows_thinking=thought)


def _own_client(server: OwnServer) -> anthropic.AsyncAnthropic:
    """A client that sends only the key given for `server`, and nothing from the environment."""
    key = server.key or "none"  # with no key, the SDK would look for other credentials
    others = ["Authorization", *custom_headers("ANTHROPIC_CUSTOM_HEADERS")]
    headers: dict[str, Any] = {**dict.fromkeys(others, anthropic.Omit()), "X-Api-Key": key}
    return anthropic.AsyncAnthropic(
        api_key=key, base_url=server.url, default_headers=headers, **_SETTINGS
    )


def _client(model: str) -> anthropic.AsyncAnthropic:
    """A client that takes its address and credentials from the environment."""
    url = os.environ.get("ANTHROPIC_BASE_URL")
    if url is not None:
        url = checked_url("ANTHROPIC_BASE_URL", url.strip() or "https://api.anthropic.com")
    key = checked_key("ANTHROPIC_API_KEY", os.environ.get("ANTHROPIC_API_KEY", ""))
    missing = MicropatchError(f"anthropic:{model} needs a key: set ANTHROPIC_API_KEY")
    try:
        # With no key the SDK looks for its other credentials.
        client = anthropic.AsyncAnthropic(api_key=key or None, base_url=url, **_SETTINGS)
    except anthropic.AnthropicError:
        raise MicropatchError(f"{missing}, or mend the login in ANTHROPIC_PROFILE") from None
    if not (key or client.auth_token or client.credentials):
        raise missing
    return client


class _Block(BaseModel):
    type: str
    text: str = ""


class _MessageUsage(BaseModel):
    input_tokens: Count = 0  # unlike OpenAI's count, this leaves out cached tokens
    output_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    for_an_hour: Count = nested("cache_creation", "ephemeral_1h_input_tokens")
    thinking: Count = nested("output_tokens_details", "thinking_tokens")

    def counts(self) -> TokenCounts:
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        sent = self.input_tokens + read + written
        return TokenCounts(sent, self.output_tokens, read, written, self.for_an_hour, self.thinking)


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _MessageUsage | None = None
