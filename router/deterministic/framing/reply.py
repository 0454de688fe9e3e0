"""Finds the one document in a reply, in a single pass over its reasoning, fences and brackets.

A bracket is read as a value or recognised as prose. Anything else may be the start or the end of
a broken document, whose parts must not pass for a whole, so it ends the pass with a fault. What
the prose says is not judged here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....schemas.json.values import dumps, parse, parse_trusted
from . import reasoning
from .document import Reading, read_value
from .fault import Fault, place

Span = tuple[int, int]

_MAX_BRACKETS = 10_000
_NEAR = 160  # how far we look for the text before a bracket; a bound keeps the pass linear

_LANDMARK = re.compile(
    rf"""(?=[][{{}}<`~\\\u25c1])(?:
      (?P<reasoning>{reasoning.OPEN})
    | (?P<reasoned>{reasoning.CLOSE})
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
# JSON syntax on either side of a value shows that it is a member of something larger.
_MEMBER_BEFORE = re.compile(
    r"""(?:(?<![^\n,])[ \t]*+["'][^"'\n]*+["'][ \t]*+:|["'0-9\]}][ \t]*+,)\s*+\Z"""
)
_MEMBER_AFTER = re.compile(r"""["']|\s*+(?:,\s*+(?:[-"'{\[0-9]|\Z)|"[^"\n]*+"[ \t]*+:)""")


def _nested(depth: int) -> str:
    """Balanced brackets on one line, where no brace holds a quote or a colon as an object would."""
    inner = f"|{_nested(depth - 1)}" if depth else ""
    return rf"""\{{(?:[^][{{}}\n:"'\u201c\uff1a]{inner})*+\}}|\[(?:[^][{{}}\n]{inner})*+\]"""


_PROSE_BRACKET = re.compile(_nested(3))


@dataclass(frozen=True, slots=True)
class Reply:
    """`copies` are the places that give the document, of which there is usually one.

    `prose` says that there is more than those, fences, reasoning and white space.
    """

    text: str
    copies: list[Reading]
    reasoning: list[Span]
    fenced: bool
    prose: bool

    def gaps(self) -> Iterator[Span]:
        """The stretches that are neither the document nor reasoning."""
        at = 0
        for start, end in sorted([*self.reasoning, *((c.start, c.end) for c in self.copies)]):
            yield at, start
            at = end
        yield at, len(self.text)


def read_reply(text: str, roots: frozenset[str]) -> Reply:
    """`roots` are the JSON types that the schema allows for the whole document.

    That is all the schema has to say here: two documents are never told apart by which one fits.
    """
    scan = _scan(text, scalars=bool(roots - {"object", "array"}))
    copies = [value for value in scan.values if _is_document(text, value)]
    if not copies and scan.broken:
        raise scan.broken
    # With no better candidate, it is a list or an empty object inside a line: "Sure! [1, 2]".
    copies = copies or [
        value for value in scan.values if ("array" if value.json[0] == "[" else "object") in roots
    ]
    if not copies:
        raise Fault("no_document", "no JSON document stands apart in the text", 0)
    _check_alike(text, copies)
    for copy in copies:
        if _MEMBER_BEFORE.search(text, max(copy.start - _NEAR, 0), copy.start):
            raise Fault("fragment", "the text before it may belong to the document", copy.start)
        if _MEMBER_AFTER.match(text, copy.end):
            raise Fault("fragment", "the document may go on", copy.end)
    prose = scan.prose or len(scan.values) > len(copies)
    return Reply(text, copies, scan.reasoning, scan.fenced, prose)


def _is_document(text: str, value: Reading) -> bool:
    """Prose has citations and intervals, but it writes no key and gives no list its own lines."""
    if value.json[0] not in "{[" or _OBJECT_FIRST.match(value.json):
        return True
    if text.find("\n", value.start, value.end) >= 0:
        return True
    before = text[max(value.start - _NEAR, 0) : value.start]
    return bool(_LINE_START.search(before) and _LINE_END.match(text, value.end))


def _check_alike(text: str, copies: list[Reading]) -> None:
    first, *others = copies
    canonical = dumps(parse_trusted(first.json)) if others else b""
    for other in others:
        # A copy without its closing brackets may have been about to differ.
        if other.unclosed is not None or dumps(parse_trusted(other.json)) != canonical:
            cause = f"one document starts at {place(text, first.start)} and a different one"
            raise Fault("several_documents", cause, other.start)
        for (_, closer), at in other.surplus.items():
            raise Fault("fragment", f"nothing opens the {closer}", at)


def _scan(text: str, *, scalars: bool) -> "_Scan":
    scan = _Scan(text, scalars)
    try:
        return scan.run(0)
    except Fault as fault:
        # A chat template may have opened the reasoning block, so this may be a broken draft.
        if scan.reasoning or text.lstrip().startswith(("{", "[", '"', "'", "`")):
            raise
        resume = reasoning.end_of_unopened(text, fault.reach)
        if resume is None:
            raise
    return _Scan(text, scalars, [(0, resume)]).run(resume)


@dataclass(slots=True)
class _Scan:
    """With `scalars`, one that fills a fence or the whole reply is a value too.

    `broken` is the fault of the first bracket that was set apart like data and could not be read.
    """

    text: str
    scalars: bool
    reasoning: list[Span] = field(default_factory=list)
    values: list[Reading] = field(default_factory=list)
    broken: Fault | None = None
    brackets: int = 0
    fenced: bool = False
    in_fence: bool = False
    prose: bool = False

    def run(self, start: int) -> "_Scan":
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
                end = reasoning.skip_block(text, at, end)
                self.reasoning.append((at, end))
                end = self._scalar(end)
            elif kind == "reasoned":
                end = self._unopened(at, end)
            elif kind == "close":
                raise Fault("fragment", f"nothing opens the {text[at]}", at)
            else:
                self.prose = True
        self._pass_prose(end, len(text))
        return self

    def _pass_prose(self, start: int, end: int) -> None:
        if not self.prose and not _BLANK.fullmatch(self.text, start, end):
            self.prose = True

    def _bracket(self, at: int) -> int:
        text = self.text
        self.brackets += 1
        if self.brackets > _MAX_BRACKETS:
            raise Fault("too_large", f"the reply passes {_MAX_BRACKETS:,} separate brackets", at)
        try:
            value = (self.brackets == 1 and self._strict(at)) or read_value(text, at)
        except Fault as fault:
            prose = _PROSE_BRACKET.match(text, at)
            if prose is None or fault.reach >= prose.end():
                raise
            before = text[max(at - _NEAR, 0) : at]
            if not self.broken and (_LINE_START.search(before) or before.rstrip().endswith(":")):
                self.broken = fault
            self.prose = True
            return prose.end()
        if surplus := _SURPLUS.match(text, value.end):
            found = {closer: text.find(closer, *surplus.span()) for closer in "}]"}
            value.surplus |= {("", closer): n for closer, n in found.items() if n >= 0}
            value.end = surplus.end()
        self.values.append(value)
        return value.end

    def _strict(self, at: int) -> Reading | None:
        """Most replies wrap strict JSON, which the native parser reads far faster than we do.

        It is tried on the first bracket only, as each try may cost the length of the text.
        """
        end = self.text.rfind("}" if self.text[at] == "{" else "]") + 1
        written = self.text[at:end]
        try:
            parse(written.encode())
        except ValueError:
            return None
        return Reading(written, at, end)

    def _scalar(self, start: int) -> int:
        """Read a scalar that is all there is of a fence, or of the reply."""
        if not self.scalars or (not self.in_fence and (self.prose or self.fenced)):
            return start
        blank = _BLANK.match(self.text, start)
        at = blank.end() if blank else start
        if not _SCALAR.match(self.text, at):
            return start
        # A bracket inside a string must never be taken for the document.
        quoted = self.text[at] in "\"'"
        try:
            value = read_value(self.text, at)
        except Fault:
            if quoted:
                raise
            return start
        after = _BLOCK_END.match(self.text, value.end)
        if after and (self.in_fence or not after["fence"]):
            self.values.append(value)
            return value.end
        if quoted:
            raise Fault("fragment", "more text follows the string that ends", value.end - 1)
        return start

    def _unopened(self, at: int, end: int) -> int:
        """A closing tag alone: the chat template opened the block, so all before it is a draft."""
        if self.reasoning or reasoning.is_mention(self.text, at, end):
            if self.values:
                cause = "the document may be a draft, as a reasoning block closes after it"
                raise Fault("fragment", cause, at, reach=len(self.text))
            self.prose = True
            return end
        self.reasoning, self.values, self.broken = [(0, end)], [], None
        self.fenced = self.in_fence = self.prose = False
        return self._scalar(end)
