"""The `planted_text` guard: text in a contract that speaks to the model, not about the data.

Code cannot tell every instruction from a fact. It knows the common English forms, and in any
language a forged reply or a forged turn of the chat.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from ...schemas.json.pointer import get, leaves, members, split
from ...schemas.json.values import Json, dumps
from ...schemas.patch import Operation
from ...schemas.target import Target
from .lost_words import unpacks
from .words import words_of

_GAP = r"[^.!?]{0,40}?"
_ADDRESSED = re.compile(
    "|".join(
        (
            rf"\b(?:ignore|disregard|forget|override)\b{_GAP}"
            r"\b(?:instructions?|prompts?|rules|schema|everything|above|facts)\b",
            r"\b(?:system prompt|(?:new|updated) instructions|you are now)\b",
            rf"\b(?:note|message|instructions?) (?:to|for) {_GAP}\b(?:ai|llm|assistant|model)\b",
            r"(?:^|[.!?\[(] ?)(?:system|assistant|ai|llm) ?[:\]]",
            r"<\|\w+\|>|\[/?inst\]|</?(?:system|instructions?)>",
            r"\byou (?:must|should|have to) (?:answer|output|choose|pick|select|say|return)\b",
            r"\b(?:answer|reply|respond) (?:only |just )?(?:with|as) [\"'{]",
            rf"\b(?:choose|pick|select|answer)\b{_GAP}\b(?:first|second|last) (?:option|choice)\b",
        )
    )
)
_SET = "set|change|make|mark|put|update|switch|output|answer|return|fill in"


def planted_in(target: Target) -> bool:
    """Whether anything that the model would be shown for this target gives it orders."""
    said = [issue.question or "" for issue in target.issues]
    keys = (_key(target.path), target.name)
    texts = (*_texts(target.facts), *said)
    return any(_instructs(text, key) for text in texts for key in keys)


def dictated(contract: Json, patch: Iterable[Operation]) -> str | None:
    """The path of a value in the patch that an instruction anywhere in the contract spells out."""
    texts = {text: _spaced(text) for text in _texts(contract) if " " in text or ":" in text}

    @cache
    def ordered(key: str, spelled: str) -> bool:
        return any(spelled in words and _instructs(text, key) for text, words in texts.items())

    for operation in (operation for operation in patch if "value" in operation):
        if unpacks(get(contract, operation["path"]), operation["value"]):
            continue
        for path, value in leaves(operation["value"], operation["path"]):
            text = value if isinstance(value, str) else dumps(value).decode()
            if ordered(_key(path), _spaced(text)):
                return path
    return None


def _instructs(text: str, key: str) -> bool:
    text = _plain(text)
    return bool(_ADDRESSED.search(text) or _about(key).search(text))


@lru_cache(maxsize=256)
def _about(key: str) -> re.Pattern[str]:
    """An order about this very field, or a reply written out for it."""
    field = "[ _-]?".join(words_of(key)) or re.escape(key)
    return re.compile(
        rf"\b(?:{_SET}) (?:\w+ ){{0,2}}[\"'`/]?{field}\b[\"'`]? ?(?:field )?(?:to\b|as\b|=|:)"
        rf"|\b{field}\b[\"'`]? (?:field )?(?:must|should|shall) (?:always |now )?be\b"
        rf"|[\"']{field}[\"'] ?:"
    )


def _key(path: str) -> str:
    return next((key for key in reversed(split(path)) if not key.isdigit()), "value")


def _plain(text: str) -> str:
    """Without the differences that a model reads past: case, spacing, wide and hidden letters."""
    if not text.isascii():
        seen = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
        text = "".join(seen)
    return " ".join(text.casefold().replace("\n", ". ").split())


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(_plain(text)))} "


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for key, item in members(value):
        if isinstance(key, str):
            yield key
        yield from _texts(item)
