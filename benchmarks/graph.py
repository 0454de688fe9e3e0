"""Repairs seeded graphs under each condition, and scores the results against the truth.

python benchmarks/graph.py --model openai:NAME --condition O2N --size 100
python benchmarks/graph.py --condition O2N --source none --each --seeds 200 --summary
"""

import itertools
import time
from collections import Counter
from dataclasses import dataclass

import click
from graph_cases import DEFECTS, make_case
from graph_conditions import CONDITIONS, Meter, graph_type, run
from graph_score import drift, is_fixed, verdict

from micropatch import MicropatchError, open_model
from micropatch.streams.models.recording import Recorder

_COSTS = ("drift", "calls", "tokens", "largest request", "seconds")
_PER_SEED = ("seed", "end", "fixed", "by code", "by model", "left", *_COSTS)
_SUMMED = ("runs", "right", "wrong", "unseen", "failed", "not run", "fixed", "published", *_COSTS)


@dataclass
class Score:
    """`fixers` pairs each defect's kind with who fixed it: `code`, `model` or None.

    A failed run is scored on its working copy, which was never published.
    """

    verdict: str
    end: str
    fixers: list
    drift: int
    meter: Meter
    seconds: float

    @property
    def fixed(self):
        return sum(who is not None for _, who in self.fixers)

    def kinds(self, who):
        counts = Counter(kind for kind, fixer in self.fixers if fixer == who)
        return ", ".join(kind + (f" x{n}" if n > 1 else "") for kind, n in counts.items()) or "-"


def measure(condition, contract_type, case, with_source, model):
    meter, start = Meter(model), time.perf_counter()
    result = run(
        condition, contract_type, case, {"source": case.source} if with_source else {}, meter
    )
    seconds = time.perf_counter() - start
    graph = result.states[-1][1] if result.states else case.broken

    def fixer(defect):
        if is_fixed(defect, graph, case.truth):
            return next(who for who, state in result.states if is_fixed(defect, state, case.truth))
        return None

    # An outage, or no model at all, says nothing about the condition.
    unanswered = result.end == "model_unavailable"
    judged = "not run" if unanswered else verdict(result.end == "accepted", graph, case)
    fixers = [(defect.kind, fixer(defect)) for defect in case.defects]
    return Score(judged, result.end, fixers, drift(graph, case), meter, seconds)


def _per_seed(seed, score):
    size = max(score.meter.sizes, default=0)
    if score.verdict == "not run":
        return (seed, "not run", *"-" * 7, size, "-")
    return (
        seed,
        f"failed: {score.end}" if score.verdict == "failed" else score.verdict,
        f"{score.fixed}/{len(score.fixers)}",
        *(score.kinds(who) for who in ("code", "model", None)),
        *(score.drift, score.meter.answered, score.meter.tokens, size, f"{score.seconds:.2f}"),
    )


def _summed(scores):
    counts = Counter(score.verdict for score in scores)
    head = (len(scores), *(counts[name] for name in _SUMMED[1:6]))
    size = max((size for score in scores for size in score.meter.sizes), default=0)
    if not (ran := [score for score in scores if score.verdict != "not run"]):
        return (*head, *"-" * 5, size, "-")
    defects = sum(len(score.fixers) for score in ran)
    return (
        *head,
        f"{sum(score.fixed for score in ran)}/{defects}",
        f"{sum(score.fixed for score in ran if score.verdict != 'failed')}/{defects}",
        sum(score.drift for score in ran),
        sum(score.meter.answered for score in ran),
        sum(score.meter.tokens for score in ran) // len(ran),
        size,
        f"{sum(score.seconds for score in ran) / len(ran):.2f}",
    )


def _row(*cells):
    click.echo("| " + " | ".join(map(str, cells)) + " |")


def _several(name, kind, default, help):
    return click.option(name, type=kind, multiple=True, default=default, help=f"{help} Repeatable.")


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--model", help="openai:NAME, anthropic:NAME or replay:FILE. Without one, a run that "
              "needs it is shown as not run, with the size of its first request.")  # fmt: skip
@_several("--condition", click.Choice(CONDITIONS), CONDITIONS, "How to repair.")
@_several("--size", click.IntRange(5), (16, 100, 1000), "Entities in the graph.")
@_several("--source", click.Choice(["given", "none"]), ("given", "none"), "In the context, or not.")
@_several("--defect", click.Choice(DEFECTS), (), "This defect alone, in place of the mixed eight.")
@click.option("--each", is_flag=True, help="Each of the six defects alone.")
@click.option("--seeds", type=click.IntRange(1), default=5, help="Seeds 1 to this.")
@click.option("--seconds", type=click.FloatRange(1), default=300.0, help="The time budget.")
@click.option(
    "--summary", is_flag=True, help="One row for all seeds; tokens and seconds are means."
)
@click.option(
    "--record", type=click.Path(dir_okay=False), help="Keep the replies, for replay:FILE."
)
def main(model, condition, size, source, defect, each, seeds, seconds, summary, record):
    if min(size) < 8 and not (each or defect):
        raise click.UsageError("eight defects need eight entities; raise --size, or give --defect")
    try:
        opened = open_model(model) if model else None
        opened = Recorder(opened, record) if opened and record else opened
    except MicropatchError as error:
        raise click.UsageError(str(error)) from None
    contract_type = graph_type(seconds)
    click.echo(f"Model: {opened.name if opened else 'none'}. Requests are in bytes.\n")
    header = ("condition", "size", "source", "defects", *(_SUMMED if summary else _PER_SEED))
    _row(*header)
    _row(*["---"] * len(header))
    for setting in itertools.product(
        condition, size, source, DEFECTS if each else defect or [None]
    ):
        way, entities, given, only = setting
        named, scores = (way, entities, given, only or "8 mixed"), []
        for seed in range(1, seeds + 1):
            case = make_case(entities, seed, only and [only])
            scores.append(measure(way, contract_type, case, given == "given", opened))
            if not summary:
                _row(*named, *_per_seed(seed, scores[-1]))
        if summary:
            _row(*named, *_summed(scores))


if __name__ == "__main__":
    main()
