"""How far a long run has got, on stderr: one line on a terminal, and now and then in a log."""

import sys
import time
from collections.abc import Callable
from typing import Self

import click

from .terminal import plain

TERMINAL_SECONDS = 0.25
LOG_SECONDS = 5.0
_WIPE = "\r\x1b[K"


class Progress:
    """`share` says how much of the whole is done, from 0 to 1, where that is known."""

    def __init__(self, what: str) -> None:
        self.share: Callable[[], float] | None = None
        self._what, self._count, self._drawn = what, 0, False
        self._terminal = sys.stderr.isatty()
        self._pause = TERMINAL_SECONDS if self._terminal else LOG_SECONDS
        self._due = time.monotonic() + max(self._pause, 4 * TERMINAL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._wipe()

    def advance(self) -> None:
        self._count += 1
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._pause
            share = f" ({self.share():.0%})" if self.share else ""
            self._wipe()
            click.echo(f"{self._count:,} {self._what}{share}", err=True, nl=not self._terminal)
            self._drawn = self._terminal

    def say(self, message: str) -> None:
        self._wipe()
        click.echo(plain(message), err=True)

    def _wipe(self) -> None:
        if self._drawn:
            click.echo(_WIPE, err=True, nl=False)
            self._drawn = False
