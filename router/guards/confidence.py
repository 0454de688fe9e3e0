"""The `confidence` guard: hold back a value whose token probability is too low.

A provider gives a log-probability for each token of a reply. The work here is to find the tokens
that spell each value, in a reply that may also have reasoning, prose and loose JSON in it.
"""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from ...schemas.json.pointer import get, join, label, leaves, lineage, related, split
from ...schemas.json.values import MISSING, Json, dumps
from ...schemas.text.passage import PROSE_WORDS
from ...schemas.text.words import Span
from ..deterministic.framing.json_reader import tokens_from
from ..deterministic.framing.reply import REASONING_CLOSE
from ..model_repair.micro_patch import prompt
from .change import Doubt, ModelChange

_LANDMARK = re.compile(rf'(?P<object>\{{(?=\s*+"))|{REASONING_CLOSE}')
_CLOSING_MARKS = re.compile(r"(?<![\W_])[\W_]+\Z")
_DECODER = json.JSONDecoder(strict=False)


class _Scalar(NamedTuple):
    """A scalar in a reply. `owner` is the key of the answer that contains it, if known."""

    owner: str | None
    spelling: str
    span: Span


def unlikely(change: ModelChange) -> Iterator[Doubt]:
    """Doubt each value whose probability is below `min_confidence`."""
    if "confidence" not in change.ctx.guards or not any(r.logprobs for r in change.replies):
        return
    paths = _paths_by_name(change)
    values = {name: get(change.after, path) for name, path in paths.items()}
    complete = _complete_texts(change)
    chances = [confidences(reply.logprobs or (), values, complete) for reply in change.replies]
    for name, path in paths.items():
        chance = min((each[name] for each in chances), default=1.0)
        if chance < change.ctx.policy.min_confidence:
            why = f"the answer for {label(path)} has a probability of only {chance:.2f}"
            yield Doubt.of("confidence", path, why)


def _paths_by_name(change: ModelChange) -> dict[str, str]:
    """Map the key under which each changed value appears in the reply to the value's path.

    At tier 2 that key is the target's name. At tier 3 it is the contract's top-level key.
    """
    written = {each.path for each in change.every if each.new is not MISSING}
    paths = {t.name: t.path for t in change.ctx.targets if any(related(p, t.path) for p in written)}
    own = set(paths.values())
    for path in sorted(path for path in written if own.isdisjoint(lineage(path))):
        top = split(path)[:1]
        paths |= {path: path} if change.ctx.is_micro_patch else {"".join(top): join(top)}
    return paths


def _complete_texts(change: ModelChange) -> set[str]:
    """Return the answer's strings that could not have been longer: dates and most enum options."""
    keys = (prompt.key_options(target) for target in change.ctx.targets if target.unknown)
    listed = [(key, options) for options in keys for key in options]
    for _, path, value in change.leaves():
        if isinstance(value, str):
            options = change.schema_index.choices(path, change.before)
            is_date = not options and change.schema(path).get("format") == "date"
            listed.append((value, [value] if is_date else list(options)))
    unfinished = {text for text, options in listed if not _is_complete(text, options)}
    return {text for text, _ in listed} - unfinished


def confidences(
    tokens: Sequence[tuple[str, float]], values: Mapping[str, Json], complete: Collection[str] = ()
) -> dict[str, float]:
    """Return a probability for each named value. For a container, its least likely scalar counts.

    Only the tokens that spell the scalar count, and not reasoning, keys or layout. Prose is not
    scored, because any one wording of it is unlikely. A string's closing quote normally counts,
    since the model could have written more instead. It does not count for the strings in
    `complete`, such as dates: nothing more could follow, and the quote's token often includes white
    space that the model was unsure about.
    """
    text = "".join(token for token, _ in tokens)
    ends = list(accumulate(len(token) for token, _ in tokens))
    closed = {text.lower() for text in complete}

    def chance(span: Span) -> float:
        # A token with no text holds the first bytes of the character that follows it.
        near = range(bisect_left(ends, span[0]), min(bisect_left(ends, span[1]) + 1, len(ends)))
        if near and text[span[0]] in "\"'" and _unquoted(text[slice(*span)]).lower() in closed:
            closing = text[ends[near[-1]] - len(tokens[near[-1]][0]) : span[1]]
            near = near if any(map(str.isalnum, closing)) else near[:-1]
        total = sum(tokens[n][1] for n in near if ends[n] + (not tokens[n][0]) > span[0])
        return math.exp(min(total, 0.0))

    start = _after_thinking(text)
    scalars = list(_scalars(text, start, values))
    found = {}
    for name, value in values.items():
        spellings = {_spelling(leaf) for _, leaf in leaves(value)}
        spans = (
            _spans_in_json(scalars, name, spellings)
            if scalars
            else _spans_in_prose(text, start, spellings)
        )
        found[name] = min(map(chance, spans), default=1.0)
    return found


def _is_complete(text: str, options: Sequence[Json]) -> bool:
    """Whether the text is an option, and no other option starts with the same letters."""
    stem = _CLOSING_MARKS.sub("", text).lower()
    return [o for o in options if isinstance(o, str) and o.lower().startswith(stem)] == [text]


def _after_thinking(text: str) -> int:
    """Return the position after the last reasoning block, ignoring tags inside JSON strings."""
    start = at = 0
    while mark := _LANDMARK.search(text, at):
        at = mark.end()
        if mark["object"]:
            with suppress(ValueError, RecursionError):
                at = _DECODER.raw_decode(text, mark.start())[1]
        elif text[at:].strip():
            start = at
    return start


def _scalars(text: str, start: int, names: Collection[str]) -> Iterator[_Scalar]:
    """Yield the scalars in each JSON object of a reply.

    Each object is tokenized from its own opening brace, so a stray quote in the prose before it
    cannot hide it.
    """
    seen: set[int] = set()
    for brace in (at for at in range(start, len(text)) if text[at] == "{" and at not in seen):
        # Without a key and a colon, the brace is only prose.
        if [kind for kind, _, _ in islice(tokens_from(text, brace), 2, 3)] != ["colon"]:
            continue
        owners: list[str | None] = [None]
        for (kind, at, end), (following, _, _) in pairwise(tokens_from(text, brace)):
            if kind == "open":
                seen.add(at)
                owners.append(owners[-1])
            elif kind == "close":
                owners.pop()
                if len(owners) == 1:
                    break
            elif kind in ("string", "word", "number") or text[at:end].isalnum():
                content = _unquoted(text[at:end])
                if following == "colon":
                    owners[-1] = owners[-2] or (content if content in names else None)
                else:
                    yield _Scalar(owners[-1], _spelling(content), (at, end))


def _spans_in_json(scalars: Sequence[_Scalar], name: str, spellings: set[str]) -> list[Span]:
    """Find a value's scalars in a JSON reply.

    A custom patcher may use its own keys, or ask for a label in place of the value. If we cannot
    tell which scalars are the value, we score all that might be.
    """
    pool = [s for s in scalars if s.owner == name] or [s for s in scalars if s.owner is None]
    if spellings <= {s.spelling for s in pool}:
        pool = [s for s in pool if s.spelling in spellings]
    return [s.span for s in pool if not _is_prose(s.spelling)]


def _spans_in_prose(text: str, start: int, spellings: set[str]) -> list[Span]:
    """Find a value's spans in a reply with no JSON. If it is absent, use all of a short reply."""
    spans: list[Span] = []
    for spelling in spellings:
        whole = re.compile(rf"(?<![a-z0-9]){re.escape(spelling)}(?![a-z0-9])", re.IGNORECASE)
        said = [match.span() for match in whole.finditer(text, start)]
        if said and not _is_prose(spelling):
            spans += said
        elif not said and (answer := text[start:].strip()) and not _is_prose(answer):
            first = text.index(answer, start)
            spans.append((first, first + len(answer)))
    return spans


def _is_prose(text: str) -> bool:
    """Whether a text could be worded in many ways, so that no one wording of it is likely.

    Unlike `Passage.is_prose`, this counts only spaces, so that a Chinese name is still scored.
    """
    return len(text.split()) >= PROSE_WORDS


def _unquoted(written: str) -> str:
    with suppress(ValueError):
        return str(_DECODER.decode(written)) if written[0] == '"' else written.strip("'")
    return written


def _spelling(leaf: Json) -> str:
    return (leaf if isinstance(leaf, str) else dumps(leaf).decode()).lower()
