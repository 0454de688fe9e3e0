"""One spelling for the digits, spaces and signs that scripts and keyboards write differently."""

import re
import unicodedata
from collections.abc import Collection
from typing import TypeVar

T = TypeVar("T")

LONGEST = 120
"""No date or number is longer, so a longer text is refused before any work is done on it."""

_DIRECTION_MARKS = [0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
# Not NFKC, which would turn 2² into 22.
_PLAIN: dict[int, str | None] = {
    **dict.fromkeys(_DIRECTION_MARKS),
    **{wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys([0x00A0, 0x2007, 0x2009, 0x202F], "\u00a0"),
    **dict.fromkeys([0x2019, 0x02BC], "'"),
    0x2212: "-",
    0x060C: ",",
    0x3000: " ",
}
_OTHER_DIGIT = re.compile(r"[^\D0-9]")


def plain(text: str) -> str:
    """The text with ASCII digits and signs, and one kind of space that does not break."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def whole(text: str) -> str:
    """`plain` for a text that should be one value. Empty where it cannot be."""
    if len(text) > LONGEST:
        return ""
    zeros = {ord(char) - int(char) for char in text if char.isdecimal()}
    return plain(text).strip() if len(zeros) == 1 else ""


def only(readings: Collection[T]) -> T | None:
    return next(iter(readings)) if len(readings) == 1 else None
