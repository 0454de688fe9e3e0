"""The ways to name a country, a currency or a language, from CLDR's data."""

from functools import cache, lru_cache
from typing import Any

from ..locales import load
from .languages import fold

_TABLES = {
    "territory": ("territories",),
    "currency": ("currencies", "currency_symbols"),
    "language": ("languages",),
}


@lru_cache(maxsize=1024)
def other_names(name: str, languages: tuple[str, ...]) -> frozenset[str]:
    """What these languages call the thing that `name` is the code or the English name of."""
    if not (things := _known().get(name) or _known().get(fold(name) if len(name) > 3 else "")):
        return frozenset()
    found = (
        getattr(locale, table).get(code)
        for locale in filter(None, map(load, languages))
        for kind, code in things
        for table in _TABLES[kind]
    )
    return frozenset(filter(None, found)) - {name}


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
