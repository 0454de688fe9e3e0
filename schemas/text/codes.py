"""Codes for units, currencies, countries and languages, and what people call each of them.

This is how the guards know that "pounds" may mean `lb` or GBP, and that "Deutschland" means DE.
The names come from CLDR. A unit is identified by its CLDR id, such as "mass-pound". The other three
are identified by a kind ("currency", "territory" or "language") and an ISO code.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from .locales import languages_of, load, load_all
from .words import HANGUL, LETTER, UNSPACED, WORDS, Text, fold

_MEASURES = ("mass", "length", "volume", "duration", "temperature", "speed", "digital")
_DAY = 86_400_000
_MILLISECONDS = {"millisecond": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000}
_MILLISECONDS |= {"day": _DAY, "night": _DAY, "week": 7 * _DAY, "fortnight": 14 * _DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_NEXT_WORD = re.compile(rf"[ \u00a0-]?(°?(?:{LETTER}|[{UNSPACED}]){{1,20}}(?:/{LETTER}{{1,3}})?)")
# Units in which one letter's case matters: Mb or MB, mW or MW. The groups capture that letter.
_SYMBOL = re.compile(
    r"(?:(?<=\d)[ -]?|^)[kmgtpe]i?(b)(?:ps)?\b|(?<=\d)[ -]?(m)(?:[wvajΩ]|wh|hz|pa)\b", re.IGNORECASE
)


# For each kind of code, the attributes of Babel's `Locale` that have its names.
_TABLES = {
    "territory": ("territories",),
    "currency": ("currencies", "currency_symbols"),
    "language": ("languages",),
}
# What may come between an amount and its currency, as in "5 millions de dollars".
_AFTER_AMOUNT = re.compile(r"\s?(?:(?:de|of|di) |d')?")
_BEFORE_AMOUNT = re.compile(r"([A-Z]{3}|[A-Z]{0,3}[^\w\s]|\b[A-Za-z]{2}\.?) ?\Z")
_UNKNOWN_UNIT = re.compile(rf" ?(?!(?:[a-z]{{1,2}}|{'|'.join(WORDS['clause_ends'])})\b)[^\W\d_]")


def symbols_differ(one: str, other: str) -> bool:
    """Whether two texts have units that differ only by a capital, such as "5 Mb" and "5 MB"."""
    ours, theirs = ([a + b for a, b in _SYMBOL.findall(text)] for text in (one, other))
    return ours != theirs and "".join(ours).lower() == "".join(theirs).lower()


def units_named(word: str, languages: Iterable[str]) -> frozenset[str]:
    """Return the units that a word may mean, in the first of the languages that knows the word."""
    word = fold(word).rstrip(".")
    spellings = (word, word.removesuffix("s")) if len(word) > 2 else (word,)
    found = (_units_by_name(language).get(each) for language in languages for each in spellings)
    return frozenset(next(filter(None, found), ()))


def units_after(folded: str, at: int, languages: tuple[str, ...]) -> frozenset[str]:
    """Return the units that the word after position `at` may mean. `at` is the end of a number."""
    if not (found := _NEXT_WORD.match(folded, at)):
        return frozenset()
    word = found[1]
    shortest = 1 if re.match(f"[{UNSPACED}]", word) else len(word)
    named = (units_named(word[:end], languages) for end in range(len(word), shortest - 1, -1))
    return next(filter(None, named), frozenset())


def units_differ(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether two sets of units measure the same quantity differently, like hours and minutes."""
    measures = [{unit.partition("-")[0] for unit in each} for each in (one, other)]
    return one.isdisjoint(other) and not measures[0].isdisjoint(measures[1])


def converted_duration(
    readings: frozenset[Hashable], given: frozenset[str], wanted: frozenset[str]
) -> Decimal | None:
    """Convert an amount of time from the `given` unit to the `wanted` one.

    Returns None for any other quantity, and if the conversion is not exact, as from months to days.
    """
    amount = next(iter(readings), None)
    given = frozenset(unit for unit in given if unit.startswith("duration"))
    if isinstance(amount, Decimal) and len(readings) == len(given) == len(wanted) == 1:
        old, new = (unit.removeprefix("duration-") for unit in (*given, *wanted))
        for sizes in (_MILLISECONDS, _MONTHS):
            if old in sizes and new in sizes:
                return amount * sizes[old] / sizes[new]
    return None


@cache
def _units_by_name(language: str) -> dict[str, set[str]]:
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


@lru_cache(maxsize=1024)
def other_names(name: str, languages: tuple[str, ...]) -> frozenset[str]:
    """Given a code or an English name such as "DE" or "Germany", return its other names."""
    if not (codes := codes_for(name)):
        return frozenset()
    found = (
        getattr(locale, table).get(code)
        for locale in load_all(languages)
        for kind, code in codes
        for table in _TABLES[kind]
    )
    return frozenset(filter(None, found)) - {name}


def names_another(name: str, code: str, languages: tuple[str, ...]) -> bool:
    """Whether `name` clearly means a different unit, currency or country than `code` does.

    For example, this is true for the name "yen" and the code USD.
    """
    if units_differ(units_named(name, languages), units_named(code, ("en", *languages))):
        return True
    kinds = [kind for kind, own in _english_index().get(code, ()) if own == code and code.isupper()]
    word = fold(name)
    meant = {
        other
        for kind in kinds
        for language in languages
        for spelled in (word, word.removesuffix("s"))
        for other in _codes_by_name(kind, language).get(spelled, ())
    }
    return bool(meant) and code not in meant


def codes_for(name: str) -> list[tuple[str, str]]:
    """Return (kind, code) for each currency, country or language with this code or English name."""
    return (
        _english_index().get(name)
        or _english_index().get(fold(name) if len(name) > 3 else "")
        or []
    )


@lru_cache(maxsize=32)
def names_of_kind(kind: str, languages: tuple[str, ...]) -> dict[str, set[str]]:
    """Map every code, name and sign of one kind, such as "currency", to the codes it may mean."""
    pairs = list(WORDS["informal"].get(kind, {}).items())
    for locale in load_all(languages):
        if kind == "currency":
            pairs += _currency_names(locale)
        else:
            for code, name in getattr(locale, _TABLES[kind][0]).items():
                pairs += [(code, code), (name, code)] if (kind, code) in codes_for(code) else []
    found: dict[str, set[str]] = {}
    for name, code in pairs:
        found.setdefault(name, set()).add(code)
    return found


def _currency_names(locale: Any) -> Iterator[tuple[str, str]]:
    """Yield (name, code) for the currencies in use: "US dollars", "$", and just "dollars"."""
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
    # In "nuevo dólar", the first word is an adjective. We can tell because the second word is the
    # noun of another currency.
    outer = {words[0] for words, _ in split}
    adjectives = {words[0] for words, _ in split if outer.intersection(words[1:2])}
    for words, code in split:
        noun = words[1] if words[1:] and words[0] in adjectives else words[0]
        yield noun, code
        if locale.language == "ar":
            yield f"\u0627\u0644{noun}", code  # Arabic writes "the" as part of the noun
    for code in in_use:
        sign = locale.currency_symbols.get(code, code)
        yield from ((code, code), (sign, code))
        yield from ((char, code) for char in sign if unicodedata.category(char) == "Sc")


def is_currency(code: str) -> bool:
    return ("currency", code) in _english_index().get(code, ())


def currency_named(word: str, languages: tuple[str, ...]) -> set[str]:
    """Return the currencies that one word of a key may mean, such as `usd` or `euros`."""
    return _currencies_by_name(languages).get(fold(word), set()) if len(word) > 2 else set()


def currency_beside(text: Text, start: int, end: int) -> set[str]:
    """Return the currencies that an amount may be in, going by the word or sign next to it.

    An unknown word or sign may be a currency too, such as "bitcoin". That gives "XXX", which is
    ISO's code for an unknown currency. Very short words such as "to" are ignored.
    """
    near = Text(text.cased[end : end + 40], text.folded[end : end + 40], text.locale)
    # Add an "a" so that languages in the Latin script are always tried, since codes such as USD
    # appear in text of any script.
    known = _currencies_by_name(languages_of(near._replace(folded=f"a{near.folded}")))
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
def _currencies_by_name(languages: tuple[str, ...]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, codes in names_of_kind("currency", languages).items():
        found.setdefault(fold(name), set()).update(codes)
    return found


@lru_cache(maxsize=256)
def currency_words(code: str, languages: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern for a currency's sign or any inflection of its name: "$", "dollars", 円."""
    forms = []
    for locale in load_all(languages):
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
def _codes_by_name(kind: str, language: str) -> dict[str, set[str]]:
    """Map names to codes. A currency is also listed under each word of its name, like "dollar"."""
    found: dict[str, set[str]] = {}
    for code, name in getattr(load(language), _TABLES[kind][0], {}).items():
        parts = fold(name).split() if kind == "currency" else []
        for word in (fold(name), *(part for part in parts if len(part) > 2)):
            found.setdefault(word, set()).add(code)
    return found


@cache
def _english_index() -> dict[str, list[tuple[str, str]]]:
    """Map each code, and each English name in lower case, to its (kind, code) pairs."""
    english: Any = load("en")
    found: dict[str, list[tuple[str, str]]] = {}
    for kind, (table, *_) in _TABLES.items():
        for code, name in getattr(english, table).items():
            # Skip three-letter language codes, which are more often ordinary words.
            if code.isalpha() and (code.isupper() or len(code) == 2):
                for key in (code, fold(name)):
                    found.setdefault(key, []).append((kind, code))
    return found
