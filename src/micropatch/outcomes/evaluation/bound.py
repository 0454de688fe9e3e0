"""Exact confidence bounds on the share of repairs that are wrong.

If 2 of 64 repairs were wrong, the true share could still be well above 3%. The upper bound is the
highest share at which so good a result has more than a 5% chance, here 9.52%. This is the one-sided
Clopper-Pearson bound, which we find by bisecting on the binomial distribution.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ...schemas.errors import MicropatchError
from ...schemas.json.values import Json, show

RISK = 0.05
"""The significance level: the chance that a confidence bound which we report is wrong."""

_GRID = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
_LOWEST_LIMIT = 0.0001
_STEPS = 10**6
_MOST_REPAIRS = 10**8


@dataclass(frozen=True, slots=True)
class Wrong:
    """The result of checking `of` repairs, of which `count` were wrong."""

    count: int
    of: int

    def shows(self, limit: float, risk: float = RISK) -> bool:
        """Whether the true error rate is below `limit`, with a confidence of 1 - `risk`."""
        # `of * limit` is the number of errors expected at the limit. With that many or more, the
        # test cannot pass, and `_at_most` only works for fewer.
        return self.count < self.of * limit and _at_most(self.count, self.of, limit) <= risk

    def exceeds(self, limit: float, risk: float = RISK) -> bool:
        """Whether the true error rate is above `limit`, with a confidence of 1 - `risk`."""
        return Wrong(self.of - self.count, self.of).shows(1 - limit, risk)

    def lower_bound(self, risk: float = RISK) -> float:
        return round(1 - Wrong(self.of - self.count, self.of).upper_bound(risk), 6)

    def upper_bound(self, risk: float = RISK) -> float:
        """Return the upper confidence bound on the error rate, rounded up to six decimals."""
        return bisect_left(range(_STEPS), True, key=lambda i: self.shows(i / _STEPS, risk)) / _STEPS

    def to_dict(self) -> dict[str, Json]:
        return {"count": self.count, "of": self.of, "upper_bound": self.upper_bound()}


def parse_limit(text: str) -> float:
    """Read the value of `--max-wrong`, which is a share such as `2%` or `0.02`."""
    number = text.strip().removesuffix("%")
    try:
        limit = float(Decimal(number) / (1 if number == text.strip() else 100))
    except (ArithmeticError, ValueError):
        limit = math.nan
    if limit == 0:
        raise MicropatchError("--max-wrong: no sample can show 0; give a share such as 1%")
    if not _LOWEST_LIMIT <= limit < 1:
        raise MicropatchError(
            f"--max-wrong: expected a share from {_LOWEST_LIMIT:.2%} to under 100%, such as 2.5% "
            f"or 0.025, not {show(text)}"
        )
    return limit


def percent_up(bound: float) -> str:
    """Format an upper bound as a percentage. It is rounded up, so that it stays true."""
    return f"{math.ceil(round(bound * 10**4, 6)) / 100:g}%"


def percent_down(bound: float) -> str:
    """Format a lower bound as a percentage. It is rounded down, so that it stays true."""
    return f"{math.floor(round(bound * 10**4, 6)) / 100:g}%"


def floors_from(own: float) -> list[float]:
    """Return the values of `min_confidence` to try: the type's own, then fixed higher ones.

    The values must be fixed before the cases are seen, or the confidence bounds would be invalid.
    """
    return [own, *(floor for floor in _GRID if floor > own)]


def risks(results: Sequence[Wrong], limit: float) -> list[float]:
    """Divide RISK among the values of `min_confidence` (floors). `results` has the lowest first.

    Testing nine floors at 5% each would let one pass by luck far too often. So we use the fallback
    procedure for multiple tests. The type's own floor gets half of RISK and the others share the
    rest. A floor that passes hands its part to the next one down. The chance that any floor passes
    wrongly is then at most RISK, whether or not errors fall as confidence rises.
    """
    parts, handed = [], 0.0
    for result, own in zip(reversed(results), reversed(_shares(len(results))), strict=True):
        parts.append(own + handed)
        handed = parts[-1] if result.shows(limit, parts[-1]) else 0.0
    return parts[::-1]


def fewest_more(result: Wrong, limit: float, risk: float, unchecked: int = 0) -> int | None:
    """Return how many more correct repairs would bring the upper bound down to `limit`.

    `unchecked` repairs are already in the sample, and count as wrong until they are checked.
    """

    def enough(more: int) -> bool:
        left = max(0, unchecked - more)
        return Wrong(result.count + left, result.of + more + left).shows(limit, risk)

    return _smallest(enough)


def likely_more(result: Wrong, limit: float, risk: float) -> int | None:
    """Estimate how many more repairs would bring the upper bound down to `limit`.

    This assumes that the error rate stays the same. Returns None if that rate is not below `limit`.
    """
    if result.count >= result.of * limit:
        return None

    def enough(more: int) -> bool:
        total = result.of + more
        return Wrong(math.ceil(result.count * total / result.of), total).shows(limit, risk)

    return _smallest(enough)


def _shares(floors: int) -> list[float]:
    return [RISK] if floors == 1 else [RISK / 2] + [RISK / 2 / (floors - 1)] * (floors - 1)


def _smallest(enough: Callable[[int], bool]) -> int | None:
    found = bisect_left(range(_MOST_REPAIRS), True, key=enough)
    return found if found < _MOST_REPAIRS else None


def _at_most(count: int, of: int, share: float) -> float:
    """Return the binomial chance of at most `count` in `of`, for a count below the mean."""
    ways = math.lgamma(of + 1) - math.lgamma(count + 1) - math.lgamma(of - count + 1)
    exactly = math.exp(ways + count * math.log(share) + (of - count) * math.log1p(-share))
    return exactly * sum(_ratios(count, of, share))


def _ratios(count: int, of: int, share: float) -> Iterator[float]:
    """Yield P(k) / P(count) for k = count, count - 1 and so on, until it is negligible."""
    ratio = 1.0
    while ratio > 1e-17:
        yield ratio
        ratio *= count * (1 - share) / ((of - count + 1) * share)
        count -= 1
