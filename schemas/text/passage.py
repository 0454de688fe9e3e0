"""One text, such as a user's request, with everything that can be looked up in it.

A `Passage` answers two questions. `mentions` lists the numbers, dates and times that the text
states. `quotes` finds where it has a given name or code. Both count only whole values: "INV-204"
does not state the number 204, and "./var/log" does not quote "/var/log". Each answer is worked out
on first use and then cached, because the guards ask about one request many times.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import date
from decimal import Decimal
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, TypeVar

from .codes import symbols_differ
from .dates import DateParts, find_dates, full_year
from .locales import languages_of, own_language
from .numbers import find_numbers
from .times import find_offsets, find_times
from .words import HANGUL, UNSPACED, WORD, Mention, Span, Text

T = TypeVar("T")

PROSE_WORDS = 3
"""A text with this many words or more counts as prose, and not as a name."""

_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_CODE_BEFORE = re.compile(r"[a-z0-9][-._@/+]?\Z")
_CODE_AFTER = re.compile(r"[-._@/+]?[a-z0-9]")
_SENTENCE_END = re.compile(r"(?<=\w{4})[.!?] |[\n\u3002]")
# A run of characters that a file path may have. `_PATH` then decides if it really is one.
_PATH_RUN = re.compile(
    rf"(?:https?://|\b[A-Za-z]:(?=[/\\]))?(?:[^\W{UNSPACED}{HANGUL}]|[./\\~$*-]"
    rf"|(?<=[/\\])[{UNSPACED}{HANGUL}]++(?=[/\\.]))++"
)
# What can continue a path but not start it: a query, a sign such as @ or +, a Chinese file name.
_PATH_REST = re.compile(rf"(?:[@+%=&#?](?:{_PATH_RUN.pattern})|(?<=[/\\])[{UNSPACED}{HANGUL}]++)*")
_PATH = re.compile(
    r"(?=.*[^\W\d])(?:(?:\.\.?|~|[A-Za-z]:)?[/\\]|\.[^\W\d]|[^/\\]*[/\\].+[/\\]"
    r"|[^/]*\\|(?!and/)[a-z_.-]{3,}/[\w.*-]{3}|[^:/]+/.*\.[a-z]{1,4}\Z)"
)
# The rest of a path that has a space in it: "~/My Files", "~/my\ files", "~/my files/old".
_AFTER_SPACE = re.compile(
    r"(?:(?<=\\) \w+|(?: [A-Z0-9(][\w()-]*+){0,3} \w[\w-]*+(?=[/\\])|(?P<capital> [A-Z]\w*+))"
    r"(?:[\w./\\*-])*+"
)
_GLOB = re.compile(r"(?=.*\w)(?:\*|.*\*(?:\.|\Z))")
# Markdown's *emphasis*, whose stars must not be taken for a glob.
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=\w)[^*\n]{1,200}(?<![\s./])\.?\1(?![\w*])")
_ONLY_A_LIST = re.compile(r"[^\W\d]+(?:/[^\W\d]+)+")
# Hebrew and Arabic join "to", "in" and "and" to the name that follows.
_PREFIX = re.compile("[והבלמכש]{1,2}|[وف]?[بلك]?")
_ARTICLE = "\u0627\u0644"  # Arabic "al-"
_FEMININE_ENDINGS = ("a", "\u0430", "\u044f")
# The languages in the Latin script that change a name's ending with its grammatical case.
_LANGUAGES_WITH_CASES = re.compile("pl|cs|sk|sl|hr|sr|bs|fi|et|hu|lt|lv|is")

_Replacement = tuple[int, int, str]  # the start, the end and the new text

# For each Japanese or Taiwanese era, the Gregorian year before its first year.
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_YEAR = re.compile(
    rf"(?P<era>{'|'.join(_ERAS)}) ?(?P<count>\d{{1,3}}|元)(?= ?年)"
    r"|(?P<spelled>[\u3007零一二三四五六七八九]{4})(?=年)"
    r"|(?<=[\u0e00-\u0e7f.] )(?:พ\.ศ\. ?)?(?P<buddhist>2[45]\d\d)(?!\d)"
)
# The two-digit year in "9-Apr-27".
_AFTER_MONTH = re.compile(r"(?<=\d-[A-Za-z]{3}-)\d\d(?!\d)")


def passage_cache(locale: str | None) -> Callable[[str], "Passage"]:
    """Return a function that makes a `Passage` of a text, and reuses it if the text comes again."""
    return cache(lambda text: Passage(text, locale))


class Passage:
    """A text in which numbers, dates, times and names can be looked up. Results are cached."""

    def __init__(self, text: str, locale: str | None) -> None:
        self.text = Text.of(text, locale)
        self._known: dict[Hashable, Any] = {}

    def read(self, text: str) -> "Passage":
        """Make a `Passage` of another text in the same locale."""
        return self.once(_in_locale_of, text)

    def once(self, search: Callable[["Passage", Any], T], wanted: Hashable) -> T:
        """Call `search(self, wanted)` and cache the result."""
        if (search, wanted) not in self._known:
            self._known[search, wanted] = search(self, wanted)
        found: T = self._known[search, wanted]
        return found

    @cached_property
    def mentions(self) -> list[Mention]:
        return _find_mentions(self.text)

    @cached_property
    def languages(self) -> tuple[str, ...]:
        return languages_of(self.text)

    @cached_property
    def _tokens(self) -> list[re.Match[str]]:
        return list(WORD.finditer(self.text.folded))

    @cached_property
    def words(self) -> list[str]:
        """The words of the text, without capitals and accents."""
        return [token[0] for token in self._tokens]

    @cached_property
    def letters(self) -> str:
        """The text without punctuation, spaces, capitals and accents."""
        return "".join(self.words)

    @cached_property
    def length(self) -> int:
        """The number of words. Two Chinese characters or four Thai letters count as one word."""
        cased = self.text.cased
        quarters = sum(2 if char > "\u3000" else 1 for char in _UNSPACED_CHARACTER.findall(cased))
        return max(len(cased.split()), quarters // 4)

    @property
    def is_prose(self) -> bool:
        return self.length >= PROSE_WORDS

    @cached_property
    def is_one_amount(self) -> bool:
        """Whether the text has only numbers, dates or times, and no other words."""
        return bool(self.mentions) and not WORD.search(self.text.without(self.mentions).folded)

    @cached_property
    def sentences(self) -> list[str]:
        return _SENTENCE_END.split(self.text.cased)

    @cached_property
    def numbers(self) -> dict[Hashable, list[Mention]]:
        """Each number that the text states, with the mentions that state it."""
        found: dict[Hashable, list[Mention]] = {}
        for mention in self.of_kind("number"):
            for value in mention.values:
                found.setdefault(value, []).append(mention)
        return found

    def of_kind(self, *kinds: str) -> list[Mention]:
        return [mention for mention in self.mentions if mention.kind in kinds]

    def values(self, *kinds: str) -> set[Hashable]:
        return {value for mention in self.of_kind(*kinds) for value in mention.values}

    def states_day(self, mention: Mention, day: date) -> bool:
        """Whether `mention` is the date `day`. A missing year must be elsewhere in the text."""
        return any(
            isinstance(parts, DateParts)
            and parts.in_year(day.year) == day
            and (parts.year is not None or day.year in self.numbers)
            for parts in mention.values
        )

    def quotes(self, name: "Passage") -> list[Span]:
        """Find a name or a code in the text, ignoring punctuation, case and grammatical endings."""
        return self.once(Passage._quotes, name) if name.letters else []

    def _quotes(self, name: "Passage") -> list[Span]:
        spans = [span for span in self._exact_matches(name) if self._is_whole(span, name)]
        if spans or re.search(r"\d", name.letters):
            return spans
        return [span for span in self._inflected_matches(name.words) if self._is_whole(span, name)]

    @cached_property
    def _word_starts(self) -> dict[int, int]:
        """Map each offset in `letters` at which a word begins to that word's index.

        The end of `letters` is included, as if one more word began there.
        """
        return {at: n for n, at in enumerate(accumulate(map(len, self.words), initial=0))}

    def _exact_matches(self, name: "Passage") -> Iterator[Span]:
        at = -1
        while (at := self.letters.find(name.letters, at + 1)) >= 0:
            first, past = self._word_starts.get(at), self._word_starts.get(at + len(name.letters))
            if first is not None and past:
                yield self._tokens[first].start(), self._tokens[past - 1].end()

    @cached_property
    def _paths(self) -> list[tuple[int, int, str]]:
        """The start, end and normalized spelling of each file path, glob or URL in the text."""
        if _ONLY_A_LIST.fullmatch(self.text.cased):  # "red/green" is a list, not a path
            return []
        found, text, end = [], self.text.cased, 0
        plain = _EMPHASIS.sub(lambda marked: marked[0].replace("*", " "), text)
        for run in _PATH_RUN.finditer(text):
            is_glob = _GLOB.match(plain[slice(*run.span())])
            if run.start() >= end and (is_glob or _PATH.match(run[0].rstrip("."))):
                end = _path_end(text, *run.span())
                path = text[run.start() : end].rstrip(".").replace("\\", "/").rstrip("/")
                found.append((run.start(), end, re.sub(r"^https?://(?:www\.)?", "", path)))
        return found

    @cached_property
    def _inside_figures(self) -> set[int]:
        """The positions that are in the middle of a number, a code or a time."""
        whole = (m for m in self.of_kind("number", "code", "time") if not m.weak)
        return {at for mention in whole for at in range(mention.start + 1, mention.end)}

    def _is_whole(self, span: Span, name: "Passage") -> bool:
        """Whether a match of `name` is a whole value, and not a piece of a longer one.

        204 is only a piece of INV-204, and example.com is a piece of an email address. A path must
        match exactly, so ./var/log contains neither /var/log nor log.
        """
        (start, end), folded = span, self.text.folded
        first, past = (bisect_left(self._paths, (edge,)) for edge in span)
        here = [path for _, b, path in self._paths[max(first - 1, 0) : past] if b > start]
        if here or name._paths:
            own = [path for _, _, path in name._paths] or [name.text.cased]
            return here == own
        if symbols_differ(self.text.cased[start:end], name.text.cased):
            return False
        if not WORD.search(folded, 0, start) and not WORD.search(folded, end):
            # The text has no words outside the match, so count the punctuation around the match as
            # part of it.
            start, end = span = 0, len(folded)
        if self.is_prose and re.fullmatch("[A-Z]{2}", name.text.cased):  # "it" is not the code IT
            return self.text.cased[start:end].isupper()
        if not re.search(r"[\d@]|\w\.\w", name.text.folded):
            return "@" not in (folded[start - 1 : start], folded[end : end + 1])
        if _CODE_BEFORE.search(folded[max(start - 2, 0) : start]) or _CODE_AFTER.match(folded, end):
            return False
        # If only the match or only the name has a decimal mark, they differ: 1.5 is not 15.
        marks = [
            re.findall(r"\d[.,](?=\d)", text) for text in (folded[start:end], name.text.folded)
        ]
        if sorted(map(len, marks)) == [0, 1] and len(re.findall(r"\d", name.letters)) < 7:
            return False
        return self._inside_figures.isdisjoint(span)

    def _inflected_matches(self, wanted: list[str]) -> Iterator[Span]:
        """Find the words of a name next to each other, but reordered or with other endings."""
        size = len(wanted)
        if size > 4 or any(_UNSPACED_CHARACTER.match(word) for word in wanted):
            return
        for at in range(len(self.words) - size + 1):
            here = self.words[at : at + size]
            if sorted(here) == sorted(wanted) or all(map(self._is_form_of, here, wanted)):
                yield self._tokens[at].start(), self._tokens[at + size - 1].end()

    def _is_form_of(self, word: str, name: str) -> bool:
        """Whether `word` may be `name` with a grammatical prefix or ending."""
        if word.endswith(name) and (word == name or _PREFIX.fullmatch(word.removesuffix(name))):
            return True
        if name.startswith(_ARTICLE) and word == f"لل{name[2:]}":  # Arabic "to the" drops a letter
            return True
        if "\u0900" <= name < "\u0e00":  # Indic languages add endings without changing the stem
            return len(name) > 3 and word.startswith(name) and len(word) <= len(name) + 6
        stem = name[: max(3 if name.endswith(_FEMININE_ENDINGS) else 4, len(name) - 2)]
        if len(name) < 4 or not word.startswith(stem) or len(word) > len(name) + 4:
            return False
        if "\u0370" <= name < "\u0500":  # Greek or Cyrillic
            return True
        return bool(_LANGUAGES_WITH_CASES.fullmatch(own_language(self.text.locale)))


def _path_end(text: str, start: int, end: int) -> int:
    """Find the end of a path. If a space could be part of a file name, assume that it is."""
    end = rest.end() if (rest := _PATH_REST.match(text, end)) else end
    while "://" not in text[start : start + 8] and (more := _AFTER_SPACE.match(text, end)):
        name = re.split(r"[/\\ ]", text[max(start, end - 80) : end].removesuffix("\\"))[-1]
        if not name or "." in name[1:] or (more["capital"] and not name[0].isupper()):
            break
        end = more.end()
    return end


def _in_locale_of(passage: Passage, text: str) -> Passage:
    return Passage(text, passage.text.locale)


def _find_mentions(text: Text) -> list[Mention]:
    """Find the dates, times and numbers in a text.

    Each search sees only what the earlier ones left, so the day of a date is not also a number.
    """
    moments = _find_moments(text)
    numbers = list(find_numbers(_without(text, moments)))
    # A date or time may have number words in it ("three pm"), so search again with those as digits.
    if (digits := _TextInDigits(text, numbers)).text:
        moments = list(map(digits.in_original, _find_moments(digits.text)))
        left = _without(text, moments).folded
        numbers = [number for number in numbers if left[number.start] != "\0"]
    return moments + numbers


def _find_moments(text: Text) -> list[Mention]:
    found: list[Mention] = []
    for find in (find_dates, find_offsets, find_times):
        found += find(_without(text, found))
    return found


def _without(text: Text, taken: Iterable[Mention]) -> Text:
    return text.without(mention for mention in taken if not mention.shared)


class _TextInDigits:
    """A copy of a text with number words below 60 as digits, and with years as Gregorian years.

    For example, `text` has "3 pm" for "three pm". `text` is None if there was nothing to replace.
    """

    def __init__(self, text: Text, numbers: Iterable[Mention]) -> None:
        pieces, at, length = [], 0, 0
        # For each replacement: its start and end in the new text, and then in the original.
        self._places: list[tuple[int, int, int, int]] = []
        replacements = [*_gregorian_years(text), *_small_numbers(text, numbers)]
        for start, end, digits in sorted(replacements, key=lambda each: (each[0], -each[1])):
            if start >= at:
                length += start - at
                self._places.append((length, length + len(digits), start, end))
                pieces += [(text.cased[at:start], text.folded[at:start]), (digits, digits)]
                at, length = end, length + len(digits)
        cased, folded = zip(*pieces, (text.cased[at:], text.folded[at:]), strict=True)
        self.text = Text("".join(cased), "".join(folded), text.locale) if pieces else None

    def in_original(self, found: Mention) -> Mention:
        """Move a mention that was found in the copy to its position in the original text."""
        return found._replace(
            start=self._original_position(found.start), end=self._original_position(found.end)
        )

    def _original_position(self, place: int) -> int:
        if not (index := bisect_right(self._places, place, key=lambda each: each[0])):
            return place
        _, new_end, start, end = self._places[index - 1]
        return start if place < new_end else end + place - new_end


def _gregorian_years(text: Text) -> Iterator[_Replacement]:
    """Replace two-digit years, years in Chinese numerals, and Japanese, Taiwanese or Thai years."""
    for found in _AFTER_MONTH.finditer(text.cased):
        yield *found.span(), str(full_year(found[0]))
    if text.cased.isascii():
        return
    for found in _YEAR.finditer(text.cased):
        if found["era"]:
            yield *found.span(), str(_ERAS[found["era"]] + int(found["count"].replace("元", "1")))
        elif found["spelled"]:
            yield *found.span(), "".join(f"{unicodedata.numeric(c):.0f}" for c in found[0])
        elif re.search("[\u0e00-\u0e7f]", text.cased[max(found.start() - 4, 0) : found.start()]):
            yield *found.span(), str(int(found["buddhist"]) - 543)


def _small_numbers(text: Text, numbers: Iterable[Mention]) -> Iterator[_Replacement]:
    for number in numbers:
        if len(number.values) == 1 and text.folded[number.start].isalpha():
            (value,) = number.values
            if number.kind == "number" and isinstance(value, Decimal) and value in range(60):
                yield number.start, number.end, str(int(value))
