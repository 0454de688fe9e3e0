"""Whether all the text around a document is harmless, so that it may be dropped.

Prose can take a document back in endless ways, in any language: "Do NOT send", "for example",
"no wait". So nothing here looks for bad signs. The text is cut into marks and whole sentences,
and each one must be listed in `phrases`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ....schemas.json.pointer import child, get
from ....schemas.json.values import parse_trusted
from ....schemas.json_schema.schema_index import Outline
from . import phrases
from .fault import Fault
from .reply import Reply

EXTRA_TEXT = "extra_text"
"""The issue's code where a reply has one whole document, and only its prose is in the way."""

_MAX_PIECES = 40  # marks and sentences in one stretch of text
_BLANK = re.compile(r"\s*+")
_ENDINGS = ".!?:\u3002\uff01\uff1f\uff1a"
# A sentence ends at its punctuation, with its line, or where a mark may start.
_SENTENCE = re.compile(rf"((?:[^{_ENDINGS}\n`<\[]|`[\w.-]{{1,80}}+`){{1,200}}+)([{_ENDINGS}]?)\**+")
_PLAIN = str.maketrans("\u2019\u3002\uff01\uff1f\uff1a\uff0c", "'.!?:,", "*\u00a1")
_FULL_STOP = re.compile(r"[.;\u3002]?")
_NAME_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![^\W_A-Z])")
_FUNCTION_KEYS = ("function", "function_name", "name", "tool", "tool_name")
_MAX_CALLS = 20  # how many of a list's calls lend their names


class _Side(NamedTuple):
    """What may stand on one side of the document."""

    marks: re.Pattern[str]
    sentences: re.Pattern[str]


def check_prose(reply: Reply, outline: Outline, name: str) -> None:
    """Refuse a reply that has any text but the listed phrases. `name` is the contract type's."""
    text, last = reply.text, reply.copies[-1]
    if "yaml" in last.notes:  # the phrases say "JSON", which is as long, so offsets still hold
        text = re.sub("(?i)yaml", "json", text)
    if reply.reasoning and reply.reasoning[-1][0] >= last.end:
        raise Fault(EXTRA_TEXT, "reasoning follows the document", reply.reasoning[-1][0])

    @cache
    def names() -> list[str]:
        own = [name, *outline.root.titles, *_functions_called(last.json, outline)]
        return [each for each in dict.fromkeys(own) if name_words(each)]

    for start, end in reply.gaps():
        if start == last.end:
            at = _first_unknown(text, _past(_FULL_STOP, text, start, end), end, _after(), names)
        else:
            at = _first_unknown(text, start, end, _before(), names)
        if at < end:
            raise Fault(EXTRA_TEXT, "there is text beside the document", at)


def without_marks(text: str) -> str:
    return _after().marks.sub(" ", _before().marks.sub(" ", text))


def name_words(name: str) -> list[str]:
    """The words of a name such as `dueDate` or `due_date`, in lower case."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def _first_unknown(
    text: str, at: int, end: int, side: _Side, names: Callable[[], list[str]]
) -> int:
    """The offset of the first piece that is not listed, or `end` if all are."""
    for _ in range(_MAX_PIECES):
        at = _past(_BLANK, text, at, end)
        if mark := side.marks.match(text, at, end):
            at = mark.end()
        elif (sentence := _SENTENCE.match(text, at, end)) and _is_listed(sentence, side, names):
            at = sentence.end()
        else:
            break
    return at


def _is_listed(found: re.Match[str], side: _Side, names: Callable[[], list[str]]) -> bool:
    sentence = " ".join(found[1].translate(_PLAIN).lower().split()) + found[2].translate(_PLAIN)
    if phrases.OWN_NAME in sentence or phrases.OWN_PURPOSE in sentence:
        return False
    if side.sentences.fullmatch(sentence):
        return True
    return any(map(side.sentences.fullmatch, _with_placeholders(sentence, names())))


def _with_placeholders(sentence: str, names: list[str]) -> Iterator[str]:
    """The sentence with a placeholder for one of the names, or for a purpose in their words."""
    words = list(map(name_words, names))
    for each in words:
        yield re.sub(rf"`?\b{'[ ._-]?'.join(each)}\b`?", phrases.OWN_NAME, sentence, count=1)
    if own := "|".join(f"{word}s?" for each in words for word in each):
        purpose = (
            rf"\bto (?:{phrases.PURPOSE_VERBS}|{own})(?: (?:{phrases.PURPOSE_JOINERS}|{own})\b)+"
        )
        yield re.sub(purpose, phrases.OWN_PURPOSE, sentence, count=1)


def _functions_called(json: str, outline: Outline) -> Iterator[str]:
    """The function names in a call, or in a list of calls, that the schema itself lists."""
    document = parse_trusted(json)
    count = min(len(document), _MAX_CALLS) if isinstance(document, list) else 0
    for call in ("", *(child("", index) for index in range(count))):
        for path in (child(call, key) for key in _FUNCTION_KEYS):
            value = get(document, path)
            if isinstance(value, str) and value in outline.choices(path, document):
                yield value


def _past(pattern: re.Pattern[str], text: str, at: int, end: int) -> int:
    found = pattern.match(text, at, end)
    return found.end() if found else at


@cache
def _before() -> _Side:
    return _side(phrases.OPENING_MARKS, phrases.ANNOUNCEMENTS)


@cache
def _after() -> _Side:
    return _side(phrases.CLOSING_MARKS, phrases.SIGN_OFFS)


def _side(marks: Iterable[str], sentences: Iterable[str]) -> _Side:
    return _Side(
        re.compile(_expand("|".join(marks)), re.IGNORECASE),
        re.compile(_expand("|".join(sentences))),
    )


def _expand(forms: str) -> str:
    """Replace each `{slot}` with the forms that may fill it."""

    def fill(slot: re.Match[str]) -> str:
        lines = phrases.SLOTS[slot[1]].strip().splitlines()
        return f"(?:{_expand('|'.join(line.strip() for line in lines))})"

    return re.sub(r"\{([a-z_]+)\}", fill, forms)
