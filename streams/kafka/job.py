"""Some records on their way through an agent. Whatever happens, each ends in exactly one result."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...router.steps import Ask, Step
from ...schemas.issue import Issue
from ...schemas.outcome import Reason
from . import watchdog
from .headers import Record, location
from .logs import log, name_of
from .outage import Backoff
from .outbox import Outbox, bare_failure
from .watchdog import Overrun, Pace, bounded

SLICE_SECONDS = 0.002
"""How long an agent computes before it lets other stages, and the heartbeats, have a turn."""
LONGEST_SLICE_SECONDS = 0.015
"""A stage with priority computes for as long as it just waited, up to this."""
JOB_SECONDS = 1.0
"""How long a job runs before what it has done is committed, so that slow rules make progress."""


@dataclass(frozen=True, slots=True)
class Work:
    """What a stage does with a record, and how it fails one that took so many seconds in vain."""

    step: Callable[[Record], Step | Ask]
    give_up: Callable[[Record, Reason, Issue, float], Step]
    pace: Pace
    priority: bool = False

    async def turn(self) -> float:
        """Let the others work. Returns the seconds for which this stage may then compute."""
        left = time.perf_counter()
        await self.pace.turn()
        waited = time.perf_counter() - left if self.priority else 0
        return min(max(waited, SLICE_SECONDS), LONGEST_SLICE_SECONDS)


class Job:
    """`end` is the offset to commit with the outbox. Cancel `done` to give the job up.

    A job that is done may have `left` some records, which then need a job of their own.
    """

    def __init__(self, records: Sequence[Record], end: int, weight: int, outbox: Outbox) -> None:
        self.first = records[0].offset
        self.end = end
        self.weight = weight
        self.outbox = outbox
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.left = records

    async def compute(self, work: Work) -> None:
        allowed = await work.turn()
        began = turn = time.perf_counter()
        count = 0
        for record in self.left:
            if self.done.cancelled():
                return
            count += 1
            try:
                step = bounded(work.step, record)
                assert isinstance(step, Step), "only a model stage may ask for a model"
                self.outbox.add(record, step)
            except BaseException as error:  # nothing here awaits, so none of these is a stop
                self._contain(work, record, error, turn)
            if (now := time.perf_counter()) - turn > allowed:
                work.pace.note(now - turn)
                if now - began > JOB_SECONDS:
                    break
                allowed = await work.turn()
                turn = time.perf_counter()
        self._finish(count)

    async def consult(self, work: Work, backoff: Backoff) -> None:
        """For a job of one record, which may need a model."""
        if self.done.cancelled():
            return
        (record,), began = self.left, time.perf_counter()

        async def call() -> None:
            try:
                self.outbox.add(record, await backoff.settle(lambda: work.step(record), work.pace))
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                self._contain(work, record, error, began)

        calling = asyncio.create_task(call())
        try:
            await asyncio.wait([calling, self.done], return_when=asyncio.FIRST_COMPLETED)
        finally:
            calling.cancel()
        if calling.cancelled():  # by something inside the model's client, not by us
            self._contain(work, record, asyncio.CancelledError(), began)
        self._finish(1)

    def _contain(self, work: Work, record: Record, error: BaseException, began: float) -> None:
        """A record that raises would raise again after every restart, so it fails closed."""
        name = name_of(error)
        log("error", "record_raised", record=location(record), error=name)
        reason, what = Reason.INTERNAL_ERROR, f"raised {name}"
        if isinstance(error, Overrun):
            reason, limit = Reason.BUDGET_EXHAUSTED, watchdog.LIMIT_SECONDS
            what = f"took over {limit} seconds; look for a rule or resolver that hangs"
        issue = Issue(reason.value, "", f"one step for {location(record)} {what}")
        seconds = time.perf_counter() - began
        try:
            self.outbox.add(record, work.give_up(record, reason, issue, seconds))
        except Exception:  # the fault lies in reading or writing this very record
            self.outbox.add(record, Step(bare_failure(record, reason, issue)))

    def _finish(self, count: int) -> None:
        self.left = self.left[count:]
        if not self.done.cancelled():
            self.outbox.close()
            self.done.set_result(None)
