"""The records of a repair: the patches, who made them, and how each attempt ended."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from .issue import Issue
from .json.values import Json

Operation: TypeAlias = dict[str, Json]
"""One RFC 6902 operation."""


class Tier(StrEnum):
    """The ways to repair a contract, from the cheapest to the most expensive.

    Tier 3 is reconsideration, which a policy allows under `reconsider`. Escalation is not a tier:
    it is the stage that passes a case to tier 3 or to a person.
    """

    NONE = "none"
    DETERMINISTIC = "deterministic"  # tier 1, by code
    MICRO_PATCH = "micro_patch"  # tier 2, by the patch model
    RECONSIDERATION = "reconsideration"  # tier 3, by the primary model


@dataclass(frozen=True, slots=True)
class Repair:
    """A change to a contract. `by` names the fix, model or person that made it.

    Framing, which turns text into JSON (by removing a code fence, say), has an empty `patch`, and
    its `notes` list what it removed or corrected. On a model's repair, `notes` names any guard that
    could not run.
    """

    tier: Tier
    by: str
    patch: list[Operation]
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Json]:
        notes = {"notes": self.notes} if self.notes else {}
        return {"tier": self.tier, "by": self.by, "patch": self.patch, **notes}


@dataclass(frozen=True, slots=True)
class Usage:
    """The calls, tokens and money spent on models. `cost_usd` is None if any price is unknown."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if mine is None or theirs is None else round(mine + theirs, 12),
        )


NO_USAGE = Usage()


class Result(StrEnum):
    """What became of one attempt."""

    APPLIED = "applied"
    REFUSED = "refused"  # the patch was malformed, or changed a path that the tier may not change
    STILL_INVALID = "still_invalid"  # applied, failed revalidation, and was undone
    ABSTAINED = "abstained"
    INTERRUPTED = "interrupted"  # the budget or the provider ended it before there was an answer


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try by one tier. `codes` are the issues to fix, and `faults` say why the try failed."""

    tier: Tier
    by: str
    result: Result
    codes: tuple[str, ...] = ()
    faults: tuple[Issue, ...] = ()
    usage: Usage = NO_USAGE


class Check(StrEnum):
    """What a model can be asked to check."""

    SECOND_QUESTION = "second_question"  # whether another model's repair is right
    CONFIRM = "confirm"  # whether the valid values at the type's `confirm` paths are right
    FINAL_ANSWER = "final_answer"  # whether the prose around a JSON document retracts that document


@dataclass(frozen=True, slots=True)
class Reading:
    """The record of one check by a model. A check changes no value, so it is not an Attempt.

    `passed` is None for the `second_question` check, whose result is recorded in the Attempt that
    it checked.
    """

    check: Check
    by: str
    usage: Usage = NO_USAGE
    passed: bool | None = None
