"""The commands for changing a policy: `suggest` drafts a change, and `diff` shows its effect."""

import sys
import tempfile
from datetime import datetime

import click
from click.core import ParameterSource

from ...display import plain
from ...outcomes.diff import printing
from ...outcomes.diff.code_diff import compare_types
from ...outcomes.diff.traffic_diff import MAX_COMPLAINTS, Comparison, DiffSummary, TrafficRun
from ...outcomes.suggest import SuggestRun, draft_yaml
from ...outcomes.traffic import Past, Selection, in_file, on_topic
from ...schemas.errors import MicropatchError
from ...schemas.json.values import Json, dumps
from ...schemas.outcome import Outcome
from ...schemas.submission import Submission
from ...streams.files import Damaged, read_outcomes
from ...streams.kafka.client.cluster import Cluster
from ...streams.loader import load_types
from ..kafka_options import kafka_options
from ..options import Command, check_one_source, context_option, moment, option, optional_types
from ..stdio import FILE, Progress, print_json

USUAL_COUNT = 2


@click.command(
    "suggest",
    cls=Command,
    epilog="""\b
Examples:
  micropatch suggest --type order.yaml outcomes.jsonl
  micropatch suggest monday.jsonl tuesday.jsonl --min-count 10
  micropatch suggest --type types/ --broker localhost:9092
""",
)
@click.argument("files", nargs=-1, type=FILE)
@optional_types("The types, so that declarations can be tried on their failures. Repeatable.")
@option(
    "--min-count",
    type=click.IntRange(1),
    help="How many outcomes must speak for a suggestion.  [default: 2 for an alias, 1 for others]",
)
@kafka_options
def suggest_command(
    files: tuple[str, ...], types: tuple[str, ...], min_count: int | None, cluster: Cluster
) -> None:
    """Draft a policy from files of outcomes, or from the topics. No model is called.

    It proposes an alias for each value or key that models or people always repaired in one way.
    With --type it also finds the narrowest tier 1 declarations that would have repaired the
    failures, and tries each. The output is YAML to review and merge into the type, which is never
    edited.
    """
    check_one_source(files)
    loaded, min_for_alias = load_types(types), min_count or USUAL_COUNT
    damaged = 0
    with tempfile.TemporaryFile() as spool:
        run = SuggestRun(loaded, spool)
        with Progress("outcomes read") as progress:

            def take(found: Outcome | Damaged) -> None:
                nonlocal damaged
                progress.advance()
                if isinstance(found, Damaged):
                    damaged += 1
                    progress.say(str(found))
                else:
                    run.take(found)

            for name, stream in progress.open_each(files):
                for found in read_outcomes(stream, name):
                    take(found)
            if not files:
                from ...outcomes.report.sources import read_outcome_topics
                from ...streams.kafka.client.connection import run_quietly

                run_quietly(read_outcome_topics(cluster, take))
        frequent = run.log.frequent(min_for_alias)
        with Progress("dry runs", total=2 * run.spooled) as progress:
            drafts = run.drafts(frequent, min_for_alias, min_count or 1, progress.advance)
    for warning in run.warnings(drafts):
        click.echo(plain(warning), err=True)
    names = [name for name in {**frequent, **drafts} if name in frequent or drafts[name].failures]
    if not names:
        click.echo(f"# No value was repaired by a model or a person {min_for_alias} or more times.")
    for index, name in enumerate(names):
        lines = draft_yaml.document(name, frequent.get(name, ()), min_for_alias, drafts.get(name))
        for line in (*(["---"] if index else ()), *lines):
            click.echo(line.encode())
    sys.exit(1 if damaged else 0)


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
def diff_command(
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
