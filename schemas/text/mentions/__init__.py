"""The numbers, dates and times that running text states, each as a whole."""

from collections.abc import Iterable

from .amounts import amounts
from .clock import offsets, times
from .days import dates
from .mention import Mention, Text
from .respelling import Respelling

__all__ = ["Mention", "Text", "mentions"]


def mentions(text: Text) -> list[Mention]:
    """What one reader has taken is hidden from the next, so a date's day is no number."""
    moments = _moments(text)
    numbers = list(amounts(_without(text, moments)))
    if (digits := Respelling(text, numbers)).text:
        moments = list(map(digits.in_original, _moments(digits.text)))
        left = _without(text, moments).folded
        numbers = [number for number in numbers if left[number.start] != "\0"]
    return moments + numbers


def _moments(text: Text) -> list[Mention]:
    found: list[Mention] = []
    for reader in (dates, offsets, times):
        found += reader(_without(text, found))
    return found


def _without(text: Text, taken: Iterable[Mention]) -> Text:
    return text.without(mention for mention in taken if not mention.shared)
