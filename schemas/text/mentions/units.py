"""The names of units of measure, from CLDR's data, and how spans of time convert."""

import re
from collections.abc import Hashable, Iterable
from decimal import Decimal
from functools import cache

from ..locales import load
from .languages import fold
from .mention import LETTER, UNSPACED

_MEASURES = ("mass", "length", "volume", "duration", "temperature", "speed", "digital")
_DAY = 86_400_000
_MILLISECONDS = {"millisecond": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000}
_MILLISECONDS |= {"day": _DAY, "night": _DAY, "week": 7 * _DAY, "fortnight": 14 * _DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_NEXT_WORD = re.compile(rf"[ -]?(°?{LETTER}{{1,20}}(?:/{LETTER}{{1,3}})?)")
# A capital tells bits from bytes and milli from mega. Each group is the letter that does.
_SYMBOL = re.compile(
    r"(?:(?<=\d)[ -]?|^)[kmgtpe]i?(b)(?:ps)?\b|(?<=\d)[ -]?(m)(?:[wvajΩ]|wh|hz|pa)\b", re.IGNORECASE
)


def symbols_differ(one: str, other: str) -> bool:
    """Whether two texts have units that only a capital tells apart, as "5 Mb" and "5 MB" do."""
    ours, theirs = ([a + b for a, b in _SYMBOL.findall(text)] for text in (one, other))
    return ours != theirs and "".join(ours).lower() == "".join(theirs).lower()


def units_named(word: str, languages: Iterable[str]) -> frozenset[str]:
    """CLDR's ids, such as "mass-pound", for what the first language to know `word` means by it."""
    word = fold(word).rstrip(".")
    spellings = (word, word.removesuffix("s")) if len(word) > 2 else (word,)
    found = (_units(language).get(each) for language in languages for each in spellings)
    return frozenset(next(filter(None, found), ()))


def units_after(folded: str, at: int, languages: tuple[str, ...]) -> frozenset[str]:
    """The unit of a number that ends at `at`."""
    if not (found := _NEXT_WORD.match(folded, at)):
        return frozenset()
    word = found[1]
    shortest = 1 if re.match(f"[{UNSPACED}]", word) else len(word)
    named = (units_named(word[:end], languages) for end in range(len(word), shortest - 1, -1))
    return next(filter(None, named), frozenset())


def differ(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether they measure the same thing in other units."""
    measures = [{unit.partition("-")[0] for unit in each} for each in (one, other)]
    return one.isdisjoint(other) and not measures[0].isdisjoint(measures[1])


def converted(
    readings: frozenset[Hashable], given: frozenset[str], wanted: frozenset[str]
) -> Decimal | None:
    """Only a span of time, and only where it is exact: a month is no number of days."""
    amount = next(iter(readings), None)
    given = frozenset(unit for unit in given if unit.startswith("duration"))
    if isinstance(amount, Decimal) and len(readings) == len(given) == len(wanted) == 1:
        old, new = (unit.removeprefix("duration-") for unit in (*given, *wanted))
        for sizes in (_MILLISECONDS, _MONTHS):
            if old in sizes and new in sizes:
                return amount * sizes[old] / sizes[new]
    return None


@cache
def _units(language: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    # Babel has no public way to list a unit's plural forms.
    patterns = locale._data["unit_patterns"] if (locale := load(language)) else {}
    for unit in patterns:
        if unit.startswith(_MEASURES) and not unit.endswith(("-person", "-generic")):
            names = [form for width in patterns[unit].values() for form in width.values()]
            for name in (*names, unit.partition("-")[2]):
                if word := fold(name.replace("{0}", "")).rstrip("."):
                    found.setdefault(word, set()).add(unit)
    return found
