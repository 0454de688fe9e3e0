"""What the gate asks of a language model, whichever provider serves it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from .issue import Issue
from .json.values import Json


@dataclass(frozen=True, slots=True)
class Price:
    """A model's price, in US dollars per million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """One question for a model.

    - `schema`: the JSON Schema of the reply, if it has one.
    - `timeout`: the seconds that this call may take, including its retries.
    - `logprobs`: whether to ask for the log-probability of each token.
    - `thinking_tokens`: the part of `max_tokens` that the gate added for thinking.
    - `spare_seconds`: the time budget left after `timeout`, used only if a provider says to wait.
    - `for_second`: whether to ask the second model, if there is one, instead of the tier's model.
    """

    system: str
    prompt: str
    schema: Json = None
    max_tokens: int = 256
    timeout: float = 60.0
    logprobs: bool = False
    thinking_tokens: int = 0
    spare_seconds: float = 0
    for_second: bool = False


@dataclass(frozen=True, slots=True)
class ModelReply:
    """A model's answer, and what it used.

    `input_tokens` includes cached tokens. If `cost_usd` is None, the model's `price` is used.
    `logprobs` has each token of `text` with its log-probability, if the provider gives them.
    `thinking_tokens` is the part of `output_tokens` that went on thinking, if that is known.
    """

    text: str
    finish: Literal["stop", "length", "refusal"] = "stop"
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    logprobs: tuple[tuple[str, float], ...] | None = None
    thinking_tokens: int = 0


class Model(Protocol):
    """A language model. `name` is recorded as the author of its repairs."""

    @property
    def name(self) -> str: ...

    @property
    def price(self) -> Price | None:
        """The price per token (the highest, if it varies), or None if it is unknown."""

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        """Answer one request, retrying network errors. Raise ModelUnavailable to give up."""


CLOSEST = "closest options"
"""The key in `Target.facts` that lists the closest options, when there are too many to show all."""


@dataclass(frozen=True, slots=True)
class Target:
    """One value that tier 2 asks its model for. The model sees its `name`, and never its `path`.

    - `choices`: every value that the schema lists, or none if that would be too long.
    - `facts`: the evidence or the neighbouring values to show, by name.
    - `request`, `description`: the user's request, and the field's description.
    - `removable`: whether the key may be removed instead.
    - `absent`: for an unknown key, the keys that it could become, with their descriptions.
    - `elsewhere`: for an unknown key, the paths one level up or down that its value could move to.
    - `surplus`: for a large object that fits several union branches, the keys that may be removed.
    - `gains`: true for a large object that fits no branch. `schema` then describes the keys to add.
    """

    name: str
    path: str
    issues: tuple[Issue, ...]
    schema: Json
    choices: Sequence[Json]
    facts: dict[str, Json]
    _: KW_ONLY
    request: str = ""
    description: str = ""
    removable: bool = False
    absent: Mapping[str, str] = field(default_factory=dict)
    elsewhere: Mapping[str, str] = field(default_factory=dict)
    surplus: Sequence[str] = ()
    gains: bool = False

    @property
    def unknown(self) -> bool:
        """Whether the target is an unknown key, as opposed to a wrong or missing value."""
        return any(issue.unknown_key and issue.target == self.path for issue in self.issues)
