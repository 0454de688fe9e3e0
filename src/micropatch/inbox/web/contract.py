"""Lays a contract out as lines for a page, with some values marked and distant lines folded."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from ...schemas.json.pointer import child, get, lineage, split
from ...schemas.json.values import MISSING, Json, show

_LINES_AROUND_A_MARK = 7
_SHORTEST_FOLD = 4
_MOST_MARKED_LINES = 200
"""Marked lines past this many are folded too, so that a huge marked value stays quick to draw."""


@dataclass(frozen=True, slots=True)
class Line:
    depth: int
    key: str
    value: str
    comma: bool
    marked: bool


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive lines that are either all shown or all folded away."""

    folded: bool
    lines: list[Line]

    @property
    def text(self) -> str:
        return "\n".join(f"{'  ' * x.depth}{x.key}{x.value}{',' * x.comma}" for x in self.lines)


def runs(document: Json, paths: Collection[str]) -> list[Run]:
    """Split the document into runs of lines, with the values at `paths` marked.

    A key that is missing from its object gets a marked line of its own. For any other missing
    value, the nearest value that would contain it is marked.
    """
    marks, absent = set(), dict[str, list[str]]()
    for path in paths:
        nearest = next(above for above in lineage(path) if get(document, above) is not MISSING)
        if nearest != path and isinstance(get(document, nearest), dict):
            key = split(path)[len(split(nearest))]
            absent.setdefault(nearest, []).append(key)
            nearest = child(nearest, key)
        marks.add(nearest)

    def walk(value: Json, path: str, depth: int, key: str, comma: bool, on: bool) -> Iterator[Line]:
        on = on or path in marks
        if isinstance(value, dict):
            items = [*(value | dict.fromkeys(absent.get(path, ()), MISSING)).items()]
        else:
            items = [*enumerate(value)] if isinstance(value, list) else []
        if not items:
            text = "missing" if value is MISSING else show(value, sys.maxsize)
            yield Line(depth, key, text, comma, on)
            return
        opening, closing = ("{", "}") if isinstance(value, dict) else ("[", "]")
        yield Line(depth, key, opening, False, on)
        for count, (name, item) in enumerate(items, 1):
            lead = f"{show(name, sys.maxsize)}: " if isinstance(name, str) else ""
            yield from walk(item, child(path, name), depth + 1, lead, count < len(items), on)
        yield Line(depth, "", closing, comma, on)

    lines, reach = list(walk(document, "", 0, "", False, False)), _LINES_AROUND_A_MARK
    centres = [at for at, line in enumerate(lines) if line.marked][:_MOST_MARKED_LINES] or [reach]
    near = {at + step for at in centres for step in range(-reach, reach + 1)}
    found = []
    for is_near, numbers in groupby(range(len(lines)), near.__contains__):
        some = [lines[at] for at in numbers]
        found.append(Run(not is_near and len(some) >= _SHORTEST_FOLD, some))
    return found
