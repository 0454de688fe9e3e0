"""OpenAI's Chat Completions API, and the local servers and gateways that offer it too."""

import codecs
import os
import re
from itertools import accumulate
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import openai
from pydantic import AliasPath, BaseModel, Field, model_validator

from ...schemas.errors import MicropatchError, ModelUnavailable, RequestRefused
from ...schemas.model import ModelRequest
from . import OwnServer, checked_key, checked_url, custom_headers, dialects
from .provider import (
    Count,
    Finish,
    ProviderModel,
    RawReply,
    TokenCounts,
    is_local,
    nested,
    with_schema_in_words,
)
from .retry import TEMPERATURE, Negotiation, Preferences, RequestOption

_HOST = "api.openai.com"
_ACCOUNT_HEADERS = ("OpenAI-Organization", "OpenAI-Project")

_SCHEMA = RequestOption("json_schema", ("response_format", "schema", "grammar"), constant=False)
_JSON_MODE = RequestOption("json_object", ("response_format",), constant=False)
_LOGPROBS = RequestOption("true", ("logprobs",))
_EFFORTS = RequestOption("none", ("reasoning_effort",)), RequestOption("low", ("reasoning_effort",))

# `_PIECE` matches a word or a run of punctuation. Each match is at least one token, so counting
# them gives a lower bound on a prompt's tokens.
_MARKS = r"!-/:-@\[-`{-~"
_PIECE = re.compile(rf"[^\s{_MARKS}]+|[{_MARKS}]{{2,}}")
# The token counts that a server reports after cutting a prompt to fit its context window: a power
# of two from 2,048 to 32,768, or one less.
_FULL_CONTEXT_SIZES = {2**power - spare for power in range(11, 16) for spare in (0, 1)}


class OpenAIModel(ProviderModel):
    provider = "openai"
    sdk = openai

    def _open(self, own: OwnServer | None) -> openai.AsyncOpenAI:
        others: list[str] = []  # headers from the environment, which are meant for another server
        if own:
            url, key = own.url, own.key
            others = [*_ACCOUNT_HEADERS, *custom_headers("OPENAI_CUSTOM_HEADERS")]
        else:
            url = os.environ.get("OPENAI_BASE_URL", "").strip() or f"https://{_HOST}/v1"
            url = checked_url("OPENAI_BASE_URL", url)
            key = checked_key("OPENAI_API_KEY", os.environ.get("OPENAI_API_KEY", ""))
        if _is_hosted(url) and not key:
            raise MicropatchError(
                f"{self.name} needs a key: set {self._key_setting}, "
                f"or {self._url_setting} for a local server"
            )
        headers: dict[str, Any] = dict.fromkeys(others, openai.Omit())
        if own:
            headers["Authorization"] = f"Bearer {key or 'none'}"
        # The SDK needs some key, even for a local server. Retries and the timeout are our job.
        return openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=url,
            default_headers=headers,
            max_retries=0,
            timeout=None,
        )

    def _endpoint(self, client: Any) -> Any:
        return client.chat.completions.with_raw_response

    def _schema(self, request: ModelRequest) -> Any:
        dialect = dialects.for_openai if _is_hosted(self._url) else dialects.for_local
        return None if request.schema is None else dialect(request.schema)

    def _preferences(self, request: ModelRequest) -> Preferences:
        formats = [_SCHEMA] if self._schema(request) else []
        if request.schema is not None and dialects.is_object(request.schema):
            # JSON mode can only write an object.
            formats.append(_JSON_MODE)
        return formats, [_LOGPROBS] if request.logprobs else [], [TEMPERATURE], _EFFORTS

    def _body(self, request: ModelRequest, negotiation: Negotiation) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model}
        hosted, system = _is_hosted(self._url), request.system
        # Local servers get `max_tokens`. Some ignore `max_completion_tokens`, and would write
        # without limit.
        negotiation.use_max_completion_tokens |= hosted
        limit = "max_completion_tokens" if negotiation.use_max_completion_tokens else "max_tokens"
        body[limit] = negotiation.max_tokens
        if TEMPERATURE in negotiation.options:
            body["temperature"] = 0
        if _LOGPROBS in negotiation.options:
            body["logprobs"] = True
        for effort in negotiation.options.intersection(_EFFORTS):
            body["reasoning_effort"] = effort.value
        if _SCHEMA in negotiation.options:
            strict = hosted or dialects.for_openai(request.schema) is not None
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": strict, "schema": self._schema(request)},
            }
        elif request.schema is not None:
            system = with_schema_in_words(request)
            if _JSON_MODE in negotiation.options:
                body["response_format"] = {"type": "json_object"}
        body["messages"] = [{"role": "system", "content": system}] if system else []
        body["messages"].append({"role": "user", "content": request.prompt})
        return body

    def _read(self, body: bytes, request: ModelRequest) -> RawReply | ModelUnavailable:
        answer = _read_completion(body)
        if answer.tokens and self._was_cut(request, answer.tokens.input):
            return RequestRefused(
                f"the server read only {answer.tokens.input} tokens of the prompt; give the model "
                "a longer context (on Ollama, set OLLAMA_CONTEXT_LENGTH=32768 for the server)"
            )
        return answer

    def _was_cut(self, request: ModelRequest, read: int) -> bool:
        """Whether the server seems to have read only part of the prompt.

        Ollama silently drops what does not fit its context. It then reports a token count that
        exactly fills a context, or that is too low for the prompt.
        """
        if read < 1000 or _is_hosted(self._url):  # every context window is over 1,000 tokens
            return False
        if read in _FULL_CONTEXT_SIZES and is_local(self._url):
            return True
        return read < 0.9 * len(_PIECE.findall(f"{request.system} {request.prompt}"))


def _is_hosted(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(f".{_HOST}")  # regional hosts are subdomains


# Reading the response

# Any other finish reason, or none, is treated as a reply that was cut off.
_STOPS = ("stop", "eos")
_MIN_LOGPROB = -9999.0


class _Chunk(BaseModel):
    type: str = "text"
    text: str = ""


class _ChatMessage(BaseModel):
    content: str | list[_Chunk] | None = None  # Mistral sends a list, with its thinking in it
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(chunk.text for chunk in self.content if chunk.type == "text")
        return self.content or ""

    @property
    def shows_thinking(self) -> bool:
        chunks = self.content if isinstance(self.content, list) else []
        apart = str(self.reasoning or self.reasoning_content or "").strip()
        return bool(apart) or any(chunk.type == "thinking" for chunk in chunks)


class _Logprob(BaseModel):
    token: str
    logprob: float | None = None
    data: list[Annotated[int, Field(ge=0, le=255)]] | None = Field(None, alias="bytes")

    @property
    def finite(self) -> float:
        """The log-probability, or -9999 if it is missing or lower, as JSON cannot hold infinity."""
        known = self.logprob is not None and self.logprob > _MIN_LOGPROB
        return min(self.logprob or 0.0, 0.0) if known else _MIN_LOGPROB


class _ChatChoice(BaseModel):
    message: _ChatMessage | None = None  # a content filter may leave it out
    finish_reason: str | None = None
    scored: list[_Logprob] | None = Field(None, validation_alias=AliasPath("logprobs", "content"))

    @model_validator(mode="after")
    def _is_a_reply(self) -> Self:
        if self.message is None and self.finish_reason in (None, *_STOPS):
            raise ValueError("neither a message nor a reason for its absence")
        return self


class _ChatUsage(BaseModel):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    total_tokens: Count = 0
    cached: Count = nested("prompt_tokens_details", "cached_tokens")
    cache_writes: Count = nested("prompt_tokens_details", "cache_write_tokens")
    reasoning: Count = nested("completion_tokens_details", "reasoning_tokens")


class _Completion(BaseModel):
    choices: list[_ChatChoice] = Field(min_length=1)
    usage: _ChatUsage | None = None
    service_tier: str | None = None


def _read_completion(body: bytes) -> RawReply:
    reply = _Completion.model_validate_json(body)
    choice = reply.choices[0]
    message, reason = choice.message or _ChatMessage(), choice.finish_reason or ""
    finish: Finish = "stop" if reason in _STOPS else "length"
    # Gemini adds the filter's name after `content_filter`, so match only the start.
    if message.refusal or reason.startswith("content_filter"):
        finish = "refusal"
    text = message.refusal or message.text
    return RawReply(
        text,
        finish,
        _tokens(reply.usage) if reply.usage else None,
        reply.service_tier,
        _tokens_of(text, choice.scored) if choice.scored else None,
        message.shows_thinking,
    )


def _tokens(usage: _ChatUsage) -> TokenCounts:
    prompt, written, thinking = usage.prompt_tokens, usage.completion_tokens, usage.reasoning
    rest = usage.total_tokens - prompt if prompt else 0  # Gemini counts thinking only in the total
    # Most providers include thinking tokens in `completion_tokens`. A few report them separately.
    output = max(written + thinking if thinking > written else written, rest)
    thinking = thinking or (output - written if written else 0)
    return TokenCounts(prompt, output, usage.cached, usage.cache_writes, thinking=thinking)


def _tokens_of(text: str, scored: list[_Logprob]) -> tuple[tuple[str, float], ...]:
    """The tokens of `text` with their log-probabilities, without any thinking before it."""
    # A token can end in the middle of a character, so decode the tokens' bytes as one stream.
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    pieces = [decode(bytes(each.data)) if each.data else each.token for each in scored]
    tokens = [(piece, each.finite) for piece, each in zip(pieces, scored, strict=True)]
    answer = text.strip()
    start = "".join(pieces).rfind(answer)
    if not answer or start < 0:
        return tuple(tokens)
    return tuple(
        token
        for token, end in zip(tokens, accumulate(map(len, pieces)), strict=True)
        if end + (not token[0]) > start and end - len(token[0]) < start + len(answer)
    )
