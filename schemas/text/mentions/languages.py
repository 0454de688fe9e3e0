"""Which languages a text may be in, and their words for amounts, from CLDR's data."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from ..locales import load
from ..word_lists import WORDS
from .mention import Text

# Tried by script, beside the locale's own language. Any other language needs its locale.
_BY_SCRIPT = {
    "[a-z]": "en de fr es pt it nl pl tr id",
    "[\u0370-\u03ff]": "el",
    "[\u0400-\u04ff]": "ru uk",
    "[\u05d0-\u05ea]": "he",
    "[\u0620-\u06d3]": "ar fa",
    "[\u0900-\u097f]": "hi",
    "[\u0980-\u09ff]": "bn",
    "[\u0b80-\u0bff]": "ta",
    "[\u0e00-\u0e7f]": "th",
    "[\u3007\u3040-\u30ff\u3400-\u9fff]": "ja zh zh_Hant",
    "[\uac00-\ud7af]": "ko",
}
HALF = "|".join(WORDS["halves"])
_NEGATION = re.compile(
    rf"\b(?:{'|'.join(WORDS['negations'])})\b|{'|'.join(WORDS['unspaced_negations'])}"
)
_SPELLED = (*range(101), *range(200, 1001, 100), 2000, 10**6)


class Lexicon(NamedTuple):
    """Folded words. `starts` has every beginning of a word, so that a search stops early."""

    numbers: dict[str, int]
    scales: dict[str, int]
    foreign: frozenset[str]
    ordinals: frozenset[str]
    minus: tuple[str, ...]
    joiners: tuple[str, ...]
    starts: frozenset[str]


def own_language(locale: str | None) -> str:
    known = load(locale)
    return known.language if known else "en"


def languages_of(text: Text) -> tuple[str, ...]:
    """The likeliest first."""
    found = (names for script, names in _BY_SCRIPT.items() if re.search(script, text.folded))
    return tuple(dict.fromkeys([own_language(text.locale), *" ".join(found).split()]))


def is_negated(folded: str) -> bool:
    return bool(_NEGATION.search(folded))


def fold(word: str) -> str:
    return " ".join(Text.of(word).folded.replace("-", " ").split())


@lru_cache(maxsize=32)
def lexicon(languages: tuple[str, ...]) -> Lexicon:
    """Where two languages share a word, the first one's meaning holds."""
    numbers: dict[str, int] = {}
    scales: dict[str, int] = {}
    foreign: set[str] = set()
    minus: set[str] = set()
    for language in languages:
        spelled = _numbers(language)
        minus |= {word for word, value in spelled.items() if value < 0}
        for known, more in ((scales, _scales(language)), (numbers, spelled)):
            new = {w: v for w, v in more.items() if v >= 0 and not (w in numbers or w in scales)}
            known |= new
            if language not in (languages[0], "en"):
                foreign.update(new)
    for language in WORDS["also_latin"] if "de" in languages else ():
        new = {w: v for w, v in _scales(language).items() if len(w) > 4 and w not in numbers}
        foreign.update(new.keys() - scales.keys())
        scales = new | scales
    places = _ordinals("en") | _ordinals(languages[0])
    ordinals = frozenset(places.keys() - numbers.keys() - scales.keys())
    numbers = {word: places[word] for word in ordinals} | numbers
    starts = {word[:end] for word in (*numbers, *scales) for end in range(1, len(word) + 1)}
    joiners = {fold(word) for each in languages for word in conjunctions(each, ("standard",))}
    return Lexicon(
        numbers,
        scales,
        frozenset(foreign),
        ordinals,
        tuple(minus),
        tuple(joiners),
        frozenset(starts),
    )


@cache
def conjunctions(language: str, styles: tuple[str, ...] = ("standard", "or")) -> frozenset[str]:
    """The words that join a list: "and" in the style `standard`, and "or" in the style `or`."""
    locale = load(language)
    patterns = (p for s in styles if locale for p in locale.list_patterns.get(s, {}).values())
    words = (re.sub(r"\{\d\}|[,、،\u200f]", "", pattern).strip() for pattern in patterns)
    return frozenset([*filter(None, words), *WORDS["conjunctions"].get(language, "").split()])


@cache
def _numbers(language: str) -> dict[str, int]:
    """The word for "minus" is there as -1."""
    found: dict[str, int] = _spelled(language, _SPELLED) | WORDS["numbers"].get(language, {})
    for prefix in WORDS["prefixes"].get(language, ""):
        found = {prefix + word: n for word, n in found.items() if n > 1} | found
    sevens = _spelled(language, [7])
    for negative in _spelled(language, [-7]):
        signs = {negative.removesuffix(word).strip() for word in sevens} - {negative, ""}
        found |= dict.fromkeys(signs, -1)
    return found


@cache
def _ordinals(language: str) -> dict[str, int]:
    return _spelled(language, range(1, 32), "ORDINAL")


def _spelled(language: str, numbers: Iterable[int], purpose: str = "CARDINAL") -> dict[str, int]:
    found: dict[str, int] = {}
    for number in numbers if (spell := _speller(language)) else ():
        # Some languages' rules use forms that the library cannot follow. Those state no number.
        with suppress(Exception):
            for word in map(fold, spell(number, purpose)):  # type: ignore[misc]
                if not re.search(r"\d", word):
                    found.setdefault(word, number)
                    found.setdefault(word.replace(" ", ""), number)
    return found


@cache
def _speller(language: str) -> Callable[[int, str], Iterable[str]] | None:
    from unicode_rbnf import FormatPurpose, RbnfEngine

    if language not in RbnfEngine.get_supported_languages():
        return None
    engine = RbnfEngine.for_language(language)
    return lambda n, kind: engine.format_number(n, FormatPurpose[kind]).text_by_ruleset.values()


@cache
def _scales(language: str) -> dict[str, int]:
    """Words such as "million" and "Mio.", from the patterns for compact numbers."""
    found = dict(WORDS["scales"].get(language.partition("_")[0], {}))
    locale = load(language)
    for width in ("long", "short") if locale else ():
        for patterns in locale.compact_decimal_formats.get(width, {}).values() if locale else ():
            for size, pattern in patterns.items():
                positive = pattern.pattern.partition(";")[0]
                zeros, word = positive.count("0"), re.sub("[0'.]", "", positive)
                # One letter is as often a unit: 5 m, 300 K, 2 t.
                if zeros and (word := fold(word)) and (len(word) > 1 or word > "\u3000"):
                    found.setdefault(word, int(size) // 10 ** (zeros - 1))
    return found
