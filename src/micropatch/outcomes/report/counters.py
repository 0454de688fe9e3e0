"""Counters whose memory does not grow with the number of outcomes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from ...schemas.json.values import Json

T = TypeVar("T")
OTHER = "(other)"
MAX_GROUPS = 10_000
MAX_PERIODS = 31
_MAX_NAME = 200
_MONDAY = datetime(1, 1, 1, tzinfo=UTC)
_LENGTHS = [
    *(timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 180, 360)),
    *(timedelta(days=days) for days in (1, 7, 28, 364, 3640, 364_000)),
]
"""Each divides the next, so that periods can be joined. The last covers every date in 11."""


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


class Periods:
    """Counts by time, in the shortest periods of which a page holds all that have any."""

    def __init__(self) -> None:
        self._lengths = iter(_LENGTHS)
        self.length = next(self._lengths)
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, time: datetime, name: str) -> None:
        self._counts[max(0, (time - _MONDAY) // self.length)][name] += 1
        while len(self._counts) > MAX_PERIODS:
            shorter, apart = self.length, self._counts
            self.length, self._counts = next(self._lengths), defaultdict(Counter)
            for index, counts in apart.items():
                self._counts[index // (self.length // shorter)] += counts

    def __iter__(self) -> Iterator[tuple[datetime, Counter[str]]]:
        last = (datetime.max.replace(tzinfo=UTC) - _MONDAY) // self.length
        for index in sorted(self._counts):  # an offset can put a time beyond the last date
            yield _MONDAY + min(index, last) * self.length, self._counts[index]


def rate(count: float, of: int) -> dict[str, Json]:
    """A share with both its counts. Of nothing it is unknown, not 0."""
    return {"count": count, "of": of, "rate": count / of if of else None}
