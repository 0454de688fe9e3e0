"""`micropatch report`: what the gate did, and what it cost."""

import sys
from pathlib import Path

import click

from ...outcomes.report.tally import Tally
from ...schemas.json.values import dumps
from ...schemas.model import Price
from ...schemas.outcome import Outcome
from ...streams.files.outcomes import Damaged, read_outcomes
from ...streams.kafka.client.cluster import Cluster
from ..inputs import FILE, name_of, open_with_progress
from ..kafka_options import kafka_options
from ..options import option, parse_price
from ..output import print_json
from ..terminal import plain
from ..traffic import check_one_source


@click.command(
    "report",
    epilog="""\b
Examples:
  micropatch report outcomes.jsonl
  micropatch report outcomes.jsonl --regeneration-price 3,15 --html report.html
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
    default=0,
    help="For the estimated saving: the tokens of the prompt that a regeneration would resend.",
)
@kafka_options
def command(
    files: tuple[str, ...],
    as_json: bool,
    html: str | None,
    regeneration_price: Price | None,
    prompt_tokens: int,
    cluster: Cluster,
) -> None:
    """Report rates, tokens, cost and latency from files of outcomes, or from the topics.

    A damaged line is named and left out, and the exit status is then 1.
    """
    _check_call(files, as_json, html)
    tally = Tally()

    def take(found: Outcome | Damaged) -> None:
        if isinstance(found, Outcome):
            tally.add(found)
        else:
            tally.damaged += 1
            click.echo(plain(str(found)), err=True)

    for path in files:
        with open_with_progress(path) as stream:
            for found in read_outcomes(stream, name_of(path)):
                take(found)
    if not files:
        from ...outcomes.report.topics import tally_topics
        from ...streams.kafka.client.lifetime import run_quietly

        run_quietly(tally_topics(cluster, tally, take))

    from ...outcomes.report.render import page, print_tables

    figures = tally.figures(regeneration_price, prompt_tokens)
    if html:
        with click.open_file(html, "wb") as out:
            out.write(page(figures).encode())
    if as_json:
        print_json(dumps(figures))
    elif html != "-":
        print_tables(figures)
    sys.exit(1 if tally.damaged else 0)


def _check_call(files: tuple[str, ...], as_json: bool, html: str | None) -> None:
    # So that `report --html outcomes.jsonl` cannot write the page over the outcomes.
    if html not in (None, "-") and Path(html or "").suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(
            f"--html takes the page's name, ending in .html, but got {html}; "
            "put files of outcomes before it"
        )
    check_one_source(files)
    if as_json and html == "-":
        raise click.UsageError("--json and --html cannot both go to stdout; name the page's file")
