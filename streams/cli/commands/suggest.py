"""`micropatch suggest`: aliases that would turn model repairs into free ones."""

import sys
from collections.abc import Iterator, Sequence

import click

from ....router.receipts.suggest import MAX_VALUES, Habit, Habits
from ....schemas.json.values import dumps, show
from ....schemas.outcome import Outcome
from ...files.outcomes import read_outcomes
from ..inputs import FILE, name_of, open_with_progress
from ..options import option
from ..terminal import plain


@click.command(
    "suggest",
    epilog="""\b
Examples:
  micropatch suggest outcomes.jsonl
  micropatch suggest monday.jsonl tuesday.jsonl --min-count 10
""",
)
@click.argument("files", nargs=-1, required=True, type=FILE)
@option(
    "--min-count",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    help="How often a model must have made a repair.",
)
def command(files: tuple[str, ...], min_count: int) -> None:
    """Print the aliases that would make repeated model repairs free.

    The output is YAML to review and merge into the type, which is never edited. A value that was
    repaired in different ways is shown in a comment, with its counter-examples.
    """
    habits, damaged = Habits(), False
    for path in files:
        with open_with_progress(path) as stream:
            for found in read_outcomes(stream, name_of(path)):
                if isinstance(found, Outcome):
                    habits.add(found)
                else:
                    damaged = True
                    click.echo(plain(str(found)), err=True)
    if habits.full:
        click.echo(f"Only the first {MAX_VALUES:,} distinct values were followed.", err=True)
    by_type = habits.frequent(min_count)
    if not by_type:
        click.echo(f"# No value was repaired by a model {min_count} or more times.")
    for index, (name, frequent) in enumerate(by_type.items()):
        for line in (*(["---"] if index else ()), *_document(name, frequent)):
            click.echo(plain(line).encode())
    sys.exit(1 if damaged else 0)


def _document(name: str, habits: Sequence[Habit]) -> Iterator[str]:
    """JSON strings are YAML strings too, so no value can turn into structure."""
    yield f"# For the type {show(name)}. A model that always agrees can still be wrong: read these."
    settled = [habit for habit in habits if habit.settled]
    if settled:
        yield from ("repair:", "  aliases:")
    for pattern in dict.fromkeys(habit.pattern for habit in settled):
        yield f"    {dumps(pattern).decode()}:"
        for habit in settled:
            if habit.pattern == pattern:
                (value,) = habit.became
                note = f"{habit.by_model} model repairs, no counter-example"
                yield f"      {dumps(habit.value).decode()}: {value}  # {note}"
    for habit in habits:
        if not habit.settled:
            yield f"# Not suggested: {show(habit.value)} at {habit.pattern}"
            for value, count in habit.became.most_common(5):
                fate = "the model could not tell" if value is None else f"became {value[:80]}"
                yield f"#   {count} x {fate}, as in {show(habit.examples[value])}"
