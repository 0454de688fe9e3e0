"""A job takes some records through one stage: to a child process, to a model if needed, and back.

When a child process dies, the record that it was working on is only a suspect. The real cause may
have been an earlier contract's rule, or something outside the worker. So the suspect is run again,
alone in a fresh child, and it fails closed only if that child dies too. The other records that the
dead child held are simply processed again.
"""

import asyncio
import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ....schemas.case import Stage
from ....schemas.errors import ModelUnavailable, RequestRefused
from ....schemas.issue import Issue
from ....schemas.model import Model, ModelReply, ModelRequest
from ....schemas.outcome import Reason
from ... import tracing
from ...runner import call
from ...topology import READERS
from ..client.headers import Record
from ..client.topics import TopicLimits
from .monitor import log
from .outbox import Outbox
from .pool import ProcessPool
from .process import ProcessExit
from .protocol import ChildTask, ModelCall, ModelCallResult, Row
from .traces import RepairSpan, carrier_of, parent_of

if TYPE_CHECKING:
    from opentelemetry.context import Context

MAX_CRASHES = 4
"""A record fails closed after this many child processes die on it, even if killed from outside."""
FIRST_BACKOFF_SECONDS = 1.0
LONGEST_BACKOFF_SECONDS = 30.0
MAX_REFUSALS = 20
"""A provider may refuse a bad request. After this many refusals in a row, we assume an outage."""

RECORD_BYTES = 400
"""The approximate memory overhead of one record and its verdict, beyond their own bytes."""

_numbers = itertools.count()


def weight(record: Record) -> int:
    """Estimate how many bytes of memory a record takes while it is being processed."""
    size = RECORD_BYTES + len(record.value or b"") + len(record.key or b"")
    for name, value in record.headers:
        size += len(name) + len(value or b"")
    return size


class ModelCaller:
    """Calls one model, and pauses all calls to it, with exponential backoff, after a call fails.

    The model's client has already retried that call. Without the pause, an outage would fail a
    whole backlog closed as fast as the provider could return errors.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._paused_until = 0.0
        self._refusals = 0
        self._backoff = FIRST_BACKOFF_SECONDS

    async def answer(
        self, model_call: ModelCall, stage: Stage, parent: "Context | None"
    ) -> ModelCallResult:
        asked_at = time.time_ns()
        while (left := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(left)
        began = time.monotonic()
        reply = await self._call(model_call.request, parent)
        now = time.monotonic()
        if isinstance(reply, ModelReply):
            self._backoff, self._refusals = FIRST_BACKOFF_SECONDS, 0
        elif isinstance(reply, RequestRefused) and self._refusals < MAX_REFUSALS:
            self._refusals += 1
        # Calls that fail during the same pause lengthen the backoff only once.
        elif now >= self._paused_until:
            log("warning", "model_unavailable", stage=stage, wait_seconds=self._backoff)
            self._paused_until = now + self._backoff
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF_SECONDS)
        return ModelCallResult(model_call.key, reply, now - began, asked_at)

    async def _call(
        self, request: ModelRequest, parent: "Context | None"
    ) -> ModelReply | ModelUnavailable:
        """Call the model. A CancelledError that we did not cause counts as a failed call."""
        try:
            return await call(self._model, request, parent)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return ModelUnavailable(f"{self._model.name} raised CancelledError")


@dataclass(frozen=True, slots=True)
class JobContext:
    """What all the jobs of one topic share. `models` has keys such as `patch_model`."""

    role: str
    pool: ProcessPool
    models: Mapping[str, ModelCaller]

    @property
    def stage(self) -> Stage:
        return READERS[self.role]


class Job:
    """Consecutive records of one partition, and the results of processing them.

    When `done` completes, `outboxes` has the results and `end` is the offset to commit with them. A
    child may stop early to let other partitions have a turn. The records that it did not reach are
    then in `left`, and need a new job. Cancel `done` to abandon the job.
    """

    def __init__(
        self,
        context: JobContext,
        limits: Mapping[str, TopicLimits],
        records: Sequence[Record],
        end: int,
        weight: int,
    ) -> None:
        self._context, self._limits = context, limits
        self._topic, self._partition = records[0].topic, records[0].partition
        self.first, self.end, self.weight = records[0].offset, end, weight
        self.left = records
        self.outboxes: list[Outbox] = []
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def start(self) -> None:
        if not self.done.cancelled():
            running = asyncio.create_task(self._run())
            self.done.add_done_callback(lambda _: running.cancel())

    async def run(self) -> None:
        self.start()
        await asyncio.wait([self.done])

    async def _run(self) -> None:
        try:
            rows = [(r.offset, r.timestamp, r.key, r.value, r.headers) for r in self.left]
            self.outboxes = await self._process(rows)
        except Exception as error:
            if not self.done.cancelled():
                self.done.set_exception(error)
            return
        self.left = self.left[_count(self.outboxes) :]
        if self.left:
            self.end = self.left[0].offset
            self.weight -= sum(map(weight, self.left))
        if not self.done.cancelled():
            self.done.set_result(None)

    async def _process(self, rows: Sequence[Row], *, suspected: bool = False) -> list[Outbox]:
        """Return the results of the first record, and perhaps of some that follow it, in order.

        `suspected` means that a child has just died on the first record. A fresh one retries it.
        """
        context, crashes = self._context, 0
        task = ChildTask(
            next(_numbers), context.role, self._topic, self._partition, self._limits, rows
        )
        try:
            while True:
                match await context.pool.do(task, fresh=suspected):
                    case Outbox() as outbox:
                        outbox.fill_in(self._partition, task.values)
                        return [outbox]
                    case ModelCall() as model_call:
                        model, parent = context.models[model_call.model], self._parent(rows[0])
                        answer = await model.answer(model_call, context.stage, parent)
                        task = replace(task, rows=rows[:1], answers=[*task.answers, answer])
                        suspected = False
                    case ProcessExit(record=0) as ended if not task.failure:
                        crashes += 1
                        guilty = (suspected and not ended.killed) or crashes >= MAX_CRASHES
                        failure = self._failure(rows[0], ended) if guilty else None
                        task, suspected = replace(task, rows=rows[:1], failure=failure), not guilty
                    case ProcessExit(record=int(at)) if at > 0:
                        return await self._process_up_to(rows[at], rows[:at])
                    case ProcessExit():
                        pass  # no record is suspected, so the task is sent again as it is
        finally:
            context.pool.forget(task)

    async def _process_up_to(self, suspect: Row, before: Sequence[Row]) -> list[Outbox]:
        """Retry the record that a child process died on, then redo the records `before` it.

        Their results were lost with the process.
        """
        last, outboxes = await self._process([suspect], suspected=True), list[Outbox]()
        while left := before[_count(outboxes) :]:
            outboxes += await self._process(left)
        return outboxes + last

    def _location(self, row: Row) -> str:
        return f"{self._topic}/{self._partition}@{row[0]}"

    def _parent(self, row: Row) -> "Context | None":
        """The span under which to trace this record's model calls, or None if tracing is off."""
        if not tracing.is_on():
            return None
        _, timestamp, *_, headers = row
        span = RepairSpan.of(self._location(row), timestamp, headers, 0)
        return parent_of(span, carrier_of(headers))

    def _failure(self, row: Row, ended: ProcessExit) -> tuple[Reason, Issue, float]:
        """Log that a record ended a child process. Return its verdict's reason, issue and time."""
        record = self._location(row)
        after = f", in or after {ended.function}" if ended.function else ""
        detail = f"a step for {record} {ended.what}{after}"
        log("error", "record_failed", record=record, why=detail)
        return ended.reason, Issue(ended.code, "", detail), ended.seconds


def _count(outboxes: Sequence[Outbox]) -> int:
    return sum(outbox.count for outbox in outboxes)
