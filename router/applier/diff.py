"""The real difference between two documents, whatever a patch claimed to do.

There are three ways to compare. `changes` compares by position, so a list item that shifted counts
as changed. `diff` first aligns the lists, and gives a short patch. `successors` says what became of
each old value, which shows whether content was lost.

A patched document shares its untouched parts with the original. Those are skipped by an `is` test,
so the work depends on the size of the edit and not of the document.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, count, zip_longest
from operator import is_not

from rapidfuzz.distance import Indel, Levenshtein

from ...schemas.json.pointer import child, covered, get, leaves, lineage
from ...schemas.json.values import MISSING, Json, same
from ...schemas.patch import Operation

Pair = tuple[int, int | None, int | None]
"""One edit of a list: its position, the old item's index and the new item's index.

The old index is None for an insertion, and the new one is None for a removal.
"""

Groups = defaultdict[str, list[Json]]

equality_key = json.JSONEncoder(sort_keys=True).encode
"""A string that is the same for equal values. Numbers that round to one float share it too."""

# The longest list that `Indel` aligns. It needs one bit of memory for each pair of items.
_MAX_TABLE = 10_000


def group_equal(values: Iterable[Json]) -> Groups:
    """Group values by `equality_key`, so that an equal value can be found quickly."""
    groups: Groups = defaultdict(list)
    for value in values:
        groups[equality_key(value)].append(value)
    return groups


def alike(before: Json, after: Json) -> bool:
    """Whether both are lists or both are objects, so that they can be compared member by member."""
    return isinstance(before, (dict, list)) and type(before) is type(after)


def changes(before: Json, after: Json, here: str = "") -> list[tuple[str, Json, Json]]:
    """Each pointer whose value differs, with the old and the new value."""
    if not alike(before, after):
        return [] if same(before, after) else [(here, before, after)]
    found = []
    for key, old, new in unshared(before, after):
        found += changes(old, new, child(here, key))
    return found


def unshared(before: Json, after: Json) -> Iterator[tuple[str | int, Json, Json]]:
    """Yield (key, old, new) for each member of two containers, skipping those where old is new."""
    if isinstance(before, dict):
        for key in before | after:
            if (old := before.get(key, MISSING)) is not (new := after.get(key, MISSING)):
                yield key, old, new
        return
    for index in compress(count(), map(is_not, before, after)):
        yield index, before[index], after[index]
    for index in range(len(after), len(before)):
        yield index, before[index], MISSING
    for index in range(len(before), len(after)):
        yield index, MISSING, after[index]


def diff(before: Json, after: Json, here: str = "") -> Iterator[Operation]:
    """A patch from `before` to `after`. Lists are edited from the end, so that no index shifts."""
    if after is MISSING:
        yield {"op": "remove", "path": here}
    elif not alike(before, after):
        if not same(before, after):
            yield {"op": "add" if before is MISSING else "replace", "path": here, "value": after}
    elif isinstance(before, dict):
        for key, old, new in unshared(before, after):
            yield from diff(old, new, child(here, key))
    else:
        for position, old, new in reversed(align(before, after)):
            yield from diff(item(before, old), item(after, new), child(here, position))


def least_changed(before: Json, after: Json) -> Json:
    """A value equal to `after`, with `before`'s key order and spelling wherever they agree."""
    if not alike(before, after):
        return before if same(before, after) else after
    if isinstance(before, list):
        items = before.copy()
        for position, old, new in reversed(align(before, after)):
            kept = [] if new is None else [least_changed(item(before, old), after[new])]
            items[position : position + (old is not None)] = kept
        return items
    stayed = filter(after.__contains__, before)
    members = dict.fromkeys([next(stayed) if key in before else key for key in after]) | after
    for key, old, new in unshared(before, after):
        if new is not MISSING:
            members[key] = least_changed(old, new)
    return members


def item(items: Sequence[Json], index: int | None) -> Json:
    return MISSING if index is None else items[index]


def align(before: list[Json], after: list[Json]) -> list[Pair]:
    """The items that differ between two lists, each paired with the item that it likely became.

    Items are paired by index. But if an item reappears at another index, the lists are aligned with
    insertions and removals, provided that this takes no more edits.
    """
    in_place: list[Pair] | None = None
    if len(before) == len(after):
        differing = [int(i) for i, old, new in unshared(before, after) if not same(old, new)]
        in_place = [(i, i, i) for i in differing]
        left = (equality_key(before[i]) for i in differing)
        arrived = (equality_key(after[i]) for i in differing)
        if len(differing) < 2 or set(arrived).isdisjoint(left):
            return in_place
    shifted = _shifted(before, after)
    return in_place if in_place is not None and len(in_place) < len(shifted) else shifted


def _shifted(before: list[Json], after: list[Json]) -> list[Pair]:
    """Line two lists up, allowing for inserted and removed items."""
    shorter = min(len(before), len(after))
    head = next((i for i in range(shorter) if not same(before[i], after[i])), shorter)
    rest = shorter - head
    tail = next((i for i in range(rest) if not same(before[-1 - i], after[-1 - i])), rest)
    olds, news = range(head, len(before) - tail), range(head, len(after) - tail)
    keys = [equality_key(before[i]) for i in olds], [equality_key(after[j]) for j in news]
    return [
        (head + i_end if old is None else old, old, new)
        for i, i_end, j, j_end in _stretches(*keys)
        for old, new in zip_longest(olds[i:i_end], news[j:j_end])
        if not same(item(before, old), item(after, new))
    ]


def _stretches(olds: list[str], news: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Cut both lists into pairs of ranges that alternately differ and match."""
    numbers: dict[str, int] = {}
    a, b = ([numbers.setdefault(key, len(numbers)) for key in keys] for keys in (olds, news))
    if max(len(a), len(b)) <= _MAX_TABLE:
        edits = Indel.editops(a, b)
    else:  # Levenshtein needs little memory, and the hint makes it fast for few edits
        edits = Levenshtein.editops(a, b, score_hint=1)
    i = j = 0
    for block in edits.as_matching_blocks():  # the last block is empty, at the end of both lists
        yield i, block.a, j, block.b
        i, j = block.a + block.size, block.b + block.size
        yield block.a, i, block.b, j


# Finding content that a change lost


def successors(
    before: Json, after: Json, failing: Collection[str], spared: Sequence[str] = (), here: str = ""
) -> Iterator[tuple[str, Json, Json]]:
    """Yield (pointer, old, new) for each value of `before` that was changed or removed.

    A list item that only moved is skipped. For an item that was overwritten by another, `new` is
    MISSING. `failing` are the pointers that a repair is expected to rewrite. Paths covered by the
    patterns in `spared` are skipped.
    """
    if covered(spared, here):
        return
    if not alike(before, after):
        if before is not MISSING and not same(before, after):
            yield here, before, after
        return
    pairs = unshared(before, after) if isinstance(before, dict) else None
    for key, old, new in pairs or _items(before, after, failing, here):
        yield from successors(old, new, failing, spared, child(here, key))


def is_lost(old: Json, new: Json) -> bool:
    """Whether a value was removed or blanked, or a container became another kind of value."""
    if new is MISSING:
        return True
    if old in (None, "", [], {}):
        return False
    blank = new in (None, [], {}) or (isinstance(new, str) and not new.strip())
    return blank or isinstance(old, dict | list)


def _items(
    before: list[Json], after: list[Json], failing: Collection[str], here: str
) -> Iterator[tuple[str | int, Json, Json]]:
    """Yield (index, old, new) for each list item that was changed or removed.

    `new` is MISSING if the item is gone or was overwritten. Items that only moved are skipped.
    """
    pairs = align(before, after)
    arrived = group_equal(after[new] for _, _, new in pairs if new is not None)
    siblings = cache(lambda: group_equal(before))
    for _, old, new in pairs:
        if old is None:
            continue
        similar = arrived[equality_key(before[old])]
        moved = next((i for i, each in enumerate(similar) if same(each, before[old])), None)
        if moved is not None:
            del similar[moved]
        elif _written_over(before[old], item(after, new), siblings, failing, child(here, old)):
            yield old, before[old], MISSING
        else:
            yield old, before[old], item(after, new)


def _written_over(
    old: Json, new: Json, siblings: Callable[[], Groups], failing: Collection[str], here: str
) -> bool:
    """Whether a list item was replaced by another item, as opposed to being edited.

    An item counts as replaced if it had several valid values and all of them changed, or if a valid
    value changed and the item is now a copy of another item of the list.
    """
    if not isinstance(old, dict | list):
        return False
    sound = [
        (path, value)
        for path, value in leaves(old)
        if not any(inner and here + inner in failing for inner in lineage(path))
    ]
    altered = sum(not same(value, get(new, path)) for path, value in sound)
    if altered == len(sound) > 1:
        return True
    if not altered or new is MISSING:
        return False
    return any(same(new, each) for each in siblings()[equality_key(new)])
