"""Ending a step that never returns, such as a rule caught in a regular expression.

A worker that is silent for a whole session loses its partitions, and the next worker would meet
the same record. So a timer's signal interrupts the step first. Ticks are counted, not seconds,
because a process that was frozen gets one tick on waking, and must not blame its contract.
"""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")

LIMIT_SECONDS = 7


class Overrun(BaseException):
    """Not an Exception, so that a rule's own `except` does not take it for an answer."""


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
