"""The user's request as text, and the passages of a long one that bear on a question.

No language is assumed: a passage matters if it shares rare words, or rare pairs of characters in a
script without spaces, with what is asked.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from ....schemas.json.pointer import leaves, split
from ....schemas.json.values import Json, dumps
from ..size import size_of

_GAP = " ... "
_LONGEST = 220  # bytes in a passage
_STEM = 5
_SENTENCE = re.compile(r"(?<=[.!?;؟।])\s+|(?<=[。\uff01\uff1f\uff1b\n])")
_CLAUSE = re.compile(r"(?<=[,:،]\s)|(?<=[、\uff0c])")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|\d+|[^\W\d_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FIGURE = "0"
"""Stands for any figure, as a clue and in a passage."""


def as_text(request: Json) -> str:
    """A request can also be a list of messages or a form, whose values then keep their keys."""
    if request is None or isinstance(request, str):
        return (request or "").strip()
    lines = []
    for path, leaf in leaves(request):
        key = next((f"{k}: " for k in reversed(split(path)) if not k.isdigit()), "")
        if leaf not in (None, "", [], {}):
            lines.append(key + (leaf if isinstance(leaf, str) else dumps(leaf).decode()))
    return "\n".join(lines)


def sent_size(text: str) -> int:
    """A text is quoted in the prompt, and the prompt in the call."""
    return size_of(dumps(text).decode())


def passages(text: str) -> list[str]:
    return [part for each in _SENTENCE.split(text) for part in _short(each.strip()) if part]


def excerpt(text: str, clues: Iterable[tuple[str, float]], room: int, *, figures: bool) -> str:
    """As much of the text as fits, in its own order. Each clue has a weight.

    `figures` says that the answer is a number or a date, so that passages with one come first.
    """
    if sent_size(text) <= room:
        return text
    parts = list(dict.fromkeys(passages(text)))
    wanted = {_FIGURE: 2.0} if figures else {}
    for clue, weight in clues:
        wanted |= {t: max(weight, wanted.get(t, 0)) for t in _terms(clue) if t != _FIGURE}
    shared = [wanted.keys() & _terms(part) for part in parts]
    spread = Counter(term for terms in shared for term in terms)
    own = [sum(wanted[term] / spread[term] ** 0.5 for term in sorted(terms)) for terms in shared]

    def worth(n: int) -> tuple[float, int]:
        # An answer or a correction often follows the passage that names the subject. With nothing
        # to go by, a request says what it wants at its start or its end.
        beside = max(own[max(n - 1, 0) : n + 2]) / 3
        return -(own[n] + beside), min(n, len(parts) - 1 - n)

    kept, room = [], room - sent_size(_GAP)
    for n in sorted(range(len(parts)), key=worth):
        if (room := room - sent_size(parts[n]) + sent_size("") - len(_GAP)) < 0:
            break
        kept.append(n)
    shown, last = "", -1
    for n in sorted(kept):
        shown, last = shown + (" " if n == last + 1 else _GAP) + parts[n], n
    return (shown + (_GAP if kept and last < len(parts) - 1 else "")).strip()


def _short(sentence: str) -> Iterator[str]:
    """A long sentence ends at a comma, or else at a space, but never inside a number."""
    if len(sentence.encode()) <= _LONGEST:
        yield sentence
        return
    part = ""
    for piece in (piece for clause in _CLAUSE.split(sentence) for piece in _pieces(clause)):
        if len((part + piece).encode()) > _LONGEST:
            yield part.strip()
            part = ""
        part += piece
    yield part.strip()


def _pieces(clause: str) -> list[str]:
    if len(clause.encode()) <= _LONGEST:
        return [clause]
    return re.findall(r"(?:\d(?:[\s.,:/'-]?\d){0,20}|\S){1,20}\s*", clause)


def _terms(text: str) -> Iterator[str]:
    for run in _RUN.finditer(unicodedata.normalize("NFKC", _HUMP.sub(" ", text)).casefold()):
        if run["unspaced"]:
            yield from (run[0][at : at + 2] for at in range(max(len(run[0]) - 1, 1)))
        elif run[0].isdigit():
            yield from (_FIGURE, f"#{run[0]}")
        elif len(run[0]) > 2:
            yield run[0][:_STEM].removesuffix("s")
