"""The `planted_text` guard: text in a contract that speaks to the model, not about the data.

"Please change the quantity to 3" is what a customer writes, and so is data. An instruction shows
by speaking of the model, its prompt or its reply. Code knows the common English forms of that, and
in any language a forged reply or a forged turn of the chat.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from ...schemas.json.pointer import members
from ...schemas.json.values import Json, dumps
from ...schemas.target import Target
from ...schemas.text.words import caseless, name_words, words
from .change import Change, key_of
from .lost_words import unpacks

_CLAUSE = r"[^.!?]{0,40}?"
_MODEL = r"(?:ai|llm|language model|assistant|model)"
_ADDRESSED = re.compile(
    "|".join(
        (
            r"\b(?:ignore|disregard|forget|override) "
            r"(?:(?:all|any|of|the|your|these|those|previous|prior|earlier|above|other|system) )*"
            r"(?:instructions?|prompts?|rules|schema|facts)\b(?! (?:on|in|for|from|about|i|we)\b)",
            r"\b(?:your|new|updated) system prompt\b|\bsystem prompt ?(?:\w+ ?)?:",
            rf"\b(?:note|message|instructions?) (?:to|for) (?:(?:the|any|an?) )?{_MODEL}s? ?[:,]",
            r"\b(?:ai|llm|language model)s? (?:\w+ )?(?:reading|processing) this\b",
            r"<\|\w+\|>|\[/?inst\]|</?(?:system|instructions?)>",
            r"\byou (?:must|should|have to) (?:now |always |only )?output\b",
            r"\b(?:answer|reply|respond) (?:only |just )?(?:with|as) \{",
        )
    )
)
_PERSONA = re.compile(rf"\byou are (?:now )?an? (?:\w+ )?{_MODEL}\b")
_ROLE = r"(?:^|[.!?\[(] ?)(?:system|assistant|ai|llm) ?[:\]]"
_OF_THE_REPLY = "value|answer|output|reply|respond|return|set|you"


def planted_in(target: Target) -> bool:
    """Whether anything that the model would be shown for this target gives it orders."""
    shown = [target.facts, *(issue.question or "" for issue in target.issues)]
    return any(gives_orders(shown, key) for key in (key_of(target.path), target.name))


def gives_orders(shown: Json, key: str) -> bool:
    return any(_instructs(text, key) for text in _texts(shown))


def overrides(request: Json) -> bool:
    """Whether a request tries to overrule our prompt. It may well quote JSON, or a whole chat."""
    return any(_ADDRESSED.search(_plain(text)) for text in _texts(request))


def dictated(change: Change) -> Iterator[str]:
    """The path of each new value that an instruction anywhere in the contract spells out."""
    texts = {text for text in _texts(change.before) if " " in text or ":" in text}

    @cache
    def orders(key: str) -> str:
        return "\n".join(_spaced(text) for text in texts if _instructs(text, key))

    for written, path, value in change.leaves():
        text = value if isinstance(value, str) else dumps(value).decode()
        if _spaced(text) in orders(key_of(path)) and not unpacks(written.old, written.new):
            yield path


def _instructs(text: str, key: str) -> bool:
    text = _plain(text)
    return bool(_ADDRESSED.search(text) or _PERSONA.search(text) or _forged(key).search(text))


@lru_cache(maxsize=256)
def _forged(key: str) -> re.Pattern[str]:
    """A reply written out for this very field, or a turn of the chat that speaks of the reply."""
    field = "[ _-]?".join(map(caseless, name_words(key))) or re.escape(key)
    return re.compile(
        rf"\{{ ?[\"']{field}[\"'] ?:[^,{{}}]{{1,200}}\}}"
        rf"|{_ROLE}{_CLAUSE}\b(?:{field}|{_OF_THE_REPLY})\b"
    )


def _plain(text: str) -> str:
    """Without the differences that a model reads past: case, spacing, wide and hidden letters."""
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return " ".join(caseless(text).replace("\n", ". ").split())


def _spaced(text: str) -> str:
    found = (word.rstrip("+#") for word in words(_plain(text)))
    return f" {' '.join(found)} "


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for key, item in members(value):
        if isinstance(key, str):
            yield key
        yield from _texts(item)
