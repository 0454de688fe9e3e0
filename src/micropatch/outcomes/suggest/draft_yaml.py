"""A drafted policy as YAML with comments. Values are written as JSON, which is valid YAML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ...display import count, plain
from ...schemas.json.pointer import label
from ...schemas.json.values import dumps, show
from ...schemas.policy import RepairPolicy
from .aliases import Replacements
from .draft import SETTLE_NAMES, Declaration, PolicyDraft, proposed_aliases

MAX_LEFT = 10
_ORDER = list(RepairPolicy.model_fields)
_NOT_YAML = re.compile("[\ufeff\ufffe\uffff]")
_LONGEST_KEY = 1000  # YAML needs its `? key` form for a key of over 1,024 characters


def document(
    name: str, frequent: Sequence[Replacements], min_count: int, draft: PolicyDraft | None
) -> Iterator[str]:
    """The lines for one type, safe to print. `draft` is None if the type was not given."""
    return map(_printable, _document(name, frequent, min_count, draft))


def _printable(line: str) -> str:
    return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", plain(line))


def _document(
    name: str, frequent: Sequence[Replacements], min_count: int, draft: PolicyDraft | None
) -> Iterator[str]:
    learned = proposed_aliases(frequent, min_count)
    notes = {each: _source(seen) for each, seen in learned.items()}
    if any(seen.unresolved for seen in learned.values()):
        notes[SETTLE_NAMES] = "lets an alias answer a resolver's question"
    if draft:
        notes = {
            each: ", ".join(filter(None, [count(n, "failure") if n else "", notes.get(each)]))
            for each, n in draft.needed.items()
        }
    who = [
        *(["A model that always agrees can still be wrong"] * any(h.by_model for h in frequent)),
        *(["One word can mean two things"] * any(h.by_person for h in frequent)),
    ]
    yield f"# For the type {show(name)}." + (f" {'. '.join(who)}: read these." if who else "")
    if draft and draft.failures:
        yield from _summary(draft)
    yield from _block(notes)
    for each, seen in learned.items():
        if draft and each in draft.unused_aliases:
            why = "when it was tried as an alias, it changed nothing"
            yield f"# Not suggested: {_subject(seen)}; {why}"
    for seen in frequent:
        if seen.meaning(min_count) is None:
            why = "; a rule keeps it for a person, so only that rule can learn it" * seen.reserved
            yield f"# Not suggested: {_subject(seen)}{why}"
            for value, times in seen.became.most_common(5):
                fate = "the model could not tell" if value is None else f"became {value[:80]}"
                yield f"#   {times} x {fate}, as in {show(seen.examples[value])}"
            for value in sorted(seen.counter_examples - seen.became.keys())[:5]:
                yield f"#   also became {value[:80]}, as in {show(seen.examples[value])}"
    if draft:
        yield from _left(draft)


def _subject(seen: Replacements) -> str:
    return f"{'the key ' * seen.is_key}{show(seen.value)} at {label(seen.pattern)}"


def _summary(draft: PolicyDraft) -> Iterator[str]:
    accepted = f"{draft.repaired:,} would have been accepted"
    yield f"# Tried on {count(draft.failures, 'failure')}: {accepted}."
    if draft.accepted_already:
        yield f"# The type as it stands accepts {draft.accepted_already:,} of those."


def _block(notes: Mapping[Declaration, str]) -> Iterator[str]:
    if notes:
        yield "repair:"
    in_order = sorted(notes, key=lambda each: (_ORDER.index(each.key), each.pattern or ""))
    for key, under_key in groupby(in_order, lambda each: each.key):
        for index, (pattern, alike) in enumerate(groupby(under_key, lambda each: each.pattern)):
            first, *others = alike
            if pattern is None:
                yield f"  {key}: true  # {notes[first]}"
                continue
            if index == 0:
                yield f"  {key}:"
            if first.value is None:
                yield f"    - {_quoted(pattern)}  # {notes[first]}"
            elif first.name is None:
                yield from _entry(4, pattern, f" {first.value}  # {notes[first]}")
            else:
                yield from _entry(4, pattern, "")
                for each in (first, *others):
                    yield from _entry(6, each.name, f" {each.value}  # {notes[each]}")


def _entry(depth: int, name: str | None, rest: str) -> list[str]:
    indent, key = " " * depth, _printable(_quoted(name))
    if len(key) > _LONGEST_KEY:
        return [f"{indent}? {key}", f"{indent}:{rest}"]
    return [f"{indent}{key}:{rest}"]


def _left(draft: PolicyDraft) -> Iterator[str]:
    if draft.left:
        yield f"# Code would not have repaired the other {draft.failures - draft.repaired:,}:"
    ranked = sorted(draft.left.items(), key=lambda item: (-item[1], item[0]))
    for (code, path), times in ranked[:MAX_LEFT]:
        yield f"#   {times:,} x {code} at {label(path)}"
    if len(ranked) > MAX_LEFT:
        yield f"#   and {len(ranked) - MAX_LEFT:,} more kinds"


def _source(seen: Replacements) -> str:
    counts = {"model repairs": seen.by_model, "answers by people": seen.by_person}
    return ", ".join([*(f"{n} {what}" for what, n in counts.items() if n), "no counter-example"])


def _quoted(text: str | None) -> str:
    return dumps(text).decode()
