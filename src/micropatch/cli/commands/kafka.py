"""The Kafka commands: `worker` runs the gate, and `publish` sends it inputs."""

import gc
import re
import sys
from datetime import datetime
from typing import Any, Literal

import click

from ...display import plain, plain_json
from ...schemas.case import Stage
from ...schemas.json.values import Json
from ...schemas.submission import Submission
from ...streams.kafka.client.cluster import Cluster, TopicPlan
from ...streams.topology import GENERATED
from ..kafka_options import kafka_options
from ..options import (
    MODEL_FLAGS,
    Command,
    context_option,
    model_options,
    moment,
    open_models,
    option,
    type_names,
    type_option,
    under_heading,
)
from ..stdio import FILE, read_inputs


def _stages(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> list[Stage]:
    names = " ".join(given).replace(",", " ").split()
    if unknown := [name for name in names if name not in list(Stage)]:
        raise click.BadParameter(f"no stage {unknown[0]!r}; expected some of {', '.join(Stage)}")
    return [stage for stage in Stage if stage in names or not given]


def _http(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[str, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(?:\[?(.+?)\]?:)?([0-9]{1,5})", text)
    if not found or not 0 < int(found[2]) < 65536:
        raise click.BadParameter(f"expected PORT or HOST:PORT, got {text!r}")
    return found[1] or "127.0.0.1", int(found[2])


def _start(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> str | datetime | None:
    if text is not None and text.lower() in ("oldest", "newest"):
        return text.lower()
    try:
        return moment(context, parameter, text)
    except click.BadParameter as error:
        advice = error.message.removeprefix("expected ")
        raise click.BadParameter(f"expected oldest, newest, {advice}") from None


_RUNNING = under_heading(
    "Running",
    option(
        "--stages",
        multiple=True,
        callback=_stages,
        metavar="STAGE,...",
        help=f"Run only these of: {', '.join(Stage)}.",
    ),
    option(
        "--start",
        callback=_start,
        metavar="oldest|newest|TIME",
        help="Where a gate with no offsets starts. Needed if its output topics have records.",
    ),
    option(
        "--inline",
        is_flag=True,
        help="Take the steps that need no model in one transaction, skipping the topics between.",
    ),
    option(
        "--http",
        callback=_http,
        metavar="[HOST:]PORT",
        help="Serve /livez, /readyz and /metrics, on loopback unless a host is given.",
    ),
)
_LIMITS = under_heading(
    "Limits",
    option(
        "--concurrency",
        type=click.IntRange(1, 256),
        default=16,
        show_default=True,
        help="The most calls in flight for each of the two model stages.",
    ),
    option(
        "--processes",
        type=click.IntRange(1, 256),
        default=4,
        show_default=True,
        help="How many child processes validate and repair.",
    ),
    option(
        "--rule-timeout",
        type=click.FloatRange(0.1, 86_400),
        default=30,
        show_default=True,
        metavar="SECONDS",
        help="For one call of a rule or resolver, with as much again for each MiB of the record.",
    ),
    option(
        "--rule-memory",
        type=click.IntRange(50),
        metavar="MB",
        help="How much a child may grow.  [default: 2048, or a third of all memory if less]",
    ),
)
_NEW_TOPICS = under_heading(
    "Topics that the worker creates",
    option(
        "--partitions",
        type=click.IntRange(1, 10_000),
        default=TopicPlan().partitions,
        show_default=True,
        help="The number of partitions of each.",
    ),
    option(
        "--replication",
        type=click.IntRange(1, 100),
        help="The number of replicas.  [default: 3, or all the brokers if fewer]",
    ),
    option(
        "--retention",
        type=click.IntRange(1, 36_500),
        metavar="DAYS",
        help="How long records are kept.  [default: 7, and no limit for `failed`]",
    ),
)


@click.command(
    "worker",
    cls=Command,
    epilog="""\b
Examples:
  micropatch worker --type analysis --broker localhost:9092
  micropatch worker --type types/ --patch-model openai:gpt-6-luna --http 9464
  micropatch worker --type types/ --patch-model openai:gpt-6-luna --stages micro-patch
""",
)
@type_option
@model_options
@_RUNNING
@_LIMITS
@_NEW_TOPICS
@kafka_options
def worker_command(
    types: tuple[str, ...],
    stages: list[Stage],
    start: Literal["oldest", "newest"] | datetime | None,
    inline: bool,
    http: tuple[str, int] | None,
    concurrency: int,
    processes: int,
    rule_timeout: float,
    rule_memory: int | None,
    partitions: int,
    replication: int | None,
    retention: int | None,
    cluster: Cluster,
    **models: Any,
) -> None:
    """Run the gate on Kafka.

    Each record on contracts.generated gets one verdict, on contracts.accepted or contracts.failed.
    The worker creates the topics that are missing, logs JSON lines to stderr, and runs until
    SIGTERM or Ctrl-C. Start more workers to share the load.
    """
    from ...streams.kafka.client.connection import run_quietly
    from ...streams.kafka.worker.monitor import log_stray, log_to_stderr
    from ...streams.kafka.worker.worker import FlowSpec, Worker, WorkerSettings

    flow = FlowSpec(types, open_models(**models), MODEL_FLAGS)
    settings = WorkerSettings(
        stages=stages,
        start=start,
        inline=inline,
        http=http,
        concurrency=concurrency,
        processes=processes,
        rule_timeout=rule_timeout,
        rule_memory=rule_memory,
        topics=TopicPlan(partitions, replication, retention),
    )
    gc.freeze()  # so that garbage collection does not keep rescanning the imported modules
    log_to_stderr(plain_json if sys.stderr.isatty() else str)
    run_quietly(Worker(cluster, flow, settings).run_until_signalled(), log_stray)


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
def publish_command(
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
    """The type name to publish. `--type` may be a name, or the file that defines the type."""
    names = type_names([given] if given else [])
    return names[0] if len(names) == 1 else None
