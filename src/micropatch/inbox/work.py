"""A person's decision on some members of a group. All is checked before anything is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..router.escalation.questions import open_to_answer
from ..router.receipts.history import last_document
from ..schemas.errors import MicropatchError
from ..schemas.issue import Issue
from ..schemas.json.values import Json, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.submission import Submission
from .grouping import Asked, asked_by, faulty, glance, likenesses
from .queue import Group, Member, NotOpen
from .resubmit import answered, obstacle
from .store import Settled, Store, Take

Values = Callable[[Mapping[str, Issue]], Mapping[str, Json]]
"""From what is asked, by name, to the person's value for some of those names."""
MAX_NOTE = 1000


@dataclass(frozen=True, slots=True)
class Scope:
    """The groups that a person wants to see: those that match each filter that is not empty."""

    types: Sequence[str] = ()
    reasons: Sequence[str] = ()

    def has_type(self, type: str | None) -> bool:
        return not self.types or type in self.types

    def has(self, group: Group) -> bool:
        return self.has_type(group.type) and (not self.reasons or group.reason in self.reasons)


def issues_in(group: Group, failed: Outcome) -> list[Issue]:
    """Those of a member's issues that put it in the group."""
    return likenesses(failed, glance(failed)).get(group.key, [])


def asked_of(group: Group | None, failed: Outcome) -> dict[str, Asked]:
    """What a member asks as one of its group, or with no group all that it asks."""
    if obstacle(failed) or not (issues := open_to_answer(failed)):
        return {}
    if group is not None:
        return asked_by(issues_in(group, failed))
    return {path: Asked(issue, [path]) for issue in issues for path in issue.causes}


def check_answer(
    store: Store, group: Group | None, members: Sequence[Member], values: Values
) -> None:
    """Raises MicropatchError unless the answer means one and the same thing for every member."""
    first: list[tuple[str, object]] = []

    def check(failed: Outcome) -> None:
        if not (asked := asked_of(group, failed)):
            why = obstacle(failed) or f"it failed as {failed.reason} and asks nothing"
            raise MicropatchError(f"{show(failed.id)} cannot be answered: {why}")
        values({name: each.issue for name, each in asked.items()})
        if failed.reason is Reason.NEEDS_CLARIFICATION:
            return  # a group of questions has one faulty value by its nature
        document = last_document(failed)
        wrong = {name: faulty(each.issue, document) for name, each in asked.items()}
        if not first:
            first.append((failed.id, wrong))
        elif wrong != first[0][1]:
            raise MicropatchError(
                f"{show(first[0][0])} and {show(failed.id)} have different faulty values, so one "
                "correction cannot be for both; choose records that have the same"
            )

    store.load(members, check)


def answer(
    store: Store,
    group: Group | None,
    members: Sequence[Member],
    values: Values,
    person: str,
    take: Take,
) -> Settled:
    """Raises NotOpen if others have settled every member."""

    def resubmit(failed: Outcome) -> Submission:
        asked = asked_of(group, failed)
        given = values({name: each.issue for name, each in asked.items()})
        by_path = {path: value for name, value in given.items() for path in asked[name].paths}
        return answered(failed, by_path, person)

    check_answer(store, group, members, values)
    return _unless_late(store.answer(members, resubmit, take))


def dismiss(store: Store, members: Sequence[Member], person: str, note: str) -> Settled:
    """Raises NotOpen if others have settled every member."""
    if len(note) > MAX_NOTE:
        raise MicropatchError(f"the note has {len(note):,} characters; the most is {MAX_NOTE:,}")
    return _unless_late(store.dismiss(members, person, note))


def _unless_late(settled: Settled) -> Settled:
    if settled.late and not (settled.changed or settled.left):
        raise NotOpen("this has already been answered, redriven or dismissed")
    return settled


def summary(settled: Settled, dismissing: bool = False) -> str:
    counts = {
        "failed closed again": settled.failed,
        "sent, with no verdict yet": settled.pending,
        "already settled by someone else": settled.late,
        "left out": settled.left,
    }
    main = f"{settled.dismissed} dismissed" if dismissing else f"{settled.accepted} accepted"
    return ", ".join([main, *(f"{count} {what}" for what, count in counts.items() if count)])
