"""Sharing a worker's one thread between its partitions, so that a heavy contract holds up no other.

Work runs in a greenlet, a slice at a time, and the partition that has had the least goes next. A
slice ends between two records or, on a timer's signal, in the middle of a step. Heartbeats and
commits go on between slices.

The user's rules and resolvers need not be safe to run twice at once. So work that was stopped
inside other code than ours keeps its turn until that call returns.
"""

import asyncio
import contextlib
import contextvars
import gc
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from .watchdog import TICK_SECONDS, Overrun, Watch, outside_call

A = TypeVar("A")
T = TypeVar("T")

SLICE_SECONDS = 0.005
BEGUN_BYTES = 4 * 1024 * 1024
"""Work that is begun holds its contract parsed. So much may be, of records of about one size."""
_SECONDS_A_BYTE = 1e-7
_LONG_SECONDS = 0.02
_LONGEST_REST = 1.0


class Dropped(KeyboardInterrupt):
    """Unwinds work that nobody waits for. Whatever catches it must raise it again."""


class Ended(Exception):
    """Carries what work raised, which may be of a kind that would stop the event loop."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Share:
    """One partition's account: the seconds that it has had, and those of its last turn."""

    def __init__(self) -> None:
        self.used = 0.0
        self.last = TICK_SECONDS


class Turns:
    """One job's turns. `size` is that of its largest record, and `away` how long it has waited."""

    def __init__(self, pace: "Pace", share: Share, size: int) -> None:
        self.share, self.size = share, size
        self.away = 0.0
        self._pace = pace

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Queue some work. Cancelling the future drops it."""
        return self._pace.queue(_Run(self, work))

    def step(self, step: Callable[[], T]) -> asyncio.Future[T]:
        """As `run`, for one step, which the watchdog bounds."""
        return self.run(lambda: bounded(lambda _: step(), None))


class _Run(greenlet):
    def __init__(self, turns: Turns, work: Callable[[], Any]) -> None:
        super().__init__(work)
        self.gr_context = contextvars.copy_context()
        self.turns = turns
        self.result: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.rank = turns.size.bit_length() // 2
        self.in_step = False
        self.watch: Watch | None = None
        self.holding = False
        self.left = time.perf_counter()
        self.due = self.cpu = 0.0

    def pause(self, *, holding: bool = False) -> None:
        self.holding = holding
        assert self.parent is not None
        self.parent.switch()


class Pace:
    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._begun: Counter[int] = Counter()
        self._floor = 0.0
        self._driver: asyncio.Task[None] | None = None

    def queue(self, run: _Run) -> asyncio.Future[Any]:
        share = run.turns.share
        share.used = max(share.used, self._floor)  # being idle earns a partition no credit
        self._runs.append(run)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return run.result

    async def _drive(self) -> None:
        try:
            while self._runs:
                await self._turn(min(filter(self._may_go, self._runs), key=self._claim))
        finally:  # the loop is closing
            for run in self._runs[:]:
                run.result.cancel()
                run.holding = False
                self._slice(run)

    def _may_go(self, run: _Run) -> bool:
        return bool(run) or self._begun[run.rank] < max(1, BEGUN_BYTES // 4**run.rank)

    def _claim(self, run: _Run) -> float:
        """Fair queueing: when this turn would end. A first turn parses, which cannot be paused."""
        share = run.turns.share
        return share.used + share.last + (0 if run else run.turns.size * _SECONDS_A_BYTE)

    async def _turn(self, run: _Run) -> None:
        share, held = run.turns.share, 0.0
        self._floor = max(share.used, self._floor)
        while True:
            held += (seconds := self._slice(run))
            # A heartbeat or a commit takes many turns of the loop, so rest after a long slice.
            await asyncio.sleep(min(seconds / 7, _LONGEST_REST) if seconds > _LONG_SECONDS else 0)
            if not (run and run.holding):
                break
        share.used, share.last = self._floor + held, held

    def _slice(self, run: _Run) -> float:
        began = time.perf_counter()
        run.turns.away += began - run.left
        run.due, run.cpu = began + SLICE_SECONDS, time.thread_time()
        self._begun[run.rank] += not run
        result = error = None
        try:
            with _ticking():
                dropped = run.result.cancelled() and not run.holding
                result = run.throw(Dropped) if dropped else run.switch()
        except BaseException as raised:
            error = raised
        run.left = time.perf_counter()
        if not run:
            self._runs.remove(run)
            self._begun[run.rank] -= 1
            if error and not run.result.done():
                run.result.set_exception(Ended(error))
            elif not run.result.done():
                run.result.set_result(result)
        return run.left - began


def give_way() -> float:
    """For work to call between records, and between calls into the user's code. Gives `clock`."""
    run = getcurrent()
    if not isinstance(run, _Run):
        return time.perf_counter()
    now = time.perf_counter()
    if now <= run.due:
        return now - run.turns.away
    run.pause()
    return clock()


def clock() -> float:
    """Seconds that stand still while the work in hand waits for its turn."""
    run = getcurrent()
    if not isinstance(run, _Run):
        return time.perf_counter()
    turns = run.turns
    while True:  # a tick may come between the two readings
        away, now = turns.away, time.perf_counter()
        if away == turns.away:
            return now - away


def bounded(step: Callable[[A], T], argument: A) -> T:
    """One step of the work in hand. Raises Overrun, but only inside `watching`."""
    run = getcurrent()
    assert isinstance(run, _Run)
    run.watch, run.in_step = None, True  # most steps end before a tick, and need no watch
    try:
        result = step(argument)
    finally:
        run.in_step = False
    if run.watch and run.watch.fault:
        raise Overrun(run.watch.fault)
    return result


class _Thread(threading.local):
    timed = False
    collecting = False


_thread = _Thread()


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """For the main thread, the only one that Python gives signals to. Windows has no such timer."""
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, _tick)
        _thread.timed = True
    report = sys.unraisablehook

    def unless_ours(lost: "sys.UnraisableHookArgs") -> None:
        """A finalizer swallows what a tick raises in it. The next tick raises it again."""
        if not isinstance(lost.exc_value, Dropped | Overrun):
            report(lost)

    sys.unraisablehook = unless_ours
    gc.callbacks.append(_note_collector)
    try:
        yield
    finally:
        gc.callbacks.remove(_note_collector)
        sys.unraisablehook = report
        _thread.timed = False


def _note_collector(phase: str, _: object) -> None:
    """The collector keeps its lists on the stack, so no turn may end while it runs finalizers."""
    _thread.collecting = phase == "start"


@contextlib.contextmanager
def _ticking() -> Iterator[None]:
    if timed := _thread.timed:
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
    try:
        yield
    finally:
        if timed:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _tick(_: int, frame: FrameType | None) -> None:
    run = getcurrent()
    if not isinstance(run, _Run) or _thread.collecting:
        return
    call, cpu_seconds = outside_call(frame), time.thread_time() - run.cpu
    run.pause(holding=call is not None)
    if run.in_step:
        run.watch = run.watch or Watch(run.turns.size)
        run.watch.tick(call, cpu_seconds)
