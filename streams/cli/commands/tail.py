"""`micropatch tail`: follow one of the gate's topics."""

import asyncio
import contextlib
import sys

import click

from ....schemas.values import parse_checked
from ...kafka.cluster import Cluster
from ...kafka.headers import location
from ..kafka_options import kafka_options
from ..options import option
from ..terminal import plain

TOPICS = ("accepted", "failed", "escalation", "receipts", "metrics")


@click.command(
    "tail",
    epilog="""\b
Examples:
  micropatch tail escalation
  micropatch tail accepted --from-beginning --count 10
  micropatch tail failed --broker kafka:9092 > failed.jsonl
""",
)
@click.argument("topic", type=click.Choice(TOPICS))
@option("--from-beginning", is_flag=True, help="Start at the oldest record, not at the next one.")
@option("--count", type=click.IntRange(1), help="Stop after this many records.")
@kafka_options
def command(topic: str, from_beginning: bool, count: int | None, cluster: Cluster) -> None:
    """Print a topic's committed records as JSON lines. It joins no consumer group."""
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_tail(cluster, topic, from_beginning, count))


async def _tail(cluster: Cluster, topic: str, from_beginning: bool, count: int | None) -> None:
    from ...kafka.reader import read

    printed = 0
    records = read(cluster, topic, start="beginning" if from_beginning else "end", follow=True)
    async with contextlib.aclosing(records):
        async for record in records:
            value = record.value or b""
            try:
                parse_checked(value)
            except ValueError:
                click.echo(f"skipped {location(record)}: not JSON", err=True)
                continue
            line = value.translate(None, b"\r\n").strip()
            click.echo(plain(line.decode().replace("\t", " ")) if sys.stdout.isatty() else line)
            printed += 1
            if printed == count:
                return
