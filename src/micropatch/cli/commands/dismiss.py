"""`micropatch dismiss`: a person closes failures that need nothing more."""

from pathlib import Path

import click

from ...inbox.decisions import MAX_NOTE, dismiss, find_record
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import Command, option, optional_types
from ..review import (
    by_option,
    check_text,
    chosen_listing,
    exit_with_counts,
    file_option,
    fingerprint_option,
    group_options,
    open_store,
    refuse_without_group,
    reporting_damage,
)


@click.command(
    "dismiss",
    cls=Command,
    epilog="""\b
Examples:
  micropatch dismiss q-17 --note "asked again as q-31"
  micropatch dismiss --group 3fa91c-150-0b7e5d21c4 --note "load test"
  micropatch dismiss --file outcomes.jsonl replies.jsonl:3 --note "not an order"
""",
)
@click.argument("id", required=False)
@option("--note", default="", metavar="TEXT", help=f"Why, in up to {MAX_NOTE:,} characters.")
@group_options
@by_option
@fingerprint_option
@file_option
@optional_types("Not needed; taken so that the options of `answer` work here too.")
@kafka_options
def command(
    id: str | None,
    note: str,
    group: str | None,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    by: str,
    which: str | None,
    file: Path | None,
    types: tuple[str, ...],
    cluster: Cluster,
) -> None:
    """Close a fail-closed record, or a group of them, for good.

    It leaves the inbox, and can be neither answered nor redriven. The record itself stays where
    it is, and `inbox --dismissed` lists the notes.
    """
    check_text(id or "", note, group or "", *only, *skip)
    if (id is None) == (group is None):
        raise click.UsageError("give a record's id or --group, and the reason as --note TEXT")
    store = open_store(file, cluster)
    with reporting_damage(store):
        if group is None:
            refuse_without_group(only, skip)
            member, _ = find_record(store, id or "", which, to_answer=False)
            settled = dismiss(store, [member], by, note)
        else:
            listing = chosen_listing(store, group, only, skip, which)
            settled = dismiss(store, listing.members, by, note)
            settled.late += listing.count - len(listing.members)
    exit_with_counts(f"{settled.dismissed} dismissed", settled)
