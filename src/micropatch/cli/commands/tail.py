"""`micropatch tail`: print the records of one of the gate's topics."""

import codecs
import contextlib
import shlex
import sys
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import click

from ...display import describe, plain
from ...outcomes.traffic import Selection
from ...router.private import mask_of, with_masked_issues
from ...router.triage import questions
from ...schemas.case import Case
from ...schemas.errors import FormatError
from ...schemas.issue import Issue
from ...schemas.json.pointer import label
from ...schemas.json.values import MISSING, Json, dumps, parse_trusted, show
from ...schemas.outcome import Event, Outcome, Reason
from ...schemas.patch import Repair, Tier
from ...schemas.private.mask import Mask
from ...schemas.submission import is_answer
from ...streams.kafka.client.cluster import Cluster
from ...streams.kafka.client.headers import (
    ID,
    TIER,
    Record,
    location,
    private_paths_of,
    submission_in,
)
from ...streams.layout import PLAIN, Layout
from ..kafka_options import kafka_options
from ..options import Command, filter_options, json_option, option, optional_types, type_names
from ..stdio import print_json, restrict_stdout

VERSION = 1
"""The version of the JSON line that `tail escalation` prints."""


@dataclass(frozen=True, slots=True)
class RecordView:
    """A record prepared for filtering and printing.

    `line` is its JSON, for a pipe. `words` returns its text for a terminal, with private values
    masked and control characters escaped.
    """

    id: str | None
    type: str | None
    reason: object
    line: bytes
    words: Callable[[], str]


def _accepted_view(record: Record, layout: Layout = PLAIN) -> RecordView:
    """View an accepted record. If the contract is inside an event, the whole event is shown."""
    event = layout.unframe(record.value or b"")[1].removeprefix(codecs.BOM_UTF8)
    contract, type = _parsed(event), submission_in(record, layout).type
    mask = Mask(private_paths_of(record), contract)
    given = {name: value.decode(errors="replace") for name, value in record.headers if value}
    head = f"{given.get(ID)} [{given.get(TIER)}]"
    line = event.translate(None, b"\r\n").strip()

    def words() -> str:
        return plain(f"{head} {show(mask.contract, 2000)}")

    return RecordView(given.get(ID), type, None, line, words)


def _outcome_view(record: Record) -> RecordView:
    outcome = Outcome.from_json(record.value or b"")

    def words() -> str:
        asked = questions(outcome.issues) if outcome.reason is Reason.NEEDS_CLARIFICATION else []
        return "\n".join(
            [describe(outcome), *_indented(_answer_hint(outcome.id, asked, outcome.repairs))]
        )

    line = (record.value or b"").translate(None, b"\r\n")
    return RecordView(outcome.id, outcome.type, outcome.reason, line, words)


def _event_view(record: Record) -> RecordView:
    event = Event.from_json(record.value or b"")

    def words() -> str:
        data = " ".join(f"{key}={show(value)}" for key, value in event.data.items())
        return plain(f"{event.id or '-'} {event.name} {data}")

    line = (record.value or b"").translate(None, b"\r\n")
    return RecordView(event.id, event.type, event.data.get("reason"), line, words)


def _escalation_view(record: Record) -> RecordView:
    """Summarize a record of the `escalation` topic.

    The record's format is internal to the workers and may change, so we do not print it as it is.
    """
    case = Case.from_json(record.value or b"")
    _parsed(case.text)
    mask, case = mask_of(case), with_masked_issues(case)
    gave_up = case.stop(Tier.MICRO_PATCH)
    reason = gave_up.reason if gave_up else Reason.INVALID
    if any(issue.kind == "identity" for issue in case.issues):
        reason = Reason.NEEDS_CLARIFICATION
    issues = [issue.to_dict() | {"found": _found(issue, mask)} for issue in case.issues]
    head = {"version": VERSION, "id": case.id, "type": case.type, "source": case.input.source}
    line = dumps({**head, "reason": reason, "why": case.escalated, "issues": issues})

    def words() -> str:
        mark = click.style("escalated", fg="yellow", bold=True)
        title = f"{plain(case.id)}: {mark} as {reason} ({plain(case.type)})"
        return "\n".join([title, *_indented(_explain(case, mask))])

    return RecordView(case.id, case.type, reason, line, words)


def _found(issue: Issue, mask: Mask) -> dict[str, Json]:
    values = {path: mask.at(path) for path in issue.causes}
    return {path: value for path, value in values.items() if value is not MISSING}


def _explain(case: Case, mask: Mask) -> Iterator[str]:
    yield f"why       {case.escalated}"
    for issue in case.issues:
        for path in issue.causes:
            yield f"found     {show(mask.at(path), 400)} at {label(path)}"
        if issue.message not in (case.escalated or ""):
            yield f"issue     {issue.message}"
        for name, fact in issue.evidence.items():
            yield f"evidence  {name}: {show(fact, 400)}"
        if issue.question:
            yield f"question  {issue.question}"
        if issue.candidates:
            yield f"one of    {', '.join(show(each, 200) for each in issue.candidates)}"
    if request := case.input.context.get("request"):
        yield f"request   {show(mask.value(request), 400)}"
    asked = [issue for issue in case.issues if issue.kind == "identity"]
    yield from _answer_hint(case.id, asked, case.repairs)


def _answer_hint(id: str, asked: Sequence[Issue], repairs: Sequence[Repair]) -> Iterator[str]:
    """An `answer` command to copy. The id and paths are untrusted, so they are shell-quoted."""
    paths = list(dict.fromkeys(i.causes[0] if len(i.causes) == 1 else "PATH" for i in asked))
    if not paths:
        return
    bare = len(paths) == 1 and paths != ["PATH"] and not any(map(is_answer, repairs))
    values = ["VALUE"] if bare else [f"{path}=VALUE" for path in paths]
    yield "answer    " + shlex.join(["micropatch", "answer", *["--"][: id[:1] == "-"], id, *values])


def _indented(lines: Iterator[str]) -> list[str]:
    return [f"  {plain(line)}" for line in lines]


def _parsed(text: bytes) -> Json:
    try:
        return parse_trusted(text)
    except ValueError:
        raise FormatError("the contract is not JSON") from None


VIEWS: dict[str, Callable[[Record], RecordView]] = {
    "accepted": _accepted_view,
    "failed": _outcome_view,
    "escalation": _escalation_view,
    "receipts": _outcome_view,
    "metrics": _event_view,
}
"""How to view each topic's records. Each function raises FormatError if it cannot read one."""


@click.command(
    "tail",
    cls=Command,
    epilog="""\b
Examples:
  micropatch tail escalation
  micropatch tail failed --type order --reason model_unavailable --since 2h
  micropatch tail accepted --from-beginning --id q-17 --count 1
  micropatch tail receipts --no-follow > receipts.jsonl
""",
)
@click.argument("topic", type=click.Choice(list(VIEWS)))
@optional_types("Only this type: its name or its file. Repeatable.")
@filter_options
@option("--from-beginning", is_flag=True, help="Start at the oldest record, not at the next one.")
@option(
    "--no-follow",
    is_flag=True,
    help="Print what is there now, from the beginning or --since, and stop.",
)
@option("--count", type=click.IntRange(1), help="Stop after printing this many records.")
@json_option
@kafka_options
def tail_command(
    topic: str,
    types: tuple[str, ...],
    reasons: tuple[str, ...],
    ids: tuple[str, ...],
    since: datetime | None,
    from_beginning: bool,
    no_follow: bool,
    count: int | None,
    as_json: bool,
    cluster: Cluster,
) -> None:
    """Print a topic's committed records.

    They are shown in words on a terminal, and as JSON lines in a pipe. The command joins no
    consumer group and commits no offset, so it takes nothing from any consumer.
    """
    from ...streams.kafka.client.connection import run_quietly
    from ...streams.kafka.client.records import read

    if reasons and topic in ("accepted", "receipts"):
        raise click.UsageError(f"no record on `{topic}` has a reason; drop --reason")
    if since and from_beginning:
        raise click.UsageError("give --since or --from-beginning, not both")
    selection = Selection(type_names(types), reasons, ids, since)
    edge: Literal["beginning", "end"] = "beginning" if from_beginning or no_follow else "end"
    records = read(cluster, topic, start=since or edge, follow=not no_follow)
    view_of = (
        partial(_accepted_view, layout=cluster.layout) if topic == "accepted" else VIEWS[topic]
    )
    restrict_stdout()
    with contextlib.suppress(KeyboardInterrupt):
        run_quietly(_tail(records, view_of, selection, count, as_json))


async def _tail(
    records: AsyncGenerator[Record, None],
    view_of: Callable[[Record], RecordView],
    selection: Selection,
    count: int | None,
    as_json: bool,
) -> None:
    printed = 0
    async with contextlib.aclosing(records):
        async for record in records:
            try:
                view = view_of(record)
                wanted = selection.matches(view.id, view.type, view.reason)
                if wanted and selection.spans(datetime.fromtimestamp(record.timestamp / 1000, UTC)):
                    _show(view, as_json)
                    printed += 1
            # A ValueError means the wrong layout, or text that the terminal cannot encode.
            except (FormatError, ValueError) as error:
                click.echo(plain(f"skipped {location(record)}: {error}"), err=True)
            if printed == count:
                return


def _show(view: RecordView, as_json: bool) -> None:
    if sys.stdout.isatty() and not as_json:
        click.echo(view.words())
    else:
        print_json(view.line)
