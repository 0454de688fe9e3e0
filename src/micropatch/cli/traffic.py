"""Past inputs, from files of outcomes or submissions and from the input topic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeAlias

import click

from ..schemas.issue import Issue
from ..schemas.outcome import Outcome, Reason
from ..schemas.submission import Submission
from ..streams.files.outcomes import Damaged, read_outcome
from ..streams.files.submissions import (
    MAX_LINE,
    Rejected,
    numbered_lines,
    parse_text,
    read_submission,
)
from ..streams.kafka.client.cluster import Cluster
from ..streams.kafka.client.headers import time_of, to_submission
from ..streams.layout import Layout
from ..streams.topology import GENERATED
from .inputs import name_of
from .progress import Progress
from .selection import Selection

Past: TypeAlias = Outcome | Submission | Rejected | Damaged
"""A rejected input is one that the gate refuses before it looks at any type."""

_NEITHER = (
    "neither an outcome nor a submission, which has the model's text under `raw`; "
    "for a file of one model output or event a line, add --lines"
)


def check_one_source(files: Sequence[str]) -> None:
    """For a command that reads outcomes from files or from the topics."""
    source = click.get_current_context().get_parameter_source("broker")
    if files and source is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("give files of outcomes or --broker, not both")
    if not files and source is click.core.ParameterSource.DEFAULT:
        raise click.UsageError("give a file of outcomes, or --broker to read the topics")


def opened(paths: Sequence[str], progress: Progress) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file with its name. Where all have a size, the progress follows the bytes read."""
    sized = all(path != "-" and Path(path).is_file() for path in paths)
    sizes = [Path(path).stat().st_size if sized else 0 for path in paths]
    for index, path in enumerate(paths):
        with click.open_file(path, "rb") as stream:
            if total := sum(sizes):
                done = sum(sizes[:index])
                progress.share = lambda: min(1, (done + stream.tell()) / total)  # noqa: B023
            yield name_of(path), stream
    progress.share = None


def in_file(stream: IO[bytes], name: str, layout: Layout, *, lines: bool) -> Iterator[Past]:
    """With `lines` each line is a model's output. Otherwise each says itself what it is."""
    for number, line in numbered_lines(stream):
        place = f"{name}:{number}"
        whole = Submission(line, place, source=place)
        if line is None:
            yield Damaged(place, f"over {MAX_LINE:,} bytes long")
        elif lines:
            yield layout.open(whole)
        elif isinstance(found := _line(whole, line, place), Outcome):
            yield _reopened(found, layout)
        else:
            yield layout.open(found) if isinstance(found, Submission) else found


def _line(whole: Submission, line: bytes, place: str) -> Past:
    outcome = read_outcome(line, place) if b'"status"' in line and b'"input"' in line else None
    if isinstance(outcome, Outcome):
        return outcome
    try:
        fields = parse_text(line)
    except ValueError as error:
        return Damaged(place, str(error))
    if isinstance(fields, dict) and "raw" in fields:
        found = read_submission(whole)
        if isinstance(found, Rejected):
            return Damaged(place, found.issue.message.removeprefix(f"{place}: "))
        return found
    if isinstance(fields, dict) and {"version", "input"} & fields.keys():
        return outcome or read_outcome(line, place)
    return Damaged(place, _NEITHER)


def _reopened(outcome: Outcome, layout: Layout) -> Outcome:
    """An event in which no contract was found at the time may have one under this layout."""
    if outcome.input.envelope is None:
        return outcome
    found = layout.open(outcome.input)
    if isinstance(found, Rejected):
        return replace(outcome, input=replace(outcome.input, raw=None))
    if found is outcome.input:
        return outcome
    return replace(outcome, input=found, type=found.type)


async def on_topic(cluster: Cluster, span: Selection, take: Callable[[Past], None]) -> None:
    """The committed records of the input topic, read as the worker reads them."""
    from ..streams.kafka.client.reader import read

    async for record in read(cluster, GENERATED, start=span.since or "beginning"):
        if span.spans(time_of(record)):
            whole, fault = to_submission(record)
            if fault:
                take(Rejected(whole, Reason.BAD_INPUT, Issue("bad_header", "", fault)))
            else:
                take(cluster.layout.open(whole, record.headers))
