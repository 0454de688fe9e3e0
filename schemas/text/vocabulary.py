"""The words for numbers and dates in each language, built from CLDR and `word_lists.toml`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from .locales import conjunctions, load, load_all, own_data
from .words import WORDS, fold, plain, unaccented

# Larger numbers are read as combinations of these, such as "two hundred" + "three".
_SPELLED_NUMBERS = (*range(101), *range(200, 1001, 100), 2000, 10**6)

DATE_TOKEN = re.compile(
    r"[0-9]+|[\u3040-\u30ff\u3400-\u9fff]|[^\s!-@\[-`{-~\u2010-\u206f\u3000-\u9fff]+"
)
"""Matches one word of a date. Unlike `words.WORD`, it keeps symbols and vowel signs inside the
word, so that a strict reader cannot skip over a character that it does not understand."""


class NumberWords(NamedTuple):
    """The number words of several languages together. All words are folded."""

    numbers: dict[str, int]
    scales: dict[str, int]
    """Words that multiply, such as "dozen" and "million"."""
    foreign: frozenset[str]
    """The words that are neither English nor in the locale's language."""
    ordinals: frozenset[str]
    minus: tuple[str, ...]
    joiners: tuple[str, ...]
    """The words for "and", as in "two hundred and three"."""
    prefixes: frozenset[str]
    """Every prefix of every word, so that a search can stop as soon as nothing can match."""


@lru_cache(maxsize=32)
def number_words(languages: tuple[str, ...]) -> NumberWords:
    """Collect the languages' number words. If two languages share a word, the earlier one wins."""
    numbers: dict[str, int] = {}
    scales: dict[str, int] = {}
    foreign: set[str] = set()
    minus: set[str] = set()
    for language in languages:
        spelled = _cardinals(language)
        minus |= {word for word, value in spelled.items() if value < 0}
        for known, more in ((scales, _scales(language)), (numbers, spelled)):
            new = {w: v for w, v in more.items() if v >= 0 and not (w in numbers or w in scales)}
            known |= new
            if language not in (languages[0], "en"):
                foreign.update(new)
    has_latin_script = "de" in languages
    for language in WORDS["also_latin"] if has_latin_script else ():
        new = {w: v for w, v in _scales(language).items() if len(w) > 4 and w not in numbers}
        foreign.update(new.keys() - scales.keys())
        scales = new | scales
    places = _ordinals("en") | _ordinals(languages[0])
    ordinals = frozenset(places.keys() - numbers.keys() - scales.keys())
    numbers = {word: places[word] for word in ordinals} | numbers
    joiners = {fold(word) for each in languages for word in conjunctions(each, ("standard",))}
    prefixes = frozenset(w[:end] for w in (*numbers, *scales) for end in range(1, len(w) + 1))
    return NumberWords(
        numbers, scales, frozenset(foreign), ordinals, tuple(minus), tuple(joiners), prefixes
    )


@cache
def _cardinals(language: str) -> dict[str, int]:
    """Return a language's counting words. Its word for "minus" is included with the value -1."""
    found: dict[str, int] = _spell(language, _SPELLED_NUMBERS) | WORDS["numbers"].get(language, {})
    for prefix in WORDS["prefixes"].get(language, ""):
        found = {prefix + word: n for word, n in found.items() if n > 1} | found
    # The word for "minus" is what remains of "minus seven" when "seven" is taken away.
    sevens = _spell(language, [7])
    for negative in _spell(language, [-7]):
        signs = {negative.removesuffix(word).strip() for word in sevens} - {negative, ""}
        found |= dict.fromkeys(signs, -1)
    return found


@cache
def _ordinals(language: str) -> dict[str, int]:
    return _spell(language, range(1, 32), "ORDINAL")


def _spell(language: str, numbers: Iterable[int], purpose: str = "CARDINAL") -> dict[str, int]:
    """Map each way to write these numbers in words to the number."""
    from unicode_rbnf import FormatPurpose

    found: dict[str, int] = {}
    if (engine := _spelling_engine(language)) is None:
        return found
    for number in numbers:
        # The library cannot follow some languages' rules. We go without those words.
        with suppress(Exception):
            spellings = engine.format_number(number, FormatPurpose[purpose]).text_by_ruleset
            for word in map(fold, spellings.values()):
                if not re.search(r"\d", word):
                    found.setdefault(word, number)
                    found.setdefault(word.replace(" ", ""), number)
    return found


@cache
def _spelling_engine(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    is_supported = language in RbnfEngine.get_supported_languages()
    return RbnfEngine.for_language(language) if is_supported else None


@cache
def _scales(language: str) -> dict[str, int]:
    """Return words such as "million" and "Mio.", taken from CLDR's compact number formats."""
    found = dict(WORDS["scales"].get(language.partition("_")[0], {}))
    if (locale := load(language)) is None:
        return found
    for width in ("long", "short"):
        for patterns in locale.compact_decimal_formats.get(width, {}).values():
            for size, pattern in patterns.items():
                positive = pattern.pattern.partition(";")[0]
                zeros, word = positive.count("0"), re.sub("[0'.]", "", positive)
                # Skip single letters, which are just as often units: 5 m, 300 K, 2 t.
                if zeros and (word := fold(word)) and (len(word) > 1 or word > "\u3000"):
                    found.setdefault(word, int(size) // 10 ** (zeros - 1))
    return found


class Meaning(NamedTuple):
    """What a word of a date means. A "half" is a word such as "p.m." for half of the day."""

    kind: Literal["month", "weekday", "half", "filler"]
    value: int = 0
    """The month (January is 1), the weekday (Monday is 0), or the hour when the half day begins."""


FILLER = Meaning("filler")


def date_key(word: str) -> str:
    """Return the form in which `date_words` lists a word: no capitals, accents or leading zeros."""
    return (word.lower().lstrip("0") or "0") if word.isascii() else unaccented(word)


def date_phrase(text: str) -> tuple[str, ...]:
    return tuple(map(date_key, DATE_TOKEN.findall(text)))


@cache
def date_words() -> dict[tuple[str, ...], dict[Meaning, set[str]]]:
    """Map each phrase of a date, in any language, to its meanings and the languages of each."""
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
            add(language, filler, FILLER)
    return dict(found)


@cache
def month_words() -> dict[str, set[str]]:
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
            for word in DATE_TOKEN.findall(plain(quoted or bare)):
                yield word, FILLER


def _full_and_short_names(table: dict[str, Any] | None) -> Iterator[tuple[Any, str]]:
    # An entry that is not a dict or a string is an alias of another entry, so it adds nothing.
    for widths in (table or {}).values():
        for width in ("wide", "abbreviated"):
            if isinstance(widths, dict) and isinstance(names := widths.get(width), dict):
                yield from ((at, name) for at, name in names.items() if isinstance(name, str))


def named_hours(languages: tuple[str, ...]) -> dict[str, int]:
    """Map the languages' words for noon and midnight to 12 and 0."""
    hours = {"noon": 12, "midnight": 0}
    for locale in load_all(languages):
        for use in ("format", "stand-alone"):
            names = locale.day_periods[use].get("wide", {})
            for period, hour in (("noon", 12), ("midnight", 0)):
                if period in names:
                    hours[fold(names[period])] = hour
    return hours


def day_periods(languages: tuple[str, ...]) -> dict[str, str]:
    """Map phrases such as "p.m" and "de la tarde" to CLDR's name for that part of the day."""
    periods = {"am": "am", "a.m": "am", "pm": "pm", "p.m": "pm"}
    for locale in load_all(languages):
        for width in ("wide", "abbreviated"):
            for period, name in locale.day_periods["format"].get(width, {}).items():
                word = fold(name).rstrip(".")
                if period not in ("noon", "midnight") and (len(word) > 4 or not word.isascii()):
                    periods.setdefault(word, period)
    return periods
