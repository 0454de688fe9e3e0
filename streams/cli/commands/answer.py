"""`micropatch answer`: a person settles a `needs_clarification`."""

import getpass
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ....router.escalation.resubmit import answered
from ....schemas.errors import MicropatchError, VersionError
from ....schemas.json.values import show
from ....schemas.outcome import Outcome
from ....schemas.submission import Submission
from ...files.outcomes import Damaged
from ...kafka.client.cluster import Cluster
from ...runner import run_in_order
from ..answering import read_answers, waiting_record
from ..kafka_options import kafka_options
from ..options import build_flow, json_option, model_options, option
from ..output import print_outcomes
from ..resubmitting import failures, file_option, note, opened
from ..selection import Selection, optional_types


@dataclass(frozen=True, slots=True)
class _Answer:
    id: str
    typed: Sequence[str]
    person: str
    which: str | None

    def meet(self, found: Sequence[Outcome], taken: Collection[str]) -> tuple[Outcome, Submission]:
        failed = waiting_record(self.id, found, taken, self.which)
        return failed, answered(failed, read_answers(failed, self.typed), self.person)


def _person(context: click.Context, parameter: click.Parameter, name: str | None) -> str:
    try:
        name = getpass.getuser() if name is None else name.strip()
    except (KeyError, OSError):  # a container's user often has no name
        name = ""
    if not name or not name.isprintable():
        raise click.BadParameter("expected the name to record for this answer")
    return name


@click.command(
    "answer",
    epilog="""\b
Examples:
  micropatch answer q-17 net_margin
  micropatch answer q-18 /metric=net_margin /time/end_date=2026-08-09
  micropatch answer --file outcomes.jsonl --type analysis replies.jsonl:3 net_margin
""",
)
@click.argument("id")
@click.argument("answers", nargs=-1, required=True, metavar="[PATH=]VALUE...")
@option("--by", callback=_person, metavar="NAME", help="Who answers. The default is your login.")
@option(
    "--fingerprint",
    "which",
    metavar="START",
    help="Which record, where one id was used for several inputs.",
)
@file_option
@optional_types("With --file: the contract type, as for `repair`.")
@model_options
@json_option
@kafka_options
def command(
    id: str,
    answers: tuple[str, ...],
    by: str,
    which: str | None,
    file: Path | None,
    types: tuple[str, ...],
    as_json: bool,
    cluster: Cluster,
    **models: Any,
) -> None:
    """Answer the question of a record that failed as needs_clarification.

    VALUE is one of the candidates, or any other text or JSON value. It goes through the applier,
    may change only what was asked, and is recorded as your change. A record is taken up once; if
    the answer is refused, the question is asked again.

    On Kafka a worker gives the verdict. With --file it is given here, with the models named here.
    """
    try:
        "".join([id, *answers]).encode()
    except UnicodeEncodeError:
        raise click.UsageError("the id or a value is not UTF-8 text; check the locale") from None
    answer = _Answer(id, answers, by, which)
    if file is None:
        from ...kafka.client.lifetime import run_quietly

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


async def _on_kafka(cluster: Cluster, answer: _Answer) -> None:
    from ...kafka.client.ledger import Ledger, in_turn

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
        failed, submission = answer.meet([outcome for _, outcome in found], ledger.taken)
        record = next(record for record, outcome in found if outcome is failed)
        if why := ledger.queue(record, submission):
            raise MicropatchError(f"{show(answer.id)} cannot be answered: {why}")
        await ledger.commit()

    await in_turn(cluster, send)
    note(f"answered {answer.id}; its verdict will be on {cluster.topic('accepted')} or failed")
