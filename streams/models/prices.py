"""What a model costs: an upper bound before a call, and the real cost after it.

Listed prices come from the `genai-prices` package.
"""

import contextlib
import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from ...schemas.model import Price

_LOCAL_NAMES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc")


@dataclass(frozen=True, slots=True)
class TokenCounts:
    """The tokens of one call.

    `input` includes those `read` from the prompt cache and `written` to it, and `written` includes
    `written_for_an_hour`. `output` includes `thinking`.
    """

    input: int
    output: int
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0
    thinking: int = 0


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
    # The one-hour cache costs more, but only on request, and we never ask for it.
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
