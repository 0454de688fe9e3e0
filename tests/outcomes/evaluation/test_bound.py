"""The arithmetic of the bound, and simulated models whose true share of errors is known."""

import random
from bisect import bisect_left
from fractions import Fraction
from math import comb

import pytest

from micropatch.outcomes.evaluation.bound import (
    RISK,
    Wrong,
    fewest_more,
    floors_from,
    likely_more,
    risks,
)

LIMIT, RUNS = 0.05, 1000
FLOORS = floors_from(0.4)
EVEN = [1] * 9
# The share of answers from each floor up to the next, and the chance that one of them is wrong.
JUST_OVER = {
    "confidence says nothing": (EVEN, [0.0501] * 9),
    "errors fall, but never enough": (EVEN, [0.055 - 0.0006 * i for i in range(9)]),
    "the surest are the worst": (EVEN, [0.0501 + 0.002 * i for i in range(9)]),
    "errors come and go": (EVEN, [0.1002, 0] * 4 + [0.0501]),
    "nearly always sure": ([1] * 8 + [40], [0.0501] * 9),
    "hardly ever sure": ([2**-i for i in range(9)], [0.0501] * 9),
    "only the own floor is over": (EVEN, [0.451] + [0] * 8),
    "the lower half is over": (EVEN, [0.0501] * 4 + [0.2505] + [0] * 4),
}
WITHIN = {
    "seldom wrong": (EVEN, [0.01] * 9, 0.4),
    "a cliff": (EVEN, [0.6] * 3 + [0.005] * 6, 0.7),
    "a slope": (EVEN, [0.5, 0.3, 0.15, 0.06, 0.02, 0.01, 0.005, 0, 0], 0.8),
    "none at the top": ([1] * 6 + [0] * 3, [0.5] + [0.005] * 8, 0.5),
    "some of the surest are wrong": ([3] * 8 + [1], [0.5] + [0] * 7 + [0.2], 0.5),
}


def true_share(weights, errors, index):
    pairs = list(zip(weights, errors, strict=True))[index:]
    return sum(weight * error for weight, error in pairs) / sum(weight for weight, _ in pairs)


def runs(weights, errors, cases, count):
    """Each run's results at every floor."""
    chance = random.Random(7)
    cells = [w * p for w, e in zip(weights, errors, strict=True) for p in (1 - e, e)]
    for _ in range(count):
        drawn = sorted(chance.choices(range(len(cells)), cells, k=cases))
        starts = [bisect_left(drawn, cell) for cell in range(len(cells) + 1)]
        wrong = [starts[cell + 1] - starts[cell] for cell in range(1, len(cells), 2)]
        yield [Wrong(sum(wrong[i:]), cases - starts[2 * i]) for i in range(len(FLOORS))]


def pick(results, parts=None):
    parts = parts or risks(results, LIMIT)
    return next((i for i, each in enumerate(results) if each.shows(LIMIT, parts[i])), None)


def exceeded(weights, errors, parts=None):
    picks = [pick(results, parts) for results in runs(weights, errors, 600, RUNS)]
    return sum(i is not None and true_share(weights, errors, i) > LIMIT for i in picks) / RUNS


@pytest.mark.parametrize("shape", JUST_OVER)
def test_the_limit_is_exceeded_in_at_most_one_run_in_twenty(shape):
    assert exceeded(*JUST_OVER[shape]) <= RISK


def test_the_simulation_catches_a_choice_with_no_correction():
    assert exceeded(*JUST_OVER["confidence says nothing"], parts=[RISK] * 9) > 2 * RISK


@pytest.mark.parametrize("shape", WITHIN)
def test_a_floor_that_exists_is_found_and_is_no_higher_than_need_be(shape):
    weights, errors, floor = WITHIN[shape]
    picks = [pick(results) for results in runs(weights, errors, 1000, 100)]
    good = [i for i in picks if i is not None and true_share(weights, errors, i) <= LIMIT]
    assert sum(FLOORS[i] <= floor for i in good) >= 90


@pytest.mark.parametrize(("count", "of"), [(0, 1), (0, 149), (2, 64), (2, 7), (30, 400), (9, 10)])
def test_the_bound_is_the_least_share_that_exact_fractions_rule_out(count, of):
    def at_most(share):
        p = Fraction(share)
        return sum(comb(of, k) * p**k * (1 - p) ** (of - k) for k in range(count + 1))

    bound = Wrong(count, of).upper_bound()
    assert at_most(bound - 2e-6) > RISK >= at_most(bound + 1e-12)


def test_bounds_at_the_edges():
    assert Wrong(2, 64).upper_bound() == pytest.approx(0.095, abs=0.0005)
    assert Wrong(0, 0).upper_bound() == Wrong(5, 5).upper_bound() == 1
    assert Wrong(100_000, 10**6).upper_bound() == pytest.approx(0.1 + 1.645 * 0.0003, abs=1e-5)


def test_the_repairs_still_needed():
    assert fewest_more(Wrong(0, 0), 0.02, RISK) == 149
    assert fewest_more(Wrong(0, 100), 0.02, RISK) == likely_more(Wrong(0, 100), 0.02, RISK) == 49
    assert fewest_more(Wrong(2, 64), 0.02, RISK) == 313 - 64
    assert likely_more(Wrong(2, 64), 0.02, RISK) is None
    assert 500 < likely_more(Wrong(1, 100), 0.02, RISK) + 100 < 700
