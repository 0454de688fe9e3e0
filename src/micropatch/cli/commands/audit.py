"""`micropatch audit`: draw accepted repairs, and mark each one right or wrong."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import click

from ...display import count, plain
from ...inbox.audit import (
    MAX_SAMPLE,
    Audit,
    new_mark,
    read_right_values,
    repair_key,
    short_key,
    view_of,
)
from ...inbox.store import Scope
from ...schemas.contract_type import ContractType
from ...schemas.errors import MicropatchError
from ...schemas.json.pointer import label
from ...schemas.json.values import MISSING, dumps, show
from ...schemas.outcome import Outcome
from ...schemas.patch import Tier
from ...schemas.review import VERSION, Filters, Mark
from ...streams.kafka.client.cluster import Cluster
from ..kafka_options import kafka_options
from ..options import (
    Command,
    check_one_source,
    json_option,
    moment,
    option,
    optional_types,
    type_names,
    under_heading,
)
from ..review import (
    by_option,
    check_text,
    file_option,
    fingerprint_option,
    for_people,
    loadable_types,
    note,
    open_store,
    print_indented,
)
from ..stdio import print_json, restrict_stdout

_LONGEST_VALUE = 4000


@click.command(
    "audit",
    cls=Command,
    epilog="""\b
Examples:
  micropatch audit outcomes.jsonl --sample 150
  micropatch audit outcomes.jsonl --right a-17 --right a-31
  micropatch audit outcomes.jsonl --wrong a-52 /lines/0/qty=12
  micropatch audit --broker localhost:9092 --sample 20 --since 1d --web
""",
)
@click.argument("words", nargs=-1, metavar="[FILE] [[PATH=]VALUE]...")
@under_heading(
    "Drawing",
    option("--sample", type=click.IntRange(1, MAX_SAMPLE), metavar="N", help="Draw N repairs."),
    option("--seed", type=int, default=0, help="Another seed gives another sample."),
    optional_types("Only this type: its name or its file. A file also validates right values."),
    option(
        "--tier",
        "tiers",
        multiple=True,
        type=click.Choice([tier.value for tier in Tier if tier is not Tier.NONE]),
        help="Only repairs whose highest tier was this one. Repeatable.",
    ),
    option("--since", callback=moment, metavar="TIME", help="An age such as 2h, or an ISO time."),
    option("--until", callback=moment, metavar="TIME", help="Only repairs before this time."),
)
@under_heading(
    "Marking",
    option("--right", multiple=True, metavar="ID", help="Mark this repair right. Repeatable."),
    option("--wrong", multiple=True, metavar="ID", help="Mark this repair wrong. Repeatable."),
    option("--note", "comment", default="", metavar="TEXT", help="A note to keep with the marks."),
    by_option,
    fingerprint_option,
    option("--web", is_flag=True, help="Mark on a page, served on this machine."),
    option("--port", type=click.IntRange(0, 65535), default=0, help="For --web; by default any."),
)
@file_option
@json_option
@kafka_options
def command(
    words: tuple[str, ...],
    sample: int | None,
    seed: int,
    types: tuple[str, ...],
    tiers: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    right: tuple[str, ...],
    wrong: tuple[str, ...],
    comment: str,
    by: str,
    which: str | None,
    web: bool,
    port: int,
    file: Path | None,
    as_json: bool,
    cluster: Cluster,
) -> None:
    """Draw accepted repairs at random, and mark them right or wrong.

    A terminal asks about each repair that has no mark yet. A pipe gets a JSON line for each, to be
    marked with --right or --wrong. After one --wrong you may give the right value, as for `answer`.
    Without --sample, it goes on with the repairs that were drawn before.

    Draws and marks are added to the file, or to Kafka. `report` gives the share that is wrong.
    """
    check_text(*words, *right, *wrong, comment)
    file, values = _file_and_values(file, words, bool(wrong))
    if values and (len(wrong) != 1 or right):
        raise click.UsageError("give one file; a right value goes with a single --wrong ID")
    if (right or wrong) and (sample or web):
        raise click.UsageError("--right and --wrong go with neither --sample nor --web")
    if both := set(right) & set(wrong):
        raise click.UsageError(f"{show(min(both))} is given as both --right and --wrong")
    if (tiers or since or until) and not sample:
        raise click.UsageError("--tier, --since and --until filter a draw; add --sample N")

    restrict_stdout()
    store = open_store(file, cluster)
    scope, loaded = Scope(type_names(types)), loadable_types(types)
    audit = Audit(store)
    try:
        audit.refresh()
        keys = [key for key, each in audit.drawn.items() if scope.has_type(each.type)]
        if sample:
            in_order = tuple(sorted(set(scope.types))), tuple(map(Tier, sorted(set(tiers))))
            drawn = audit.draw(Filters(*in_order, since, until), sample, seed)
            keys = drawn.keys
            short = "; there are no more that match" if len(keys) < sample else ""
            note(f"{count(len(keys), 'accepted repair')} drawn{short}")
            if drawn.warning:
                note(drawn.warning)
        if right or wrong:
            marks = []
            for outcome in audit.find(list(dict.fromkeys([*right, *wrong])), which):
                given, kind = read_right_values(outcome, values), loaded.get(outcome.type or "")
                marks.append(new_mark(outcome, outcome.id in right, given, by, comment, kind))
            audit.add(marks)
            _print_counts(audit, marks)
        elif not (keys or sample or web):
            raise click.UsageError("nothing has been drawn yet; give --sample N")
        elif not web:
            _go_through(audit, keys, as_json, by, comment, loaded)
    finally:
        for damaged in store.damaged:  # a damaged record may be the cause of an error
            note(damaged)
    if web:
        from ...inbox.web.audit import ROUTES_ALONE
        from ...inbox.web.server import serve
        from ...inbox.web.site import Site

        serve(Site(store, scope, by, loaded), port, click.echo, ROUTES_ALONE)
        return
    sys.exit(1 if store.damaged else 0)


def _file_and_values(
    file: Path | None, words: Sequence[str], takes_values: bool
) -> tuple[Path | None, Sequence[str]]:
    """Split the positional arguments into the file of outcomes and the auditor's corrections.

    The first argument is the file, unless `--file` or a broker is given.
    """
    source = click.get_current_context().get_parameter_source("broker")
    has_broker = source is not click.core.ParameterSource.DEFAULT
    if file is None and words and not (has_broker and takes_values and not _is_file(words[0])):
        if not _is_file(words[0]):
            raise click.UsageError(f"there is no file {show(words[0], 200)}")
        file, words = Path(words[0]), words[1:]
    check_one_source([str(file)] if file else [])
    return file, words


def _is_file(word: str) -> bool:
    try:
        return Path(word).is_file()
    except OSError:  # the word may be a corrected value, too long for a file name
        return False


def _go_through(
    audit: Audit,
    keys: Sequence[str],
    as_json: bool,
    by: str,
    comment: str,
    types: Mapping[str, ContractType],
) -> None:
    """Print the drawn repairs. If a person is at the terminal, ask for each missing mark."""
    outcomes = audit.outcomes(keys)
    if expired := len(keys) - len(outcomes):
        note(f"left out, as their records have expired: {count(expired, 'drawn repair')}")
    if not for_people(as_json):
        for key, outcome in outcomes.items():
            print_json(_json_line(outcome, audit.marks.get(key)))
        return
    unmarked = [outcome for key, outcome in outcomes.items() if key not in audit.marks]
    marks = []
    for number, outcome in enumerate(unmarked, 1):
        title = plain(f"{number} of {len(unmarked)}: {outcome.id}  {outcome.type}")
        click.secho(f"\n{title}", bold=True)
        print_indented(_described(outcome))
        if not sys.stdin.isatty():
            continue
        verdict = _ask_verdict()
        if verdict == "quit":
            break
        if verdict != "skip":
            kind = types.get(outcome.type or "")
            marks.append(_ask_values(outcome, verdict == "right", by, comment, kind))
            audit.add(marks[-1:])
    _print_counts(audit, marks)


def _ask_verdict() -> str:
    while True:
        reply = click.prompt("[r]ight, [w]rong, [s]kip or [q]uit").strip().lower()
        for verdict in ("right", "wrong", "skip", "quit"):
            if reply in (verdict, verdict[0]):
                return verdict


def _ask_values(
    outcome: Outcome, right: bool, by: str, comment: str, kind: ContractType | None
) -> Mark:
    """Return the mark. For a wrong repair, ask for corrections until they are valid or blank."""
    paths = [] if right else view_of(outcome).public_paths
    while True:
        typed = []
        for path in paths:
            question = plain(f"The right value for {label(path)} (or Enter)")
            text = click.prompt(question, "", show_default=False).strip()
            typed += [f"{path}={text}"] if text else []
        try:
            return new_mark(outcome, right, read_right_values(outcome, typed), by, comment, kind)
        except MicropatchError as error:
            if not typed:
                raise
            note(error)


def _described(outcome: Outcome) -> Iterator[str]:
    view = view_of(outcome)
    if view.request is not None:
        yield f"request   {show(view.request, _LONGEST_VALUE)}"
    if view.text is not None:
        yield f"text      {show(view.text, _LONGEST_VALUE)}"
    for reading in view.readings:
        yield f"read by   {reading}"
    for change in view.changes:
        before = "missing" if change.before is MISSING else show(change.before, _LONGEST_VALUE)
        before = f"from {change.moved_from}" if change.moved_from else before
        after = "removed" if change.after is MISSING else show(change.after, _LONGEST_VALUE)
        yield f"change    {label(change.path)}: {before} -> {after}  [{change.by}]"
    yield f"contract  {show(view.contract, _LONGEST_VALUE)}"


def _json_line(outcome: Outcome, mark: Mark | None) -> bytes:
    view = view_of(outcome)
    return dumps(
        {
            "version": VERSION,
            "id": outcome.id,
            "fingerprint": short_key(repair_key(outcome)),
            "type": outcome.type,
            "tier": outcome.tier,
            "time": outcome.time and outcome.time.isoformat(),
            "request": view.request,
            "readings": view.readings,
            "text": view.text,
            "changes": view.changes,
            "contract": view.contract,
            "mark": mark and ("right" if mark.right else "wrong"),
        }
    )


def _print_counts(audit: Audit, marks: Sequence[Mark]) -> None:
    right = sum(mark.right for mark in marks)
    left = count(len(audit.unmarked()), "drawn repair")
    note(f"{right:,} marked right, {len(marks) - right:,} marked wrong; {left} not marked yet")
    if outside := sum(mark.of not in audit.drawn for mark in marks):
        note(f"{outside:,} of these were never drawn, so `report` keeps them out of its shares")
