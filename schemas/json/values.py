"""Parses JSON strictly, compares values exactly, and writes them without loss.

There are several parsers because speed matters and exact numbers cost time. For outside input, use
`parse` to look at a document and `parse_exact` to edit it. The others are faster versions for text
that has been checked already.
"""

import dataclasses
import datetime
import enum
import functools
import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any, Self, TypeAlias, TypeVar

import jiter
import orjson
from pydantic import TypeAdapter, ValidationError

from ..errors import FormatError, VersionError

Json: TypeAlias = Any
Context: TypeAlias = Mapping[str, Json]

_SPACE = b" \t\r\n"


class Missing(enum.Enum):
    """The type of MISSING, which marks an absent value. None is taken: it means JSON's null."""

    MISSING = enum.auto()


MISSING = Missing.MISSING


class Number(float):
    """A float that keeps its original text, so that writing it back as JSON loses no digit."""

    __slots__ = ("text",)
    text: str

    def __init__(self, text: str) -> None:
        self.text = text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


def parse(text: bytes) -> Json:
    """Parse strict JSON quickly. Floats may lose digits, so do not write the result back.

    Raises ValueError on bad syntax, duplicate keys, NaN, lone surrogates and deep nesting.
    """
    # Cache only the keys, which repeat from one contract to the next. Most values do not repeat.
    return jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")


def parse_again(text: bytes) -> Json:
    """The same as `parse` in half the time, for text that `parse` has already accepted."""
    return jiter.from_json(text, allow_inf_nan=False, cache_mode="keys")


def parse_exact(text: bytes) -> Json:
    """Read as strictly as `parse`, keeping every number as it was written."""
    value = parse(text)
    return value if type(value) is int and value else parse_trusted(text)


def parse_trusted(text: bytes | str) -> Json:
    """Parse text that `parse` has accepted or that we wrote, keeping every number as written."""
    try:
        text = text if isinstance(text, str) else text.decode()
        return (_WITH_MINUS_ZERO if _MINUS_ZERO.search(text) else _DECODER).decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def parse_lossless(text: bytes) -> Json:
    """A faster `parse_trusted`, which gives plain floats if writing them back changes no digit."""
    try:
        value = parse_again(text)
        if orjson.dumps(value).translate(None, _SPACE) == text.translate(None, _SPACE):
            return value
    except (ValueError, TypeError):  # such as an integer of over 64 bits
        pass
    return parse_trusted(text)


def not_text(data: bytes) -> str | None:
    """A message saying why the bytes are not UTF-8 text, or None if they are."""
    try:
        fault = "it holds NUL bytes" if "\0" in data.decode() else None
    except UnicodeDecodeError as error:
        fault = f"byte {error.start}"
    return fault and f"not UTF-8 text ({fault}); send or save it as UTF-8"


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _integer(text: str) -> int | Number:
    return Number(text) if text == "-0" else int(text)


_DECODER = json.JSONDecoder(parse_float=Number, parse_constant=_refuse)
# `int` would turn -0 into 0. A custom integer parser is slow, so use it only if the text has -0.
_MINUS_ZERO = re.compile(r"-0(?![0-9.])")
_WITH_MINUS_ZERO = json.JSONDecoder(parse_float=Number, parse_int=_integer, parse_constant=_refuse)


def dumps(value: Json) -> bytes:
    """Write compact JSON. Raises ValueError for what JSON cannot hold, such as NaN or a set.

    A dataclass is written as its fields, or as what its `to_dict` returns.
    """
    try:
        return orjson.dumps(value if type(value) is str else _writable(value))
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise ValueError(f"cannot be written as JSON: {error}") from None


def dumps_checked(value: Json) -> bytes:
    """A faster `dumps` that does not check for NaN, and would write a NaN as null.

    It is safe for the results of `parse_trusted` and `as_json`, and for dataclasses that hold only
    such values.
    """
    try:
        return orjson.dumps(value, _one_level, orjson.OPT_PASSTHROUGH_DATACLASS)
    except orjson.JSONEncodeError:  # such as an integer of over 64 bits
        return dumps(value)


def _one_level(value: Json) -> Json:
    return _writer(value.__class__)(value)


@functools.cache
def _writer(kind: Any) -> Callable[[Json], Json]:
    """The function that converts an instance of `kind` to something that orjson can write."""
    if kind is Number:
        return lambda number: orjson.Fragment(number.text)
    if kind is bytes:
        return bytes.decode
    if not dataclasses.is_dataclass(kind):
        return _writable
    names = [field.name for field in dataclasses.fields(kind)]
    return getattr(kind, "to_dict", lambda value: {name: getattr(value, name) for name in names})


def _writable(value: Json) -> Json:
    """A copy of the value that orjson writes without loss. Raises ValueError if it is not JSON."""
    if isinstance(value, dict):  # most members are strings, so skip the call for those
        return {key: v if type(v) is str else _writable(v) for key, v in value.items()}
    if isinstance(value, (list, tuple)):
        return [item if type(item) is str else _writable(item) for item in value]
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else orjson.Fragment(str(value))
    if isinstance(value, Number):
        return orjson.Fragment(value.text)
    if isinstance(value, float | Decimal):
        if not (math.isfinite(value) if isinstance(value, float) else value.is_finite()):
            raise ValueError(f"{value} is not JSON")
        return float(value) if isinstance(value, float) else orjson.Fragment(str(value))
    if isinstance(value, orjson.Fragment | datetime.date | datetime.time):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return _writable(dict(value))
    if dataclasses.is_dataclass(value):
        if hasattr(value, "to_dict"):
            return _writable(value.to_dict())
        return {f.name: _writable(getattr(value, f.name)) for f in dataclasses.fields(value)}
    raise ValueError(f"a {type(value).__name__} is not JSON")


def is_plain(value: Json) -> bool:
    """Whether a value is a scalar that is certain to survive writing and parsing unchanged."""
    kind = type(value)
    if kind is str:
        return str.isascii(value)
    return value is None or kind is bool or (kind is int and value.bit_length() < 64)


def as_json(value: Json) -> Json:
    """A deep copy of a Python value as JSON would hold it: dates as strings, tuples as lists."""
    return value if is_plain(value) else parse_exact(dumps(value))


def is_number(value: Json) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def exactly(number: float) -> Decimal:
    """The number exactly as it was written, and not the nearest float."""
    return Decimal(number.text if isinstance(number, Number) else repr(number))


def same(a: Json, b: Json, *, loose_numbers: bool = False) -> bool:
    """Equality for JSON values. True never equals 1, and 1 equals 1.0 only with `loose_numbers`."""
    if a is b:
        return True
    if isinstance(a, dict):
        if not isinstance(b, dict) or a.keys() != b.keys():
            return False
        for key, item in a.items():
            if item is not b[key] and not same(item, b[key], loose_numbers=loose_numbers):
                return False
        return True
    if isinstance(a, str):
        return type(a) is type(b) and a == b
    if isinstance(a, list):
        return (
            isinstance(b, list)
            and len(a) == len(b)
            and all(same(x, y, loose_numbers=loose_numbers) for x, y in zip(a, b, strict=True))
        )
    if is_number(a) and is_number(b):
        if not loose_numbers and isinstance(a, int) != isinstance(b, int):
            return False
        try:
            return exactly(a) == exactly(b)
        except ArithmeticError:  # an exponent beyond Decimal's range
            return dumps(a) == dumps(b)
    return type(a) is type(b) and bool(a == b)


def show(value: Json, limit: int = 80) -> str:
    """A value as JSON for use in a message, cut to `limit` characters."""
    return "nothing" if value is MISSING else shorten(dumps(value).decode(), limit)


def shorten(text: str, limit: int = 300) -> str:
    """The text cut to `limit` characters, ending in "..." if it was longer."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def digest(value: Json) -> str:
    """A hash of a value that does not depend on key order or white space."""
    return digest_checked(parse_trusted(dumps(value)))


def digest_checked(value: Json) -> str:
    """A faster `digest` for values that were parsed from JSON, or dataclasses that hold those."""
    return "sha256:" + hashlib.sha256(canonical(value).encode()).hexdigest()


canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), check_circular=False, default=as_json
).encode
"""Writes a value as compact JSON with sorted keys, so that equal values give equal text."""


# Reading stored records and checking their format version

T = TypeVar("T")


def read_versioned(data: bytes | str, what: str, version: int) -> dict[str, Json]:
    """Parse a stored record and check its version. `what` names it in errors: "an outcome"."""
    try:
        fields = parse_trusted(data)
    except ValueError as error:
        raise FormatError(f"not {what}: not JSON ({error})") from None
    if not isinstance(fields, dict) or "version" not in fields:
        raise FormatError(f"not {what}: expected a JSON object with a `version`")
    if type(fields["version"]) is not int or fields["version"] != version:
        raise VersionError(
            f"{what} of format version {canonical(fields['version']):.80}, but this release reads "
            f"version {version}; upgrade micropatch"
        )
    return fields


def build(cls: type[T], fields: Json, what: str) -> T:
    """Make a dataclass from stored fields. Raises FormatError if they do not fit it."""
    try:
        built: T = _adapter(cls).validate_python(fields)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise FormatError(f"not {what}: {place + ': ' if place else ''}{first['msg']}") from None
    return built


@cache
def _adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)
