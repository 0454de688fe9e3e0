"""Finds the YAML document in a model's reply, and rewrites it as strict JSON.

Almost any text is valid YAML, including an apology and a document that was cut off. A successful
parse therefore proves little. `scan_yaml_reply` looks for other evidence: a `yaml` label or keys
from the schema show that the text is a document, and a closing fence or a good finish reason shows
that it is complete.

We use only ruamel's parser, and `_YamlReader` turns its events into JSON. ruamel's own loader would
round long numbers, turn text into dates, and expand aliases before we could limit their size.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, StreamMark
from ruamel.yaml.reader import ReaderError

from ....schemas.json import pointer
from ....schemas.json.values import dumps, parse, show
from ....schemas.json_schema.index import SchemaIndex
from ....schemas.submission import MAX_BYTES, MAX_DEPTH
from ....schemas.text.spelling import nearest
from ....schemas.text.words import Span, name_words
from .comments import is_english, omission_error, says_omitted
from .errors import FramingError
from .json_reader import MAX_DIGITS, ParsedValue
from .prose import EXTRA_TEXT
from .reply import REASONING_OPEN, ScannedReply, end_of_unopened_reasoning, skip_reasoning

_LABELS = ("yaml", "yml")
_REASONING = re.compile(rf"\s*+({REASONING_OPEN})")
# A fence must start its line, since an indented one may be text inside a block scalar. The
# exception is a fence that is the first thing in the reply.
_FENCE = r"(?P<mark>`{3,}+|~{3,}+)[ \t]*+(?P<label>[^\s`]*+)[ \t]*+\r?\n"
_FIRST_FENCE = re.compile(rf"\s*+{_FENCE}")
_LATER_FENCE = re.compile(rf"^{_FENCE}", re.MULTILINE)
_FIRST_LINE = re.compile(
    r"""(?:\s*+\#[^\n]*+)*+\s*+
    (?: (?P<marker>---|%YAML) | (?P<item>-)
      | (?P<key>"[^"\n]*+"|'[^'\n]*+'|[^\s{\["'`][^:\n]{0,200}+)[ ]*+:
    )(?!\S)""",
    re.VERBOSE,
)
_PLAIN_NAME = re.compile(r"[a-z0-9_$./~-]\S*+")
_BRACKET = re.compile(r"\s*+[{\[]")  # as in `Output: {"a": 1}`, which is JSON after a label
_TEMPLATE_TOKEN = re.compile(r"(?:<\|\w++\|>|</s>|<eos>|<end_of_turn>)\s*+\Z")

MAX_YAML = 512 * 1024
"""The most characters that we parse. The parser is slow, and no model writes more in one reply."""

# The null and boolean words of YAML 1.2. Other words, such as `yes` and `off`, are strings.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), "null"),
    **dict.fromkeys(("true", "True", "TRUE"), "true"),
    **dict.fromkeys(("false", "False", "FALSE"), "false"),
}
_DECIMAL = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*+)(\.[0-9]*+)?([eE][-+]?[0-9]++)?")
_OTHER_BASE = re.compile(r"0o[0-7]++|0x[0-9a-fA-F]++")
_NON_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")

# ruamel treats these characters as line breaks, as YAML 1.1 did. YAML 1.2 does not.
_OLD_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_HASH_COMMENT = re.compile(r"#([^\r\n]*+)")
_TODO = re.compile(r"(?i)\btodo\b")  # complete YAML files often have TODO comments too
_ELLIPSIS = re.compile(r"\.{3,}+|\u2026")
# An escape that is legal in YAML, but more likely a literal backslash, as in "C:\Program Files".
_RARE_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*+\\[0aevLNP_]\w")
# JSON that lost its opening brace parses as YAML, with strings such as "12," for values. These two
# patterns recognize such values.
_JSON_MEMBER = re.compile(r"(?:-?[0-9.]++|true|false|null)\s*+(?:[,}\]]++|,?\s*+//.*+)")
_AFTER_JSON_KEY = re.compile(r"None|NaN|-?Infinity|undefined|.*,")


@dataclass(frozen=True, slots=True)
class _TopLevelKey:
    """An unquoted key of the outermost mapping, which may really be prose such as `Note: untested`.

    `is_line` is true if its value is a string or null, `is_sentence` if the value is several
    unquoted words, and `is_list` if the value is a bulleted list.
    """

    name: str
    at: int
    is_line: bool
    is_sentence: bool
    is_list: bool


def scan_yaml_reply(text: str, index: SchemaIndex | None, *, stopped: bool) -> ScannedReply:
    """Find and parse the YAML document in a reply, or raise FramingError.

    The error code is `no_document` if the reply is not meant as YAML, which includes any JSON
    reply. For a reply that was accepted before, `index=None` skips that check. `stopped` is true if
    the model stopped by itself. The span of the returned document includes its fences.
    """
    reasoning = _leading_reasoning(text)
    first = start = reasoning[-1][1] if reasoning else 0
    last = end = len(text)
    fence = _FIRST_FENCE.match(text, start) or _LATER_FENCE.search(text, start)
    label, closed = fence["label"].lower() if fence else "", False
    if fence:
        first, start = fence.start("mark"), fence.end()
        closer = re.compile(rf"^{fence['mark']}{fence['mark'][0]}*+", re.MULTILINE)
        if closing := closer.search(text, start):
            (end, last), closed = closing.span(), True

    opening = _FIRST_LINE.match(text, start, end)
    declared = label in _LABELS or bool(not label and opening and opening["marker"])
    if (
        index
        and not declared
        and (label or not opening or not _could_start_document(opening, index))
    ):
        raise FramingError("no_document", "no YAML document stands apart in the text", start)
    parsed, keys = _read_yaml(text, start, end, index)
    if index and label not in _LABELS:
        _check_keys(keys, index)
    if not closed:
        if not stopped:
            cause = "no closing fence or finish reason shows that the YAML is whole where it stops"
            raise FramingError("cut_off", cause, end)
        stray = text.find(fence["mark"], start) if fence else -1
        if stray >= 0:
            raise FramingError("syntax", "a closing fence must start its own line", stray)
        if token := _TEMPLATE_TOKEN.search(text, start):
            raise FramingError(
                EXTRA_TEXT, "a chat template's token ends the last value", token.start()
            )
    parsed.start, parsed.end = first, last
    before = text[reasoning[-1][1] if reasoning else 0 : first]
    return ScannedReply(
        text, [parsed], reasoning, bool(fence), bool((before + text[last:]).strip())
    )


def _leading_reasoning(text: str) -> list[Span]:
    """Return the spans of the reasoning blocks at the start of a reply."""
    spans: list[Span] = []
    at = 0
    while tag := _REASONING.match(text, at):
        at = skip_reasoning(text, *tag.span(1))
        spans.append((tag.start(1), at))
    if spans or _FIRST_LINE.match(text) or _FIRST_FENCE.match(text):
        return spans
    end = end_of_unopened_reasoning(text, 0)
    return [] if end is None else [(0, end)]


def _could_start_document(line: re.Match[str], index: SchemaIndex) -> bool:
    """Whether YAML that starts with this line could be a document of this schema."""
    roots = index.types("")
    if line["item"]:  # prose has bullets too, so the schema must require a list
        return "array" in roots and "string" not in roots
    key = line["key"].strip()
    if key in index.root.names or key[0] in "\"'" or _PLAIN_NAME.fullmatch(key):
        return "object" in roots
    return "object" in roots and " " not in key and not _BRACKET.match(line.string, line.end())


def _check_keys(keys: list[_TopLevelKey], index: SchemaIndex) -> None:
    """Raise if a line such as `Sorry: I cannot` or `Note: untested` was parsed as a key."""
    known = {"".join(name_words(name)) for name in index.root.names}
    unknown = [key for key in keys if "".join(name_words(key.name)) not in known]
    absent = index.root.names.keys() - {key.name for key in keys}
    sentences = [
        key
        for key in unknown
        if " " in key.name
        or (key.is_line and not _PLAIN_NAME.fullmatch(key.name))
        or (known and key in (keys[0], keys[-1]) and _would_pass_as_remark(key, absent, index))
    ]
    if keys and len(unknown if known else sentences) == len(keys):
        raise FramingError("no_document", "the text has none of the document's keys", keys[0].at)
    if sentences:
        raise FramingError(EXTRA_TEXT, "a line may be a remark and not a key", sentences[0].at)


def _would_pass_as_remark(key: _TopLevelKey, absent: set[str], index: SchemaIndex) -> bool:
    """Whether an unknown key looks like a remark, and validation would let it through.

    Examples are `note: do not send`, and `Notes:` followed by bullets. `absent` are the schema's
    keys that the document lacks. A key that resembles one of them is taken for a misspelling.
    """
    is_heading = key.is_list and not _PLAIN_NAME.fullmatch(key.name)
    if not (key.is_sentence or is_heading) or nearest(key.name, absent, 0.8):
        return False
    return index.root.member(key.name, {}).accepts(["a b"] if is_heading else "a b")


@dataclass(slots=True)
class _YamlCollection:
    """A mapping or sequence that is still open.

    `first` is the index at which it starts in the output. `key` is the key whose value comes next.
    """

    closer: str
    flow: bool
    anchor: str | None
    first: int
    count: int = 0
    key: events.ScalarEvent | None = None
    keys: set[str] = field(default_factory=set)


def _read_yaml(
    text: str, start: int, end: int, index: SchemaIndex | None
) -> tuple[ParsedValue, list[_TopLevelKey]]:
    """Parse `text[start:end]`, which must be exactly one mapping or sequence."""
    if end - start > MAX_YAML:
        raise FramingError(
            "too_large", f"over {MAX_YAML:,} characters are in the YAML that starts", start
        )
    if found := _OLD_LINE_BREAK.search(text, start, end):
        raise FramingError("syntax", "parsers disagree on the line separator", found.start())
    reader = _YamlReader(text, start)
    for event in _events(text, start, end):
        reader.take(event)
    reader.check_comments(end, is_last=True)
    json = b"".join(reader.out)
    if json[:1] not in (b"{", b"["):
        raise FramingError("no_document", "there is no YAML mapping or list in the text", start)
    try:
        document = parse(json)
    except ValueError:
        raise FramingError("too_deep", f"aliases nest past {MAX_DEPTH} levels", start) from None
    for path, at in reader.respelled:
        if index and not index.types(path, document) & {"integer", "number"}:
            cause = "text such as +49 or 0x1F needs quotes, or YAML reads a number"
            raise FramingError("syntax", cause, at, path=path)
    parsed = ParsedValue(json.decode(), start, end, {"yaml"}, comments=reader.comments)
    return parsed, reader.top_keys


def new_yaml_parser() -> YAML:
    """A YAML 1.2 parser, for replies and for type files. The faster C parser reads only 1.1."""
    return YAML(typ="safe", pure=True)


def describe_yaml_error(error: MarkedYAMLError, text: str) -> tuple[str, StreamMark]:
    """Return the cause of a syntax error in words, and its position in `text`."""
    cause = " ".join(filter(None, (error.context, error.problem)))
    if "\xa0" in text:
        cause += " (the text has no-break spaces, which YAML does not take for spaces)"
    return cause, error.problem_mark or error.context_mark


def _events(text: str, start: int, end: int) -> Iterator[events.Event]:
    try:
        yield from new_yaml_parser().parse(text[start:end])
    except MarkedYAMLError as error:
        cause, mark = describe_yaml_error(error, text)
        raise FramingError("syntax", cause, start + mark.index) from None
    except ReaderError as error:
        raise FramingError(
            "syntax", "YAML allows no control character", start + error.position
        ) from None
    # ruamel raises these for an escape such as \UFFFFFFFF, or a directive such as %YAML 1.7.
    except (ValueError, OverflowError, AssertionError):
        raise FramingError(
            "syntax", "there is a bad escape or directive in the YAML", start
        ) from None


def _is_short_and_foreign(comment: str) -> bool:
    return len(comment) <= 60 and any(map(str.isalpha, comment)) and not is_english(comment)


class _YamlReader:
    """Takes the parser's events one at a time, and writes the JSON for them to `out`."""

    def __init__(self, text: str, start: int) -> None:
        self.text, self.start = text, start
        self.out: list[bytes] = []
        self.size = 0
        self.stack: list[_YamlCollection] = []
        self.anchors: dict[str, slice] = {}
        self.top_keys: list[_TopLevelKey] = []
        self.comments: list[str] = []
        # The path and offset of each number that JSON spells differently, such as +49 or 0x1F.
        self.respelled: list[tuple[str, int]] = []
        self.read_to = start  # the offset at which the last scalar ended
        # True if a `#` at this point cannot be part of a value, for example after a closing quote.
        self.value_has_ended = False
        self.has_start_marker = False

    def take(self, event: events.Event) -> None:
        at = self.start + event.start_mark.index
        if getattr(event, "tag", None) or getattr(event, "tags", None):
            raise self._fault("yaml_feature", "there is a tag", at)
        if isinstance(event, events.ScalarEvent):
            self._check_comments_before(event, at)
        if isinstance(event, events.DocumentStartEvent):
            if self.out:
                raise FramingError("several_documents", "a second YAML document starts", at)
            if event.version not in (None, (1, 2)):
                raise FramingError("yaml_feature", "the YAML is not of version 1.2", at)
            self.has_start_marker = bool(event.explicit)
        elif isinstance(event, events.DocumentEndEvent):
            if event.explicit and not self.has_start_marker:
                raise FramingError("omitted_content", "an ellipsis may stand for more content", at)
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

    def _key(self, top: _YamlCollection, event: events.NodeEvent, at: int) -> None:
        """Write a key. Keys are always strings, so `on`, `200` and `3.10` keep their spelling."""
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
            is_sentence = " " in text or not text.isascii()  # some scripts use no spaces
            is_list = isinstance(event, events.SequenceStartEvent) and not event.flow_style
            key_at = self.start + key.start_mark.index
            self.top_keys.append(_TopLevelKey(key.value, key_at, is_line, is_sentence, is_list))
        if written is not None:
            self.value_has_ended |= written in (b"true", b"false")
            self._write(written, at)
            self._finish_value(event.anchor, first)
        elif isinstance(event, events.CollectionStartEvent):
            if len(self.stack) >= MAX_DEPTH:
                raise FramingError("too_deep", f"the nesting passes {MAX_DEPTH} levels", at)
            opener, closer = "{}" if isinstance(event, events.MappingStartEvent) else "[]"
            self.anchors.pop(event.anchor, None)
            self.value_has_ended |= key is not None
            self.stack.append(_YamlCollection(closer, bool(event.flow_style), event.anchor, first))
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
        """Whether a colon follows the key. YAML reads `{a:1}` as the key `a:1` with no value."""
        return self.text.startswith(":", self.start + key.end_mark.index)

    def _number(self, value: str, at: int) -> str | None:
        """Return an unquoted scalar as a JSON number, or None if it is not a number."""
        if _NON_FINITE.fullmatch(value):
            raise self._fault("non_finite_number", f"{value} is not a JSON number", at)
        decimal = _DECIMAL.fullmatch(value)
        if not decimal and not _OTHER_BASE.fullmatch(value):
            return None
        # A hex or octal number is counted at twice its length, as it may be longer in decimal.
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
        try:  # ruamel does not join a surrogate pair such as "\ud83d\ude00", so we do it here.
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeDecodeError:
            raise self._fault("bad_unicode", "there is half of a character", at) from None

    def _check_comments_before(self, event: events.ScalarEvent, at: int) -> None:
        """Check the comments before a scalar. The parser has no events for comments."""
        if event.value or event.style:
            self.check_comments(at)
            self.read_to = self.start + event.end_mark.index
            is_key = bool(self.stack) and self.stack[-1].closer == "}" and not self.stack[-1].key
            self.value_has_ended = bool(event.style) and not is_key

    def check_comments(self, end: int, *, is_last: bool = False) -> None:
        """Collect the comments from the last scalar to `end`. Raise if one is unsafe to drop."""
        for comment in _HASH_COMMENT.finditer(self.text, self.read_to, end):
            at, body = comment.start(), comment[1]
            line_start = self.text.rfind("\n", 0, at) + 1
            beside = bool(self.text[max(line_start, self.start) : at].strip())
            # A short final comment that is not in English might say "the rest is as before".
            unread = is_last and not beside and _is_short_and_foreign(body)
            if unread or says_omitted(_TODO.sub("", body), in_object=True, beside=beside):
                raise omission_error(self.text, at, at)
            # In `title: Bug #12` or `ink: #fff`, the "comment" was probably meant as part of the
            # value.
            if beside and body[:1].strip() and not self._ends_value(at):
                raise FramingError(
                    "syntax", "the # may start a comment or be part of the value", at
                )
            self.comments.append(comment[0])

    def _ends_value(self, at: int) -> bool:
        """Whether the value clearly ended before the `#` at `at`, so a comment starts there."""
        between = self.text[self.read_to : at]
        if between.strip() in ("", ":") and self.value_has_ended:
            return True
        is_set_off = len(between) > 1 and not between.strip()
        return is_set_off or between.rstrip().endswith(("]", "}"))

    def _write(self, piece: bytes, at: int) -> None:
        self.size += len(piece)
        if self.size > MAX_BYTES:
            raise FramingError("too_large", f"aliases expand the YAML past {MAX_BYTES:,} bytes", at)
        self.out.append(piece)

    def _fault(self, code: str, cause: str, at: int) -> FramingError:
        return FramingError(code, cause, at, path=self._path())

    def _path(self) -> str:
        known = (each for each in self.stack if each.key or each.closer == "]")
        return pointer.join(each.key.value if each.key else each.count for each in known)
