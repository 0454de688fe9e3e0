"""The nearest valid spelling, for a message about a name that is not known."""

import difflib
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message: "; did you mean X?", or nothing."""
    close = nearest(name, known)
    return "" if close is None else f"; did you mean {close}?"


def listing(names: Iterable[str], limit: int = 15) -> str:
    every = list(names)
    return ", ".join(every[:limit]) + (", ..." if len(every) > limit else "")
