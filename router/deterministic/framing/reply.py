"""Finds the one JSON document in a model's reply.

The scanner makes a single pass, and stops only at reasoning tags, code fences and brackets. It
tries to parse a value at each opening bracket. If that fails, the bracket must look like ordinary
prose, such as `[see above]`. Any other bracket may be part of a broken document, and then the whole
reply is refused, so that an inner fragment is never mistaken for the answer.

JSON inside a reasoning block, such as `<think>...</think>`, is only a draft, so it is skipped.

This module only records that there is prose. `prose.py` decides whether the prose is harmless.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....schemas.json.values import dumps, parse, parse_trusted
from ....schemas.text.words import Span
from .errors import FramingError, line_and_column
from .json_reader import ParsedValue, read_value

_MAX_BRACKETS = 10_000
# How many characters before a bracket are examined. The limit keeps the scan linear.
_LOOK_BEHIND = 160

# The names of reasoning tags. A tag may have a vendor's prefix, as in <mm:think>.
_TAG_NAMES = (
    r"(?:[a-z]{1,12}+:)?"
    r"(?:think|thinking|thoughts?|reasoning|reflection|scratch_?pad|think_never_used_\w++|思考)"
)
# Other tokens that open and close a reasoning block, in lower case. These closing tokens count even
# if the reply has no opening token, because a chat template may have put that in the prompt.
_TOKENS = {
    "[think]": "[/think]",
    "[reasoning]": "[/reasoning]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|think|>": "<|/think|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel>thinking": "<channel|>",
    "<unused94>thought": "<unused95>",
}
# All opening tokens with their closers. `<|end|>` is not in `_TOKENS` because it also ends ordinary
# messages, so it closes a reasoning block only after its own opening token.
_CLOSERS = _TOKENS | {"<|channel|>analysis": "<|end|>"}

REASONING_OPEN = (
    rf"(?i:<(?:{_TAG_NAMES})(?:\s[^<>]{{0,200}}+)?>|{'|'.join(map(re.escape, _CLOSERS))})"
)
REASONING_CLOSE = rf"(?i:</(?:{_TAG_NAMES})>|{'|'.join(map(re.escape, _TOKENS.values()))})"
REASONING_TAG = re.compile(f"(?P<open>{REASONING_OPEN})|{REASONING_CLOSE}")

_SENTENCE_GOES_ON = re.compile(r"""[.,;:)"'`]\s| [a-z]""")
_QUOTES = ("`", "'", '"')

_LANDMARK = re.compile(
    rf"""(?=[][{{}}<`~\\\u25c1])(?:
      (?P<reasoning>{REASONING_OPEN})
    | (?P<reasoning_end>{REASONING_CLOSE})
    | (?P<fence>(?:`{{3,}}+|~{{3,}}+)(?:[ \t]?(?P<label>[A-Za-z][\w+#-]*+)(?=[\s{{\["']|\Z))?)
    | (?P<formula>\\\[(?!\s*+[{{\["'])|\\\])
    | (?P<open>[{{\[])
    | (?P<close>[}}\]])
    )""",
    re.VERBOSE,
)
_BLANK = re.compile(r"\s*+")
_SCALAR = re.compile(r"""["']|-?\.?[0-9]|(?:true|false|null|True|False|None)\b""")
_SURPLUS = re.compile(r"(?:\s*+[}\]])++(?=[ \t]*+(?:[\r\n<]|```|~~~|\Z))")
_BLOCK_END = re.compile(r"\s*+(?:(?P<fence>```|~~~)|\Z)")
_LINE_START = re.compile(r"(?:\A|\n|>|```\w*+)[ \t`*]*+\Z")
_LINE_END = re.compile(r"[ \t`*.;]*+(?:[\r\n<]|\Z)|[ \t]*+```")
_OBJECT_FIRST = re.compile(r"[\[\s]*+\{(?!\s*+\}\Z)")
# A key or a comma next to a value shows that the value is only part of a larger document.
_MEMBER_BEFORE = re.compile(
    r"""(?:(?<![^\n,])[ \t]*+["'][^"'\n]*+["'][ \t]*+:|["'0-9\]}][ \t]*+,)\s*+\Z"""
)
_MEMBER_AFTER = re.compile(r"""["']|\s*+(?:,\s*+(?:[-"'{\[0-9]|\Z)|"[^"\n]*+"[ \t]*+:)""")


def _nested(depth: int) -> str:
    """Build a regex for the brackets of ordinary prose, nested up to `depth` levels.

    They must be balanced and on one line. Braces may not contain a quote or a colon, since those
    would suggest a JSON object.
    """
    inner = f"|{_nested(depth - 1)}" if depth else ""
    return rf"""\{{(?:[^][{{}}\n:"'\u201c\uff1a]{inner})*+\}}|\[(?:[^][{{}}\n]{inner})*+\]"""


_PROSE_BRACKET = re.compile(_nested(3))


@dataclass(frozen=True, slots=True)
class ScannedReply:
    """A reply, divided into its document, its reasoning blocks and the rest.

    `copies` has one entry for each time that the reply gives the document, which is usually once.
    `prose` is true if there is any text besides the document, fences, reasoning and white space.
    """

    text: str
    copies: list[ParsedValue]
    reasoning: list[Span]
    fenced: bool
    prose: bool

    def gaps(self) -> Iterator[Span]:
        """Yield the spans of the text that belong to neither the document nor a reasoning block."""
        at = 0
        for start, end in sorted([*self.reasoning, *((c.start, c.end) for c in self.copies)]):
            yield at, start
            at = end
        yield at, len(self.text)


def scan_reply(text: str, roots: frozenset[str]) -> ScannedReply:
    """Find the document in a reply, or raise FramingError.

    `roots` are the JSON types that the schema allows at the top level. The rest of the schema is
    deliberately not used: a reply with two different documents is refused even if only one fits.
    """
    scan = _scan(text, scalars=bool(roots - {"object", "array"}))
    copies = [value for value in scan.values if _is_document(text, value)]
    if not copies and scan.broken:
        raise scan.broken
    # If no value is clearly a document, accept an array or {} within a line: "Sure! [1, 2]".
    copies = copies or [
        value for value in scan.values if ("array" if value.json[0] == "[" else "object") in roots
    ]
    if not copies:
        raise FramingError("no_document", "no JSON document stands apart in the text", 0)
    _check_identical(text, copies)
    for copy in copies:
        if _MEMBER_BEFORE.search(text, max(copy.start - _LOOK_BEHIND, 0), copy.start):
            raise FramingError(
                "fragment", "the text before it may belong to the document", copy.start
            )
        if _MEMBER_AFTER.match(text, copy.end):
            raise FramingError("fragment", "the document may go on", copy.end)
    prose = scan.prose or len(scan.values) > len(copies)
    return ScannedReply(text, copies, scan.reasoning, scan.fenced, prose)


def _is_document(text: str, value: ParsedValue) -> bool:
    """Whether a value is clearly data, and not a citation or an interval such as `[1]` or `[0, 5]`.

    Data has keys, spans several lines, or has a line to itself.
    """
    if value.json[0] not in "{[" or _OBJECT_FIRST.match(value.json):
        return True
    if text.find("\n", value.start, value.end) >= 0:
        return True
    before = text[max(value.start - _LOOK_BEHIND, 0) : value.start]
    return bool(_LINE_START.search(before) and _LINE_END.match(text, value.end))


def _check_identical(text: str, copies: list[ParsedValue]) -> None:
    """Raise unless every copy of the document is the same as the first."""
    first, *others = copies
    canonical = dumps(parse_trusted(first.json)) if others else b""
    for other in others:
        # A copy that was cut off might have differed in its missing part.
        if other.unclosed is not None or dumps(parse_trusted(other.json)) != canonical:
            cause = (
                f"one document starts at {line_and_column(text, first.start)} and a different one"
            )
            raise FramingError("several_documents", cause, other.start)
        for (_, closer), at in other.surplus.items():
            raise FramingError("fragment", f"nothing opens the {closer}", at)


def _scan(text: str, *, scalars: bool) -> "_Scanner":
    scan = _Scanner(text, scalars)
    try:
        return scan.run(0)
    except FramingError as error:
        # If a closing reasoning tag comes later, the unreadable text was only a draft. The opening
        # tag is absent when the chat template put it in the prompt.
        if scan.reasoning or text.lstrip().startswith(("{", "[", '"', "'", "`")):
            raise
        resume = end_of_unopened_reasoning(text, error.reach)
        if resume is None:
            raise
    return _Scanner(text, scalars, [(0, resume)]).run(resume)


@dataclass(slots=True)
class _Scanner:
    """Collects the values, reasoning blocks and fences of one reply.

    If `scalars` is true, a string, number or literal counts as a value when it fills a fence or the
    whole reply. `broken` is the parse error of the first bracket that starts a line or follows a
    colon, and so was probably meant as data. It is reported if the reply has no document.
    """

    text: str
    scalars: bool
    reasoning: list[Span] = field(default_factory=list)
    values: list[ParsedValue] = field(default_factory=list)
    broken: FramingError | None = None
    brackets: int = 0
    fenced: bool = False
    in_fence: bool = False
    prose: bool = False

    def run(self, start: int) -> "_Scanner":
        text = self.text
        end = self._scalar(start)
        while mark := _LANDMARK.search(text, end):
            self._pass_prose(end, mark.start())
            kind, (at, end) = mark.lastgroup, mark.span()
            if kind == "open":
                end = self._bracket(at)
            elif kind == "fence":
                self.fenced, self.in_fence = True, not self.in_fence or bool(mark["label"])
                end = self._scalar(end) if self.in_fence else end
            elif kind == "reasoning":
                end = skip_reasoning(text, at, end)
                self.reasoning.append((at, end))
                end = self._scalar(end)
            elif kind == "reasoning_end":
                end = self._unopened(at, end)
            elif kind == "close":
                raise FramingError("fragment", f"nothing opens the {text[at]}", at)
            else:
                self.prose = True
        self._pass_prose(end, len(text))
        return self

    def _pass_prose(self, start: int, end: int) -> None:
        if not self.prose and not _BLANK.fullmatch(self.text, start, end):
            self.prose = True

    def _bracket(self, at: int) -> int:
        """Read the value or the prose that starts with the bracket at `at`, and return its end."""
        text = self.text
        self.brackets += 1
        if self.brackets > _MAX_BRACKETS:
            raise FramingError(
                "too_large", f"the reply passes {_MAX_BRACKETS:,} separate brackets", at
            )
        try:
            value = (self.brackets == 1 and self._strict(at)) or read_value(text, at)
        except FramingError as error:
            prose = _PROSE_BRACKET.match(text, at)
            if prose is None or error.reach >= prose.end():
                raise
            before = text[max(at - _LOOK_BEHIND, 0) : at]
            if not self.broken and (_LINE_START.search(before) or before.rstrip().endswith(":")):
                self.broken = error
            self.prose = True
            return prose.end()
        if surplus := _SURPLUS.match(text, value.end):
            found = {closer: text.find(closer, *surplus.span()) for closer in "}]"}
            value.surplus |= {("", closer): n for closer, n in found.items() if n >= 0}
            value.end = surplus.end()
        self.values.append(value)
        return value.end

    def _strict(self, at: int) -> ParsedValue | None:
        """Try the fast native parser, since most replies have strict JSON inside their wrapping.

        An attempt may read the whole text, so this is called only for the reply's first bracket.
        """
        end = self.text.rfind("}" if self.text[at] == "{" else "]") + 1
        written = self.text[at:end]
        try:
            parse(written.encode())
        except ValueError:
            return None
        return ParsedValue(written, at, end)

    def _scalar(self, start: int) -> int:
        """Read a scalar that fills a fence or the whole reply. Return its end, or else `start`."""
        if not self.scalars or (not self.in_fence and (self.prose or self.fenced)):
            return start
        blank = _BLANK.match(self.text, start)
        at = blank.end() if blank else start
        if not _SCALAR.match(self.text, at):
            return start
        # A broken string is an error. If we scanned on, we could take a bracket inside the string
        # for the start of the document.
        quoted = self.text[at] in "\"'"
        try:
            value = read_value(self.text, at)
        except FramingError:
            if quoted:
                raise
            return start
        after = _BLOCK_END.match(self.text, value.end)
        if after and (self.in_fence or not after["fence"]):
            self.values.append(value)
            return value.end
        if quoted:
            raise FramingError("fragment", "more text follows the string that ends", value.end - 1)
        return start

    def _unopened(self, at: int, end: int) -> int:
        """Handle a closing reasoning tag with no opening tag. Return the offset to resume at.

        The opening tag was in the prompt, so everything found so far was a draft and is discarded.
        """
        if self.reasoning or _is_only_mentioned(self.text, at, end):
            if self.values:
                cause = "the document may be a draft, as a reasoning block closes after it"
                raise FramingError("fragment", cause, at, reach=len(self.text))
            self.prose = True
            return end
        self.reasoning, self.values, self.broken = [(0, end)], [], None
        self.fenced = self.in_fence = self.prose = False
        return self._scalar(end)


def skip_reasoning(text: str, start: int, end: int) -> int:
    """Return the offset just past the reasoning block whose opening tag is `text[start:end]`."""
    tag = text[start:end].lower()
    closer = _CLOSERS.get(tag) or f"</{tag[1:-1].split()[0]}>"
    for closing in re.compile(re.escape(closer), re.IGNORECASE).finditer(text, end):
        if not _is_only_mentioned(text, *closing.span()):
            return closing.end()
    cause = "the text ends inside the reasoning block that opens"
    raise FramingError("cut_off", cause, start, reach=len(text))


def _is_only_mentioned(text: str, start: int, end: int) -> bool:
    """Whether the model only mentions the closing tag at `text[start:end]`.

    A tag in quotes, or in the middle of a sentence, does not close anything.
    """
    before = text[max(start - 1, 0) : start]
    if before in _QUOTES and text.startswith(before, end) and not text.startswith("```", end):
        return True
    return before == " " and _SENTENCE_GOES_ON.match(text, end) is not None


def end_of_unopened_reasoning(text: str, start: int) -> int | None:
    """Find the end of a reasoning block whose opening tag was in the prompt, not in the reply.

    The next tag after `start` must be a closing tag at the start of a line, or the result is None.
    A tag in the middle of a line is not trusted, because it could be inside a JSON string.
    """
    tag = REASONING_TAG.search(text, start)
    if tag is None or tag["open"] or text[tag.start() - 1 : tag.start()] != "\n":
        return None
    return tag.end()
