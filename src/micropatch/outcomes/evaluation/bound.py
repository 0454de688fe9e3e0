"""Exact bounds on the share of wrong repairs, and a choice among floors that keeps them valid."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ...schemas.json.values import Json

RISK = 0.05
"""The chance that a bound which we state does not hold."""

_GRID = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
_STEPS = 10**6
_MOST_REPAIRS = 10**8


@dataclass(frozen=True, slots=True)
class Wrong:
    """`count` wrong ones out of so many accepted model repairs."""

    count: int
    of: int

    def shows(self, limit: float, risk: float = RISK) -> bool:
        """Whether so few would be wrong with no more than that chance, were the share `limit`."""
        # A count at the mean or above has a chance of a half or more.
        return self.count < self.of * limit and _at_most(self.count, self.of, limit) <= risk

    def upper_bound(self, risk: float = RISK) -> float:
        """Clopper and Pearson's, one-sided, rounded up."""
        return bisect_left(range(_STEPS), True, key=lambda i: self.shows(i / _STEPS, risk)) / _STEPS

    def to_dict(self) -> dict[str, Json]:
        return {"count": self.count, "of": self.of, "upper_bound": self.upper_bound()}


def floors_from(own: float) -> list[float]:
    """The type's own floor and those above it. They must not depend on the cases."""
    return [own, *(floor for floor in _GRID if floor > own)]


def risks(results: Sequence[Wrong], limit: float) -> list[float]:
    """The part of RISK that each floor is tested with, given their results from the lowest up.

    This is the fallback procedure for multiple tests. The type's own floor has half and the others
    share the rest, and a floor that passes hands its part to the next one down. So the chance that
    any floor passes wrongly is at most RISK, whether or not errors fall as confidence rises.
    """
    parts, handed = [], 0.0
    for result, own in zip(reversed(results), reversed(_shares(len(results))), strict=True):
        parts.append(own + handed)
        handed = parts[-1] if result.shows(limit, parts[-1]) else 0.0
    return parts[::-1]


def fewest_more(result: Wrong, limit: float, risk: float) -> int | None:
    """How many more repairs it takes to show the limit if none of them is wrong."""
    return _first(lambda more: Wrong(result.count, result.of + more).shows(limit, risk))


def likely_more(result: Wrong, limit: float, risk: float) -> int | None:
    """About how many it takes if the same share is wrong; None if that share is too high."""
    if result.count >= result.of * limit:
        return None

    def enough(more: int) -> bool:
        total = result.of + more
        return Wrong(math.ceil(result.count * total / result.of), total).shows(limit, risk)

    return _first(enough)


def _shares(floors: int) -> list[float]:
    return [RISK] if floors == 1 else [RISK / 2] + [RISK / 2 / (floors - 1)] * (floors - 1)


def _first(enough: Callable[[int], bool]) -> int | None:
    found = bisect_left(range(_MOST_REPAIRS), True, key=enough)
    return found if found < _MOST_REPAIRS else None


def _at_most(count: int, of: int, share: float) -> float:
    """The binomial distribution function, for a count below the mean."""
    ways = math.lgamma(of + 1) - math.lgamma(count + 1) - math.lgamma(of - count + 1)
    exactly = math.exp(ways + count * math.log(share) + (of - count) * math.log1p(-share))
    return exactly * sum(_ratios(count, of, share))


def _ratios(count: int, of: int, share: float) -> Iterator[float]:
    """The chance of each count from this one down, over that of this one, until it vanishes."""
    ratio = 1.0
    while ratio > 1e-17:
        yield ratio
        ratio *= count * (1 - share) / ((of - count + 1) * share)
        count -= 1
