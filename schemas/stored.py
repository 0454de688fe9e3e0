"""Reads back the records that we stored. Each has a version, which is checked first."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from .errors import FormatError, VersionError
from .json.values import Json, canonical, parse_trusted

T = TypeVar("T")


def read_versioned(data: bytes | str, what: str, version: int) -> dict[str, Json]:
    """The fields of one stored record. `what` names it in errors, as in "an outcome"."""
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
