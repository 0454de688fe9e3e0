"""`eval --max-wrong`: finding the lowest `min_confidence` that keeps wrong repairs under a limit.

We call each value of `min_confidence` a floor. The cases go through the real gate at every floor.
It would be simpler to run them once and drop the unconfident answers afterwards. But an answer that
the floor refuses goes on to tier 3, and tier 3's repairs can be wrong too. To keep the extra runs
cheap, model replies are cached, so only requests that are new at a higher floor cost anything.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from ...router.flow import Flow
from ...router.model_repair.calls import ran_out_thinking, usage_of, with_thinking_tokens
from ...router.steps import Ask, Step
from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.errors import ModelUnavailable
from ...schemas.json.values import Json, dumps
from ...schemas.model import ModelReply
from ...schemas.outcome import Reason
from ...schemas.patch import Usage
from ...schemas.policy import MicroPatch
from ...schemas.submission import Submission
from .bound import Wrong, fewest_more, floors_from, likely_more, risks
from .cases import Labelled
from .score import RIGHT, Score, evaluate

Reply: TypeAlias = ModelReply | ModelUnavailable


@dataclass(slots=True)
class _ReplyCache:
    """The replies that one case has had to each request, in order.

    Cases never share a reply, since the statistics assume that they are independent.
    """

    replies: dict[bytes, list[Reply]] = field(default_factory=dict)
    played: Counter[bytes] = field(default_factory=Counter)
    paid: Usage = field(default_factory=Usage)
    scored: bool = False

    def play(self, step: Step | Ask) -> Step | Ask:
        """Answer a step's requests from the cache as far as possible, and cache new replies."""
        if isinstance(step, Step):
            return step
        asked = with_thinking_tokens(step.request, 0)
        key = dumps([step.model.name, asked.system, asked.prompt, asked.schema, asked.max_tokens])
        known = self.replies.setdefault(key, [])
        if self.played[key] < len(known):
            self.played[key] += 1
            return self.play(step.resume(known[self.played[key] - 1]))

        def resume(reply: Reply) -> Step | Ask:
            said = reply if isinstance(reply, ModelReply) else ModelReply("")
            self.paid += usage_of(step.model, said)
            self.scored |= asked.logprobs and bool(said.logprobs)
            # If the model spent all its tokens on thinking, the request is sent again with more.
            # Only that second reply is worth caching.
            if step.request.thinking_tokens or not ran_out_thinking(said):
                known.append(reply)
                self.played[key] += 1
            return self.play(step.resume(reply))

        return Ask(step.model, step.request, resume)


class CachingFlow(Flow):
    """A copy of `flow` that caches model replies, with other `types` if those are given.

    If `flow` is itself a CachingFlow, the two share one cache. Case ids may repeat, so the cache is
    keyed by `id(submission)`, and the caller must keep the submissions alive.
    """

    def __init__(self, flow: Flow, types: Mapping[str, ContractType] | None = None) -> None:
        models = flow.patch_model, flow.primary_model, flow.second_model
        super().__init__(types or flow.types, *models, with_events=False)
        self._caches: dict[int, _ReplyCache] = flow._caches if isinstance(flow, CachingFlow) else {}

    def admit(self, submission: Submission) -> Step:
        self._caches.setdefault(id(submission), _ReplyCache()).played.clear()
        return super().admit(submission)

    def step(self, case: Case) -> Step | Ask:
        return self._caches[id(case.input)].play(super().step(case))

    def scored(self, submission: Submission) -> bool:
        """Whether a model gave log-probabilities for this case, as `min_confidence` needs."""
        return self._caches[id(submission)].scored

    @property
    def paid(self) -> Usage:
        return sum((cache.paid for cache in self._caches.values()), Usage())


@dataclass(frozen=True, slots=True)
class Trial:
    """The result at one value of `min_confidence`. `floor` is that value, or None if unused."""

    floor: float | None
    wrong: Wrong
    risk: float

    def to_dict(self) -> dict[str, Json]:
        bound = self.wrong.upper_bound(self.risk)
        return {"floor": self.floor, **self.wrong.to_dict(), "upper_bound": bound}


@dataclass(frozen=True, slots=True)
class Search:
    """The results at each value of `min_confidence` (each floor), from the type's own value up.

    `no_floor` says why no floor could be tried, if none could. `unanswered` counts the cases that
    needed a model and got no reply.
    """

    limit: float
    cases: int
    trials: Sequence[Trial]
    no_floor: Literal["no_guard", "no_logprobs"] | None
    unanswered: int
    paid: Usage

    @property
    def chosen(self) -> Trial | None:
        """The trial with the lowest `min_confidence` whose error rate is within the limit.

        None if a model was unavailable, because a missing reply may hide a wrong repair.
        """
        passed = (each for each in self.trials if each.wrong.shows(self.limit, each.risk))
        return None if self.unanswered else next(passed, None)

    @property
    def more_cases(self) -> int | None:
        """How many more cases would bring the upper bound down to the limit, if none is wrong."""
        if not any(trial.wrong.of for trial in self.trials) and not self.unanswered:
            return fewest_more(Wrong(0, 0), self.limit, self.trials[0].risk)
        return self._cases(fewest_more)

    @property
    def more_cases_at_this_rate(self) -> int | None:
        return self._cases(likely_more)

    def _cases(self, repairs: Callable[[Wrong, float, float], int | None]) -> int | None:
        """Convert repairs needed to cases needed, at the `min_confidence` that needs fewest."""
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
    flow: CachingFlow, cases: Sequence[Labelled], first: Score, limit: float, concurrency: int
) -> Search:
    """Rerun the cases at each higher `min_confidence`. `first` is their original score."""
    kinds = {case.contract_type.name: case.contract_type for case in cases}.values()
    own = [tier.min_confidence for kind in kinds for _, tier in _guarded(kind)]
    again = [case for case in cases if flow.scored(case.submission)]
    rest = [m for c, m in zip(cases, first.cases, strict=True) if not flow.scored(c.submission)]
    floors = floors_from(min(own)) if own and again else []

    scores = [first]
    for floor in floors[1:]:
        raised = CachingFlow(flow, {kind.name: _raised(kind, floor) for kind in kinds})
        (score,) = evaluate(raised, again, concurrency=concurrency)
        scores.append(replace(score, cases=rest + score.cases))

    # A repair that could not be judged counts as wrong here, to keep the bound conservative.
    repairs = [[case.verdict for case in score.cases if case.by_model] for score in scores]
    results = [Wrong(len(verdicts) - verdicts.count(RIGHT), len(verdicts)) for verdicts in repairs]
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
    """Yield the name and the settings of each tier that has the confidence guard."""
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
