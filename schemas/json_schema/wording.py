"""The words of a shape's issues. A message goes into prompts and records, so each is bounded."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import takewhile

from ..json.pointer import members
from ..json.values import Json, Number, show

MAX_OPTIONS = 12

MISSING_PROPERTY = "this property is required"

_WANTED = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusive_minimum": "more than {}",
    "exclusive_maximum": "less than {}",
    "multiple_of": "a multiple of {}",
    "min_length": "a length of at least {}",
    "max_length": "a length of at most {}",
    "min_items": "at least {} item(s)",
    "max_items": "at most {} item(s)",
    "min_properties": "at least {} key(s)",
    "max_properties": "at most {} key(s)",
    "min_contains": "at least {} item(s) of the kind that `contains` describes",
    "max_contains": "at most {} item(s) of the kind that `contains` describes",
    "contains": "an item of the kind that `contains` describes",
    "unique_items": "items that all differ",
    "unevaluated_items": "no items beyond those that the schema describes",
    "pattern": "text that matches {}",
    "format": "the format {}",
    "not": "a value that does not fit {}",
}


def cut(text: str, limit: int = 300) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def quote(value: Json, limit: int = 80) -> str:
    """`values.show` at a cost that does not grow with the value."""
    if isinstance(value, str):
        return show(value[:limit], limit)
    left = limit

    def clipped(part: Json) -> Json:
        nonlocal left
        left -= 1
        if isinstance(part, dict | list):
            kept = {key: clipped(v) for key, v in takewhile(lambda _: left > 0, members(part))}
            return kept if isinstance(part, dict) else list(kept.values())
        if isinstance(part, Decimal):
            return Number(str(part))
        return part[:limit] if isinstance(part, str) else part

    return show(clipped(value), limit)


def expected(wanted: str, value: Json) -> str:
    return f"expected {wanted}, got {quote(value)}"


def one_of(options: Sequence[Json]) -> str:
    listed = ", ".join(quote(option, 40) for option in options[:MAX_OPTIONS])
    more = f" and {len(options) - MAX_OPTIONS} more" if len(options) > MAX_OPTIONS else ""
    return listed if len(options) == 1 else f"one of {listed}{more}"


def broken(code: str, argument: Json, value: Json) -> str | None:
    """The message for a keyword, or None if there are no words for it here."""
    return expected(_WANTED[code].format(quote(argument)), value) if code in _WANTED else None
