"""The `confidence` guard: how likely the model itself found each value that it wrote."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import accumulate

from .words import is_prose

_SCALAR = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|-?[0-9][0-9.eE+-]*|true|false|null|[\[\]{}]')


def confidences(tokens: Sequence[tuple[str, float]], names: Collection[str]) -> dict[str, float]:
    """For each named value, the probability of the tokens of its least likely part.

    Keys and layout do not count, nor does prose, where every wording is unlikely.
    """
    ends = list(accumulate(len(token) for token, _ in tokens))
    found = dict.fromkeys(names, 1.0)
    depth, owners = 0, list(names)
    for match in _SCALAR.finditer("".join(token for token, _ in tokens)):
        if match[0] in ("{", "[", "}", "]"):
            depth += 1 if match[0] in "{[" else -1
        elif match[2]:
            if depth == 1:  # a key written with escapes is not matched, so it counts against all
                owners = [match[1][1:-1]] if match[1][1:-1] in found else list(names)
        elif depth > 0 and not is_prose(match[0]):
            total = sum(
                logprob
                for (token, logprob), end in zip(tokens, ends, strict=True)
                if end > match.start() and end - len(token) < match.end()
            )
            for name in owners:
                found[name] = min(found[name], math.exp(min(total, 0.0)))
    return found
