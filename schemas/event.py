"""Events, which report what happened on the way to a verdict.

An event holds paths and counts, and never a value from the contract. A key can be such a value, so
its paths have `*` for each key that the schema does not name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from .json.values import Json, dumps_checked
from .stored import build, read_versioned

VERSION = 1


@dataclass(frozen=True, slots=True)
class Event:
    """One event. `id` is the submission's id, or None if the event sums up several submissions."""

    name: str
    id: str | None
    type: str | None
    data: Mapping[str, Json]

    def to_json(self) -> bytes:
        head = {"version": VERSION, "event": self.name, "id": self.id, "type": self.type}
        return dumps_checked({**head, **self.data})

    @classmethod
    def from_json(cls, data: bytes | str) -> "Event":
        """Read what `to_json` wrote. Raises FormatError for anything else."""
        rest = read_versioned(data, "an event", VERSION)
        del rest["version"]
        head = {key: rest.pop(key, None) for key in ("id", "type")}
        return build(cls, {"name": rest.pop("event", None), **head, "data": rest}, "an event")


class EventSink(Protocol):
    """Any callable that takes an event, such as a list's `append`."""

    def __call__(self, event: Event, /) -> object: ...
