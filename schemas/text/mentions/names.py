"""The ways to name a country, a currency or a language, from CLDR's data."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import Any

from ..locales import load
from ..word_lists import WORDS
from .languages import fold, languages_of
from .mention import HANGUL, UNSPACED, Text
from .units import differ, units_named

_TABLES = {
    "territory": ("territories",),
    "currency": ("currencies", "currency_symbols"),
    "language": ("languages",),
}
_AFTER_AMOUNT = re.compile(r"\s?(?:(?:de|of|di) |d')?")
_BEFORE_AMOUNT = re.compile(r"([A-Z]{3}|[A-Z]{0,3}[^\w\s]|\b[A-Za-z]{2}\.?) ?\Z")
_UNKNOWN_UNIT = re.compile(rf" ?(?!(?:[a-z]{{1,2}}|{'|'.join(WORDS['clause_ends'])})\b)[^\W\d_]")


@lru_cache(maxsize=1024)
def other_names(name: str, languages: tuple[str, ...]) -> frozenset[str]:
    """What these languages call the thing that `name` is the code or the English name of."""
    if not (things := things_called(name)):
        return frozenset()
    found = (
        getattr(locale, table).get(code)
        for locale in filter(None, map(load, languages))
        for kind, code in things
        for table in _TABLES[kind]
    )
    return frozenset(filter(None, found)) - {name}


def names_another(name: str, code: str, languages: tuple[str, ...]) -> bool:
    """Whether `code` is a country's, a currency's or a unit's, and `name` only that of others."""
    if differ(units_named(name, languages), units_named(code, ("en", *languages))):
        return True
    kinds = [kind for kind, own in _known().get(code, ()) if own == code and code.isupper()]
    word = fold(name)
    meant = {
        other
        for kind in kinds
        for language in languages
        for spelled in (word, word.removesuffix("s"))
        for other in _codes(kind, language).get(spelled, ())
    }
    return bool(meant) and code not in meant


def things_called(name: str) -> list[tuple[str, str]]:
    """The kind and the code of each thing that `name` is the code or the English name of."""
    return _known().get(name) or _known().get(fold(name) if len(name) > 3 else "") or []


@lru_cache(maxsize=32)
def names_of_kind(kind: str, languages: tuple[str, ...]) -> dict[str, set[str]]:
    """Every code, name and sign of a currency, country or language, with the codes it may mean."""
    pairs = list(WORDS["informal"].get(kind, {}).items())
    for locale in filter(None, map(load, languages)):
        if kind == "currency":
            pairs += _currency_names(locale)
        else:
            for code, name in getattr(locale, _TABLES[kind][0]).items():
                pairs += [(code, code), (name, code)] if (kind, code) in things_called(code) else []
    found: dict[str, set[str]] = {}
    for name, code in pairs:
        found.setdefault(name, set()).add(code)
    return found


def _currency_names(locale: Any) -> Iterator[tuple[str, str]]:
    """For each currency in use: "US dollars", "$", and the noun alone, which many may share."""
    from babel.core import get_global
    from babel.numbers import get_currency_name

    periods = (each for country in get_global("territory_currencies").values() for each in country)
    in_use = {code for code, _, end, is_tender in periods if is_tender and end is None}
    names = {(get_currency_name(code, n, locale), code) for code in in_use for n in (None, 2, 5)}
    yield from names
    # The noun comes first in "dollar canadien", and last in "Canadian dollar".
    starts = {get_currency_name(code, locale=locale).split()[0] for code in ("AUD", "CAD")}
    order = 1 if len(starts) == 1 else -1
    split = [(fold(name.partition(" (")[0]).split()[::order], code) for name, code in names]
    # A word that stands before another currency's noun is none itself, as in "nuevo dólar".
    outer = {words[0] for words, _ in split}
    adjectives = {words[0] for words, _ in split if outer.intersection(words[1:2])}
    for words, code in split:
        noun = words[1] if words[1:] and words[0] in adjectives else words[0]
        yield noun, code
        if locale.language == "ar":
            yield f"\u0627\u0644{noun}", code  # the article is written as part of the word
    for code in in_use:
        sign = locale.currency_symbols.get(code, code)
        yield from ((code, code), (sign, code))
        yield from ((char, code) for char in sign if unicodedata.category(char) == "Sc")


def is_currency(code: str) -> bool:
    return ("currency", code) in _known().get(code, ())


def currency_named(word: str, languages: tuple[str, ...]) -> set[str]:
    """The codes of the currencies that one word of a key may name, as `usd` and `euros` do."""
    return _currencies(languages).get(fold(word), set()) if len(word) > 2 else set()


def currency_beside(text: Text, start: int, end: int) -> set[str]:
    """The codes of the currencies that an amount may be in, by the name or the sign next to it.

    A word or a sign that code does not know may be one too, such as "bitcoin". That gives "XXX",
    the standard's code for no known currency. Only a word as short as "to" is taken for none.
    """
    near = Text(text.cased[end : end + 40], text.folded[end : end + 40], text.locale)
    known = _currencies(languages_of(near._replace(folded=f"a{near.folded}")))
    skipped = _AFTER_AMOUNT.match(near.folded)
    after = near.folded[skipped.end() if skipped else 0 :]
    ends = (m.end() for m in re.finditer(r"\w+|[^\w\s]", after))
    if re.match(f"[{UNSPACED}{HANGUL}]", after):
        ends = (size for size in range(1, 8))
    names = [after[:at] for at in ends if at > 1 or not after[0].isascii() or after[0] == "$"]
    before = _BEFORE_AMOUNT.search(text.cased, max(start - 5, 0), start)
    names += [fold(before[1]).rstrip(".")] if before else []
    if codes := next((known[name] for name in reversed(names) if name in known), None):
        return codes
    marks = near.cased.lstrip()[:1] + (before[1] if before else "")
    has_sign = any(unicodedata.category(char) == "Sc" for char in marks)
    has_code = before and re.fullmatch("[A-Z]{3}", before[1])
    return {"XXX"} if has_sign or has_code or _UNKNOWN_UNIT.match(near.cased) else set()


@lru_cache(maxsize=32)
def _currencies(languages: tuple[str, ...]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, codes in names_of_kind("currency", languages).items():
        found.setdefault(fold(name), set()).update(codes)
    return found


@lru_cache(maxsize=256)
def currency_words(code: str, languages: tuple[str, ...]) -> re.Pattern[str]:
    """Finds its sign, or the head of its name however a sentence bends it: "dollars", 円."""
    forms = []
    for locale in filter(None, map(load, languages)):
        name, sign = (fold(getattr(locale, table).get(code, "")) for table in _TABLES["currency"])
        forms += [re.escape(char) for char in sign if unicodedata.category(char) == "Sc"]
        forms += [rf"(?<![^\W\d]){re.escape(sign)}(?![^\W\d])"] if len(sign) > 1 else []
        for word in name.split():
            if re.match(f"[{UNSPACED}]", word):
                forms += [re.escape(word), rf"(?<=[\d十百千万]) ?{re.escape(word[-1])}"]
            elif len(word) > 2 or not word.isascii():
                forms.append(rf"(?<![^\W\d]){re.escape(word[: max(3, len(word) - 2)])}")
    return re.compile("|".join(forms) or re.escape(code.lower()))


@cache
def unknown_in(language: str) -> str | None:
    """The stem of "unknown": what the names for an unknown region and language have in common."""
    locale: Any = load(language)
    if not locale or "ZZ" not in locale.territories or "und" not in locale.languages:
        return None
    one, other = fold(locale.territories["ZZ"]), fold(locale.languages["und"])
    start, _, size = SequenceMatcher(None, one, other).find_longest_match()
    stem = one[start : start + size].strip()
    return stem if len(stem) > 4 else None


@cache
def _codes(kind: str, language: str) -> dict[str, set[str]]:
    """A currency also goes by any long word of its name: "dollar" for "US Dollar"."""
    found: dict[str, set[str]] = {}
    for code, name in getattr(load(language), _TABLES[kind][0], {}).items():
        parts = fold(name).split() if kind == "currency" else []
        for word in (fold(name), *(part for part in parts if len(part) > 2)):
            found.setdefault(word, set()).add(code)
    return found


@cache
def _known() -> dict[str, list[tuple[str, str]]]:
    english: Any = load("en")
    found: dict[str, list[tuple[str, str]]] = {}
    for kind, (table, *_) in _TABLES.items():
        for code, name in getattr(english, table).items():
            # Three small letters are more often a word than a language.
            if code.isalpha() and (code.isupper() or len(code) == 2):
                for key in (code, fold(name)):
                    found.setdefault(key, []).append((kind, code))
    return found
