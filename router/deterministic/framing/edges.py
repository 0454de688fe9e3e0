"""Whether a document is whole: what stands beside it may show that it is only a part."""

import re

from .comments import COMMENT_START, read_comment
from .fault import Fault, excerpt
from .omissions import says_continued
from .reply import Fence, Passage, Reply

_NEAR = 120
_JSON_LABELS = frozenset({"json", "jsonc", "json5", "jsonl"})
_TEXT_LABELS = _JSON_LABELS | {"", "text", "txt", "plaintext", "markdown", "md"}

_KEY = r"""(?:"[^"\n]*+"|'[^'\n]*+')[ \t]*+[:\uff1a]"""
_OTHER_COMMA = r"[\uff0c\u3001\u060c]"
# A colon in any script, and what may stand after it unseen or as emphasis.
_COLONS = tuple(":\uff1a\ufe55\ufe13\u2236\ua789\u1365\u1366\u17d6")
_TRIM = "`\r\n *_\u00a0\u3000\u200b\u200e\u200f\u061c"
_VALUE = r"""(?:[-"'{\[0-9]|(?:true|false|null|True|False|None)\b)"""
_CONTINUES = re.compile(
    rf"""
      ["']                                  # a string that was not over
    | [ \t]*+[*+][ \t]*+[\w(]               # arithmetic on a list
    | \s*+(?:
          {_KEY}
        | ,\s*+(?:{_VALUE}|[\w$]++[ \t]*+[:=]|[\w$]*+\s*+(?:\Z|```|\)))
        | {_OTHER_COMMA}\s*+(?:["'{{\[]|\Z|```)
        | (?:,|{_OTHER_COMMA})?\s*+(?:[.\uff0e\u3002\u30fb\u00b7]{{3}}|[\u2026\u22ef\u22ee])
        | (?:"[^"\n]*+"?|'[^'\n]*+'?|-?[0-9][0-9.]*+|true|false|null)\s*+\Z
      )
    """,
    re.VERBOSE,
)
_CONTINUED = re.compile(rf"""(?:[,\n][ \t]*+{_KEY}|["'0-9\]}}][ \t]*+,)\s*+\Z|["']\Z""")
_ARGUMENT = re.compile(r"\w\([^()]*,\s*+\w++\s*+=\s*+\Z")
_AFTER_ARGUMENT = re.compile(r",\s*+(?:\w++\s*+=\s*+)?\Z")
_CALL_ENDS = re.compile(r"\s*+\)")
# Keys as in YAML or TOML. A label in prose, such as "Action Input:", has a capital or a space.
_KEY_LINE = r"[ \t]*+(?:- )?[a-z_][\w-]*+(?::| =)"
_FIELD_LEAD = re.compile(rf"(?:\n{_KEY_LINE}[ \t]++|\n[ \t]*+- |\n{_KEY_LINE}\s*+)\Z")
_FIELD = re.compile(rf"^{_KEY_LINE}(?:[ \t]++\S|[ \t]*+\r?\n[ \t]*+- \w)", re.MULTILINE)
_NEXT_LINE = re.compile(r"[^\n]{0,120}+\n(?:[ \t\r]*+\n)*+")
_QUOTED = re.compile(r"[ \t]*+>")
_QUOTED_LINE = re.compile(r"\n[ \t]*+>")
_COMMENT_NEXT = re.compile(rf"[\s,;]*+(?={COMMENT_START})")
_LAST_TAG = re.compile(r"<([\w-]++)>\Z")
_FILLER = re.compile(r"[\s;)]*+")


def check_neighbours(text: str, copies: list[Passage]) -> None:
    """Refuse a document that is a member of something larger, or that more members follow."""
    end = 0
    for passage in copies:
        if passage.start >= end:  # or it is in a comment that was read already
            _check_before(text, passage)
            end = _after_comments(text, passage)
            if _CONTINUES.match(text, end):
                raise Fault("fragment", f"the document may go on with {excerpt(text, end)}", end)
            if passage.fence:
                _check_fence(text, passage.fence, passage, end)


def _check_before(text: str, passage: Passage) -> None:
    start = passage.start
    before = "\n" * (start <= _NEAR) + text[max(start - _NEAR, 0) : start]
    continued = before.rstrip().endswith((":", ",", '"', "'")) and _CONTINUED.search(before)
    last_argument = _CALL_ENDS.match(text, passage.end) and _AFTER_ARGUMENT.search(before)
    if continued or last_argument or _ARGUMENT.search(before):
        raise Fault("fragment", "the text before it may belong to the document that starts", start)
    if _QUOTED_LINE.search(text, start, passage.end) and _QUOTED.match(text, _line_of(text, start)):
        raise Fault("fragment", "the marks of a block quote run through the document", start)
    if _FIELD_LEAD.search(before):
        above = _FIELD.search(text, _line_of(text, max(start - _NEAR, 0)), _line_of(text, start))
        below = _NEXT_LINE.match(text, passage.end)
        if above or (below and _FIELD.match(text, below.end())):
            raise Fault("fragment", "other fields stand beside the value that starts", start)


def _line_of(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _check_fence(text: str, fence: Fence, passage: Passage, end: int) -> None:
    """Code may change a value after writing it, or hold it as one field among others."""
    start = passage.start
    is_code = fence.label not in _TEXT_LABELS
    if is_code and not _FILLER.fullmatch(text, fence.start, start):
        raise Fault("fragment", f"the value is part of some {fence.label[:20]} code", start)
    if fence.end is not None or is_code:
        limit = len(text) if fence.end is None else fence.end
        filler = _FILLER.match(text, end, limit)
        rest = filler.end() if filler else end
        if rest < limit and not text.startswith(text[start : passage.end], rest):
            raise Fault("fragment", f"its fence goes on with {excerpt(text, rest)}", rest)


def _after_comments(text: str, passage: Passage) -> int:
    end = passage.end
    while comment := _COMMENT_NEXT.match(text, end):
        # Outside a fence, a hash starts a heading.
        if passage.fence is None and text[comment.end()] == "#":
            break
        end = read_comment(text, comment.end())
    return end


def check_ending(text: str, reply: Reply, last: Passage, *, stopped: bool) -> None:
    """Refuse a reply that holds, or was about to give, another document that we could not read."""
    for fence in reply.fences:
        if fence.has_value or fence.label not in _JSON_LABELS:
            continue
        if fence.end is None:
            raise Fault("cut_off", "the text ends inside the JSON fence that opens", fence.start)
        if text.startswith(("\n", "\r"), fence.start):
            raise Fault("several_documents", "another JSON fence cannot be read", fence.start)
    ending = text[last.end :].rstrip()
    lines = [line for line in ending.splitlines() if line.strip("`~ \t")]
    for line in lines[:1] + lines[-1:]:
        if len(line) <= _NEAR and says_continued(line):
            at = text.index(line, last.end)
            raise Fault("omitted_content", f"{excerpt(text, at)} says that there is more", at)
    if stopped:
        return
    if _announces_more(text, reply, last, ending):
        raise Fault("cut_off", "the text announces more and then ends", last.end + len(ending))
    wrapped = reply.reasoned or reply.fences
    if wrapped and not ending and text[last.end - 1].isdigit():
        raise Fault("cut_off", "the text ends in a number that may have had more digits", last.end)


def _announces_more(text: str, reply: Reply, last: Passage, ending: str) -> bool:
    """Whether the text ends in a colon, or has just opened its wrapper again."""
    if (tag := _LAST_TAG.search(ending[-_NEAR:])) and f"</{tag[1]}>" in ending:
        return True
    fence = reply.fences[-1] if reply.fences else None
    if fence and last.fence and fence.end is None and not text[fence.start :].strip():
        return True
    return ending.rstrip(_TRIM).endswith(_COLONS)
