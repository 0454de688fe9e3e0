"""The `confidence` guard: how likely the model itself found each value that it wrote."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from ...schemas.json.pointer import leaves
from ...schemas.json.values import Json, dumps
from .words import is_prose

Spans = Iterator[tuple[str, tuple[int, int]]]

_SCALAR = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|-?[0-9][0-9.eE+-]*|true|false|null|[\[\]{}]')


def confidences(
    tokens: Sequence[tuple[str, float]], values: Mapping[str, Json]
) -> dict[str, float]:
    """For each named value, the probability of the tokens of its least likely part.

    Keys and layout do not count, nor does prose, where every wording is unlikely.
    """
    text = "".join(token for token, _ in tokens)
    ends = list(accumulate(len(token) for token, _ in tokens))
    found = dict.fromkeys(values, 1.0)
    for name, (start, stop) in [*_in_json(text, values)] or _in_words(text, values):
        total = sum(
            logprob
            for (token, logprob), end in zip(tokens, ends, strict=True)
            if end > start and end - len(token) < stop
        )
        found[name] = min(found[name], math.exp(min(total, 0.0)))
    return found


def _in_json(text: str, names: Collection[str]) -> Spans:
    depth, owners = 0, list(names)
    for match in _SCALAR.finditer(text):
        if match[0] in ("{", "[", "}", "]"):
            depth += 1 if match[0] in "{[" else -1
        elif match[2]:
            if depth == 1:  # a key written with escapes is not matched, so it counts against all
                owners = [match[1][1:-1]] if match[1][1:-1] in names else list(names)
        elif depth > 0 and not is_prose(match[0]):
            yield from ((name, match.span()) for name in owners)


def _in_words(text: str, values: Mapping[str, Json]) -> Spans:
    """A patcher of the user's own may ask for the bare value."""
    for name, value in values.items():
        for _, leaf in leaves(value):
            spelled = leaf if isinstance(leaf, str) else dumps(leaf).decode()
            if not is_prose(leaf) and (match := re.search(re.escape(spelled), text, re.I)):
                yield name, match.span()
