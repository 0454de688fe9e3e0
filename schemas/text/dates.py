"""Dates of the Gregorian calendar, written in digits or with the month's name.

`read_date` is the strict reader for a text that is one date. It accepts a text only if all its
words belong to one language, and only if they can mean just one day. The locale can decide an
ambiguous date such as "03/04/2027", but it never makes an invalid date valid.

`find_dates` searches running text. It looks for dates in digits and for month names, and gives the
words around each of them to the same parser.

The names of months and weekdays come from CLDR, through `date_words` at the end of this file.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from .locales import date_orders, languages_of, load, own_data
from .words import LETTER, WORDS, Mention, Span, Text, only, plain, plain_value, unaccented

# A year outside this range is probably from another calendar: 1405 in Iran, 2570 in Thailand.
_YEARS = range(1583, 2400)
# Amharic and Nepali dates may use local calendars, whose years look like Gregorian years.
_OWN_CALENDAR = {"am", "ne"}
_IN_DIGITS = re.compile(
    r"(?:(?P<year>\d{4})(?P<a>[-/]|\.\s?)\d\d?(?P=a)\d\d?|\d\d?(?P<b>[-/]|\.\s?)\d\d?(?P=b)\d{4})"
)
# One word of a date. Unlike `words.WORD`, it keeps symbols and vowel signs inside the word, so
# that a strict reader cannot skip over a character that it does not understand.
_DATE_TOKEN = re.compile(
    r"[0-9]+|[\u3040-\u30ff\u3400-\u9fff]|[^\s!-@\[-`{-~\u2010-\u206f\u3000-\u9fff]+"
)
# The punctuation that may come between the words of a date, and around the whole date.
_GAP = re.compile(r"[\s,.()]*|[-/']|\.[-/]|\s-\s")
_EDGE = re.compile(r"[\s,.()]*")
_MOST_WORDS = 16
_LONGEST_NAME = 5  # the most words in the name of a month or a weekday


_NUMERIC = re.compile(rf"(?<!\d)(?<!\d[-/.])(?:{_IN_DIGITS.pattern})(?!\d)")
_SHORT_YEAR = re.compile(r"(?<![\w/.-])(\d\d?)([/.])(\d\d?)\2(\d\d)(?![\d/]|\.\d)")
_CLIPPED_YEAR = re.compile(rf"(?:(.*\d.*) ['\u2019]|(\d\d?-{LETTER}+)-)(\d\d)")
_HEBREW_IN = re.compile("(?<![\u05d0-\u05ea])[בל](?=([\u05d0-\u05ea]+))")
_DIGITS = re.compile(r"(?<![\d:])(?<!\d[.,](?!\d{4}))(?:\d\d?|\d{4})(?![\d:])(?![.,]\d\d?\b)")
# The other day of a range, such as the 5 in "5 to 9 March" or the 9 in "March 5-9".
_DAY_BEFORE = re.compile(
    rf"(?<![\d:.,])(\d\d?)(?:\.|[a-z]{{2}})?(?: ?[-\u2013] ?| {LETTER}{{1,5}} )\Z"
)
_DAY_AFTER = re.compile(r" ?[-\u2013~\u301c] ?(\d\d?)(?![\d:])")
_REACH = 5  # how many words before and after a month's name can belong to its date
_MOST_TRIES = 5000  # without a limit, a long text of only month names and digits takes minutes


class Meaning(NamedTuple):
    """What a word of a date means. A "half" is a word such as "p.m." for half of the day."""

    kind: Literal["month", "weekday", "half", "filler"]
    value: int = 0
    """The month (January is 1), the weekday (Monday is 0), or 0 for "a.m." and 12 for "p.m."."""


_FILLER = Meaning("filler")


class DateParts(NamedTuple):
    """A date as a text states it, which may be without the year."""

    year: int | None
    month: int
    day: int
    weekday: int | None = None

    def in_year(self, year: int) -> date | None:
        """Return this day in `year`, or None if it does not exist or contradicts the text."""
        try:
            found = date(year, self.month, self.day)
        except ValueError:
            return None
        agrees = self.year in (None, year) and self.weekday in (None, found.weekday())
        return found if agrees else None


def read_date(text: str, locale: str | None) -> date | None:
    """Parse a text that is exactly one date. Return None if it is invalid or ambiguous."""
    return only(date_readings(plain_value(text), locale))


def date_readings(text: str, locale: str | None) -> set[date]:
    """Return every complete date that a text may mean. The text must be normalized by `plain`."""
    if not re.search(r"(?<!\d)\d{4}(?!\d)", text):
        return set()
    return {
        found
        for parts in date_parts(text, locale)
        if parts.year is not None and parts.year in _YEARS and (found := parts.in_year(parts.year))
    }


def date_parts(text: str, locale: str | None) -> set[DateParts]:
    """Like `date_readings`, but also return dates with no year, and impossible ones (30 Feb)."""
    digits = _IN_DIGITS.search(text)
    if digits is None:
        return {
            parts
            for meanings, numbers in _parses(text, locale, with_month=True)
            if (parts := _from_month_name(meanings, numbers))
        }
    rest = f"{text[: digits.start()]} {text[digits.end() :]}"
    if _EDGE.fullmatch(rest):
        return _from_digits(digits, locale)
    return {
        parts._replace(weekday=meanings[0].value if meanings else None)
        for meanings, numbers in _parses(rest, locale, with_month=False)
        if not numbers and [meaning.kind for meaning in meanings] in ([], ["weekday"])
        for parts in _from_digits(digits, locale)
    }


def _from_digits(found: re.Match[str], locale: str | None) -> set[DateParts]:
    if locale and locale[:3].rstrip("_-").lower() in _OWN_CALENDAR:
        return set()
    first, second, third = map(int, re.findall(r"\d+", found[0]))
    if found["year"]:
        return {DateParts(first, second, third)}
    by_order = {"dMy": DateParts(third, second, first), "Mdy": DateParts(third, first, second)}
    readings = {parts for parts in by_order.values() if parts.month <= 12}
    order = only(date_orders(locale)) if len(readings) > 1 else None
    # Month-first locales such as en_US do not use dots, so they cannot decide 03.04.2027.
    if order == "dMy" or (order == "Mdy" and "." not in found[0]):
        return {by_order[order]}
    return readings


def _from_month_name(meanings: tuple[Meaning, ...], numbers: tuple[str, ...]) -> DateParts | None:
    said = dict(meanings)
    days = [int(number) for number in numbers if len(number) <= 2]
    years = [int(number) for number in numbers if len(number) == 4]
    if "half" in said or len(said) < len(meanings):
        return None
    if len(days) != 1 or len(years) > 1 or len(numbers) > 1 + len(years):
        return None
    return DateParts(only(years), said["month"], days[0], said.get("weekday"))


_Parse = tuple[tuple[Meaning, ...], tuple[str, ...]]
"""The meanings of a date's words, without fillers such as "of", and the date's numbers."""


def _parses(text: str, locale: str | None, *, with_month: bool) -> set[_Parse]:
    """Return each way to parse the text as a date whose words all belong to one language."""
    found = _DATE_TOKEN.findall(text)
    if not 0 < len(found) <= _MOST_WORDS or all(word.isdigit() for word in found):
        return set()
    before, *gaps, after = _DATE_TOKEN.split(text)
    if not (_EDGE.fullmatch(before) and _EDGE.fullmatch(after) and all(map(_GAP.fullmatch, gaps))):
        return set()
    parses = [
        (parse, languages)
        for parse, languages in _parses_from(found, 0, None, ((), ()))
        if any(meaning.kind == "month" for meaning in parse[0]) == with_month
    ]
    own = known.language if len(parses) > 1 and (known := load(locale)) else None
    return {parse for parse, languages in parses if own in languages} or _without_rare(parses)


def _without_rare(parses: list[tuple[_Parse, set[str]]]) -> set[_Parse]:
    """Drop a reading if over ten times as many languages read the same words differently.

    "Jan" is June in Sesotho, and "May" is October in Duala. If such meanings always counted,
    English dates would be ambiguous, so they count only under their own locale. Only widely written
    languages are counted, which are those with two-letter codes.
    """
    counted = [
        (parse, [meaning.kind for meaning in parse[0]], sum(len(code) == 2 for code in languages))
        for parse, languages in parses
    ]
    return {
        parse
        for parse, kinds, count in counted
        if not any(kinds == others and more > 10 * count for _, others, more in counted)
    }


def _parses_from(
    found: list[str], at: int, languages: set[str] | None, so_far: _Parse
) -> Iterator[tuple[_Parse, set[str]]]:
    """Yield each way to parse the words from index `at` on, with the languages that allow it.

    `languages` are those that fit the words so far, or None before the first word.
    """
    meanings, numbers = so_far
    if len(meanings) > 2 or len(numbers) > 2:
        return
    if at == len(found):
        yield so_far, languages or set()
        return
    if found[at].isdigit() and found[at].isascii():
        yield from _parses_from(found, at + 1, languages, (meanings, (*numbers, found[at])))
    after_number = at > 0 and found[at - 1].isdigit()
    for end in range(at + 1, min(at + _LONGEST_NAME, len(found)) + 1):
        senses = date_words().get(tuple(map(_date_key, found[at:end])), {})
        for meaning, spoken in senses.items():
            shared = spoken if languages is None else spoken & languages
            # After a number, 日 only marks it as the day. Anywhere else it means Sunday.
            if meaning == _FILLER and found[at] in "年月日년월일" and not after_number:
                continue
            if shared:
                more = meanings if meaning == _FILLER else (*meanings, meaning)
                yield from _parses_from(found, end, shared, (more, numbers))


def find_dates(text: Text) -> Iterator[Mention]:
    """Find the dates in a text, as mentions whose values are `DateParts`.

    A date's year is also reported as a number. In a range such as "5 to 9 March", the 5 is reported
    as a date too.
    """
    if not re.search(r"\d", text.cased):
        return
    in_digits = [
        _mention(*found.span(), date_parts(found[0], text.locale))
        for found in _NUMERIC.finditer(text.cased)
    ]
    in_digits += (
        _with_short_year(found, text.locale) for found in _SHORT_YEAR.finditer(text.cased)
    )
    for found in [
        *in_digits,
        *_around_month_names(_without_hebrew_prefixes(text.without(in_digits))),
    ]:
        yield found
        for parts in found.values:
            assert isinstance(parts, DateParts)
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


def _mention(start: int, end: int, readings: set[DateParts]) -> Mention:
    """Make the `Mention` of a date. An ambiguous date, like 03/04/2027, gets no value."""
    real = {p for p in readings if (p.year or 2000) in _YEARS and p.in_year(p.year or 2000)}
    return Mention("date", start, end, frozenset(real if len(real) == 1 else ()))


def find_month(text: Text, year: int, month: int) -> Iterator[Span]:
    """Find where the text names this month of this year, as "March 2029" and 03/29 do."""
    digits = rf"0?{month}[/.-](?:{year // 100})?{year % 100:02}|{year}[/.年년-] ?0?{month}"
    for found in re.finditer(rf"(?<![\d/.-])(?:{digits})(?![\d/-]|\.\d)", text.cased):
        yield found.span()
    for found in re.finditer(rf"(?<!{LETTER})({LETTER}+)\.?,? (?:de )?{year}(?!\d)", text.cased):
        if DateParts(year, month, 1) in date_parts(f"1 {found[1]} {year}", text.locale):
            yield found.span()


def full_year(digits: str) -> int:
    """Expand a two-digit year to one from 1950 to 2049."""
    return 1950 + (int(digits) + 50) % 100


def _with_full_year(stretch: str) -> str:
    """Expand the year in dates such as "Apr 9, '27" and "9-Apr-27"."""
    found = _CLIPPED_YEAR.fullmatch(stretch)
    return f"{(found[1] or found[2]).replace('-', ' ')} {full_year(found[3])}" if found else stretch


def _with_short_year(found: re.Match[str], locale: str | None) -> Mention:
    first, mark, second, third = found.groups()
    year_first = date_orders(locale) == {"yMd"} and len(first) == 2
    year = full_year(first if year_first else third)
    parts = (str(year), second, third) if year_first else (first, second, str(year))
    return _mention(*found.span(), date_parts(mark.join(parts), locale))


def _without_hebrew_prefixes(text: Text) -> Text:
    """Blank out the letter for "in" that Hebrew attaches to the front of a month's name."""
    cased = _HEBREW_IN.sub(lambda at: " " if at[1] in _month_words() else at[0], text.cased)
    return text._replace(cased=cased)


def _around_month_names(text: Text) -> Iterator[Mention]:
    """Around each month's name, find the shortest date, preferring one that has a year."""
    found, languages, done = list(_DATE_TOKEN.finditer(text.cased)), languages_of(text), 0
    months, read = _month_words(), cache(partial(date_parts, locale=text.locale))
    numbers = {number.start() for number in _DIGITS.finditer(text.cased)}
    for at, word in enumerate(found):
        if at < done or not (spoken := months.get(_date_key(word[0]))):
            continue
        if read.cache_info().misses > _MOST_TRIES:
            return
        near = range(max(at - _REACH, done), min(at + _REACH + 1, len(found)))
        edges = [n for n in near if n == at or found[n].start() in numbers]
        spans = [(a, b) for a in edges for b in edges if a <= at <= b and a < b]
        # "set 5" and "5 may" are dates in some language, but count only if a year follows.
        name = word[0]
        among = languages if len(name) > 3 or not name.isascii() else (languages[0], "en")
        sure = not (re.fullmatch("[a-z]{1,3}", name) or spoken.isdisjoint(among))
        stretches = [
            (not any(parts.year for parts in readings), last - first, first, last, readings)
            for first, last in spans
            if (
                readings := read(
                    _with_full_year(text.cased[found[first].start() : found[last].end()])
                )
            )
        ]
        if stretches:
            yearless, _, first, last, readings = min(stretches, key=lambda each: each[:4])
            if sure or not yearless:
                start, end, done = found[first].start(), found[last].end(), last + 1
                yield _mention(start, end + text.cased.startswith(("日", "일"), end), readings)


def _date_key(word: str) -> str:
    """Return the form in which `date_words` lists a word: no capitals, accents or leading zeros."""
    return (word.lower().lstrip("0") or "0") if word.isascii() else unaccented(word)


def date_phrase(text: str) -> tuple[str, ...]:
    return tuple(map(_date_key, _DATE_TOKEN.findall(text)))


@cache
def date_words() -> dict[tuple[str, ...], dict[Meaning, set[str]]]:
    """Map each date word or phrase, in any language, to {meaning: languages that use it so}."""
    from babel import localedata

    found: dict[tuple[str, ...], dict[Meaning, set[str]]] = defaultdict(lambda: defaultdict(set))

    def add(language: str, name: str, meaning: Meaning) -> None:
        phrase = date_phrase(plain(name))
        if not all(word.isdigit() for word in phrase):
            found[phrase][meaning].add(language)

    for locale in localedata.locale_identifiers():
        for name, meaning in set(_date_names(own_data(locale))):
            add(locale.partition("_")[0], name, meaning)
    for language, fillers in WORDS["date_fillers"].items():
        for filler in fillers.split():
            add(language, filler, _FILLER)
    return dict(found)


@cache
def _month_words() -> dict[str, set[str]]:
    """Map the last word of each month's name to the languages that use it."""
    found: dict[str, set[str]] = {}
    for phrase, meanings in date_words().items():
        word = [word for word in phrase if not word.isdigit()][-1]
        for meaning, languages in meanings.items():
            if meaning.kind == "month":
                found.setdefault(word, set()).update(languages)
    return found


def _date_names(data: dict[str, Any]) -> Iterator[tuple[str, Meaning]]:
    for number, name in _full_and_short_names(data.get("months")):
        yield name, Meaning("month", number)
    for number, name in _full_and_short_names(data.get("days")):
        yield name, Meaning("weekday", number)
    for period, name in _full_and_short_names(data.get("day_periods")):
        if period in ("am", "pm"):
            yield name, Meaning("half", 12 * (period == "pm"))
    # The literal words in a date format are fillers, such as "de" in "d 'de' MMMM".
    for pattern in data.get("date_formats", {}).values():
        for quoted, bare in re.findall(r"'(.*?)'|([^A-Za-z']+)", getattr(pattern, "pattern", "")):
            for word in _DATE_TOKEN.findall(plain(quoted or bare)):
                yield word, _FILLER


def _full_and_short_names(table: dict[str, Any] | None) -> Iterator[tuple[Any, str]]:
    # Skip entries that are neither dicts nor strings. They are aliases of other entries.
    for widths in (table or {}).values():
        for width in ("wide", "abbreviated"):
            if isinstance(widths, dict) and isinstance(names := widths.get(width), dict):
                yield from ((at, name) for at, name in names.items() if isinstance(name, str))
