"""One text, and the places where it states a value as a whole."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from datetime import date
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

from ...schemas.text.dates import Parts
from ...schemas.text.mentions import Mention, Text, mentions
from ...schemas.text.mentions.languages import languages_of, own_language
from ...schemas.text.mentions.mention import HANGUL, UNSPACED
from ...schemas.text.mentions.units import symbols_differ

Span = tuple[int, int]
T = TypeVar("T")

_PROSE_WORDS = 3

_TOKEN = re.compile(
    rf"[{UNSPACED}{HANGUL}]|\d+|(?:[^\W\d_{UNSPACED}{HANGUL}]|[\u0900-\u0963\u0970-\u0dff])+(?:[+#]++(?!\w))?"
)
_IDEOGRAPH = re.compile(f"[{UNSPACED}]")
_CODE_BEFORE = re.compile(r"[a-z0-9][-._@/+]?\Z")
_CODE_AFTER = re.compile(r"[-._@/+]?[a-z0-9]")
_SENTENCE_END = re.compile(r"(?<=\w{4})[.!?] |[\n\u3002]")
_PATH_RUN = re.compile(
    rf"(?:https?://|\b[A-Za-z]:(?=[/\\]))?(?:[^\W{UNSPACED}{HANGUL}]|[./\\~$*-]"
    rf"|(?<=[/\\])[{UNSPACED}{HANGUL}]++(?=[/\\.]))++"
)
# What goes on a path, though it begins none: a query, a mark in a name, a last name in Chinese.
_PATH_REST = re.compile(rf"(?:[@+%=&#?](?:{_PATH_RUN.pattern})|(?<=[/\\])[{UNSPACED}{HANGUL}]++)*")
_PATH = re.compile(
    r"(?=.*[^\W\d])(?:(?:\.\.?|~|[A-Za-z]:)?[/\\]|\.[^\W\d]|[^/\\]*[/\\].+[/\\]"
    r"|[^/]*\\|(?!and/)[a-z_.-]{3,}/[\w.*-]{3}|[^:/]+/.*\.[a-z]{1,4}\Z)"
)
# A name with spaces in it: "~/My Files", "~/my\ files", "~/my files/old".
_AFTER_SPACE = re.compile(
    r"(?:(?<=\\) \w+|(?: [A-Z0-9(][\w()-]*+){0,3} \w[\w-]*+(?=[/\\])|(?P<capital> [A-Z]\w*+))"
    r"(?:[\w./\\*-])*+"
)
_GLOB = re.compile(r"(?=.*\w)(?:\*|.*\*(?:\.|\Z))")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=\w)[^*\n]{1,200}(?<![\s./])\.?\1(?![\w*])")
_ONLY_A_LIST = re.compile(r"[^\W\d]+(?:/[^\W\d]+)+")
# Hebrew and Arabic join "to", "in" and "and" to the name that follows.
_PREFIX = re.compile("[והבלמכש]{1,2}|[وف]?[بلك]?")
_ARTICLE = "\u0627\u0644"
_VOWELS = ("a", "\u0430", "\u044f")
_DECLINED = {"pl", "cs", "sk", "sl", "hr", "sr", "bs", "fi", "et", "hu", "lt", "lv", "is"}


class Passage:
    def __init__(self, text: str, locale: str | None) -> None:
        self.text = Text.of(text, locale)
        self._known: dict[Hashable, Any] = {}

    def read(self, text: str) -> "Passage":
        """Another text in the same locale."""
        return self.once(_in_locale_of, text)

    def once(self, search: Callable[["Passage", Any], T], wanted: Hashable) -> T:
        """A search's result, kept because a long answer asks the same of one text many times."""
        if (search, wanted) not in self._known:
            self._known[search, wanted] = search(self, wanted)
        found: T = self._known[search, wanted]
        return found

    @cached_property
    def mentions(self) -> list[Mention]:
        return mentions(self.text)

    @cached_property
    def languages(self) -> tuple[str, ...]:
        return languages_of(self.text)

    @cached_property
    def _tokens(self) -> list[re.Match[str]]:
        return list(_TOKEN.finditer(self.text.folded))

    @cached_property
    def words(self) -> list[str]:
        """Runs of letters or of digits. In a script without spaces, each character."""
        return [token[0] for token in self._tokens]

    @cached_property
    def letters(self) -> str:
        """What is left without punctuation, spaces, capitals and accents."""
        return "".join(self.words)

    @cached_property
    def length(self) -> int:
        """In words, at about two ideographs or four Thai letters a word."""
        cased = self.text.cased
        quarters = sum(2 if char > "\u3000" else 1 for char in _IDEOGRAPH.findall(cased))
        return max(len(cased.split()), quarters // 4)

    @property
    def is_prose(self) -> bool:
        return self.length >= _PROSE_WORDS

    @cached_property
    def is_one_amount(self) -> bool:
        """Whether the text is a number, a date or a time, with no word beside it."""
        return bool(self.mentions) and not _TOKEN.search(self.text.without(self.mentions).folded)

    @cached_property
    def sentences(self) -> list[str]:
        return _SENTENCE_END.split(self.text.cased)

    @cached_property
    def numbers(self) -> dict[Hashable, list[Mention]]:
        """Where each number is stated."""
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
        """A date without its year takes one that the same text states."""
        return any(
            isinstance(parts, Parts)
            and parts.in_year(day.year) == day
            and (parts.year is not None or day.year in self.numbers)
            for parts in mention.values
        )

    def quotes(self, name: "Passage") -> list[Span]:
        """Where the text has a name or a code, whatever punctuation either puts in it."""
        return self.once(Passage._quotes, name) if name.letters else []

    def _quotes(self, name: "Passage") -> list[Span]:
        spans = [span for span in self._spelling(name) if self._is_whole(span, name)]
        if spans or re.search(r"\d", name.letters):
            return spans
        return [span for span in self._wording(name.words) if self._is_whole(span, name)]

    @cached_property
    def _starts(self) -> dict[int, int]:
        """For each place in `letters` where a word begins, or the last ends: the word's index."""
        return {at: n for n, at in enumerate(accumulate(map(len, self.words), initial=0))}

    def _spelling(self, name: "Passage") -> Iterator[Span]:
        at = -1
        while (at := self.letters.find(name.letters, at + 1)) >= 0:
            first, past = self._starts.get(at), self._starts.get(at + len(name.letters))
            if first is not None and past:
                yield self._tokens[first].start(), self._tokens[past - 1].end()

    @cached_property
    def _paths(self) -> list[tuple[int, int, str]]:
        """Each file path, glob or URL, with its place. Its slashes may lean either way."""
        if _ONLY_A_LIST.fullmatch(self.text.cased):  # "red/green" may be split into its items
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
        whole = (m for m in self.of_kind("number", "code", "time") if not m.weak)
        return {at for mention in whole for at in range(mention.start + 1, mention.end)}

    def _is_whole(self, span: Span, name: "Passage") -> bool:
        """Not 204 from INV-204, nor example.com from an address, nor 15 from 1.5.

        A path counts only as it is written: not /var/log, nor log, from ./var/log.
        """
        (start, end), folded = span, self.text.folded
        first, past = (bisect_left(self._paths, (edge,)) for edge in span)
        here = [path for _, b, path in self._paths[max(first - 1, 0) : past] if b > start]
        if here or name._paths:
            own = [path for _, _, path in name._paths] or [name.text.cased]
            return here == own
        if symbols_differ(self.text.cased[start:end], name.text.cased):
            return False
        if not _TOKEN.search(folded, 0, start) and not _TOKEN.search(folded, end):
            start, end = span = 0, len(folded)
        if self.is_prose and re.fullmatch("[A-Z]{2}", name.text.cased):  # not IT from "it"
            return self.text.cased[start:end].isupper()
        if not re.search(r"[\d@]|\w\.\w", name.text.folded):
            return "@" not in (folded[start - 1 : start], folded[end : end + 1])
        if _CODE_BEFORE.search(folded[max(start - 2, 0) : start]) or _CODE_AFTER.match(folded, end):
            return False
        marks = [
            re.findall(r"\d[.,](?=\d)", text) for text in (folded[start:end], name.text.folded)
        ]
        if sorted(map(len, marks)) == [0, 1] and len(re.findall(r"\d", name.letters)) < 7:
            return False
        return self._inside_figures.isdisjoint(span)

    def _wording(self, wanted: list[str]) -> Iterator[Span]:
        """A name's words side by side, in another order or as the sentence's grammar bends them."""
        size = len(wanted)
        if size > 4 or any(_IDEOGRAPH.match(word) for word in wanted):
            return
        for at in range(len(self.words) - size + 1):
            here = self.words[at : at + size]
            if sorted(here) == sorted(wanted) or all(map(self._is_form_of, here, wanted)):
                yield self._tokens[at].start(), self._tokens[at + size - 1].end()

    def _is_form_of(self, word: str, name: str) -> bool:
        if word.endswith(name) and (word == name or _PREFIX.fullmatch(word.removesuffix(name))):
            return True
        if name.startswith(_ARTICLE) and word == f"لل{name[2:]}":  # "to the" drops a letter
            return True
        if "\u0900" <= name < "\u0e00":  # India's scripts, which add endings and change no letter
            return len(name) > 3 and word.startswith(name) and len(word) <= len(name) + 6
        stem = name[: max(3 if name.endswith(_VOWELS) else 4, len(name) - 2)]
        if len(name) < 4 or not word.startswith(stem) or len(word) > len(name) + 4:
            return False
        return "\u0370" <= name < "\u0500" or own_language(self.text.locale) in _DECLINED


def _path_end(text: str, start: int, end: int) -> int:
    """Where a path ends. Where a space may be inside one of its names, it is taken to be."""
    end = rest.end() if (rest := _PATH_REST.match(text, end)) else end
    while "://" not in text[start : start + 8] and (more := _AFTER_SPACE.match(text, end)):
        name = re.split(r"[/\\ ]", text[max(start, end - 80) : end].removesuffix("\\"))[-1]
        if not name or "." in name[1:] or (more["capital"] and not name[0].isupper()):
            break
        end = more.end()
    return end


def _in_locale_of(passage: Passage, text: str) -> Passage:
    return Passage(text, passage.text.locale)


def is_prose(text: str) -> bool:
    """Whether a text could rightly be worded in many ways, as a name or a code could not."""
    return len(text.split()) >= _PROSE_WORDS
