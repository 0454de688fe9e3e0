"""The lowest confidence floor that keeps wrong model repairs under a limit.

The cases go through the real gate at each floor. Dropping the unlikely answers from one run would
miss what tier 3 then makes of them, and its repairs count too.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...schemas.contract_type import ContractType
from ...schemas.json.values import Json
from ...schemas.outcome import Reason
from ...schemas.patch import Usage
from ...schemas.policy import MicroPatch
from .bound import Wrong, fewest_more, floors_from, likely_more, risks
from .cases import Labelled
from .run import evaluate
from .score import Score
from .taped import TapedFlow


@dataclass(frozen=True, slots=True)
class Trial:
    """One floor's result, and the risk that it was tested with. No `floor`: the type as it is."""

    floor: float | None
    wrong: Wrong
    risk: float

    def to_dict(self) -> dict[str, Json]:
        bound = self.wrong.upper_bound(self.risk)
        return {"floor": self.floor, **self.wrong.to_dict(), "upper_bound": bound}


@dataclass(frozen=True, slots=True)
class Search:
    """`trials` run from the type's own floor up. `unanswered` counts cases that met an outage."""

    limit: float
    cases: int
    trials: Sequence[Trial]
    no_floor: Literal["no_guard", "no_logprobs"] | None
    unanswered: int
    paid: Usage

    @property
    def chosen(self) -> Trial | None:
        """A model that never answers is never wrong, so an outage shows nothing."""
        passed = (each for each in self.trials if each.wrong.shows(self.limit, each.risk))
        return None if self.unanswered else next(passed, None)

    @property
    def more_cases(self) -> int | None:
        """The fewest that could be enough: no more wrong, and as large a share accepted."""
        if not any(trial.wrong.of for trial in self.trials) and not self.unanswered:
            return fewest_more(Wrong(0, 0), self.limit, self.trials[0].risk)
        return self._cases(fewest_more)

    @property
    def more_cases_at_this_rate(self) -> int | None:
        return self._cases(likely_more)

    def _cases(self, repairs: Callable[[Wrong, float, float], int | None]) -> int | None:
        if self.chosen or self.unanswered:
            return None
        needs = (
            math.ceil(more * self.cases / trial.wrong.of)
            for trial in self.trials
            if trial.wrong.of and (more := repairs(trial.wrong, self.limit, trial.risk))
        )
        return min(needs, default=None)

    def to_dict(self) -> dict[str, Json]:
        return {
            "limit": self.limit,
            "shown": self.chosen is not None,
            "floor": self.chosen.floor if self.chosen else None,
            "no_floor": self.no_floor,
            "more_cases": self.more_cases,
            "more_cases_at_this_rate": self.more_cases_at_this_rate,
            "unanswered": self.unanswered,
            "floors": self.trials,
            "usage": self.paid,
        }


def search_floors(
    flow: TapedFlow, cases: Sequence[Labelled], first: Score, limit: float, concurrency: int
) -> Search:
    """`first` is the score that `flow` got on these cases."""
    kinds = {case.contract_type.name: case.contract_type for case in cases}.values()
    own = [tier.min_confidence for kind in kinds for _, tier in _guarded(kind)]
    again = [case for case in cases if flow.scored(case.submission)]
    rest = [m for c, m in zip(cases, first.marks, strict=True) if not flow.scored(c.submission)]
    floors = floors_from(min(own)) if own and again else []

    scores = [first]
    for floor in floors[1:]:
        raised = TapedFlow(flow, {kind.name: _raised(kind, floor) for kind in kinds})
        (score,) = evaluate(raised, again, concurrency=concurrency)
        scores.append(replace(score, marks=rest + score.marks))

    results = [score.wrong_model_repairs for score in scores]
    labels: Sequence[float | None] = floors or [None]
    return Search(
        limit,
        len(cases),
        list(map(Trial, labels, results, risks(results, limit))),
        None if floors else "no_logprobs" if own else "no_guard",
        max(
            first.reasons.get(Reason.NO_MODEL, 0) + score.reasons.get(Reason.MODEL_UNAVAILABLE, 0)
            for score in scores
        ),
        flow.paid,
    )


def _guarded(kind: ContractType) -> Iterator[tuple[str, MicroPatch]]:
    """The tiers that have a floor, each under its key."""
    for key, tier in kind.policy:
        if "confidence" in getattr(tier, "guards", ()):
            yield key, tier


def _raised(kind: ContractType, floor: float) -> ContractType:
    tiers = {
        key: tier.model_copy(update={"min_confidence": max(floor, tier.min_confidence)})
        for key, tier in _guarded(kind)
    }
    spec = kind.spec.model_copy(update={"repair": kind.policy.model_copy(update=tiers)})
    return replace(kind, spec=spec)
