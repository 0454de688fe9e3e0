"""`micropatch publish`: model outputs from files, onto the input topic."""

import asyncio
import queue
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

import click

from ...schemas.json.values import Json
from ...schemas.submission import Submission
from ...streams.files.submissions import Rejected
from ...streams.kafka.client.cluster import Cluster
from ...streams.layout import PLAIN, Layout
from ..inputs import FILE, read_inputs
from ..kafka_options import kafka_options
from ..options import context_option, option
from ..selection import type_names
from ..terminal import plain


@click.command(
    "publish",
    epilog="""\b
Examples:
  micropatch publish --type order reply.txt
  micropatch publish --type analysis --context '{"today": "2026-08-09"}' replies.jsonl
  micropatch publish --submissions batch.jsonl --broker kafka:9092
""",
)
@click.argument("files", nargs=-1, required=True, type=FILE)
@option(
    "--type",
    "type_name",
    metavar="TYPE",
    help="The contract type's name, or its file. Not needed if the workers have only one.",
)
@option("--lines", is_flag=True, help="Read one model output a line, whatever the file's name.")
@option("--submissions", is_flag=True, help="Read one submission a line, as `repair` does.")
@context_option
@option("--finish-reason", metavar="REASON", help="Why the model stopped, such as stop or length.")
@option("--key", help="The Kafka key of every record.")
@kafka_options
def command(
    files: tuple[str, ...],
    type_name: str | None,
    lines: bool,
    submissions: bool,
    context: dict[str, Json],
    finish_reason: str | None,
    key: str | None,
    cluster: Cluster,
) -> None:
    """Publish model outputs to contracts.generated, exactly as they are.

    Each file is one output, and - is stdin. A .jsonl file holds one a line. A line that is not a
    submission, or not laid out as --contract-at and the like say, is reported and left out, and
    the exit status is then 1.
    """
    base = Submission(None, "", _name(type_name), context, finish_reason)
    found = read_inputs(files, base, lines=lines, submissions=submissions)
    from ...streams.kafka.client.lifetime import run_quietly

    left_out = run_quietly(_publish(cluster, found, None if key is None else key.encode()))
    sys.exit(1 if left_out else 0)


def _name(given: str | None) -> str | None:
    """The same `--type` serves a worker and its publisher, so a path stands for the name in it."""
    names = type_names([given] if given else [])
    return names[0] if len(names) == 1 else None


async def _publish(
    cluster: Cluster, inputs: Iterator[Submission | Rejected], key: bytes | None
) -> int:
    from ...streams.kafka.client.publisher import publishing

    left_out = 0
    async with publishing(cluster) as publisher:
        async for found in _in_thread(inputs):
            if why := _fault(found, cluster.layout):
                left_out += 1
                click.echo(plain(f"left out: {why}"), err=True)
                continue
            assert isinstance(found, Submission)
            # A file's name comes round again, so only an id that the submission states is sent.
            own = replace(found, id="") if found.id == found.source else found
            header = cluster.layout.type_header
            named = [(header, own.type.encode())] if header and own.type else []
            await publisher.publish(own, key=key, headers=named)
    click.echo(f"published {publisher.count} to {publisher.topic}", err=True)
    return left_out


def _fault(found: Submission | Rejected, layout: Layout) -> str | None:
    if isinstance(found, Rejected):
        return found.issue.message
    if layout is not PLAIN and isinstance(opened := layout.open(found), Rejected):
        return f"{found.source}: {opened.issue.message}"
    return None


async def _in_thread(
    inputs: Iterator[Submission | Rejected],
) -> AsyncIterator[Submission | Rejected]:
    """A pipe may fall silent for long, and what it has already given must still be sent."""
    ready: queue.Queue[Submission | Rejected | Exception | None] = queue.Queue(256)

    def read() -> None:
        try:
            for found in inputs:
                ready.put(found)
        except Exception as error:
            ready.put(error)
        ready.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            found = ready.get_nowait()
        except queue.Empty:
            await asyncio.sleep(0.002)
            continue
        if isinstance(found, Exception):
            raise found
        if found is None:
            return
        yield found
