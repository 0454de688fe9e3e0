"""Some records on their way through an agent. Whatever happens, each ends in exactly one result."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from ....router.steps import Ask, Step
from ....schemas.case import Case
from ....schemas.submission import Submission
from ..client.headers import Record
from .outbox import Outbox, bare_failure
from .watchdog import bounded
from .work import Work, blame

JOB_SECONDS = 1.0
"""How long a job runs before what it has done is committed, so that slow rules make progress."""


class Job:
    """`end` is the offset to commit with the outbox. Cancel `done` to give the job up.

    A job that is done may have `left` some records, which then need a job of their own.
    """

    def __init__(
        self, work: Work, records: Sequence[Record], end: int, weight: int, outbox: Outbox
    ) -> None:
        self._work = work
        self.first = records[0].offset
        self.end = end
        self.weight = weight
        self.outbox = outbox
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.left = records

    async def admit(self, step: Callable[[Submission], Step]) -> None:
        await self._each(partial(self._work.on_submission, step))

    async def compute(self, step: Callable[[Case], Step | Ask]) -> None:
        await self._each(partial(self._work.on_case, step))

    async def consult(self, step: Callable[[Case], Step | Ask]) -> None:
        """For a job of one record, which may need a model."""
        if self.done.cancelled():
            return
        (record,), began = self.left, time.perf_counter()
        work, begin = self._work, partial(self._work.on_case, step, record)

        async def call() -> None:
            try:
                step = await work.backoff.settle(begin, work.pace)
                self.outbox.add(record, work.carry_on(record, step))
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                self._contain(record, error, began)

        calling = asyncio.create_task(call())
        try:
            await asyncio.wait([calling, self.done], return_when=asyncio.FIRST_COMPLETED)
        finally:
            calling.cancel()
        if calling.cancelled():  # by something inside the model's client, not by us
            self._contain(record, asyncio.CancelledError(), began)
        self._finish(1)

    async def _each(self, take: Callable[[Record], Step | Ask]) -> None:
        work = self._work
        allowed = await work.turn()
        began = turn = time.perf_counter()
        count = 0
        for record in self.left:
            if self.done.cancelled():
                return
            count += 1
            try:
                step = bounded(take, record)
                assert isinstance(step, Step), "only a model stage may ask for a model"
                self.outbox.add(record, work.carry_on(record, step))
            except BaseException as error:  # nothing here awaits, so none of these is a stop
                self._contain(record, error, turn)
            if (now := time.perf_counter()) - turn > allowed:
                work.pace.note(now - turn)
                if now - began > JOB_SECONDS:
                    break
                allowed = await work.turn()
                turn = time.perf_counter()
        self._finish(count)

    def _contain(self, record: Record, error: BaseException, began: float) -> None:
        """A record that raises would raise again after every restart, so it fails closed."""
        reason, issue = blame(record, error)
        seconds = time.perf_counter() - began
        try:
            self.outbox.add(record, self._work.give_up(record, reason, issue, seconds))
        except Exception:  # the fault lies in reading or writing this very record
            self.outbox.add(record, Step(bare_failure(record, reason, issue)))

    def _finish(self, count: int) -> None:
        self.left = self.left[count:]
        if not self.done.cancelled():
            self.outbox.close()
            self.done.set_result(None)
