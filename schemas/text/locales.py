"""What one locale does with separators and with the order of a date, from Babel's CLDR data."""

import pickle
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .normalize import plain

if TYPE_CHECKING:
    from babel import Locale

_NAME = re.compile(r"[A-Za-z]{2,3}(?:[_-][A-Za-z0-9]{2,8}){0,3}")


def locale_fault(name: str) -> str | None:
    """Why `name` is no known locale, or None if it is one."""
    if load(name) is not None:
        return None
    return (
        f"{name[:40]!r} is not a known locale; "
        "write a language and a country, such as de_DE or pt-BR"
    )


def load(name: str | None) -> "Locale | None":
    # The name may come from a message, and Babel makes a file's name of it.
    return _load(name) if name and _NAME.fullmatch(name) else None


@lru_cache(maxsize=256)
def _load(name: str) -> "Locale | None":
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(name.replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        return None


def own_data(identifier: str) -> dict[str, Any]:
    """What a locale does not inherit. Babel's loader would keep each whole, over 150 MB for all."""
    from babel import localedata

    with open(localedata.resolve_locale_filename(identifier), "rb") as file:  # noqa: PTH123
        data: dict[str, Any] = pickle.load(file)
    return data


def marks(name: str | None) -> tuple[str, str] | None:
    """The locale's decimal mark, and its mark between groups of digits."""
    if (locale := load(name)) is None:
        return None
    symbols = locale.number_symbols["latn"]
    return plain(symbols["decimal"]), plain(symbols["group"])


def orders(name: str | None) -> set[str]:
    """The orders, such as "dMy", in which the locale writes a date in digits."""
    if (locale := load(name)) is None:
        return set()
    patterns = [locale.date_formats["short"], locale.datetime_skeletons["yMd"]]
    unquoted = [re.sub("'.*?'", "", pattern.pattern) for pattern in patterns]
    return {"".join(dict.fromkeys(re.findall("[dMy]", pattern))) for pattern in unquoted}
