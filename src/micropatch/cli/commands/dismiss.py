"""`micropatch dismiss`: a person closes failures that need nothing more."""

from pathlib import Path

import click

from ...inbox.answering import choice
from ...inbox.queue import Member, NotOpen
from ...inbox.store import Store
from ...inbox.work import MAX_NOTE, dismiss
from ...schemas.errors import MicropatchError
from ...schemas.json.values import show
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import option
from ..queueing import (
    by_option,
    changing_nothing,
    chosen,
    fingerprint_option,
    finish,
    group_options,
    needs_group,
    open_store,
)
from ..resubmitting import check_text, file_option
from ..selection import optional_types


@click.command(
    "dismiss",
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
    with changing_nothing(store):
        if group is None:
            needs_group(only, skip)
            settled = dismiss(store, [_record(store, id or "", which)], by, note)
        else:
            shown = chosen(store, group, only, skip, which)
            settled = dismiss(store, shown.members, by, note)
            settled.late += shown.count - len(shown.members)
    finish(store, settled, dismissing=True)


def _record(store: Store, id: str, which: str | None) -> Member:
    queue = store.queue()
    known = [each for each in queue.with_id(id) if each.key.startswith(f"sha256:{which or ''}")]
    if not known:
        also = " and that fingerprint" if which else ""
        raise NotOpen(f"{store.name} has no failed record with the id {show(id)}{also}")
    waiting = queue.still_open(known)
    if not waiting:
        raise NotOpen(f"{show(id)} has already been answered, redriven or dismissed")
    # Settled inputs count too, or a command that is run twice would close another record.
    if len({queue.first(each) for each in known}) > 1:
        lines = [f"the id {show(id)} was used for more than one input; say which you mean:"]
        store.load(waiting, lambda failed: lines.append(choice(failed)))
        raise MicropatchError("\n".join(lines))
    return waiting[-1]
