"""Asking several brokers the same thing, so that one that is frozen costs a second."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")

HEAD_START_SECONDS = 1.0


async def first_answer(ask: Callable[[K], Awaitable[T]], candidates: Iterable[K]) -> T:
    """Ask each in turn, when the one before has failed or had its head start.

    There must be at least one. If all fail, it raises what the first did.
    """
    waiting = list(candidates)
    asked: list[asyncio.Future[T]] = []
    try:
        while waiting or not all(each.done() for each in asked):
            if waiting:
                asked.append(asyncio.ensure_future(ask(waiting.pop(0))))
            await asyncio.wait(
                [each for each in asked if not each.done()],
                timeout=HEAD_START_SECONDS if waiting else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for each in asked:
                if each.done() and each.exception() is None:
                    return each.result()
        return asked[0].result()
    finally:
        for each in asked:
            each.cancel()
            each.add_done_callback(lambda late: late.cancelled() or late.exception())
