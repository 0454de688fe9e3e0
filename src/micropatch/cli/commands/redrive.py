"""`micropatch redrive`: submit fail-closed records again."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ...display import describe, plain
from ...inbox.decisions import preview_redrive, redrive
from ...inbox.store import Subset
from ...outcomes.traffic import Selection
from ...router.flow import Flow
from ...schemas.json.values import dumps
from ...schemas.outcome import Outcome
from ...schemas.submission import UNREAD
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
    file_option,
    for_people,
    local_flow,
    note,
    open_store,
    reporting_damage,
)
from ..stdio import print_json, restrict_stdout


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
def command(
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
    """Submit fail-closed records again, after an outage or a fix to their type.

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
    """Whether the record's type is loaded. An event that was never opened may be of any type."""
    is_unopened_event = failed.type is None and failed.input.envelope == UNREAD
    return is_unopened_event or flow.type_of(failed.type) is not None
