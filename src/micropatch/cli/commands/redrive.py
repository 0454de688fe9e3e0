"""`micropatch redrive`: fail-closed records, submitted again."""

import contextlib
import sys
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...inbox.outcome_file import OutcomeFile
from ...inbox.resubmit import fingerprint, obstacle, redriven
from ...router.flow import Flow
from ...schemas.envelope import UNREAD
from ...schemas.json.values import dumps
from ...schemas.outcome import Outcome
from ...streams.files.outcomes import Damaged
from ...streams.kafka.client.cluster import Cluster
from ...streams.runner import run_in_order
from ..kafka_options import kafka_options
from ..options import build_flow, json_option, model_options, option
from ..output import print_json, print_outcomes
from ..resubmitting import failures, file_option, note, opened
from ..selection import Selection, filter_options, moment, optional_types, type_names
from ..terminal import plain

if TYPE_CHECKING:
    from ...inbox.ledger import Ledger

VERSION = 1
_CONCURRENCY = 4


class _Tally:
    """What became of the chosen records. Sets, since an interrupted run meets some twice."""

    def __init__(self, *, dry_run: bool, as_json: bool) -> None:
        self.dry_run = dry_run
        self._for_people = sys.stdout.isatty() and not as_json
        self._going: set[str] = set()
        self._earlier: set[str] = set()
        self._left: set[str] = set()

    def is_due(self, failed: Outcome, taken: Collection[str]) -> bool:
        key = fingerprint(failed.input)
        if key in taken or (self.dry_run and key in self._going):
            self._earlier.add(key)
            return False
        if why := obstacle(failed):
            self.leave(f"{failed.id}: left out, as {why}")
        return not why

    def leave(self, message: str | Damaged) -> None:
        if str(message) not in self._left:
            self._left.add(str(message))
            note(message)

    def went(self, failed: Outcome) -> None:
        self._going.add(fingerprint(failed.input))

    def show(self, failed: Outcome) -> None:
        if self._for_people:
            click.echo(plain(f"{failed.id}  {failed.type}  {failed.reason}"))
        else:
            named = {"id": failed.id, "type": failed.type, "reason": failed.reason}
            print_json(dumps({"version": VERSION, **named, "source": failed.input.source}))

    def close(self) -> bool:
        """Say the counts. Returns whether anything was left out."""
        verb = "would be resubmitted" if self.dry_run else "resubmitted"
        earlier = len(self._earlier - self._going)
        note(f"{len(self._going)} {verb}, {earlier} taken up before, {len(self._left)} left out")
        return bool(self._left)


@click.command(
    "redrive",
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
    selection = Selection((), reasons, ids, since, until)
    tally = _Tally(dry_run=dry_run, as_json=as_json)
    if file is None:
        from ...streams.kafka.client.lifetime import run_quietly

        run_quietly(_on_kafka(cluster, replace(selection, types=type_names(types)), tally))
        sys.exit(tally.close())
    with opened(file, types, write=not dry_run) as outcomes:
        flow = build_flow(types, **models)
        due = _due_in(outcomes, flow, selection, tally)
        failed_again = False
        try:
            if due and not dry_run:
                steps = (cluster.layout.admit(flow, redriven(failed)) for failed in due)
                verdicts = run_in_order(flow, steps, [], _CONCURRENCY)
                print_outcomes(map(outcomes.append, verdicts), as_json=as_json)
        except SystemExit as status:  # which is how `print_outcomes` reports
            failed_again = bool(status.code)
        sys.exit(tally.close() or failed_again)


def _due_in(file: OutcomeFile, flow: Flow, selection: Selection, tally: _Tally) -> list[Outcome]:
    found = file.failures(selection.wants, tally.leave)
    taken, due = file.taken(found), []
    for failed in found:
        untyped = failed.type is None and failed.input.envelope == UNREAD
        if (untyped or flow.type_of(failed.type)) and tally.is_due(failed, taken):
            taken.add(fingerprint(failed.input))
            due.append(failed)
            tally.went(failed)
            if tally.dry_run:
                tally.show(failed)
    return due


async def _on_kafka(cluster: Cluster, selection: Selection, tally: _Tally) -> None:
    from ...inbox.ledger import in_turn, peek

    if not tally.dry_run:
        await in_turn(cluster, lambda ledger: _send(ledger, cluster, selection, tally))
        return
    taken = await peek(cluster)
    async for found in failures(cluster, selection):
        if isinstance(found, Damaged):
            tally.leave(found)
        elif tally.is_due(found[1], taken):
            tally.went(found[1])
            tally.show(found[1])


async def _send(ledger: "Ledger", cluster: Cluster, selection: Selection, tally: _Tally) -> None:
    queued: list[Outcome] = []

    async def commit() -> None:
        await ledger.commit()
        for failed in queued:
            tally.went(failed)
            tally.show(failed)
        queued.clear()

    async with contextlib.aclosing(failures(cluster, selection)) as chosen:
        async for found in chosen:
            if isinstance(found, Damaged):
                tally.leave(found)
                continue
            record, failed = found
            if not tally.is_due(failed, ledger.taken):
                continue
            if why := ledger.queue(record, redriven(failed)):
                tally.leave(f"{failed.id}: left out, as {why}")
                continue
            queued.append(failed)
            if ledger.full:
                await commit()
    await commit()
