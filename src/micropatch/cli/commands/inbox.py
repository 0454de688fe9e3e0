"""`micropatch inbox`: list the failures that are still open, or serve them as a page."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import click

from ...display import count, plain
from ...inbox.export import export_cases
from ...inbox.store import Listing, Scope, Store
from ...schemas.json.pointer import label
from ...schemas.json.values import MISSING, dumps, dumps_checked, show
from ...schemas.review import Dismissal
from ...streams.files import open_owner_only
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import (
    Command,
    json_option,
    model_options,
    option,
    optional_types,
    reason_option,
    type_names,
)
from ..review import (
    VERSION,
    by_option,
    file_option,
    for_people,
    loadable_types,
    local_flow,
    note,
    open_store,
    print_indented,
    print_members,
    reporting_damage,
    wait_option,
)
from ..stdio import print_json, restrict_stdout

_GROUPS_ON_A_TERMINAL = 20
_EXAMPLE_IDS = 3


@click.command(
    "inbox",
    cls=Command,
    epilog="""\b
Examples:
  micropatch inbox
  micropatch inbox --group 3fa91c-150-0b7e5d21c4
  micropatch inbox --file outcomes.jsonl --type order.yaml --web
  micropatch inbox --file outcomes.jsonl --export > cases.jsonl
""",
)
@option("--group", metavar="GROUP", help="List this group's members, each with its request.")
# This is eager so that it is parsed before --by, which is required only with --web.
@option("--web", is_flag=True, is_eager=True, help="Serve the queue as a page on this machine.")
@option(
    "--export",
    type=click.Path(dir_okay=False, allow_dash=True),
    is_flag=False,
    flag_value="-",
    metavar="[CASES]",
    help="Write people's answers and audit marks as cases for `eval`, to a new file or to stdout.",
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
    wait: int,
    as_json: bool,
    cluster: Cluster,
    **models: Any,
) -> None:
    """List the open failures in groups, or review them on a page.

    A group's name stands for the members that it had when it was listed. Give it to
    `answer --group` or `dismiss --group`. A damaged record is named and left out, and the exit
    status is then 1.
    """
    if sum([group is not None, web, export is not None, dismissed]) > 1:
        raise click.UsageError("give only one of --group, --web, --export and --dismissed")
    restrict_stdout()
    flow = local_flow(file, types, **models) if web else None
    store, scope = open_store(file, cluster, flow, wait=wait), Scope(type_names(types), reasons)
    if web:
        from ...inbox.web.server import serve
        from ...inbox.web.site import Site

        store.queue()  # so that an unreadable file or a wrong broker is an error on the terminal
        known = flow.types if flow else loadable_types(types)
        serve(Site(store, scope, by, known), port, click.echo)
        return
    with reporting_damage(store):
        if group is not None:
            print_members(store, store.queue().listing(group), as_json)
        elif export is not None:
            _export(store, scope, export)
        elif dismissed:
            _print_dismissals(store, scope, as_json)
        else:
            _print_groups(store, scope, as_json)
    sys.exit(1 if store.damaged else 0)


def _print_groups(store: Store, scope: Scope, as_json: bool) -> None:
    hidden = 0

    def in_scope() -> Iterator[Listing]:
        nonlocal hidden
        for listing in store.queue().listings():
            if scope.has_type(listing.group.type) and scope.has_reason(listing.group.reason):
                yield listing
            else:
                hidden += 1

    listings = in_scope()
    if not sys.stdout.isatty():  # there may be very many, so do not flush after each
        sys.stdout.buffer.writelines(_as_json(listing) + b"\n" for listing in listings)
        sys.stdout.buffer.flush()
    elif as_json:
        for listing in listings:
            print_json(_as_json(listing))
    elif largest := list(islice(listings, _GROUPS_ON_A_TERMINAL)):
        for listing in largest:
            _print_in_words(listing)
        if more := sum(1 for _ in listings):
            click.echo(f"And {more:,} more groups, none of them larger; --json prints all.\n")
        click.echo("`inbox --group GROUP` shows each member's request.")
        click.echo("`answer` or `dismiss` settles a record, or with --group GROUP several.")
    elif not hidden:
        click.echo("Nothing is open.")
    if hidden:
        note(f"--type or --reason leaves out {count(hidden, 'open group')}")


def _as_json(listing: Listing) -> bytes:
    ids = [member.id for member in listing.members[:_EXAMPLE_IDS]]
    head = {"version": VERSION, "group": listing.name, "count": listing.count, "ids": ids}
    return b"%s,%s" % (dumps_checked(head)[:-1], listing.description[1:])


def _print_in_words(listing: Listing) -> None:
    about, lines = listing.about, []
    kind = plain(f"{listing.group.type or 'no type'}, {listing.group.reason}")
    name = click.style(listing.name, bold=True)
    click.echo(f"{name}  {count(listing.count, 'record')}  ({kind})")
    if "question" in about:
        lines.append(f"question  {about['question']}")
        for path in about.get("paths", [about["path"]]):
            found = show(about["found"].get(path, MISSING), 200)
            lines.append(f"found     {found} at {label(path)}")
        if about["candidates"]:
            lines.append(f"one of    {', '.join(show(each) for each in about['candidates'])}")
    else:
        if about["code"]:
            lines.append(f"issue     {about['code']} at {label(about['path'])}")
        lines.append(f"such as   {about['message']}")
    ids = ", ".join(member.id for member in listing.members[:_EXAMPLE_IDS])
    print_indented([*lines, f"ids       {ids}{', ...' * (listing.count > _EXAMPLE_IDS)}"])
    click.echo()


def _print_dismissals(store: Store, scope: Scope, as_json: bool) -> None:
    def print_one(dismissal: Dismissal) -> None:
        if not scope.has_type(dismissal.type):
            return
        if for_people(as_json):
            when = f"{dismissal.time.astimezone():%Y-%m-%d %H:%M}"
            click.echo(plain(f"{dismissal.id}  {when}  {dismissal.by}  {dismissal.note}"))
        else:
            print_json(dumps(dismissal))

    store.dismissals(print_one)


def _export(store: Store, scope: Scope, target: str) -> None:
    if target != "-" and Path(target).exists():
        raise click.UsageError(f"{target} exists; name a new file, or redirect stdout")
    total = 0
    # Collect the cases first, so that an error while reading leaves no partial file.
    with SpooledTemporaryFile(max_size=2**24) as cases:
        export_cases(store, scope.has_type, lambda line: cases.write(line + b"\n"))
        cases.seek(0)
        out = click.open_file("-", "wb") if target == "-" else open_owner_only(target, "xb")
        with out:
            for line in cases:
                print_json(line[:-1], out)
                total += 1
    note(f"{count(total, 'case')} from people's answers and marks")
