"""Reads one YAML 1.2 document and writes it as strict JSON.

The library only parses. We turn its events into JSON ourselves, because its loader rounds long
numbers, makes dates of text, and would expand aliases before we could count them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from ....schemas.json import pointer
from ....schemas.json.values import dumps, parse, show
from ....schemas.json_schema.schema_index import Outline
from ....schemas.limits import MAX_BYTES, MAX_DEPTH
from .comments import is_understood, omission, says_omitted
from .document import MAX_DIGITS, Reading
from .fault import Fault

MAX_YAML = 512 * 1024
"""Characters. That is more than a model writes in one reply, and the parser is pure Python."""

# The core schema of YAML 1.2. Any other plain scalar is text.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), "null"),
    **dict.fromkeys(("true", "True", "TRUE"), "true"),
    **dict.fromkeys(("false", "False", "FALSE"), "false"),
}
_DECIMAL = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*+)(\.[0-9]*+)?([eE][-+]?[0-9]++)?")
_OTHER_BASE = re.compile(r"0o[0-7]++|0x[0-9a-fA-F]++")
_NON_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")

_OLD_LINE_BREAK = re.compile("[\x85\u2028\u2029]")  # the parser breaks lines there, as 1.1 did
_COMMENT = re.compile(r"#([^\r\n]*+)")
_TODO = re.compile(r"(?i)\btodo\b")  # usual in whole YAML files, as a note for their reader
_ELLIPSIS = re.compile(r"\.{3,}+|\u2026")
_RARE_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*+\\[0aevLNP_]\w")  # as in "C:\Program Files"
# What is left of JSON that has lost its opening brace, and would be text to YAML.
_JSON_MEMBER = re.compile(r"(?:-?[0-9.]++|true|false|null)\s*+(?:[,}\]]++|,?\s*+//.*+)")
_AFTER_JSON_KEY = re.compile(r"None|NaN|-?Infinity|undefined|.*,")


@dataclass(frozen=True, slots=True)
class TopKey:
    """An unquoted key of the outermost mapping. `is_line` says that only words follow it.

    `is_sentence` says that those are several and have no quotes, and `is_list` that bullets follow.
    """

    name: str
    at: int
    is_line: bool
    is_sentence: bool
    is_list: bool


@dataclass(slots=True)
class _Container:
    """`first` is where it starts in the output. `key` is the one whose value comes next."""

    closer: str
    flow: bool
    anchor: str | None
    first: int
    count: int = 0
    key: events.ScalarEvent | None = None
    keys: set[str] = field(default_factory=set)


def read_yaml(
    text: str, start: int, end: int, outline: Outline | None
) -> tuple[Reading, list[TopKey]]:
    """Read `text[start:end]`, which must hold one mapping or list and nothing else."""
    if end - start > MAX_YAML:
        raise Fault("too_large", f"over {MAX_YAML:,} characters are in the YAML that starts", start)
    if found := _OLD_LINE_BREAK.search(text, start, end):
        raise Fault("syntax", "parsers disagree on the line separator", found.start())
    reader = _Reader(text, start)
    for event in _events(text, start, end):
        reader.take(event)
    reader.pass_comments(end, is_last=True)
    json = b"".join(reader.out)
    if json[:1] not in (b"{", b"["):
        raise Fault("no_document", "there is no YAML mapping or list in the text", start)
    try:
        document = parse(json)
    except ValueError:
        raise Fault("too_deep", f"aliases nest past {MAX_DEPTH} levels", start) from None
    for path, at in reader.respelled:
        if outline and not outline.types(path, document) & {"integer", "number"}:
            cause = "text such as +49 or 0x1F needs quotes, or YAML reads a number"
            raise Fault("syntax", cause, at, path=path)
    return Reading(json.decode(), start, end, {"yaml"}, comments=reader.comments), reader.top_keys


def _events(text: str, start: int, end: int) -> Iterator[events.Event]:
    try:
        yield from YAML(typ="safe", pure=True).parse(text[start:end])
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, (error.context, error.problem)))
        if "\xa0" in text:
            cause += " (the text has no-break spaces, which YAML does not take for spaces)"
        raise Fault("syntax", cause, start + mark.index) from None
    except ReaderError as error:
        raise Fault("syntax", "YAML allows no control character", start + error.position) from None
    except (ValueError, OverflowError, AssertionError):  # how it fails on \UFFFFFFFF or %YAML 1.7
        raise Fault("syntax", "there is a bad escape or directive in the YAML", start) from None


def _is_short_and_foreign(comment: str) -> bool:
    return len(comment) <= 60 and any(map(str.isalpha, comment)) and not is_understood(comment)


class _Reader:
    def __init__(self, text: str, start: int) -> None:
        self.text, self.start = text, start
        self.out: list[bytes] = []
        self.size = 0
        self.stack: list[_Container] = []
        self.anchors: dict[str, slice] = {}
        self.top_keys: list[TopKey] = []
        self.comments: list[str] = []
        self.respelled: list[tuple[str, int]] = []  # numbers that JSON writes another way
        self.read_to = start  # the end of the last scalar
        self.is_closed = False  # whether a `#` after that scalar could be no part of a text
        self.has_start_marker = False

    def take(self, event: events.Event) -> None:
        at = self.start + event.start_mark.index
        if getattr(event, "tag", None) or getattr(event, "tags", None):
            raise self._fault("yaml_feature", "there is a tag", at)
        if isinstance(event, events.ScalarEvent):
            self._pass_scalar(event, at)
        if isinstance(event, events.DocumentStartEvent):
            if self.out:
                raise Fault("several_documents", "a second YAML document starts", at)
            if event.version not in (None, (1, 2)):
                raise Fault("yaml_feature", "the YAML is not of version 1.2", at)
            self.has_start_marker = bool(event.explicit)
        elif isinstance(event, events.DocumentEndEvent):
            if event.explicit and not self.has_start_marker:
                raise Fault("omitted_content", "an ellipsis may stand for more content", at)
        elif isinstance(event, events.CollectionEndEvent):
            done = self.stack.pop()
            self._write(done.closer.encode(), at)
            self._finish_value(done.anchor, done.first)
        elif isinstance(event, events.NodeEvent):
            top = self.stack[-1] if self.stack else None
            if top and top.count and top.key is None:
                self._write(b",", at)
            if top and top.closer == "}" and top.key is None:
                self._key(top, event, at)
            else:
                self._value(event, at)

    def _key(self, top: _Container, event: events.NodeEvent, at: int) -> None:
        """A key is the text that was written, so `on`, `200` and `3.10` keep their spelling."""
        if not isinstance(event, events.ScalarEvent) or not (event.value or event.style):
            raise self._fault("yaml_feature", "a key is empty, an alias, a list or a mapping", at)
        if event.anchor or (event.value == "<<" and not event.style):
            raise self._fault("yaml_feature", "there is a merge key or an anchor on a key", at)
        event.value = self._string(event, at)
        top.key = event
        if event.value in top.keys:
            raise self._fault("duplicate_key", f"the key {show(event.value)} comes again", at)
        top.keys.add(event.value)
        self._write(dumps(event.value) + b":", at)

    def _value(self, event: events.NodeEvent, at: int) -> None:
        first, key = len(self.out), self.stack[-1].key if self.stack else None
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._fault("syntax", "an alias names no finished value", at)
            self._write(b"".join(self.out[self.anchors[event.anchor]]), at)
            self._finish_value(None, first)
            return
        written = self._scalar(event, at) if isinstance(event, events.ScalarEvent) else None
        if key and not key.style and len(self.stack) == 1:
            is_line = written is not None and written[:1] in (b'"', b"n")
            text = event.value if isinstance(event, events.ScalarEvent) and not event.style else ""
            is_sentence = " " in text or not text.isascii()  # some languages have no spaces
            is_list = isinstance(event, events.SequenceStartEvent) and not event.flow_style
            key_at = self.start + key.start_mark.index
            self.top_keys.append(TopKey(key.value, key_at, is_line, is_sentence, is_list))
        if written is not None:
            self.is_closed |= written in (b"true", b"false")
            self._write(written, at)
            self._finish_value(event.anchor, first)
        elif isinstance(event, events.CollectionStartEvent):
            if len(self.stack) >= MAX_DEPTH:
                raise Fault("too_deep", f"the nesting passes {MAX_DEPTH} levels", at)
            opener, closer = "{}" if isinstance(event, events.MappingStartEvent) else "[]"
            self.anchors.pop(event.anchor, None)
            self.is_closed |= key is not None
            self.stack.append(_Container(closer, bool(event.flow_style), event.anchor, first))
            self._write(opener.encode(), at)

    def _finish_value(self, anchor: str | None, first: int) -> None:
        if anchor:
            self.anchors[anchor] = slice(first, len(self.out))
        if self.stack:
            self.stack[-1].key = None
            self.stack[-1].count += 1

    def _scalar(self, event: events.ScalarEvent, at: int) -> bytes:
        value = event.value
        if event.style or not self.stack:
            return dumps(self._string(event, at))
        top = self.stack[-1]
        if top.flow and top.key and not value and not self._has_colon(top.key):
            raise self._fault("syntax", "a key has no colon and space after it", at)
        if written := _WORDS.get(value) or self._number(value, at):
            return written.encode()
        if _ELLIPSIS.fullmatch(value):
            raise self._fault("omitted_content", "an ellipsis stands for more content", at)
        after_quoted_key = top.key is not None and top.key.style
        if _JSON_MEMBER.fullmatch(value) or (
            after_quoted_key and (top.flow or _AFTER_JSON_KEY.fullmatch(value))
        ):
            raise self._fault("syntax", f"{show(value, 24)} may be text or broken JSON", at)
        return dumps(value)

    def _has_colon(self, key: events.ScalarEvent) -> bool:
        """Without one, `{a:1}` is the key `a:1` with a null, which nobody means."""
        return self.text.startswith(":", self.start + key.end_mark.index)

    def _number(self, value: str, at: int) -> str | None:
        if _NON_FINITE.fullmatch(value):
            raise self._fault("non_finite_number", f"{value} is not a JSON number", at)
        decimal = _DECIMAL.fullmatch(value)
        if not decimal and not _OTHER_BASE.fullmatch(value):
            return None
        # In hexadecimal, fewer digits make a number of the same size.
        if len(decimal[1] + decimal[2] if decimal else value * 2) > MAX_DIGITS:
            raise self._fault("too_large", f"a number passes {MAX_DIGITS:,} digits", at)
        if decimal:
            sign, whole, fraction, exponent = decimal.groups("")
            if len(whole) > 1 and whole[0] == "0":
                cause = "a number with a leading zero may be octal, decimal or text"
                raise self._fault("syntax", cause, at)
            fraction = ".0" if fraction == "." else fraction
            written = sign.strip("+") + (whole or "0") + fraction + exponent
        else:
            written = str(int(value, 0))
        if written != value:
            self.respelled.append((self._path(), at))
        return written

    def _string(self, event: events.ScalarEvent, at: int) -> str:
        if event.style == '"' and _RARE_ESCAPE.search(self.text, at, self.read_to):
            raise self._fault("ambiguous_escape", "a backslash may be meant as a character", at)
        try:  # the parser leaves the two halves of "\ud83d\ude00" apart
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeDecodeError:
            raise self._fault("bad_unicode", "there is half of a character", at) from None

    def _pass_scalar(self, event: events.ScalarEvent, at: int) -> None:
        """The parser reports no comments, so we look for them between the scalars."""
        if event.value or event.style:
            self.pass_comments(at)
            self.read_to = self.start + event.end_mark.index
            is_key = bool(self.stack) and self.stack[-1].closer == "}" and not self.stack[-1].key
            self.is_closed = bool(event.style) and not is_key

    def pass_comments(self, end: int, *, is_last: bool = False) -> None:
        for comment in _COMMENT.finditer(self.text, self.read_to, end):
            at, body = comment.start(), comment[1]
            line_start = self.text.rfind("\n", 0, at) + 1
            beside = bool(self.text[max(line_start, self.start) : at].strip())
            # A short last line in a language that we cannot read may say "the rest as before".
            unread = is_last and not beside and _is_short_and_foreign(body)
            if unread or says_omitted(_TODO.sub("", body), in_object=True, beside=beside):
                raise omission(self.text, at, at)
            if beside and body[:1].strip() and not self._ends_value(at):  # `Bug #12`, `ink: #fff`
                raise Fault("syntax", "the # may start a comment or be part of the value", at)
            self.comments.append(comment[0])

    def _ends_value(self, at: int) -> bool:
        """Whether a `#` with no space after it is plainly a comment all the same."""
        between = self.text[self.read_to : at]
        if between.strip() in ("", ":") and self.is_closed:
            return True
        is_set_off = len(between) > 1 and not between.strip()
        return is_set_off or between.rstrip().endswith(("]", "}"))

    def _write(self, piece: bytes, at: int) -> None:
        self.size += len(piece)
        if self.size > MAX_BYTES:
            raise Fault("too_large", f"aliases expand the YAML past {MAX_BYTES:,} bytes", at)
        self.out.append(piece)

    def _fault(self, code: str, cause: str, at: int) -> Fault:
        return Fault(code, cause, at, path=self._path())

    def _path(self) -> str:
        known = (each for each in self.stack if each.key or each.closer == "]")
        return pointer.join(each.key.value if each.key else each.count for each in known)
