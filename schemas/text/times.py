"""Times of day, alone or with a date. RFC 3339 needs the offset, so the text must state it."""

import re

from .dates import date_readings
from .normalize import only, whole
from .words import Meaning, key, vocabulary, words

# A zone's abbreviation is no offset: CST and IST each name several, and people write EST in July.
_TIME = re.compile(
    r"""(?:(?<=\d)(?P<iso>T)|(?P<before>[上下午前後]{2}|오[전후])\s?|(?<![\d:+-]))
    (?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?)?
    \s?(?P<after>[^\d\s(+:,/-]{1,12}?(?:\sm\.)?)??\s?
    (?P<zone>\(?(?:UTC|GMT)(?:\s?(?P<named>[+-]\d\d?(?::?\d\d)?))?\)?|Z|(?P<bare>[+-]\d\d(?::?\d\d)?))
    (?![\w:+-])""",
    re.VERBOSE | re.IGNORECASE,
)


def read_time(text: str, locale: str | None) -> str | None:
    """The time of day that the whole text states with its offset, as RFC 3339 writes it."""
    found = _TIME.fullmatch(whole(text))
    return _time(found) if found else None


def read_datetime(text: str, locale: str | None) -> str | None:
    """The date and time that the whole text states with its offset, as RFC 3339 writes them."""
    text = whole(text)
    times = [(found, time) for found in _TIME.finditer(text) if (time := _time(found))]
    if len(times) != 1:
        return None
    found, time = times[0]
    day = only(date_readings(f"{text[: found.start()]} {text[found.end() :]}", locale))
    return None if day is None else f"{day.isoformat()}T{time}"


def halves(word: str) -> set[int]:
    """The hours, 0 or 12, at which the half day that a word such as "p.m." names may begin."""
    if (latin := re.sub(r"[.\s]", "", word.lower())) in ("am", "pm"):
        return {12 * (latin == "pm")}
    senses = vocabulary().get(tuple(key(part[0]) for part in words(word)), {})
    return {start for start in (0, 12) if Meaning("half", start) in senses}


def _time(found: re.Match[str]) -> str | None:
    hour, offset = int(found["hour"]), _offset(found)
    said = [word for word in (found["before"], found["after"]) if word]
    if found["minute"] and [word.lower() for word in said] in (["uhr"], ["uur"], ["h"]):
        said = []
    if said:
        start = only(halves(said[0]))
        if start is None or len(said) > 1 or not 1 <= hour <= 12:
            return None
        # 午前12時 is noon to some and midnight to others.
        if hour == 12 and found["before"]:
            return None
        hour = hour % 12 + start
    if offset is None or hour > 23 or not (said or found["minute"]):
        return None
    fraction = f".{found['fraction']}" if found["fraction"] else ""
    return f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{fraction}{offset}"


def _offset(found: re.Match[str]) -> str | None:
    written = found["named"] or found["bare"]
    if not written:
        return "Z"
    # 09:00-10:00 is a range, which seconds, ISO's T or the form " -0500" rule out.
    no_range = found["second"] or found["iso"] or re.search(r"\s-\d{4}$", found[0])
    if found["bare"] and written[0] == "-" and not no_range:
        return None
    digits = written[1:].replace(":", "")
    hours, minutes = (digits, "00") if len(digits) <= 2 else (digits[:-2], digits[-2:])
    if int(hours) > 14 or minutes not in ("00", "30", "45"):
        return None
    return f"{written[0]}{int(hours):02}:{minutes}"
