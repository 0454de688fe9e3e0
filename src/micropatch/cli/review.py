"""Options and output that `inbox`, `answer`, `dismiss` and `redrive` share."""

import contextlib
import getpass
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from ..display import plain
from ..inbox.decisions import choose_members
from ..inbox.grouping import issues_in_group
from ..inbox.resubmit import fingerprint
from ..inbox.store import Listing, NotOpen, Settled, Store, Subset
from ..router.flow import Flow
from ..router.private import mask_of
from ..schemas.contract_type import ContractType
from ..schemas.errors import ContractTypeError, MicropatchError
from ..schemas.json.pointer import label
from ..schemas.json.values import MISSING, dumps, show
from ..schemas.outcome import Outcome
from ..streams.kafka.client.cluster import Cluster
from ..streams.loader import load_types
from .options import build_flow, option, together
from .stdio import is_stdout, print_json

VERSION = 1
"""The format version of the JSON lines that these commands print."""


def _person(context: click.Context, parameter: click.Parameter, name: str | None) -> str:
    try:
        name = getpass.getuser() if name is None else name.strip()
    except (KeyError, OSError):  # a container's user often has no name
        name = ""
    # Without --web, `inbox` only reads, so it needs no person's name to record.
    if (not name or not name.isprintable()) and context.params.get("web", True):
        raise click.BadParameter("expected the name to record")
    return name


by_option = option(
    "--by", callback=_person, metavar="NAME", help="Who decides. The default is your login."
)
file_option = option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Work on this file of outcomes, not on Kafka. The new outcomes are added to it.",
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
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="On Kafka: how long to wait for each next verdict of a group.",
)
group_options = together(
    option("--group", metavar="GROUP", help="A whole group, by the name that `inbox` gave it."),
    option("--only", multiple=True, metavar="ID", help="Only this member of it. Repeatable."),
    option("--except", "skip", multiple=True, metavar="ID", help="Not this member. Repeatable."),
)


def note(message: object) -> None:
    click.echo(plain(str(message)), err=True)


def for_people(as_json: bool) -> bool:
    return sys.stdout.isatty() and not as_json


def check_text(*arguments: str) -> None:
    try:
        "".join(arguments).encode()
    except UnicodeEncodeError:
        raise click.UsageError("an argument is not UTF-8 text; check the locale") from None


def local_flow(file: Path | None, types: Sequence[str], **models: Any) -> Flow | None:
    """Build the flow that repairs resubmissions with --file. On Kafka a worker repairs them."""
    if file is None:
        return None
    if not types:
        raise click.UsageError("--file needs --type, since the repair then runs here")
    return build_flow(types, **models)


def loadable_types(given: Sequence[str]) -> dict[str, ContractType]:
    """Load the types that --type gives. Skip any that cannot be loaded, such as a bare name."""
    types = {}
    for each in given:
        with contextlib.suppress(ContractTypeError):
            types.update(load_types([each]))
    return types


def open_store(
    file: Path | None,
    cluster: Cluster,
    flow: Flow | None = None,
    *,
    wait: int = 0,
    subset: Subset | None = None,
    redriving: bool = False,
) -> Store:
    """Open the file if one is given, and otherwise Kafka.

    `subset` limits which failures are loaded, for `answer ID` and `redrive`. With a subset, a
    damaged line in the file is skipped, so that the command can finish the work of a crashed run.
    """
    if file is None:
        from ..inbox.kafka_store import KafkaStore

        return KafkaStore(cluster, note, wait, subset=subset, skip_newer=redriving)
    from ..inbox.file_store import FileStore

    if is_stdout(file):
        raise click.UsageError(f"do not redirect into {file}: it is the file of outcomes")
    return FileStore(
        file,
        note,
        flow,
        cluster.layout,
        subset=subset,
        skip_damaged=subset is not None,
        stream_verdicts=redriving,
    )


@contextlib.contextmanager
def reporting_damage(store: Store) -> Iterator[None]:
    """Print the store's damaged records when the block ends, even if it raises NotOpen."""
    try:
        yield
    except NotOpen as error:
        _note_each(store.damaged)  # the record that was not found may be a damaged one
        advice = "Nothing was done; `micropatch inbox` lists what is open"
        raise MicropatchError(f"{error}. {advice}") from None
    _note_each(store.damaged)


def _note_each(messages: Iterable[object]) -> None:
    for message in messages:
        note(message)


def chosen_listing(
    store: Store, name: str, only: Sequence[str], skip: Sequence[str], which: str | None
) -> Listing:
    """The members that --group, --only and --except choose."""
    if which is not None:  # ignoring --fingerprint would apply the decision to the whole group
        raise click.UsageError("--fingerprint goes with a record's id; in a group, use --only ID")
    return choose_members(store.queue().listing(name), only, skip)


def refuse_without_group(*member_options: object) -> None:
    if any(member_options):
        raise click.UsageError("--only, --except and --all choose members of a group; add --group")


def print_members(store: Store, listing: Listing, as_json: bool) -> None:
    """Print each member with its request, so that a person can tell what its faulty value means."""

    def print_member(failed: Outcome) -> None:
        issues, mask = issues_in_group(listing.group.key, failed), mask_of(failed)
        values = {path: mask.at(path) for issue in issues for path in issue.causes}
        request = mask.value(failed.input.context.get("request"))
        if for_people(as_json):
            click.echo(click.style(plain(failed.id), bold=True))
            said = "none in its context" if request is None else show(request, 2000)
            found = (f"found     {show(each, 400)} at {label(at)}" for at, each in values.items())
            why = [f"why       {failed.detail}"] if mask.document is MISSING else found
            print_indented([f"request   {said}", *why])
            return
        line = {
            "version": VERSION,
            "id": failed.id,
            "request": request,
            "found": {path: value for path, value in values.items() if value is not MISSING},
            "message": issues[0].message if issues else failed.detail,
            "fingerprint": fingerprint(failed.input).removeprefix("sha256:"),
            "source": failed.input.source,
            "time": failed.time,
        }
        print_json(dumps(line))

    store.load(listing.members, print_member)


def print_indented(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(f"  {plain(line)}")


def exit_with_counts(headline: str, settled: Settled) -> NoReturn:
    """Print the counts, and exit with 1 if a record is open again or was left out."""
    counts = {
        "saved, with another question left": settled.saved,
        "failed closed again": settled.failed,
        "sent, with no verdict yet": settled.pending,
        "already settled by someone else": settled.late,
        "left out": settled.left_out,
    }
    note(", ".join([headline, *(f"{count} {what}" for what, count in counts.items() if count)]))
    sys.exit(1 if settled.saved or settled.failed or settled.left_out else 0)
