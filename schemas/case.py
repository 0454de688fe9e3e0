"""A contract under repair. A case is the message that one stage of the flow sends to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum, auto
from operator import attrgetter

from .issue import Issue
from .json.values import Json, build, dumps_checked, parse_lossless, read_versioned
from .outcome import Reason
from .patch import NO_USAGE, Attempt, Check, Reading, Repair, Tier, Usage
from .submission import StoredSubmission

VERSION = 1
MAX_ROUNDS = 64
"""The most rounds of repair that one contract may go through."""


class Stage(StrEnum):
    VALIDATOR = "validator"
    ROUTER = "router"
    DETERMINISTIC = "deterministic"
    MICRO_PATCH = "micro-patch"
    ESCALATION = "escalation"
    APPLIER = "applier"


TIER_OF = {
    Stage.DETERMINISTIC: Tier.DETERMINISTIC,
    Stage.MICRO_PATCH: Tier.MICRO_PATCH,
    Stage.ESCALATION: Tier.RECONSIDERATION,
}
"""The tier whose repairs each stage proposes. The other stages propose none."""


@dataclass(frozen=True, slots=True)
class Proposal:
    """The changes that a tier asks for.

    `text` is set if tier 1 had to turn the input into strict JSON, for example by removing a code
    fence. It is the resulting JSON.
    """

    tier: Tier
    repairs: tuple[Repair, ...]
    codes: tuple[str, ...] = ()
    usage: Usage = NO_USAGE
    text: bytes | None = None


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a tier will not be tried again."""

    tier: Tier
    reason: Reason
    detail: str


@dataclass(kw_only=True, repr=False)
class Case:
    """All that is known about one repair, so that any worker can take the next step.

    Stages share the same Case object, so never edit it. Call `but` to get a changed copy.
    """

    stage: Stage  # the stage that must handle the case next
    type: str
    schema_hash: str
    policy_hash: str
    input: StoredSubmission
    readable: bool = True  # the contract is strict JSON
    shaped: bool = False  # the contract fits its schema, so the rules have run
    repaired: bytes | None = None  # the contract with the repairs so far, if there are any
    issues: tuple[Issue, ...] = ()  # what is wrong now
    found: tuple[Issue, ...] = ()  # every issue that was ever found
    proposal: Proposal | None = None
    repairs: tuple[Repair, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    readings: tuple[Reading, ...] = ()
    stops: tuple[Stop, ...] = ()
    escalated: str | None = None  # why the case was last escalated
    check: Check | None = None  # a check for the micro-patch stage to run instead of patching
    seconds: Mapping[str, float] = field(default_factory=dict)
    # The patterns of the private values, and the keys that the schema names. Both are set only if
    # the type has private values.
    private: tuple[str, ...] = ()
    known_keys: tuple[str, ...] | None = None
    # If this case is a copy with its private values masked for a model, `unmasked` is the original
    # case. The field is never stored.
    unmasked: Json = field(default=None, compare=False)
    # The cache for `contract`, as [text, value]. Copies of the case share it. It is never stored.
    parsed: list[Json] = field(default_factory=list, compare=False, repr=False)

    @property
    def id(self) -> str:
        return self.input.id

    @property
    def text(self) -> bytes:
        """The contract's text with the repairs so far. It is strict JSON if `readable` is true."""
        return self.repaired or self.input.raw or b""

    @property
    def contract(self) -> Json:
        """The parsed contract. The value is cached, so never edit it or pass it to user code."""
        text, last = self.text, tuple(self.parsed)
        if len(last) != 2 or last[0] is not text:
            self.parsed[:] = last = text, parse_lossless(text)
        return last[1]

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple({issue.code: None for issue in self.issues})

    @property
    def usage(self) -> Usage:
        total = self.proposal.usage if self.proposal else NO_USAGE
        for attempt in self.attempts:
            if attempt.usage is not NO_USAGE:
                total += attempt.usage
        for reading in self.readings:
            total += reading.usage
        return total

    def tries(self, tier: Tier) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.tier is tier]

    def stop(self, tier: Tier) -> Stop | None:
        for stop in self.stops:
            if stop.tier is tier:
                return stop
        return None

    def but(self, **changes: Json) -> "Case":
        """A copy with some fields changed. It is five times as fast as `dataclasses.replace`."""
        changed = object.__new__(Case)
        changed.__dict__ = self.__dict__ | changes
        return changed

    def with_attempt(self, attempt: Attempt) -> "Case":
        return self.but(attempts=(*self.attempts, attempt), proposal=None)

    def with_reading(self, reading: Reading) -> "Case":
        return self.but(readings=(*self.readings, reading))

    def with_stop(self, stop: Stop) -> "Case":
        return self.but(stops=(*self.stops, stop))

    def to_json(self) -> bytes:
        own = dict(zip(_STORED, _stored_values(self), strict=True))
        if self.check:
            own["check"] = self.check
        if self.readings:
            own["readings"] = self.readings
        if self.private:
            own |= {"private": self.private, "known_keys": self.known_keys}
        return dumps_checked({"version": VERSION, "id": self.id, **own})

    @classmethod
    def from_json(cls, data: bytes | str) -> "Case":
        """Read what `to_json` wrote. Raises FormatError for anything else."""
        return build(cls, read_versioned(data, "a repair message", VERSION), "a repair message")


# `to_json` writes the first four of these fields only when they are set, and never the last two.
_NOT_ALWAYS = ("check", "readings", "private", "known_keys", "unmasked", "parsed")
_STORED = [each.name for each in fields(Case) if each.name not in _NOT_ALWAYS]
_stored_values = attrgetter(*_STORED)


class Signal(StrEnum):
    """How a stage ended. The table in `router/flow.py` maps this to the next stage."""

    VALID = auto()
    INVALID = auto()
    FOR_CODE = auto()  # tier 1 can turn the text into JSON, or has a fix for an issue
    FOR_MICRO_PATCH = auto()
    FOR_ESCALATION = auto()
    NEEDS_CHECK = auto()  # a model must run the check that `Case.check` names
    PROPOSED = auto()
    NO_PROPOSAL = auto()
    HOPELESS = auto()  # the contract fails closed


@dataclass(slots=True)
class Conclusion:
    """The result of one stage. The table in `router/flow.py` decides what happens next.

    `faults` are the issues that the last attempt left. `reason` is set only if the signal is
    HOPELESS.
    """

    signal: Signal
    case: Case
    faults: Sequence[Issue] = ()
    reason: Reason | None = None
    detail: str | None = None


def hopeless(case: Case, reason: Reason, detail: str, faults: Sequence[Issue] = ()) -> Conclusion:
    return Conclusion(Signal.HOPELESS, case, faults, reason, detail)
