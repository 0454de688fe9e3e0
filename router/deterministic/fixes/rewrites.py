"""The other forms in which a model may have written a right value, for the `lossless` search.

Each rewrite takes a `Candidate` and yields what else its value could be read as: 12 for "12", or
["a"] for "a". It need not check that the result is valid or the only reading, since `lossless.py`
does that. But it must never add, drop or guess content. `RANKS`, at the end, lists them all.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress

from ....schemas.issue import Issue
from ....schemas.json.values import MISSING, Json, Number, parse, parse_trusted, show
from ....schemas.json_schema.index import SchemaIndex, SchemaNode
from ....schemas.json_schema.unknown_keys import WRAPPERS
from ....schemas.outcome import Reason
from ....schemas.text.dates import read_date
from ....schemas.text.numbers import read_number
from ....schemas.text.spelling import only_name, respells
from ....schemas.text.times import read_datetime, read_time
from ....schemas.text.words import UNSPACED, bare
from ..framing import frame
from .fix import Candidate, CannotFix
from .values import cast_of, option_of

_LITERALS = {"true": True, "false": False, "none": None, "null": None}
_ANYTHING = SchemaIndex({})
_BRACKETED = re.compile(r"\s*(?:```\w*\s*)?[\[{].*[\]}]\s*(?:```\s*)?", re.DOTALL)
# Framing notes which mean that text was dropped. Inside a string value, that text may be content.
_LEAVES_TEXT_OUT = {"comment", "prose", "reasoning", "repeated_document"}
_SEPARATOR = re.compile(r"\s*[,;|\n\u060c\u061b\u3001\uff0c\uff1b]\s*")
_ENTITY = re.compile(r"&#?\w{1,32};")
# An ISO 8601 date-time with optional separators. Without the T, it could be just a long number.
_COMPACT = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)T(\d\d):?(\d\d)(?::?(\d\d)(\.\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_MAX_WRITTEN = 200
# Matches a single name, address or path, after each letter and digit has been replaced by `a`. A
# slash may mean "or", as in `red/green`, so a path must also have a root, a final slash or a
# suffix.
_ONE_TOKEN = re.compile(
    r"""
      (?: [@#] | NAME [@:=] )? NAME                     # attic, #news, a@x.com, redis:7, A=1
    | a+ :// NAME (?: :a+ )? (?: / NAME? )* (?: \# NAME )?   # a URL
    | (?: [.~]{0,2} | a: ) (?: / NAME? )+               # /tmp/x, ./src, C:/x
    | (?: \.? FOLDER / )+ (?: NAME? [.*] a* )?          # src/, src/*, src/main.py
    """.replace("NAME", "[-_.*~%a]+").replace("FOLDER", "[-_*a]+"),
    re.VERBOSE,
)
# A range, such as 3-7, A1-A5 and 9:00-9:30.
_RANGE = re.compile(r"([^\d-]*+)\d++(?:[.:]\d++)?(?:[-~]|\.\.)\1\d++(?:[.:]\d++)?")
_UNSPACED = re.compile(f"[{UNSPACED}]")  # in these scripts, one token may be many words
_MAX_ITEM = 500


def enum_case(candidate: Candidate) -> Iterator[Json]:
    if (option := option_of(candidate.value, candidate.place.options)) is not MISSING:
        yield option


def cast(candidate: Candidate) -> Iterator[Json]:
    if (value := cast_of(candidate.ctx, candidate.value, candidate.place.types)) is not MISSING:
        yield value


def enum_spelling(candidate: Candidate) -> Iterator[Json]:
    """An option in another style: "InProgress" for `in_progress`, or true for "True"."""
    text = str(candidate.value) if isinstance(candidate.value, bool) else candidate.value
    if isinstance(text, str) and (option := only_name(text, candidate.place.options)) is not None:
        yield option


def escaped_option(candidate: Candidate) -> Iterator[Json]:
    """An option that was escaped once too often, for HTML or JSON: "R&amp;D" for "R&D"."""
    if not (isinstance(candidate.value, str) and candidate.place.options):
        return
    readings = [_ENTITY.sub(lambda found: html.unescape(found[0]), candidate.value)]
    with suppress(ValueError):
        readings.append(parse(f'"{candidate.value}"'.encode()))
    yield from (
        text for text in readings if text != candidate.value and text in candidate.place.options
    )


def quoted_word(candidate: Candidate) -> Iterator[Json]:
    """A literal in a string: "True" for true, or "None" for null."""
    if isinstance(candidate.value, str) and len(candidate.value) < _MAX_WRITTEN:
        meant = _LITERALS.get(candidate.value.strip().casefold(), MISSING)
        if meant is not MISSING and candidate.place.allows_type(meant):
            yield meant


def quoted_json(candidate: Candidate) -> Iterator[Json]:
    """A list or an object in a string, in any loose JSON that framing can read."""
    if isinstance(candidate.value, str) and _BRACKETED.fullmatch(candidate.value):
        framed = frame(candidate.value, _ANYTHING, None)
        if not isinstance(framed, Issue) and _LEAVES_TEXT_OUT.isdisjoint(framed.notes):
            yield parse_trusted(framed.text)


def joined_options(candidate: Candidate) -> Iterator[Json]:
    """Several options in one string: "red, green" for ["red", "green"].

    Free text is never split, because a comma there may be part of a single item.
    """
    if not (isinstance(candidate.value, str) and "array" in candidate.place.types):
        return
    item, text = candidate.place.member("0", []), candidate.value.strip()
    if not (item.choices and item.options):
        return
    separator = _SEPARATOR if _SEPARATOR.search(text) else re.compile(r"\s+")
    parts = separator.split(text)
    # If an option itself contains a separator ("red, white"), several parts could be that option.
    runs = ([p.casefold() for p in separator.split(option.strip())] for option in item.options)
    if len(parts) > 1 and not any(len(run) > 1 and _all_among(run, parts) for run in runs):
        yield parts


def _all_among(run: list[str], parts: list[str]) -> bool:
    return set(run) <= {part.casefold() for part in parts}


def written_number(candidate: Candidate) -> Iterator[Json]:
    """A number with separators: "1.234,5" for 1234.5."""
    if not (candidate.place.types & {"integer", "number"} and _has_digits(candidate.value)):
        return
    if (number := read_number(candidate.value, _locale(candidate))) is not None:
        text = f"{number:f}"
        whole = "." not in text or ("number" not in candidate.place.types and number == int(number))
        yield int(number) if whole else Number(text)


def written_date(candidate: Candidate) -> Iterator[Json]:
    """A date or time in everyday form: "4 March 2027" for "2027-03-04"."""
    if not _has_digits(candidate.value):
        return
    for name in dict.fromkeys(candidate.place.keywords("format")):
        found: object = None
        if name == "date":
            found = read_date(candidate.value, _locale(candidate))
        elif name in ("date-time", "iso-date-time"):
            found = _date_and_time(candidate, needs_offset=name == "date-time")
        elif name in ("time", "iso-time"):
            found = read_time(candidate.value)
        if found is not None:
            yield str(found)


def _date_and_time(candidate: Candidate, *, needs_offset: bool) -> str | None:
    if not (compact := _COMPACT.fullmatch(candidate.value.strip())):
        return read_datetime(candidate.value, _locale(candidate))
    year, month, day, hour, minute, second, fraction, zone = compact.groups("")
    text = f"{year}-{month}-{day}T{hour}:{minute}:{second or '00'}{fraction}"
    if zone or needs_offset:
        return read_datetime(text + zone, _locale(candidate))
    return text if read_datetime(f"{text}Z", _locale(candidate)) else None


def _has_digits(value: Json) -> bool:
    return isinstance(value, str) and len(value) < _MAX_WRITTEN and any(map(str.isnumeric, value))


def _locale(candidate: Candidate) -> str | None:
    context = candidate.ctx.case.input.context
    locale = candidate.ctx.contract_type.locale(context)
    if locale is None and context.get("locale") is not None:
        message = (
            f"expected `locale` in the context to be like de_DE, got {show(context['locale'])}"
        )
        raise CannotFix(Reason.BAD_INPUT, message)
    return locale


def _is_wrapper(candidate: Candidate, key: str) -> bool:
    """Whether the key is a usual wrapper such as `arguments`, or just names the value inside."""
    own = [candidate.key or "", *candidate.place.titles]
    own += [] if candidate.path else [candidate.ctx.contract_type.name]
    return bool(key) and any(respells(key, name) for name in (*WRAPPERS, *own))


def wrapper(candidate: Candidate) -> Iterator[Json]:
    """A value inside a needless object: {"arguments": {...}} for {...}.

    An entry of a map is never unwrapped, because the model may have meant that extra level.
    """
    if isinstance(candidate.value, dict) and len(candidate.value) == 1 and not candidate.in_map:
        ((key, inner),) = candidate.value.items()
        if _is_wrapper(candidate, key) and not candidate.place.describes(key, candidate.value):
            yield inner


def list_of_one(candidate: Candidate) -> Iterator[Json]:
    """A value inside a needless list: [5] for 5. An entry of a map is never unwrapped."""
    if isinstance(candidate.value, list) and len(candidate.value) == 1 and not candidate.in_map:
        (only,) = candidate.value
        if "array" not in candidate.place.types or isinstance(only, list | str):
            yield only


def one_for_list(candidate: Candidate) -> Iterator[Json]:
    """A single item without its list: "a" for ["a"].

    This is not done inside a list, where [1, 2] could mean [[1, 2]] as well as [[1], [2]].
    """
    value, place = candidate.value, candidate.place
    if "array" not in place.types or place.allows_type(value) or value is None:
        return
    if (
        candidate.key is not None
        and "list_of_one" not in candidate.made
        and _is_one_item(candidate)
    ):
        yield [value]


def _is_one_item(candidate: Candidate) -> bool:
    """Whether the value is surely one item of the list.

    The value must already have the items' type: 3 for a list of names may be a count, not a name.
    """
    value, item = candidate.value, candidate.place.member("0", [])
    if not item.allows_type(value):
        return False
    if isinstance(value, str):
        if only_name(value, item.options) is not None:
            return True
        return item.accepts(value) and (_is_token(value) or _cannot_be_split(value, item))
    if not isinstance(value, dict):
        return "string" not in item.types and bool(value)  # 0 and false may mean "none"
    if not item.names:  # the object may really be the list, with a key for each item
        return not all(key.isdecimal() or isinstance(v, dict | list) for key, v in value.items())
    return is_meant_for(value, item)


def _is_token(text: str) -> bool:
    """Whether a text is a single word, name, address or path, other than "none" or "null"."""
    if len(text) > _MAX_ITEM or _UNSPACED.search(text) or _RANGE.fullmatch(text) or "..." in text:
        return False
    form = "".join("a" if unicodedata.category(char)[0] in "LMN" else char for char in text)
    return (
        _ONE_TOKEN.fullmatch(form) is not None
        and ("a" in form or "*" in form)
        and _LITERALS.get(text.casefold(), "") is not None
    )


def _cannot_be_split(text: str, item: SchemaNode) -> bool:
    """Whether the item's format or pattern is so strict that the text cannot hold two items."""
    if len(text) > _MAX_ITEM or not (item.keywords("format") or item.keywords("pattern")):
        return False
    cuts = range(1, len(text))
    first = next((cut for cut in cuts if item.accepts(text[:cut])), len(text))
    return len(text) > 1 and not any(item.accepts(text[cut:]) for cut in cuts if cut >= first)


def bare_list(candidate: Candidate) -> Iterator[Json]:
    """A list without the object around it: [...] for {"items": [...]}.

    The field must be required. Nothing suggests that an optional one, such as `exclude`, was meant.
    """
    if isinstance(candidate.value, list) and "array" not in candidate.place.types:
        for name in candidate.place.names:
            holder = {name: candidate.value}
            is_list = "array" in candidate.place.member(name, holder).types
            if is_list and candidate.place.requires(name, holder):
                yield holder


def is_meant_for(value: Json, place: SchemaNode) -> bool:
    """False for an object that has none of the schema's keys, and so is valid only by accident."""
    if not (isinstance(value, dict) and place.names):
        return True
    return not set(map(bare, value)).isdisjoint(map(bare, place.names))


Rewrite = Callable[[Candidate], Iterator[Json]]

# The rewrites in order of priority. The search stops at the first group that gives a valid value,
# so `lossless` repairs all that the `enums` and `casts` keys would, even if a later rewrite offers
# another reading. Add new rewrites to the last group. Stored outcomes contain these names, so never
# change one.
RANKS: tuple[dict[str, Rewrite], ...] = (
    {"enum_case": enum_case},
    {"cast": cast},
    {
        "enum_spelling": enum_spelling,
        "escaped_option": escaped_option,
        "quoted_word": quoted_word,
        "quoted_json": quoted_json,
        "joined_options": joined_options,
        "written_number": written_number,
        "written_date": written_date,
        "wrapper": wrapper,
        "list_of_one": list_of_one,
        "one_for_list": one_for_list,
        "bare_list": bare_list,
    },
)
