"""The bound on wrong repairs, for people: the limit as they type it, and what was shown."""

import math
from collections.abc import Iterator
from decimal import Decimal

import click

from ...schemas.json.values import show
from .bound import Wrong
from .floors import Search

_LEAST = 0.0001
_NO_FLOOR = {
    "no_guard": "No floor was tried, since `confidence` is not among the type's guards.",
    "no_logprobs": "No floor was tried, since no model gave log-probabilities.",
}


def parse_limit(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> float | None:
    if text is None:
        return None
    number = text.strip().removesuffix("%")
    try:
        limit = float(Decimal(number) / (1 if number == text.strip() else 100))
    except (ArithmeticError, ValueError):
        limit = math.nan
    if limit == 0:
        raise click.BadParameter("no number of cases can show 0; give a share such as 1%")
    if not _LEAST <= limit < 1:
        raise click.BadParameter(
            f"expected a share from {_LEAST:.2%} to under 100%, such as 2.5% or 0.025, "
            f"not {show(text)}"
        )
    return limit


def bounded(wrong: Wrong) -> str:
    if not wrong.of:
        return "none was accepted"
    share = f"{wrong.count} of {wrong.of} ({wrong.count / wrong.of:.1%})"
    return f"{share}; at most {at_most(wrong.upper_bound())} at 95% confidence"


def at_most(bound: float) -> str:
    return f"{math.ceil(round(bound * 10**4, 6)) / 100:g}%"


def conclusion(search: Search) -> Iterator[str]:
    goal = f"at most {search.limit * 100:g}% of accepted model repairs are wrong"
    chosen, own = search.chosen, search.trials[0]
    if search.unanswered:
        yield f"Not shown that {goal}: {search.unanswered} case(s) needed a model and got no reply."
        return
    if chosen is None:
        yield f"Not shown that {goal}. {_needs(search)}"
    elif chosen.floor is None:
        yield f"With the type as it is, {goal}, at 95% confidence."
    else:
        yield f"With min_confidence: {chosen.floor:g}, {goal}, at 95% confidence."
        yield (
            "The type has that floor already."
            if chosen is own
            else f"Raise it to that in each tier that has the confidence guard. Model repairs then "
            f"go from {own.wrong.of} to {chosen.wrong.of}, and wrong ones from {own.wrong.count} "
            f"to {chosen.wrong.count}."
        )
    if search.no_floor and (chosen or own.wrong.of):
        yield _NO_FLOOR[search.no_floor]


def _needs(search: Search) -> str:
    fewest, likely = search.more_cases, search.more_cases_at_this_rate
    if fewest is None:
        return "Too many are wrong for more cases to help."
    least = f"It needs at least {fewest:,} more cases"
    if not any(trial.wrong.of for trial in search.trials):
        return f"No model repair was accepted. {least}, each of which a model repairs rightly."
    least += " like these, with no more wrong"
    if likely is None:
        return f"{least}. At the present share of wrong ones, no number of cases is enough."
    return f"{least}." if likely <= fewest else f"{least}; at the present share, about {likely:,}."
