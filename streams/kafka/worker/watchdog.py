"""Ending a step that would never end, such as a rule caught in a regular expression.

A limit counts only the time that is the step's own: the CPU that it used, and the time for which
it slept or waited on a socket. So a busy machine, other contracts and a frozen process change no
verdict. `pace.py` shows the watchdog the step's stack at each tick of its timer.
"""

import sys
from types import FrameType

LIMIT_SECONDS = 7
"""For one call into the user's code. It gets as much again for each MiB of the record."""
STEP_SECONDS = 600
"""For a whole step. The limits on a contract keep our own code far below this."""
TICK_SECONDS = 0.025

_IDLE_SECONDS = 0.0005
_IDLE_TICKS = 3
_OURS = sys.stdlib_module_names - {"importlib", "_frozen_importlib"} | {"micropatch"}


class Overrun(KeyboardInterrupt):
    """An interrupt, so that neither a rule nor the validator takes it for the rule's own fault."""


def outside_call(frame: FrameType | None) -> FrameType | None:
    """The outermost frame of a stack that is in other code than ours, or in an import."""
    found = None
    while frame:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _OURS:
            found = frame
        frame = frame.f_back
    return found


class Watch:
    """The time of one step. `fault` stays set, since a rule may catch what is raised in it."""

    def __init__(self, size: int) -> None:
        self.fault: str | None = None
        self._allowed = LIMIT_SECONDS * (1 + size / 2**20)
        self._call: FrameType | None = None
        self._in_call = self._in_step = 0.0
        self._idle = 0

    def tick(self, call: FrameType | None, cpu_seconds: float) -> None:
        """Charge the time since the last tick. Raises Overrun."""
        # A busy machine can starve us for a tick. Only code that is blocked idles through many.
        self._idle = self._idle + 1 if cpu_seconds < _IDLE_SECONDS else 0
        own = TICK_SECONDS if self._idle >= _IDLE_TICKS else cpu_seconds
        self._in_step += own
        self._in_call = self._in_call + own if call and call is self._call else 0
        self._call = call
        if call and self._in_call > self._allowed:
            name = f"{call.f_code.co_qualname} in {call.f_code.co_filename}"
            self.fault = f"spent over {self._allowed:.0f} seconds in one call of {name}"
        elif self._in_step > STEP_SECONDS:
            self.fault = f"took over {STEP_SECONDS} seconds of work; split the contract"
        if self.fault:
            raise Overrun(self.fault)
