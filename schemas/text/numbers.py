"""Numbers in digits, with any convention's marks."""

import re
from decimal import Decimal

from .locales import marks
from .normalize import only, whole

_DECIMAL_MARKS = ".,\u066b"
_GROUPED = re.compile(
    r"[1-9]\d{0,2}(?P<mark>[.,' \u00a0\u066c])\d{3}(?:(?P=mark)\d{3})*"
    r"|[1-9]\d?(?P<indian>[,\u066c])(?:\d\d(?P=indian))+\d{3}",
    re.ASCII,
)
_UNGROUPED = re.compile(r"0|[1-9]\d*", re.ASCII)
# Runs that group like a number, and are as likely a telephone number, a list or an IP address.
_NO_AMOUNT = re.compile(
    r"\+\d+(?:[ .\u00a0]\d{3}){2,}|\+\d{8,}|\d{3}(?: \d{3})+(?<!000)|\d{1,3}(?:\.[12]\d\d){3}",
    re.ASCII,
)


def read_number(text: str, locale: str | None) -> Decimal | None:
    """The number that the whole text states, if it has one reading."""
    text = whole(text)
    if _NO_AMOUNT.fullmatch(text):
        return None
    # Where the comma is no decimal mark, "1,2" is more likely a list or a slip.
    if re.fullmatch(r"[+-]?\d+,(?!\d{3}$)\d+", text) and (marks(locale) or ",")[0] != ",":
        return None
    return only(number_readings(text, locale))


def number_readings(text: str, locale: str | None) -> set[Decimal]:
    """Every number that a `plain` text may state. The locale is loaded only to choose."""
    sign, digits = (text[0], text[1:]) if text.startswith(("+", "-")) else ("", text)
    by_mark = {
        mark: Decimal(sign + number)
        for mark in _DECIMAL_MARKS
        if (number := _with_decimal_mark(digits, mark)) is not None
    }
    readings = set(by_mark.values())
    if len(readings) > 1 and (own := marks(locale)) and any(mark in digits for mark in own):
        return {by_mark[own[0]]} if own[0] in by_mark else readings
    return readings


def _with_decimal_mark(digits: str, mark: str) -> str | None:
    integer, found, fraction = digits.partition(mark)
    if found and not (fraction.isascii() and fraction.isdigit()):
        return None
    if (found == "." and not integer) or _UNGROUPED.fullmatch(integer):
        return integer + (found and ".") + fraction
    if _GROUPED.fullmatch(integer):
        return re.sub(r"\D", "", integer) + (found and ".") + fraction
    return None
