"""What a step gives back, and the ways in which a case moves on or ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..schemas.case import Case, Stage, Stop
from ..schemas.errors import ModelUnavailable
from ..schemas.event import Event
from ..schemas.model import Model, ModelReply, ModelRequest
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Attempt, Tier


@dataclass(slots=True)
class Step:
    """A case for the stage that it names, or the verdict; and what happened on the way."""

    result: Case | Outcome
    events: Sequence[Event] = ()


@dataclass(frozen=True, slots=True)
class Ask:
    """A call that the budget covers. The caller makes it, then calls `resume` exactly once."""

    model: Model
    request: ModelRequest
    resume: Callable[[ModelReply | ModelUnavailable], "Step | Ask"]


def forward(case: Case, stage: Stage, *events: Event) -> Step:
    return Step(replace(case, stage=stage), events)


def attempted(case: Case, attempt: Attempt) -> Case:
    return replace(case, attempts=(*case.attempts, attempt), proposal=None)


def stopped(case: Case, stop: Stop) -> Case:
    return replace(case, stops=(*case.stops, stop))


def accept(case: Case, *events: Event) -> Step:
    return Step(replace(_outcome(case), text=case.text, issues=case.found), events)


def fail(case: Case, reason: Reason, detail: str, *events: Event) -> Step:
    return Step(replace(_outcome(case), reason=reason, detail=detail), events)


def _outcome(case: Case) -> Outcome:
    used = {each.tier for each in case.attempts} | {each.tier for each in case.repairs}
    return Outcome(
        id=case.id,
        type=case.type,
        input=case.input,
        tier=next((tier for tier in reversed(Tier) if tier in used), Tier.NONE),
        escalated=case.escalated,
        issues=case.issues,
        repairs=case.repairs,
        attempts=case.attempts,
        usage=case.usage,
        seconds=case.seconds,
        schema_hash=case.schema_hash,
        policy_hash=case.policy_hash,
    )
