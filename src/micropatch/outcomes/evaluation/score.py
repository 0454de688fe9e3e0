"""Running cases through the gate or the baseline, and judging each outcome by its label."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

from ...router.flow import Flow
from ...router.history import last_document
from ...router.steps import Ask, Step
from ...schemas.json.pointer import child, covered
from ...schemas.json.values import MISSING, Json, same
from ...schemas.model import Model
from ...schemas.outcome import Outcome, Reason
from ...schemas.patch import Check, Tier, Usage
from ...schemas.private.mask import starred_keys
from ...streams.runner import run_in_order
from .bound import Wrong
from .cases import Labelled
from .regeneration import regenerate

VERSION = 1
RIGHT, WRONG, CLOSED = VERDICTS = ("right", "wrong_accepted", "failed_closed")
UNJUDGED = "unjudged"
_CONFIRMED = ("right_passed", "right_held", "wrong_stopped", "wrong_passed")
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, slots=True)
class Share:
    count: int
    of: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. Unlike the normal approximation, it works at a count of 0."""
        if not self.of:
            return 0.0, 1.0
        centre = self.count + _Z**2 / 2
        spread = _Z * math.sqrt(self.count * (self.of - self.count) / self.of + _Z**2 / 4)
        low, high = ((centre + side) / (self.of + _Z**2) for side in (-spread, spread))
        return round(max(0.0, low), 4), round(min(1.0, high), 4)

    def to_dict(self) -> dict[str, Json]:
        return {"count": self.count, "of": self.of, "interval": self.interval}


@dataclass(frozen=True, slots=True)
class CaseResult:
    """How one case ended.

    `differs` has the paths at which an accepted contract is not the expected one. `answerable`
    means that the case has an expected contract. `by_model` means that the case was accepted, and
    that a model had a part in its repair.
    """

    id: str
    verdict: str
    answerable: bool
    tier: Tier
    reason: str | None
    differs: tuple[str, ...]
    by_model: bool = False


@dataclass(slots=True)
class Score:
    """How one method did on all the cases. For the baseline, `model` is the model that it used.

    `spent` is the usage of each tier, and `read` that of each check by a second model. `confirm`
    counts the right and the wrong contracts that the `confirm` check passed or stopped.
    """

    method: str
    model: str | None = None
    cases: list[CaseResult] = field(default_factory=list)
    spent: dict[Tier, Usage] = field(default_factory=dict)
    read: dict[Check, Usage] = field(default_factory=dict)
    confirm: dict[str, int] = field(default_factory=dict)

    def add(self, case: Labelled, outcome: Outcome) -> None:
        answerable = case.expected is not None
        differs: tuple[str, ...] = ()
        if outcome.accepted and answerable:
            differs = tuple(_differences(case.expected, outcome.contract, case.free, ""))
            if privacy := case.contract_type.privacy:
                differs = tuple(starred_keys(path, privacy.known_keys) for path in differs)
        if not outcome.accepted:
            verdict = CLOSED
        elif answerable:
            verdict = WRONG if differs else RIGHT
        elif case.wrong is None or same(case.wrong, outcome.contract, loose_numbers=True):
            verdict = WRONG
        else:
            verdict = UNJUDGED
        confirming = [each for each in outcome.readings if each.check is Check.CONFIRM]
        repair_calls = outcome.usage.calls - sum(each.usage.calls for each in confirming)
        by_model = outcome.accepted and repair_calls > 0
        self.cases.append(
            CaseResult(
                outcome.id, verdict, answerable, outcome.tier, outcome.reason, differs, by_model
            )
        )
        for attempt in outcome.attempts:
            self.spent[attempt.tier] = self.spent.get(attempt.tier, Usage()) + attempt.usage
        for reading in outcome.readings:
            self.read[reading.check] = self.read.get(reading.check, Usage()) + reading.usage
        if confirming and outcome.reason in (None, Reason.NEEDS_CLARIFICATION):
            self._add_confirmed(case, outcome)

    def _add_confirmed(self, case: Labelled, outcome: Outcome) -> None:
        contract = outcome.contract if outcome.accepted else last_document(outcome)
        differences = _differences(case.expected, contract, case.free, "")
        if case.expected is not None and next(differences, None) is None:
            result = "right_passed" if outcome.accepted else "right_held"
        else:
            result = "wrong_passed" if outcome.accepted else "wrong_stopped"
        self.confirm = self.confirm or dict.fromkeys(_CONFIRMED, 0)
        self.confirm[result] += 1

    def share(self, verdict: str) -> Share:
        """The share of cases with this verdict. `right` counts only cases with an `expected`."""
        pool = [case for case in self.cases if case.answerable or verdict != RIGHT]
        return Share(sum(case.verdict == verdict for case in pool), len(pool))

    @property
    def wrong_model_repairs(self) -> Wrong:
        verdicts = [case.verdict for case in self.cases if case.by_model]
        return Wrong(verdicts.count(WRONG), len(verdicts) - verdicts.count(UNJUDGED))

    @property
    def usage(self) -> Usage:
        return sum([*self.spent.values(), *self.read.values()], Usage())

    @property
    def reasons(self) -> dict[str, int]:
        return dict(Counter(str(case.reason) for case in self.cases if case.reason).most_common())

    def tiers(self) -> Iterator[tuple[Tier, dict[str, int], Usage]]:
        """Yield each tier with its verdicts and usage. A case counts at its highest tier."""
        for tier in Tier:
            ended = [case.verdict for case in self.cases if case.tier is tier]
            if ended or tier in self.spent:
                counts = {verdict: ended.count(verdict) for verdict in VERDICTS}
                yield tier, counts, self.spent.get(tier, Usage())

    def to_dict(self) -> dict[str, Json]:
        tiers = {tier.value: {**counts, "usage": usage} for tier, counts, usage in self.tiers()}
        return {
            "method": self.method,
            "model": self.model,
            **{verdict: self.share(verdict) for verdict in VERDICTS},
            UNJUDGED: self.share(UNJUDGED).count,
            "wrong_model_repairs": self.wrong_model_repairs,
            "reasons": self.reasons,
            "usage": self.usage,
            "tiers": None if self.model else tiers,
            "readings": {check.value: usage for check, usage in self.read.items()},
            "confirm": self.confirm or None,
            "cases": self.cases,
        }


def models_of(flow: Flow) -> list[Model]:
    """Return the patch model and the primary model, or one of them if they are the same."""
    return list({m.name: m for m in (flow.patch_model, flow.primary_model) if m}.values())


def evaluate(
    flow: Flow,
    cases: Sequence[Labelled],
    regenerating: Iterable[Model] = (),
    *,
    concurrency: int = 1,
    tick: Callable[[], None] = lambda: None,
) -> list[Score]:
    """Return the gate's score, then each regenerating model's. `tick` is called for each case."""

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


def _differences(wanted: Json, got: Json, free: Sequence[str], path: str) -> Iterator[str]:
    if covered(free, path):
        return
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key in wanted | got:
            pair = wanted.get(key, MISSING), got.get(key, MISSING)
            yield from _differences(*pair, free, child(path, key))
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        for index, pair in enumerate(zip(wanted, got, strict=True)):
            yield from _differences(*pair, free, child(path, index))
    elif not same(wanted, got, loose_numbers=True):
        yield path
