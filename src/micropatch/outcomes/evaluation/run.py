"""Put the same cases through the gate, and through regeneration on each of its models."""

from collections.abc import Callable, Iterable, Sequence

from ...router.flow import Flow
from ...router.steps import Ask, Step
from ...schemas.model import Model
from ...streams.runner import run_in_order
from .cases import Labelled
from .regeneration import regenerate
from .score import Score


def models_of(flow: Flow) -> list[Model]:
    return list({m.name: m for m in (flow.patch_model, flow.primary_model) if m}.values())


def evaluate(
    flow: Flow,
    cases: Sequence[Labelled],
    regenerating: Iterable[Model] = (),
    *,
    concurrency: int = 1,
    tick: Callable[[], None] = lambda: None,
) -> list[Score]:
    """The gate's score, then one for each regenerating model. `tick` marks each verdict."""

    def scored(score: Score, steps: Iterable[Step | Ask]) -> Score:
        for case, outcome in zip(cases, run_in_order(flow, steps, (), concurrency), strict=True):
            score.add(case, outcome)
            tick()
        return score

    scores = [scored(Score("micropatch"), (flow.admit(case.submission) for case in cases))]
    for model in regenerating:
        steps = (regenerate(case.contract_type, case.submission, model) for case in cases)
        scores.append(scored(Score("regeneration", model.name), steps))
    return scores
