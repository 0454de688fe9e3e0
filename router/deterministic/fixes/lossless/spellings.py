"""What else a scalar may spell: an option, a number, a date, or a whole list or object."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress

from .....schemas.issue import Issue
from .....schemas.json.values import MISSING, Json, Number, parse, parse_trusted, show
from .....schemas.json_schema.schema_index import Outline
from .....schemas.outcome import Reason
from .....schemas.text.dates import read_date
from .....schemas.text.numbers import read_number
from .....schemas.text.spelling import only_name
from .....schemas.text.times import read_datetime, read_time
from ...framing import frame
from ..casts import cast_of
from ..declared import option_of
from ..fix import Candidate, CannotFix

WORDS = {"true": True, "false": False, "none": None, "null": None}
_ANYTHING = Outline({})
_BRACKETED = re.compile(r"\s*(?:```\w*\s*)?[\[{].*[\]}]\s*(?:```\s*)?", re.DOTALL)
# Around a whole reply these are a model's chatter. Inside a value they may be its content.
_LEAVES_TEXT_OUT = {"comment", "prose", "reasoning", "repeated_document"}
_JOINT = re.compile(r"\s*[,;|\n\u060c\u061b\u3001\uff0c\uff1b]\s*")
_ENTITY = re.compile(r"&#?\w{1,32};")
# ISO 8601 without its separators. Only the T tells it from a long number.
_COMPACT = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)T(\d\d):?(\d\d)(?::?(\d\d)(\.\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?",
    re.ASCII,
)
_MAX_WRITTEN = 200


def enum_case(spot: Candidate) -> Iterator[Json]:
    if (option := option_of(spot.value, spot.place.options)) is not MISSING:
        yield option


def cast(spot: Candidate) -> Iterator[Json]:
    if (value := cast_of(spot.site, spot.value, spot.place.types)) is not MISSING:
        yield value


def enum_spelling(spot: Candidate) -> Iterator[Json]:
    """As "InProgress" for `in_progress`, an accent that is typed apart, and true for "True"."""
    text = str(spot.value) if isinstance(spot.value, bool) else spot.value
    if isinstance(text, str) and (option := only_name(text, spot.place.options)) is not None:
        yield option


def escaped_option(spot: Candidate) -> Iterator[Json]:
    """An option that was escaped once too often, for HTML or for JSON. Free text is left alone."""
    if not (isinstance(spot.value, str) and spot.place.options):
        return
    readings = [_ENTITY.sub(lambda found: html.unescape(found[0]), spot.value)]
    with suppress(ValueError):
        readings.append(parse(f'"{spot.value}"'.encode()))
    yield from (text for text in readings if text != spot.value and text in spot.place.options)


def quoted_word(spot: Candidate) -> Iterator[Json]:
    if isinstance(spot.value, str) and len(spot.value) < _MAX_WRITTEN:
        meant = WORDS.get(spot.value.strip().casefold(), MISSING)
        if meant is not MISSING and spot.place.allows_type(meant):
            yield meant


def quoted_json(spot: Candidate) -> Iterator[Json]:
    if isinstance(spot.value, str) and _BRACKETED.fullmatch(spot.value):
        framed = frame(spot.value, _ANYTHING, None)
        if not isinstance(framed, Issue) and _LEAVES_TEXT_OUT.isdisjoint(framed.notes):
            yield parse_trusted(framed.text)


def joined_options(spot: Candidate) -> Iterator[Json]:
    """Only a list of options is split: in a free text, a comma may belong to one item."""
    if not (isinstance(spot.value, str) and "array" in spot.place.types):
        return
    item, text = spot.place.member("0", []), spot.value.strip()
    if not (item.choices and item.options):
        return
    joint = _JOINT if _JOINT.search(text) else re.compile(r"\s+")
    parts = joint.split(text)
    # An option that has a joint in it could be several of the parts.
    runs = ([p.casefold() for p in joint.split(option.strip())] for option in item.options)
    if len(parts) > 1 and not any(len(run) > 1 and _among(run, parts) for run in runs):
        yield parts


def _among(run: list[str], parts: list[str]) -> bool:
    return set(run) <= {part.casefold() for part in parts}


def written_number(spot: Candidate) -> Iterator[Json]:
    if not (spot.place.types & {"integer", "number"} and _has_digits(spot.value)):
        return
    if (number := read_number(spot.value, _locale(spot))) is not None:
        text = f"{number:f}"
        whole = "." not in text or ("number" not in spot.place.types and number == int(number))
        yield int(number) if whole else Number(text)


def written_date(spot: Candidate) -> Iterator[Json]:
    for name in dict.fromkeys(spot.place.keywords("format")) if _has_digits(spot.value) else ():
        found: object = None
        if name == "date":
            found = read_date(spot.value, _locale(spot))
        elif name in ("date-time", "iso-date-time"):
            found = _date_and_time(spot, needs_offset=name == "date-time")
        elif name in ("time", "iso-time"):
            found = read_time(spot.value, _locale(spot))
        if found is not None:
            yield str(found)


def _date_and_time(spot: Candidate, *, needs_offset: bool) -> str | None:
    if not (compact := _COMPACT.fullmatch(spot.value.strip())):
        return read_datetime(spot.value, _locale(spot))
    year, month, day, hour, minute, second, fraction, zone = compact.groups("")
    text = f"{year}-{month}-{day}T{hour}:{minute}:{second or '00'}{fraction}"
    if zone or needs_offset:
        return read_datetime(text + zone, _locale(spot))
    return text if read_datetime(f"{text}Z", _locale(spot)) else None


def _has_digits(value: Json) -> bool:
    return isinstance(value, str) and len(value) < _MAX_WRITTEN and any(map(str.isnumeric, value))


def _locale(spot: Candidate) -> str | None:
    context = spot.site.case.input.context
    locale = spot.site.contract_type.locale(context)
    if locale is None and context.get("locale") is not None:
        message = (
            f"expected `locale` in the context to be like de_DE, got {show(context['locale'])}"
        )
        raise CannotFix(Reason.BAD_INPUT, message)
    return locale
