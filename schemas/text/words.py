"""The words of dates and times in every language that Babel's CLDR data has."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from .locales import own_data
from .normalize import plain

Phrase = tuple[str, ...]


class Meaning(NamedTuple):
    kind: Literal["month", "weekday", "half", "filler"]
    value: int = 0
    """A month from 1, a weekday from 0 for Monday, or the hour at which a half day begins."""


FILLER = Meaning("filler")

# CLDR's patterns, as Babel has them, leave out ordinal endings and the words before a day or hour.
_FILLERS = {
    "en": "st nd rd th of the on at",
    "de": "den am um uhr",
    "fr": "er le à",
    "es": "º el del a la las",
    "pt": "º às",
    "it": "º il alle ore",
    "nl": "om uur",
    "ru": "года в",
    "uk": "року о",  # noqa: RUF001
    "pl": "r roku o",
    "sv": "den kl",
    "vi": "ngày năm lúc",
    "zh": "号 號",
}
# Han and kana are written without spaces, so each character is a word. Other scripts' vowel signs
# are no letters to `re`, which is why a word is whatever is not something else.
_WORD = re.compile(
    r"[0-9]+|[\u3040-\u30ff\u3400-\u9fff]|[^\s!-@\[-`{-~\u2010-\u206f\u3000-\u9fff]+"
)


def words(text: str) -> Iterator[re.Match[str]]:
    """The words and the runs of digits in a `plain` text."""
    return _WORD.finditer(text)


def between_words(text: str) -> list[str]:
    return _WORD.split(text)


def key(word: str) -> str:
    """A word as the vocabulary has it: people leave out capitals and accents."""
    if word.isascii():
        return word.lower().lstrip("0") or "0"
    bare = unicodedata.normalize("NFD", word.upper().casefold())
    return re.sub("[\u0300-\u036f]", "", bare)


@cache
def vocabulary() -> dict[Phrase, dict[Meaning, set[str]]]:
    """What each phrase can mean, and in which languages."""
    from babel import localedata

    found: dict[Phrase, dict[Meaning, set[str]]] = defaultdict(lambda: defaultdict(set))

    def add(language: str, name: str, meaning: Meaning) -> None:
        phrase = tuple(key(word[0]) for word in words(plain(name)))
        if not all(word.isdigit() for word in phrase):
            found[phrase][meaning].add(language)

    for locale in localedata.locale_identifiers():
        for name, meaning in set(_names(own_data(locale))):
            add(locale.partition("_")[0], name, meaning)
    for language, fillers in _FILLERS.items():
        for filler in fillers.split():
            add(language, filler, FILLER)
    return dict(found)


def _names(data: dict[str, Any]) -> Iterator[tuple[str, Meaning]]:
    for number, name in _spelled(data.get("months")):
        yield name, Meaning("month", number)
    for number, name in _spelled(data.get("days")):
        yield name, Meaning("weekday", number)
    for period, name in _spelled(data.get("day_periods")):
        if period in ("am", "pm"):
            yield name, Meaning("half", 12 * (period == "pm"))
    for pattern in data.get("date_formats", {}).values():
        for quoted, bare in re.findall(r"'(.*?)'|([^A-Za-z']+)", getattr(pattern, "pattern", "")):
            for word in words(plain(quoted or bare)):
                yield word[0], FILLER


def _spelled(contexts: dict[str, Any] | None) -> Iterator[tuple[Any, str]]:
    """The full and the abbreviated names. What is not a dict refers to another of them."""
    for widths in (contexts or {}).values():
        for width in ("wide", "abbreviated"):
            if isinstance(widths, dict) and isinstance(names := widths.get(width), dict):
                yield from ((at, name) for at, name in names.items() if isinstance(name, str))
