"""`micropatch report`: what the gate did, and what it cost."""

import sys
from pathlib import Path

import click

from ...display import plain
from ...outcomes.evaluation.bound import parse_limit
from ...outcomes.report.audits import BROKEN
from ...outcomes.report.tally import Tally
from ...schemas.json.values import dumps
from ...schemas.model import Price
from ...streams.files import Damaged, Entry, skim_entries
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import Command, check_one_source, option, parse_price
from ..stdio import FILE, Progress, print_json


@click.command(
    "report",
    cls=Command,
    epilog="""\b
Examples:
  micropatch report outcomes.jsonl
  micropatch report outcomes.jsonl --html report.html
  micropatch report outcomes.jsonl --prompt-tokens 900 --regeneration-price 3,15
  micropatch report outcomes.jsonl --max-wrong 2%
  micropatch report --broker localhost:9092 --json
""",
)
@click.argument("files", nargs=-1, type=FILE)
@option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@option(
    "--html",
    type=click.Path(dir_okay=False, allow_dash=True),
    is_flag=False,
    flag_value="-",
    metavar="[PAGE]",
    help="Write one self-contained page with charts, to this file or to stdout.",
)
@option(
    "--regeneration-price",
    callback=parse_price,
    metavar="IN,OUT",
    help="For the estimated saving: dollars for a million tokens of your primary model.",
)
@option(
    "--prompt-tokens",
    type=click.IntRange(0),
    help="Estimate the saving, given the tokens of the prompt that a regeneration would resend.",
)
@option(
    "--max-wrong",
    type=parse_limit,
    metavar="SHARE",
    help="Exit with 1 once the marks of `audit` show that more than this share of accepted "
    "repairs is wrong: 2% or 0.02.",
)
@kafka_options
def command(
    files: tuple[str, ...],
    as_json: bool,
    html: str | None,
    regeneration_price: Price | None,
    prompt_tokens: int | None,
    max_wrong: float | None,
    cluster: Cluster,
) -> None:
    """Report verdicts, wrong repairs, cost and latency.

    It reads files of outcomes, or Kafka. Each input counts once, and people's answers are shown
    apart. A damaged line is named and left out, and the exit status is then 1.
    """
    # Imported here, so that `--help` does not load rich and jinja2.
    from ...outcomes.report.tables import limit_in_words, page, print_tables

    _check_call(files, as_json, html)
    tally = Tally()
    with Progress("records read", beside_results=True) as progress:

        def take(entry: Entry) -> None:
            if isinstance(entry, Damaged):
                progress.say(str(entry))
            tally.add(entry)
            progress.advance()

        for name, stream in progress.open_each(files):
            for entry in skim_entries(stream, name):
                take(entry)
        if not files:
            from ...outcomes.report.sources import tally_topics
            from ...streams.kafka.client.connection import run_quietly

            run_quietly(tally_topics(cluster, tally, take))

    figures = tally.figures(regeneration_price, prompt_tokens, max_wrong)
    if html:
        with click.open_file(html, "wb") as out:
            out.write(page(figures).encode())
    if as_json:
        print_json(dumps(figures))
    if not as_json and html != "-":
        print_tables(figures)
    elif max_wrong:
        click.echo(plain(limit_in_words(figures)), err=True)
    if regeneration_price and prompt_tokens is None:
        click.echo("No saving is estimated without --prompt-tokens.", err=True)
    broken = max_wrong and figures["audit"]["max_wrong"]["state"] == BROKEN
    sys.exit(1 if broken or figures["damaged"] else 0)


def _check_call(files: tuple[str, ...], as_json: bool, html: str | None) -> None:
    # Without this check, `report --html outcomes.jsonl` would overwrite the outcomes.
    if html not in (None, "-") and Path(html or "").suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(
            f"--html takes the page's name, ending in .html, but got {html}; "
            "put files of outcomes before it"
        )
    check_one_source(files)
    if as_json and html == "-":
        raise click.UsageError("--json and --html cannot both go to stdout; name the page's file")
