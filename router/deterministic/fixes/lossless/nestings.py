"""The same values, with one level of nesting more or less."""

import re
import unicodedata
from collections.abc import Iterator

from .....schemas.json.values import Json
from .....schemas.json_schema.keys import WRAPPERS
from .....schemas.json_schema.schema_index.node import SchemaNode
from .....schemas.text.spelling import bare, only_name, respells
from ..fix import Candidate
from .spellings import WORDS

# The forms of one name, address or path, where `a` stands for any letter or digit. A slash may
# mean "or", as in `red/green`, so it needs another sign of a path.
_ONE_TOKEN = re.compile(
    r"""
      (?: [@#] | NAME [@:=] )? NAME                     # attic, #news, a@x.com, redis:7, A=1
    | a+ :// NAME (?: :a+ )? (?: / NAME? )* (?: \# NAME )?   # a URL
    | (?: [.~]{0,2} | a: ) (?: / NAME? )+               # /tmp/x, ./src, C:/x
    | (?: \.? FOLDER / )+ (?: NAME? [.*] a* )?          # src/, src/*, src/main.py
    """.replace("NAME", "[-_.*~%a]+").replace("FOLDER", "[-_*a]+"),
    re.VERBOSE,
)
# Such as 3-7, A1-A5 and 9:00-9:30.
_RANGE = re.compile(r"([^\d-]*+)\d++(?:[.:]\d++)?(?:[-~]|\.\.)\1\d++(?:[.:]\d++)?")
# In these scripts no space stands between words: Thai to Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u31ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_MAX_ITEM = 500


def is_wrapper(spot: Candidate, key: str) -> bool:
    """Whether the key is a conventional one, or the name of what it holds."""
    own = [spot.key or "", *spot.place.titles]
    own += [] if spot.path else [spot.site.contract_type.name]
    return bool(key) and any(respells(key, name) for name in (*WRAPPERS, *own))


def wrapper(spot: Candidate) -> Iterator[Json]:
    """Not in a map, where the writer may have meant a section with one entry."""
    if isinstance(spot.value, dict) and len(spot.value) == 1 and not spot.in_map:
        ((key, inner),) = spot.value.items()
        if is_wrapper(spot, key) and not spot.place.describes(key, spot.value):
            yield inner


def list_of_one(spot: Candidate) -> Iterator[Json]:
    """Not in a map either."""
    if isinstance(spot.value, list) and len(spot.value) == 1 and not spot.in_map:
        (only,) = spot.value
        if "array" not in spot.place.types or isinstance(only, list | str):
            yield only


def one_for_list(spot: Candidate) -> Iterator[Json]:
    """Not inside a list, where [1, 2] could be [[1, 2]] as well as [[1], [2]]."""
    value, place = spot.value, spot.place
    if "array" not in place.types or place.allows_type(value) or value is None:
        return
    if spot.key is not None and "list_of_one" not in spot.made and _is_one_item(spot):
        yield [value]


def _is_one_item(spot: Candidate) -> bool:
    """The value must have an item's type already: 3 for a list of names may be their number."""
    value, item = spot.value, spot.place.member("0", [])
    if not item.allows_type(value):
        return False
    if isinstance(value, str):
        if only_name(value, item.options) is not None:
            return True
        return item.accepts(value) and (_is_token(value) or _is_vouched_for(value, item))
    if not isinstance(value, dict):
        return "string" not in item.types and bool(value)  # 0 and false may mean "none"
    if not item.names:  # it may hold the items, each under a key
        return not all(key.isdecimal() or isinstance(v, dict | list) for key, v in value.items())
    return is_meant_for(value, item)


def _is_token(text: str) -> bool:
    """Whether a text is one word, name, address or path, and does not stand for nothing."""
    if len(text) > _MAX_ITEM or _UNSPACED.search(text) or _RANGE.fullmatch(text) or "..." in text:
        return False
    form = "".join("a" if unicodedata.category(char)[0] in "LMN" else char for char in text)
    return (
        _ONE_TOKEN.fullmatch(form) is not None
        and ("a" in form or "*" in form)
        and WORDS.get(text.casefold(), "") is not None
    )


def _is_vouched_for(text: str, item: SchemaNode) -> bool:
    """Whether the item's format or pattern is so strict that the text cannot hold two items."""
    if len(text) > _MAX_ITEM or not (item.keywords("format") or item.keywords("pattern")):
        return False
    cuts = range(1, len(text))
    first = next((cut for cut in cuts if item.accepts(text[:cut])), len(text))
    return len(text) > 1 and not any(item.accepts(text[cut:]) for cut in cuts if cut >= first)


def bare_list(spot: Candidate) -> Iterator[Json]:
    """Only into a required field. Nothing says that an optional one, like `exclude`, was meant."""
    if isinstance(spot.value, list) and "array" not in spot.place.types:
        for name in spot.place.names:
            holder = {name: spot.value}
            is_list = "array" in spot.place.member(name, holder).types
            if is_list and spot.place.requires(name, holder):
                yield holder


def is_meant_for(value: Json, place: SchemaNode) -> bool:
    """An object that has none of the keys fits an open schema only by saying nothing to it."""
    if not (isinstance(value, dict) and place.names):
        return True
    return not set(map(bare, value)).isdisjoint(map(bare, place.names))
