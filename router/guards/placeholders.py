"""Text that stands where a value should be, and says nothing.

Most of it shows by its form, and CLDR has every language's "unknown". For the rest, the usual
wordings in widely written languages are listed. The `evidence` guard needs no such list.
"""

import re

from ...schemas.text.mentions import Text
from ...schemas.text.mentions.names import unknown_in
from ...schemas.text.word_lists import WORDS
from .passage import Passage

_LONGEST = 6


def _any_of(wordings: str) -> re.Pattern[str]:
    """Each is the start of a word, and `~` allows for an ending and a word between."""
    folded = (
        Text.of(wordings).folded.replace("\n", "|").strip("|").replace("~", "[^ ]* (?:[^ ]+ )?")
    )
    return re.compile(f"(?<![a-z])(?:{folded})")


_NOT_KNOWN, _UNCHANGED = _any_of(WORDS["not_known"]), _any_of(WORDS["unchanged"])
_NO_VALUE = re.compile(r"n\W?/\W?[ad]|n\.[ad]\.?|n\.v\.t\.?|k\. ?a\.?|tb[adc]|null|nan|[-…—]|\?+")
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
    """Whether it is the kind of text that a model writes for `key` when it has no value."""
    folded = text.text.folded.strip()
    if text.length > _LONGEST or len(folded) > 200:
        return False
    empty = not any(char.isalnum() or char > "\u2600" for char in folded) and len(folded) != 1
    by_form = _BY_FORM.fullmatch(folded) or _WRAPPED.fullmatch(folded)
    by_key = re.fullmatch(rf"(?:no|default|your|some)?{re.escape(key.letters)}", text.letters)
    return bool(empty or by_form or by_key or says_nothing(text))


def says_nothing(text: Passage) -> bool:
    """Whether it only says that the value is not known."""
    folded = text.text.folded.strip()
    if text.length > _LONGEST:
        return False
    stems = filter(None, map(unknown_in, text.languages))
    unknown = any(f" {stem}" in f" {folded}" for stem in stems)
    return unknown or bool(_NO_VALUE.fullmatch(folded) or _NOT_KNOWN.search(folded))


def is_elision(new: Passage, old: str) -> bool:
    """Whether a text only points at what `old` said."""
    folded = new.text.folded.strip()
    if _ELLIPSIS.search(folded) and not _ELLIPSIS.search(old):
        return True
    wrapped = _WRAPPED.fullmatch(folded) and not _WRAPPED.fullmatch(old.strip())
    return new.length <= _LONGEST and bool(wrapped or _UNCHANGED.search(folded))
