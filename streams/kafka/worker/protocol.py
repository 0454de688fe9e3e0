"""The messages between a worker and its child processes.

The worker sends a `ChildSetup`, and the child replies with `LoadedTypes`. After that, each
`ChildTask` gets one reply: an `Outbox` with the results of its first records, or a `ModelCall` that
the worker must make. Messages are pickled. They never hold the user's own classes, so the worker
never imports the user's code.
"""

import mmap
import pickle
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple, TypeAlias

from ....router.model_repair.calls import OptionNames, Role
from ....schemas.errors import ModelUnavailable
from ....schemas.issue import Issue
from ....schemas.model import ModelReply, ModelRequest, Price
from ....schemas.outcome import Reason
from ...layout import Layout
from ..client.headers import Header
from ..client.topics import TopicLimits

Row: TypeAlias = tuple[int, int, bytes | None, bytes | None, tuple[Header, ...]]
"""A record's offset, timestamp, key, value and headers. A plain tuple is the cheapest to pickle."""

LENGTH = struct.Struct("!Q")


def encode(message: object) -> bytes:
    """Pickle a message, with its length in front."""
    # Collecting pickle's writes in a list takes a third of the time of growing one large buffer.
    parts: list[bytes] = []
    pickle.dump(message, SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
    return b"".join([LENGTH.pack(sum(map(len, parts))), *parts])


@dataclass(frozen=True, slots=True)
class RemoteModel:
    """A placeholder for a model inside a child process. The worker makes the real calls.

    `keyword` is the parameter of `Flow` that takes this model, such as `patch_model`.
    """

    keyword: str
    name: str
    price: Price | None

    async def complete(self, request: ModelRequest, /) -> ModelReply:
        raise AssertionError("only the worker calls a model")


@dataclass(frozen=True, slots=True, kw_only=True)
class ChildSetup:
    """What a child needs in order to start.

    `types` are the values of `--type`. `layout` is None for the plain layout, because `PLAIN` is
    recognized by identity, which pickling would lose.
    """

    types: Sequence[str]
    models: Sequence[RemoteModel]
    model_flags: Mapping[Role, OptionNames]
    inline: bool
    layout: Layout | None
    hides_value_headers: bool
    keeps_time: bool
    traces: bool = False


@dataclass(frozen=True, slots=True)
class LoadedTypes:
    """A child's report of what it loaded.

    `versions` has a hash of each type and of each source file that the types imported. `functions`
    names the user's functions, in the order of their numbers in `progress_in`.
    """

    types: Sequence[str]
    versions: Mapping[str, str]
    functions: Sequence[str]


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A model request that a child process asks the worker to send, for its task's first record.

    `model` is the keyword of a `RemoteModel`. `key` is a hash of the request, by which a saved
    reply is matched to it if the step has to be redone.
    """

    model: str
    request: ModelRequest
    key: bytes


class ModelCallResult(NamedTuple):
    """The model's reply. `asked_at` is when the worker got the request, in epoch nanoseconds."""

    key: bytes
    reply: ModelReply | ModelUnavailable
    seconds: float
    asked_at: int


@dataclass(frozen=True, slots=True)
class ChildTask:
    """Some records of one partition, for a child to process.

    - `number` identifies the task, also when it is sent again with a model's reply.
    - `answers` holds the model replies so far for the first record, so that any child can redo its
      step without paying for a new call.
    - `failure`, if set, tells the child to fail the first record closed without running its step.
    - `paused` lists the tasks whose paused steps this child should still keep.
    """

    number: int
    role: str
    topic: str
    partition: int
    limits: Mapping[str, TopicLimits]
    rows: Sequence[Row]
    answers: Sequence[ModelCallResult] = ()
    failure: tuple[Reason, Issue, float] | None = None
    paused: Collection[int] = ()

    @property
    def values(self) -> list[bytes | None]:
        return [row[3] for row in self.rows]


RECORD, FUNCTION, CALLS = range(3)
PROGRESS_BYTES = 3 * 8


def progress_in(descriptor: int) -> memoryview:
    """Map three counters in shared memory, which the worker can read if the child hangs or dies.

    - RECORD is the index in the task of the last record that the child began, or -1.
    - FUNCTION is the number of the last user function that this record's step called, or -1.
    - CALLS goes up with every step and every call of a user function.
    """
    return memoryview(mmap.mmap(descriptor, PROGRESS_BYTES)).cast("q")
