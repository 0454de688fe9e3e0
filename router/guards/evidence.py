"""The `evidence` guard: a number, a date or a name must be found in what the model was shown."""

import re
from decimal import Decimal

from ...schemas.json.pointer import get, leaves
from ...schemas.json.values import Json, dumps, exactly, is_number
from ...schemas.shape.outline import Outline
from ...schemas.target import Target
from .quantities import dates_in, in_words, numbers_in, offsets_in, times_in
from .words import is_prose, words_of

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?=$|[T ][0-9]{2}:)")
_CLOCK = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9.]{2,})?(?:Z|[+-][0-9]{2}:[0-9]{2})?")
_OWN_NUMBER = re.compile(r"(?<![^\W_])[0-9]{1,19}(?:\.[0-9]{1,19})?")


def unsupported(outline: Outline, contract: Json, target: Target, value: Json) -> str | None:
    """The path of a part of the value that nothing supports.

    What an issue says is no evidence: it names the bound that a lazy answer would clamp to.
    """
    shown = (leaf for fact in target.facts.values() for _, leaf in leaves(fact))
    texts = [leaf if isinstance(leaf, str) else dumps(leaf).decode() for leaf in shown]
    rejected = get(contract, target.path)
    if is_number(value) and isinstance(rejected, str) and numbers_in(rejected):
        texts = [rejected]  # "a dozen" is not to be answered with the price beside it
    for path, leaf in leaves(value, target.path):
        if outline.choices(path, contract):
            supported = _fits_option(leaf, texts)
        else:
            supported = _stated(leaf, texts)
        if not supported:
            return path
    return None


def _fits_option(option: Json, texts: list[str]) -> bool:
    """An option may be a synonym, which code cannot judge. But 30 is no synonym for 90."""
    if is_number(option):
        own = {exactly(option)}
    else:
        own = set(map(Decimal, _OWN_NUMBER.findall(option if isinstance(option, str) else "")))
    stated = {number for text in texts for number in numbers_in(text.replace("_", " "))}
    return not stated or own <= stated


def _stated(value: Json, texts: list[str]) -> bool:
    if is_number(value):
        return any(exactly(value) in numbers_in(text) for text in texts)
    if not isinstance(value, str):
        return not isinstance(value, list | dict)  # an empty one claims that there are none
    if day := _DAY.match(value):
        return any(day[0] in dates_in(text) for text in texts) and _is_timed(value[10:], texts)
    if _CLOCK.fullmatch(value):
        return _is_timed(f"T{value}", texts)
    if value in texts or ((number := in_words(value)) is not None and _stated(number, texts)):
        return True
    if not is_prose(value):
        return any(_has_words(text, words_of(value)) for text in texts)
    # Prose is the model's to word. The names and figures in it are not.
    tokens = re.findall(r"[^\W_]+", value)
    hard = (t for n, t in enumerate(tokens) if not t.isalpha() or (n and t[0].isupper()))
    return {t.casefold() for t in hard} <= {word for text in texts for word in words_of(text)}


def _is_timed(clock: str, texts: list[str]) -> bool:
    """Whether the time of day after a date, and its offset from UTC, are stated too."""
    whole = "\n".join(texts)
    if clock and not times_in(clock) & times_in(whole):
        return False
    return offsets_in(clock) <= offsets_in(whole)


def _has_words(text: str, words: list[str]) -> bool:
    """A name's words may change places. The parts of a number or a code may not."""
    if all(map(str.isalpha, words)):
        return bool(words) and set(words) <= set(words_of(text))
    rest = iter(words_of(text))
    return all(word in rest for word in words)
