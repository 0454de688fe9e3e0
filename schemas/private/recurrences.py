"""Finds private values inside other text, however they are spelled there.

Both sides are reduced to their letters and digits, without case or accents, and then compared. So
"123-45-6789" is found in "ssn 123 45 6789", and "Zoë Li" in "zo\\u00eb_li". Any long part of a long
value is found, and so is the start of a value that was cut off with "...". A date such as
1971-03-09 is also found by its numbers, as in "9 March 1971" and "3/9/71".

We do not search for a value of under three characters, since it would be found everywhere. A value
of under six characters is found only as a whole word or number.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..text.words import Span

_SHORTEST = 3
_INSIDE_WORDS = 6  # a value this long is found even inside another word
_PART = 16  # this many consecutive characters of a longer value are enough for a match
_DIGITS_PART = 9  # this many consecutive digits of a longer number are enough for a match
_LONG_VALUE = 4096  # a longer value is cut into parts that do not overlap, to save memory
_COMMON = frozenset({"true", "false", "null", "none"})

_ESCAPE = re.compile(
    r"(?<!\\)\\++(?:(?:u[dD][89abAB][0-9a-fA-F]{2}\\++)?u[0-9a-fA-F]{4}|[bfnrt])"
    r"|(?:%[0-9a-fA-F]{2})+"
)
_NUMBER = re.compile(r"\d(?:[\W_]{0,2}\d){5,}")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_ISO_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})(?![0-9])")
# Matches two or three numbers in a row. The name of a month may stand between the first two.
_DATE_LIKE = re.compile(r"(?<!\d)(?=(\d{1,4}+)(\D{1,20}+)(\d{1,4}+)(?!\d)(?:\D{1,3}+(\d{1,4}+))?)")
_MONTH = re.compile(r"[^\W\d_]{3}")
_MONTH_BEFORE = re.compile(r"[^\W\d_]+\.? \Z")


class _Reduced(dict[int, str]):
    """The table that `reduce` passes to `str.translate`. Entries are computed on first use."""

    def __missing__(self, code: int) -> str:
        letters = unicodedata.normalize("NFKD", chr(code)).casefold()
        kept = (str(unicodedata.decimal(c, c)) for c in letters if c.isalnum())
        return self.setdefault(code, "".join(kept))


_REDUCED = _Reduced()


def reduce(text: str) -> str:
    """The letters and digits of a text, without case or accents, and with digits in ASCII.

    Unlike `text.words.bare`, this maps each character separately. That lets `_origins` trace a
    match back to its position in the original text.
    """
    return text.translate(_REDUCED)


def is_findable(text: str) -> bool:
    """Whether a value is distinctive enough to be looked for in other text."""
    core = reduce(text)
    is_name = len(core) == 2 and all(map(_is_unspaced, core))  # such as a Chinese name
    return is_name or (len(core) >= _SHORTEST and core not in _COMMON)


class Recurrences:
    """Searches a text for many private values at once. More values hardly slow the search."""

    def __init__(self, values: Iterable[str]) -> None:
        self._wanted: set[str] = set()
        self._symbols: set[str] = set()  # values with hardly a letter, such as "!@#$%"
        self._edges: set[str] = set()  # the punctuation at the ends of values
        self._dates: set[tuple[int, ...]] = set()
        starts = set()
        # The search decodes escapes such as \n and %20, so look for each value decoded too.
        for value in {form for each in values for form in (each, _ESCAPE.sub(_decoded, each))}:
            if is_findable(value):
                self._wanted.update(_parts(value))
                self._edges.update(_edges(value))
                self._dates.update(_date_numbers(value))
                starts.add(reduce(value[:_LONG_VALUE])[:_PART])
            elif len(value.strip()) > _SHORTEST and reduce(value) not in _COMMON:
                self._symbols.add(value)
        self._starts = sorted(starts)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for part in self._wanted:
            self._lengths[part[:2]].add(len(part))

    def spans(self, text: str) -> list[Span]:
        """The (start, end) of each private value in the text, in order and without overlaps."""
        found = list(self._search(text, decode=False))
        if _ESCAPE.search(text):  # "\n" may be an escape, or part of C:\new
            found += self._search(text, decode=True)
        if self._dates:
            found += self._dates_in(text)
        for value in self._symbols:
            if value in text:
                found += (match.span() for match in re.finditer(re.escape(value), text))
        merged: list[Span] = []
        for start, end in sorted(self._widened(text, *span) for span in found):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def _search(self, text: str, *, decode: bool) -> Iterator[Span]:
        """Find the values by their letters and digits. With `decode`, escapes are decoded first."""
        core = reduce(_ESCAPE.sub(_decoded, text) if decode else text)
        lengths, wanted = self._lengths, self._wanted
        hits = [
            (at, at + length)
            for at in range(len(core) - 1)
            for length in lengths.get(core[at : at + 2], ())
            if at + length <= len(core) and core[at : at + length] in wanted
        ]
        cuts = [match.start() for match in _ELLIPSIS.finditer(text)]
        if not hits and not cuts:
            return
        origins = _origins(text, decode)

        def is_inside_a_word(at: int) -> bool:
            if not 0 < at < len(core) or origins[at - 1][1] < origins[at][0]:
                return False
            before, after = core[at - 1], core[at]
            alike = before.isdigit() == after.isdigit()
            return alike and not (_is_unspaced(before) or _is_unspaced(after))

        for start, end in hits:
            if end - start >= _INSIDE_WORDS or not any(map(is_inside_a_word, (start, end))):
                yield origins[start][0], origins[end - 1][1]
        for cut in cuts:
            end = bisect_left(origins, (cut, cut))
            for start in range(max(0, end - _PART), end - 1):
                begins = end - start >= _INSIDE_WORDS or not is_inside_a_word(start)
                if begins and self._starts_a_value(core[start:end]):
                    yield origins[start][0], origins[end - 1][1]

    def _dates_in(self, text: str) -> Iterator[Span]:
        for found in _DATE_LIKE.finditer(text):
            first, between, second, third = found.groups()
            start = found.start()
            if third and (int(first), int(second), int(third)) in self._dates:
                yield start, found.end(4)
            elif (int(first), int(second)) in self._dates:
                if _MONTH.search(between):
                    yield start, found.end(3)
                elif month := _MONTH_BEFORE.search(text, max(start - 20, 0), start):
                    yield month.start(), found.end(3)

    def _starts_a_value(self, core: str) -> bool:
        at = bisect_left(self._starts, core)
        return at < len(self._starts) and self._starts[at].startswith(core)

    def _widened(self, text: str, start: int, end: int) -> Span:
        """Extend a match over punctuation that may be part of the value, as in "hunter2!!"."""
        while start and text[start - 1] in self._edges:
            start -= 1
        while end < len(text) and text[end] in self._edges:
            end += 1
        return start, end


def _parts(value: str) -> Iterator[str]:
    """The substrings to search for: overlapping pieces of the value and of long numbers in it."""
    is_long = len(value) > _LONG_VALUE
    yield from _stretches(reduce(value), _PART, _PART if is_long else 1)
    for number in () if is_long else _NUMBER.findall(value):
        yield from _stretches(reduce(number), _DIGITS_PART, 1)


def _date_numbers(value: str) -> Iterator[tuple[int, ...]]:
    """An ISO date's numbers in each usual order, with the month and also without it."""
    if found := _ISO_DATE.match(value):
        year, month, day = map(int, found.groups())
        yield from ((year, month, day), (day, year), (year, day))
        for written in (year, year % 100):
            yield from ((day, month, written), (month, day, written))


def _stretches(core: str, size: int, step: int) -> Iterator[str]:
    yield from (core[at : at + size] for at in range(0, len(core) - size, step))
    yield core[-size:]


def _edges(value: str) -> set[str]:
    """The punctuation at a value's start and end, except JSON's own quotes, brackets and commas."""
    ends = (re.match(r"[\W_]*", each) for each in (value, value[::-1]))
    return {c for end in ends if end for c in end[0] if not c.isspace() and c not in "\"'\\{}[],:"}


def _decoded(escape: re.Match[str]) -> str:
    written = escape[0]
    if written.startswith("%"):
        return bytes.fromhex(written.replace("%", "")).decode(errors="replace")
    units = bytes.fromhex("".join(re.findall("u([0-9a-fA-F]{4})", written)))
    return units.decode("utf-16-be", errors="replace") or " "


def _origins(text: str, decode: bool) -> list[Span]:
    """For each character of `reduce(text)`, the (start, end) in `text` that it came from."""
    origins: list[Span] = []
    done = 0
    for escape in [*(_ESCAPE.finditer(text) if decode else ()), None]:
        for at in range(done, escape.start() if escape else len(text)):
            origins += [(at, at + 1)] * len(_REDUCED[ord(text[at])])
        if escape:
            origins += [escape.span()] * len(reduce(_decoded(escape)))
            done = escape.end()
    return origins


def _is_unspaced(letter: str) -> bool:
    """Whether a letter is from a script with no spaces between words, such as Thai or Chinese."""
    return "\u0e00" <= letter <= "\u11ff" or letter >= "\u2e80"
