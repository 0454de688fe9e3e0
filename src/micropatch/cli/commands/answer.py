"""`micropatch answer`: a person settles a question, or corrects a wrong value."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...display import describe
from ...inbox.decisions import answer, check_answer, find_record
from ...inbox.grouping import Sharing
from ...inbox.questions import read_arguments
from ...inbox.store import Listing, Store, Subset
from ...schemas.errors import MicropatchError
from ...schemas.json.values import show
from ...schemas.outcome import Outcome
from ...schemas.submission import is_answer
from ...streams.files import outcome_line
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import Command, json_option, model_options, option, optional_types
from ..review import (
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
def command(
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
    """Answer a record's question or correct its failing values, or do so for a whole group.

    VALUE is one of the candidates, or any other text or JSON value. It goes through the applier,
    may change only failing values, and is recorded as your change. A record is taken up once; if
    the answer is refused, the question is asked again.

    A group gets one answer only if its records are identical, or if they have the same wrong name
    and you choose among them with --only, --except or --all. Answer other records one by one.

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
    """Whether an option was typed. An environment variable may be meant for another command."""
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
    """A pipe gets every verdict. A terminal gets one example of each reason for failing."""
    if not for_people(as_json):
        print_json(outcome_line(verdict))
    elif not verdict.accepted and verdict.detail not in said:
        said.add(verdict.detail)
        click.echo(describe(verdict))
