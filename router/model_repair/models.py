"""The three models that a gate can have: the patch model, the primary one and the second."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from ...schemas.contract_type import ContractType
from ...schemas.errors import MicropatchError
from ...schemas.model import Model, Price
from ...schemas.patch import Tier


class Role(StrEnum):
    """What a model is used for. The value is the keyword argument that a user passes it as."""

    PATCH = "patch_model"
    PRIMARY = "primary_model"
    SECOND = "second_model"


ROLE_OF = {Tier.MICRO_PATCH: Role.PATCH, Tier.RECONSIDERATION: Role.PRIMARY}
"""The model that makes each tier's repairs. The second model only checks, so it has no tier."""


class OptionNames(NamedTuple):
    """What error messages call the options for a model and its price, such as `--patch-model`."""

    model: str
    price: str


ARGUMENTS = {role: OptionNames(role.value, "open_model(price=...)") for role in Role}
_DESCRIPTIONS = {
    Role.PATCH: "a small model",
    Role.PRIMARY: "the primary model",
    Role.SECOND: "a second model",
}


class Models:
    """The configured models, by role.

    The constructor raises for a mistake that would otherwise show only in the middle of a repair,
    such as a cap on money for a model without a price.

    `thinkers` has the names of the models that needed extra tokens for thinking. Their later calls
    get those tokens from the start.
    """

    def __init__(
        self,
        types: Iterable[ContractType],
        by_role: Mapping[Role, Model | None],
        settings: Mapping[Role, OptionNames],
    ) -> None:
        self._by_role = {role: model for role, model in by_role.items() if model is not None}
        self._settings = settings
        self.thinkers: set[str] = set()
        for role, model in self._by_role.items():
            if lack := _lack(model):
                raise MicropatchError(
                    f"{settings[role].model} is a {type(model).__name__}, which is no model: "
                    f'{lack}. Give "openai:NAME", "anthropic:NAME" or a micropatch.Model; '
                    "ScriptedModel turns a function into one"
                )
        for contract_type in types:
            self._check_prices(contract_type)

    def of(self, role: Role) -> Model | None:
        return self._by_role.get(role)

    def missing(self, role: Role) -> str:
        option = self._settings[role].model
        return f"this needs {_DESCRIPTIONS[role]}, and none is configured ({option})"

    def _check_prices(self, contract_type: ContractType) -> None:
        policy = contract_type.policy
        for role, model in self._by_role.items():
            capped = policy.budget.usd is not None
            if capped and _uses(contract_type, role) and model.price is None:
                raise MicropatchError(
                    f"the type `{contract_type.name}` sets budget.usd, but the price of "
                    f"{model.name} is unknown; give it with {self._settings[role].price} "
                    "(dollars for a million tokens)"
                )


def max_attempts(contract_type: ContractType, tier: Tier) -> int:
    """How many attempts the type allows a model tier. It is 0 if the tier is not declared."""
    declared = (
        contract_type.policy.micro_patch
        if tier is Tier.MICRO_PATCH
        else contract_type.policy.reconsider
    )
    return declared.max_attempts if declared else 0


def _uses(contract_type: ContractType, role: Role) -> bool:
    policy = contract_type.policy
    if role is Role.SECOND:
        return bool(contract_type.spec.confirm) or policy.has_model_tier
    tier = Tier.MICRO_PATCH if role is Role.PATCH else Tier.RECONSIDERATION
    return policy.enabled and bool(max_attempts(contract_type, tier))


def _lack(model: object) -> str | None:
    """Why an object cannot be used as a model, or None if it can."""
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
