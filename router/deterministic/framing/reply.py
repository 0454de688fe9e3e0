"""One pass over a reply: its reasoning blocks, its fences, and every bracket outside them both.

A bracket is read as a value or recognised as prose. Anything else may be the start or the end of
a broken document, whose parts must not pass for a whole, so it ends the pass with a fault.
"""

import re
from dataclasses import dataclass, field

from ....schemas.json.values import parse
from . import reasoning
from .document import Reading, read_value
from .fault import Fault, excerpt

MAX_PASSAGES = 10_000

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
_AFTER_KEY = re.compile(r"""(?:["']\s*+:|,)\s*+\Z""")
_BLOCK_END = re.compile(r"\s*+(?:(?P<fence>```|~~~)|\Z)")


def _nested(depth: int) -> str:
    """Balanced brackets on one line, where no brace holds a quote or a colon as an object would."""
    inner = f"|{_nested(depth - 1)}" if depth else ""
    return rf"""\{{(?:[^][{{}}\n:"'\u201c\uff1a]{inner})*+\}}|\[(?:[^][{{}}\n]{inner})*+\]"""


_PROSE_BRACKET = re.compile(_nested(3))


@dataclass(slots=True)
class Fence:
    """`start` and `end` bound its content. `end` is None while nothing has closed it."""

    label: str
    start: int
    end: int | None = None
    has_value: bool = False


@dataclass(slots=True)
class Passage:
    """A value, or a bracket in the prose that has no `reading` but only a `fault`."""

    start: int
    end: int
    fence: Fence | None
    reading: Reading | None = None
    fault: Fault | None = None


@dataclass(slots=True)
class Reply:
    """All that was found outside reasoning. `prose` says that something else was there too.

    `skipped` has the start and the end of each stretch of reasoning.
    """

    passages: list[Passage] = field(default_factory=list)
    fences: list[Fence] = field(default_factory=list)
    reasoned: bool = False
    prose: bool = False
    skipped: list[tuple[int, int]] = field(default_factory=list)


def scan(text: str, *, scalars: bool, reasoned: bool = False) -> Reply:
    """With `scalars`, one that fills a fence or the whole reply is a value too."""
    walk = _Walk(text, scalars, Reply(reasoned=reasoned))
    try:
        return walk.run(0)
    except Fault as fault:
        # A chat template may have opened the reasoning block, so this may be a broken draft.
        if walk.reply.reasoned or text.lstrip().startswith(("{", "[", '"', "'", "`")):
            raise
        resume = reasoning.end_of_unopened(text, fault.reach)
        if resume is None:
            raise
    return _Walk(text, scalars, Reply(reasoned=True, skipped=[(0, resume)])).run(resume)


@dataclass(slots=True)
class _Walk:
    text: str
    scalars: bool
    reply: Reply = field(default_factory=Reply)
    fence: Fence | None = None
    tried_strict: bool = False
    has_value: bool = False

    def run(self, start: int) -> Reply:
        text = self.text
        end = self._scalar(start)
        while mark := _LANDMARK.search(text, end):
            self._pass_prose(end, mark.start())
            kind, (at, end) = mark.lastgroup, mark.span()
            if kind == "open":
                end = self._bracket(at)
            elif kind == "fence":
                end = self._fence(at, end, (mark["label"] or "").lower())
            elif kind == "reasoning":
                self.reply.reasoned = True
                end = reasoning.skip_block(text, at, end)
                self.reply.skipped.append((at, end))
                end = self._scalar(end)
            elif kind == "reasoned":
                end = self._unopened(at, end)
            elif kind == "close":
                raise Fault("fragment", f"nothing opens the {text[at]}", at)
            else:
                self.reply.prose = True
        self._pass_prose(end, len(text))
        return self.reply

    def _pass_prose(self, start: int, end: int) -> None:
        if not self.reply.prose and not _BLANK.fullmatch(self.text, start, end):
            self.reply.prose = True

    def _bracket(self, at: int) -> int:
        try:
            reading = self._strict(at) or read_value(self.text, at)
        except Fault as fault:
            prose = _PROSE_BRACKET.match(self.text, at)
            if prose is None or fault.reach >= prose.end():
                raise
            self.reply.prose = True
            # Kept with its traceback, each fault would keep a whole reader alive.
            return self._keep(
                Passage(at, prose.end(), self.fence, None, fault.with_traceback(None))
            )
        end = reading.end
        surplus = _SURPLUS.match(self.text, end)
        if surplus and not _AFTER_KEY.search(self.text, max(at - 40, 0), at):
            found = {closer: self.text.find(closer, end, surplus.end()) for closer in "}]"}
            reading.surplus |= {("", closer): n for closer, n in found.items() if n >= 0}
            end = surplus.end()
        return self._keep(Passage(at, end, self.fence, reading))

    def _strict(self, at: int) -> Reading | None:
        """Most replies wrap strict JSON, which the native parser reads far faster than we do.

        It is tried once, as each try may cost the length of the text.
        """
        if self.tried_strict:
            return None
        self.tried_strict = True
        end = self.text.rfind("}" if self.text[at] == "{" else "]") + 1
        written = self.text[at:end]
        try:
            parse(written.encode())
        except ValueError:
            return None
        return Reading(written, at, end)

    def _scalar(self, start: int) -> int:
        """Read a scalar that is all there is of a fence, or of the reply."""
        if not self.scalars or (self.fence is None and (self.reply.prose or self.reply.fences)):
            return start
        blank = _BLANK.match(self.text, start)
        at = blank.end() if blank else start
        if not _SCALAR.match(self.text, at):
            return start
        # A bracket inside a string must never be taken for the document.
        quoted = self.text[at] in "\"'"
        try:
            reading = read_value(self.text, at)
        except Fault:
            if quoted:
                raise
            return start
        after = _BLOCK_END.match(self.text, reading.end)
        if after and (self.fence or not after["fence"]):
            return self._keep(Passage(at, reading.end, self.fence, reading))
        if quoted:
            raise Fault("fragment", "more text follows the string that ends", reading.end - 1)
        return start

    def _fence(self, at: int, end: int, label: str) -> int:
        if self.fence is not None:
            self.fence.end = at
            self.fence = None
            if not label:
                return end
        if len(self.reply.fences) >= MAX_PASSAGES:
            raise Fault("too_large", f"the reply passes {MAX_PASSAGES:,} fences", at)
        self.fence = Fence(label, end)
        self.reply.fences.append(self.fence)
        return self._scalar(end)

    def _unopened(self, at: int, end: int) -> int:
        """A closing tag alone: the chat template opened the block, so all before it is a draft."""
        if self.reply.reasoned or reasoning.is_mention(self.text, at, end):
            if self.has_value:
                cause = f"the document may be a draft, as {excerpt(self.text, at)} follows"
                raise Fault("fragment", cause, at, reach=len(self.text))
            self.reply.prose = True
            return end
        self.reply = Reply(reasoned=True, skipped=[(0, end)])
        self.fence, self.has_value = None, False
        return self._scalar(end)

    def _keep(self, passage: Passage) -> int:
        if len(self.reply.passages) >= MAX_PASSAGES:
            cause = f"the reply passes {MAX_PASSAGES:,} separate brackets"
            raise Fault("too_large", cause, passage.start)
        self.reply.passages.append(passage)
        if passage.reading:
            self.has_value = True
            if self.fence:
                self.fence.has_value = True
        return passage.end
