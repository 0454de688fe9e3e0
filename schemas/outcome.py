"""The one verdict that each input gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Literal

import orjson
from pydantic import AwareDatetime

from .errors import FormatError
from .issue import Issue
from .json.values import Json, dumps, dumps_checked, parse_checked
from .patch import Attempt, Repair, Tier, Usage
from .stored import build, read_versioned
from .submission import StoredSubmission

VERSION = 1
NO_USAGE = Usage()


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


@dataclass(slots=True, kw_only=True)
class Outcome:
    """An accepted contract with its receipt, or a fail-closed record.

    `text` is the accepted contract's JSON: the input's own bytes where nothing was repaired.
    `issues` are all that were found if it was accepted, and the last ones if it failed.
    `detail` puts the reason in words, and `escalated` says why it went to tier 3, if it did.
    `seconds` is the working time by tier; time spent waiting on a topic is not in it.
    `time` is when the verdict was reached.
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
    usage: Usage = NO_USAGE
    seconds: Mapping[str, float] = field(default_factory=dict)
    time: AwareDatetime | None = field(default_factory=partial(datetime.now, UTC))
    schema_hash: str | None = None
    policy_hash: str | None = None

    @property
    def accepted(self) -> bool:
        return self.reason is None

    @property
    def status(self) -> Literal["accepted", "failed"]:
        return "accepted" if self.reason is None else "failed"

    @property
    def contract(self) -> Json:
        """A fresh copy of the accepted contract, or None if it failed."""
        return None if self.text is None else parse_checked(self.text)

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
                "escalated": self.escalated,
                "issues": self.issues,
                "repairs": self.repairs,
                "attempts": self.attempts,
                "usage": self.usage,
                "seconds": self.seconds,
                "time": self.time,
                "schema_hash": self.schema_hash,
                "policy_hash": self.policy_hash,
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
        return build(cls, {"time": None} | fields, "an outcome")
