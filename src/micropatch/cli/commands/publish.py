"""`micropatch publish`: send model outputs from files to the input topic."""

import sys

import click

from ...display import plain
from ...schemas.json.values import Json
from ...schemas.submission import Submission
from ...streams.kafka.client.cluster import Cluster
from ...streams.topology import GENERATED
from ..inputs import FILE, read_inputs
from ..kafka_options import kafka_options
from ..options import Command, context_option, option, type_names


@click.command(
    "publish",
    cls=Command,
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
    from ...streams.kafka.client.connection import run_quietly
    from ...streams.kafka.client.records import publish

    status = 0

    def report_left_out(why: str) -> None:
        nonlocal status
        status = 1
        click.echo(plain(f"left out: {why}"), err=True)

    base = Submission(None, "", _name(type_name), context, finish_reason)
    inputs = read_inputs(files, base, lines=lines, submissions=submissions)
    key_bytes = None if key is None else key.encode()
    count = run_quietly(publish(cluster, inputs, key_bytes, report_left_out))
    click.echo(f"published {count} to {cluster.topic(GENERATED)}", err=True)
    sys.exit(status)


def _name(given: str | None) -> str | None:
    """The type name to send. `--type` may be the same file that the worker was given."""
    names = type_names([given] if given else [])
    return names[0] if len(names) == 1 else None
