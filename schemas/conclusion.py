"""What a stage has to say when it is done. The flow's table decides what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from .case import Case
from .issue import Issue
from .outcome import Reason


class Signal(StrEnum):
    VALID = auto()
    INVALID = auto()
    FOR_CODE = auto()
    FOR_SMALL_MODEL = auto()
    FOR_PRIMARY_OR_PERSON = auto()
    PROPOSED = auto()
    NO_PROPOSAL = auto()
    HOPELESS = auto()


@dataclass(slots=True)
class Conclusion:
    """`faults` are what the last attempt left wrong. Only a hopeless case has a `reason`."""

    signal: Signal
    case: Case
    faults: Sequence[Issue] = ()
    reason: Reason | None = None
    detail: str | None = None


def hopeless(case: Case, reason: Reason, detail: str, faults: Sequence[Issue] = ()) -> Conclusion:
    return Conclusion(Signal.HOPELESS, case, faults, reason, detail)
