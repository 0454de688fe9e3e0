"""Locales such as de_DE, and the languages that a text may be in. The data is Babel's CLDR.

Babel is slow to import, so it is imported only when a text needs it.
"""

import pickle
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from .words import WORDS, Text, plain

if TYPE_CHECKING:
    from babel import Locale

_NAME = re.compile(r"[A-Za-z]{2,3}(?:[_-][A-Za-z0-9]{2,8}){0,3}")
# The languages that we try whenever a text has one of these scripts. Any other language is
# understood only if the locale names it.
_LANGUAGES_BY_SCRIPT = {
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


def locale_fault(name: str) -> str | None:
    """Return an error message if `name` is not a known locale, and None if it is."""
    if load(name) is not None:
        return None
    return (
        f"{name[:40]!r} is not a known locale; "
        "write a language and a country, such as de_DE or pt-BR"
    )


def load(name: str | None) -> "Locale | None":
    # Check the name first. It may come from untrusted input, and Babel uses it as a file name.
    return _load(name) if name and _NAME.fullmatch(name) else None


def load_all(names: Iterable[str]) -> list["Locale"]:
    return [locale for name in names if (locale := load(name))]


@lru_cache(maxsize=256)
def _load(name: str) -> "Locale | None":
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(name.replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        return None


def own_data(identifier: str) -> dict[str, Any]:
    """Read a locale's data file, without the data that it inherits from its parent.

    We read the file ourselves because Babel's loader caches every locale, over 150 MB in all.
    """
    from babel import localedata

    with open(localedata.resolve_locale_filename(identifier), "rb") as file:  # noqa: PTH123
        data: dict[str, Any] = pickle.load(file)
    return data


def number_marks(name: str | None) -> tuple[str, str] | None:
    """Return the locale's decimal mark and its thousands separator."""
    if (locale := load(name)) is None:
        return None
    symbols = locale.number_symbols["latn"]
    return plain(symbols["decimal"]), plain(symbols["group"])


def date_orders(name: str | None) -> set[str]:
    """Return the orders in which the locale writes a date in digits, such as "dMy" for de_DE."""
    if (locale := load(name)) is None:
        return set()
    patterns = [locale.date_formats["short"], locale.datetime_skeletons["yMd"]]
    unquoted = [re.sub("'.*?'", "", pattern.pattern) for pattern in patterns]
    return {"".join(dict.fromkeys(re.findall("[dMy]", pattern))) for pattern in unquoted}


def own_language(locale: str | None) -> str:
    """Return the locale's language, or English if there is no locale."""
    known = load(locale)
    return known.language if known else "en"


def languages_of(text: Text) -> tuple[str, ...]:
    """Return the languages that a text may be in: the locale's, then others with its alphabet."""
    found = (
        names for script, names in _LANGUAGES_BY_SCRIPT.items() if re.search(script, text.folded)
    )
    return tuple(dict.fromkeys([own_language(text.locale), *" ".join(found).split()]))


@cache
def conjunctions(language: str, styles: tuple[str, ...] = ("standard", "or")) -> frozenset[str]:
    """Return a language's words for "and" (CLDR's list style `standard`) and "or" (style `or`)."""
    locale = load(language)
    patterns = (p for s in styles if locale for p in locale.list_patterns.get(s, {}).values())
    found = (re.sub(r"\{\d\}|[,、،\u200f]", "", pattern).strip() for pattern in patterns)
    return frozenset([*filter(None, found), *WORDS["conjunctions"].get(language, "").split()])
