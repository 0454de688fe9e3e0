"""A record of one of the gate's topics, as `tail` filters and prints it."""

import codecs
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import click

from ..router.escalation.questions import questions
from ..router.private import mask_of, with_masked_issues
from ..schemas.case import Case
from ..schemas.errors import FormatError
from ..schemas.event import Event
from ..schemas.issue import Issue
from ..schemas.json.pointer import label
from ..schemas.json.values import MISSING, Json, dumps, parse_trusted, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Repair, Tier
from ..schemas.private.mask import Mask
from ..schemas.resubmission import is_answer
from ..streams.kafka.client.headers import ID, TIER, Record, private_paths_of, submission_in
from ..streams.layout import PLAIN, Layout
from .terminal import describe, plain

VERSION = 1


@dataclass(frozen=True, slots=True)
class View:
    """`line` is JSON for a pipe. `words` is for a terminal, and has no control characters."""

    id: str | None
    type: str | None
    reason: object
    line: bytes
    words: Callable[[], str]


def accepted_view(record: Record, layout: Layout = PLAIN) -> View:
    """An event is shown whole, less its framing. Raises Unfit too."""
    event = layout.unframe(record.value or b"")[1].removeprefix(codecs.BOM_UTF8)
    contract, type = _parsed(event), submission_in(record, layout).type
    mask = Mask(private_paths_of(record), contract)
    given = {name: value.decode(errors="replace") for name, value in record.headers if value}
    head = f"{given.get(ID)} [{given.get(TIER)}]"
    line = event.translate(None, b"\r\n").strip()

    def words() -> str:
        return plain(f"{head} {show(mask.contract, 2000)}")

    return View(given.get(ID), type, None, line, words)


def _outcome(record: Record) -> View:
    outcome = Outcome.from_json(record.value or b"")

    def words() -> str:
        asked = questions(outcome.issues) if outcome.reason is Reason.NEEDS_CLARIFICATION else []
        return "\n".join([describe(outcome), *_indented(_hint(outcome.id, asked, outcome.repairs))])

    line = (record.value or b"").translate(None, b"\r\n")
    return View(outcome.id, outcome.type, outcome.reason, line, words)


def _event(record: Record) -> View:
    event = Event.from_json(record.value or b"")

    def words() -> str:
        data = " ".join(f"{key}={show(value)}" for key, value in event.data.items())
        return plain(f"{event.id or '-'} {event.name} {data}")

    line = (record.value or b"").translate(None, b"\r\n")
    return View(event.id, event.type, event.data.get("reason"), line, words)


def _escalation(record: Record) -> View:
    """The message itself is the workers' own, and may change. This is the part that is public."""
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

    return View(case.id, case.type, reason, line, words)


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
    yield from _hint(case.id, asked, case.repairs)


def _hint(id: str, asked: Sequence[Issue], repairs: Sequence[Repair]) -> Iterator[str]:
    """The command to copy. An id and a path come from outside, so they are quoted for a shell."""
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


VIEWS: dict[str, Callable[[Record], View]] = {
    "accepted": accepted_view,
    "failed": _outcome,
    "escalation": _escalation,
    "receipts": _outcome,
    "metrics": _event,
}
"""By topic. Each raises FormatError for a record that is not ours."""
