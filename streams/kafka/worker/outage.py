"""Holding a model stage back while its provider is down."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from ....router.steps import Ask, Step
from ....schemas.case import Stage
from ....schemas.errors import ModelUnavailable, RequestRefused
from ....schemas.model import ModelReply
from ...runner import call
from .logs import log
from .pace import Turns

FIRST_SECONDS = 1.0
LONGEST_SECONDS = 30.0
MOST_REFUSALS = 20  # in a row; past that, the fault is not in the requests


class Backoff:
    """A model's client retries one call. This slows the whole stage once a call has given up.

    Without it, an outage would fail a backlog closed as fast as the provider could refuse it.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._until = 0.0
        self._refusals = 0
        self._next = FIRST_SECONDS

    async def settle(self, begin: Callable[[], Step | Ask], turns: Turns) -> Step:
        step = await turns.step(begin)
        while isinstance(step, Ask) and (left := self._until - time.monotonic()) > 0:
            await asyncio.sleep(left)
            step = await turns.step(begin)  # afresh, so that the wait is not charged to its budget
        while isinstance(step, Ask):
            reply = await call(step)
            self._note(reply)
            step = await turns.step(partial(step.resume, reply))
        return step

    def _note(self, reply: ModelReply | ModelUnavailable) -> None:
        now = time.monotonic()
        if isinstance(reply, ModelReply):
            self._next, self._refusals = FIRST_SECONDS, 0
        elif isinstance(reply, RequestRefused) and self._refusals < MOST_REFUSALS:
            self._refusals += 1
        elif now >= self._until:  # calls that fail together count once
            log("warning", "model_unavailable", stage=self._stage, wait_seconds=self._next)
            self._until = now + self._next
            self._next = min(2 * self._next, LONGEST_SECONDS)
