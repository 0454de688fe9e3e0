"""Names that are typed differently.

There are three questions, from the loosest to the strictest:

- `near`: which known names are close to this one? That is only ever a hint in a message.
- `bare`: might two names be the same one? That is a reason to raise an issue.
- `respells`: are they surely the same? Only then may code put one in the other's place.

Case and spacing are style in ordinary words, but meaning in symbols such as `mW` and `-R`. So
`respells` compares word by word, and allows only the changes that `_is_style` knows to be harmless.
"""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")

_MAX_NAME = 1000
_MAX_TYPED = 50
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
# To `re`, the vowel signs of Indic scripts are no letters. So a letter is what is nothing else.
_LETTER = r"[^\s\d!-@\[-`{-~]"
# Between digits a mark is part of a number, and at an end a hyphen or a dot may be a sign.
_SEPARATOR = re.compile(
    rf"(?<={_LETTER})[ .-]++(?={_LETTER})|(?<={_LETTER}) (?=\d)|(?<=\d) (?={_LETTER})"
)
_RUN = re.compile(rf"{_LETTER}+|\d+|.")
_SIGN = re.compile(r"[!-,/:-@\[-`{-~]")
_VOWELS = frozenset("aeiouyæøœаеиоуыэюяієαεηιουω")  # noqa: RUF001
# These look like ordinary words, but `Cal` is a thousand `cal`, and M is mega where m is milli.
_CASED_UNITS = frozenset({"cal", "mbar", "mmol", "mohm", "mpa", "mrad"})
_NEGATIONS = frozenset({"no", "non", "not"})
_TURKISH = re.compile("[\u0130\u0131ĞğŞş]")


def bare(name: str) -> str:
    """A name's letters and digits alone, without case or accents. It is too loose to act on."""
    return _bare(name) if len(name) < _MAX_NAME else name


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).upper().casefold()
    kept = (char for char in plain if unicodedata.category(char)[0] in "LMN")
    return "".join(char for char in kept if not "\u0300" <= char <= "\u036f")


def typos(name: str) -> list[str]:
    """A bare name, and that name with each letter left out.

    Two names share one of these if a letter was added, dropped, changed or moved. Short names are
    too alike for that, as `date` and `data` are. Digits stay, since `line2` is no typo for `line1`.
    """
    if not 4 <= len(name) < _MAX_TYPED:
        return []
    shorter = (name[:at] + name[at + 1 :] for at, char in enumerate(name) if char.isalpha())
    return [name, *(shorter if len(name) > 4 else ())]


def only_name(text: str, names: Collection[str]) -> str | None:
    """The one name that a text respells, if it could be no other one."""
    if text in names:
        return text
    wanted = bare(text)
    alike = [name for name in names if wanted and bare(name) == wanted]
    found = [name for name in alike if respells(text, name, names)]
    if len(found) != 1:
        return None
    # Among `KB` and `kB`, `kb` may be either, although only the first is a harmless change.
    words = _read(found[0]).words
    return found[0] if sum(_read(name).words == words for name in alike) == 1 else None


def respells(text: str, name: str, among: Collection[str] = ()) -> bool:
    """Whether two names differ only in style, as `In progress`, `inProgress` and `IN_PROGRESS` do.

    `among` has the other names that could stand in that place.
    """
    if text == name or max(len(text), len(name)) >= _MAX_NAME:
        return text == name
    one, other = _read(text), _read(name)
    if not one.text or len(one.text) != len(other.text) or one.lowered != other.lowered:
        return False
    if (cuts := _shared_cuts(one, other)) is None:
        return False
    # In Turkish the small letter of I has no dot, so I and i are two different letters.
    swaps_i = "i" in one.lowered and any(
        a != b and a in "Ii" for a, b in zip(one.text, other.text, strict=True)
    )
    if swaps_i and any(map(_TURKISH.search, (text, name, *among))):
        return False
    return all(_is_style(one, other, start, end, among) for start, end in pairwise(cuts))


@dataclass(frozen=True, slots=True)
class _Name:
    """`text` has no separators. `cuts` are the positions in it where a word begins or ends, and
    `humps` those of them that only a capital marks. `wordy` says that one word is an ordinary one.
    """

    text: str
    cuts: tuple[int, ...]
    humps: frozenset[int]
    wordy: bool
    lowered: str

    @property
    def words(self) -> list[str]:
        return [bare(self.text[a:b]) or self.text[a:b] for a, b in pairwise(self.cuts)]

    def explains(self, start: int, end: int) -> bool:
        """Whether a word's capitals follow from ALL_CAPS, camelCase or Title Case."""
        if end - start == 1 and end in self.humps:
            return False  # a prefix, as in `MOhm`
        titled = start in self.humps or not any(self.text[at].islower() for at in self.cuts[:-1])
        return self.wordy and (self.text.isupper() or (titled and self.text[start:end].istitle()))


@lru_cache(maxsize=4096)
def _read(name: str) -> _Name:
    plain = unicodedata.normalize("NFC", name.translate(_NARROW))
    spaced = " ".join(plain.replace("_", " ").split())
    text, cuts, humps, wordy = "", [0], set(), False
    for run in (run for part in _SEPARATOR.split(spaced) for run in _RUN.findall(part)):
        for number, word in enumerate(_camel_words(run)):
            if number:
                humps.add(len(text))
            text += word
            cuts.append(len(text))
            wordy = wordy or _is_ordinary(word)
    lowered = text.lower().replace("\u03c2", "\u03c3")  # Greek's final sigma
    return _Name(text, tuple(cuts), frozenset(humps), wordy, lowered)


def _camel_words(run: str) -> list[str]:
    """`parseHTMLFile` is three words, but a symbol such as `kWh` or `MeV` stays one."""
    humps = [
        at
        for at in range(1, len(run))
        if run[at].isupper() and (run[at - 1].islower() or run[at + 1 : at + 2].islower())
    ]
    words = [run[start:end] for start, end in pairwise([0, *humps, len(run)])]
    return words if min(map(len, words)) > 1 or any(map(_is_ordinary, words)) else [run]


def _shared_cuts(one: _Name, other: _Name) -> tuple[int, ...] | None:
    """The word boundaries, if they agree: `not able` is not `notable`.

    Only a capital may go unmatched, and only between longer parts, as in `PayPal` and `paypal`.
    A negation always stays a word of its own, so `NotAble` is not `notable` either.
    """
    if one.cuts == other.cuts:
        return one.cuts
    camel, flat = (one, other) if one.humps else (other, one)
    if flat.humps or set(camel.cuts) - camel.humps != set(flat.cuts):
        return None
    parts = [camel.text[a:b].lower() for a, b in pairwise(camel.cuts) if camel.humps & {a, b}]
    return camel.cuts if min(map(len, parts)) > 1 and _NEGATIONS.isdisjoint(parts) else None


def _is_style(one: _Name, other: _Name, start: int, end: int, among: Collection[str]) -> bool:
    """Whether the two names' case in one word is known to make no difference."""
    a, b = one.text[start:end], other.text[start:end]
    if a == b:
        return True
    if not (one.text[0].isalnum() and _has_usual_case(a) and _has_usual_case(b)):
        return False  # a flag such as `-R`, or a symbol such as `mW`
    if _is_ordinary(a):
        return a.lower() not in _CASED_UNITS or len(one.cuts) > 2
    if one.text[:start][-1:].isdigit():
        return False  # a unit, as in `1M`
    one_is_small = a.islower() or b.islower()
    if len(a) == 2 and _has_vowel(a):  # `No` is `NO` beside `YES`, but `Co` alone is not `CO`
        return one_is_small or one.wordy or any(_read(name).wordy for name in among)
    # What is left is a single letter, or an abbreviation such as `kg`.
    if not one_is_small or _SIGN.search(one.text):
        return False  # `Mb` and `MB`, or a code such as `HH:mm`
    capitals = other if a.islower() else one
    if capitals.explains(start, end):
        return True
    length = len(a) + one.text[end : end + 1].isdigit()
    milli_or_mega = length == 2 and a[0] in "mM\u043c\u041c"
    return capitals.text[start:end].isupper() and length > 1 and not milli_or_mega


def _has_usual_case(word: str) -> bool:
    return word.islower() or word.isupper() or word.istitle()


def _is_ordinary(word: str) -> bool:
    return len(word) > 2 and _has_vowel(word) and (word[1:].islower() or word.isupper())


def _has_vowel(word: str) -> bool:
    return not _VOWELS.isdisjoint(bare(word))


def near(name: str, known: Iterable[str], most: int = 3, cutoff: float = 0.6) -> list[str]:
    """The nearest first."""
    by_lower = {other.lower(): other for other in known}
    return [by_lower[n] for n in difflib.get_close_matches(name.lower(), by_lower, most, cutoff)]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(near(name, known, 1, cutoff)), None)


def closest(value: object, options: Sequence[T], most: int) -> list[T]:
    """The options that share most with a value, in their own order, so that none is put first.

    Unlike `near` it always fills the list, and it finds `total_revenue_eur` for `revenue`.
    """
    own = _letter_pairs(str(value)[:_MAX_NAME])

    def likeness(index: int) -> float:
        other = _letter_pairs(str(options[index])[:_MAX_NAME])
        shared = len(own & other)
        return shared / min(len(own), len(other)) + shared / len(own | other)

    return [options[index] for index in sorted(nlargest(most, range(len(options)), key=likeness))]


@lru_cache(maxsize=4096)
def _letter_pairs(name: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {bare(name)} "))


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message: "; did you mean X?", or nothing."""
    close = nearest(name, known)
    return "" if close is None else f"; did you mean {close}?"


def listing(names: Iterable[str], limit: int = 15) -> str:
    every = list(names)
    return ", ".join(every[:limit]) + (", ..." if len(every) > limit else "")
