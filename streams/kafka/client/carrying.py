"""What belongs to the producer's record, carried past our own records to the accepted one.

A schema id or a CloudEvent's attributes would tell a reader of `failed` that its value is the
producer's. So such headers travel under other names, and so does the input's timestamp.
"""

from collections.abc import Iterable

from .headers import TIMESTAMP, Header, Record

HELD = "micropatch-held-"
_OF_THE_VALUE = ("__value_schema_id", "content-type")


def _describes_value(name: str) -> bool:
    name = name.lower()
    return name in _OF_THE_VALUE or name.startswith(("ce_", "ce-"))


def held(headers: Iterable[Header]) -> list[Header]:
    """For a record of our own."""
    return [(HELD + name if _describes_value(name) else name, value) for name, value in headers]


def restored(headers: Iterable[Header]) -> list[Header]:
    """For a record that has the producer's value again."""
    return [
        (name[len(HELD) :], value)
        if name.startswith(HELD) and _describes_value(name[len(HELD) :])
        else (name, value)
        for name, value in headers
    ]


def first_time(record: Record) -> int:
    """The timestamp of the input that a record stems from, in milliseconds."""
    for name, value in record.headers:
        if name == TIMESTAMP and value and value.isdigit() and len(value) < 19:
            return int(value)
    return record.timestamp
