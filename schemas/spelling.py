"""The nearest valid spelling, for a message about a name that is not known."""

import difflib
from collections.abc import Iterable


def near(name: str, known: Iterable[str], most: int = 3, cutoff: float = 0.6) -> list[str]:
    """The nearest first."""
    by_lower = {other.lower(): other for other in known}
    return [by_lower[n] for n in difflib.get_close_matches(name.lower(), by_lower, most, cutoff)]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(near(name, known, 1, cutoff)), None)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message: "; did you mean X?", or nothing."""
    close = nearest(name, known)
    return "" if close is None else f"; did you mean {close}?"


def listing(names: Iterable[str], limit: int = 15) -> str:
    every = list(names)
    return ", ".join(every[:limit]) + (", ..." if len(every) > limit else "")
