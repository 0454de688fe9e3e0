"""Dates of the Gregorian calendar, in digits or with the month's name."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from .locales import load, orders
from .normalize import only, whole
from .words import FILLER, Meaning, between_words, key, vocabulary, words

YEARS = range(1583, 2400)
"""Outside these, a year is likely another calendar's: 1405 in Iran, 2570 in Thailand."""

# Their calendars' years are too near ours to tell by the number.
_OWN_CALENDAR = {"am", "ne"}
IN_DIGITS = re.compile(
    r"(?:(?P<year>\d{4})(?P<a>[-/]|\.\s?)\d\d?(?P=a)\d\d?|\d\d?(?P<b>[-/]|\.\s?)\d\d?(?P=b)\d{4})"
)
_GAP = re.compile(r"[\s,.()]*|[-/']|\.[-/]|\s-\s")
_EDGE = re.compile(r"[\s,.()]*")
_MOST_WORDS = 16
_LONGEST_NAME = 5


class Parts(NamedTuple):
    """What a text says of a date. It may leave out the year."""

    year: int | None
    month: int
    day: int
    weekday: int | None = None

    def in_year(self, year: int) -> date | None:
        try:
            found = date(year, self.month, self.day)
        except ValueError:
            return None
        agrees = self.year in (None, year) and self.weekday in (None, found.weekday())
        return found if agrees else None


def read_date(text: str, locale: str | None) -> date | None:
    """The date that the whole text states, if it has one reading."""
    return only(date_readings(whole(text), locale))


def date_readings(text: str, locale: str | None) -> set[date]:
    """Every date that a `plain` text may state."""
    if not re.search(r"(?<!\d)\d{4}(?!\d)", text):
        return set()
    return {
        found
        for parts in date_parts(text, locale)
        if parts.year is not None and parts.year in YEARS and (found := parts.in_year(parts.year))
    }


def date_parts(text: str, locale: str | None) -> set[Parts]:
    """Every way to take a `plain` text as a day of a month."""
    digits = IN_DIGITS.search(text)
    if digits is None:
        return {
            parts
            for meanings, numbers in _sentences(text, locale, with_month=True)
            if (parts := _with_name(meanings, numbers))
        }
    rest = f"{text[: digits.start()]} {text[digits.end() :]}"
    if _EDGE.fullmatch(rest):
        return _in_digits(digits, locale)
    return {
        parts._replace(weekday=meanings[0].value if meanings else None)
        for meanings, numbers in _sentences(rest, locale, with_month=False)
        if not numbers and [meaning.kind for meaning in meanings] in ([], ["weekday"])
        for parts in _in_digits(digits, locale)
    }


def _in_digits(found: re.Match[str], locale: str | None) -> set[Parts]:
    if locale and locale[:3].rstrip("_-").lower() in _OWN_CALENDAR:
        return set()
    first, second, third = map(int, re.findall(r"\d+", found[0]))
    if found["year"]:
        return {Parts(first, second, third)}
    by_order = {"dMy": Parts(third, second, first), "Mdy": Parts(third, first, second)}
    readings = {parts for parts in by_order.values() if parts.month <= 12}
    order = only(orders(locale)) if len(readings) > 1 else None
    # Those who put the month first do not write dots, so this text follows some other convention.
    if order == "dMy" or (order == "Mdy" and "." not in found[0]):
        return {by_order[order]}
    return readings


def _with_name(meanings: tuple[Meaning, ...], numbers: tuple[str, ...]) -> Parts | None:
    said = dict(meanings)
    days = [int(number) for number in numbers if len(number) <= 2]
    years = [int(number) for number in numbers if len(number) == 4]
    if "half" in said or len(said) < len(meanings):
        return None
    if len(days) != 1 or len(years) > 1 or len(numbers) > 1 + len(years):
        return None
    return Parts(only(years), said["month"], days[0], said.get("weekday"))


_Sentence = tuple[tuple[Meaning, ...], tuple[str, ...]]


def _sentences(text: str, locale: str | None, *, with_month: bool) -> set[_Sentence]:
    """Each way in which one language accounts for every word: its meanings, and the numbers."""
    found = list(words(text))
    if not 0 < len(found) <= _MOST_WORDS or all(word[0].isdigit() for word in found):
        return set()
    before, *gaps, after = between_words(text)
    if not (_EDGE.fullmatch(before) and _EDGE.fullmatch(after) and all(map(_GAP.fullmatch, gaps))):
        return set()
    ways = [
        (way, languages)
        for way, languages in _ways([word[0] for word in found], 0, None, ((), ()))
        if any(meaning.kind == "month" for meaning in way[0]) == with_month
    ]
    own = known.language if len(ways) > 1 and (known := load(locale)) else None
    return {way for way, languages in ways if own in languages} or _likely(ways)


def _likely(ways: list[tuple[_Sentence, set[str]]]) -> set[_Sentence]:
    """Leave out a reading that is a rarity beside another of its kind.

    "Jan" is June in Sesotho and "May" is October in Duala. Counting those would leave no English
    date readable, so they need their locale. Widely written languages have two-letter codes.
    """
    counted = [
        (way, [meaning.kind for meaning in way[0]], sum(len(code) == 2 for code in languages))
        for way, languages in ways
    ]
    return {
        way
        for way, kinds, count in counted
        if not any(kinds == others and more > 10 * count for _, others, more in counted)
    }


def _ways(
    found: list[str], at: int, languages: set[str] | None, so_far: _Sentence
) -> Iterator[tuple[_Sentence, set[str]]]:
    meanings, numbers = so_far
    if len(meanings) > 2 or len(numbers) > 2:
        return
    if at == len(found):
        yield so_far, languages or set()
        return
    if found[at].isdigit() and found[at].isascii():
        yield from _ways(found, at + 1, languages, (meanings, (*numbers, found[at])))
    after_number = at > 0 and found[at - 1].isdigit()
    for end in range(at + 1, min(at + _LONGEST_NAME, len(found)) + 1):
        senses = vocabulary().get(tuple(map(key, found[at:end])), {})
        for meaning, spoken in senses.items():
            shared = spoken if languages is None else spoken & languages
            # 日 marks the day after a number, and is Sunday anywhere else.
            if meaning == FILLER and found[at] in "年月日년월일" and not after_number:
                continue
            if shared:
                more = meanings if meaning == FILLER else (*meanings, meaning)
                yield from _ways(found, end, shared, (more, numbers))
