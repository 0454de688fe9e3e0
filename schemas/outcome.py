"""The one verdict that each input gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Any, Generic, Literal, Protocol

import orjson
from pydantic import AwareDatetime
from typing_extensions import TypeVar

from . import feedback
from .errors import FormatError, MicropatchError
from .finish import hit_token_limit, is_cut_off
from .issue import Issue
from .json.values import MISSING, Json, dumps, dumps_checked, parse_trusted
from .patch import Attempt, Reading, Repair, Tier, Usage
from .stored import build, read_versioned
from .submission import StoredSubmission

VERSION = 1
NO_USAGE = Usage()

Value = TypeVar("Value", covariant=True, default=Any)
"""What an accepted contract is to the program: a pydantic model's instance, or plain data."""


class Reason(StrEnum):
    """Why a contract failed closed."""

    BAD_INPUT = "bad_input"
    UNKNOWN_TYPE = "unknown_type"
    TOO_LARGE = "too_large"
    UNREADABLE = "unreadable"
    INVALID = "invalid"
    RULE_ERROR = "rule_error"
    PATCH_REFUSED = "patch_refused"
    NEEDS_CLARIFICATION = "needs_clarification"
    REPAIR_ABANDONED = "repair_abandoned"
    ATTEMPTS_EXHAUSTED = "attempts_exhausted"
    BUDGET_EXHAUSTED = "budget_exhausted"
    NO_MODEL = "no_model"
    MODEL_UNAVAILABLE = "model_unavailable"
    TYPE_CHANGED = "type_changed"
    BAD_MESSAGE = "bad_message"
    INTERNAL_ERROR = "internal_error"


# The detail of these is about the user's code or ours, and is no model's business.
_NOT_THE_WRITERS = (Reason.RULE_ERROR, Reason.INTERNAL_ERROR, Reason.BAD_MESSAGE)


class TypeAtHand(Protocol):
    def value(self, text: bytes) -> Json: ...

    def feedback(self, outcome: "Outcome") -> str: ...


@dataclass(frozen=True, slots=True)
class _StoredFeedback:
    """Stands in for the type of an outcome that was read back, so that it says what it said."""

    said: str

    def value(self, text: bytes) -> Json:
        return parse_trusted(text)

    def feedback(self, outcome: "Outcome") -> str:
        return self.said


class _FromGate:
    """A gate's outcome knows its type. That is no field, so a record or a pickle is only data."""

    __slots__ = ("_type",)
    _type: TypeAtHand | None

    def _bind(self, type: TypeAtHand | None) -> None:
        self._type = type

    def __getstate__(self) -> object:
        return None, {name: getattr(self, name) for name in Outcome.__dataclass_fields__}


@dataclass(slots=True, kw_only=True, repr=False)
class Outcome(_FromGate, Generic[Value]):
    """An accepted contract with its receipt, or a fail-closed record.

    `text` is the accepted contract's JSON: the input's own bytes where nothing was repaired.
    `issues` are all that were found if it was accepted, and the last ones if it failed.
    `detail` puts the reason in words, and `escalated` says why it went to tier 3, if it did.
    `usage` is the sum of what the `attempts` and the `readings` consumed.
    `seconds` is the working time by tier; time spent waiting on a topic is not in it.
    `time` is when the verdict was reached.

    `private` has the patterns of the contract's private values, for whatever shows it without its
    type. `known_keys` are those keys in the issues' paths that the schema names, and for a type
    with private values those in the contract too. It is None if the type was not at hand.
    """

    id: str
    type: str | None
    input: StoredSubmission
    text: bytes | None = None
    tier: Tier = Tier.NONE
    reason: Reason | None = None
    detail: str | None = None
    escalated: str | None = None
    issues: tuple[Issue, ...] = ()
    repairs: tuple[Repair, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    readings: tuple[Reading, ...] = ()
    usage: Usage = NO_USAGE
    seconds: Mapping[str, float] = field(default_factory=dict)
    time: AwareDatetime | None = field(default_factory=partial(datetime.now, UTC))
    schema_hash: str | None = None
    policy_hash: str | None = None
    private: tuple[str, ...] = ()
    known_keys: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        """Programs log this, so it leaves out the fields that hold a private value."""
        whole = ("input", "text", "repairs") if self.private else ()
        names = (name for name in Outcome.__dataclass_fields__ if name not in whole)
        return f"Outcome({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def accepted(self) -> bool:
        return self.reason is None

    @property
    def status(self) -> Literal["accepted", "failed"]:
        return "accepted" if self.reason is None else "failed"

    @property
    def contract(self) -> Json:
        """A fresh copy of the accepted contract, or None if it failed."""
        return None if self.text is None else parse_trusted(self.text)

    def unwrap(self) -> Value:
        """The pydantic model's instance, or plain data for a schema. Raises FailedClosed."""
        if self.text is None:
            raise FailedClosed(self)
        known = getattr(self, "_type", None)
        value: Value = known.value(self.text) if known else self.contract
        return value

    @property
    def feedback(self) -> str:
        """What to tell the model that wrote the contract. Empty if it was accepted."""
        if self.reason is None:
            return ""
        if self.reason in _NOT_THE_WRITERS:
            return feedback.NOT_CHECKED
        if self.reason is Reason.UNKNOWN_TYPE:
            return f"Nothing was done: {self.detail}".replace("no type", "no tool", 1)
        if self.reason is Reason.UNREADABLE and is_cut_off(self.input.finish_reason):
            ran_out = hit_token_limit(self.input.finish_reason)
            return feedback.CUT_OFF if ran_out else feedback.NOT_FINISHED
        known = getattr(self, "_type", None)
        return known.feedback(self) if known else feedback.describe(self.issues, None, MISSING)

    def to_json(self) -> bytes:
        """The outcome as one line, without its line break."""
        # Valid JSON has line breaks only between tokens, so dropping them changes no value.
        line = None if self.text is None else orjson.Fragment(self.text.translate(None, b"\r\n"))
        return dumps_checked(
            {
                "version": VERSION,
                "id": self.id,
                "type": self.type,
                "status": self.status,
                "tier": self.tier,
                "contract": line,
                "reason": self.reason,
                "detail": self.detail,
                **({} if self.reason is None else {"feedback": self.feedback}),
                "escalated": self.escalated,
                "issues": self.issues,
                "repairs": self.repairs,
                "attempts": self.attempts,
                **({"readings": self.readings} if self.readings else {}),
                "usage": self.usage,
                "seconds": self.seconds,
                "time": self.time,
                "schema_hash": self.schema_hash,
                "policy_hash": self.policy_hash,
                **({"private": self.private} if self.private else {}),
                **({} if self.known_keys is None else {"known_keys": self.known_keys}),
                "input": self.input,
            }
        )

    @classmethod
    def from_json(cls, data: bytes | str) -> "Outcome":
        """Read what `to_json` wrote. Raises FormatError for anything else."""
        fields = read_versioned(data, "an outcome", VERSION)
        accepted = fields.get("reason") is None
        if fields.get("status") != ("accepted" if accepted else "failed"):
            raise FormatError("not an outcome: its `status` is missing or contradicts its `reason`")
        if "contract" not in fields or not (accepted or fields["contract"] is None):
            raise FormatError("not an outcome: its `contract` is missing or contradicts `status`")
        try:
            fields["text"] = dumps(fields["contract"]) if accepted else None
        except ValueError as error:
            raise FormatError(f"not an outcome: its contract {error}") from None
        outcome = build(cls, {"time": None} | fields, "an outcome")
        if not accepted and isinstance(said := fields.get("feedback"), str):
            outcome._bind(_StoredFeedback(said))
        return outcome


class FailedClosed(MicropatchError):
    """`unwrap` was called on an outcome that has no contract."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return f"{self.outcome.type} failed closed as {self.outcome.reason}: {self.outcome.detail}"
