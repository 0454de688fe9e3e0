"""`micropatch diff`: what a new version of the types permits, and what it would have done."""

import sys
from datetime import datetime

import click
from click.core import ParameterSource

from ...display import plain
from ...outcomes.diff import printing
from ...outcomes.diff.code_diff import compare_types
from ...outcomes.diff.traffic_diff import MAX_COMPLAINTS, Comparison, DiffSummary, TrafficRun
from ...outcomes.traffic import Past, Selection, in_file, on_topic
from ...schemas.errors import MicropatchError
from ...schemas.json.values import Json, dumps
from ...schemas.outcome import Outcome
from ...schemas.submission import Submission
from ...streams.kafka.client.cluster import Cluster
from ...streams.loader import load_types
from ..inputs import FILE
from ..kafka_options import kafka_options
from ..options import Command, context_option, moment, option
from ..output import print_json
from ..progress import Progress


@click.command(
    "diff",
    cls=Command,
    epilog="""\b
Examples:
  micropatch diff order.yaml order-next.yaml
  micropatch diff released/types/ types/ outcomes.jsonl --json
  micropatch diff released/types/ types/ --broker localhost:9092 --since 2d
""",
)
@click.argument("old", type=click.Path())
@click.argument("new", type=click.Path())
@click.argument("files", nargs=-1, type=FILE)
@option("--lines", is_flag=True, help="The files hold one model output, or one event, a line.")
@context_option
@option("--finish-reason", metavar="REASON", help="Why the model stopped, where no input says.")
@option(
    "--since", callback=moment, metavar="TIME", help="Start here: an age such as 2h, or a time."
)
@option("--until", callback=moment, metavar="TIME", help="Stop before this, in the same form.")
@option(
    "--examples",
    type=click.IntRange(0, 10_000),
    default=3,
    show_default=True,
    help="How many inputs to name in each group.",
)
@option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@kafka_options
def command(
    old: str,
    new: str,
    files: tuple[str, ...],
    lines: bool,
    context: dict[str, Json],
    finish_reason: str | None,
    since: datetime | None,
    until: datetime | None,
    examples: int,
    as_json: bool,
    cluster: Cluster,
) -> None:
    """Compare two versions of the types, each as --type takes it. No model is called.

    It names each place where authority got wider or narrower. A change of schema or of your code
    counts as wider unless it is shown to be harmless. Given files of outcomes or submissions, or
    --broker for the input topic, it also runs each input under both versions.

    The exit status is 1 if authority widens, an input is newly accepted or newly fails, an accepted
    contract changes or a record is damaged.
    """
    from_topic = _reads_topic(files)
    if since and until and since >= until:
        raise click.UsageError("--since must be earlier than --until")
    before, after = load_types([old]), load_types([new])
    summary = DiffSummary(compare_types(before, after, (old, new)), examples)
    span = Selection(since=since, until=until)
    base = Submission(None, context=context, finish_reason=finish_reason)
    with Progress("records read") as progress:
        run = TrafficRun(Comparison(before, after), summary, progress.say, base)

        def take(past: Past) -> None:
            progress.advance()
            run.take(past)

        for name, stream in progress.open_each(files):
            for past in in_file(stream, name, cluster.layout, lines=lines):
                if isinstance(past, Submission) and (since or until):
                    raise MicropatchError(
                        f"{past.source}: a submission has no time, so leave out --since and --until"
                    )
                if not isinstance(past, Outcome) or span.spans(past.time):
                    take(past)
        if from_topic:
            from ...streams.kafka.client.connection import run_quietly

            run_quietly(on_topic(cluster, span, take))
        traffic = from_topic or bool(files)
        if run.complaints > MAX_COMPLAINTS:
            progress.say(f"{run.complaints - MAX_COMPLAINTS:,} more records could not be read.")
        if traffic and not summary.counts:
            progress.say("No input was compared, so this shows nothing about the traffic.")
    if as_json:
        print_json(dumps(summary.figures()))
    else:
        click.echo("\n".join(map(plain, printing.lines(summary, traffic=traffic))).encode())
    sys.exit(1 if summary.objections() else 0)


def _reads_topic(files: tuple[str, ...]) -> bool:
    source = click.get_current_context().get_parameter_source
    if files:
        if source("broker") is ParameterSource.COMMANDLINE:
            raise click.UsageError("give files or --broker, not both")
        return False
    about_traffic = ("prefix", "topic_names", "since", "until")
    return source("broker") is not ParameterSource.DEFAULT or any(
        source(name) is ParameterSource.COMMANDLINE for name in about_traffic
    )
