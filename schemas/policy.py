"""A contract type's file, as data: what is valid, and who may repair what.

Each field here is a key of that file. docs/contract-types.md describes them for users.
"""

from collections.abc import Callable
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    model_validator,
)

from .calendar import Calendar
from .choices import OptionSource
from .json.pointer import is_pointer
from .json.values import Json
from .references import Collection
from .text.locales import locale_fault


def _pattern(text: str) -> str:
    if not is_pointer(text):
        raise ValueError(f"expected a path such as /lines/*/unit, got {text!r}")
    return text


def _locale(name: str) -> str:
    if fault := locale_fault(name):
        raise ValueError(fault)
    return name


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """A validator that keeps a string as it is, unless `parse` raises ValueError for it."""

    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


Pattern: TypeAlias = Annotated[str, AfterValidator(_pattern)]
Items: TypeAlias = Annotated[Pattern, _parsed_by(Collection.of)]
Count: TypeAlias = Annotated[StrictInt, Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Guard: TypeAlias = Literal["planted_text", "evidence", "confidence", "second_question"]


class ModelTier(Section):
    """What one model tier may change.

    `locked` adds to the type's own locks, and `remove` lists the paths where content may be
    deleted. `guards` hold back an answer that is valid but may be wrong. `min_confidence` is the
    `confidence` guard's threshold.
    """

    allow: tuple[Pattern, ...]
    locked: tuple[Pattern, ...] = ()
    remove: tuple[Pattern, ...] = ()
    guards: tuple[Guard, ...] = ()
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.4


class MicroPatch(ModelTier):
    """Tier 2's permissions. Do not change a default: policy hashes leave default values out."""

    max_operations: Count = 4
    max_attempts: Count = 2
    guards: tuple[Guard, ...] = ("planted_text", "evidence", "confidence", "second_question")


class Reconsider(ModelTier):
    """Tier 3's permissions. `failing_only` says how much of `allow` one answer may change.

    True permits changes only at or below the paths that the issues name, and False permits all of
    `allow`. By default, a valid value may change only to resolve a semantic issue.
    """

    max_attempts: Count = 1
    guards: tuple[Guard, ...] = ("planted_text", "evidence", "second_question")
    failing_only: StrictBool | None = None


class Budget(Section):
    usd: Annotated[float, Field(ge=0, strict=True)] | None = None
    calls: Annotated[StrictInt, Field(ge=0)] = 12
    seconds: Annotated[float, Field(gt=0, strict=True)] = 120


class TimeWindow(Section):
    """The names of the keys that hold a time scope, such as LAST_WEEK, and its start and end."""

    scope: str = "canonical_scope"
    start: str = "start_date"
    end: str = "end_date"


class RepairPolicy(Section):
    """The `repair` key: tier 1's fixes, the two model tiers and their budget."""

    enabled: StrictBool = True
    framing: StrictBool = False
    yaml: StrictBool = False
    tool_calls: StrictBool = False
    lossless: tuple[Pattern, ...] = ()
    key_aliases: dict[Pattern, dict[str, str]] = {}
    convert: dict[Pattern, str] = {}
    enums: tuple[Pattern, ...] = ()
    aliases: dict[Pattern, dict[str, Json]] = {}
    settle_names: StrictBool = False
    defaults: dict[Pattern, Json] = {}
    casts: tuple[Pattern, ...] = ()
    derived: dict[Pattern, str] = {}
    time_windows: dict[Pattern, TimeWindow] = {}
    resolvers: dict[Pattern, str] = {}
    forced: tuple[Pattern, ...] = ()
    restore: dict[Items, Pattern] = {}
    drop: dict[Pattern, tuple[str, ...]] = {}
    composed: tuple[Pattern, ...] = ()
    micro_patch: MicroPatch | None = None
    reconsider: Reconsider | None = None
    budget: Budget = Budget()

    @property
    def mends_calls(self) -> bool:
        return self.enabled and self.tool_calls

    @property
    def has_model_tier(self) -> bool:
        return self.enabled and bool(self.micro_patch or self.reconsider)


class TypeSpec(Section):
    """The top-level keys of a contract type's file."""

    version: Literal[1] = 1
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    schema_file: str | None = Field(default=None, alias="schema")
    model: str | None = None
    rules: tuple[str, ...] = ()
    references: dict[Pattern, Items] = {}
    choices: dict[Pattern, Annotated[str, _parsed_by(OptionSource.of)]] = {}
    loop: str | None = None
    locked: tuple[Pattern, ...] = ()
    private: tuple[Pattern, ...] = ()
    confirm: tuple[Pattern, ...] = ()
    closed: tuple[Pattern, ...] = ()
    locale: Annotated[str, AfterValidator(_locale)] | None = None
    calendar: Calendar = Calendar()
    repair: RepairPolicy = RepairPolicy(enabled=False)

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if (self.schema_file is None) == (self.model is None):
            raise ValueError(
                "expected exactly one of `schema` (a JSON Schema file) and `model` (module:Class)"
            )
        return self
