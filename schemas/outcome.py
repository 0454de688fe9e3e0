"""What the gate reports: each input's one outcome, its feedback for a model, and events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Any, Generic, Literal, Protocol

import orjson
from pydantic import AwareDatetime
from typing_extensions import TypeVar

from .errors import FormatError, MicropatchError
from .issue import Issue
from .json import pointer as pointers
from .json.values import (
    MISSING,
    Json,
    build,
    dumps,
    dumps_checked,
    parse_trusted,
    read_versioned,
    shorten,
)
from .json_schema import forms, messages
from .json_schema.index import SchemaIndex
from .patch import NO_USAGE, Attempt, Reading, Repair, Tier, Usage
from .submission import StoredSubmission, hit_token_limit, is_cut_off
from .text.spelling import listing

VERSION = 1
EVENT_VERSION = 1

Value = TypeVar("Value", covariant=True, default=Any)
"""The type that `Outcome.unwrap` returns: a pydantic model's instance, or plain data."""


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


# These failures come from the user's code or ours, so the model is not told their detail.
_NOT_THE_MODELS_FAULT = (Reason.RULE_ERROR, Reason.INTERNAL_ERROR, Reason.BAD_MESSAGE)
MAX_LINES = 12
CUT_OFF = "The JSON was cut off, so it was not used. Send all of it again."
NOT_FINISHED = "The JSON was cut off, malformed or withdrawn, so it was not used."
NOT_CHECKED = "The JSON could not be checked, so it was not used. The fault is on our side."
# The messages of these issues contain the correct value, which a model would just copy. So feedback
# uses these words instead.
_COMPUTED = {
    "derived": "this must agree with the other fields",
    "time_window": "this must agree with the time scope",
}
_LIMITS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
)


class TypeLink(Protocol):
    """What an outcome needs from its contract type, for `unwrap` and `feedback`."""

    def value(self, text: bytes) -> Json: ...

    def feedback(self, outcome: "Outcome") -> str: ...


@dataclass(frozen=True, slots=True)
class _StoredFeedback:
    """Stands in for the contract type of an outcome that was read from storage."""

    stored: str

    def value(self, text: bytes) -> Json:
        return parse_trusted(text)

    def feedback(self, outcome: "Outcome") -> str:
        return self.stored


class _FromGate:
    """Links an outcome to its type. The link is not a field, so it is never stored or pickled."""

    __slots__ = ("_type",)
    _type: TypeLink | None

    def _bind(self, type: TypeLink | None) -> None:
        self._type = type

    def __getstate__(self) -> object:
        return None, {name: getattr(self, name) for name in Outcome.__dataclass_fields__}


@dataclass(slots=True, kw_only=True, repr=False)
class Outcome(_FromGate, Generic[Value]):
    """The verdict on one input: an accepted contract with its repairs, or the reason for failure.

    - `text` is the accepted contract's JSON. If nothing was repaired, it is the input's own bytes.
    - `issues` are every issue that was found (if accepted), or those that remain (if failed).
    - `detail` puts the `reason` in words. `escalated` says why the contract was escalated, if so.
    - `usage` is the sum of what the `attempts` and the `readings` consumed.
    - `seconds` is the working time of each tier, without any time spent waiting on a topic.
    - `time` is when the verdict was reached.
    - `private` has the patterns of the private values, so that they can be masked without the type.
    - `known_keys` are the keys in the issues' paths that the schema names, and so are safe to show.
      For a type with private values, the contract's schema-named keys are included too. It is None
      if the type was not available.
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
        """Leaves out the fields that may hold a private value, since programs log outcomes."""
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
        """The contract as a pydantic instance or plain data. A failure raises FailedClosed."""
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
        if self.reason in _NOT_THE_MODELS_FAULT:
            return NOT_CHECKED
        if self.reason is Reason.UNKNOWN_TYPE:
            return f"Nothing was done: {self.detail}".replace("no type", "no tool", 1)
        if self.reason is Reason.UNREADABLE and is_cut_off(self.input.finish_reason):
            ran_out = hit_token_limit(self.input.finish_reason)
            return CUT_OFF if ran_out else NOT_FINISHED
        known = getattr(self, "_type", None)
        return known.feedback(self) if known else describe_issues(self.issues, None, MISSING)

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


# Writing the feedback that tells a model why its contract failed


def describe_issues(issues: Sequence[Issue], index: SchemaIndex | None, contract: Json) -> str:
    """Tell the model that wrote a contract why it failed, with one line for each issue.

    The text never suggests a value, because a model copies a suggestion whether or not it is true.
    So it leaves out an issue's candidates, and a schema's defaults, examples and descriptions. With
    an index and a contract, it adds the value that was found and what the schema allows.
    """
    lines = ["The JSON was refused, and nothing was done with it:"]
    for issue in issues[:MAX_LINES]:
        place = shorten(pointers.label(issue.path), 120)
        lines.append(f"- {place}: {_feedback_line(issue, index, contract)}")
    if len(issues) > MAX_LINES:
        lines.append(f"- and {len(issues) - MAX_LINES} more")
    return "\n".join(lines)


def _feedback_line(issue: Issue, index: SchemaIndex | None, contract: Json) -> str:
    own = _COMPUTED.get(issue.code) if issue.candidates else None
    parts = [own or shorten(issue.message, 600)]
    found = MISSING if contract is MISSING else pointers.get(contract, issue.path)
    has_value = issue.path and found is not MISSING
    if has_value and (own or messages.quote(found, 40)[:37] not in issue.message):
        parts.append(f"got {messages.quote(found)}")
    if index and issue.code == "required" and (allowed := _allowed(index, issue, contract)):
        parts.append(f"expected {allowed}")
    is_unknown_key = issue.code == "additional_properties"
    if index and is_unknown_key and not index.offered(issue.path, contract):
        keys = _keys_beside(index, issue.path, contract)
        parts += [f"the allowed keys are {listing(keys)}"] if keys else []
    return "; ".join(parts)


def _keys_beside(index: SchemaIndex, path: str, contract: Json) -> list[str]:
    """The keys allowed in the object that has the unknown key at `path`.

    In a union, only the branches that refuse that key and best match the object are used.
    """
    place, key = index.place(pointers.parent(path), contract), pointers.split(path)[-1:]
    holder = pointers.get(contract, pointers.parent(path))
    if not (key and isinstance(holder, dict)):
        return [name for name in place.names if name not in key]
    left = [f for f in index.walker.by_tag(place.flat, holder) if "object" in forms.types(f)]
    named = [forms.named_keys(form) for form in index.walker.conditioned(left, holder)]
    named = [keys for keys in named if key[0] not in keys]
    most = max((len(holder.keys() & keys) for keys in named), default=0)
    meant = {name for keys in named if len(holder.keys() & keys) == most for name in keys}
    return [name for name in place.names if name in meant]


def _allowed(index: SchemaIndex, issue: Issue, contract: Json) -> str:
    """Describe what the schema allows for a missing value, or return "" if it allows anything."""
    place = index.place(issue.path, contract)
    if place.choices:
        return messages.one_of(place.choices)
    if {"object", "array", "string", "null"} <= place.types:
        return ""
    limits = [f"{key} {messages.quote(v)}" for key in _LIMITS for v in place.keywords(key)[:1]]
    limits += [f"the keys {listing(place.names)}"] if place.names else []
    types = " or ".join(sorted(place.types))
    return f"{types} with {', '.join(limits)}" if limits else types


# Events that report on a contract's progress


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened on the way to an outcome.

    `id` is the submission's id, or None if the event sums up several submissions. `data` holds
    paths and counts, and never a value from the contract. A key can be such a value, so the paths
    have `*` for each key that the schema does not name.
    """

    name: str
    id: str | None
    type: str | None
    data: Mapping[str, Json]

    def to_json(self) -> bytes:
        head = {"version": EVENT_VERSION, "event": self.name, "id": self.id, "type": self.type}
        return dumps_checked({**head, **self.data})

    @classmethod
    def from_json(cls, data: bytes | str) -> "Event":
        """Read what `to_json` wrote. Raises FormatError for anything else."""
        rest = read_versioned(data, "an event", EVENT_VERSION)
        del rest["version"]
        head = {key: rest.pop(key, None) for key in ("id", "type")}
        return build(cls, {"name": rest.pop("event", None), **head, "data": rest}, "an event")


class EventSink(Protocol):
    """Any callable that takes an event, such as a list's `append`."""

    def __call__(self, event: Event, /) -> object: ...
