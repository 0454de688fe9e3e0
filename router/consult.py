"""One attempt by a model tier: its dialogue, run call by call under the budget."""

from collections.abc import Callable
from dataclasses import replace

from ..schemas.case import Case, Proposal, Stage, Stop
from ..schemas.contract_type import ContractType
from ..schemas.errors import ModelUnavailable
from ..schemas.event import Event
from ..schemas.issue import Issue
from ..schemas.model import Model, ModelReply
from ..schemas.outcome import Reason
from ..schemas.patch import Attempt, Repair, Result, Tier, Usage
from ..schemas.pointer import label
from . import events
from .apply import Refused
from .budget import shortfall, usage_of
from .dialogue import Abstained, Answer, Dialogue
from .steps import Ask, Step, attempted, fail, forward, stopped


def max_attempts(kind: ContractType, tier: Tier) -> int:
    declared = kind.policy.micro_patch if tier is Tier.MICRO_PATCH else kind.policy.reconsider
    return declared.max_attempts if declared else 0


class Consultation:
    """`seconds` gives the working time that the case has used, this step included."""

    def __init__(
        self,
        kind: ContractType,
        case: Case,
        tier: Tier,
        model: Model,
        dialogue: Dialogue,
        seconds: Callable[[], float],
    ) -> None:
        self._kind, self._case, self._tier, self._model = kind, case, tier, model
        self._dialogue, self._seconds = dialogue, seconds
        self._codes = tuple(dict.fromkeys(issue.code for issue in case.issues))
        self._usage = Usage()
        self._events: list[Event] = []

    def proceed(self, reply: ModelReply | ModelUnavailable | None = None) -> Step | Ask:
        if isinstance(reply, ModelUnavailable):
            self._usage += usage_of(self._model, ModelReply(""))
            return self._interrupt(Reason.MODEL_UNAVAILABLE, str(reply))
        if reply is not None:
            self._usage += usage_of(self._model, reply)
        try:
            request = next(self._dialogue) if reply is None else self._dialogue.send(reply)
        except StopIteration as end:
            return self._conclude(end.value)

        budget, seconds = self._kind.policy.budget, self._seconds()
        spent = self._case.usage + self._usage
        if short := shortfall(budget, spent, seconds, self._model, request):
            return self._interrupt(Reason.BUDGET_EXHAUSTED, short)
        if reply is None:
            most = max_attempts(self._kind, self._tier)
            self._events.append(
                events.repair_requested(self._case, self._tier, self._model.name, most)
            )
        return Ask(self._model, replace(request, timeout=budget.seconds - seconds), self.proceed)

    def _attempted(self, result: Result, faults: tuple[Issue, ...] = ()) -> Case:
        attempt = Attempt(self._tier, self._model.name, result, self._codes, faults, self._usage)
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
        repair = Repair(self._tier, self._model.name, answer)
        proposal = Proposal(self._tier, (repair,), self._codes, self._usage)
        return forward(replace(self._case, proposal=proposal), Stage.APPLIER, *self._events)

    def _abstained(self, answer: Abstained) -> Case:
        asked = {
            issue.key: replace(
                issue, question=issue.question or f"What should {label(issue.target)} be?"
            )
            for issue in answer.issues
        }
        case = self._attempted(Result.ABSTAINED)
        case = replace(case, issues=tuple(asked.get(issue.key, issue) for issue in case.issues))
        detail = f"{self._model.name} could not tell from what it was given"
        return stopped(case, Stop(self._tier, Reason.NEEDS_CLARIFICATION, detail))
