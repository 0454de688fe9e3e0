"""Dates, times of day and offsets from UTC in running text."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache, partial

from ..dates import IN_DIGITS, YEARS, Parts, date_parts
from ..locales import load
from ..words import key, vocabulary, words
from .languages import fold, languages_of
from .mention import LETTER, Mention, Text

_NUMERIC = re.compile(rf"(?<!\d)(?<!\d[-/.])(?:{IN_DIGITS.pattern})(?!\d)")
_DIGITS = re.compile(r"(?<![\d:])(?<!\d[.,](?!\d{4}))(?:\d\d?|\d{4})(?![\d:])(?![.,]\d\d?\b)")
# The other end of "5 to 9 March" and of "March 5-9".
_DAY_BEFORE = re.compile(
    rf"(?<![\d:.,])(\d\d?)(?:\.|[a-z]{{2}})?(?: ?[-\u2013] ?| {LETTER}{{1,5}} )\Z"
)
_DAY_AFTER = re.compile(r" ?[-\u2013~\u301c] ?(\d\d?)(?![\d:])")
_REACH = 5
_MOST_TRIES = 5000
"""A text of nothing but months and digits would take minutes."""

_CLOCK = re.compile(
    r"(?<![\d:])(?<!\d[.,])(?P<hour>\d\d?)(?:"
    r":(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d+)?)?"
    r"| ?(?P<unit>h(?:eures?)?|uhr|uur|[時时点點](?![間间])|시(?!간))(?![a-z])"
    r"(?: ?(?P<past>[0-5]?\d)(?!\d)[分분]?| ?(?P<half>[半반]))?"
    r"|\.(?P<dotted>[0-5]\d)(?P<after> ?(?:uhr|uur|h)\b)?"
    r")?(?!\d|[.,:]\d)"
)
_OFFSET = re.compile(
    r"\b(?:utc|gmt)\b(?: ?(?P<named>[-+\u2013] ?\d\d?(?::?\d\d)?))?|(?<=:\d\d)z\b|(?<=\.\d{3})z\b"
    r"|(?:(?<=:\d\d) ?(?=\+)|(?<=:\d\d:\d\d) ?|(?<=t\d\d:\d\d)|(?<=:\d\d) (?=-\d{4}))"
    r"(?P<bare>[-+]\d\d(?::?\d\d)?)(?![\d:])"
)


def dates(text: Text) -> Iterator[Mention]:
    """Each reading is a `Parts`, whose year may be None. The year is also a number."""
    if not re.search(r"\d", text.cased):
        return
    in_digits = [
        _date(*found.span(), date_parts(found[0], text.locale))
        for found in _NUMERIC.finditer(text.cased)
    ]
    for found in [*in_digits, *_named(text.without(in_digits))]:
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
            if (readings := read(text.cased[found[first].start() : found[last].end()]))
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


def offsets(text: Text) -> Iterator[Mention]:
    """In minutes. 10:00-11:00 is more likely a span, and so states none."""
    for found in _OFFSET.finditer(text.folded):
        written = found["named"] or found["bare"] or "+0"
        digits = re.sub(r"\D", "", written)
        hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
        size = (int(hours) * 60 + int(minutes)) * (1 if written[0] == "+" else -1)
        yield Mention("offset", *found.span(), frozenset([size]))


def times(text: Text) -> Iterator[Mention]:
    """Each as its hour, minute and second: 15:00, 15h and 3 pm, but not a bare 3."""
    languages = None
    for found in _CLOCK.finditer(text.folded):
        after, before, periods = _periods(languages := languages or languages_of(text))
        hour, (start, end) = int(found["hour"]), found.span()
        marked = bool(found["minute"] or found["unit"] or found["after"])
        period = after.match(text.folded, end)
        if marked and not period:
            period = before.search(text.folded, max(start - 12, 0), start)
        if period and hour <= 12:
            name = periods[period[1]]
            late = name.startswith(("pm", "after", "even")) or (
                name[:5] == "night" and 6 <= hour < 12
            )
            hour = hour % 12 + 12 * late
            start, end = min(start, period.start()), max(end, period.end())
        elif not marked or hour > 24:
            continue
        minute = 30 if found["half"] else found["minute"] or found["past"] or found["dotted"]
        clock = frozenset([(hour, int(minute or 0), int(found["second"] or 0))])
        hours = found["unit"] in ("h", "heure", "heures", "uur", "点", "點") and not (
            minute or period
        )
        yield Mention("time", start, end, clock, shared=hours)


@lru_cache(maxsize=32)
def _periods(languages: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str], dict[str, str]]:
    """The parts of a day, such as "pm" and "de la tarde": after a time, before one, and by name."""
    named = {"am": "am", "a.m": "am", "pm": "pm", "p.m": "pm"}
    for locale in filter(None, map(load, languages)):
        for width in ("wide", "abbreviated"):
            for period, name in locale.day_periods["format"].get(width, {}).items():
                word = fold(name).rstrip(".")
                if period not in ("noon", "midnight") and (len(word) > 4 or not word.isascii()):
                    named.setdefault(word, period)
    every = sorted(named, key=len, reverse=True)
    leading = [word for word in every if word > "\u0900"] or ["午後"]
    return (
        re.compile(rf"[ \u00a0]?({'|'.join(map(re.escape, every))})(?!{LETTER})"),
        re.compile(rf"({'|'.join(map(re.escape, leading))})[ の]?\Z"),
        named,
    )
