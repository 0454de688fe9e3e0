"""Progress of a long run, on stderr: one line that updates on a terminal, or lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Self

import click

from ..display import plain

TERMINAL_SECONDS = 0.25
LOG_SECONDS = 5.0
_ERASE_LINE = "\r\x1b[K"


def name_of(path: str) -> str:
    return "stdin" if path == "-" else click.format_filename(path)


class Progress:
    """Counts the calls of `advance`, and shows a line such as "1,200 records read (40%)".

    Pass `beside_results` if the command prints its results as it goes. Progress then shows only
    on a terminal, and only if the results go elsewhere. A percentage shows if `total` is
    given, or while `open_each` reads files.
    """

    def __init__(self, what: str, *, total: int = 0, beside_results: bool = False) -> None:
        self._what, self._drawn = what, False
        self._count = 0
        self.share: Callable[[], float] | None = (lambda: self._count / total) if total else None
        self._terminal = sys.stderr.isatty()
        self._hidden = beside_results and (sys.stdout.isatty() or not self._terminal)
        self._pause = TERMINAL_SECONDS if self._terminal else LOG_SECONDS
        self._due = time.monotonic() + max(self._pause, 4 * TERMINAL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()

    def open_each(self, paths: Sequence[str]) -> Iterator[tuple[str, IO[bytes]]]:
        """Open each file in turn, and yield its name and its stream. `-` is stdin.

        If all are regular files, the percentage follows the bytes that have been read.
        """
        all_files = all(path != "-" and Path(path).is_file() for path in paths)
        sizes = [Path(path).stat().st_size if all_files else 0 for path in paths]
        for index, path in enumerate(paths):
            with click.open_file(path, "rb") as stream:
                if total := sum(sizes):
                    done = sum(sizes[:index])
                    self.share = lambda: min(1, (done + stream.tell()) / total)  # noqa: B023
                yield name_of(path), stream
        self.share = None

    def advance(self) -> None:
        self._count += 1
        if not self._hidden and (now := time.monotonic()) >= self._due:
            self._due = now + self._pause
            share = f" ({self.share():.0%})" if self.share else ""
            self._erase()
            click.echo(f"{self._count:,} {self._what}{share}", err=True, nl=not self._terminal)
            self._drawn = self._terminal

    def say(self, message: str) -> None:
        """Print a message on stderr without mixing it into the progress line."""
        self._erase()
        click.echo(plain(message), err=True)

    def _erase(self) -> None:
        if self._drawn:
            click.echo(_ERASE_LINE, err=True, nl=False)
            self._drawn = False
