"""A person's word that a fail-closed record needs nothing more."""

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
    """`of` is the fingerprint of the submission that failed, and `id` and `type` are its own."""

    version: Literal[1] = VERSION
    of: str
    id: str
    type: str | None
    by: str
    note: str
    time: AwareDatetime = field(default_factory=partial(datetime.now, UTC))

    @classmethod
    def from_fields(cls, fields: Json) -> "Dismissal":
        """Read one that stood inside another record. Raises FormatError."""
        return build(cls, read_versioned(dumps(fields), "a dismissal", VERSION), "a dismissal")
