"""`answer`, `dismiss` and `redrive`: the three ways in which a person closes a failure."""

import sys
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...display import describe, plain
from ...inbox.decisions import (
    MAX_NOTE,
    answer,
    check_answer,
    dismiss,
    find_record,
    preview_redrive,
    redrive,
)
from ...inbox.grouping import Sharing
from ...inbox.questions import read_arguments
from ...inbox.store import Listing, Store, Subset
from ...outcomes.traffic import Selection
from ...router.flow import Flow
from ...schemas.errors import MicropatchError
from ...schemas.json.values import dumps, show
from ...schemas.outcome import Outcome
from ...schemas.submission import UNREAD, is_answer
from ...streams.files import outcome_line
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import (
    Command,
    filter_options,
    json_option,
    model_options,
    moment,
    option,
    optional_types,
    type_names,
)
from ..review import (
    VERSION,
    by_option,
    check_text,
    chosen_listing,
    exit_with_counts,
    file_option,
    fingerprint_option,
    for_people,
    group_options,
    local_flow,
    note,
    open_store,
    print_members,
    refuse_without_group,
    reporting_damage,
    wait_option,
)
from ..stdio import print_json, print_outcomes, restrict_stdout


@click.command(
    "answer",
    cls=Command,
    epilog="""\b
Examples:
  micropatch answer q-17 net_margin
  micropatch answer q-18 /metric=net_margin /time/end_date=2026-08-09
  micropatch answer --group 3fa91c-150-0b7e5d21c4 net_margin --except q-40
  micropatch answer --file outcomes.jsonl --type analysis replies.jsonl:3 net_margin
""",
)
@click.argument("words", nargs=-1, required=True, metavar="[ID] [PATH=]VALUE...")
@group_options
@option(
    "--all",
    "everyone",
    is_flag=True,
    help="Every member, though their requests differ: you have read them, and they mean the same.",
)
@option("--dry-run", is_flag=True, help="With --group: show each member's request, and stop.")
@wait_option
@by_option
@fingerprint_option
@file_option
@optional_types("With --file: the contract type, as for `repair`.")
@model_options
@json_option
@kafka_options
def answer_command(
    words: tuple[str, ...],
    group: str | None,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    everyone: bool,
    dry_run: bool,
    wait: int,
    by: str,
    which: str | None,
    file: Path | None,
    types: tuple[str, ...],
    as_json: bool,
    cluster: Cluster,
    **models: Any,
) -> None:
    """Answer a failure's question, or correct its values.

    VALUE is one of the candidates, or any other text or JSON value. It goes through the applier,
    may change only failing values, and is recorded as your change. A record is taken up once; if
    the answer is refused, the question is asked again.

    A group gets one answer only if its records have the same request and contract, or if they have
    the same wrong name and you choose among them with --only, --except or --all. Answer other
    records one by one.

    On Kafka a worker gives the verdict. With --file it is given here, with the models named here.
    """
    check_text(*words, group or "", *only, *skip)
    if group is not None:
        store = open_store(file, cluster, local_flow(file, types, **models), wait=wait)
        picked = any(map(_on_command_line, ("only", "skip", "everyone")))
        restrict_stdout()
        with reporting_damage(store):
            listing = chosen_listing(store, group, only, skip, which)
            if dry_run:
                _preview_group(store, listing, words, picked, as_json)
                return
            values = partial(read_arguments, words)
            on_verdict = partial(_print_verdict, as_json=as_json, said=set())
            settled = answer(
                store, listing.members, values, by, on_verdict, listing.group.key, picked=picked
            )
        settled.late += listing.count - len(listing.members)
        exit_with_counts(f"{settled.accepted} accepted", settled)

    refuse_without_group(only, skip, everyone and _on_command_line("everyone"))
    id, *typed = words
    if not typed:
        raise click.UsageError("give a record's id and a value, or --group and a value")
    if dry_run and _on_command_line("dry_run"):
        raise click.UsageError("--dry-run shows the members of a group; add --group")
    subset = Subset(lambda failed: True, ids=[id])
    store = open_store(file, cluster, local_flow(file, types, **models), subset=subset)
    verdicts: list[Outcome] = []
    with reporting_damage(store):
        member, failed = find_record(store, id, which, to_answer=True)
        needs_path = any(map(is_answer, failed.repairs))
        values = partial(read_arguments, typed, needs_path=needs_path)
        settled = answer(store, [member], values, by, verdicts.append)
    if settled.left_out:
        raise MicropatchError(f"{show(id)} cannot be answered")
    if verdicts:
        print_outcomes(verdicts, as_json=as_json)
    topics = " or ".join(map(cluster.topic, ("accepted", "failed")))
    note(f"answered {id}; its verdict will be on {topics}")


def _on_command_line(name: str) -> bool:
    """Whether an option was typed on the command line, and not set by an environment variable.

    The variable may have been meant for another command.
    """
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def _preview_group(
    store: Store, listing: Listing, typed: Sequence[str], picked: bool, as_json: bool
) -> None:
    values = partial(read_arguments, typed)
    sharing = check_answer(store, listing.members, values, listing.group.key)
    print_members(store, listing, as_json)
    must_pick = sharing is Sharing.SAME_WORD and not picked
    advice = ", if you add --all; or choose some with --only or --except" if must_pick else ""
    note(f"{len(listing.members)} would be answered{advice}")


def _print_verdict(verdict: Outcome, as_json: bool, said: set[str | None]) -> None:
    """Print every verdict to a pipe. On a terminal, print only one example of each failure."""
    if not for_people(as_json):
        print_json(outcome_line(verdict))
    elif not verdict.accepted and verdict.detail not in said:
        said.add(verdict.detail)
        click.echo(describe(verdict))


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
@option(
    "--note", "comment", default="", metavar="TEXT", help=f"Why, in up to {MAX_NOTE:,} characters."
)
@group_options
@by_option
@fingerprint_option
@file_option
@optional_types("Not needed; taken so that the options of `answer` work here too.")
@kafka_options
def dismiss_command(
    id: str | None,
    comment: str,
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
    check_text(id or "", comment, group or "", *only, *skip)
    if (id is None) == (group is None):
        raise click.UsageError("give a record's id or --group, and the reason as --note TEXT")
    store = open_store(file, cluster)
    with reporting_damage(store):
        if group is None:
            refuse_without_group(only, skip)
            member, _ = find_record(store, id or "", which, to_answer=False)
            settled = dismiss(store, [member], by, comment)
        else:
            listing = chosen_listing(store, group, only, skip, which)
            settled = dismiss(store, listing.members, by, comment)
            settled.late += listing.count - len(listing.members)
    exit_with_counts(f"{settled.dismissed} dismissed", settled)


@click.command(
    "redrive",
    cls=Command,
    epilog="""\b
Examples:
  micropatch redrive --reason model_unavailable --since 2h --dry-run
  micropatch redrive --type order --reason invalid
  micropatch redrive --file outcomes.jsonl --type order.yaml --patch-model openai:gpt-6-luna
""",
)
@optional_types("Only this type: its name or its file. With --file, as for `repair`. Repeatable.")
@filter_options
@option("--until", callback=moment, metavar="TIME", help="Only what failed before this time.")
@option("--dry-run", is_flag=True, help="List what would be resubmitted, and change nothing.")
@file_option
@model_options
@json_option
@kafka_options
def redrive_command(
    types: tuple[str, ...],
    reasons: tuple[str, ...],
    ids: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    dry_run: bool,
    file: Path | None,
    as_json: bool,
    cluster: Cluster,
    **models: Any,
) -> None:
    """Submit failures again, after an outage or a fix to a type.

    Each record is taken up once, however often this is run; a resubmission that fails is a new
    record. On Kafka a worker gives the verdicts. With --file they are given here, with the models
    named here. The exit status is 1 if a record was left out or, with --file, failed again.
    """
    flow = local_flow(file, types, **models)
    selection = Selection(() if flow else type_names(types), reasons, ids, since, until)

    def wants(failed: Outcome) -> bool:
        return selection.wants(failed) and (flow is None or _can_repair(flow, failed))

    def print_failure(failed: Outcome) -> None:
        if for_people(as_json):
            click.echo(plain(f"{failed.id}  {failed.type}  {failed.reason}"))
        else:
            named = {"id": failed.id, "type": failed.type, "reason": failed.reason}
            print_json(dumps({"version": VERSION, **named, "source": failed.input.source}))

    def print_verdict(verdict: Outcome) -> None:
        if for_people(as_json):
            click.echo(describe(verdict))
        else:
            print_json(outcome_line(verdict))

    store = open_store(file, cluster, flow, subset=Subset(wants, ids, since), redriving=True)
    restrict_stdout()
    with reporting_damage(store):
        if dry_run:
            settled = preview_redrive(store, print_failure, note)
        else:
            settled = redrive(store, print_verdict, print_failure)
    failed, left_out = settled.saved + settled.failed, settled.left_out + len(store.damaged)
    if for_people(as_json) and settled.accepted + failed > 1:
        click.echo(f"{settled.accepted} accepted, {failed} failed closed")
    verb = "would be resubmitted" if dry_run else "resubmitted"
    note(f"{settled.resubmitted} {verb}, {settled.late} taken up before, {left_out} left out")
    sys.exit(1 if failed or left_out else 0)


def _can_repair(flow: Flow, failed: Outcome) -> bool:
    """Whether the record's type is loaded, or could not be read from the event around it."""
    is_unopened_event = failed.type is None and failed.input.envelope == UNREAD
    return is_unopened_event or flow.type_of(failed.type) is not None
