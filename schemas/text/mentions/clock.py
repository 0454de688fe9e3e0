"""Times of day and offsets from UTC in running text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..locales import load
from ..word_lists import WORDS
from .languages import fold, languages_of
from .mention import LETTER, UNSPACED, Mention, Text

_CLOCK = re.compile(
    r"(?<![\d:])(?<!\d[.,])(?P<hour>\d\d?)(?:"
    r":(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d+)?)?"
    r"| ?(?P<unit>h(?:eures?|oras|rs?)?|uhr|uur|o'clock|час(?:ов|а)?|gio"  # noqa: RUF001
    r"|[時时点點](?![間间])|시(?!간))"
    r"(?![a-z\u0430-\u044f])"
    r"(?:(?P<quarters>[13])刻| ?(?P<past>[0-5]?\d)(?!\d)[分분]?| ?(?P<half>[半반]))?"
    r"|\.(?P<dotted>[0-5]\d)(?P<after> ?(?:uhr|uur|h|น)\b)?"
    r")?(?!\d|[.,:]\d)"
)
_ALSO_HOURS = re.compile("h|uur|час|gio|[点點]")
_BEFORE_HOUR, _AFTER_HOUR = WORDS["before_hour"], WORDS["after_hour"]
_LEADING = re.compile(rf"\b(?:({'|'.join(_BEFORE_HOUR)})|half|\d\d? (?:past|vor|nach)) \Z")
_TRAILING = re.compile(rf" (?:({'|'.join(_AFTER_HOUR)})|moins|menos|meno)\b")
_AT = re.compile(r"\b(?:at|um|om|las|alle|ore|kl\.?|klo|saat|jam|pukul) \Z")
_UNTIL = re.compile(rf"(?: ?[-\u2013] ?| {LETTER}{{1,3}} )(\d\d?)(?::\d\d)?")
_OFFSET = re.compile(
    r"\b(?:utc|gmt)\b(?: ?(?P<named>[-+\u2013] ?\d\d?(?::?\d\d)?))?|(?<=:\d\d)z\b|(?<=\.\d{3})z\b"
    r"|(?:(?<=:\d\d) ?(?=\+)|(?<=:\d\d:\d\d) ?|(?<=t\d\d:\d\d)|(?<=:\d\d) (?=-\d{4}))"
    r"(?P<bare>[-+]\d\d(?::?\d\d)?)(?![\d:])"
)


def offsets(text: Text) -> Iterator[Mention]:
    """In minutes. 10:00-11:00 is more likely a span, and so states none."""
    for found in _OFFSET.finditer(text.folded):
        written = found["named"] or found["bare"] or "+0"
        digits = re.sub(r"\D", "", written)
        hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
        size = (int(hours) * 60 + int(minutes)) * (1 if written[0] == "+" else -1)
        yield Mention("offset", *found.span(), frozenset([size]))


def times(text: Text) -> Iterator[Mention]:
    """Each as its hour, minute and second: 15:00, 15h, 3 pm and noon, but not a bare 3."""
    languages = languages_of(text)
    clocks = [time for found in _CLOCK.finditer(text.folded) if (time := _time(found, languages))]
    yield from clocks
    pattern, hours = _named_hours(languages)
    for found in pattern.finditer(text.without(clocks).folded):
        yield Mention("time", *found.span(), frozenset([(hours[found[0]], 0, 0)]), weak=True)


def _time(found: re.Match[str], languages: tuple[str, ...]) -> Mention | None:
    after, before, periods = _periods(languages)
    folded, hour, (start, end) = found.string, int(found["hour"]), found.span()
    if hour > 24:
        return None
    near = _LEADING.search(folded, max(start - 16, 0), start) or _TRAILING.match(folded, end)
    shift = (_BEFORE_HOUR | _AFTER_HOUR).get(near[1]) if near else 0
    marked = bool(found["minute"] or found["unit"] or found["after"] or shift)
    end = max(end, near.end()) if near and shift else end
    period = after.match(folded, end)
    if marked and not period:
        period = before.search(folded, max(start - 12, 0), start)
    if period and hour <= 12:
        hours, marked = {_in_period(hour, periods[period[1]])}, True
        start, end = min(start, period.start()), max(end, period.end())
    elif (until := _UNTIL.match(folded, end)) and (last := after.match(folded, until.end())):
        # "2-4pm" begins at 14:00, and "10-4pm" at 10:00.
        ends = _in_period(int(until[1]), periods[last[1]])
        hours = {hour + 12 if hour + 12 < ends else hour}
    elif shift or (not marked and _AT.search(folded, max(start - 7, 0), start)):
        hours = {hour, hour + 12} if hour < 12 else {hour}
    elif marked or found["dotted"]:
        hours = {hour}
    else:
        return None
    minute = 30 if found["half"] else int(found["minute"] or found["past"] or found["dotted"] or 0)
    minute += 15 * int(found["quarters"] or 0)
    minutes = [] if shift is None else [60 * each + minute + shift for each in hours]
    clock = frozenset((*divmod(each, 60), int(found["second"] or 0)) for each in minutes)
    span = bool(_ALSO_HOURS.match(found["unit"] or "")) and not (minute or period)
    # With nothing to mark them, 16.45 and "at 8" are as likely amounts.
    return Mention("time", start, end, clock, weak=not marked, shared=span or not marked)


def _in_period(hour: int, name: str) -> int:
    late = name.startswith(("pm", "after", "even")) or (name[:5] == "night" and 6 <= hour < 12)
    return hour % 12 + 12 * late


@lru_cache(maxsize=32)
def _named_hours(languages: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, int]]:
    """Noon and midnight."""
    hours = {
        fold(names[period]): hour
        for locale in filter(None, map(load, languages))
        for use in ("format", "stand-alone")
        for names in [locale.day_periods[use].get("wide", {})]
        for period, hour in (("noon", 12), ("midnight", 0))
        if period in names
    }
    hours = {"noon": 12, "midnight": 0} | hours
    spaced = rf"[^\W{UNSPACED}]"
    return re.compile(rf"(?<!{spaced})(?:{'|'.join(map(re.escape, hours))})(?!{spaced})"), hours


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
