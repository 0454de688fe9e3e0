"""Reading a chat completion, in the forms that OpenAI, gateways and local servers send."""

import codecs
from itertools import accumulate
from typing import Annotated, Self

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from .prices import Tokens
from .provider import Answer, Finish

# Any other reason, or none, does not show that the model had finished.
_STOPS = ("stop", "eos")
_LEAST_LOGPROB = -9999.0


class _Chunk(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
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
        """Servers write minus infinity in several ways, and a recording can hold none of them."""
        known = self.logprob is not None and self.logprob > _LEAST_LOGPROB
        return min(self.logprob or 0.0, 0.0) if known else _LEAST_LOGPROB


class _Logprobs(BaseModel):
    content: list[_Logprob] | None = None


class _Choice(BaseModel):
    message: _Message | None = None  # a filter may leave it out
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None

    @model_validator(mode="after")
    def _is_a_reply(self) -> Self:
        if self.message is None and self.finish_reason in (None, *_STOPS):
            raise ValueError("neither a message nor a reason for its absence")
        return self


class _Cache(BaseModel):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None


class _Output(BaseModel):
    reasoning_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _Cache | None = None
    completion_tokens_details: _Output | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    service_tier: str | None = None


def read_completion(body: bytes) -> Answer:
    reply = _Completion.model_validate_json(body)
    choice = reply.choices[0]
    message, reason = choice.message or _Message(), choice.finish_reason or ""
    finish: Finish = "stop" if reason in _STOPS else "length"
    if message.refusal or reason.startswith("content_filter"):  # Gemini adds which filter
        finish = "refusal"
    text = message.refusal or message.text
    scored = choice.logprobs.content if choice.logprobs else None
    return Answer(
        text,
        finish,
        _tokens(reply.usage) if reply.usage else None,
        reply.service_tier,
        _tokens_of(text, scored) if scored else None,
        message.shows_thinking,
    )


def _tokens(usage: _Usage) -> Tokens:
    cache = usage.prompt_tokens_details or _Cache()
    prompt = usage.prompt_tokens or 0  # cached tokens are a part of these
    written = usage.completion_tokens or 0
    thinking = (usage.completion_tokens_details or _Output()).reasoning_tokens or 0
    rest = (usage.total_tokens or 0) - prompt if prompt else 0  # Gemini counts thinking only here
    # Most providers count thinking as a part of the completion. A few count it on top.
    output = max(written + thinking if thinking > written else written, rest)
    return Tokens(
        prompt,
        output,
        thinking=thinking or (output - written if written else 0),
        read=cache.cached_tokens or 0,
        written=cache.cache_write_tokens or 0,
    )


def _tokens_of(text: str, scored: list[_Logprob]) -> tuple[tuple[str, float], ...]:
    """The tokens that spell `text`. Some servers list those of the thinking before them."""
    # A token can end inside a character, and then only its bytes say what it was.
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
