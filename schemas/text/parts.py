"""Names inside a longer text, such as `user.email` in "Write to {{user.email}}"."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .words import Span

# If a text has at most this many bytes, a rule that quotes one word may mean the whole text.
_SHORT = 200

# A slot in a template: {name}, {{ name }}, ${name}, {{#name#}}, %(name)s.
_SLOT = re.compile(r"\{[^{}\n]{1,200}\}|%\([^()\n]{1,200}\)")
_VARIABLE = re.compile(r"\$\w+")
_NAME = re.compile(r"\w+(?:-\w+)*")
_DOTTED = re.compile(r"""\w+(?:["']?[-.]["']?\w+)*""")
_QUOTED = re.compile(r"""(?<![a-zA-Z])["'`\u2018\u201c«「]([^\s"'`]{1,80}?)["'`\u2019\u201d»」]""")


class TextPart(NamedTuple):
    """A name, and each place where it occurs in a text."""

    name: str
    spans: list[Span]


def find_part(text: str, name: str) -> TextPart | None:
    """Find a whole name in a text: `4.out` does not occur in `14.out` or `4.out1`.

    If the name occurs in a template's slot or after `$`, only those places count, because the same
    name elsewhere may be an ordinary word.
    """
    marked = (*_SLOT.finditer(text), *_VARIABLE.finditer(text))
    slots = {at for slot in marked for at in range(*slot.span())}
    # Chinese and Japanese put no spaces around a name. So if the first search finds nothing, search
    # again and count only ASCII letters and digits as part of a word.
    for flags in (re.UNICODE, re.ASCII) if name else ():
        before, after = (re.match(r"\w", edge, flags) for edge in (name[0], name[-1]))
        pattern = r"(?<!\w)(?<!\w-)" * bool(before) + re.escape(name) + r"(?!-?\w)" * bool(after)
        if spans := [found.span() for found in re.finditer(pattern, text, flags)]:
            return TextPart(name, [span for span in spans if span[0] in slots] or spans)
    return None


def part_named_by(message: str, text: str) -> TextPart | None:
    """Find the name in `text` that a rule's message complains about, or None if that is unclear.

    We choose the template slot that the message spells out most fully. On a tie, the name that
    comes later in the message wins, since messages tend to end with the wrong name. If no slot
    matches and the text is long, we accept a name that the message quotes and that occurs once in
    the text.
    """
    said = {found[0]: found.end() for found in _NAME.finditer(message)}
    ranked: dict[tuple[float, int], dict[str, list[Span]]] = {}
    for reference in _references(text):
        words = list(_NAME.finditer(text, *reference.span()))
        if known := [word for word in words if word[0] in said]:
            wrong = reference if len(words) > 1 and find_part(message, reference[0]) else known[-1]
            rank = len(known) / len(words), max(said[word[0]] for word in known)
            ranked.setdefault(rank, {}).setdefault(reference[0], []).append(wrong.span())
    if ranked:
        spans, *rivals = ranked[max(ranked)].values()
        return None if rivals else TextPart(text[slice(*spans[0])], spans)
    if len(text.encode()) <= _SHORT:
        return None
    found = list(filter(None, (find_part(text, name) for name in set(_QUOTED.findall(message)))))
    return found[0] if len(found) == 1 and len(found[0].spans) == 1 else None


def spliced(text: str, changes: Iterable[tuple[TextPart, str]]) -> str:
    """Replace each part with its new name. If two parts overlap, only the earlier is replaced."""
    pieces: list[str] = []
    done = 0
    for (start, end), new in sorted((span, new) for part, new in changes for span in part.spans):
        if start >= done:
            pieces += text[done:start], new
            done = end
    return "".join(pieces) + text[done:]


def _references(text: str) -> Iterator[re.Match[str]]:
    """Yield the first name in each template slot. Braces with a colon inside are JSON or code."""
    for slot in _SLOT.finditer(text):
        if ":" not in slot[0] and (reference := _DOTTED.search(text, *slot.span())):
            yield reference
