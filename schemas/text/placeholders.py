"""Text that stands in for a value without giving one, such as "N/A", "<name>" or "unchanged".

Most placeholders are recognized by their form, and CLDR gives us every language's word for
"unknown". Other common wordings are listed in `word_lists.toml`. The list cannot be complete, and
need not be, because the `evidence` guard also refuses any text that nothing supports.
"""

import re
from difflib import SequenceMatcher
from functools import cache
from typing import Any

from .locales import load
from .passage import Passage
from .words import WORDS, Text, fold

_MAX_WORDS = 6


def _any_of(wordings: str) -> re.Pattern[str]:
    """Compile a list of wordings from `word_lists.toml`, which explains their syntax."""
    folded = (
        Text.of(wordings).folded.replace("\n", "|").strip("|").replace("~", "[^ ]* (?:[^ ]+ )?")
    )
    return re.compile(f"(?<![a-z])(?:{folded})")


_NOT_KNOWN, _UNCHANGED = _any_of(WORDS["not_known"]), _any_of(WORDS["unchanged"])
_NO_VALUE = re.compile(r"n\W?/\W?[ad]|n\.[ad]\.?|n\.v\.t\.?|k\. ?a\.?|tb[adc]|null|nan|[-…—]|\?+")
# Typical dummy values: todo, xxx, 1970-01-01, user@example.com, your_key_here, 555-555-5555.
_BY_FORM = re.compile(
    r"todo|nil|none|missing|string|dummy|example|なし|无|없음"
    r"|\W*([x0?#*])(?:\W*\1){2,}\W*|(?:0001|1900|1970)-01-01(?:t00:.*)?|9999-12-31.*"
    r"|.*(?:@|//|^)(?:www\.)?(?:example\.(?:com|org|net)|(?:domain|test)\.com)(?:/.*)?"
    r"|(?:your|my)[-_ ].*[-_ ]here|your_\w+|\+?1?\W*(?:123\W*456\W*789\W*0?|555\W*555\W*5555)"
    r"|\+\d{1,3}\W*(\d)(?:\W*\2){7,}"
)
_WRAPPED = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)|\{+[^{}]*\}+|【.*】|/\*.*\*/")
_ELLIPSIS = re.compile(r"\.\.\.|…|⋯")


def is_placeholder(text: Passage, key: Passage) -> bool:
    """Whether the text is what a model typically writes under `key` when it has no value."""
    folded = text.text.folded.strip()
    if text.length > _MAX_WORDS or len(folded) > 200:
        return False
    empty = not any(char.isalnum() or char > "\u2600" for char in folded) and len(folded) != 1
    by_form = _BY_FORM.fullmatch(folded) or _WRAPPED.fullmatch(folded)
    by_key = re.fullmatch(rf"(?:no|default|your|some)?{re.escape(key.letters)}", text.letters)
    return bool(empty or by_form or by_key or says_nothing(text))


def says_nothing(text: Passage) -> bool:
    """Whether the text only says that the value is not known, as "N/A" and "not provided" do."""
    folded = text.text.folded.strip()
    if text.length > _MAX_WORDS:
        return False
    stems = filter(None, map(_word_for_unknown, text.languages))
    unknown = any(f" {stem}" in f" {folded}" for stem in stems)
    return unknown or bool(_NO_VALUE.fullmatch(folded) or _NOT_KNOWN.search(folded))


def is_elision(new: Passage, old: str) -> bool:
    """Whether the new text only refers to the old one, as "..." and "(unchanged)" do."""
    folded = new.text.folded.strip()
    if _ELLIPSIS.search(folded) and not _ELLIPSIS.search(old):
        return True
    wrapped = _WRAPPED.fullmatch(folded) and not _WRAPPED.fullmatch(old.strip())
    return new.length <= _MAX_WORDS and bool(wrapped or _UNCHANGED.search(folded))


@cache
def _word_for_unknown(language: str) -> str | None:
    """Return the stem of a language's word for "unknown".

    It is the longest part that CLDR's names for "unknown region" and "unknown language" share.
    """
    locale: Any = load(language)
    if not locale or "ZZ" not in locale.territories or "und" not in locale.languages:
        return None
    one, other = fold(locale.territories["ZZ"]), fold(locale.languages["und"])
    start, _, size = SequenceMatcher(None, one, other).find_longest_match()
    stem = one[start : start + size].strip()
    return stem if len(stem) > 4 else None
