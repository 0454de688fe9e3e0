"""`micropatch tail`: follow one of the gate's topics."""

import contextlib
import sys
from collections.abc import AsyncGenerator, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import click

from ...schemas.errors import FormatError
from ...streams.kafka.client.cluster import Cluster
from ...streams.kafka.client.headers import Record, location
from ..kafka_options import kafka_options
from ..options import json_option, option
from ..output import print_json, restrict_stdout
from ..selection import Selection, filter_options, optional_types, type_names
from ..terminal import plain
from ..views import VIEWS, View, accepted_view


@click.command(
    "tail",
    epilog="""\b
Examples:
  micropatch tail escalation
  micropatch tail failed --type order --reason model_unavailable --since 2h
  micropatch tail accepted --from-beginning --id q-17 --count 1
  micropatch tail receipts --no-follow > receipts.jsonl
""",
)
@click.argument("topic", type=click.Choice(list(VIEWS)))
@optional_types("Only this type: its name or its file. Repeatable.")
@filter_options
@option("--from-beginning", is_flag=True, help="Start at the oldest record, not at the next one.")
@option(
    "--no-follow",
    is_flag=True,
    help="Print what is there now, from the beginning or --since, and stop.",
)
@option("--count", type=click.IntRange(1), help="Stop after printing this many records.")
@json_option
@kafka_options
def command(
    topic: str,
    types: tuple[str, ...],
    reasons: tuple[str, ...],
    ids: tuple[str, ...],
    since: datetime | None,
    from_beginning: bool,
    no_follow: bool,
    count: int | None,
    as_json: bool,
    cluster: Cluster,
) -> None:
    """Print a topic's committed records: in words on a terminal, as JSON lines into a pipe.

    It joins no consumer group and commits no offset, so it takes nothing from any consumer.
    """
    from ...streams.kafka.client.lifetime import run_quietly
    from ...streams.kafka.client.reader import read

    if reasons and topic in ("accepted", "receipts"):
        raise click.UsageError(f"no record on `{topic}` has a reason; drop --reason")
    if since and from_beginning:
        raise click.UsageError("give --since or --from-beginning, not both")
    selection = Selection(type_names(types), reasons, ids, since)
    edge: Literal["beginning", "end"] = "beginning" if from_beginning or no_follow else "end"
    records = read(cluster, topic, start=since or edge, follow=not no_follow)
    view_of = partial(accepted_view, layout=cluster.layout) if topic == "accepted" else VIEWS[topic]
    restrict_stdout()
    with contextlib.suppress(KeyboardInterrupt):
        run_quietly(_tail(records, view_of, selection, count, as_json))


async def _tail(
    records: AsyncGenerator[Record, None],
    view_of: Callable[[Record], View],
    selection: Selection,
    count: int | None,
    as_json: bool,
) -> None:
    printed = 0
    async with contextlib.aclosing(records):
        async for record in records:
            try:
                view = view_of(record)
                wanted = selection.matches(view.id, view.type, view.reason)
                if wanted and selection.spans(datetime.fromtimestamp(record.timestamp / 1000, UTC)):
                    _show(view, as_json)
                    printed += 1
            except (FormatError, ValueError) as error:  # the latter: text that cannot be written
                click.echo(plain(f"skipped {location(record)}: {error}"), err=True)
            if printed == count:
                return


def _show(view: View, as_json: bool) -> None:
    if sys.stdout.isatty() and not as_json:
        click.echo(view.words())
    else:
        print_json(view.line)
