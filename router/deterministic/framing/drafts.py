"""Reasoning in marks that `reasoning` does not list. A document there is never the answer.

A block is known by a word in its name, or else by its form: a wrapper holds a document and no
more, while reasoning has words around its draft and an answer after it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from .fault import Fault
from .markup import Mark, Role, marks
from .reply import MAX_PASSAGES, Passage, Reply

_MAX_MARKS = 4 * MAX_PASSAGES
_WORDS = re.compile(r"(?:[\W\d_]*?(?:```|~~~)\w*+)?+[\W\d_]*+\w")
_THOUGHT_FENCES = frozenset({"think", "thinking", "thought", "thoughts", "reasoning"})
_DATA_FIRST = re.compile(r"""\s*+[{\["'`~]""")
_SENTENCE_GOES_ON = re.compile(r"[,.]| [a-z]")
_MODELS_OWN = re.compile(r"\w:\w|analy|draft|planning|work|attempt|private|hidden", re.IGNORECASE)
_NOT_LINE_BREAKS = re.compile(r"[^\n]++")


@dataclass(frozen=True, slots=True)
class Draft:
    """A stretch that may be reasoning. Only one that is `sure` may be read past."""

    start: int
    end: int
    sure: bool


def check_drafts(text: str, reply: Reply, copies: list[Passage]) -> None:
    """Refuse a document that stands nowhere but in what may be reasoning."""
    drafts = sorted(find_drafts(text, reply), key=lambda draft: draft.start, reverse=True)
    reach = 0
    for copy in copies:
        while drafts and drafts[-1].start <= copy.start:
            reach = max(reach, drafts.pop().end)
        if copy.start >= reach:
            return
    cause = "the only document may be a draft, since tags set it apart as they do reasoning,"
    raise Fault("no_document", cause, copies[0].start)


def opening_drafts(text: str, fault: Fault) -> list[Draft]:
    """In a text that cannot be scanned, a mark may be inside a string. Only the first is trusted,
    if it opens the text, or closes at the start of a line beyond all that the fault reaches.
    """
    layout = _Layout(text, [])
    if not layout.marks:
        return []
    first = layout.marks[0]
    before = text[: first.start]
    plain = first.start >= fault.reach and before.endswith("\n") and not _DATA_FIRST.match(before)
    return list(layout.drafts(1)) if (plain if first.closes else not before.strip()) else []


def find_drafts(text: str, reply: Reply) -> list[Draft]:
    fenced = [
        Draft(f.start - len(f.label) - 3, len(text) if f.end is None else f.end + 3, True)
        for f in reply.fences
        if f.label in _THOUGHT_FENCES
    ]
    if not reply.prose:
        return fenced
    values = [(passage.start, passage.end) for passage in reply.passages if passage.reading]
    return [*fenced, *_Layout(text, sorted([*values, *reply.skipped])).drafts()]


def blanked(text: str, drafts: list[Draft]) -> str:
    """The text with spaces for these drafts, so that every line and column stays as it was."""
    pieces, end = [], 0
    for draft in sorted(drafts, key=lambda draft: draft.start):
        start = max(draft.start, end)
        hidden = _NOT_LINE_BREAKS.sub(lambda line: " " * len(line[0]), text[start : draft.end])
        pieces += [text[end:start], hidden]
        end = max(end, draft.end)
    return "".join([*pieces, text[end:]])


class _Layout:
    """The marks in a text's prose, which is all that lies between the `known` stretches."""

    def __init__(self, text: str, known: list[tuple[int, int]]) -> None:
        self.text = text
        edges = [0, *(edge for stretch in known for edge in stretch), len(text)]
        gaps = list(zip(edges[::2], edges[1::2], strict=True))
        found = (mark for gap in gaps for mark in marks(text, *gap))
        self.marks = list(islice(found, _MAX_MARKS + 1))
        if len(self.marks) > _MAX_MARKS:
            raise Fault("too_large", f"the reply passes {_MAX_MARKS:,} tags", self.marks[-1].start)
        # For each mark, how many stretches of words stand before it. The last is for the end.
        self.words: list[int] = []
        count = 0
        for start, end in gaps if self.marks else ():
            for mark in (self.marks[n] for n in range(len(self.words), len(self.marks))):
                if mark.start >= end:
                    break
                count += bool(_WORDS.match(text, start, mark.start))
                self.words.append(count)
                start = mark.end
            count += bool(_WORDS.match(text, start, end))
        self.words.append(count)

    def drafts(self, most_marks: int | None = None) -> Iterator[Draft]:
        partner = self._partners()
        opened = {mark.name for mark in self.marks if not mark.closes}
        answered, skip_to = False, 0
        for n, mark in enumerate(self.marks[:most_marks]):
            if n < skip_to:
                continue
            followed = self.words[-1] > self.words[n]
            if mark.weak and n not in partner:
                # `[REASONING]` is a heading if another follows, and else a block left open.
                alone = len(self.marks) == 1 and not self.words[n]
                if alone and mark.special and mark.role is Role.THOUGHT:
                    yield Draft(mark.start, len(self.text), False)
            elif mark.role is Role.THOUGHT and not mark.closes:
                last = partner.get(n) or self._end_of_token(n)
                skip_to = last + (not self.marks[last].starts_answer)
                after = self.marks[last]
                yield Draft(mark.start, after.start if after.starts_answer else after.end, True)
            elif mark.starts_answer and not answered:
                answered = True
                if followed:
                    yield Draft(0, mark.start, False)
            elif mark.closes and n not in partner:
                if mark.role is Role.THOUGHT:
                    yield Draft(0, mark.end, True)
                elif mark.role is Role.UNKNOWN and self.text[mark.end : mark.end + 999].strip():
                    reasoned = not _DATA_FIRST.match(self.text) and mark.name not in opened
                    if reasoned or followed:
                        yield Draft(0, mark.end, reasoned and n == 0)
            elif mark.role is Role.UNKNOWN and not mark.closes:
                yield from self._unknown(n, partner.get(n))

    def _unknown(self, n: int, last: int | None) -> Iterator[Draft]:
        mark, words = self.marks[n], self.words
        leads = words[n] == 0
        if last is None:
            followed = words[-1] > words[n]
            if mark.special and followed:
                yield Draft(0, mark.start, False)
            opens = leads and followed and not _SENTENCE_GOES_ON.match(self.text, mark.end)
            if opens and self.marks[-1].role is not Role.ANSWER:
                yield Draft(mark.start, len(self.text), False)
            return
        end = self.marks[last].end
        wordy, followed = words[last] > words[n], words[-1] > words[last]
        if wordy:
            # Words or another such block after it may introduce the second of two documents.
            rival = last + 1 < len(self.marks) and self.marks[last + 1].role is Role.UNKNOWN
            first = n == 0 and not self.text[: mark.start].strip()
            sure = first and not (followed or rival or _DATA_FIRST.match(self.text, mark.end))
            yield Draft(mark.start, end, sure)
        elif leads and followed and not self._is_wrapper(mark, end):
            yield Draft(mark.start, end, False)

    def _is_wrapper(self, mark: Mark, end: int) -> bool:
        """Whether a tag is like `<invoice>`, which a prompt asks for, and not a model's own."""
        own = mark.special or _MODELS_OWN.search(self.text, mark.start, mark.end)
        return not own and not self.text[end : end + 1].isalpha()

    def _partners(self) -> dict[int, int]:
        """Each opening mark's closing one, and the other way round."""
        partner: dict[int, int] = {}
        waiting: dict[str, int] = {}
        for n, mark in enumerate(self.marks):
            if not mark.closes:
                waiting.setdefault(mark.name, n)
            elif (first := waiting.pop(mark.name, None)) is not None:
                partner[first], partner[n] = n, first
        return partner

    def _end_of_token(self, n: int) -> int:
        """Reasoning that a special token opens may end with a token of another name."""
        mark = self.marks[n]
        for last in range(n + 1, len(self.marks) if mark.special else 0):
            if _ends_reasoning(self.marks[last], mark):
                return last
        cause = "the text ends inside the reasoning block that opens"
        raise Fault("cut_off", cause, mark.start, reach=len(self.text))


def _ends_reasoning(mark: Mark, opening: Mark) -> bool:
    if not mark.special or mark.weak:
        return False
    own = mark.name in (opening.name, "") or mark.role is Role.THOUGHT
    return mark.starts_answer or (own and (mark.closes or mark.name == "unused"))
