"""`micropatch suggest`: the tier 1 declarations that past outcomes call for."""

import pickle
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO

import click

from ...display import plain
from ...inbox.resubmit import obstacle
from ...outcomes.suggest import draft_yaml
from ...outcomes.suggest.aliases import MAX_VALUES, Habit, Habits
from ...outcomes.suggest.draft import MAX_DECLARATIONS, Draft, Drafter
from ...router.private import NO_MASK, mask_for, mask_of
from ...schemas.contract_type import ContractType
from ...schemas.envelope import UNREAD
from ...schemas.outcome import Outcome
from ...schemas.submission import Submission
from ...streams.files.outcomes import Damaged, read_outcomes
from ...streams.kafka.client.cluster import Cluster
from ...streams.loader import load_types
from ..inputs import FILE
from ..kafka_options import kafka_options
from ..options import Command, option
from ..progress import Progress
from ..selection import optional_types
from ..traffic import check_one_source, opened

USUAL_COUNT = 2


@click.command(
    "suggest",
    cls=Command,
    epilog="""\b
Examples:
  micropatch suggest --type order.yaml outcomes.jsonl
  micropatch suggest monday.jsonl tuesday.jsonl --min-count 10
  micropatch suggest --type types/ --broker localhost:9092
""",
)
@click.argument("files", nargs=-1, type=FILE)
@optional_types("The types, so that declarations can be tried on their failures. Repeatable.")
@option(
    "--min-count",
    type=click.IntRange(1),
    help="How many outcomes must speak for a suggestion.  [default: 2 for an alias, 1 for others]",
)
@kafka_options
def command(
    files: tuple[str, ...], types: tuple[str, ...], min_count: int | None, cluster: Cluster
) -> None:
    """Draft a policy from files of outcomes, or from the topics. No model is called.

    It proposes an alias for each value or key that models or people always repaired in one way.
    With --type it also finds the narrowest tier 1 declarations that would have repaired the
    failures, and tries each. The output is YAML to review and merge into the type, which is never
    edited.
    """
    check_one_source(files)
    loaded, least = load_types(types), min_count or USUAL_COUNT
    with tempfile.TemporaryFile() as spool:
        with Progress("outcomes read") as progress:
            past = _Past(loaded, spool, progress)
            for name, stream in opened(files, progress):
                for found in read_outcomes(stream, name):
                    past.take(found)
            if not files:
                from ...outcomes.report.topics import read_outcome_topics
                from ...streams.kafka.client.lifetime import run_quietly

                run_quietly(read_outcome_topics(cluster, past.take))
        habits = past.habits.frequent(least)
        drafts = _drafts(past, habits, least, min_count or 1)
    for note in _notes(past, drafts):
        click.echo(plain(note), err=True)
    names = [name for name in {**habits, **drafts} if name in habits or drafts[name].failures]
    if not names:
        click.echo(f"# No value was repaired by a model or a person {least} or more times.")
    for index, name in enumerate(names):
        lines = draft_yaml.document(name, habits.get(name, ()), least, drafts.get(name))
        for line in (*(["---"] if index else ()), *lines):
            click.echo(line.encode())
    sys.exit(1 if past.damaged else 0)


class _Past:
    """The habits, and on disk the inputs to try things on, since they are needed twice more."""

    def __init__(
        self, types: Mapping[str, ContractType], spool: IO[bytes], progress: Progress
    ) -> None:
        self.types, self.habits = types, Habits()
        self.damaged = self.untried = 0
        self.seen: dict[str, None] = {}
        self._spool, self._progress, self._kept = spool, progress, 0

    def take(self, found: Outcome | Damaged) -> None:
        self._progress.advance()
        if isinstance(found, Damaged):
            self.damaged += 1
            self._progress.say(str(found))
            return
        mask = mask_of(found) if found.private else NO_MASK
        loaded = self.types.get(found.type or "")
        if loaded and not mask:
            mask = mask_for(loaded, found)
        taught, given = (
            self.habits.add(found, mask, loaded.outline if loaded else None),
            found.input,
        )
        failed = not (found.accepted or given.resubmission)
        if not (taught or failed) or given.envelope == UNREAD or obstacle(found):
            return
        if found.type is None or found.type not in self.types:
            self.untried += failed
            return
        self.seen[found.type] = None
        self._kept += 1
        pickle.dump((replace(given, type=found.type, resubmission=None), failed), self._spool)

    def inputs(self, what: str) -> Iterator[tuple[Submission, bool]]:
        self._spool.seek(0)
        with Progress(what) as progress:
            for done in range(self._kept):
                progress.share = lambda: done / self._kept  # noqa: B023
                progress.advance()
                yield pickle.load(self._spool)


def _drafts(
    past: _Past, habits: Mapping[str, list[Habit]], for_alias: int, for_others: int
) -> dict[str, Draft]:
    drafters = {
        name: Drafter(past.types[name], draft_yaml.aliases(habits.get(name, ()), for_alias))
        for name in past.seen
    }
    for submission, failed in past.inputs("inputs tried"):
        drafters[submission.type or ""].learn(submission, failed=failed)
    for drafter in drafters.values():
        drafter.settle(for_others)
    for submission, failed in past.inputs("inputs tried under the whole draft"):
        if failed:
            drafters[submission.type or ""].confirm(submission)
    return {name: drafter.draft for name, drafter in drafters.items()}


def _notes(past: _Past, drafts: Mapping[str, Draft]) -> Iterator[str]:
    if past.habits.full:
        yield f"Only the first {MAX_VALUES:,} distinct values were followed."
    if any(draft.full for draft in drafts.values()):
        yield f"Only the first {MAX_DECLARATIONS:,} declarations of a type were followed."
    if past.untried:
        yield f"Nothing was tried on {past.untried:,} failure(s); give their type with --type."
