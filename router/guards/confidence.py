"""The `confidence` guard: how likely the model itself found each value that it wrote."""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from ...schemas.json.pointer import leaves
from ...schemas.json.values import Json, dumps
from ...schemas.text.passage import is_prose
from ...schemas.text.words import Span
from ..deterministic.framing.reasoning import CLOSE

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_OBJECT = re.compile(rf"\{{(?=\s*+(?:{_STRING}|\w++)\s*+:)")
# As loose as framing is, which reads single quotes, bare keys and comments.
_PART = re.compile(
    rf"//[^\n]*|/\*.*?\*/|(?P<scalar>{_STRING}|[\w.+-]++)(?P<key>\s*+:)?|[\[\]{{}}]", re.DOTALL
)
_LANDMARK = re.compile(rf"(?P<object>{_OBJECT.pattern})|{CLOSE}")
_CLOSING_MARKS = re.compile(r"(?<![\W_])[\W_]+\Z")
_DECODER = json.JSONDecoder(strict=False)


class _Scalar(NamedTuple):
    """A value in a reply. `owner` is the name that it stands under, if there is one."""

    owner: str | None
    spelling: str
    span: Span


def confidences(
    tokens: Sequence[tuple[str, float]], values: Mapping[str, Json], complete: Collection[str] = ()
) -> dict[str, float]:
    """For each named value, the probability of the tokens of its least likely part.

    Thinking, keys, layout and the words around the answer do not count. Nor does a value in prose,
    where every wording is unlikely. The token that closes a text says that the text ends there, but
    often holds layout too. So it does not count after a `complete` text, which could not go on.
    """
    text = "".join(token for token, _ in tokens)
    ends = list(accumulate(len(token) for token, _ in tokens))
    closed = {text.lower() for text in complete}

    def chance(span: Span) -> float:
        # A token with no text holds the first bytes of the character that follows it.
        near = range(bisect_left(ends, span[0]), min(bisect_left(ends, span[1]) + 1, len(ends)))
        if near and text[span[0]] in "\"'" and _read(text[slice(*span)]).lower() in closed:
            closing = text[ends[near[-1]] - len(tokens[near[-1]][0]) : span[1]]
            near = near if any(map(str.isalnum, closing)) else near[:-1]
        total = sum(tokens[n][1] for n in near if ends[n] + (not tokens[n][0]) > span[0])
        return math.exp(min(total, 0.0))

    start = _after_thinking(text)
    scalars = list(_scalars(text, start, values))
    found = {}
    for name, value in values.items():
        spellings = {_spelling(leaf) for _, leaf in leaves(value)}
        spans = _in_json(scalars, name, spellings) if scalars else _in_words(text, start, spellings)
        found[name] = min(map(chance, spans), default=1.0)
    return found


def is_complete(text: str, options: Sequence[Json]) -> bool:
    """Whether the text is an option, and its last letter or digit leaves no other one open."""
    stem = _CLOSING_MARKS.sub("", text).lower()
    return [o for o in options if isinstance(o, str) and o.lower().startswith(stem)] == [text]


def _after_thinking(text: str) -> int:
    """Where the last reasoning block ends. A tag inside a JSON string ends none."""
    start = at = 0
    while mark := _LANDMARK.search(text, at):
        at = mark.end()
        if mark["object"]:
            with suppress(ValueError, RecursionError):
                at = _DECODER.raw_decode(text, mark.start())[1]
        elif text[at:].strip():
            start = at
    return start


def _scalars(text: str, start: int, names: Collection[str]) -> Iterator[_Scalar]:
    """Each object is read from its own brace, so that no stray quote before it can hide it."""
    seen: set[int] = set()
    for opening in _OBJECT.finditer(text, start):
        if opening.start() in seen:
            continue
        owners: list[str | None] = [None]
        for part in _PART.finditer(text, opening.start()):
            if part[0] in ("{", "["):
                seen.add(part.start())
                owners.append(owners[-1])
            elif part[0] in ("}", "]"):
                owners.pop()
                if len(owners) == 1:
                    break
            elif part["key"]:
                key = _read(part["scalar"])
                owners[-1] = owners[-2] or (key if key in names else None)
            elif part["scalar"]:
                yield _Scalar(owners[-1], _spelling(_read(part[0])), part.span())


def _in_json(scalars: Sequence[_Scalar], name: str, spellings: set[str]) -> list[Span]:
    """A patcher may have keys of its own, and may ask for a label that stands for the value."""
    pool = [s for s in scalars if s.owner == name] or [s for s in scalars if s.owner is None]
    if spellings <= {s.spelling for s in pool}:
        pool = [s for s in pool if s.spelling in spellings]
    return [s.span for s in pool if not is_prose(s.spelling)]


def _in_words(text: str, start: int, spellings: set[str]) -> list[Span]:
    """A patcher may also ask for the bare value, or for a bare label."""
    spans: list[Span] = []
    for spelling in spellings:
        whole = re.compile(rf"(?<![a-z0-9]){re.escape(spelling)}(?![a-z0-9])", re.IGNORECASE)
        said = [match.span() for match in whole.finditer(text, start)]
        if said and not is_prose(spelling):
            spans += said
        elif not said and (answer := text[start:].strip()) and not is_prose(answer):
            first = text.index(answer, start)
            spans.append((first, first + len(answer)))
    return spans


def _read(written: str) -> str:
    with suppress(ValueError):
        return str(_DECODER.decode(written)) if written[0] == '"' else written.strip("'")
    return written


def _spelling(leaf: Json) -> str:
    return (leaf if isinstance(leaf, str) else dumps(leaf).decode()).lower()
