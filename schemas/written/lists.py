"""Whether one text may be several items, as people join them in any widely written language."""

import re
import unicodedata
from functools import lru_cache

from .locales import load, own_data

# Not Czech, Slovak, Slovene or Filipino, whose "a", "in" and "at" are everyday English.
_LANGUAGES = (
    "en de fr es pt it nl sv da fi pl hr hu ro tr id vi ru uk el ar fa he hi bn ur ta th zh ja ko"
)
_ALSO_ENGLISH = {" of "}
_MARKS = re.compile(
    r"[,;|\t\n\v\f\r\x85\u2028\u2029\u060c\u061b\u104a\u1363\u1364\u2022\u3001]|\s[&+/\u00b7]\s"
    # Items that are numbered or have bullets, on one line.
    r"|\A\s*+(?:[-*]\s.*\s[-*]\s|\(?1[.)]\s.*\s\(?2[.)]\s)"
)


def may_be_several(text: str, locale: str | None) -> bool:
    """Whether the text has a mark or a word, such as "und", that stands between items."""
    text = unicodedata.normalize("NFKC", text).strip()
    if _MARKS.search(text):
        return True
    if text.isascii() and " " not in text:
        return False
    own = known.language if (known := load(locale)) else None
    return bool(_joining(own).search(text))


@lru_cache(maxsize=64)
def _joining(own: str | None) -> re.Pattern[str]:
    joints = {joint for language in _LANGUAGES.split() for joint in _joints(language)}
    joints = (joints - _ALSO_ENGLISH) | (_joints(own) if own else set())
    # A short word counts only in small letters, since "E" and "I" are also names.
    each = (f"(?{'i' * (len(joint.strip()) > 2)}:{re.escape(joint)})" for joint in sorted(joints))
    return re.compile(f"(?<=.)(?:{'|'.join(each)})(?=.)")


@lru_cache(maxsize=128)
def _joints(language: str) -> frozenset[str]:
    """What CLDR puts between two items for "and" and for "or", with its spaces."""
    styles = own_data(language).get("list_patterns", {})
    pairs = (styles.get(style, {}).get("2", "") for style in ("standard", "or"))
    found = (re.search(r"\{0\}(.*\S.*)\{1\}", pair) for pair in pairs)
    return frozenset(unicodedata.normalize("NFKC", each[1]) for each in found if each)
