"""Reads one value, token by token and without recursion, and writes it as strict JSON."""

import re
from dataclasses import dataclass, field
from enum import Enum

from ....schemas.json import pointer
from ....schemas.json.values import parse_trusted, show
from ....schemas.limits import MAX_DEPTH
from .comments import COMMENT_START, is_understood, omission, read_comment
from .fault import Fault, excerpt
from .strings import read_string

_TOKEN = re.compile(
    rf"""[ \t\r\n]*+(?:
      (?P<string>"[^"\\\x00-\x1f]*+")
    | (?P<comma>,) | (?P<colon>:) | (?P<open>[{{\[]) | (?P<close>[}}\]])
    | (?P<number>-?(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+(?![\w.]))
    | (?P<word>(?:[^\W\d]|\$)[\w$.-]*+|-Infinity|-inf\b)
    | (?P<quote>["'])
    | (?P<comment>{COMMENT_START})
    | (?P<end>\Z|```|~~~)
    | (?P<other>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_LAST_WORD = re.compile(r"[\w$.+/-]*+\s*+\Z")
MAX_DIGITS = 4300  # before the point: the strict parser's own limit
_MAX_SURPLUS = 1000
_DIGIT = re.compile(r"\d")
_WORDS, _COUNTS = 1, 2  # what the comments in a container hold
_PYTHON = {"True": "true", "False": "false", "None": "null"}
_NON_FINITE = frozenset({"nan", "inf", "-inf", "infinity", "-infinity"})


class _Want(Enum):
    VALUE = "a value"
    ITEM = "a value or ]"
    KEY = "a key or }"
    COLON = "a colon"
    COMMA = "a comma or a closing bracket"


_VALUE, _ITEM, _KEY, _COLON, _COMMA = _Want


@dataclass(slots=True)
class Reading:
    """A value as strict JSON, and where it stood.

    `unclosed` points at the innermost container whose bracket the text lacks and `json` supplies.
    `surplus` has the offset of each closing bracket too many, by the value before it and its kind.
    """

    json: str
    start: int
    end: int
    notes: set[str] = field(default_factory=set)
    unclosed: str | None = None
    surplus: dict[tuple[str, str], int] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Container:
    """`values` maps each finished key to its value's place in the output."""

    closer: str
    count: int = 0
    annotated: int = 0
    key: str = ""
    key_at: int = 0
    member_from: int = 0
    value_from: int = 0
    values: dict[str, slice] = field(default_factory=dict)


def read_value(text: str, start: int) -> Reading:
    """Read the value at `start`, and nothing after it."""
    return _Reader(text).read(start)


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.out: list[str] = []
        self.notes: set[str] = set()
        self.stack: list[_Container] = []
        self.surplus: dict[tuple[str, str], int] = {}
        self.comments: list[str] = []

    def read(self, start: int) -> Reading:
        text, stack = self.text, self.stack
        want, end, last = _VALUE, start, ""
        stand_in = None  # where a comment is that would take a member's place if none followed
        while token := _TOKEN.match(text, end):
            kind = token.lastgroup or ""
            previous_end = end
            at, end = token.span(kind)
            if kind == "comma" and want is _COMMA:
                want = _KEY if stack[-1].closer == "}" else _ITEM
            elif kind == "colon" and want is _COLON:
                want = _VALUE
            elif kind == "comment" and stack:
                same_line = "\n" not in text[previous_end:at]
                after = text[previous_end - 1] if same_line and want is _COMMA else ""
                end = read_comment(text, at, after, in_object=stack[-1].closer == "}")
                self.notes.add("comment")
                self.comments.append(text[at:end])
                in_slot = want is not _COMMA and (not stack[-1].count or text[at + 1] == "*")
                if (self._may_stand_in(at, end) or in_slot or not same_line) and stand_in is None:
                    stand_in = at
            elif kind == last == "close" and self._is_surplus(previous_end, at):
                top = stack[-1]
                name = top.key if top.closer == "}" else top.count - 1
                self.surplus[pointer.child(self._pointer(len(stack) - 1), name), text[at]] = at
            elif kind == "end" and stack:
                return self._unclosed(start, previous_end, at, last if want is _COMMA else "")
            elif want is _KEY and kind in ("string", "quote", "word"):
                end = self._key(kind, at, end)
                want, stand_in = _COLON, None
            elif kind == "open" and (want is _VALUE or want is _ITEM):
                want, stand_in = self._open(at, want), None
            else:
                if kind == "close" and want is not _VALUE and want is not _COLON:
                    if stand_in is not None:
                        raise omission(text, stand_in, at)
                    self._close(at, want)
                elif want is _VALUE or want is _ITEM:
                    end = self._scalar(kind, at, end, want)
                else:
                    raise self._unexpected(at, want)
                if not stack:
                    return self._reading(start, end)
                self._finish_member()
                want, stand_in = _COMMA, None
            last = kind
        raise AssertionError("the token pattern matches at every offset")

    def _may_stand_in(self, at: int, end: int) -> bool:
        """Whether a comment beside an item, were it the last, may speak of further items.

        No list of words knows every language. So one that we cannot read must be like the rest:
        other items have comments too, and it does not count anything unless theirs do.
        """
        top, body = self.stack[-1], self.text[at:end]
        style = _COUNTS if _DIGIT.search(body) else _WORDS
        usual, top.annotated = top.annotated >= style, max(top.annotated, style)
        return top.closer == "]" and not usual and not is_understood(body)

    def _is_surplus(self, previous_end: int, at: int) -> bool:
        """Whether a closing bracket is doubled where it can close nothing."""
        closer = self.text[at]
        doubled = closer != self.stack[-1].closer and closer == self.text[previous_end - 1]
        return doubled and len(self.surplus) < _MAX_SURPLUS

    def _open(self, at: int, want: _Want) -> _Want:
        if len(self.stack) >= MAX_DEPTH:
            raise Fault("too_deep", f"the nesting passes {MAX_DEPTH} levels", at)
        opener = self.text[at]
        self._write(opener, want)
        self.stack.append(_Container("}" if opener == "{" else "]"))
        return _KEY if opener == "{" else _ITEM

    def _close(self, at: int, want: _Want) -> None:
        top = self.stack[-1]
        if self.text[at] != top.closer:
            raise Fault("syntax", f"expected {top.closer}, found {self.text[at]}", at)
        if want is not _COMMA and top.count:
            self.notes.add("trailing_comma")
        self.out.append(self.stack.pop().closer)

    def _key(self, kind: str, at: int, end: int) -> int:
        written = self.text[at:end]
        if kind == "quote":
            written, end = read_string(self.text, at, self.notes)
        elif kind == "word":
            if written in _PYTHON:  # `True` would be the key "true" to Python's own writer
                raise self._unexpected(at, _KEY)
            self.notes.add("bare_key")
            written = f'"{written}"'
        top = self.stack[-1]
        top.key = parse_trusted(written) if "\\" in written else written[1:-1]
        top.key_at, top.member_from = at, len(self.out)
        self.out.append(f",{written}:" if top.count else f"{written}:")
        top.value_from = len(self.out)
        return end

    def _scalar(self, kind: str, at: int, end: int, want: _Want) -> int:
        written = self.text[at:end]
        if kind == "quote":
            try:
                written, end = read_string(self.text, at, self.notes)
            except Fault as fault:
                fault.path = self._pointer(len(self.stack))
                raise
        elif kind == "number":
            if len(written) > MAX_DIGITS and len(re.split("[.eE]", written)[0]) > MAX_DIGITS:
                raise Fault("too_large", f"a number passes {MAX_DIGITS:,} digits", at)
            if written.startswith((".", "-.")):
                self.notes.add("leading_dot")
                written = written.replace(".", "0.")
        elif written in _PYTHON:
            self.notes.add("python_literal")
            written = _PYTHON[written]
        elif kind != "string" and written not in ("true", "false", "null"):
            if written.lower() in _NON_FINITE:
                path = self._pointer(len(self.stack))
                raise Fault("non_finite_number", f"{written} is not a JSON number", at, path=path)
            raise self._unexpected(at, want)
        self._write(written, want)
        return end

    def _write(self, piece: str, want: _Want) -> None:
        self.out.append("," + piece if want is _ITEM and self.stack[-1].count else piece)

    def _finish_member(self) -> None:
        top, out = self.stack[-1], self.out
        if top.closer == "}":
            here = slice(top.value_from, len(out))
            first = top.values.setdefault(top.key, here)
            if first is not here:
                if out[first] != out[here]:
                    cause = f"the key {show(top.key)} comes again with another value"
                    path = self._pointer(len(self.stack))
                    raise Fault("duplicate_key", cause, top.key_at, path=path)
                self.notes.add("repeated_key")
                del out[top.member_from :]
        top.count += 1

    def _unclosed(self, start: int, end: int, at: int, last: str) -> Reading:
        """The document stops at `at`. `last` is its last token's kind, if that completed a member.

        A comment or a string with line breaks may have swallowed the real end of the document.
        """
        swallowed = last == "quote" and "raw_newline" in self.notes and "\\n" in self.out[-1]
        if last in ("", "comment") or swallowed:
            raise Fault("cut_off", "the document stops unfinished", end, reach=at)
        unclosed = self._pointer(len(self.stack) - 1)
        while self.stack:
            self.out.append(self.stack.pop().closer)
            if self.stack:
                self._finish_member()
        return self._reading(start, end, unclosed)

    def _reading(self, start: int, end: int, unclosed: str | None = None) -> Reading:
        json = "".join(self.out)
        return Reading(json, start, end, self.notes, unclosed, self.surplus, self.comments)

    def _unexpected(self, at: int, want: _Want) -> Fault:
        if self.text.startswith(("...", "\u2026"), at):
            return Fault("omitted_content", "an ellipsis stands for content that was left out", at)
        if want is not _COMMA and _LAST_WORD.match(self.text, at):
            return Fault("cut_off", "the document stops unfinished", at, reach=len(self.text))
        return Fault("syntax", f"expected {want.value}, found {excerpt(self.text, at)}", at)

    def _pointer(self, depth: int) -> str:
        return pointer.join(c.key if c.closer == "}" else c.count for c in self.stack[:depth])
