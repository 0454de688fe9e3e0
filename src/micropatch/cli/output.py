"""Where results go: outcomes in words on a terminal, and every line of JSON that we print."""

import sys
from collections.abc import Iterable
from typing import IO, NoReturn

import click

from ..display import describe, plain_json
from ..schemas.outcome import Outcome
from ..streams.files.outcomes import outcome_line
from ..streams.files.owner_only import restrict_if_empty


def print_json(line: bytes, stream: IO[bytes] | None = None) -> None:
    """One line, to stdout unless a stream is given. Anything but a terminal gets these bytes."""
    stream = stream or sys.stdout.buffer
    stream.write((plain_json(line.decode()).encode() if stream.isatty() else line) + b"\n")
    stream.flush()


def restrict_stdout() -> None:
    """Call this before printing contracts or requests, since stdout may be a new file."""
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
