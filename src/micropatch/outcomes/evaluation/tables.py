"""The results of `eval` as tables and sentences for a terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ...display import plain
from ...schemas.json.pointer import label
from ...schemas.patch import Usage
from ...schemas.text.spelling import listing
from .bound import Wrong, percent_up
from .floors import Search
from .score import RIGHT, UNJUDGED, VERDICTS, WRONG, Score, Share

_HEADINGS = ("right", "accepted wrongly", "failed closed")
_SPENDING = ("calls", "tokens in", "tokens out", "cost")
_MAX_LISTED = 20
_NO_FLOOR = {
    "no_guard": "No floor was tried, since `confidence` is not among the type's guards.",
    "no_logprobs": "No floor was tried, since no model gave log-probabilities.",
}


def print_scores(
    scores: Sequence[Score], models: dict[str, str | None], search: Search | None
) -> None:
    console = Console(highlight=False)
    for part in (*_parts(scores, models), *(_floors(search) if search else ())):
        console.print(Text(plain(part)) if isinstance(part, str) else part)


def _parts(scores: Sequence[Score], models: dict[str, str | None]) -> Iterator[RenderableType]:
    ours = scores[0]
    yield f"{len(ours.cases)} cases, {ours.share(RIGHT).of} of them with a right answer"
    yield "; ".join(f"{tier} model: {name or 'none'}" for tier, name in models.items())

    results = _table("with 95% intervals", *_HEADINGS)
    for score in scores:
        results.add_row(_name(score), *(_share(score.share(verdict)) for verdict in VERDICTS))
    yield results
    yield "Wrong among accepted model repairs"
    for score in scores:
        name = f"regeneration by {score.model}" if score.model else score.method
        yield f"  {name}: {_with_bound(score.wrong_model_repairs)}"

    spending = _table("by tier", "right", "wrong", "closed", *_SPENDING)
    for tier, ended, usage in ours.tiers():
        spending.add_row(tier.value, *map(str, ended.values()), *_spent(usage))
    for check, usage in ours.read.items():
        spending.add_row(check.value, "", "", "", *_spent(usage))
    spending.add_section()
    for score in scores:
        totals = (str(score.share(verdict).count) for verdict in VERDICTS)
        spending.add_row(_name(score), *totals, *_spent(score.usage))
    yield spending

    if ours.confirm:
        counts = (f"{count} {what.replace('_', ' ')}" for what, count in ours.confirm.items())
        yield "Read for confirm: " + ", ".join(counts)
    if unjudged := ours.share(UNJUDGED).count:
        yield f"Not judged: {unjudged}, accepted with another repair than the one marked wrong"
    if ours.reasons:
        yield "Failed closed as: " + ", ".join(f"{why} {n}" for why, n in ours.reasons.items())
    wrong = [case for case in ours.cases if case.verdict == WRONG]
    for case in wrong[:_MAX_LISTED]:
        where = listing(map(label, case.differs), 3)
        fault = f"differs at {where}" if where else "should have failed closed"
        yield f"Accepted wrongly: {case.id} {fault}"
    if len(wrong) > _MAX_LISTED:
        yield f"... and {len(wrong) - _MAX_LISTED} more; --json lists every case"


def _floors(search: Search) -> Iterator[RenderableType]:
    if search.no_floor:
        yield ""
    else:
        table = _table("min_confidence", "model repairs", "wrong", "at most")
        for trial in search.trials:
            bound = percent_up(trial.wrong.upper_bound(trial.risk))
            table.add_row(f"{trial.floor:g}", str(trial.wrong.of), str(trial.wrong.count), bound)
        yield table
        calls, _, _, cost = _spent(search.paid)
        yield f"The gate's calls at all floors together: {calls}; cost: {cost}"
    yield from conclusion(search)


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _name(score: Score) -> Text:
    return Text(score.method + (f"\n{plain(score.model)}" if score.model else ""))


def _share(share: Share) -> str:
    if not share.of:
        return "0 of 0"
    low, high = share.interval
    return f"{share.count} of {share.of}\n{share.count / share.of:.1%} ({low:.0%}-{high:.0%})"


def _spent(usage: Usage) -> list[str]:
    cost = "unknown" if usage.cost_usd is None else f"${usage.cost_usd:.6f}"
    return [f"{usage.calls:,}", f"{usage.input_tokens:,}", f"{usage.output_tokens:,}", cost]


def _with_bound(wrong: Wrong) -> str:
    if not wrong.of:
        return "none was accepted"
    share = f"{wrong.count} of {wrong.of} ({wrong.count / wrong.of:.1%})"
    return f"{share}; at most {percent_up(wrong.upper_bound())} at 95% confidence"


def conclusion(search: Search) -> Iterator[str]:
    """Say whether the error rate is proven to be within `--max-wrong`, and what to do next."""
    goal = f"at most {search.limit * 100:g}% of accepted model repairs are wrong"
    chosen, own = search.chosen, search.trials[0]
    if search.unanswered:
        yield f"Not shown that {goal}: {search.unanswered} case(s) needed a model and got no reply."
        return
    if chosen is None:
        yield f"Not shown that {goal}. {_needs(search)}"
    elif chosen.floor is None:
        yield f"With the type as it is, {goal}, at 95% confidence."
    else:
        yield f"With min_confidence: {chosen.floor:g}, {goal}, at 95% confidence."
        yield (
            "The type has that floor already."
            if chosen is own
            else f"Raise it to that in each tier that has the confidence guard. Model repairs then "
            f"go from {own.wrong.of} to {chosen.wrong.of}, and wrong ones from {own.wrong.count} "
            f"to {chosen.wrong.count}."
        )
    if search.no_floor and (chosen or own.wrong.of):
        yield _NO_FLOOR[search.no_floor]


def _needs(search: Search) -> str:
    fewest, likely = search.more_cases, search.more_cases_at_this_rate
    if fewest is None:
        return "Too many are wrong for more cases to help."
    least = f"It needs at least {fewest:,} more cases"
    if not any(trial.wrong.of for trial in search.trials):
        return f"No model repair was accepted. {least}, each of which a model repairs rightly."
    least += " like these, with no more wrong"
    if likely is None:
        return f"{least}. At the present share of wrong ones, no number of cases is enough."
    return f"{least}." if likely <= fewest else f"{least}; at the present share, about {likely:,}."
