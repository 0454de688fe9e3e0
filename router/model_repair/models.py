"""The model of each tier, and the second model, which checks values and writes none."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...schemas.contract_type import ContractType
from ...schemas.errors import MicropatchError
from ...schemas.model import Model, Price
from ...schemas.patch import Tier
from .convergence import max_attempts


class Settings(NamedTuple):
    """How a user gives one tier its model and its price, in the words that a message should use."""

    model: str
    price: str


SECOND = Tier.NONE
"""The second model's key in a table by tier, since it belongs to none."""

ARGUMENTS = {
    SECOND: Settings("second_model", "open_model(price=...)"),
    Tier.MICRO_PATCH: Settings("patch_model", "open_model(price=...)"),
    Tier.RECONSIDERATION: Settings("primary_model", "open_model(price=...)"),
}
_ROLES = {
    Tier.MICRO_PATCH: "a small model",
    Tier.RECONSIDERATION: "the primary model",
    SECOND: "a second model",
}


class Models:
    """Refuses at once what would fail only in the middle of a repair.

    `thinkers` names the models that answered only when given room to think. It spares their later
    calls a first try without room.
    """

    def __init__(
        self,
        types: Iterable[ContractType],
        by_tier: Mapping[Tier, Model | None],
        settings: Mapping[Tier, Settings],
    ) -> None:
        self._by_tier = {tier: model for tier, model in by_tier.items() if model is not None}
        self._settings = settings
        self.thinkers: set[str] = set()
        for tier, model in self._by_tier.items():
            if lack := _lack(model):
                raise MicropatchError(
                    f"{settings[tier].model} is a {type(model).__name__}, which is no model: "
                    f'{lack}. Give "openai:NAME", "anthropic:NAME" or a micropatch.Model; '
                    "ScriptedModel turns a function into one"
                )
        for contract_type in types:
            self._check_prices(contract_type)

    def of(self, tier: Tier) -> Model | None:
        return self._by_tier.get(tier)

    def missing(self, tier: Tier) -> str:
        return f"this needs {_ROLES[tier]}, and none is configured ({self._settings[tier].model})"

    def _check_prices(self, contract_type: ContractType) -> None:
        policy = contract_type.policy
        for tier, model in self._by_tier.items():
            capped = policy.budget.usd is not None
            if capped and _uses(contract_type, tier) and model.price is None:
                raise MicropatchError(
                    f"the type `{contract_type.name}` sets budget.usd, but the price of "
                    f"{model.name} is unknown; give it with {self._settings[tier].price} "
                    "(dollars for a million tokens)"
                )


def _uses(contract_type: ContractType, tier: Tier) -> bool:
    policy = contract_type.policy
    if tier is SECOND:
        return bool(contract_type.spec.confirm) or policy.has_model_tier
    return policy.enabled and bool(max_attempts(contract_type, tier))


def _lack(model: object) -> str | None:
    if isinstance(model, type):
        return f"it is the class {model.__name__}, and not an instance"
    if not callable(getattr(model, "complete", None)):
        return "it has no `async def complete(request)`"
    if not isinstance(getattr(model, "name", None), str):
        return "it has no `name`"
    price = getattr(model, "price", False)
    if price is not None and not isinstance(price, Price) and not hasattr(price, "of"):
        return "it needs a `price`, which is a micropatch.Price or None"
    return None
