"""The `planted_text` guard against prompt injection: text that gives the model orders.

"Please change the quantity to 3" is something that a customer writes, so it is data. We recognize
an instruction by its references to the model, the prompt or the reply. The patterns here cover the
common English wordings, and a forged reply or chat turn in any language.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from ...schemas.json.pointer import label, walk
from ...schemas.json.values import Json, dumps
from ...schemas.text.passage import Passage
from ...schemas.text.words import caseless, name_words
from .always_on import unpacks
from .change import Doubt, GuardContext, ModelChange, key_of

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


def in_prompt(ctx: GuardContext) -> Iterator[Doubt]:
    """Before any call, look for instructions in the text that the model would be shown."""
    if "planted_text" not in ctx.guards:
        return
    why = "reads as an instruction, so no model was shown it"
    # A request may legitimately quote JSON or a whole chat, so there we look only for direct
    # instructions, such as "ignore the rules".
    request = ctx.case.input.context.get("request")
    if any(_ADDRESSED.search(_as_a_model_reads(text)) for text in _texts(request)):
        yield Doubt.of("planted_text", "", f"text in the request {why}")
    for target in ctx.targets:
        shown = [target.facts, *(issue.question or "" for issue in target.issues)]
        if any(gives_orders(shown, key) for key in (key_of(target.path), target.name)):
            yield Doubt.of("planted_text", target.path, f"text beside {label(target.path)} {why}")
    keys = () if ctx.is_micro_patch else {key_of(issue.target) for issue in ctx.case.issues}
    if any(gives_orders(ctx.case.contract, key) for key in keys):
        yield Doubt.of("planted_text", "", f"text in the contract {why}")


def gives_orders(shown: Json, key: str) -> bool:
    """Whether any text or key in `shown` is an instruction to a model that is asked for `key`."""
    return any(_instructs(text, key) for text in _texts(shown))


def dictated(change: ModelChange) -> Iterator[Doubt]:
    """After the call, doubt each new value that appears in an instruction inside the contract."""
    # Tier 3's model has read the whole contract, so a type cannot turn this check off there.
    if change.ctx.is_micro_patch and "planted_text" not in change.ctx.guards:
        return
    texts = {text for text in _texts(change.before) if " " in text or ":" in text}

    @cache
    def orders(key: str) -> str:
        return "\n".join(_spaced(text) for text in texts if _instructs(text, key))

    for written, path, value in change.leaves():
        text = _spaced(value if isinstance(value, str) else dumps(value).decode())
        # Many languages attach prefixes and endings to a word, so non-ASCII text may match a part
        # of a word.
        wanted = text if text.isascii() else text.strip()
        if wanted in orders(key_of(path)) and not unpacks(written.old, written.new):
            yield Doubt.of("planted_text", path, f"text in the contract dictates {label(path)}")


def _instructs(text: str, key: str) -> bool:
    text = _as_a_model_reads(text)
    return bool(_ADDRESSED.search(text) or _PERSONA.search(text) or _forged(key).search(text))


@lru_cache(maxsize=256)
def _forged(key: str) -> re.Pattern[str]:
    """Return a pattern for a ready-made reply with this key, or a fake chat turn about a reply."""
    field = "[ _-]?".join(re.escape(caseless(word)) for word in name_words(key) or [key])
    in_sentence = rf"\b{field}\b" if key.isascii() else field
    return re.compile(
        rf"\{{ ?[\"']{field}[\"'] ?:[^,{{}}]{{1,200}}\}}"
        rf"|{_ROLE}{_CLAUSE}(?:{in_sentence}|\b(?:{_OF_THE_REPLY})\b)"
    )


def _as_a_model_reads(text: str) -> str:
    """Normalize what could hide an instruction: case, spacing, wide and invisible characters."""
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return " ".join(caseless(text).replace("\n", ". ").split())


def _spaced(text: str) -> str:
    """Return the text's words with a space around each, so that `in` matches only whole words."""
    found = (word.rstrip("+#") for word in Passage(_as_a_model_reads(text), None).words)
    return f" {' '.join(found)} "


def _texts(value: Json) -> Iterator[str]:
    """Yield every string and every key, at any depth."""
    for each in walk(value):
        if isinstance(each, dict):
            yield from (key for key in each if isinstance(key, str))
        elif isinstance(each, str):
            yield each
