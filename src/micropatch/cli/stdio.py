"""A command's input and output: reading the named files, showing progress and printing results."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NoReturn, Self

import click

from ..display import describe, plain, plain_json
from ..schemas.outcome import Outcome
from ..schemas.submission import Submission
from ..streams.files import (
    Rejected,
    outcome_line,
    read_lines,
    read_submissions,
    read_whole,
    restrict_if_empty,
)

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_LINE_FILES = (".jsonl", ".ndjson")


def is_stdout(path: str | Path) -> bool:
    """Whether stdout is redirected into this file, so that a command would read its own output."""
    try:
        found = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
        output = os.fstat(sys.stdout.fileno())
        return stat.S_ISREG(found.st_mode) and os.path.samestat(output, found)
    except (OSError, ValueError):  # stdout is no file at all
        return False


def read_inputs(
    paths: Sequence[str], base: Submission, *, lines: bool, submissions: bool
) -> Iterator[Submission | Rejected]:
    if own := [path for path in paths if is_stdout(path)]:
        raise click.UsageError(f"do not redirect into {name_of(own[0])}: it is one of the inputs")
    with Progress("inputs read", beside_results=True) as progress:
        for path, (name, stream) in zip(paths, progress.open_each(paths), strict=True):
            if submissions or lines or Path(path).suffix.lower() in _LINE_FILES:
                for found in (read_submissions if submissions else read_lines)(stream, name, base):
                    progress.advance()
                    yield found
            else:
                progress.advance()
                yield read_whole(stream, name, base)


def print_json(line: bytes, stream: IO[bytes] | None = None) -> None:
    """Print one line of JSON, by default to stdout. On a terminal, escape control characters."""
    stream = stream or sys.stdout.buffer
    stream.write((plain_json(line.decode()).encode() if stream.isatty() else line) + b"\n")
    stream.flush()


def restrict_stdout() -> None:
    """If stdout is an empty file, let only its owner read it, as contracts may be private."""
    restrict_if_empty(sys.stdout.buffer)


def print_outcomes(outcomes: Iterable[Outcome], *, as_json: bool) -> NoReturn:
    """Print each outcome as it comes, then exit: 0 if all were accepted, 1 if some failed."""
    for_people = sys.stdout.isatty() and not as_json
    total = failed = 0
    restrict_stdout()
    for outcome in outcomes:
        total += 1
        failed += not outcome.accepted
        if for_people:
            click.echo(describe(outcome))
        else:
            print_json(outcome_line(outcome))
    if not total:
        click.echo("There was no input: the files hold only blank lines or nothing.", err=True)
    elif for_people and total > 1:
        click.echo(f"{total - failed} accepted, {failed} failed closed")
    sys.exit(1 if failed else 0)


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
