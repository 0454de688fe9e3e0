"""Times of day and offsets from UTC.

`read_time` and `read_datetime` are the strict readers for a text that is one value. They produce
RFC 3339, which needs an offset, so the text must state one. `find_times` and `find_offsets` search
running text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from .dates import Meaning, date_phrase, date_readings, date_words
from .locales import languages_of, load_all
from .words import LETTER, UNSPACED, WORDS, Mention, Text, fold, only, plain_value

# We do not accept abbreviations of time zones. CST and IST each stand for several zones, and people
# write EST in July when they mean EDT.
_TIME = re.compile(
    r"""(?:(?<=\d)(?P<iso>T)|(?P<before>[上下午前後]{2}|오[전후])\s?|(?<![\d:+-]))
    (?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?)?
    \s?(?P<after>[^\d\s(+:,/-]{1,12}?(?:\sm\.)?)??\s?
    (?P<zone>\(?(?:UTC|GMT)(?:\s?(?P<named>[+-]\d\d?(?::?\d\d)?))?\)?|Z|(?P<bare>[+-]\d\d(?::?\d\d)?))
    (?![\w:+-])""",
    re.VERBOSE | re.IGNORECASE,
)


# An hour, optionally followed by minutes or a word for "o'clock": 15:30, 15h30, 3時半, 15.30 Uhr.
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
# These words for "o'clock" can also mean a number of hours.
_ALSO_HOURS = re.compile("h|uur|час|gio|[点點]")
_NAMED_HOURS = {"noon": 12, "midnight": 0}
_BEFORE_HOUR, _AFTER_HOUR = WORDS["before_hour"], WORDS["after_hour"]
_LEADING = re.compile(rf"\b(?:({'|'.join(_BEFORE_HOUR)})|half|\d\d? (?:past|vor|nach)) \Z")
_TRAILING = re.compile(rf" (?:({'|'.join(_AFTER_HOUR)})|moins|menos|meno)\b")
_AT = re.compile(r"\b(?:at|um|om|las|alle|ore|kl\.?|klo|saat|jam|pukul) \Z")
# The end of a time range, such as "-4" in "2-4pm".
_UNTIL = re.compile(rf"(?: ?[-\u2013] ?| {LETTER}{{1,3}} )(\d\d?)(?::\d\d)?")
_OFFSET = re.compile(
    r"\b(?:utc|gmt)\b(?: ?(?P<named>[-+\u2013] ?\d\d?(?::?\d\d)?))?|(?<=:\d\d)z\b|(?<=\.\d{3})z\b"
    r"|(?:(?<=:\d\d) ?(?=\+)|(?<=:\d\d:\d\d) ?|(?<=t\d\d:\d\d)|(?<=:\d\d) (?=-\d{4}))"
    r"(?P<bare>[-+]\d\d(?::?\d\d)?)(?![\d:])"
)


def read_time(text: str) -> str | None:
    """Read a text that is exactly one time with its offset: "3 pm UTC" gives "15:00:00Z"."""
    found = _TIME.fullmatch(plain_value(text))
    return _rfc3339_time(found) if found else None


def read_datetime(text: str, locale: str | None) -> str | None:
    """Read a text that is exactly one date and time with its offset, and return RFC 3339."""
    text = plain_value(text)
    times = [(found, time) for found in _TIME.finditer(text) if (time := _rfc3339_time(found))]
    if len(times) != 1:
        return None
    found, time = times[0]
    day = only(date_readings(f"{text[: found.start()]} {text[found.end() :]}", locale))
    return None if day is None else f"{day.isoformat()}T{time}"


def _half_day_starts(word: str) -> set[int]:
    """Return the meanings of a word in any language: 0 for "a.m.", and 12 for "p.m."."""
    if (latin := re.sub(r"[.\s]", "", word.lower())) in ("am", "pm"):
        return {12 * (latin == "pm")}
    senses = date_words().get(date_phrase(word), {})
    return {start for start in (0, 12) if Meaning("half", start) in senses}


def _rfc3339_time(found: re.Match[str]) -> str | None:
    hour, offset = int(found["hour"]), _rfc3339_offset(found)
    said = [word for word in (found["before"], found["after"]) if word]
    if found["minute"] and [word.lower() for word in said] in (["uhr"], ["uur"], ["h"]):
        said = []
    if said:
        start = only(_half_day_starts(said[0]))
        if start is None or len(said) > 1 or not 1 <= hour <= 12:
            return None
        # 午前12時 ("12 a.m.") means noon to some Japanese speakers and midnight to others.
        if hour == 12 and found["before"]:
            return None
        hour = hour % 12 + start
    if offset is None or hour > 23 or not (said or found["minute"]):
        return None
    fraction = f".{found['fraction']}" if found["fraction"] else ""
    return f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{fraction}{offset}"


def _rfc3339_offset(found: re.Match[str]) -> str | None:
    written = found["named"] or found["bare"]
    if not written:
        return "Z"
    # 09:00-10:00 is probably a time range. The "-10:00" counts as an offset only if the time has
    # seconds or follows a T, or if the offset is written like " -0500".
    no_range = found["second"] or found["iso"] or re.search(r"\s-\d{4}$", found[0])
    if found["bare"] and written[0] == "-" and not no_range:
        return None
    hours, minutes = _hours_and_minutes(written)
    if hours > 14 or minutes not in (0, 30, 45):
        return None
    return f"{written[0]}{hours:02}:{minutes:02}"


def _hours_and_minutes(offset: str) -> tuple[int, int]:
    digits = re.sub(r"\D", "", offset)
    return (int(digits), 0) if len(digits) <= 2 else divmod(int(digits), 100)


def find_offsets(text: Text) -> Iterator[Mention]:
    """Find offsets from UTC, in minutes. 10:00-11:00 is probably a range, so it is skipped."""
    for found in _OFFSET.finditer(text.folded):
        written = found["named"] or found["bare"] or "+0"
        hours, minutes = _hours_and_minutes(written)
        size = (hours * 60 + minutes) * (1 if written[0] == "+" else -1)
        yield Mention("offset", *found.span(), frozenset([size]))


def find_times(text: Text) -> Iterator[Mention]:
    """Find times such as 15:00, 15h, "3 pm" and "noon", each as (hour, minute, second)."""
    languages = languages_of(text)
    clocks = [
        time for found in _CLOCK.finditer(text.folded) if (time := _clock_mention(found, languages))
    ]
    yield from clocks
    pattern, hours = _named_hours(languages)
    for found in pattern.finditer(text.without(clocks).folded):
        yield Mention("time", *found.span(), frozenset([(hours[found[0]], 0, 0)]), weak=True)


def _clock_mention(found: re.Match[str], languages: tuple[str, ...]) -> Mention | None:
    """Interpret a match of `_CLOCK`. Return None if it is just a number, such as a bare 3."""
    after, before, periods = _day_periods(languages)
    folded, hour, (start, end) = found.string, int(found["hour"]), found.span()
    if hour > 24:
        return None
    # Words such as "quarter to" shift the time. The shift is None if we do not know by how much.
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
    may_be_duration = bool(_ALSO_HOURS.match(found["unit"] or "")) and not (minute or period)
    # Without a colon or a word such as "pm", 16.45 and "at 8" are just as likely to be amounts.
    return Mention("time", start, end, clock, weak=not marked, shared=may_be_duration or not marked)


def _in_period(hour: int, name: str) -> int:
    """Convert an hour to the 24-hour clock, given CLDR's name for its part of the day."""
    late = name.startswith(("pm", "after", "even")) or (name[:5] == "night" and 6 <= hour < 12)
    return hour % 12 + 12 * late


@lru_cache(maxsize=32)
def _named_hours(languages: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, int]]:
    """Return a pattern for the words for noon and midnight, and the hour of each word."""
    hours = dict(_NAMED_HOURS)
    for locale in load_all(languages):
        for use in ("format", "stand-alone"):
            names = locale.day_periods[use].get("wide", {})
            hours |= {fold(names[name]): at for name, at in _NAMED_HOURS.items() if name in names}
    letter = rf"[^\W{UNSPACED}]"
    return re.compile(rf"(?<!{letter})(?:{'|'.join(map(re.escape, hours))})(?!{letter})"), hours


@lru_cache(maxsize=32)
def _day_periods(
    languages: tuple[str, ...],
) -> tuple[re.Pattern[str], re.Pattern[str], dict[str, str]]:
    """Collect the phrases for a part of the day, such as "p.m" and "de la tarde".

    Returns a pattern for a phrase after a time, a pattern for one before a time, and CLDR's name
    for each phrase.
    """
    periods = {"am": "am", "a.m": "am", "pm": "pm", "p.m": "pm"}
    for locale in load_all(languages):
        for width in ("wide", "abbreviated"):
            for period, name in locale.day_periods["format"].get(width, {}).items():
                word = fold(name).rstrip(".")
                if period not in _NAMED_HOURS and (len(word) > 4 or not word.isascii()):
                    periods.setdefault(word, period)
    every = sorted(periods, key=len, reverse=True)
    # South and East Asian languages put a phrase such as "p.m." before the time. The fallback word
    # keeps the pattern from being empty, which would match everywhere.
    leading = [word for word in every if word > "\u0900"] or ["午後"]
    return (
        re.compile(rf"[ \u00a0]?({'|'.join(map(re.escape, every))})(?!{LETTER})"),
        re.compile(rf"({'|'.join(map(re.escape, leading))})[ の]?\Z"),
        periods,
    )
