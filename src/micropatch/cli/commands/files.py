"""The commands that run the gate on files: `repair`, `apply` and `verify`."""

import sys
from collections import Counter
from typing import IO, Any

import click

from ...display import plain
from ...outcomes.verify import changed_parts, problem_with
from ...schemas.errors import MicropatchError
from ...schemas.json.values import Json
from ...schemas.outcome import EventSink
from ...schemas.submission import Submission
from ...streams.files import Damaged, Rejected, parse_text, placed_outcomes, read_whole
from ...streams.layout import Layout
from ...streams.loader import load_types
from ...streams.runner import run_in_order
from ..options import (
    Command,
    build_flow,
    context_option,
    json_option,
    layout_options,
    model_options,
    option,
    second_model_options,
    type_option,
)
from ..stdio import FILE, Progress, name_of, print_json, print_outcomes, read_inputs


@click.command(
    "repair",
    cls=Command,
    epilog="""\b
Examples:
  micropatch repair --type order.yaml reply.txt
  micropatch repair --type order.yaml replies.jsonl > outcomes.jsonl
  micropatch repair --type order.yaml --contract-at /data/text events.jsonl
  micropatch repair --type types/ --submissions batch.jsonl --patch-model openai:gpt-6-luna
""",
)
@type_option
@click.argument("files", nargs=-1, required=True, type=FILE)
@option("--lines", is_flag=True, help="Read one model output a line, whatever the file's name.")
@option(
    "--submissions",
    is_flag=True,
    help='Read one {"id", "type", "raw", "context", "finish_reason"} a line; only raw is required.',
)
@context_option
@option("--finish-reason", metavar="REASON", help="Why the model stopped, such as stop or length.")
@model_options
@option(
    "--concurrency",
    type=click.IntRange(1, 256),
    help="How many contracts may wait on a model at once.  [default: 4, or 1 for stdin]",
)
@option("--events", type=click.File("ab"), help="Append each event to this file, as JSON lines.")
@layout_options
@json_option
def repair_command(
    types: tuple[str, ...],
    files: tuple[str, ...],
    lines: bool,
    submissions: bool,
    context: dict[str, Json],
    finish_reason: str | None,
    concurrency: int | None,
    events: IO[bytes] | None,
    as_json: bool,
    layout: Layout,
    **models: Any,
) -> None:
    """Validate and repair model outputs in files.

    Each file is one output, and - is stdin. A .jsonl file holds one a line. Into a pipe, the result
    is one outcome a line, in input order.
    """
    flow = build_flow(types, **models)
    if layout.type_header and not submissions:
        raise click.UsageError("a file has no headers: give --type-from a pointer, or leave it out")
    if len(flow.types) > 1 and not (submissions or layout.names_types):
        raise click.UsageError(
            f"several types are loaded ({', '.join(flow.types)}): give one --type, or one tool "
            "as FILE#TOOL, or use --submissions or --type-from, so that each input names its own"
        )
    base = Submission(None, context=context, finish_reason=finish_reason)
    steps = (
        flow.refuse(found.submission, found.reason, found.issue)
        if isinstance(found, Rejected)
        else layout.admit(flow, found)
        for found in read_inputs(files, base, lines=lines, submissions=submissions)
    )
    sinks: list[EventSink] = [lambda event: print_json(event.to_json(), events)] if events else []
    # On stdin, do not read ahead: the caller may wait for each outcome before it writes more.
    concurrency = concurrency or (1 if "-" in files else 4)
    print_outcomes(run_in_order(flow, steps, sinks, concurrency), as_json=as_json)


@click.command(
    "apply",
    cls=Command,
    epilog="""\b
Examples:
  micropatch apply --type order.yaml order.json patch.json
  echo '[{"op": "replace", "path": "/note", "value": "rush"}]' |
    micropatch apply --type order.yaml order.json -
""",
)
@type_option
@click.argument("contract", type=FILE)
@click.argument("patch", type=FILE)
@context_option
@second_model_options
@json_option
def apply_command(
    types: tuple[str, ...],
    contract: str,
    patch: str,
    context: dict[str, Json],
    as_json: bool,
    **models: Any,
) -> None:
    """Put an RFC 6902 patch through the applier.

    The patch has the authority of repair.micro_patch, and must leave the contract valid. The
    files are never changed. A type with `confirm` needs --second-model.
    """
    if contract == patch == "-":
        raise click.UsageError("only one of CONTRACT and PATCH can be stdin")
    flow = build_flow(types, **models)
    contract_type = flow.type_of(None)
    if contract_type is None:
        raise click.UsageError(
            f"give one --type, or one tool as FILE#TOOL; these are loaded: {', '.join(flow.types)}"
        )
    operations = _read_patch(patch)
    with click.open_file(contract, "rb") as stream:
        found = read_whole(stream, name_of(contract), Submission(None, context=context))
    if isinstance(found, Rejected):
        step = flow.refuse(found.submission, found.reason, found.issue)
    else:
        step = flow.apply(contract_type, found, operations, f"patch:{name_of(patch)}")
    print_outcomes(run_in_order(flow, [step], (), 1), as_json=as_json)


def _read_patch(path: str) -> Json:
    with click.open_file(path, "rb") as stream:
        found = read_whole(stream, name_of(path), Submission(None))
    if isinstance(found, Rejected):
        raise MicropatchError(f"the patch is {found.issue.message}")
    try:
        return parse_text(found.raw or b"")
    except ValueError as error:
        raise MicropatchError(f"{found.id}: expected a JSON Patch, but it is {error}") from None


@click.command(
    "verify",
    cls=Command,
    epilog="""\b
Examples:
  micropatch verify --type order.yaml outcomes.jsonl
  micropatch tail receipts --no-follow | micropatch verify --type types/ -
""",
)
@type_option
@click.argument("files", nargs=-1, required=True, type=FILE)
@option(
    "--ignore-hashes",
    is_flag=True,
    help="Replay an outcome of an earlier schema or policy under the type as it is now.",
)
@layout_options
def verify_command(
    types: tuple[str, ...], files: tuple[str, ...], ignore_hashes: bool, layout: Layout
) -> None:
    """Check that stored outcomes follow from their inputs.

    An accepted outcome holds if its input and its repairs, each within its author's authority,
    give its contract, and that is valid. No model is called, and failed outcomes are passed over.
    With --contract-at and the like, its input must also be what they find in the original record.
    The exit status is 1 if one does not hold or a line is damaged.

    This does not show that a value is right, nor who wrote the file: outcomes are not signed.
    """
    loaded = load_types(list(types))
    counts: Counter[str] = Counter()
    with Progress("outcomes read", beside_results=True) as progress:
        for name, stream in progress.open_each(files):
            for place, found in placed_outcomes(stream, name):
                progress.advance()
                if isinstance(found, Damaged):
                    counts["unreadable"] += 1
                    click.echo(plain(str(found)))
                elif not found.accepted:
                    counts["failed closed (nothing to replay)"] += 1
                elif problem := problem_with(found, loaded, layout, ignore_hashes=ignore_hashes):
                    counts["rejected"] += 1
                    click.echo(plain(f"{place}: {found.id}: {problem}"))
                elif changed_parts(loaded[found.type or ""], found):
                    counts["verified under a changed type"] += 1
                else:
                    counts["verified"] += 1
    if not counts:
        click.echo("There was nothing to verify: the files hold no outcome.", err=True)
    listed = {"verified": 0, "rejected": 0} | counts
    click.echo(", ".join(f"{count} {what}" for what, count in listed.items()))
    sys.exit(1 if counts["rejected"] or counts["unreadable"] else 0)
