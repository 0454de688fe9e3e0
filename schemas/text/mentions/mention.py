"""A text made ready for searching, and a thing found in it."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

from ..normalize import plain

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc\u3400-\u9fff"
"""Scripts without spaces between words, for a character class: Thai, Lao, Burmese, Khmer, CJK."""
HANGUL = "\uac00-\ud7af"
LETTER = r"(?:[^\W\d_]|[\u0900-\u0963\u0970-\u0dff])"
"""Indic vowel signs are no letters to `re`."""

# Vowel points, the Arabic stretch and invisible breaks, which writers put in or leave out.
_OPTIONAL = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u093c\u200b-\u200d]"
)
_HALF_WIDTH = re.compile("[\uff66-\uff9f]+")


class Mention(NamedTuple):
    """`values` are its readings, and none where it is unclear which it states.

    A `code` is digits that belong to a name. A `weak` one may be no number, as "un" may be "a".
    The next reader sees a `shared` one too: "15h" is a time or a number of hours.
    """

    kind: Literal["number", "code", "date", "time", "offset"]
    start: int
    end: int
    values: frozenset[Hashable]
    weak: bool = False
    shared: bool = False


class Text(NamedTuple):
    """`folded` has no capitals or accents, and each character stands where it does in `cased`."""

    cased: str
    folded: str
    locale: str | None

    @classmethod
    def of(cls, text: str, locale: str | None = None) -> "Text":
        if text.isascii():
            return cls(text, text.lower(), locale)
        text = _HALF_WIDTH.sub(lambda kana: unicodedata.normalize("NFKC", kana[0]), text)
        text = _OPTIONAL.sub("", plain(text)).replace("ß", "ss")
        return cls(text, text.translate({ord(c): _folded(c) for c in set(text)}), locale)

    def without(self, found: Iterable[Mention]) -> "Text":
        spans = sorted((mention.start, mention.end) for mention in found)
        return Text(_blanked(self.cased, spans), _blanked(self.folded, spans), self.locale)


def _folded(char: str) -> str:
    if char < "\u0700" or "\u1e00" <= char < "\u2000":
        char = unicodedata.normalize("NFD", char)[0]
    return char.upper()[0].lower()[0]


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        if end > at:
            pieces += [text[at:start], "\0" * (end - max(start, at))]
            at = end
    return "".join([*pieces, text[at:]])
