"""Running aiokafka's clients without their noise, and closing them without hanging."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from aiokafka.errors import KafkaError

T = TypeVar("T")

CLOSE_SECONDS = 2
_NOISY = ("aiokafka", "faust", "mode", "aiohttp")
"""These log each retry of what we report once, and at some levels whole records."""
_closing: set[asyncio.Future[None]] = set()


def run_quietly(
    main: Coroutine[Any, Any, T], on_stray: Callable[[BaseException | None], None] | None = None
) -> T:
    """`asyncio.run` for a command that uses Kafka. Logging is left as it was found.

    An error that nobody awaited goes to `on_stray`, or else to asyncio's log.
    """

    def handle(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, KafkaError):
            return  # a fenced or dropped client fails all its futures, and its owner has said why
        if on_stray:
            on_stray(error)
        else:
            loop.default_exception_handler(context)

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _NOISY):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        runner = stack.enter_context(asyncio.Runner())
        runner.get_loop().set_exception_handler(handle)
        return runner.run(main)


async def close(closing: Awaitable[object]) -> None:
    """Close a client without hanging on it.

    In an outage aiokafka's `stop()` waits for the broker, and cancelling it would leave the
    client's own tasks running for good. So it is left to finish when it can.
    """

    async def finish() -> None:
        with contextlib.suppress(Exception):
            await closing

    task = asyncio.ensure_future(finish())
    _closing.add(task)
    task.add_done_callback(_closing.discard)
    await asyncio.wait([task], timeout=CLOSE_SECONDS)
