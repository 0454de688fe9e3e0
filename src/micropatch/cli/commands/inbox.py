"""`micropatch inbox`: the failures that are still open, in groups."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import click

from ...inbox.queue import Shown
from ...inbox.store import Store
from ...inbox.work import Scope
from ...schemas.dismissal import Dismissal
from ...schemas.outcome import Outcome
from ...streams.files.owner_only import open_owner_only
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..listing import print_dismissal, print_groups, print_members
from ..options import json_option, model_options, option
from ..output import print_json, restrict_stdout
from ..queueing import by_option, changing_nothing, open_store, wait_option
from ..resubmitting import file_option, note
from ..selection import optional_types, reason_option, type_names


@click.command(
    "inbox",
    epilog="""\b
Examples:
  micropatch inbox
  micropatch inbox --group 3fa91c-150-0b7e5d21c4
  micropatch inbox --file outcomes.jsonl --type order.yaml --web
  micropatch inbox --file outcomes.jsonl --export > cases.jsonl
""",
)
@option("--group", metavar="GROUP", help="List this group's members, each with its request.")
# Eager, since only the page needs a name for --by.
@option("--web", is_flag=True, is_eager=True, help="Serve the queue as a page on this machine.")
@option(
    "--export",
    type=click.Path(dir_okay=False, allow_dash=True),
    is_flag=False,
    flag_value="-",
    metavar="[CASES]",
    help="Write people's accepted answers as cases for `eval`, to a new file or to stdout.",
)
@option("--dismissed", is_flag=True, help="List what was dismissed, by whom and why.")
@file_option
@optional_types("Only this type: its name or its file. With --file --web, as for `repair`.")
@reason_option
@option("--port", type=click.IntRange(0, 65535), default=0, help="For --web; by default any.")
@by_option
@wait_option
@model_options
@json_option
@kafka_options
def command(
    group: str | None,
    web: bool,
    export: str | None,
    dismissed: bool,
    file: Path | None,
    types: tuple[str, ...],
    reasons: tuple[str, ...],
    port: int,
    by: str,
    as_json: bool,
    cluster: Cluster,
    **settings: Any,
) -> None:
    """List the failures that are still open, with like ones as a group, the largest first.

    A group's name stands for the members that it had when it was listed. Give it to
    `answer --group` or `dismiss --group`. A damaged record is named and left out, and the exit
    status is then 1.
    """
    if sum([group is not None, web, export is not None, dismissed]) > 1:
        raise click.UsageError("give only one of --group, --web, --export and --dismissed")
    restrict_stdout()
    store = open_store(file, cluster, answers_with=types if web else None, **settings)
    scope = Scope(type_names(types), reasons)
    if web:
        from ...inbox.web.server import serve

        store.queue()  # what cannot be read at all is an error here, not on the page
        serve(store, scope, by, port, click.echo)
        return
    if group is not None:
        with changing_nothing(store):
            print_members(store, store.queue().shown(group), as_json)
    elif export is not None:
        _export(store, scope, export)
    elif dismissed:

        def take(dismissal: Dismissal) -> None:
            if scope.has_type(dismissal.type):
                print_dismissal(dismissal, as_json)

        store.dismissals(take)
    else:
        _list(store, scope, as_json)
    for damaged in store.damaged:
        note(damaged)
    sys.exit(1 if store.damaged else 0)


def _list(store: Store, scope: Scope, as_json: bool) -> None:
    hidden = 0

    def wanted() -> Iterator[Shown]:
        nonlocal hidden
        for shown in store.queue().groups():
            if scope.has(shown.group):
                yield shown
            else:
                hidden += 1

    print_groups(wanted(), as_json)
    if hidden:
        note(f"--type or --reason leaves out {hidden:,} open group{'s' * (hidden != 1)}")


def _export(store: Store, scope: Scope, target: str) -> None:
    from ...inbox.export import case_line

    if target != "-" and Path(target).exists():
        raise click.UsageError(f"{target} exists; name a new file, or redirect stdout")
    count = 0
    with SpooledTemporaryFile(max_size=2**24) as cases:  # so that an error leaves no half of them

        def take(outcome: Outcome) -> None:
            nonlocal count
            if scope.has_type(outcome.type) and (line := case_line(outcome)):
                count += 1
                cases.write(line + b"\n")

        store.accepted(take)
        cases.seek(0)
        out = click.open_file("-", "wb") if target == "-" else open_owner_only(target, "xb")
        with out:
            for line in cases:
                print_json(line[:-1], out)
    note(f"{count} case{'s' * (count != 1)} from people's answers")
