"""Which passages are documents, and which are brackets in a sentence.

The schema's part is small on purpose: it says whether the root may be an array or an object at
all. Two documents are never told apart by which of them fits.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from ....schemas.json.values import Json, dumps, is_number, parse_checked
from .document import Reading
from .fault import Fault, place
from .omissions import is_understood, says_omitted
from .reply import Passage, Reply

# How far a line is searched for the words around a bracket. A bound keeps the pass linear.
_NEAR = 160
_LEAD_IN = re.compile(r"(?:\A|>|```\w*)[\s`*]*\Z")
_LINE_END = re.compile(r"[ \t`*.;]*+(?:[\r\n<]|\Z)|[ \t]*+(?:```|//)")
_BULLET = re.compile(r"[ \t]*+(?:[-*+\u2022]|[0-9]++[.)])[ \t]")
_FIELD = re.compile(r"[^:]{1,40}+:[ \t*]++\S")
_CITATION = re.compile(r"\[[0-9]{1,3}\]")
_SHORT = re.compile(r"[{\[][^,\"\[]*+(?:,[^,\"\[]*+)?")
_DATA = re.compile(r"""\[[ \t]*+[-0-9"'\[]|\[[^,]*+,|\{[^=]*+=""")
_STAND_IN = re.compile(
    r"[,\u2026]|\.\.\.|\b(?:omit|truncat|continu|remaining|more\b)", re.IGNORECASE
)


def choose(text: str, reply: Reply, roots: frozenset[str]) -> tuple[Reading, list[Passage]]:
    """The reply's one document, and each passage that gives it."""
    seen = [_Seen(text, passage) for passage in reply.passages]
    values = [(one, one.passage.reading) for one in seen if one.passage.reading]
    documents = [pair for pair in values if pair[0].is_document] or [
        pair for pair in values if pair[0].could_be_document
    ]
    if not documents:
        fault = next((one.passage.fault for one in seen if one.is_broken_data), None)
        raise fault or Fault("no_document", "no JSON document stands apart in the text", 0)
    chosen, reading = documents[0]
    copies = []
    for one in seen:
        if one.passage.reading and one.passage.reading.surplus and one is not chosen:
            (_, closer), at = next(iter(one.passage.reading.surplus.items()))
            raise Fault("fragment", f"nothing opens the {closer}", at)
        if one is chosen or one.repeats(chosen):
            copies.append(one.passage)
        elif _is_rival(one, chosen, roots):
            first, second = sorted((chosen.passage.start, one.passage.start))
            cause = f"one document starts at {place(text, first)} and a different one"
            raise one.passage.fault or Fault("several_documents", cause, second)
    return reading, copies


class _Seen:
    """A passage in its line."""

    def __init__(self, text: str, passage: Passage) -> None:
        self.passage = passage
        self.json = passage.reading.json if passage.reading else ""
        self.written = text[passage.start : passage.end]
        self.kind = {"{": "object", "[": "array"}.get(self.written[0], "scalar")
        self.near = text[max(passage.start - _NEAR, 0) : passage.start]
        self.after = text[passage.end : passage.end + _NEAR]
        before = self.near.rpartition("\n")[2]
        starts_line = _LEAD_IN.search(before) is not None
        self.ends_line = _LINE_END.match(text, passage.end) is not None
        self.alone = starts_line and self.ends_line
        self.announced = before.rstrip(" \t`*").endswith(":")
        self.starts_sentence = starts_line or before.rstrip().endswith((".", "!", "?"))
        # As in `rows[0]`, `x_{i}` and `\frac{a}{b}`.
        self.attached = not starts_line and (before[-1].isalnum() or before[-1] in "_^)]}")

    @cached_property
    def value(self) -> Json:
        return parse_checked(self.json)

    @cached_property
    def canonical(self) -> bytes:
        return dumps(self.value)

    @cached_property
    def quotable(self) -> frozenset[bytes]:
        """The members that prose about this document might repeat."""
        return frozenset(map(dumps, _flat_members(self.value)))

    @cached_property
    def item_types(self) -> frozenset[type]:
        items = self.value if self.kind == "array" else ()
        return frozenset(float if is_number(item) else type(item) for item in items)

    @cached_property
    def is_document(self) -> bool:
        """Prose does not write a key by chance, nor give a bracket lines of its own."""
        if not self.json:
            return False
        return self.alone or "\n" in self.written or self.kind == "scalar" or self._has_key()

    def _has_key(self) -> bool:
        return '"' in self.json if self.kind == "object" else _holds_object(self.value)

    def repeats(self, other: "_Seen") -> bool:
        """A copy without its closing brackets may have been about to differ."""
        whole = self.passage.reading is not None and self.passage.reading.unclosed is None
        return whole and self.is_document and self.canonical == other.canonical

    @property
    def could_be_document(self) -> bool:
        """A list within a line is the answer only if it is presented as one."""
        if self.attached or self.is_field:
            return False
        if _SHORT.fullmatch(self.json):  # a citation, an interval, a check box
            return self.announced
        return self.announced or self.starts_sentence or self.ends_line

    @property
    def is_field(self) -> bool:
        """One of several labelled values, as in YAML or a bulleted list."""
        *above, line = self.near.split("\n")
        beside = above[-1:] + self.after.split("\n")[1:2]
        return self.announced and bool(_BULLET.match(line) or any(map(_FIELD.match, beside)))

    @property
    def is_broken_data(self) -> bool:
        """Unreadable, but with the marks of data: unlike `{name}` or `[see above]`."""
        if self.json or self.attached:
            return False
        if _DATA.match(self.written):
            return True
        return self.alone and bool(_STAND_IN.search(self.written) or self._says_omitted())

    def _says_omitted(self) -> bool:
        return not is_understood(self.written) and says_omitted(self.written)


def _is_rival(other: _Seen, chosen: _Seen, roots: frozenset[str]) -> bool:
    if other.is_document:
        return True
    if not (other.json or other.is_broken_data):
        return False
    if other.json and (other.canonical == chosen.canonical or other.canonical in chosen.quotable):
        return False
    if not chosen.is_document and other.could_be_document:
        return True
    if _CITATION.fullmatch(other.written):
        could_replace = chosen.kind == "array" and chosen.item_types <= {float}
        return could_replace and not other.attached
    if other.alone or (other.announced and other.ends_line):
        return True
    if other.kind not in roots or (other.attached and other.written[1] in "'\""):
        return False
    # Beside a list of records on its own lines, a plain list in a sentence is about its values.
    records = chosen.alone and chosen.item_types == {dict}
    return not (records and other.kind == "array" and other.json != "[]")


def _holds_object(value: Json) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_object, value)))


def _flat_members(document: Json) -> Iterator[Json]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            for member in value.values():
                if member == {} or (isinstance(member, list) and not _holds_object(member)):
                    yield member
                else:
                    pending.append(member)
