"""Finds the YAML document in a reply: in a fence, or as all that follows the model's reasoning.

Almost any text parses as YAML, and so does YAML that was cut off. So parsing proves little, and
the checks here ask for other signs that the text is a document, and a whole one.
"""

import re

from ....schemas.json_schema.schema_index import Outline
from ....schemas.text.spelling import nearest
from . import reasoning
from .fault import Fault
from .prose import EXTRA_TEXT, name_words
from .reply import Reply, Span
from .yaml_document import TopKey, read_yaml

_LABELS = ("yaml", "yml")
_REASONING = re.compile(rf"\s*+({reasoning.OPEN})")
# An indented fence is part of a block scalar, unless it is the first thing in the reply.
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
_BRACKET = re.compile(r"\s*+[{\[]")  # as in `Output: {"a": 1}`, which is JSON
_TEMPLATE_TOKEN = re.compile(r"(?:<\|\w++\|>|</s>|<eos>|<end_of_turn>)\s*+\Z")


def read_yaml_reply(text: str, outline: Outline | None, *, stopped: bool) -> Reply:
    """The reply's document includes its fences. What the prose around them says is not judged.

    The fault is `no_document` for a reply that is not meant as YAML, which includes all JSON.
    Without an `outline`, the reply is taken to be YAML, as when an accepted one is read again.
    """
    thoughts = _reasoning(text)
    first = start = thoughts[-1][1] if thoughts else 0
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
    if outline and not declared and (label or not opening or not _may_open(opening, outline)):
        raise Fault("no_document", "no YAML document stands apart in the text", start)
    reading, keys = read_yaml(text, start, end, outline)
    if outline and label not in _LABELS:
        _check_keys(keys, outline)
    if not closed:
        if not stopped:
            cause = "no closing fence or finish reason shows that the YAML is whole where it stops"
            raise Fault("cut_off", cause, end)
        stray = text.find(fence["mark"], start) if fence else -1
        if stray >= 0:
            raise Fault("syntax", "a closing fence must start its own line", stray)
        if token := _TEMPLATE_TOKEN.search(text, start):
            raise Fault(EXTRA_TEXT, "a chat template's token ends the last value", token.start())
    reading.start, reading.end = first, last
    before = text[thoughts[-1][1] if thoughts else 0 : first]
    return Reply(text, [reading], thoughts, bool(fence), bool((before + text[last:]).strip()))


def _reasoning(text: str) -> list[Span]:
    """The reasoning blocks that the reply starts with."""
    spans: list[Span] = []
    at = 0
    while tag := _REASONING.match(text, at):
        at = reasoning.skip_block(text, *tag.span(1))
        spans.append((tag.start(1), at))
    if spans or _FIRST_LINE.match(text) or _FIRST_FENCE.match(text):
        return spans
    end = reasoning.end_of_unopened(text, 0)
    return [] if end is None else [(0, end)]


def _may_open(line: re.Match[str], outline: Outline) -> bool:
    """Whether the first line of an unlabelled text could be that of the type's document."""
    roots = outline.types("")
    if line["item"]:  # prose has bullets too, so the schema must ask for a list
        return "array" in roots and "string" not in roots
    key = line["key"].strip()
    if key in outline.root.names or key[0] in "\"'" or _PLAIN_NAME.fullmatch(key):
        return "object" in roots
    return "object" in roots and " " not in key and not _BRACKET.match(line.string, line.end())


def _check_keys(keys: list[TopKey], outline: Outline) -> None:
    """Refuse a line such as `Sorry: I cannot` or `Note: untested`, which YAML takes for a key."""
    known = {"".join(name_words(name)) for name in outline.root.names}
    unknown = [key for key in keys if "".join(name_words(key.name)) not in known]
    sentences = [
        key
        for key in unknown
        if " " in key.name
        or (key.is_line and not _PLAIN_NAME.fullmatch(key.name))
        or (known and key in (keys[0], keys[-1]) and _would_pass_as_remark(key, outline))
    ]
    if keys and len(unknown if known else sentences) == len(keys):
        raise Fault("no_document", "the text has none of the document's keys", keys[0].at)
    if sentences:
        raise Fault(EXTRA_TEXT, "a line may be a remark and not a key", sentences[0].at)


def _would_pass_as_remark(key: TopKey, outline: Outline) -> bool:
    """Whether it is like `note: do not send` or `Notes:` with bullets, and would raise no issue."""
    is_heading = key.is_list and not _PLAIN_NAME.fullmatch(key.name)
    if not (key.is_sentence or is_heading) or nearest(key.name, outline.root.names, 0.8):
        return False
    return outline.root.member(key.name, {}).accepts(["a b"] if is_heading else "a b")
