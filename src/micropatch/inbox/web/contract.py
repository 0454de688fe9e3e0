"""A contract as lines for the page, with some values marked and what is far from them folded."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from ...schemas.json.pointer import child, get, lineage, split
from ...schemas.json.values import MISSING, Json, show

_NEAR = 7
_SHORTEST_FOLD = 4
_LONGEST_RUN = 1000
_LONGEST_VALUE = 2000


@dataclass(frozen=True, slots=True)
class Line:
    depth: int
    key: str
    value: str
    comma: bool
    marked: bool


@dataclass(frozen=True, slots=True)
class Run:
    """`lines` are the first of its `size`."""

    folded: bool
    size: int
    lines: list[Line]


def runs(document: Json, paths: Collection[str]) -> list[Run]:
    """A key that is absent gets a line of its own; any other absent value marks what holds it."""
    marks, absent = set(), dict[str, list[str]]()
    for path in paths:
        chain = list(lineage(path))
        nearest = next(above for above in chain if get(document, above) is not MISSING)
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
            text = "missing" if value is MISSING else show(value, _LONGEST_VALUE)
            yield Line(depth, key, text, comma, on)
            return
        opening, closing = ("{", "}") if isinstance(value, dict) else ("[", "]")
        yield Line(depth, key, opening, False, on)
        for count, (name, item) in enumerate(items, 1):
            lead = f"{show(name, 200)}: " if isinstance(name, str) else ""
            yield from walk(item, child(path, name), depth + 1, lead, count < len(items), on)
        yield Line(depth, "", closing, comma, on)

    lines = list(walk(document, "", 0, "", False, False))
    centres = [at for at, line in enumerate(lines) if line.marked] or [_NEAR]
    near = {at + step for at in centres for step in range(-_NEAR, _NEAR + 1)}
    found = []
    for shown, numbers in groupby(range(len(lines)), near.__contains__):
        some = [lines[at] for at in numbers]
        found.append(Run(not shown and len(some) >= _SHORTEST_FOLD, len(some), some[:_LONGEST_RUN]))
    return found
