"""The inbox as it is printed: in words on a terminal, and as JSON lines into a pipe."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice

import click

from ..inbox.queue import Shown
from ..inbox.resubmit import fingerprint
from ..inbox.store import Store
from ..inbox.work import issues_in
from ..router.private import mask_of
from ..schemas.dismissal import Dismissal
from ..schemas.json.pointer import label
from ..schemas.json.values import MISSING, dumps, dumps_checked, show
from ..schemas.outcome import Outcome
from .output import print_json
from .terminal import plain

VERSION = 1
_ON_A_SCREEN = 20
_EXAMPLES = 3


def for_people(as_json: bool) -> bool:
    return sys.stdout.isatty() and not as_json


def print_groups(groups: Iterator[Shown], as_json: bool) -> None:
    if not for_people(as_json):
        if sys.stdout.isatty():
            for shown in groups:
                print_json(_group_line(shown))
        else:
            sys.stdout.buffer.writelines(_group_line(shown) + b"\n" for shown in groups)
            sys.stdout.buffer.flush()
        return
    first = list(islice(groups, _ON_A_SCREEN))
    for shown in first:
        count = f"{shown.count:,} record{'s' * (shown.count != 1)}"
        kind = plain(f"{shown.group.type or 'no type'}, {shown.group.reason}")
        click.echo(f"{click.style(shown.name, bold=True)}  {count}  ({kind})")
        _indented(_group_words(shown))
        click.echo()
    if more := sum(1 for _ in groups):
        click.echo(f"And {more:,} more groups, none of them larger; --json prints all.\n")
    if not first:
        click.echo("Nothing is open.")
        return
    click.echo("`inbox --group GROUP` shows each member's request.")
    click.echo("`answer --group GROUP VALUE` or `dismiss --group GROUP` settles them.")


def _group_line(shown: Shown) -> bytes:
    ids = [member.id for member in shown.members[:_EXAMPLES]]
    head = {"version": VERSION, "group": shown.name, "count": shown.count, "ids": ids}
    return b"%s,%s" % (dumps_checked(head)[:-1], shown.group.describe()[1:])


def _group_words(shown: Shown) -> Iterator[str]:
    about = shown.about
    if "question" in about:
        yield f"question  {about['question']}"
        for path in about.get("paths", [about["path"]]):
            yield f"found     {show(about['found'].get(path, MISSING), 200)} at {label(path)}"
        if about["candidates"]:
            yield f"one of    {', '.join(show(each) for each in about['candidates'])}"
    else:
        if about["code"]:
            yield f"issue     {about['code']} at {label(about['path'])}"
        yield f"such as   {about['message']}"
    ids = ", ".join(member.id for member in shown.members[:_EXAMPLES])
    yield f"ids       {ids}{', ...' * (shown.count > _EXAMPLES)}"


def print_members(store: Store, shown: Shown, as_json: bool) -> None:
    """Each with its request, which is what tells the meanings of one word apart."""

    def take(failed: Outcome) -> None:
        issues, mask = issues_in(shown.group, failed), mask_of(failed)
        values = {path: mask.at(path) for issue in issues for path in issue.causes}
        request = mask.value(failed.input.context.get("request"))
        if for_people(as_json):
            click.echo(click.style(plain(failed.id), bold=True))
            said = "none in its context" if request is None else show(request, 2000)
            found = (f"found     {show(each, 400)} at {label(at)}" for at, each in values.items())
            why = [f"why       {failed.detail}"] if mask.document is MISSING else found
            _indented([f"request   {said}", *why])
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

    store.load(shown.members, take)


def print_dismissal(dismissal: Dismissal, as_json: bool) -> None:
    if for_people(as_json):
        when = f"{dismissal.time.astimezone():%Y-%m-%d %H:%M}"
        click.echo(plain(f"{dismissal.id}  {when}  {dismissal.by}  {dismissal.note}"))
    else:
        print_json(dumps(dismissal))


def _indented(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(f"  {plain(line)}")
