"""The numbers, dates and times that running text states, each as a whole."""

from .amounts import amounts
from .mention import Mention, Text
from .moments import dates, offsets, times

__all__ = ["Mention", "Text", "mentions"]


def mentions(text: Text) -> list[Mention]:
    """What one reader has taken is hidden from the next, so a date's day is no number."""
    found: list[Mention] = []
    for reader in (dates, offsets, times, amounts):
        taken = list(reader(text))
        found += taken
        text = text.without(mention for mention in taken if not mention.shared)
    return found
