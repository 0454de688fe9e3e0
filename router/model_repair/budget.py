"""Ceilings on calls, money and time, checked before each call against the most it could cost."""

from ...schemas.json.values import dumps
from ...schemas.model import Model, ModelReply, ModelRequest, Price
from ...schemas.patch import Tier, Usage
from ...schemas.policy import Budget

_CHAT_TOKENS = 64  # what a provider may add around the messages


def call_limit(budget: Budget, tier: Tier) -> float:
    """How long one call may take. A budget above the default is for a slow model, which gets it."""
    return (60 if tier is Tier.RECONSIDERATION else 30) + max(0, budget.seconds - Budget().seconds)


def shortfall(
    budget: Budget, spent: Usage, seconds: float, model: Model, request: ModelRequest
) -> str | None:
    """Which ceiling the call could break; None if the budget covers it."""
    if spent.calls >= budget.calls:
        return f"the next call would pass budget.calls ({budget.calls})"
    if seconds >= budget.seconds:
        return f"no time is left of budget.seconds ({budget.seconds:g})"
    if budget.usd is None:
        return None
    if model.price is None or spent.cost_usd is None:
        return "budget.usd cannot be kept, because a model's price is unknown"
    most = _most(model.price, request)
    if spent.cost_usd + most > budget.usd:
        return (
            f"the next call could cost ${most:.6f}, and ${budget.usd - spent.cost_usd:.6f} "
            "is left of budget.usd"
        )
    return None


def affordable(budget: Budget, spent: Usage, model: Model, request: ModelRequest, more: int) -> int:
    """How many of `more` output tokens the money covers, on top of the request's own."""
    if budget.usd is None or model.price is None or not model.price.output:
        return more
    spare = budget.usd - (spent.cost_usd or 0) - _most(model.price, request)
    return int(max(0, min(more, spare / model.price.of(0, 1) - 1)))  # less one, for rounding


def usage_of_hung(budget: Budget, model: Model, request: ModelRequest) -> Usage:
    """A cancelled call may be billed, so under a cap it is charged the most it could cost."""
    if budget.usd is None or model.price is None:
        return usage_of(model, ModelReply(""))
    return Usage(1, 0, 0, _most(model.price, request))


def _most(price: Price, request: ModelRequest) -> float:
    # No token is shorter than a byte, so this holds for every tokenizer.
    size = len(dumps([request.system, request.prompt, request.schema])) + _CHAT_TOKENS
    return price.of(size, request.max_tokens)


def usage_of(model: Model, reply: ModelReply) -> Usage:
    cost = reply.cost_usd
    if cost is None and model.price is not None:
        cost = model.price.of(reply.input_tokens, reply.output_tokens)
    return Usage(1, reply.input_tokens, reply.output_tokens, cost)
