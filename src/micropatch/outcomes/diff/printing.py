"""The result of `diff` as lines of text. They may quote contracts, so escape them with `plain`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ...display import count
from ...schemas.json.pointer import label
from .permission_diff import PermissionChange
from .traffic_diff import Change, DiffSummary

MAX_ROWS = 20
_NAMES = {
    Change.NEWLY_FAILED: "newly failed",
    Change.CHANGED: "changed",
    Change.NEWLY_ACCEPTED: "newly accepted",
    Change.NEEDS_MODEL: "would need a model",
    Change.SAME: "same",
}
_SKIPPED = {
    "resubmitted": "that are answers, redrives, dismissals or audits of another input",
    "unknown_type": "of a type that neither version has",
    "no_input": "that hold no contract, and so fail under any types",
}


def lines(summary: DiffSummary, *, traffic: bool) -> Iterator[str]:
    permissions = summary.permissions
    if not (permissions.wider or permissions.narrower or summary.counts[Change.NEWLY_ACCEPTED]):
        yield from ("Authority is the same.", "")
    yield from _permission_rows("Wider", permissions.wider)
    yield from _permission_rows("Narrower", permissions.narrower)
    yield from _permission_rows("Other changes", permissions.other)
    if traffic:
        yield from _traffic(summary)
    if objections := summary.objections():
        yield f"Needs review: {', '.join(objections)}."
    else:
        yield "No authority widens" + (", and nothing newly fails or changes." if traffic else ".")


def _permission_rows(title: str, permissions: Sequence[PermissionChange]) -> Iterator[str]:
    if not permissions:
        return
    rows: list[tuple[str, ...]] = []
    for (type, key), under_key in groupby(
        _merged(permissions), lambda change: (change.type, change.key)
    ):
        alike = list(under_key)
        for change in alike[:MAX_ROWS]:
            rows.append(
                (type, key, "" if change.path is None else label(change.path), change.change)
            )
        rows += [(type, key, "", more) for more in _more(len(alike))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield title
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield ("  " + "  ".join(cells)).rstrip()
    yield ""


def _merged(permissions: Sequence[PermissionChange]) -> Iterator[PermissionChange]:
    """Merge a change that several types share, such as all the tools of a set, into one row."""
    types = defaultdict(list)
    for change in permissions:
        types[replace(change, type="")].append(change.type)
    for change, (first, *others) in types.items():
        more = f" and {len(others):,} more" if len(others) > 2 else ", ".join(["", *others])
        yield replace(change, type=first + more)


def _traffic(summary: DiffSummary) -> Iterator[str]:
    for change, of_change in groupby(summary.groups, lambda group: group.change):
        groups = list(of_change)
        yield _NAMES[change].capitalize()
        for group in groups[:MAX_ROWS]:
            states = f"{group.before} -> {group.after}"
            yield f"  {group.count:,} x {group.type}, {states}: {group.cause}"
            for example in group.examples:
                yield f"      {example['id']}  {example['detail']}".rstrip()
        yield from (f"  {more}" for more in _more(len(groups)))
        yield ""
    counts = ", ".join(f"{summary.counts[change]:,} {name}" for change, name in _NAMES.items())
    yield f"{count(summary.counts.total(), 'input')}: {counts}"
    if summary.model_spared:
        yield f"Code alone would repair {summary.model_spared:,} that needed a model."
    for why, skipped in summary.skipped.items():
        yield f"Left out: {skipped:,} {_SKIPPED[why]}"


def _more(rows: int) -> list[str]:
    return [f"and {rows - MAX_ROWS:,} more; --json has all"] if rows > MAX_ROWS else []
