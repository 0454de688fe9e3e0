"""Some records on their way through an agent. Whatever happens, each ends in exactly one result."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from ....router.steps import Ask, Step
from ....schemas.case import Case
from ....schemas.issue import Issue
from ....schemas.outcome import Outcome
from ....schemas.submission import Submission
from ..client.headers import Record
from .outbox import Outbox, bare_failure
from .pace import Share, Turns, bounded, clock, give_way
from .source import weight
from .work import Work, blame

JOB_SECONDS = 1.0
"""How long a job runs before what it has done is committed, so that slow rules make progress."""
SHARED_SECONDS = 3.0
"""The same, with its waits for a turn. Longer, or a busy worker would commit ever smaller jobs."""
WAVE_RECORDS = 64
WAVE_SECONDS = 0.25
"""A wave is sized to take this long at most, going by the one before."""


class Job:
    """`end` is the offset to commit with the outbox. Cancel `done` to give the job up.

    A job that is done may have `left` some records, which then need a job of their own.
    """

    def __init__(
        self,
        work: Work,
        share: Share,
        records: Sequence[Record],
        end: int,
        weight: int,
        outbox: Outbox,
    ) -> None:
        self._work = work
        self._turns = Turns(work.pace, share, max(len(each.value or b"") for each in records))
        self.first = records[0].offset
        self.end = end
        self.weight = weight
        self.outbox = outbox
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.left = records

    async def admit(self, step: Callable[[Submission], Step]) -> None:
        self._queue(partial(self._work.on_submission, step))

    async def compute(self, step: Callable[[Case], Step | Ask]) -> None:
        self._queue(partial(self._work.on_case, step))

    async def consult(self, step: Callable[[Case], Step | Ask]) -> None:
        """For a job of one record, which may need a model."""
        if self.done.cancelled():
            return
        (record,), began = self.left, time.perf_counter()
        work, turns = self._work, self._turns

        def fail(error: BaseException) -> None:
            self._contain(record, error, time.perf_counter() - began - turns.away)

        async def call() -> None:
            try:
                last = await work.backoff.settle(partial(work.on_case, step, record), turns)
                await turns.run(lambda: self._carry_on([(record, last)]))
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                fail(error)

        calling = asyncio.create_task(call())
        try:
            await asyncio.wait([calling, self.done], return_when=asyncio.FIRST_COMPLETED)
        finally:
            calling.cancel()
        if calling.cancelled():  # by something inside the model's client, not by us
            fail(asyncio.CancelledError())
        self._finish(1)

    def _queue(self, take: Callable[[Record], Step | Ask]) -> None:
        """The agent does not wait for it, or one partition's job would hold up the others'."""

        def ended(run: asyncio.Future[int]) -> None:
            if run.cancelled() or self.done.done():
                return
            if error := run.exception():
                self.done.set_exception(error)
            else:
                self._finish(run.result())

        run = self._turns.run(partial(self._each, take))
        run.add_done_callback(ended)
        self.done.add_done_callback(lambda _: run.cancel())

    def _each(self, take: Callable[[Record], Step | Ask]) -> int:
        """Returns how many records it took. Those that go on gather into a wave, in order."""
        goes_on, add, turns = self._work.goes_on, self.outbox.add, self._turns
        wave: list[tuple[Record, Step]] = []
        began, count, most = clock(), 0, 1
        own_deadline, deadline = began + JOB_SECONDS, time.perf_counter() + SHARED_SECONDS
        for record in self.left:
            count += 1
            try:
                step = bounded(take, record)
                assert isinstance(step, Step), "only a model stage may ask for a model"
                if wave or (type(step.result) is Case and goes_on(step)):
                    wave.append((record, step))
                else:
                    add(record, step)
            except BaseException as error:
                wave.append((record, self._given_up(record, error, clock() - began)))
            if len(wave) >= most:
                began = clock()
                self._carry_on(wave)
                fitting = int(most * WAVE_SECONDS / max(clock() - began, 1e-6))
                wave, most = [], max(1, min(fitting, 4 * most, WAVE_RECORDS))
            began = give_way()
            if began > own_deadline or began + turns.away > deadline:
                break
        self._carry_on(wave)
        return count

    def _carry_on(self, wave: list[tuple[Record, Step]]) -> None:
        """A step of each at a time, which costs a fifth less: the processor's caches stay warm."""
        goes_on, carry_on = self._work.goes_on, self._work.carry_on
        going: Sequence[int] = range(len(wave))
        while going := [at for at in going if goes_on(wave[at][1])]:
            for at in going:
                record, step = wave[at]
                wave[at] = record, carry_on(record, step, give_way())
        for record, step in wave:
            self._add(record, step)

    def _add(self, record: Record, step: Step) -> None:
        try:
            self.outbox.add(record, step)
        except BaseException as error:
            self._contain(record, error, 0)

    def _given_up(self, record: Record, error: BaseException, seconds: float) -> Step:
        """A record that raises would raise again after every restart, so it fails closed."""
        reason, issue = blame(record, error)
        try:
            return self._work.give_up(record, reason, issue, seconds)
        except Exception:  # the fault lies in reading this very record
            return Step(bare_failure(record, reason, issue))

    def _contain(self, record: Record, error: BaseException, seconds: float) -> None:
        step = self._given_up(record, error, seconds)
        try:
            self.outbox.add(record, step)
        except Exception:  # or in writing it
            failed = step.result
            assert isinstance(failed, Outcome) and failed.reason
            issue = Issue(failed.reason.value, "", failed.detail or "")
            self.outbox.add(record, Step(bare_failure(record, failed.reason, issue)))

    def _finish(self, count: int) -> None:
        self.left = self.left[count:]
        if self.left:
            self.end = self.left[0].offset
            self.weight -= sum(map(weight, self.left))
        if not self.done.cancelled():
            self.outbox.close()
            self.done.set_result(None)
