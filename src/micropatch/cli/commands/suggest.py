"""`micropatch suggest`: the tier 1 declarations that past outcomes call for."""

import sys
import tempfile

import click

from ...display import plain
from ...outcomes.suggest import draft_yaml
from ...outcomes.suggest.run import SuggestRun
from ...schemas.outcome import Outcome
from ...streams.files import Damaged, read_outcomes
from ...streams.kafka.client.cluster import Cluster
from ...streams.loader import load_types
from ..inputs import FILE
from ..kafka_options import kafka_options
from ..options import Command, check_one_source, option, optional_types
from ..progress import Progress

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
def command(
    files: tuple[str, ...], types: tuple[str, ...], min_count: int | None, cluster: Cluster
) -> None:
    """PolicyDraft a policy from files of outcomes, or from the topics. No model is called.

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
