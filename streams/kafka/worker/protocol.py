"""What a worker and its child processes tell each other.

The worker sends a `Setup`, and the child answers `Loaded`. After that, each `Task` gets one answer:
an `Outbox` with the results of its first records, or a `Question` for a model. Messages are
pickled. They hold none of the user's own classes, so the worker never imports the user's code.
"""

import mmap
import pickle
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple, TypeAlias

from ....router.model_repair.models import Settings
from ....schemas.errors import ModelUnavailable
from ....schemas.issue import Issue
from ....schemas.model import ModelReply, ModelRequest, Price
from ....schemas.outcome import Reason
from ....schemas.patch import Tier
from ...layout import Layout
from ..client.headers import Header
from ..client.topics import Limit

Row: TypeAlias = tuple[int, int, bytes | None, bytes | None, tuple[Header, ...]]
"""A record's offset, timestamp, key, value and headers. A plain tuple is the cheapest to pickle."""

LENGTH = struct.Struct("!Q")


def encode(message: object) -> bytes:
    """A message, after its length."""
    parts: list[bytes] = []  # in parts, which costs a third as much as growing one large buffer
    pickle.dump(message, SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
    return b"".join([LENGTH.pack(sum(map(len, parts))), *parts])


@dataclass(frozen=True, slots=True)
class RemoteModel:
    """A child's view of one of the worker's models. `Flow` takes it under its `keyword`."""

    keyword: str
    name: str
    price: Price | None

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        raise AssertionError("only the worker calls a model")


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """`types` are as `--type` names them. `layout` is None for the plain one."""

    types: Sequence[str]
    models: Sequence[RemoteModel]
    model_flags: Mapping[Tier, Settings]
    inline: bool
    layout: Layout | None
    holds_headers: bool
    keeps_time: bool
    traces: bool = False


@dataclass(frozen=True, slots=True)
class Loaded:
    """`versions` has a digest for each type, and for each file of code that the types imported.

    `functions` names the user's functions, in the order in which the child numbers them.
    """

    types: Sequence[str]
    versions: Mapping[str, str]
    functions: Sequence[str]


@dataclass(frozen=True, slots=True)
class Question:
    """The first record's step waits for the `model` of this keyword. `key` tells requests apart."""

    model: str
    request: ModelRequest
    key: bytes


class Answer(NamedTuple):
    """`asked_at` is when the worker got the question, in nanoseconds since the epoch."""

    key: bytes
    reply: ModelReply | ModelUnavailable
    seconds: float
    asked_at: int = 0


@dataclass(frozen=True, slots=True)
class Task:
    """Some records of one partition, of the topic with this `role`. Its `number` never changes.

    `answers` has all that models have said for the first record, so that any child can do its step
    again without a new call. With a `failure`, that record is failed closed and no step is taken.
    `paused` are the tasks whose paused steps the child should still keep.
    """

    number: int
    role: str
    topic: str
    partition: int
    limits: Mapping[str, Limit]
    rows: Sequence[Row]
    answers: Sequence[Answer] = ()
    failure: tuple[Reason, Issue, float] | None = None
    paused: Collection[int] = ()

    @property
    def values(self) -> list[bytes | None]:
        return [row[3] for row in self.rows]


RECORD, FUNCTION, CALLS = range(3)
PROGRESS_BYTES = 3 * 8


def progress_in(descriptor: int) -> memoryview:
    """Three numbers in shared memory, which the worker can read when a child hangs or has died.

    RECORD is the place in the task of the last record that was begun, or -1. FUNCTION is the last
    of the user's functions that its step called, or -1. CALLS goes up with each step and each call.
    """
    return memoryview(mmap.mmap(descriptor, PROGRESS_BYTES)).cast("q")
