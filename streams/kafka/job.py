"""Some records on their way through an agent. Whatever happens, each ends in exactly one result."""

import asyncio
import time
from collections.abc import Callable, Sequence

from ...router.steps import Ask, Step
from ...schemas.issue import Issue
from ...schemas.outcome import Reason
from .headers import Record, location
from .logs import log, name_of
from .outage import Backoff
from .outbox import Outbox, bare_failure
from .watchdog import LIMIT_SECONDS, Overrun, bounded

SLICE_SECONDS = 0.002
"""How long an agent computes before it lets other stages, and the heartbeats, have a turn."""


class Job:
    """`end` is the offset to commit with the outbox. Cancel `done` to give the job up."""

    def __init__(self, records: Sequence[Record], end: int, weight: int, outbox: Outbox) -> None:
        self.first = records[0].offset
        self.end = end
        self.weight = weight
        self.outbox = outbox
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._records = records

    async def compute(self, work: Callable[[Record], Step | Ask]) -> None:
        turn_ends = time.perf_counter() + SLICE_SECONDS
        for record in self._records:
            if self.done.cancelled():
                return
            try:
                step = bounded(work, record)
                assert isinstance(step, Step), "only a model stage may ask for a model"
                self.outbox.add(record, step)
            except (Exception, SystemExit, Overrun) as error:
                self._contain(record, error)
            if (over := time.perf_counter() - turn_ends) > 0:
                # A heartbeat takes several turns of the loop, so a long step earns a real pause.
                await asyncio.sleep(0.02 if over > 0.2 else 0)
                turn_ends = time.perf_counter() + SLICE_SECONDS
        self._finish()

    async def consult(self, work: Callable[[Record], Step | Ask], backoff: Backoff) -> None:
        """For a job of one record, which may need a model."""
        if self.done.cancelled():
            return
        (record,) = self._records

        async def call() -> None:
            try:
                self.outbox.add(record, await backoff.settle(lambda: bounded(work, record)))
            except (Exception, SystemExit, Overrun) as error:
                self._contain(record, error)

        calling = asyncio.create_task(call())
        try:
            await asyncio.wait([calling, self.done], return_when=asyncio.FIRST_COMPLETED)
        finally:
            calling.cancel()
        if calling.cancelled():  # by something inside the model's client, not by us
            self._contain(record, asyncio.CancelledError())
        self._finish()

    def _contain(self, record: Record, error: BaseException) -> None:
        """A record that raises would raise again after every restart, so it fails closed."""
        name = name_of(error)
        log("error", "record_raised", record=location(record), error=name)
        reason, what = Reason.INTERNAL_ERROR, f"raised {name}"
        if isinstance(error, Overrun):
            reason = Reason.BUDGET_EXHAUSTED
            what = f"took over {LIMIT_SECONDS} seconds; look for a rule or resolver that hangs"
        issue = Issue(reason.value, "", f"one step for {location(record)} {what}")
        self.outbox.add(record, Step(bare_failure(record, reason, issue)))

    def _finish(self) -> None:
        self._records = ()
        if not self.done.cancelled():
            self.outbox.close()
            self.done.set_result(None)
