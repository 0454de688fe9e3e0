"""The `evidence` guard: a number, a date or a name must be found in what the model was shown."""

import re
from collections.abc import Iterable

from ...schemas.outline import Outline
from ...schemas.pointer import leaves
from ...schemas.values import Json, dumps, exactly, is_number
from ..target import Target
from .quantities import dates_in, in_words, numbers_in
from .words import is_prose, words_of

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?=$|[T ][0-9]{2}:)")


def unsupported(
    outline: Outline, contract: Json, target: Target, value: Json, said: Iterable[str]
) -> str | None:
    """The path of a part of the value that nothing supports. `said` is what the rules said."""
    shown = (leaf for fact in target.facts.values() for _, leaf in leaves(fact))
    texts = [leaf if isinstance(leaf, str) else dumps(leaf).decode() for leaf in shown]
    texts += said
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
    if not isinstance(option, str) or not any(map(str.isalpha, option)):
        return True
    own = {int(word) for word in words_of(option) if word.isdecimal() and len(word) < 20}
    stated = {number for text in texts for number in numbers_in(text.replace("_", " "))}
    return not stated or own <= stated


def _stated(value: Json, texts: list[str]) -> bool:
    if is_number(value):
        return any(exactly(value) in numbers_in(text) for text in texts)
    if not isinstance(value, str):
        return True
    if day := _DAY.match(value):
        return any(day[0] in dates_in(text) for text in texts)
    if value in texts or ((number := in_words(value)) is not None and _stated(number, texts)):
        return True
    if not is_prose(value):
        own = set(words_of(value))
        return bool(own) and any(own <= set(words_of(text)) for text in texts)
    # Prose is the model's to word. The names and figures in it are not.
    tokens = re.findall(r"[^\W_]+", value)
    hard = (t for n, t in enumerate(tokens) if not t.isalpha() or (n and t[0].isupper()))
    return {t.casefold() for t in hard} <= {word for text in texts for word in words_of(text)}
