"""Reading the files that are named on a command line as submissions."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from ..schemas.submission import Submission
from ..streams.files import Rejected, read_lines, read_submissions, read_whole
from .progress import Progress, name_of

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
