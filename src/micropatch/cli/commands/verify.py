"""`micropatch verify`: accepted outcomes, replayed with no model."""

import sys
from collections import Counter

import click

from ...display import plain
from ...outcomes.verify import changed_parts, problem_with
from ...streams.files import Damaged, placed_outcomes
from ...streams.layout import Layout
from ...streams.loader import load_types
from ..inputs import FILE
from ..options import Command, layout_options, option, type_option
from ..progress import Progress


@click.command(
    "verify",
    cls=Command,
    epilog="""\b
Examples:
  micropatch verify --type order.yaml outcomes.jsonl
  micropatch tail receipts --no-follow | micropatch verify --type types/ -
""",
)
@type_option
@click.argument("files", nargs=-1, required=True, type=FILE)
@option(
    "--ignore-hashes",
    is_flag=True,
    help="Replay an outcome of an earlier schema or policy under the type as it is now.",
)
@layout_options
def command(
    types: tuple[str, ...], files: tuple[str, ...], ignore_hashes: bool, layout: Layout
) -> None:
    """Replay files of outcomes, and name each that does not hold.

    An accepted outcome holds if its input and its repairs, each within its author's authority,
    give its contract, and that is valid. No model is called, and failed outcomes are passed over.
    With --contract-at and the like, its input must also be what they find in the original record.
    The exit status is 1 if one does not hold or a line is damaged.

    This does not show that a value is right, nor who wrote the file: outcomes are not signed.
    """
    loaded = load_types(list(types))
    counts: Counter[str] = Counter()
    with Progress("outcomes read", beside_results=True) as progress:
        for name, stream in progress.open_each(files):
            for place, found in placed_outcomes(stream, name):
                progress.advance()
                if isinstance(found, Damaged):
                    counts["unreadable"] += 1
                    click.echo(plain(str(found)))
                elif not found.accepted:
                    counts["failed closed (nothing to replay)"] += 1
                elif problem := problem_with(found, loaded, layout, ignore_hashes=ignore_hashes):
                    counts["rejected"] += 1
                    click.echo(plain(f"{place}: {found.id}: {problem}"))
                elif changed_parts(loaded[found.type or ""], found):
                    counts["verified under a changed type"] += 1
                else:
                    counts["verified"] += 1
    if not counts:
        click.echo("There was nothing to verify: the files hold no outcome.", err=True)
    listed = {"verified": 0, "rejected": 0} | counts
    click.echo(", ".join(f"{count} {what}" for what, count in listed.items()))
    sys.exit(1 if counts["rejected"] or counts["unreadable"] else 0)
