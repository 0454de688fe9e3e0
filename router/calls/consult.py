"""One attempt by a model tier: its dialogue, run call by call under the budget."""

from collections.abc import Callable
from dataclasses import replace

from ...schemas.case import Case, Proposal, Stage, Stop
from ...schemas.contract_type import ContractType
from ...schemas.errors import ModelUnavailable
from ...schemas.event import Event
from ...schemas.issue import Issue
from ...schemas.json.pointer import label
from ...schemas.model import Model, ModelReply, ModelRequest
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Repair, Result, Tier, Usage
from .. import events
from ..applier.apply import Refused
from ..steps import Ask, Step, attempted, fail, forward, stopped
from .budget import shortfall, usage_of
from .convergence import max_attempts
from .dialogue import Abstained, Answer, Dialogue

_NO_MODEL = {
    Tier.MICRO_PATCH: "this needs a small model, and none is configured (--patch-model)",
    Tier.RECONSIDERATION: "this needs the primary model, and none is configured (--primary-model)",
}


class Consultation:
    """`seconds` gives the working time that the case has used, this step included."""

    def __init__(
        self,
        kind: ContractType,
        case: Case,
        tier: Tier,
        model: Model | None,
        dialogue: Dialogue,
        seconds: Callable[[], float],
    ) -> None:
        self._kind, self._case, self._tier, self._model = kind, case, tier, model
        self._dialogue, self._seconds = dialogue, seconds
        self._codes = tuple(dict.fromkeys(issue.code for issue in case.issues))
        self._usage = Usage()
        self._by = "patcher"  # until a model has had a part in it
        self._events: list[Event] = []

    def proceed(self, reply: ModelReply | None = None) -> Step | Ask:
        try:
            request = next(self._dialogue) if reply is None else self._dialogue.send(reply)
            if not isinstance(request, ModelRequest):
                raise TypeError(
                    f"expected it to yield a ModelRequest, got {type(request).__name__}"
                )
        except StopIteration as end:
            return self._conclude(end.value)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # caught here so that the calls so far are accounted for
            detail = f"the {self._case.stage} stage raised {error!r:.300}"
            return self._interrupt(Reason.INTERNAL_ERROR, detail)

        if (model := self._model) is None:
            stop = Stop(self._tier, Reason.NO_MODEL, _NO_MODEL[self._tier])
            return forward(stopped(self._case, stop), Stage.ROUTER)
        budget, seconds = self._kind.policy.budget, self._seconds()
        if short := shortfall(budget, self._case.usage + self._usage, seconds, model, request):
            return self._interrupt(Reason.BUDGET_EXHAUSTED, short)
        if reply is None:
            most = max_attempts(self._kind, self._tier)
            self._events.append(events.repair_requested(self._case, self._tier, model.name, most))
        timed = replace(request, timeout=budget.seconds - seconds)
        return Ask(model, timed, lambda reply: self._answered(model, reply))

    def _answered(self, model: Model, reply: ModelReply | ModelUnavailable) -> Step | Ask:
        self._by = model.name
        if isinstance(reply, ModelUnavailable):
            self._usage += usage_of(model, ModelReply(""))
            return self._interrupt(Reason.MODEL_UNAVAILABLE, str(reply))
        self._usage += usage_of(model, reply)
        return self.proceed(reply)

    def _attempted(self, result: Result, faults: tuple[Issue, ...] = ()) -> Case:
        attempt = Attempt(self._tier, self._by, result, self._codes, faults, self._usage)
        return attempted(self._case, attempt)

    def _interrupt(self, reason: Reason, detail: str) -> Step:
        case = self._attempted(Result.INTERRUPTED) if self._usage.calls else self._case
        return fail(case, reason, detail, *self._events)

    def _conclude(self, answer: Answer) -> Step:
        if isinstance(answer, Refused):
            case = self._attempted(Result.REFUSED, answer.faults)
            violation = events.schema_violation(case, self._tier, answer.faults)
            return forward(case, Stage.ROUTER, *self._events, violation)
        if isinstance(answer, Abstained):
            return forward(self._abstained(answer), Stage.ROUTER, *self._events)
        repair = Repair(self._tier, self._by, answer)
        proposal = Proposal(self._tier, (repair,), self._codes, self._usage)
        return forward(replace(self._case, proposal=proposal), Stage.APPLIER, *self._events)

    def _abstained(self, answer: Abstained) -> Case:
        asked = {issue.key: issue for issue in answer.issues}
        case = self._attempted(Result.ABSTAINED)
        issues = (_as_question(i, asked[i.key]) if i.key in asked else i for i in case.issues)
        detail = answer.why or f"{self._by} could not tell from what it was given"
        stop = Stop(self._tier, Reason.NEEDS_CLARIFICATION, detail)
        return stopped(replace(case, issues=tuple(issues)), stop)


def _as_question(issue: Issue, asked: Issue) -> Issue:
    """The issue with a question for a person. Nothing that authority depends on is taken over."""
    question = asked.question or issue.question or f"What should {label(asked.target)} be?"
    # Tier 1 would take a single candidate for settled.
    offered = asked.target == issue.target and len(asked.candidates) > 1
    return replace(
        issue, question=question, candidates=asked.candidates if offered else issue.candidates
    )
