"""Keeping slow steps, such as a rule caught in a regular expression, from silencing a worker.

A worker that is silent for a whole session loses its partitions, and the next worker would meet
the same record. So a timer's signal interrupts the step first, and no long step follows straight
on another. Ticks are counted, not seconds, because a process that was frozen gets one tick on
waking, and must not blame its contract.
"""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")

LIMIT_SECONDS = 7
_LONG_SECONDS = 0.02
_LONGEST_REST = 1.0


class Overrun(KeyboardInterrupt):
    """An interrupt, so that neither a rule nor the validator takes it for the rule's own fault."""


class Pace:
    """All of a worker's stages rest after a long step: a heartbeat or a commit takes many turns."""

    def __init__(self) -> None:
        self._until = 0.0

    def note(self, seconds: float) -> None:
        if seconds > _LONG_SECONDS:
            self._until = time.perf_counter() + min(seconds / 7, _LONGEST_REST)

    async def turn(self) -> None:
        await asyncio.sleep(0)
        while (left := self._until - time.perf_counter()) > 0:
            await asyncio.sleep(left)

    async def run(self, work: Callable[[], T]) -> T:
        """One bounded step, in its turn."""
        await self.turn()
        began = time.perf_counter()
        try:
            return bounded(lambda _: work(), None)
        finally:
            self.note(time.perf_counter() - began)


class _Step:
    ticks: int | None = None


_step = _Step()


def bounded(work: Callable[[A], T], argument: A) -> T:
    """Raises Overrun if it takes too long. It has no limit outside `watching`."""
    _step.ticks = 0
    try:
        result = work(argument)
    finally:
        ticks, _step.ticks = _step.ticks, None
    if ticks and ticks >= LIMIT_SECONDS:  # it was caught all the same
        raise Overrun
    return result


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """For the main thread, the only one that Python gives signals to. Windows has no such timer."""
    if not hasattr(signal, "setitimer"):
        yield
        return
    signal.signal(signal.SIGALRM, _tick)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _tick(*_: object) -> None:
    if _step.ticks is not None:
        _step.ticks += 1
        if _step.ticks >= LIMIT_SECONDS:
            raise Overrun
