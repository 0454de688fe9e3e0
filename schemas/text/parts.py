"""Names inside a longer text, such as `user.email` in "Write to {{user.email}}"."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Span = tuple[int, int]

_SHORT = 200  # bytes; a rule that quotes a word of such a text may well mean the whole value

# What template languages put around a name: {name}, {{ name }}, ${name}, {{#name#}}, %(name)s.
_SLOT = re.compile(r"\{[^{}\n]{1,200}\}|%\([^()\n]{1,200}\)")
_VARIABLE = re.compile(r"\$\w+")
_NAME = re.compile(r"\w+(?:-\w+)*")
_DOTTED = re.compile(r"""\w+(?:["']?[-.]["']?\w+)*""")
_QUOTED = re.compile(r"""(?<![a-zA-Z])["'`\u2018\u201c«「]([^\s"'`]{1,80}?)["'`\u2019\u201d»」]""")


class Part(NamedTuple):
    """A name, and each place where a text has it."""

    name: str
    spans: list[Span]


def find_part(text: str, name: str) -> Part | None:
    """Where the text has the whole name: `4.out` is not in `14.out` or `4.out1`.

    A name in a template's slot or after `$` is only taken there, since it may also be a plain word.
    """
    marked = (*_SLOT.finditer(text), *_VARIABLE.finditer(text))
    slots = {at for slot in marked for at in range(*slot.span())}
    # Chinese and Japanese put no space around a name, so the second try minds Latin letters only.
    for flags in (re.UNICODE, re.ASCII) if name else ():
        before, after = (re.match(r"\w", edge, flags) for edge in (name[0], name[-1]))
        pattern = r"(?<!\w)(?<!\w-)" * bool(before) + re.escape(name) + r"(?!-?\w)" * bool(after)
        if spans := [found.span() for found in re.finditer(pattern, text, flags)]:
            return Part(name, [span for span in spans if span[0] in slots] or spans)
    return None


def part_named_by(message: str, text: str) -> Part | None:
    """The name in a text that a rule's message is about, if the message leaves no doubt.

    It is in the slot that the message spells out most fully. A message tends to end with the wrong
    name. In a long text it may also be the one name that the message quotes and the text has once.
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
        return None if rivals else Part(text[slice(*spans[0])], spans)
    if len(text.encode()) <= _SHORT:
        return None
    found = list(filter(None, (find_part(text, name) for name in set(_QUOTED.findall(message)))))
    return found[0] if len(found) == 1 and len(found[0].spans) == 1 else None


def spliced(text: str, changes: Iterable[tuple[Part, str]]) -> str:
    """The text with a new name for each part. Where two parts overlap, the earlier one wins."""
    pieces: list[str] = []
    done = 0
    for (start, end), new in sorted((span, new) for part, new in changes for span in part.spans):
        if start >= done:
            pieces += text[done:start], new
            done = end
    return "".join(pieces) + text[done:]


def _references(text: str) -> Iterator[re.Match[str]]:
    """The first name in each slot. Braces around JSON or code hold a colon, and are no slot."""
    for slot in _SLOT.finditer(text):
        if ":" not in slot[0] and (reference := _DOTTED.search(text, *slot.span())):
            yield reference
