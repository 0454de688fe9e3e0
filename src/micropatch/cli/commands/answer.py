"""`micropatch answer`: a person settles a question, or corrects a wrong value."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...inbox import work
from ...inbox.answering import read_answers, read_values, waiting_record
from ...inbox.queue import Shown
from ...inbox.resubmit import answered
from ...inbox.store import Store
from ...schemas.errors import MicropatchError, VersionError
from ...schemas.json.values import show
from ...schemas.outcome import Outcome
from ...schemas.submission import Submission
from ...streams.files.outcomes import Damaged, outcome_line
from ...streams.kafka.client.cluster import Cluster
from ...streams.runner import run_in_order
from ..kafka_options import kafka_options
from ..listing import for_people, print_members
from ..options import build_flow, json_option, model_options, option
from ..output import print_json, print_outcomes, restrict_stdout
from ..queueing import (
    by_option,
    changing_nothing,
    chosen,
    fingerprint_option,
    finish,
    group_options,
    needs_group,
    open_store,
    wait_option,
)
from ..resubmitting import check_text, failures, file_option, note, opened
from ..selection import Selection, optional_types
from ..terminal import describe


@dataclass(frozen=True, slots=True)
class _Answer:
    id: str
    typed: Sequence[str]
    person: str
    which: str | None

    def meet(self, found: Sequence[Outcome], taken: Collection[str]) -> tuple[Outcome, Submission]:
        failed = waiting_record(self.id, found, taken, self.which)
        return failed, answered(failed, read_answers(failed, self.typed), self.person)


@click.command(
    "answer",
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

    On Kafka a worker gives the verdict. With --file it is given here, with the models named here.
    """
    check_text(*words, group or "", *only, *skip)
    if group is not None:
        store = open_store(file, cluster, answers_with=types, wait=wait, **models)
        with changing_nothing(store):
            shown = chosen(store, group, only, skip, which)
            _for_group(store, shown, words, by, dry_run, as_json)
        return
    needs_group(only, skip)
    id, *answers = words
    if not answers:
        raise click.UsageError("give a record's id and a value, or --group and a value")
    if dry_run and _given("dry_run"):
        raise click.UsageError("--dry-run shows the members of a group; add --group")
    answer = _Answer(id, answers, by, which)
    if file is None:
        from ...streams.kafka.client.lifetime import run_quietly

        run_quietly(_on_kafka(cluster, answer))
        return
    with opened(file, types) as outcomes:
        flow = build_flow(types, **models)
        found = outcomes.failures(lambda failed: failed.id == id, note)
        if not found:
            raise MicropatchError(f"{file} has no failed outcome with the id {show(id)}")
        failed, submission = answer.meet(found, outcomes.taken(found))
        if flow.type_of(failed.type) is None:
            raise MicropatchError(f"{show(id)} is of the type {failed.type}; give that with --type")
        verdicts = run_in_order(flow, [flow.admit(submission)], [], 1)
        print_outcomes(map(outcomes.append, verdicts), as_json=as_json)


def _given(name: str) -> bool:
    """On the command line: a variable may have been set for another command."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def _for_group(
    store: Store, shown: Shown, typed: Sequence[str], person: str, dry_run: bool, as_json: bool
) -> None:
    values = partial(read_values, typed=typed)
    restrict_stdout()
    if dry_run:
        work.check_answer(store, shown.group, shown.members, values)
        print_members(store, shown, as_json)
        note(f"{len(shown.members)} would be answered")
        return
    told: set[str | None] = set()

    def take(verdict: Outcome) -> None:
        if not for_people(as_json):
            print_json(outcome_line(verdict))
        elif not verdict.accepted and verdict.detail not in told:
            told.add(verdict.detail)
            click.echo(describe(verdict))

    settled = work.answer(store, shown.group, shown.members, values, person, take)
    settled.late += shown.count - len(shown.members)
    finish(store, settled)


async def _on_kafka(cluster: Cluster, answer: _Answer) -> None:
    from ...inbox.ledger import Ledger, in_turn

    found = []
    async for each in failures(cluster, Selection(ids=(answer.id,))):
        if not isinstance(each, Damaged):
            found.append(each)
        elif each.newer:
            raise VersionError(str(each))
        else:
            note(each)
    if not found:
        raise MicropatchError(
            f"{cluster.topic('failed')} has no record with the id {show(answer.id)}. It may still "
            "be under repair, or have expired; `micropatch tail failed --no-follow` lists them"
        )

    async def send(ledger: Ledger) -> None:
        if ledger.own:  # the commit that was interrupted has landed
            return
        failed, submission = answer.meet([outcome for _, outcome in found], ledger.taken)
        record = next(record for record, outcome in found if outcome is failed)
        if why := ledger.queue(record, submission):
            raise MicropatchError(f"{show(answer.id)} cannot be answered: {why}")
        await ledger.commit()

    await in_turn(cluster, send)
    note(f"answered {answer.id}; its verdict will be on {cluster.topic('accepted')} or failed")
