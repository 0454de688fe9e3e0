"""A comparison for people. Each line may hold a contract's text, so the caller makes it plain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ...schemas.json.pointer import label
from .compare import Change
from .permission_diff import Shift
from .tally import Tally

MAX_ROWS = 20
_NAMES = {
    Change.NEWLY_FAILED: "newly failed",
    Change.CHANGED: "changed",
    Change.NEWLY_ACCEPTED: "newly accepted",
    Change.NEEDS_MODEL: "would need a model",
    Change.SAME: "same",
}
_SKIPPED = {
    "resubmitted": "that are answers, redrives or dismissals of another input",
    "unknown_type": "of a type that neither version has",
    "no_input": "that hold no contract, and so fail under any types",
}


def lines(tally: Tally, *, traffic: bool) -> Iterator[str]:
    shifts = tally.shifts
    if not (shifts.wider or shifts.narrower or tally.counts[Change.NEWLY_ACCEPTED]):
        yield from ("Authority is the same.", "")
    yield from _shifts("Wider", shifts.wider)
    yield from _shifts("Narrower", shifts.narrower)
    yield from _shifts("Other changes", shifts.other)
    if traffic:
        yield from _traffic(tally)
    if objections := tally.objections():
        yield f"Needs review: {', '.join(objections)}."
    else:
        yield "No authority widens" + (", and nothing newly fails or changes." if traffic else ".")


def _shifts(title: str, shifts: Sequence[Shift]) -> Iterator[str]:
    if not shifts:
        return
    rows: list[tuple[str, ...]] = []
    for (type, key), under_key in groupby(_merged(shifts), lambda shift: (shift.type, shift.key)):
        alike = list(under_key)
        for shift in alike[:MAX_ROWS]:
            rows.append((type, key, "" if shift.path is None else label(shift.path), shift.change))
        rows += [(type, key, "", more) for more in _more(len(alike))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield title
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield ("  " + "  ".join(cells)).rstrip()
    yield ""


def _merged(shifts: Sequence[Shift]) -> Iterator[Shift]:
    """One row for a change that many types share, as the tools of a set do."""
    types = defaultdict(list)
    for shift in shifts:
        types[replace(shift, type="")].append(shift.type)
    for shift, (first, *others) in types.items():
        more = f" and {len(others):,} more" if len(others) > 2 else ", ".join(["", *others])
        yield replace(shift, type=first + more)


def _traffic(tally: Tally) -> Iterator[str]:
    for change, of_change in groupby(tally.groups, lambda group: group.change):
        groups = list(of_change)
        yield _NAMES[change].capitalize()
        for group in groups[:MAX_ROWS]:
            states = f"{group.before} -> {group.after}"
            yield f"  {group.count:,} x {group.type}, {states}: {group.cause}"
            for example in group.examples:
                yield f"      {example['id']}  {example['detail']}".rstrip()
        yield from (f"  {more}" for more in _more(len(groups)))
        yield ""
    counts = ", ".join(f"{tally.counts[change]:,} {name}" for change, name in _NAMES.items())
    yield f"{tally.counts.total():,} inputs: {counts}"
    if tally.model_spared:
        yield f"Code alone would repair {tally.model_spared:,} that needed a model."
    for why, count in tally.skipped.items():
        yield f"Left out: {count:,} {_SKIPPED[why]}"


def _more(count: int) -> list[str]:
    return [f"and {count - MAX_ROWS:,} more; --json has all"] if count > MAX_ROWS else []
