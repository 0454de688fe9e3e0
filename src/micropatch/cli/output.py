"""Printing results: outcomes in words on a terminal, and as JSON lines anywhere else."""

import sys
from collections.abc import Iterable
from typing import IO, NoReturn

import click

from ..display import describe, plain_json
from ..schemas.outcome import Outcome
from ..streams.files import outcome_line, restrict_if_empty


def print_json(line: bytes, stream: IO[bytes] | None = None) -> None:
    """Print one line of JSON, by default to stdout. On a terminal, escape control characters."""
    stream = stream or sys.stdout.buffer
    stream.write((plain_json(line.decode()).encode() if stream.isatty() else line) + b"\n")
    stream.flush()


def restrict_stdout() -> None:
    """Call this before printing contracts: if stdout is a new file, only its owner may read it."""
    restrict_if_empty(sys.stdout.buffer)


def print_outcomes(outcomes: Iterable[Outcome], *, as_json: bool) -> NoReturn:
    """Print each as it comes, then exit: 0 if all were accepted, 1 if some failed closed."""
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
