"""The real difference between two documents, whatever a patch claimed."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from ...schemas.json.pointer import child, get, leaves, members, within
from ...schemas.json.values import MISSING, Json, digest, parse_exact, same
from ...schemas.patch import Operation

Pair = tuple[int | None, int | None]
_JOINING = {"and", "or"}
# Thai, kana and Chinese characters are written without spaces, so each counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3041-\u30fa\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?<!\w)-(?=[0-9]))?[^\W_{_UNSPACED}]+(?:[+#]++(?!\w))?")


def _alike(before: Json, after: Json) -> bool:
    return isinstance(before, dict | list) and type(before) is type(after)


def changes(before: Json, after: Json, here: str = "") -> Iterator[str]:
    """Each pointer whose value differs. An item that only shifted counts: its pointer changed."""
    if _alike(before, after):
        old, new = dict(members(before)), dict(members(after))
        for key in old | new:
            yield from changes(old.get(key, MISSING), new.get(key, MISSING), child(here, key))
    elif not same(before, after):
        yield here


def diff(before: Json, after: Json, here: str = "") -> Iterator[Operation]:
    """A patch from one to the other. Lists are edited from the end, so no index drifts."""
    if not _alike(before, after):
        if not same(before, after):
            yield {"op": "replace", "path": here, "value": after}
    elif isinstance(before, dict):
        for key in before | after:
            if key not in after:
                yield {"op": "remove", "path": child(here, key)}
            elif key not in before:
                yield {"op": "add", "path": child(here, key), "value": after[key]}
            else:
                yield from diff(before[key], after[key], child(here, key))
    else:
        position = len(before)
        for old, new in reversed(_align(before, after)):
            position = position if old is None else old
            if new is None:
                yield {"op": "remove", "path": child(here, position)}
            elif old is None:
                yield {"op": "add", "path": child(here, position), "value": after[new]}
            else:
                yield from diff(before[old], after[new], child(here, old))


def losses(before: Json, after: Json, failing: Collection[str], here: str = "") -> Iterator[str]:
    """Each pointer in `before` whose content is gone: dropped, emptied or written over.

    `failing` are the pointers known to be wrong, which a repair is expected to rewrite.
    """
    if not _alike(before, after):
        if after is MISSING or _emptied(before, after) or _loses_text(before, after):
            yield here
    elif isinstance(before, dict):
        for key, item in before.items():
            yield from losses(item, after.get(key, MISSING), failing, child(here, key))
    else:
        yield from _lost_items(before, after, failing, here)


def _loses_text(before: Json, after: Json) -> bool:
    """Whether a scalar lost some of its words in becoming a list or an object."""
    if unpacks(before, after):
        return False
    if isinstance(after, list):
        return bool((_words(before) - _words(after)).keys() - _JOINING)
    return isinstance(after, dict) and loses_words(before, after)


def unpacks(before: Json, after: Json) -> bool:
    """Whether a text that held a list or an object as JSON has become just that."""
    if not (isinstance(before, str) and isinstance(after, dict | list)):
        return False
    try:
        return same(parse_exact(before.encode()), after)
    except ValueError:
        return False


def loses_words(before: Json, after: Json) -> bool:
    """Whether a text of three words or more lacks any of them now. A shorter one may be a code."""
    return (words := _words(before)).total() >= 3 and bool(words - _words(after))


def _words(value: Json) -> Counter[str]:
    """A key counts, since "size: 4" loses nothing as {"size": 4}."""
    if not isinstance(value, dict | list):
        text = str(value) if isinstance(value, str | int | float) else ""
        return Counter(_WORD.findall(text.casefold()))
    words: Counter[str] = Counter()
    for key, item in members(value):
        words.update(_words(item))
        if isinstance(key, str):
            words.update(_words(key))
    return words


def _emptied(before: Json, after: Json) -> bool:
    if before is None or before in ("", [], {}):
        return False
    blank = after is None or after in ([], {}) or (isinstance(after, str) and not after.strip())
    return not same(before, after) and (blank or isinstance(before, dict | list))


def _lost_items(
    before: list[Json], after: list[Json], failing: Collection[str], here: str
) -> Iterator[str]:
    pairs = [
        (old, new)
        for old, new in _align(before, after)
        if old is None or new is None or not same(before[old], after[new])
    ]
    arrived = [after[new] for _, new in pairs if new is not None]
    for old, new in pairs:
        if old is None:
            continue
        moved = next((i for i, item in enumerate(arrived) if same(item, before[old])), None)
        if moved is not None:
            del arrived[moved]
        elif new is None or _written_over(before, old, after[new], failing, here):
            yield child(here, old)
        else:
            yield from losses(before[old], after[new], failing, child(here, old))


def _written_over(
    items: list[Json], index: int, new: Json, failing: Collection[str], here: str
) -> bool:
    """Whether another item took this one's place: a copy of a sibling, or a stranger."""
    if not isinstance(items[index], dict | list):
        return False
    item = child(here, index)
    wrong = [path.removeprefix(item) for path in failing if path.startswith(item + "/")]
    sound = [leaf for leaf in leaves(items[index]) if not any(within(leaf[0], w) for w in wrong)]
    altered = sum(not same(value, get(new, path)) for path, value in sound)
    return altered > 0 and (altered == len(sound) > 1 or any(same(new, i) for i in items))


def _align(before: list[Json], after: list[Json]) -> list[Pair]:
    """Pairs the indexes of items that are, or most likely were, the same item."""
    shorter = min(len(before), len(after))
    head = next((i for i in range(shorter) if not same(before[i], after[i])), shorter)
    rest = shorter - head
    tail = next((i for i in range(rest) if not same(before[-1 - i], after[-1 - i])), rest)
    old, new = range(head, len(before) - tail), range(head, len(after) - tail)
    middle = _align_middle([digest(before[i]) for i in old], [digest(after[j]) for j in new], head)
    ends = [(old.stop + i, new.stop + i) for i in range(tail)]
    return [*((i, i) for i in range(head)), *middle, *ends]


def _align_middle(old: list[str], new: list[str], start: int) -> list[Pair]:
    """In place where that takes fewer edits than any shift, as when a fix makes two items equal."""
    shifted: list[Pair] = []
    edits = 0
    for tag, i, i_end, j, j_end in SequenceMatcher(None, old, new).get_opcodes():
        shifted += zip_longest(range(start + i, start + i_end), range(start + j, start + j_end))
        edits += 0 if tag == "equal" else max(i_end - i, j_end - j)
    if len(old) == len(new) and sum(a != b for a, b in zip(old, new, strict=True)) < edits:
        return [(start + i, start + i) for i in range(len(old))]
    return shifted
