"""Where outcomes go: words on a terminal, and one JSON line each into a pipe."""

import sys
from collections.abc import Iterable
from typing import NoReturn

import click

from ...schemas.outcome import Outcome
from .terminal import describe


def print_outcomes(outcomes: Iterable[Outcome], *, as_json: bool) -> NoReturn:
    """Print each as it comes, then exit: 0 if all were accepted, 1 if some failed closed."""
    for_people = sys.stdout.isatty() and not as_json
    total = failed = 0
    for outcome in outcomes:
        total += 1
        failed += not outcome.accepted
        if for_people:
            click.echo(describe(outcome))
        else:
            sys.stdout.buffer.write(outcome.to_json() + b"\n")
            sys.stdout.buffer.flush()
    if not total:
        click.echo("There was no input: the files hold only blank lines or nothing.", err=True)
    elif for_people and total > 1:
        click.echo(f"{total - failed} accepted, {failed} failed closed")
    sys.exit(1 if failed else 0)
