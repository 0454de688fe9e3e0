"""Casts that lose nothing and have one reading, such as "12" to 12."""

import re
from collections.abc import Iterator
from decimal import Decimal

from ....schemas.json.values import MISSING, Json, dumps, exactly, is_number, parse_exact
from ...validator.ranges import out_of_range
from .fix import FixContext

_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_EXACT_UP_TO = 2**53  # beyond this, a float does not hold every whole number
_TRAILING_ZERO = re.compile(r"-?[0-9]+\.[0-9]+0")
_GROUPED = re.compile(r"\s*-?[1-9][0-9]{0,2}\.[0-9]{3}\s*")


def casts(site: FixContext) -> Iterator[tuple[str, Json]]:
    policy = site.contract_type.policy
    for path, value in site.wrong_values((*policy.casts, *policy.lossless)):
        wanted = site.contract_type.outline.types(path, site.contract)
        if (reading := cast_of(site, value, wanted)) is not MISSING:
            yield path, reading


def cast_of(site: FixContext, value: Json, wanted: frozenset[str]) -> Json:
    """The one reading that has a wanted type, for a value that has none; otherwise MISSING."""
    if _fits(value, wanted):
        return MISSING
    fitting = [each for each in _readings(site, value) if _fits(each, wanted)]
    return fitting[0] if len(fitting) == 1 else MISSING


def _fits(value: Json, wanted: frozenset[str]) -> bool:
    name = _TYPES.get(type(value), "null" if value is None else "number")
    return name in wanted or (name == "integer" and "number" in wanted)


def _readings(site: FixContext, value: Json) -> Iterator[Json]:
    if isinstance(value, str):
        if (inner := _spelled_in(value)) is not MISSING:
            yield inner
    elif is_number(value):
        as_written = site.case.input.is_as_written
        if as_written or _kept_its_digits(value):
            yield dumps(value).decode()
        if isinstance(value, float) and value.is_integer():
            number = exactly(value)
            if number == number.to_integral_value() and (as_written or abs(value) < _EXACT_UP_TO):
                yield int(number)


def _kept_its_digits(number: float) -> bool:
    """Whether a number that has been through a parser is surely spelled as the model wrote it.

    A parser turns 1.10 into 1.1, and JavaScript's gives a long id other last digits.
    """
    if isinstance(number, float):
        return _TRAILING_ZERO.fullmatch(dumps(number).decode()) is not None
    if abs(number) < _EXACT_UP_TO:
        return True
    nearest = float(Decimal(number))
    return number not in (nearest, exactly(nearest))


def _spelled_in(text: str) -> Json:
    """The value that a string spells in strict JSON.

    So "007" and "1,000" stay as they are, and so does "1.000", which may mean a thousand.
    "null" stays too, since it may be a word where the value was unknown.
    """
    try:
        inner = parse_exact(text.encode())
    except ValueError:
        return MISSING
    if _GROUPED.fullmatch(text) or out_of_range(text.encode()):
        return MISSING
    return MISSING if inner is None or isinstance(inner, str) else inner
