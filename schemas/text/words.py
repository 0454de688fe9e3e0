"""Normalizes text and splits it into words. Reuse these functions instead of adding new ones.

The normalizers are listed from the one that changes least to the one that changes most:

    plain("Größe １２")       "Größe 12"     ASCII digits and signs
    caseless("Größe １２")    "grösse 12"    also without capitals
    fold("Größe-１２")        "grosse 12"    also without accents and hyphens
    bare("Größe-12")          "grosse12"     only the letters and digits

`fold_name` is the cautious variant for looking up identifiers, and `Text` is the variant for
searching, which keeps track of positions. `WORD` splits running text, and `name_words` splits an
identifier.
"""  # noqa: RUF002

import re
import tomllib
import unicodedata
from collections.abc import Collection, Hashable, Iterable
from functools import lru_cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple, TypeVar

T = TypeVar("T")
Span = tuple[int, int]

WORDS: dict[str, Any] = tomllib.loads((files(__package__) / "word_lists.toml").read_text("utf-8"))

UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer
    "\u3005-\u3007\u3041-\u30fa\u30fc-\u31ff\uff66-\uff9f"  # Japanese kana and other phonetic signs
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese characters
)
"""The scripts that put no spaces between words, as ranges for a character class."""
HANGUL = "\uac00-\ud7af"
_INDIC = "\u0900-\u0963\u0970-\u0dff"
LETTER = rf"(?:[^\W\d_]|[{_INDIC}])"
"""A pattern for one letter. It includes the Indic vowel signs, which `re` does not count."""

MAX_NAME = 1000
"""A name that is this long or longer is only ever compared exactly."""
_MAX_VALUE = 120  # no date or number is written with more characters

NARROW = {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
"""A table for `str.translate` from the full-width forms of ASCII characters to ASCII."""
_DIRECTION_MARKS = [0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
# NFKC would do most of this, but it would also turn 2² into 22.
_PLAIN: dict[int, str | None] = {
    **NARROW,
    **dict.fromkeys(_DIRECTION_MARKS),
    **dict.fromkeys([0x00A0, 0x2007, 0x2009, 0x202F], "\u00a0"),
    **dict.fromkeys([0x2019, 0x02BC], "'"),
    0x2212: "-",
    0x060C: ",",
    0x3000: " ",
}
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_ACCENT = re.compile("[\u0300-\u036f]")
# Writers may or may not type these: vowel points, the Arabic tatweel and invisible word breaks.
_OPTIONAL_MARK = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u093c\u200b-\u200d]"
)
_HALF_WIDTH_KANA = re.compile("[\uff66-\uff9f]+")

SIGNS_IN_NAME = r"(?:[+#]++(?!\w))?"
"""A pattern for the signs that may end a word, as in C++ and C#."""
WORD = re.compile(
    rf"[{UNSPACED}{HANGUL}]|\d+|(?:[^\W\d_{UNSPACED}{HANGUL}]|[{_INDIC}])+{SIGNS_IN_NAME}"
)
"""Matches a run of letters or a run of digits. In Korean and in scripts without spaces, it matches
each character."""
# Matches one word of a name, after `_character_class` has replaced each character: "A" for a
# capital, "a" for a small letter, "0" for a digit, and "x" for a mark or a caseless letter.
_NAME_WORD = re.compile(r"0*x[x0]*|A?[a0]+|A+(?![a0])")
_CLASSES = {"Lu": "A", "Ll": "a", "N": "0", "L": "x", "M": "x"}  # by Unicode's category
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
"""Matches between the words of camelCase, for text that mixes identifiers with prose."""
_NEGATION = re.compile(
    rf"(?<![\w{_INDIC}])(?:{'|'.join(WORDS['negations'])})(?![\w{_INDIC}])"
    rf"|{'|'.join(WORDS['unspaced_negations'])}"
)


def plain(text: str) -> str:
    """Return the text with ASCII digits and signs, and with one kind of non-breaking space."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def plain_value(text: str) -> str:
    """Apply `plain` to a text that should be one number, date or time.

    Returns "" if the text is too long for that, has no digits, or mixes two scripts' digits.
    """
    if len(text) > _MAX_VALUE:
        return ""
    zeros = {ord(char) - int(char) for char in text if char.isdecimal()}
    return plain(text).strip() if len(zeros) == 1 else ""


def caseless(text: str) -> str:
    """Return the text without capitals, ligatures and full-width forms. Accents stay."""
    return unicodedata.normalize("NFKC", text).casefold()


def unaccented(text: str) -> str:
    """Return the text without capitals and without Latin, Greek or Cyrillic accents."""
    return _ACCENT.sub("", unicodedata.normalize("NFD", text.upper().casefold()))


def fold(text: str) -> str:
    """Return a word or phrase without capitals or accents, and with hyphens turned into spaces."""
    return " ".join(Text.of(text).folded.replace("-", " ").split())


def fold_name(name: str) -> str:
    """Return a name without case and spacing, so that "In Progress" matches "in_progress".

    Accents stay. A hyphen counts as a space only between two letters, because anywhere else it may
    be a minus sign, a range or part of a grade such as "A-".
    """
    text = name.casefold()
    if "-" in text:
        text = "".join(" " if _joins_words(text, at) else char for at, char in enumerate(text))
    return " ".join(text.replace("_", " ").split())


def _joins_words(text: str, at: int) -> bool:
    return text[at] == "-" and text[at - 1 : at].isalpha() and text[at + 1 : at + 2].isalpha()


def bare(name: str) -> str:
    """Return only the letters and digits of a name, without case or accents.

    Different names can look alike this way ("not able" and "notable"). Use it to find candidates,
    and use `spelling.respells` before you replace one name with another.
    """
    return _bare(name) if len(name) < MAX_NAME else name


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    letters = unaccented(unicodedata.normalize("NFKD", name))
    return "".join(char for char in letters if unicodedata.category(char)[0] in "LMN")


def name_words(name: str) -> list[str]:
    """Split an identifier such as `dueDate`, `DÍAS_MAX` or `USD金额` into lower-case words."""
    name = unicodedata.normalize("NFC", name)
    classes = "".join(map(_character_class, name))
    return [name[slice(*word.span())].lower() for word in _NAME_WORD.finditer(classes)]


def _character_class(char: str) -> str:
    category = unicodedata.category(char)
    return _CLASSES.get(category) or _CLASSES.get(category[0], " ")


def is_negated(folded: str) -> bool:
    """Whether a text, given without capitals or accents, has a word such as "not" or "without"."""
    return bool(_NEGATION.search(folded))


def only(readings: Collection[T]) -> T | None:
    """Return the single item of a collection, or None if it has several items or none."""
    return next(iter(readings)) if len(readings) == 1 else None


class Mention(NamedTuple):
    """A number, date or time found in a `Text`. A "code" is digits in a name, such as INV-204."""

    kind: Literal["number", "code", "date", "time", "offset"]
    start: int
    end: int
    values: frozenset[Hashable]
    """The values that the mention may stand for. Empty if it is too vague, like "a few hundred"."""
    weak: bool = False
    """True if the text may not be a number or time at all: French "un" may be the article "a"."""
    shared: bool = False
    """True if the same characters may be another mention too: "15h" is a time or 15 hours."""


class Text(NamedTuple):
    """A text prepared for searching.

    `cased` keeps capitals and accents, and `folded` has neither. The two have the same length, so
    a position in one is also valid in the other.
    """

    cased: str
    folded: str
    locale: str | None

    @classmethod
    def of(cls, text: str, locale: str | None = None) -> "Text":
        if text.isascii():
            return cls(text, text.lower(), locale)
        text = _HALF_WIDTH_KANA.sub(lambda kana: unicodedata.normalize("NFKC", kana[0]), text)
        text = _OPTIONAL_MARK.sub("", plain(text)).replace("ß", "ss")
        return cls(text, text.translate({ord(c): _fold_character(c) for c in set(text)}), locale)

    def without(self, found: Iterable[Mention]) -> "Text":
        """Return a copy in which the mentions are overwritten with NUL, so no position moves."""
        spans = sorted((mention.start, mention.end) for mention in found)
        return Text(_blanked(self.cased, spans), _blanked(self.folded, spans), self.locale)


def _fold_character(char: str) -> str:
    if char < "\u0700" or "\u1e00" <= char < "\u2000":
        char = unicodedata.normalize("NFD", char)[0]
    return char.upper()[0].lower()[0]


def _blanked(text: str, spans: list[Span]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        if end > at:
            pieces += [text[at:start], "\0" * (end - max(start, at))]
            at = end
    return "".join([*pieces, text[at:]])
