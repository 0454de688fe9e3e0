"""Comparing names that are typed differently.

There are three questions, from the loosest to the strictest:

- `near`: which known names are close to this one? Use it to suggest names or to refuse input.
- `words.bare`: might two names be the same one? That is enough to raise an issue.
- `respells`: are they surely the same? Only then may code replace one with the other.

Case and spacing are only style in ordinary words, but they carry meaning in symbols such as `mW`
and `-R`. So `respells` compares word by word, and allows only the differences that
`_is_only_style` knows to be harmless.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import pairwise
from typing import TypeVar

from .words import MAX_NAME, NARROW, bare

T = TypeVar("T")

_MAX_TYPED = 50  # longer names are not checked for typos, since nobody types them by hand
# Anything but a space, a digit or ASCII punctuation. `\w` would miss the Indic vowel signs.
_LETTER = r"[^\s\d!-@\[-`{-~]"
# What separates two words. A mark between digits belongs to a number, and a hyphen or dot at either
# end of a name may be a sign, so those do not count.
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


def typos(name: str) -> list[str]:
    """Return a name and each variant of it that lacks one letter. The name must come from `bare`.

    Two names have an entry in common if one letter was added, dropped, changed or moved. Short
    names get no variants, because `date` and `data` are different words. Digits are never left out,
    because `line2` is not a typo for `line1`.
    """
    if not 4 <= len(name) < _MAX_TYPED:
        return []
    shorter = (name[:at] + name[at + 1 :] for at, char in enumerate(name) if char.isalpha())
    return [name, *(shorter if len(name) > 4 else ())]


def only_name(text: str, names: Collection[str]) -> str | None:
    """Return the name that differs from `text` only in style, or None if several or none do."""
    if text in names:
        return text
    wanted = bare(text)
    alike = [name for name in names if wanted and bare(name) == wanted]
    found = [name for name in alike if respells(text, name, names)]
    if len(found) != 1:
        return None
    # If the names include both `KB` and `kB`, then `kb` could mean either, so we choose neither.
    words = _parse(found[0]).words
    return found[0] if sum(_parse(name).words == words for name in alike) == 1 else None


def respells(text: str, name: str, among: Collection[str] = ()) -> bool:
    """Whether two names differ only in style, as `In progress`, `inProgress` and `IN_PROGRESS` do.

    `among` lists the other names that are allowed in the same place, such as an enum's options.
    """
    if text == name or max(len(text), len(name)) >= MAX_NAME:
        return text == name
    one, other = _parse(text), _parse(name)
    if not one.text or len(one.text) != len(other.text) or one.lowered != other.lowered:
        return False
    if (cuts := _shared_cuts(one, other)) is None:
        return False
    # In Turkish, the lower-case form of I has no dot, so I and i are different letters.
    swaps_i = "i" in one.lowered and any(
        a != b and a in "Ii" for a, b in zip(one.text, other.text, strict=True)
    )
    if swaps_i and any(map(_TURKISH.search, (text, name, *among))):
        return False
    return all(_is_only_style(one, other, start, end, among) for start, end in pairwise(cuts))


@dataclass(frozen=True, slots=True)
class _Name:
    """A name split into words.

    `text` is the name without its separators. `cuts` are the positions in `text` where a word
    begins or ends. `humps` are the cuts that are marked only by a capital letter, as in camelCase.
    """

    text: str
    cuts: tuple[int, ...]
    humps: frozenset[int]
    has_ordinary_word: bool
    lowered: str

    @property
    def words(self) -> list[str]:
        return [bare(self.text[a:b]) or self.text[a:b] for a, b in pairwise(self.cuts)]

    def explains_capitals(self, start: int, end: int) -> bool:
        """Whether the capitals in one word follow from ALL_CAPS, camelCase or Title Case."""
        if end - start == 1 and end in self.humps:
            return False  # the letter is a unit's prefix, such as the M (mega) in `MOhm`
        titled = start in self.humps or not any(self.text[at].islower() for at in self.cuts[:-1])
        return self.has_ordinary_word and (
            self.text.isupper() or (titled and self.text[start:end].istitle())
        )


@lru_cache(maxsize=4096)
def _parse(name: str) -> _Name:
    plain = unicodedata.normalize("NFC", name.translate(NARROW))
    spaced = " ".join(plain.replace("_", " ").split())
    text, cuts, humps, has_ordinary_word = "", [0], set(), False
    for run in (run for part in _SEPARATOR.split(spaced) for run in _RUN.findall(part)):
        for number, word in enumerate(_camel_words(run)):
            if number:
                humps.add(len(text))
            text += word
            cuts.append(len(text))
            has_ordinary_word = has_ordinary_word or _is_ordinary(word)
    lowered = text.lower().replace("\u03c2", "\u03c3")  # Greek's final sigma
    return _Name(text, tuple(cuts), frozenset(humps), has_ordinary_word, lowered)


def _camel_words(run: str) -> list[str]:
    """Split at capitals: `parseHTMLFile` is three words, but a symbol such as `kWh` stays one."""
    humps = [
        at
        for at in range(1, len(run))
        if run[at].isupper() and (run[at - 1].islower() or run[at + 1 : at + 2].islower())
    ]
    words = [run[start:end] for start, end in pairwise([0, *humps, len(run)])]
    return words if min(map(len, words)) > 1 or any(map(_is_ordinary, words)) else [run]


def _shared_cuts(one: _Name, other: _Name) -> tuple[int, ...] | None:
    """Return the word boundaries if both names agree on them: `not able` is not `notable`.

    One name may have an extra boundary if only a capital marks it and both parts have at least two
    letters, as in `PayPal` and `paypal`. That is not allowed next to a negation, so `NotAble` is
    not `notable` either.
    """
    if one.cuts == other.cuts:
        return one.cuts
    camel, flat = (one, other) if one.humps else (other, one)
    if flat.humps or set(camel.cuts) - camel.humps != set(flat.cuts):
        return None
    parts = [camel.text[a:b].lower() for a, b in pairwise(camel.cuts) if camel.humps & {a, b}]
    return camel.cuts if min(map(len, parts)) > 1 and _NEGATIONS.isdisjoint(parts) else None


def _is_only_style(one: _Name, other: _Name, start: int, end: int, among: Collection[str]) -> bool:
    """Whether the word at `start:end` keeps its meaning, if the names capitalize it differently."""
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
    # A two-letter word. `No` matches `NO` if another option is an ordinary word such as `YES`.
    # Otherwise it may be a symbol, and `Co` (cobalt) is not `CO`.
    if len(a) == 2 and _has_vowel(a):
        return (
            one_is_small
            or one.has_ordinary_word
            or any(_parse(name).has_ordinary_word for name in among)
        )
    # What is left is a single letter, or an abbreviation such as `kg`.
    if not one_is_small or _SIGN.search(one.text):
        return False  # `Mb` and `MB`, or a code such as `HH:mm`
    capitals = other if a.islower() else one
    if capitals.explains_capitals(start, end):
        return True
    length = len(a) + one.text[end : end + 1].isdigit()
    milli_or_mega = length == 2 and a[0] in "mM\u043c\u041c"
    return capitals.text[start:end].isupper() and length > 1 and not milli_or_mega


def _has_usual_case(word: str) -> bool:
    return word.islower() or word.isupper() or word.istitle()


def _is_ordinary(word: str) -> bool:
    """Whether a word looks like a dictionary word, and not like a symbol or an abbreviation."""
    return len(word) > 2 and _has_vowel(word) and (word[1:].islower() or word.isupper())


def _has_vowel(word: str) -> bool:
    return not _VOWELS.isdisjoint(bare(word))


def near(name: str, known: Iterable[str], most: int = 3, cutoff: float = 0.6) -> list[str]:
    """Return the known names that are most similar to `name`, best first, ignoring case.

    `cutoff` is the least similarity that counts, from 0 (anything) to 1 (the same name).
    """
    from rapidfuzz import fuzz, process  # slow to import, and valid contracts never need it

    by_lower = {other.lower(): other for other in known}
    # Sorting breaks ties the same way whatever the order of `known` is.
    ordered = sorted(by_lower, reverse=True)
    found = process.extract(
        name.lower(), ordered, scorer=fuzz.ratio, limit=most, score_cutoff=100 * cutoff
    )
    return [by_lower[lowered] for lowered, _, _ in found]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(near(name, known, 1, cutoff)), None)


def closest(value: object, options: Sequence[T], most: int) -> list[T]:
    """Pick the `most` options that have the most letter pairs in common with a value.

    This is for shortening a long list in a prompt. Unlike `near`, it always fills the list, and it
    finds `total_revenue_eur` for `revenue`. The options keep their order, so that the list does not
    suggest an answer.
    """
    own = _letter_pairs(str(value)[:MAX_NAME])

    def likeness(index: int) -> float:
        other = _letter_pairs(str(options[index])[:MAX_NAME])
        shared = len(own & other)
        return shared / min(len(own), len(other)) + shared / len(own | other)

    return [options[index] for index in sorted(nlargest(most, range(len(options)), key=likeness))]


@lru_cache(maxsize=4096)
def _letter_pairs(name: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {bare(name)} "))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return "; did you mean X?" for the end of a message, or "" if no known name is close."""
    close = nearest(name, known)
    return "" if close is None else f"; did you mean {close}?"


def listing(names: Iterable[str], limit: int = 15) -> str:
    """Join names with commas for a message, and end with "..." if there are over `limit`."""
    every = list(names)
    return ", ".join(every[:limit]) + (", ..." if len(every) > limit else "")
