"""Dates in running text."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, partial

from ..dates import IN_DIGITS, YEARS, Parts, date_parts
from ..locales import orders
from ..words import key, vocabulary, words
from .languages import languages_of
from .mention import LETTER, Mention, Text

_NUMERIC = re.compile(rf"(?<!\d)(?<!\d[-/.])(?:{IN_DIGITS.pattern})(?!\d)")
_SHORT_YEAR = re.compile(r"(?<![\w/.-])(\d\d?)([/.])(\d\d?)\2(\d\d)(?![\d/]|\.\d)")
_CLIPPED_YEAR = re.compile(rf"(?:(.*\d.*) ['\u2019]|(\d\d?-{LETTER}+)-)(\d\d)")
_HEBREW_IN = re.compile("(?<![\u05d0-\u05ea])[בל](?=([\u05d0-\u05ea]+))")
_DIGITS = re.compile(r"(?<![\d:])(?<!\d[.,](?!\d{4}))(?:\d\d?|\d{4})(?![\d:])(?![.,]\d\d?\b)")
# The other end of "5 to 9 March" and of "March 5-9".
_DAY_BEFORE = re.compile(
    rf"(?<![\d:.,])(\d\d?)(?:\.|[a-z]{{2}})?(?: ?[-\u2013] ?| {LETTER}{{1,5}} )\Z"
)
_DAY_AFTER = re.compile(r" ?[-\u2013~\u301c] ?(\d\d?)(?![\d:])")
_REACH = 5
_MOST_TRIES = 5000
"""A text of nothing but months and digits would take minutes."""


def dates(text: Text) -> Iterator[Mention]:
    """Each reading is a `Parts`, whose year may be None. The year is also a number."""
    if not re.search(r"\d", text.cased):
        return
    in_digits = [
        _date(*found.span(), date_parts(found[0], text.locale))
        for found in _NUMERIC.finditer(text.cased)
    ]
    in_digits += (_short(found, text.locale) for found in _SHORT_YEAR.finditer(text.cased))
    for found in [*in_digits, *_named(_unprefixed(text.without(in_digits)))]:
        yield found
        for parts in found.values:
            assert isinstance(parts, Parts)
            if parts.year:
                yield found._replace(
                    kind="number", values=frozenset([Decimal(parts.year)]), weak=True
                )
            near = max(found.start - 12, 0)
            before = _DAY_BEFORE.search(text.folded, near, found.start)
            for other in (before, _DAY_AFTER.match(text.folded, found.end)):
                if other and (int(other[1]) < parts.day) == (other is before):
                    day = frozenset([parts._replace(day=int(other[1]))])
                    yield Mention("date", *other.span(1), day, weak=True, shared=True)


def _date(start: int, end: int, readings: set[Parts]) -> Mention:
    """A date with two readings states neither."""
    real = {p for p in readings if (p.year or 2000) in YEARS and p.in_year(p.year or 2000)}
    return Mention("date", start, end, frozenset(real if len(real) == 1 else ()))


def months(text: Text, year: int, month: int) -> Iterator[tuple[int, int]]:
    """Where the text names that month of that year, as "March 2029" and 03/29 do."""
    digits = rf"0?{month}[/.-](?:{year // 100})?{year % 100:02}|{year}[/.年년-] ?0?{month}"
    for found in re.finditer(rf"(?<![\d/.-])(?:{digits})(?![\d/-]|\.\d)", text.cased):
        yield found.span()
    for found in re.finditer(rf"(?<!{LETTER})({LETTER}+)\.?,? (?:de )?{year}(?!\d)", text.cased):
        if Parts(year, month, 1) in date_parts(f"1 {found[1]} {year}", text.locale):
            yield found.span()


def full_year(digits: str) -> int:
    """A year of two digits is one from 1950 to 2049."""
    return 1950 + (int(digits) + 50) % 100


def _in_full(stretch: str) -> str:
    """The year of "Apr 9, '27" and of "9-Apr-27"."""
    found = _CLIPPED_YEAR.fullmatch(stretch)
    return f"{(found[1] or found[2]).replace('-', ' ')} {full_year(found[3])}" if found else stretch


def _short(found: re.Match[str], locale: str | None) -> Mention:
    first, mark, second, third = found.groups()
    year_first = orders(locale) == {"yMd"} and len(first) == 2
    year = full_year(first if year_first else third)
    parts = (str(year), second, third) if year_first else (first, second, str(year))
    return _date(*found.span(), date_parts(mark.join(parts), locale))


def _unprefixed(text: Text) -> Text:
    """Hebrew writes "in" onto the month's name."""
    cased = _HEBREW_IN.sub(lambda at: " " if at[1] in _month_words() else at[0], text.cased)
    return text._replace(cased=cased)


def _named(text: Text) -> Iterator[Mention]:
    """Around each month's name, the shortest stretch that is a date, with a year if any has one."""
    found, languages, done = list(words(text.cased)), languages_of(text), 0
    months, read = _month_words(), cache(partial(date_parts, locale=text.locale))
    numbers = {number.start() for number in _DIGITS.finditer(text.cased)}
    for at, word in enumerate(found):
        if at < done or not (spoken := months.get(key(word[0]))):
            continue
        if read.cache_info().misses > _MOST_TRIES:
            return
        near = range(max(at - _REACH, done), min(at + _REACH + 1, len(found)))
        edges = [n for n in near if n == at or found[n].start() in numbers]
        spans = [(a, b) for a in edges for b in edges if a <= at <= b and a < b]
        # Without a year, "set 5" and "5 may" are no dates, though each has a month's name in it.
        name = word[0]
        among = languages if len(name) > 3 or not name.isascii() else (languages[0], "en")
        sure = not (re.fullmatch("[a-z]{1,3}", name) or spoken.isdisjoint(among))
        stretches = [
            (not any(parts.year for parts in readings), last - first, first, last, readings)
            for first, last in spans
            if (readings := read(_in_full(text.cased[found[first].start() : found[last].end()])))
        ]
        if stretches:
            yearless, _, first, last, readings = min(stretches, key=lambda each: each[:4])
            if sure or not yearless:
                start, end, done = found[first].start(), found[last].end(), last + 1
                yield _date(start, end + text.cased.startswith(("日", "일"), end), readings)


@cache
def _month_words() -> dict[str, set[str]]:
    """The last word of each month's name, with its languages."""
    found: dict[str, set[str]] = {}
    for phrase, senses in vocabulary().items():
        word = [word for word in phrase if not word.isdigit()][-1]
        for meaning, languages in senses.items():
            if meaning.kind == "month":
                found.setdefault(word, set()).update(languages)
    return found
