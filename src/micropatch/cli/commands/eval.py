"""`micropatch eval`: how often a type's repairs are right, and what they cost."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ...display import plain
from ...outcomes.evaluation.bound import parse_limit
from ...outcomes.evaluation.cases import Labelled, check_valid, inject, read_cases, type_for
from ...outcomes.evaluation.floors import CachingFlow, Search, search_floors
from ...outcomes.evaluation.score import VERSION, WRONG, Score, evaluate, models_of
from ...router.flow import Flow
from ...schemas.errors import FormatError
from ...schemas.json.values import Json, dumps
from ...schemas.outcome import Reason
from ...schemas.submission import Submission
from ...streams.files import Rejected
from ..options import (
    Command,
    build_flow,
    context_option,
    json_option,
    model_options,
    option,
    type_option,
)
from ..stdio import FILE, Progress, name_of, print_json, read_inputs


@click.command(
    "eval",
    cls=Command,
    epilog="""\b
Examples:
  micropatch eval --type order.yaml cases.jsonl --patch-model openai:gpt-6-luna
  micropatch eval --type order.yaml --inject 5 valid.jsonl --patch-model openai:gpt-6-luna
  micropatch eval --type order.yaml cases.jsonl --patch-model replay:run.jsonl --json
  micropatch eval --type order.yaml cases.jsonl --patch-model openai:gpt-6-luna --max-wrong 2%
""",
)
@type_option
@click.argument("files", nargs=-1, required=True, type=FILE)
@option(
    "--inject",
    "faults",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="The files hold valid contracts: make up to N cases of each, with one fault apiece.",
)
@option("--seed", type=int, default=0, show_default=True, help="Which faults --inject picks.")
@option(
    "--baseline/--no-baseline",
    default=True,
    show_default=True,
    help="Also have each model regenerate every invalid contract whole. This costs the most.",
)
@option(
    "--max-wrong",
    metavar="SHARE",
    type=parse_limit,
    help="Find the confidence floor at which at most this share of accepted model repairs is "
    "wrong, at 95% confidence: 2% or 0.02.",
)
@context_option
@model_options
@option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    help="How many cases may wait on a model at once.",
)
@json_option
def eval_command(
    types: tuple[str, ...],
    files: tuple[str, ...],
    faults: int | None,
    seed: int,
    baseline: bool,
    max_wrong: float | None,
    context: dict[str, Json],
    concurrency: int,
    as_json: bool,
    **models: Any,
) -> None:
    """Count right, wrongly accepted and failed-closed repairs.

    Each line is a case: {"raw": the model's text, "expected": the right contract}, with null as
    `expected` where it should fail closed. A case may also have "id", "type", "context",
    "finish_reason", and "free": the paths at which any valid value is right. A case that
    `inbox --export` wrote may have "wrong": a repair that a person marked wrong.

    The exit status is 1 if the gate accepted anything wrongly, or if a model was unavailable.
    With --max-wrong, a model's wrong repairs give 1 only if no floor is shown to keep the limit.
    """
    # Imported here, so that `--help` does not load rich.
    from ...outcomes.evaluation.tables import conclusion, print_scores

    flow = build_flow(types, **models)
    if max_wrong:
        flow = CachingFlow(flow)
    if faults:
        cases = list(_injected(files, flow, context, faults, seed))
    else:
        cases = list(_labelled(files, flow, context))
    if not cases:
        raise FormatError(f"no case was found in {', '.join(map(name_of, files))}")

    regenerating = models_of(flow) if baseline else []
    with Progress("cases run") as progress:
        scores = evaluate(flow, cases, regenerating, concurrency=concurrency, tick=progress.advance)
    search = None
    if max_wrong and isinstance(flow, CachingFlow):
        search = search_floors(flow, cases, scores[0], max_wrong, concurrency)

    used = {"patch": flow.patch_model, "primary": flow.primary_model, "second": flow.second_model}
    names = {tier: model.name if model else None for tier, model in used.items()}
    if sys.stdout.isatty() and not as_json:
        print_scores(scores, names, search)
    else:
        report = {"version": VERSION, "models": names, "results": scores, "max_wrong": search}
        print_json(dumps(report))
        if search:
            click.echo("\n".join(conclusion(search)), err=True)
    if search and faults:
        click.echo("Warning: a bound from injected faults does not hold for real ones", err=True)
    sys.exit(1 if _warn_of_outages(scores) or _too_wrong(scores[0], search) else 0)


def _too_wrong(score: Score, search: Search | None) -> bool:
    wrong = score.share(WRONG).count
    if search is None:
        return wrong > 0
    if by_code := wrong - score.wrong_model_repairs.count:
        click.echo(f"{by_code} case(s) were accepted wrongly with no model's part in it", err=True)
    return by_code > 0 or search.chosen is None


def _labelled(files: Sequence[str], flow: Flow, context: dict[str, Json]) -> Iterator[Labelled]:
    for path in files:
        with click.open_file(path, "rb") as stream:
            yield from read_cases(stream, name_of(path), flow, context)


def _injected(
    files: Sequence[str], flow: Flow, context: dict[str, Json], count: int, seed: int
) -> Iterator[Labelled]:
    if len(flow.types) > 1:
        raise click.UsageError(
            f"--inject needs one --type, not {', '.join(flow.types)}; one tool is FILE#TOOL"
        )
    contract_type = type_for(flow, None)
    base = Submission(None, context=context)
    for found in read_inputs(files, base, lines=False, submissions=False):
        if isinstance(found, Rejected):
            raise FormatError(f"{found.submission.id}: {found.issue.message}")
        check_valid(
            contract_type, found.raw or b"", context, f"{found.id}: a contract for --inject"
        )
        yield from inject(contract_type, found, count, seed)


def _warn_of_outages(scores: Sequence[Score]) -> bool:
    """Warn if a model was unavailable. A model that never replies seems to make no mistakes."""
    notes = [
        f"{count} case(s) of {score.model or score.method} ended as {reason}"
        for score in scores
        for reason in (Reason.MODEL_UNAVAILABLE, Reason.NO_MODEL)
        if (count := score.reasons.get(reason, 0))
    ]
    for note in notes:
        click.echo(f"Warning: {plain(note)}, so its figures are unsound", err=True)
    return bool(notes)
