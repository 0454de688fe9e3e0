"""A drafted policy as YAML. JSON strings are YAML strings too, so no value becomes structure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ...display import plain
from ...schemas.json.pointer import label
from ...schemas.json.values import dumps, show
from ...schemas.policy import RepairPolicy
from .aliases import Habit
from .declaration import SETTLE_NAMES, Declaration
from .draft import Draft

MAX_LEFT = 10
_ORDER = list(RepairPolicy.model_fields)
_NOT_YAML = re.compile("[\ufeff\ufffe\uffff]")
_LONGEST_KEY = 1000  # YAML looks only so far ahead for the colon of a key that has no `?`


def aliases(habits: Sequence[Habit], least: int) -> dict[Declaration, Habit]:
    meanings = ((habit, habit.meaning(least)) for habit in habits)
    return {
        Declaration(
            "key_aliases" if habit.is_key else "aliases", habit.pattern, habit.value, meaning
        ): habit
        for habit, meaning in meanings
        if meaning is not None
    }


def document(name: str, habits: Sequence[Habit], least: int, draft: Draft | None) -> Iterator[str]:
    """Lines to print as they are. Without a draft the type is not known, and nothing was tried."""
    return map(_printable, _document(name, habits, least, draft))


def _printable(line: str) -> str:
    return _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", plain(line))


def _document(name: str, habits: Sequence[Habit], least: int, draft: Draft | None) -> Iterator[str]:
    learned = aliases(habits, least)
    notes = {each: _source(habit) for each, habit in learned.items()}
    if any(habit.unresolved for habit in learned.values()):
        notes[SETTLE_NAMES] = "lets an alias answer a resolver's question"
    if draft:
        notes = {
            each: ", ".join(filter(None, [count and _count(count, "failure"), notes.get(each)]))  # type: ignore[list-item]
            for each, count in draft.needed.items()
        }
    who = [
        *(["A model that always agrees can still be wrong"] * any(h.by_model for h in habits)),
        *(["One word can mean two things"] * any(h.by_person for h in habits)),
    ]
    yield f"# For the type {show(name)}." + (f" {'. '.join(who)}: read these." if who else "")
    if draft and draft.failures:
        yield from _summary(draft)
    yield from _block(notes)
    for each, habit in learned.items():
        if draft and each in draft.idle:
            why = "when it was tried as an alias, it changed nothing"
            yield f"# Not suggested: {_subject(habit)}; {why}"
    for habit in habits:
        if habit.meaning(least) is None:
            why = "; a rule keeps it for a person, so only that rule can learn it" * habit.reserved
            yield f"# Not suggested: {_subject(habit)}{why}"
            for value, count in habit.became.most_common(5):
                fate = "the model could not tell" if value is None else f"became {value[:80]}"
                yield f"#   {count} x {fate}, as in {show(habit.examples[value])}"
            for value in sorted(habit.dissent - habit.became.keys())[:5]:
                yield f"#   also became {value[:80]}, as in {show(habit.examples[value])}"
    if draft:
        yield from _left(draft)


def _subject(habit: Habit) -> str:
    return f"{'the key ' * habit.is_key}{show(habit.value)} at {label(habit.pattern)}"


def _summary(draft: Draft) -> Iterator[str]:
    accepted = f"{draft.repaired:,} would have been accepted"
    yield f"# Tried on {_count(draft.failures, 'failure')}: {accepted}."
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


def _left(draft: Draft) -> Iterator[str]:
    if draft.left:
        yield f"# Code would not have repaired the other {draft.failures - draft.repaired:,}:"
    ranked = sorted(draft.left.items(), key=lambda item: (-item[1], item[0]))
    for (code, path), count in ranked[:MAX_LEFT]:
        yield f"#   {count:,} x {code} at {label(path)}"
    if len(ranked) > MAX_LEFT:
        yield f"#   and {len(ranked) - MAX_LEFT:,} more kinds"


def _source(habit: Habit) -> str:
    counts = {"model repairs": habit.by_model, "answers by people": habit.by_person}
    return ", ".join([*(f"{n} {what}" for what, n in counts.items() if n), "no counter-example"])


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _quoted(text: str | None) -> str:
    return dumps(text).decode()
