"""`micropatch repair`: the gate, on files."""

from typing import IO, Any

import click

from ...schemas.json.values import Json
from ...schemas.outcome import EventSink
from ...schemas.submission import Submission
from ...streams.files import Rejected
from ...streams.layout import Layout
from ...streams.runner import run_in_order
from ..inputs import FILE, read_inputs
from ..options import (
    Command,
    build_flow,
    context_option,
    json_option,
    layout_options,
    model_options,
    option,
    type_option,
)
from ..output import print_json, print_outcomes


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
def command(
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
