"""What all providers share: the deadline, the retries and the cost of a call.

A provider subclasses `ProviderModel` and fills in its five abstract methods. We call the SDK for
the raw response and parse the body ourselves, because the SDKs do not check what a server sends.
Their own retries are turned off, since those would not know our deadline.
"""

import asyncio
import contextlib
import inspect
import ipaddress
import logging
import time
import weakref
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices
from pydantic import (
    AliasPath,
    BeforeValidator,
    Field,
    NonNegativeInt,
    ValidationError,
)

from ...schemas.errors import MicropatchError, ModelUnavailable, NoAnswer, Postponed, RequestRefused
from ...schemas.json.values import dumps
from ...schemas.model import ModelReply, ModelRequest, Price
from ..runner import close_on, in_background, on_own_thread
from . import OwnServer
from .retry import MAX_TRIES, CallFailure, Negotiation, Preferences, ServerLimits, checked_body

Finish = Literal["stop", "length", "refusal"]
Count = Annotated[NonNegativeInt, BeforeValidator(lambda count: 0 if count is None else count)]
"""A token count in a response. Some servers send null for 0."""


def nested(*keys: str) -> Any:
    """A `Count` field that is read from a nested object of the response, and is 0 if absent."""
    return Field(0, validation_alias=AliasPath(*keys))


@dataclass(frozen=True, slots=True)
class TokenCounts:
    """The tokens of one call.

    `read` and `written` are the input tokens read from and written to the prompt cache. They are
    part of `input`, `written_for_an_hour` is part of `written`, and `thinking` is part of `output`.
    """

    input: int
    output: int
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0
    thinking: int = 0


@dataclass(frozen=True, slots=True)
class RawReply:
    """A provider's reply before it is priced. `tokens` is None if the server counted none."""

    text: str
    finish: Finish
    tokens: TokenCounts | None
    service_tier: str | None = None
    logprobs: tuple[tuple[str, float], ...] | None = None
    shows_thinking: bool = False


class ProviderModel(ABC):
    """A model that is called through a provider's SDK.

    `source` says where the client comes from. It is None for the provider's environment variables,
    an OwnServer, or the user's own client. A user's client keeps every setting but its retries.
    """

    provider: ClassVar[str]
    sdk: Any

    def __init__(self, model: str, price: Price | None, source: object) -> None:
        self.name, self._model = f"{self.provider}:{model}", model
        self._url_setting = f"{self.provider.upper()}_BASE_URL"
        self._key_setting = f"{self.provider.upper()}_API_KEY"
        self._is_users_client = False
        if source is None:
            self._client = self._open(None)
        elif isinstance(source, OwnServer):
            self._url_setting, self._key_setting = source.url_setting, source.key_setting
            self._client = self._open(source)
        else:
            self._url_setting, self._key_setting = "your client's base_url", "your client"
            self._client, self._is_users_client = self._copy_of(source), True
        # The SDK imports the endpoint lazily. Do that now, so the first call is not slowed by it.
        self._api = self._endpoint(self._client)
        self._is_async = inspect.iscoroutinefunction(self._client.close)
        self._url = str(self._client.base_url)
        address = urlsplit(self._url)
        usual_port = 443 if address.scheme == "https" else 80
        self.host_and_port = address.hostname, address.port or usual_port
        self._pricing = Pricing(self.provider, model, self._url, price)
        self.price = self._pricing.ceiling
        self._limits = ServerLimits()
        self._warned = False
        self._loop: asyncio.AbstractEventLoop | None = None

    @abstractmethod
    def _open(self, own: OwnServer | None) -> Any:
        """Make an async SDK client. Raises MicropatchError if a key or address is wrong."""

    @abstractmethod
    def _endpoint(self, client: Any) -> Any:
        """The part of the client whose `create` method returns a raw response."""

    @abstractmethod
    def _preferences(self, request: ModelRequest) -> Preferences:
        """The optional fields that this request should have if the server takes them."""

    @abstractmethod
    def _body(self, request: ModelRequest, negotiation: Negotiation) -> dict[str, Any]:
        """The arguments for the SDK's `create`, minus any options that the server has rejected."""

    @abstractmethod
    def _read(self, body: bytes, request: ModelRequest) -> RawReply | ModelUnavailable:
        """Parse a response body. Raises ValidationError if it is not a model's reply."""

    def _copy_of(self, client: Any) -> Any:
        """Copy the user's SDK client, with its retries turned off. The two share connections."""
        try:
            self._endpoint(client)
            return client.with_options(max_retries=0)
        except AttributeError:
            raise MicropatchError(
                f"{self.name} needs a client of the `{self.provider}` package, "
                f"got {type(client).__name__}"
            ) from None

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        call = self._call(request, time.monotonic() + request.timeout)
        # A user's client is tied to the user's event loop. Ours runs on one background loop, so
        # that it can keep its connections whichever loop or thread calls it.
        result = await (call if self._is_users_client else asyncio.wrap_future(in_background(call)))
        if isinstance(result, ModelUnavailable):
            # Raised here, outside any `except`, so that it is not chained to an SDK error, whose
            # headers and body may hold the key or the prompt.
            result.args = (f"{self.name}: {result}",)
            raise result
        unscored = request.logprobs and result.finish == "stop" and not result.logprobs
        if unscored and not self._warned:
            self._warned = True
            logging.getLogger("micropatch").warning(
                f"{self.name} gives no log-probabilities, so the confidence guard cannot run"
            )
        return self._priced(result, request)

    def _priced(self, raw: RawReply, request: ModelRequest) -> ModelReply:
        """Add the cost. Missing token counts are estimated high, so that no call looks free."""
        counted = tokens = raw.tokens or TokenCounts(0, 0)
        # Trust a count of 0 output tokens only if the reply is empty and the input was counted.
        if not counted.output and (raw.text or not counted.input):
            tokens = replace(tokens, output=request.max_tokens)
        if not counted.input:
            sent = dumps([request.system, request.prompt, request.schema])
            tokens = replace(tokens, input=len(sent) // 3 + 1)
        cost = self._pricing.cost(tokens, raw.service_tier)

        output, thinking = tokens.output, tokens.thinking
        size = len(raw.text.encode(errors="replace"))
        if raw.finish == "length" and raw.text and not counted.output:
            # The cost assumes that all `max_tokens` were used. But report no more tokens than the
            # text has bytes, or the extra would be mistaken for hidden thinking.
            output = min(output, size)
        if raw.shows_thinking and not thinking:
            thinking = max(1, output - size // 4)  # the text itself has about four bytes a token
        return ModelReply(raw.text, raw.finish, tokens.input, output, cost, raw.logprobs, thinking)

    async def _call(self, request: ModelRequest, deadline: float) -> RawReply | ModelUnavailable:
        """Get a reply before the deadline. Errors are returned, not raised."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop and not self._is_users_client:
            if self._loop is not None:  # the process has forked, and needs connections of its own
                self._client = self._client.copy(http_client=self.sdk.DefaultAsyncHttpxClient())
                self._api = self._endpoint(self._client)
            weakref.finalize(self, close_on, loop, self._client.close)
            self._loop = loop
        late = NoAnswer(f"no answer within the {max(request.timeout, 0):.3g} s allowed")
        if deadline <= time.monotonic():
            return late
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                return await self._send_with_retries(request, deadline)
        except TimeoutError:
            return late
        except self.sdk.APITimeoutError:
            return NoAnswer("no answer within the client's timeout")
        except ValidationError:
            # No retry: the call may have been billed, and the budget covers only one.
            why = f"the response is not a model's reply; check {self._url_setting}"
        except Exception as error:  # such as a login that expired, or text that cannot be sent
            why = f"the request could not be made ({type(error).__name__})"
        return ModelUnavailable(why)

    async def _send_with_retries(
        self, request: ModelRequest, deadline: float
    ) -> RawReply | ModelUnavailable:
        """Send the request, dropping refused options and retrying outages."""
        negotiation = Negotiation(self._limits, self._preferences(request), request.max_tokens)
        tries = 0
        while True:
            try:
                answer = self._read(await self._send(request, negotiation), request)
            except CallFailure as failure:
                if failure.finish:
                    # A reply that hit its token limit shows that the server accepted the optional
                    # fields. A content filter's refusal does not, since the filter may run first.
                    if failure.finish == "length":
                        negotiation.note_answer()
                    return RawReply("", failure.finish, None)
                if not failure.spend_cap and negotiation.adjust(failure):
                    continue
                tries += 1
                why = failure.explain(self._url_setting, self._key_setting)
                why += f" ({tries} tries)" if tries > 1 else ""
                if not failure.transient or tries == MAX_TRIES:
                    return (RequestRefused if failure.is_bad_request else ModelUnavailable)(why)
                pause = failure.pause(tries)
                if time.monotonic() + pause >= deadline:
                    why += f"; a wait of {pause:.1f} s would pass the time limit"
                    return Postponed(why, pause) if failure.retry_after() else ModelUnavailable(why)
                await asyncio.sleep(pause)
            else:
                negotiation.note_answer()
                return answer

    async def _send(self, request: ModelRequest, negotiation: Negotiation) -> bytes:
        """Make one HTTP request and return its body. Raises CallFailure."""
        create = partial(self._api.create, **self._body(request, negotiation))
        if self._is_users_client:
            # A blocking call cannot be cancelled, so cap the client's own timeout at ours.
            own = getattr(self._client.timeout, "read", self._client.timeout)
            if own is None or own > request.timeout:
                create = partial(create, timeout=request.timeout)
            # A pooled connection would fail if the next call came on another event loop.
            if self._is_async:
                create = partial(create, extra_headers={"Connection": "close"})
        try:
            if self._is_async:
                response = (await create()).http_response
                await response.aread()
            else:
                response = (await asyncio.wrap_future(on_own_thread(create))).http_response
        except self.sdk.APIStatusError as error:
            response = error.response
            raise CallFailure(response.status_code, response.text, response.headers) from None
        except self.sdk.APITimeoutError:
            raise
        except self.sdk.APIConnectionError:
            raise CallFailure from None
        return checked_body(response.content, response.headers)


def with_schema_in_words(request: ModelRequest) -> str:
    """The system text with the reply's schema, for when the server will not enforce it."""
    schema = dumps(request.schema).decode()
    if schema in request.system or schema in request.prompt:
        return f"{request.system}\nReply with JSON only.".lstrip()
    return f"{request.system}\nReply with JSON only, to this schema: {schema}".lstrip()


# Prices. The listed ones come from the `genai-prices` package.

_LOCAL_NAMES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc")


class Pricing:
    """A model's prices: the user's own if given, and otherwise the listed ones.

    `ceiling` is the highest price that can apply. It is None if the price is unknown.
    """

    def __init__(self, provider: str, model: str, url: str, override: Price | None) -> None:
        self._listed = None if override or is_local(url) else _look_up(provider, model, url)
        self.ceiling = _ceiling(self._listed[1]) if self._listed else override

    def cost(self, tokens: TokenCounts, service_tier: str | None) -> float | None:
        if self.ceiling is None:
            return None
        if self._listed:
            provider, model = self._listed
            # The library raises if the counts contradict each other. We then charge the ceiling.
            with contextlib.suppress(ValueError):
                usage = Usage(
                    input_tokens=tokens.input,
                    output_tokens=tokens.output,
                    output_reasoning_tokens=tokens.thinking,
                    cache_read_tokens=tokens.read,
                    cache_write_tokens=tokens.written,
                    cache_write_1h_tokens=tokens.written_for_an_hour,
                )
                context = {"service_tier": service_tier} if service_tier else None
                return float(model.calc_price(usage, provider, price_context=context).total_price)
        return self.ceiling.of(tokens.input, tokens.output)


def is_local(url: str) -> bool:
    """Whether the address is on this machine or a private network, and so has no list price."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_NAMES)


def _look_up(provider_id: str, model: str, url: str) -> tuple[Provider, ModelInfo] | None:
    prices = get_snapshot()
    try:
        provider = prices.find_provider(None, None, url)
    except LookupError:
        # An unlisted address that serves a listed model is most likely a gateway to its provider.
        provider = prices.find_provider(None, provider_id, None)
    try:
        return prices.find_provider_model(model, provider, None, None)
    except LookupError:
        return None


def _ceiling(model: ModelInfo) -> Price | None:
    """The highest rates that can apply from today on, at any hour, prompt length or cache use."""
    now = datetime.now(UTC)
    rates = [model.get_prices(now)]
    if isinstance(model.prices, list):
        rates += [
            each.prices
            for each in model.prices
            if each.constraint and getattr(each.constraint, "start_date", now.date()) >= now.date()
        ]
        rates += [model.get_prices(now.replace(hour=hour)) for hour in range(24)]
    # Leave out the higher price of the one-hour prompt cache, since we never ask for that cache.
    into = _highest(rates, "input_mtok", "cache_write_mtok")
    out = _highest(rates, "output_mtok", "output_reasoning_mtok")
    return None if into is None or out is None else Price(into, out)


def _highest(rates: list[ModelPrice], *keys: str) -> float | None:
    found: list[Decimal] = []
    for rate in (getattr(each, key, None) for each in rates for key in keys):
        if isinstance(rate, TieredPrices):
            found += [rate.base, *(tier.price for tier in rate.tiers)]
        elif rate is not None:
            found.append(rate)
    return float(max(found)) if found else None
