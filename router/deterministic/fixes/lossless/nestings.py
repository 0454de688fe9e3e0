"""The same values, with one level of nesting more or less."""

import re
from collections.abc import Iterator

from .....schemas.json.values import Json
from .....schemas.shape.outline.place import Place
from .names import bare, only_name
from .spellings import WORDS
from .spot import Spot

# These say only "here it is". Any other key, such as `rejected_draft`, may say something about it.
_WRAPPERS = frozenset(
    {
        *("answer", "output", "response", "result", "results", "structuredoutput", "finalresult"),
        *("args", "arguments", "input", "kwargs", "parameters", "params", "properties"),
        *("toolinput", "jsontoolcall", "json", "data", "payload", "object", "root"),
        *("element", "item", "items", "list", "value", "values"),
    }
)
# What may stand between items, open a list or stand for one.
_SEVERAL = re.compile(
    r"[,;|\n\r\t\u060c\u061b\u2022\u3001\uff0c\uff1b\u2026]|\s(?:and|or|[&+/])\s"
    r"|\.\.\.|\A\s*(?:[\[{(<]|```|\Z)"
)


def is_wrapper(spot: Spot, key: str) -> bool:
    """Whether the key is a conventional one, or the name of what it holds."""
    own = [spot.key or "", *map(str, spot.place.keywords("title"))]
    own += [] if spot.path else [spot.site.contract_type.name]
    name = bare(key)
    return name in _WRAPPERS or (bool(name) and name in map(bare, own))


def wrapper(spot: Spot) -> Iterator[Json]:
    if isinstance(spot.value, dict) and len(spot.value) == 1:
        ((key, inner),) = spot.value.items()
        if is_wrapper(spot, key) and not spot.place.describes(key, spot.value):
            yield inner


def list_of_one(spot: Spot) -> Iterator[Json]:
    if isinstance(spot.value, list) and len(spot.value) == 1:
        (only,) = spot.value
        if "array" not in spot.place.types or isinstance(only, list | str):
            yield only


def one_for_list(spot: Spot) -> Iterator[Json]:
    """Not inside a list, where [1, 2] could be [[1, 2]] as well as [[1], [2]]."""
    value, place = spot.value, spot.place
    if "array" not in place.types or place.allows_type(value) or value is None:
        return
    if spot.key is not None and "list_of_one" not in spot.made and _is_one(value, place):
        yield [value]


def _is_one(value: Json, place: Place) -> bool:
    item = place.member("0", [])
    if isinstance(value, str):
        if only_name(value, item.options) is not None:
            return True
        return not _SEVERAL.search(value) and WORDS.get(value.strip().casefold(), "") is not None
    if isinstance(value, dict) and not item.names:  # it may hold the items, each under a key
        return not all(key.isdecimal() or isinstance(v, dict | list) for key, v in value.items())
    return is_meant_for(value, item)


def bare_list(spot: Spot) -> Iterator[Json]:
    if isinstance(spot.value, list) and "array" not in spot.place.types:
        for name in spot.place.names:
            holder = {name: spot.value}
            # An empty list may just as well stand for an empty object.
            wanted = spot.value or spot.place.requires(name, holder)
            if wanted and "array" in spot.place.member(name, holder).types:
                yield holder


def is_meant_for(value: Json, place: Place) -> bool:
    """An object that has none of the keys fits an open schema only by saying nothing to it."""
    if not (isinstance(value, dict) and place.names):
        return True
    return any(key in place.names or only_name(key, place.names) for key in value)
