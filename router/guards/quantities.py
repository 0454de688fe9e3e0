"""The numbers, dates and times that a text states, in digits or in English words."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_WORDS = {
    word: n
    for n, word in enumerate(f"{_SMALL} fifteen sixteen seventeen eighteen nineteen".split())
}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS, 2)}
_WORDS |= {"once": 1, "twice": 2, "dozen": 12, "hundred": 100, "thousand": 1000}
_WORD = "|".join(_WORDS)
_SPELLED = re.compile(rf"\b(?:{_WORD})(?:(?:[ -]| and )(?:{_WORD}))*\b", re.IGNORECASE)
_DIGITS = re.compile(r"(?:(?<![\w.])-)?(?<![0-9])\.?[0-9]+(?:[.,][0-9]+)*")
# Plain or grouped with commas; and the same with the two marks changed round.
_POINT = re.compile(r"-?(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?")
_SWAPPED = str.maketrans(",.", ".,")
_MINUS = re.compile(r"(?<![\w.])[-\u2013][$\u00a3\u20ac]?(?=\.?[0-9])")
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "lakh": 10**5, "million": 10**6}
_SCALES |= {"crore": 10**7, "billion": 10**9, "bn": 10**9, "trillion": 10**12}
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})s?\b|k\b", re.IGNORECASE | re.ASCII)
_NEGATIVE = re.compile(r"\b(?:minus|negative) \Z", re.IGNORECASE)
# Words beside a number that may change it in ways that are not worked out here.
_UNSURE_AFTER = re.compile(r"(?: [kK]| ?[MB]|T|(?i: ?mn| and (?:a|one) (?:half|quarter)))\b")
_UNSURE_BEFORE = re.compile(r"\b(?:half|quarter|couple|few|several)(?: of)?(?: an?)? \Z", re.I)
_MONEY_SCALE = re.compile(r"[$\u00a3\u20ac][0-9.,]+[mb]\b")
_TIME = re.compile(
    r"(?<![0-9:+-])([0-9]{1,2})(?:(?::|\.(?=[0-9]{2} ?[ap]\.?m\b))([0-9]{2}))?(?::([0-9]{2}))?"
    r"(?: ?([ap])\.?m\b)?",
    re.IGNORECASE,
)
_SPAN = re.compile(r"(?<![T:0-9])[0-9]{1,2}:[0-9]{2} ?- ?[0-9]{1,2}:[0-9]{2}")
_OFFSET = re.compile(
    r"(?:(?<=:[0-9]{2})(?:\.[0-9]+)? ?|\b(?:UTC|GMT) ?)([+-]) ?([0-9]{1,2}):?([0-9]{2})?"
    r"|(?<=[0-9])Z\b|\b(?:UTC|GMT)\b",
    re.IGNORECASE,
)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _YEAR = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?", r"(?P<year>[0-9]{4})"
_DATES = [
    re.compile(rf"(?<![0-9]){form}(?![0-9])", re.IGNORECASE)
    for form in (
        rf"{_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.]{_DAY}",
        rf"(?P<either>[0-9]{{1,2}})[-/.](?P<other>[0-9]{{1,2}})[-/.]{_YEAR}",
        rf"{_DAY}[ .-]+(?:of )?{_MONTH}[ ,-]+{_YEAR}",
        rf"\b{_MONTH} {_DAY},? {_YEAR}",
    )
]


def numbers_in(text: str) -> set[Decimal]:
    """The parts of a date are left out: with them, most small counts would seem to be stated."""
    for form in (*_DATES, _MONEY_SCALE):
        text = form.sub(" ", text)
    text = _MINUS.sub("-", text.replace("\u2212", "-"))
    found: set[Decimal] = set()
    scales: set[int] = set()  # where the "dozen" of "3 dozen" stands, which is no 12 of its own
    for form, read in ((_DIGITS, _readings), (_SPELLED, _spelled)):
        for match in form.finditer(text):
            start, end = match.span()
            near = max(start - 20, 0)
            factor = -1 if _NEGATIVE.search(text, near, start) else 1
            if scale := _SCALE.match(text, end):
                factor *= _SCALES[scale[1].lower()] if scale[1] else 1000
                scales.add(scale.start(1))
            unsure = _UNSURE_BEFORE.search(text, near, start) or _UNSURE_AFTER.match(text, end)
            if not unsure and start not in scales:
                numbers = map(Decimal, read(match[0]))
                found |= {number if factor == 1 else number * factor for number in numbers}
    return found


def times_in(text: str) -> set[tuple[int, int, int]]:
    """Each time of day as its hour, minute and second: 15:00 and 3 pm, but not a bare 3."""
    found = set()
    for hour, minute, second, half in _TIME.findall(text):
        if (minute and not half) or (half and int(hour) <= 12):
            hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
            found.add((hours, int(minute or 0), int(second or 0)))
    return found


def offsets_in(text: str) -> set[int]:
    """Each offset from UTC, in minutes. 10:00-11:00 is more likely a span, and so states none."""
    text = _SPAN.sub(" ", re.sub("[\u2212\u2013]", "-", text))
    return {
        (int(hours or 0) * 60 + int(minutes or 0)) * (-1 if sign == "-" else 1)
        for sign, hours, minutes in _OFFSET.findall(text)
    }


def in_words(text: str) -> int | None:
    """The number that the whole text spells out, if it does."""
    numbers = list(_spelled(text)) if _SPELLED.fullmatch(text) else []
    return numbers[0] if len(numbers) == 1 else None


def _readings(written: str) -> Iterator[Decimal]:
    """A decimal comma is read only where a decimal point makes no sense: 12,90 but not 1,240."""
    for text in (written, written.translate(_SWAPPED)):
        if _POINT.fullmatch(text):
            yield Decimal(text.replace(",", ""))
            return
    yield from map(Decimal, re.findall("[0-9]+", written))  # a list, such as 1,2,3


def _spelled(words: str) -> Iterator[int]:
    """One number for "two hundred and five", and two for "two and three"."""
    thousands, rest, started = 0, 0, False
    for value in (_WORDS[word] for word in re.findall(r"\w+", words.casefold()) if word in _WORDS):
        if value == 1000:
            thousands, rest = (rest or 1) * 1000, 0
        elif value == 100 or (value == 12 and "dozen" in words.casefold()):
            rest = (rest or 1) * value
        elif started and rest % 100 and not (rest % 10 == 0 and rest % 100 > 10 > value):
            yield thousands + rest
            thousands, rest = 0, value
        else:
            rest += value
        started = True
    yield thousands + rest


def dates_in(text: str) -> set[str]:
    """Each date that has one reading, as YYYY-MM-DD. 03/04/2026 has two, and so states none."""
    found: set[str] = set()
    for match in (match for form in _DATES for match in form.finditer(text)):
        parts = match.groupdict()
        if "either" in parts:
            pair = int(parts["either"]), int(parts["other"])
            orders = [pair, pair[::-1]]
        else:
            name = parts["month"].casefold()
            month = (
                _MONTHS.index(name) + 1 if name in _MONTHS else int(name) if name.isdigit() else 0
            )
            orders = [(month, int(parts["day"]))]
        readings = set()
        for month, day in orders:
            with suppress(ValueError):
                readings.add(date(int(parts["year"]), month, day).isoformat())
        if len(readings) == 1:
            found |= readings
    return found
