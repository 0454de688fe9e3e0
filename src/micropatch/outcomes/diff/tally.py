"""Differences in, one at a time; counts and groups out. Memory does not grow with the traffic."""

from collections import Counter
from dataclasses import dataclass, field

from ...schemas.json.values import Json
from .compare import Change, Difference
from .permission_diff import Shifts

VERSION = 1
MAX_GROUPS = 1000
OTHER = "(other)"
_MAX_TEXT = 400


@dataclass(slots=True)
class Group:
    change: Change
    type: str
    before: str
    after: str
    cause: str
    count: int = 0
    examples: list[dict[str, str | None]] = field(default_factory=list)


class Tally:
    """`skipped` counts the records that were not compared, by why not."""

    def __init__(self, shifts: Shifts, examples: int) -> None:
        self.shifts = shifts
        self.damaged = self.model_spared = 0
        self.skipped: Counter[str] = Counter()
        self.counts: Counter[Change] = Counter()
        self._examples = examples
        self._groups: dict[tuple[Change, str, str, str, str], Group] = {}

    def add(self, difference: Difference, id: str, source: str | None) -> None:
        change = difference.change
        self.counts[change] += 1
        self.model_spared += difference.spares_model
        if change is Change.SAME:
            return
        states = difference.before, difference.after
        key = (change, difference.type[:_MAX_TEXT], *states, difference.cause[:_MAX_TEXT])
        if key not in self._groups and len(self._groups) >= MAX_GROUPS:
            key = (change, OTHER, *states, OTHER)
        group = self._groups.get(key) or self._groups.setdefault(key, Group(*key))
        group.count += 1
        if len(group.examples) < self._examples:
            detail = difference.detail[:_MAX_TEXT]
            group.examples.append({"id": id[:1024], "source": source, "detail": detail})

    @property
    def groups(self) -> list[Group]:
        """The gravest kind of change first, and within it the largest group."""
        order = list(Change)
        return sorted(self._groups.values(), key=lambda g: (order.index(g.change), -g.count))

    def objections(self) -> list[str]:
        """Why the new version should not go out unread."""
        found = {
            "authority widens": self.shifts.wider,
            # Traffic can show a widening that no comparison of the types could see.
            "inputs are newly accepted": (
                self.counts[Change.NEWLY_ACCEPTED] and not self.shifts.wider
            ),
            "inputs newly fail": self.counts[Change.NEWLY_FAILED],
            "accepted contracts change": self.counts[Change.CHANGED],
            "some records could not be read": self.damaged,
            "no record could be compared": self.skipped and not self.counts,
        }
        return [objection for objection, holds in found.items() if holds]

    def figures(self) -> Json:
        return {
            "version": VERSION,
            "inputs": self.counts.total(),
            **{change.value: self.counts[change] for change in Change},
            "model_spared": self.model_spared,
            "skipped": dict(self.skipped),
            "damaged": self.damaged,
            "wider": self.shifts.wider,
            "narrower": self.shifts.narrower,
            "other": self.shifts.other,
            "groups": self.groups,
        }
