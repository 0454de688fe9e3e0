"""What `answer` and `redrive` share: a file of outcomes, or else the `failed` topic."""

import contextlib
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

import click

from ..inbox.outcome_file import OutcomeFile, locked
from ..schemas.outcome import Outcome
from ..streams.files.outcomes import Damaged, read_outcome
from ..streams.kafka.client.cluster import Cluster
from ..streams.kafka.client.headers import ID, Record, location
from .inputs import is_stdout
from .options import option
from .selection import Selection
from .terminal import plain

file_option = option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Work on this file of outcomes, not on Kafka. The new outcomes are added to it.",
)


def note(message: object) -> None:
    click.echo(plain(str(message)), err=True)


def check_text(*arguments: str) -> None:
    try:
        "".join(arguments).encode()
    except UnicodeEncodeError:
        raise click.UsageError("an argument is not UTF-8 text; check the locale") from None


@contextlib.contextmanager
def opened(path: Path, types: tuple[str, ...], *, write: bool = True) -> Iterator[OutcomeFile]:
    if not types:
        raise click.UsageError("--file needs --type, since the repair then runs here")
    if is_stdout(path):
        raise click.UsageError(f"do not redirect into {path}: new outcomes are added to it anyway")
    with locked(path, write=write, waiting=lambda: note(f"waiting for a lock on {path}")) as file:
        yield file


async def failures(
    cluster: Cluster, selection: Selection
) -> AsyncGenerator[tuple[Record, Outcome] | Damaged, None]:
    """The chosen records of the `failed` topic, as it stands now."""
    from ..streams.kafka.client.reader import read
    from ..streams.topology import FAILED

    ids = {id.encode(errors="replace") for id in selection.ids}
    records = read(cluster, FAILED, start=selection.since or "beginning")
    async with contextlib.aclosing(records):
        async for record in records:
            if ids and dict(record.headers).get(ID) not in ids:
                continue
            found = read_outcome(record.value or b"", location(record))
            if isinstance(found, Damaged):
                yield found
            elif not found.accepted and selection.wants(found):
                yield record, found
