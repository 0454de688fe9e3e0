"""The stored records of what people decide in review: dismissals, and the entries of an audit.

An audit draws a sample of accepted repairs, and people mark each as right or wrong. Its entries
name a repair by its key, `of`. The key is a hash of the input and of the accepted contract, so a
mark never applies to another repair of the same input.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal, TypeAlias

from pydantic import AwareDatetime, StrictBool

from .json.values import Json, build, dumps, read_versioned
from .patch import Tier

DISMISSAL_VERSION: Literal[1] = 1
VERSION: Literal[1] = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Dismissal:
    """A person's decision to close a failure without repairing it.

    `of`, `id` and `type` are the fingerprint, id and type of the submission that failed.
    """

    version: Literal[1] = DISMISSAL_VERSION
    of: str
    id: str
    type: str | None
    by: str
    note: str
    time: AwareDatetime = field(default_factory=partial(datetime.now, UTC))

    @classmethod
    def from_fields(cls, fields: Json) -> "Dismissal":
        """Read a dismissal that was stored inside another record. Raises FormatError."""
        return build(
            cls, read_versioned(dumps(fields), "a dismissal", DISMISSAL_VERSION), "a dismissal"
        )


@dataclass(frozen=True, slots=True)
class Filters:
    """Which accepted repairs an audit samples from. An empty filter lets every repair through."""

    types: tuple[str, ...] = ()
    tiers: tuple[Tier, ...] = ()
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None

    @property
    def by_time(self) -> bool:
        return bool(self.since or self.until)


@dataclass(frozen=True, slots=True, kw_only=True)
class Drawn:
    """The record that one accepted repair was chosen for an audit's sample.

    The repair's type, authors and time are copied here, so that `report` can still count its mark
    after the outcome has expired.
    """

    version: Literal[1] = VERSION
    kind: Literal["drawn"] = "drawn"
    of: str
    id: str
    type: str | None
    authors: tuple[str, ...]
    accepted_at: AwareDatetime | None
    filters: Filters
    seed: int
    time: AwareDatetime = field(default_factory=partial(datetime.now, UTC))


@dataclass(frozen=True, slots=True, kw_only=True)
class Mark:
    """A person's judgement of one accepted repair. A later mark replaces an earlier one.

    For a wrong repair, `values` may give the right value at some JSON Pointers.
    """

    version: Literal[1] = VERSION
    kind: Literal["mark"] = "mark"
    of: str
    id: str
    type: str | None
    right: StrictBool
    values: dict[str, Json] = field(default_factory=dict)
    by: str
    note: str = ""
    time: AwareDatetime = field(default_factory=partial(datetime.now, UTC))

    def replaces(self, other: "Mark | None") -> bool:
        """Whether this mark supersedes `other`, a mark on the same repair. The later mark wins."""
        return other is None or self.time >= other.time


AuditEntry: TypeAlias = Drawn | Mark


def audit_entry(fields: Json) -> AuditEntry:
    """Read an entry that was stored inside another record. Raises FormatError."""
    what = "an audit entry"
    fields = read_versioned(dumps(fields), what, VERSION)
    if fields.get("kind") == "drawn":
        return build(Drawn, fields, what)
    return build(Mark, fields, what)
