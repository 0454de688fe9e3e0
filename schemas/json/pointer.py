"""JSON Pointers, the patterns that policies write with them, and lookups in a document.

A pattern is a pointer in which `*` stands for any one key or index, and `**` for any number of
them, including none. In a plain pointer both are ordinary keys. A pattern *names* the values that
it matches exactly, and it *covers* those values and everything inside them.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import TypeAlias

from .values import MISSING, Json

ANY_DEPTH = "**"

Tails: TypeAlias = frozenset[tuple[str, ...]]
"""What is left to match of some patterns, partway down a document.

For example, at /a the pattern /a/*/b has the tail ("*", "b").
"""

_POINTER = re.compile(r"(?:/(?:[^/~]|~[01])*+)*+")
_ANY_INDEX = re.compile(r"(?<=/)[0-9]+(?=/|\Z)")
_GAP = re.compile(r"[ \t\r\n,:]*")
_skip = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode


def is_pointer(text: str) -> bool:
    return _POINTER.fullmatch(text) is not None if "~" in text else text[:1] in ("", "/")


def index_of(key: str) -> int | None:
    """The list index that a key stands for: "12" gives 12, but "012", "-1" and "a" give None."""
    return index if key.isdecimal() and len(key) < 19 and str(index := int(key)) == key else None


def split(pointer: str) -> tuple[str, ...]:
    if "~" not in pointer:
        return tuple(pointer.split("/")[1:])
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:])


def join(parts: Iterable[str | int]) -> str:
    return reduce(child, parts, "")


def child(pointer: str, key: str | int) -> str:
    if isinstance(key, int) or not ("~" in key or "/" in key):
        return f"{pointer}/{key}"
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"


def parent(pointer: str) -> str:
    return pointer.rpartition("/")[0]


def label(pointer: str) -> str:
    """The pointer for use in a message. The empty pointer becomes "the root"."""
    return pointer or "the root"


def starred(pointer: str) -> str:
    """The pointer with `*` for each list index, so /lines/0/sku and /lines/1/sku become equal."""
    return _ANY_INDEX.sub("*", pointer)


def within(pointer: str, ancestor: str) -> bool:
    """Whether `pointer` is `ancestor` or below it. Both are plain pointers, so `*` is a key."""
    return pointer == ancestor or pointer.startswith(ancestor + "/")


def lineage(pointer: str) -> list[str]:
    """The pointer and each of its ancestors: /a/b gives "/a/b", "/a" and ""."""
    found = [pointer]
    while pointer:
        found.append(pointer := pointer.rpartition("/")[0])
    return found


def related(a: str, b: str) -> bool:
    """Whether two pointers are equal, or one is inside the other."""
    return within(a, b) or within(b, a)


@lru_cache(maxsize=4096)
def spread(tails: Tails) -> Tails:
    """Add the ways in which a leading `**` can match no key: the tail ("**", "a") adds ("a",)."""
    found = set(tails)
    for tail in tails:
        while tail[:1] == (ANY_DEPTH,):
            found.add(tail := tail[1:])
    return frozenset(found)


def advance(tails: Tails, key: str | None, *, star: bool = True) -> Tails:
    """Match one key against each tail, and return what is left of the tails that match.

    A `key` of None stands for any key that no pattern mentions. If `star` is false, `*` does not
    match the key.
    """
    heads = (key, "*") if star else (key,)
    return frozenset(
        tail if tail[0] == ANY_DEPTH else tail[1:]
        for tail in spread(tails)
        if tail and (tail[0] == ANY_DEPTH or tail[0] in heads)
    )


def _tails_at(pattern: str, pointer: str, *, is_pattern: bool = False) -> Tails:
    tails = frozenset([split(pattern)])
    for key in split(pointer):
        tails = advance(tails, key, star=not (is_pattern and key == ANY_DEPTH))
    return tails


def rests(pattern: str, pointer: str) -> list[str]:
    """The pattern made relative to the value at `pointer`: /a/*/b at /a/0 gives ["/b"]."""
    return sorted(map(join, _tails_at(pattern, pointer)))


def overlaps(pattern: str, pointer: str) -> bool:
    """Whether the pattern matches `pointer`, one of its ancestors or one of its descendants."""
    for wanted, part in zip(pattern.split("/"), pointer.split("/"), strict=False):
        if wanted == ANY_DEPTH:
            return True
        if wanted != part and wanted != "*":
            return False
    return True


def covers(pattern: str, pointer: str) -> bool:
    """Whether the pattern matches `pointer` or one of its ancestors."""
    if "*" not in pattern:
        return pointer == pattern or pointer.startswith(pattern + "/")  # `within`, but faster
    if ANY_DEPTH in pattern:
        return names(child(pattern, ANY_DEPTH), pointer)
    return pattern.count("/") <= pointer.count("/") and overlaps(pattern, pointer)


def names(pattern: str, pointer: str) -> bool:
    """Whether the pattern matches `pointer` exactly."""
    if ANY_DEPTH in pattern:
        return () in spread(_tails_at(pattern, pointer))
    return pattern.count("/") == pointer.count("/") and overlaps(pattern, pointer)


def includes(pattern: str, other: str, *, below: bool = True) -> bool:
    """Whether `pattern` certainly covers all that the pattern `other` matches: /a covers /a/*/b.

    If `below` is false, `pattern` must match those values exactly, and not just their ancestors.
    """
    pattern = child(pattern, ANY_DEPTH) if below else pattern
    return () in spread(_tails_at(pattern, other, is_pattern=True))


def meet(one: str, other: str) -> bool:
    """Whether two patterns can overlap, as /a/*/b and /a/0 do."""
    for pair in zip(one.split("/"), other.split("/"), strict=False):
        if ANY_DEPTH in pair:
            return True
        if pair[0] != pair[1] and "*" not in pair:
            return False
    return True


def covered(patterns: Iterable[str], pointer: str) -> bool:
    """Whether any of the patterns matches the pointer or one of its ancestors."""
    for pattern in patterns:  # noqa: SIM110 - a generator costs more than the test, on a hot path
        if not pattern or covers(pattern, pointer):
            return True
    return False


def all_covered(patterns: Collection[str], pointers: Iterable[str]) -> bool:
    return "" in patterns or all(covered(patterns, pointer) for pointer in pointers)


def member(value: Json, key: str) -> Json:
    """The value under one key or index, or MISSING."""
    if isinstance(value, dict):
        return value.get(key, MISSING)
    if isinstance(value, list) and (index := index_of(key)) is not None and index < len(value):
        return value[index]
    return MISSING


def get(document: Json, pointer: str) -> Json:
    """The value at `pointer`, or MISSING."""
    for key in split(pointer):
        document = document.get(key, MISSING) if type(document) is dict else member(document, key)
    return document


def members(value: Json) -> Iterable[tuple[str | int, Json]]:
    """The keys or indexes of a container with their values; nothing for a scalar."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def find(document: Json, pattern: str) -> Iterator[tuple[str, Json]]:
    """Yield (pointer, value) for each value in the document that the pattern matches."""
    if ANY_DEPTH in pattern:
        return _find_at_any_depth(document, frozenset([split(pattern)]), "")
    return _find(document, _runs(pattern), "")


def _find_at_any_depth(value: Json, tails: Tails, here: str) -> Iterator[tuple[str, Json]]:
    if () in spread(tails):
        yield here, value
    named, for_others = _next_steps(tails)
    for key, item in members(value):
        left = named.get(str(key), for_others)
        if left and (isinstance(item, (dict, list)) or () in spread(left)):
            yield from _find_at_any_depth(item, left, child(here, key))


@lru_cache(maxsize=1024)
def _next_steps(tails: Tails) -> tuple[dict[str, Tails], Tails]:
    """Precompute `advance`: its result for each key that starts a tail, and for all other keys."""
    heads = {tail[0] for tail in spread(tails) if tail}
    return {key: advance(tails, key) for key in heads}, advance(tails, None)


@lru_cache(maxsize=1024)
def _runs(pattern: str) -> tuple[tuple[tuple[str, ...], str], ...]:
    """Split a pattern at each `*`: /a/b/*/c gives (("a", "b"), "/a/b") and (("c",), "/c")."""
    return tuple((split(run), run) for run in re.split(r"/\*(?=/|\Z)", pattern))


def _find(
    value: Json, runs: Sequence[tuple[tuple[str, ...], str]], here: str
) -> Iterator[tuple[str, Json]]:
    keys, text = runs[0]
    for key in keys:
        if (value := member(value, key)) is MISSING:
            return
    if len(runs) == 1:
        yield here + text, value
        return
    for name, item in members(value):
        yield from _find(item, runs[1:], child(here + text, name))


def slots(document: Json, pattern: str) -> Iterator[tuple[str, Json]]:
    """Like `find`, but also yields MISSING for each object that lacks the pattern's last key.

    A pattern such as /**/id is the exception. Every object in the document would qualify, so only
    keys that are present are yielded.
    """
    if not pattern or pattern.endswith(("/*", "/**")) or parent(pattern).endswith("/**"):
        yield from find(document, pattern)
        return
    key = split(pattern)[-1]
    for here, holder in find(document, parent(pattern)):
        value = member(holder, key)
        if value is not MISSING or isinstance(holder, dict):
            yield child(here, key), value


def leaves(value: Json, here: str = "") -> Iterator[tuple[str, Json]]:
    """Each scalar and each empty container in a value, with its pointer."""
    if isinstance(value, dict | list) and value:
        for key, item in members(value):
            yield from leaves(item, child(here, key))
    else:
        yield here, value


def walk(value: Json) -> Iterator[Json]:
    """The value and every value inside it, outermost first. Use `leaves` if you need pointers."""
    pending = [value]
    for each in pending:
        yield each
        if isinstance(each, dict):
            pending += each.values()
        elif isinstance(each, list):
            pending += each


def span(text: bytes, pointer: str) -> tuple[int, int]:
    """The start and end offsets of the value at `pointer` in a JSON text.

    This lets a caller replace one value and keep every other byte. `text` must be strict JSON that
    has a value at `pointer`.
    """
    # Latin-1 gives one character for each byte, so that offsets are in bytes. This is safe because
    # JSON's punctuation is ASCII, and a multi-byte UTF-8 character contains no ASCII bytes.
    letters = text.decode("latin-1")

    def after_gap(at: int) -> int:
        gap = _GAP.match(letters, at)
        assert gap is not None
        return gap.end()

    def after_value(at: int) -> int:
        return after_gap(_skip(letters, at)[1])

    at = after_gap(0)
    for wanted in split(pointer):
        is_list, at = letters[at] == "[", after_gap(at + 1)
        if is_list:
            for _ in range(int(wanted)):
                at = after_value(at)
            continue
        while True:
            key, end = _skip(letters, at)
            if not key.isascii():
                key = json.loads(text[at:end].decode())
            at = after_gap(end)
            if key == wanted:
                break
            at = after_value(at)
    return at, _skip(letters, at)[1]
