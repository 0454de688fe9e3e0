"""The stored record of a person's decision to close a failure without repairing it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from pydantic import AwareDatetime

from .json.values import Json, dumps
from .stored import build, read_versioned

VERSION: Literal[1] = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Dismissal:
    """`of`, `id` and `type` are the fingerprint, id and type of the submission that failed."""

    version: Literal[1] = VERSION
    of: str
    id: str
    type: str | None
    by: str
    note: str
    time: AwareDatetime = field(default_factory=partial(datetime.now, UTC))

    @classmethod
    def from_fields(cls, fields: Json) -> "Dismissal":
        """Read a dismissal that was stored inside another record. Raises FormatError."""
        return build(cls, read_versioned(dumps(fields), "a dismissal", VERSION), "a dismissal")
