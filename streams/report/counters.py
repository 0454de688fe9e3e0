"""Counters whose memory does not grow with the number of outcomes."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

from ...schemas.json.values import Json

T = TypeVar("T")
OTHER = "(other)"
MAX_GROUPS = 10_000
_MAX_NAME = 200


class Groups(Generic[T]):
    """A value for each name. Names come from contracts, so past a cap they share one group."""

    def __init__(self, new: Callable[[], T]) -> None:
        self._new = new
        self.by_name: dict[tuple[str, ...], T] = {}

    def of(self, *name: str) -> T:
        key = tuple(part[:_MAX_NAME] for part in name)
        if key not in self.by_name:
            if len(self.by_name) >= MAX_GROUPS:
                key = (OTHER,) * len(key)
            self.by_name.setdefault(key, self._new())
        return self.by_name[key]


class Durations:
    """Times kept to three significant digits, which is all that a percentile needs."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, seconds: float) -> None:
        self._counts[float(f"{seconds:.3g}")] += 1

    def __len__(self) -> int:
        return self._counts.total()

    def percentile(self, percent: int) -> float | None:
        """By nearest rank: the smallest time that this share of all times does not exceed."""
        rank = math.ceil(len(self) * percent / 100)
        for seconds in sorted(self._counts):
            rank -= self._counts[seconds]
            if rank <= 0:
                return seconds
        return None


def rate(count: float, of: int) -> dict[str, Json]:
    """A share with both its counts. Of nothing it is unknown, not 0."""
    return {"count": count, "of": of, "rate": count / of if of else None}
