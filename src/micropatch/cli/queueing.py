"""What `inbox`, `answer --group` and `dismiss` share: the store, a group, and its members."""

import contextlib
import getpass
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..inbox.queue import Member, NotOpen, Shown
from ..inbox.store import Settled, Store
from ..inbox.work import summary
from ..schemas.errors import MicropatchError
from ..schemas.json.values import show
from ..streams.kafka.client.cluster import Cluster
from .inputs import is_stdout
from .options import build_flow, option, together
from .resubmitting import note

PATIENCE = 10


def _person(context: click.Context, parameter: click.Parameter, name: str | None) -> str:
    try:
        name = getpass.getuser() if name is None else name.strip()
    except (KeyError, OSError):  # a container's user often has no name
        name = ""
    if (not name or not name.isprintable()) and context.params.get("web", True):
        raise click.BadParameter("expected the name to record")
    return name


by_option = option(
    "--by", callback=_person, metavar="NAME", help="Who decides. The default is your login."
)
fingerprint_option = option(
    "--fingerprint",
    "which",
    metavar="START",
    help="Which record, where one id was used for several inputs.",
)
wait_option = option(
    "--wait",
    type=click.IntRange(0, 86_400),
    default=PATIENCE,
    show_default=True,
    metavar="SECONDS",
    help="On Kafka: how long to wait for each next verdict of a group.",
)
group_options = together(
    option("--group", metavar="GROUP", help="A whole group, by the name that `inbox` gave it."),
    option("--only", multiple=True, metavar="ID", help="Only this member of it. Repeatable."),
    option("--except", "skip", multiple=True, metavar="ID", help="Not this member. Repeatable."),
)


def open_store(
    file: Path | None,
    cluster: Cluster,
    *,
    answers_with: Sequence[str] | None = None,
    wait: int = PATIENCE,
    **models: Any,
) -> Store:
    """`answers_with` has the types, if the store must take answers."""
    if file is None:
        from ..inbox.on_kafka import KafkaStore

        return KafkaStore(cluster, wait, note)
    from ..inbox.on_file import FileStore

    if answers_with is not None and not answers_with:
        raise click.UsageError("--file needs --type, since the repair then runs here")
    if is_stdout(file):
        raise click.UsageError(f"do not redirect into {file}: it is the file of outcomes")
    return FileStore(file, build_flow(answers_with, **models) if answers_with else None, note)


@contextlib.contextmanager
def changing_nothing(store: Store) -> Iterator[None]:
    try:
        yield
    except NotOpen as error:
        for damaged in store.damaged:  # what was looked for may have stood there
            note(damaged)
        advice = "Nothing was done; `micropatch inbox` lists what is open"
        raise MicropatchError(f"{error}. {advice}") from None


def chosen(
    store: Store, name: str, only: Sequence[str], skip: Sequence[str], which: str | None
) -> Shown:
    """The group with just the members that were asked for, and a `count` to match."""
    if which is not None:  # or what was meant for one record would go to them all
        raise click.UsageError("--fingerprint goes with a record's id; in a group, use --only ID")
    shown = store.queue().shown(name)
    ids = {member.id for member in shown.members}
    for id in (*only, *skip):
        if id not in ids:  # a mistyped exception would otherwise be answered with the rest
            raise NotOpen(f"the group {name} has no open member with the id {show(id)}")
    wanted = set(only or ids) - set(skip)
    members: list[Member] = [member for member in shown.members if member.id in wanted]
    if not members:
        raise MicropatchError("--only and --except leave no member of the group")
    gone = 0 if only else shown.count - len(shown.members)
    return replace(shown, count=len(members) + gone, members=members)


def needs_group(only: Sequence[str], skip: Sequence[str]) -> None:
    if only or skip:
        raise click.UsageError("--only and --except choose members of a group; add --group")


def finish(store: Store, settled: Settled, *, dismissing: bool = False) -> None:
    """Say the counts, and exit with 1 if a record failed again or was left out."""
    for damaged in store.damaged:
        note(damaged)
    note(summary(settled, dismissing))
    sys.exit(1 if settled.failed or settled.left else 0)
