"""What the gate asks of a language model, whoever serves it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from .issue import Issue
from .json.values import Json


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """`schema` is the JSON Schema of the reply. `timeout` is this call's limit, retries too.

    `thinking_tokens` is the part of `max_tokens` that the gate added as room for thinking.
    `spare_seconds` is what the budget has beyond `timeout`, for a wait that a provider asks for.
    `for_second` sends it to the second model, or to the tier's own where there is none.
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
    """`input_tokens` counts cached tokens too. Without `cost_usd`, the model's price applies.

    `logprobs` has each token of `text` with its log-probability, where the provider gives them.
    `thinking_tokens` is the part of `output_tokens` that went on thinking, where that is known.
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
        """The most that a token can cost, or None where that is unknown."""

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        """Answer once. Retry the transport inside, and raise ModelUnavailable on giving up."""


CLOSEST = "closest options"
"""The fact that has some of the options, where there are too many to list."""


@dataclass(frozen=True, slots=True)
class Target:
    """A value to ask for. The model knows it by `name`; only code knows its `path`.

    `choices` are all the values that the schema lists, or none: never some of them. `request` is
    the user's, and `description` the field's. A `removable` key may be taken away. For an
    `unknown` key, `absent` has each key that could take its value, with its description, and
    `elsewhere` each place one level up or down that could: its pointer, by a label.

    An object that is too large to write again is mended by its keys. If it fits several of its
    forms, one of its `surplus` keys is to go. If it fits none, it `gains` what `schema` describes.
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
        """Whether it is the key that is wrong, and not its value."""
        return any(issue.unknown_key and issue.target == self.path for issue in self.issues)
