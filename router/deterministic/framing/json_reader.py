"""The tokenizer and parser for loose JSON, which it rewrites as strict JSON.

Models write JSON with single quotes, bare keys, trailing commas, comments, Python's `True` and
`None`, and raw line breaks in strings. The parser accepts these, since each has only one meaning,
and records in `notes` which ones it met. Anything with two possible meanings raises FramingError.

It is a loop over tokens with a stack of open containers, so deep nesting cannot exhaust Python's
own stack. It copies each token to the output as text, which keeps every digit of a number. It also
adds missing closing brackets and skips doubled ones, but only provisionally: `brackets.py` uses the
schema to decide whether that was safe.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

from ....schemas.json import pointer
from ....schemas.json.values import parse_trusted, show
from ....schemas.submission import MAX_DEPTH
from .comments import COMMENT, COMMENT_START, is_english, omission_error, read_comment
from .errors import FramingError, excerpt

# "string" is a string that is already strict JSON and has no escapes. Any other string matches as
# its opening "quote", and `read_string` reads the rest.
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
MAX_DIGITS = 4300  # digits before the decimal point; the strict parser has the same limit
_MAX_SURPLUS = 1000
_DIGIT = re.compile(r"\d")
_WORDS_ONLY, _WITH_DIGITS = 1, 2  # the values of `_Container.comment_style`
_PYTHON = {"True": "true", "False": "false", "None": "null"}
_NON_FINITE = frozenset({"nan", "inf", "-inf", "infinity", "-infinity"})

_STRING = {
    '"': re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL),
    "'": re.compile(r"'(?:[^'\\]++|\\.)*+'", re.DOTALL),
}
_SPECIAL = re.compile(
    r"""
      (?P<valid>(?:
          \\["\\bfnrt]
        | \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
        | \\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}
      )++)
    | (?P<half>\\u[0-9a-fA-F]{4})
    | \\.
    | ["\x00-\x1f]
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPED_NEWLINE = re.compile(r"(?:[^\\]++|\\[^n])*+(?=\\n)")
_SHORT = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


class _Expected(Enum):
    VALUE = "a value"
    ITEM = "a value or ]"
    KEY = "a key or }"
    COLON = "a colon"
    COMMA = "a comma or a closing bracket"


_VALUE, _ITEM, _KEY, _COLON, _COMMA = _Expected


@dataclass(slots=True)
class ParsedValue:
    """One value from a reply, rewritten as strict JSON. `start` and `end` are offsets in the reply.

    If closing brackets were missing, they have been added to `json`, and `unclosed` is the pointer
    to the innermost container that was left open. `surplus` records the extra closing brackets that
    were skipped: it maps (pointer to the value before the bracket, the bracket) to the bracket's
    offset.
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
    """An object or array that the parser has opened and not yet closed.

    `key_at` is the current key's offset in the text. `member_from` and `value_from` are where the
    current member and its value start in the output. `values` maps each finished key to its value's
    slice of the output, so that a repeated key can be compared with the first.
    """

    closer: str
    count: int = 0
    comment_style: int = 0
    key: str = ""
    key_at: int = 0
    member_from: int = 0
    value_from: int = 0
    values: dict[str, slice] = field(default_factory=dict)


def read_value(text: str, start: int) -> ParsedValue:
    """Parse the value that begins at `start`, and ignore any text after it."""
    return _JsonReader(text).read(start)


def tokens_from(text: str, start: int) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of each token from `start` on, without checking any syntax.

    The kinds are the group names of `_TOKEN`. A whole string in either quote style is a "string".
    Comments are skipped, and the last token is always an "end".
    """
    at = end = start
    while at < len(text) and (token := _TOKEN.match(text, end)):
        kind = token.lastgroup or ""
        at, end = token.span(kind)
        if kind == "quote" and (string := _STRING[text[at]].match(text, at)):
            kind, end = "string", string.end()
        elif kind == "comment" and (comment := COMMENT.match(text, at)):
            end = comment.end()
            continue
        yield kind, at, end


class _JsonReader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.out: list[str] = []
        self.notes: set[str] = set()
        self.stack: list[_Container] = []
        self.surplus: dict[tuple[str, str], int] = {}
        self.comments: list[str] = []

    def read(self, start: int) -> ParsedValue:
        text, stack = self.text, self.stack
        expected, end, last = _VALUE, start, ""
        # The offset of a comment that stands where a member could. If the container closes before
        # another member comes, the comment may be standing in for missing content.
        placeholder = None
        while token := _TOKEN.match(text, end):
            kind = token.lastgroup or ""
            previous_end = end
            at, end = token.span(kind)
            if kind == "comma" and expected is _COMMA:
                expected = _KEY if stack[-1].closer == "}" else _ITEM
            elif kind == "colon" and expected is _COLON:
                expected = _VALUE
            elif kind == "comment" and stack:
                same_line = "\n" not in text[previous_end:at]
                after = text[previous_end - 1] if same_line and expected is _COMMA else ""
                end = read_comment(text, at, after, in_object=stack[-1].closer == "}")
                self.notes.add("comment")
                self.comments.append(text[at:end])
                in_slot = expected is not _COMMA and (not stack[-1].count or text[at + 1] == "*")
                may_stand_in = self._may_hide_items(at, end) or in_slot or not same_line
                if may_stand_in and placeholder is None:
                    placeholder = at
            elif kind == last == "close" and self._is_surplus(previous_end, at):
                top = stack[-1]
                name = top.key if top.closer == "}" else top.count - 1
                self.surplus[pointer.child(self._pointer(len(stack) - 1), name), text[at]] = at
            elif kind == "end" and stack:
                return self._unclosed(start, previous_end, at, last if expected is _COMMA else "")
            elif expected is _KEY and kind in ("string", "quote", "word"):
                end = self._key(kind, at, end)
                expected, placeholder = _COLON, None
            elif kind == "open" and (expected is _VALUE or expected is _ITEM):
                expected, placeholder = self._open(at, expected), None
            else:
                if kind == "close" and expected is not _VALUE and expected is not _COLON:
                    if placeholder is not None:
                        raise omission_error(text, placeholder, at)
                    self._close(at, expected)
                elif expected is _VALUE or expected is _ITEM:
                    end = self._scalar(kind, at, end, expected)
                else:
                    raise self._unexpected(at, expected)
                if not stack:
                    return self._parsed_value(start, end)
                self._finish_member()
                expected, placeholder = _COMMA, None
            last = kind
        raise AssertionError("the token pattern matches at every offset")

    def _may_hide_items(self, at: int, end: int) -> bool:
        """Whether a comment after an array item could mean "and more items", if no item follows.

        Our word lists cannot cover every language. So a comment that is not in English is trusted
        only if earlier items have similar comments. If it has digits, which could be a count of
        missing items, an earlier comment must have had digits too.
        """
        top, body = self.stack[-1], self.text[at:end]
        style = _WITH_DIGITS if _DIGIT.search(body) else _WORDS_ONLY
        usual, top.comment_style = top.comment_style >= style, max(top.comment_style, style)
        return top.closer == "]" and not usual and not is_english(body)

    def _is_surplus(self, previous_end: int, at: int) -> bool:
        """Whether a bracket doubles the last one and cannot close the open container: `[{}}`."""
        closer = self.text[at]
        doubled = closer != self.stack[-1].closer and closer == self.text[previous_end - 1]
        return doubled and len(self.surplus) < _MAX_SURPLUS

    def _open(self, at: int, expected: _Expected) -> _Expected:
        if len(self.stack) >= MAX_DEPTH:
            raise FramingError("too_deep", f"the nesting passes {MAX_DEPTH} levels", at)
        opener = self.text[at]
        self._write(opener, expected)
        self.stack.append(_Container("}" if opener == "{" else "]"))
        return _KEY if opener == "{" else _ITEM

    def _close(self, at: int, expected: _Expected) -> None:
        top = self.stack[-1]
        if self.text[at] != top.closer:
            raise FramingError("syntax", f"expected {top.closer}, found {self.text[at]}", at)
        if expected is not _COMMA and top.count:
            self.notes.add("trailing_comma")
        self.out.append(self.stack.pop().closer)

    def _key(self, kind: str, at: int, end: int) -> int:
        written = self.text[at:end]
        if kind == "quote":
            written, end = read_string(self.text, at, self.notes)
        elif kind == "word":
            # Python's `json.dumps` would turn the key `True` into "true", so the intended key is
            # unclear.
            if written in _PYTHON:
                raise self._unexpected(at, _KEY)
            self.notes.add("bare_key")
            written = f'"{written}"'
        top = self.stack[-1]
        top.key = parse_trusted(written) if "\\" in written else written[1:-1]
        top.key_at, top.member_from = at, len(self.out)
        self.out.append(f",{written}:" if top.count else f"{written}:")
        top.value_from = len(self.out)
        return end

    def _scalar(self, kind: str, at: int, end: int, expected: _Expected) -> int:
        written = self.text[at:end]
        if kind == "quote":
            try:
                written, end = read_string(self.text, at, self.notes)
            except FramingError as error:
                error.path = self._pointer(len(self.stack))
                raise
        elif kind == "number":
            if len(written) > MAX_DIGITS and len(re.split("[.eE]", written)[0]) > MAX_DIGITS:
                raise FramingError("too_large", f"a number passes {MAX_DIGITS:,} digits", at)
            if written.startswith((".", "-.")):
                self.notes.add("leading_dot")
                written = written.replace(".", "0.")
        elif written in _PYTHON:
            self.notes.add("python_literal")
            written = _PYTHON[written]
        elif kind != "string" and written not in ("true", "false", "null"):
            if written.lower() in _NON_FINITE:
                path = self._pointer(len(self.stack))
                raise FramingError(
                    "non_finite_number", f"{written} is not a JSON number", at, path=path
                )
            raise self._unexpected(at, expected)
        self._write(written, expected)
        return end

    def _write(self, piece: str, expected: _Expected) -> None:
        self.out.append("," + piece if expected is _ITEM and self.stack[-1].count else piece)

    def _finish_member(self) -> None:
        """Count a finished member. A repeated key is dropped, but only if its value is the same."""
        top, out = self.stack[-1], self.out
        if top.closer == "}":
            here = slice(top.value_from, len(out))
            first = top.values.setdefault(top.key, here)
            if first is not here:
                if out[first] != out[here]:
                    cause = f"the key {show(top.key)} comes again with another value"
                    path = self._pointer(len(self.stack))
                    raise FramingError("duplicate_key", cause, top.key_at, path=path)
                self.notes.add("repeated_key")
                del out[top.member_from :]
        top.count += 1

    def _unclosed(self, start: int, end: int, at: int, last: str) -> ParsedValue:
        """Add the missing closing brackets to a document whose text stops at `at`.

        `last` is the kind of the last token if the last member is complete, and otherwise "". The
        document is refused if it ends in a comment or in a string with raw line breaks, because
        either could contain the document's real ending.
        """
        swallowed = last == "quote" and "raw_newline" in self.notes and "\\n" in self.out[-1]
        if last in ("", "comment") or swallowed:
            raise FramingError("cut_off", "the document stops unfinished", end, reach=at)
        unclosed = self._pointer(len(self.stack) - 1)
        while self.stack:
            self.out.append(self.stack.pop().closer)
            if self.stack:
                self._finish_member()
        return self._parsed_value(start, end, unclosed)

    def _parsed_value(self, start: int, end: int, unclosed: str | None = None) -> ParsedValue:
        json = "".join(self.out)
        return ParsedValue(json, start, end, self.notes, unclosed, self.surplus, self.comments)

    def _unexpected(self, at: int, expected: _Expected) -> FramingError:
        if self.text.startswith(("...", "\u2026"), at):
            return FramingError(
                "omitted_content", "an ellipsis stands for content that was left out", at
            )
        if expected is not _COMMA and _LAST_WORD.match(self.text, at):
            return FramingError(
                "cut_off", "the document stops unfinished", at, reach=len(self.text)
            )
        return FramingError(
            "syntax", f"expected {expected.value}, found {excerpt(self.text, at)}", at
        )

    def _pointer(self, depth: int) -> str:
        return pointer.join(c.key if c.closer == "}" else c.count for c in self.stack[:depth])


def read_string(text: str, start: int, notes: set[str]) -> tuple[str, int]:
    """Return the string that opens at `start` as strict JSON, and the offset just past it.

    Quotes and escapes may be rewritten, but the string's content never changes.
    """
    quote = text[start]
    whole = _STRING[quote].match(text, start)
    if whole is None:
        raise FramingError(
            "cut_off", "the text ends inside the string that opens", start, reach=len(text)
        )
    if quote == "'":
        notes.add("single_quotes")
    # A model that did not escape its line breaks may not have escaped its backslashes either. Then
    # the `\n` in `print("a\n")` could be a line break, or a backslash and an n.
    if "\n" in whole[0] and (before := _ESCAPED_NEWLINE.match(whole[0])):
        cause = "in a string with raw line breaks, \\n may be a line break or two characters"
        raise FramingError("ambiguous_escape", cause, start + before.end(), reach=whole.end())

    def to_strict(found: re.Match[str]) -> str:
        piece = found[0]
        # Inside single quotes, JavaScript reads `\/` as one character and Python as two.
        if found["valid"] or (piece == "\\/" and quote == '"'):
            return piece
        if piece == '"':
            return '\\"'
        if piece == "\\'":
            if quote == '"':
                notes.add("escaped_apostrophe")
            return "'"
        if len(piece) == 1:
            notes.add("raw_newline" if piece in "\r\n" else "raw_control")
            return _SHORT.get(piece) or f"\\u{ord(piece):04x}"
        at = start + 1 + found.start()
        if found["half"]:
            raise FramingError(
                "bad_unicode", f"{piece} is half of a character", at, reach=whole.end()
            )
        cause = f"the backslash before {piece[1]!r} may be an escape or a character"
        raise FramingError("ambiguous_escape", cause, at, reach=whole.end())

    return f'"{_SPECIAL.sub(to_strict, whole[0][1:-1])}"', whole.end()
