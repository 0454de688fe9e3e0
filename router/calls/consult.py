"""One attempt by a model tier: its dialogue, run call by call under the budget."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import TypeAlias

from ...schemas.case import Case, Proposal, Stop
from ...schemas.conclusion import Conclusion, Signal, hopeless
from ...schemas.errors import ModelUnavailable
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import label
from ...schemas.model import Model, ModelReply, ModelRequest
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Repair, Result, Tier
from ...schemas.policy import Budget
from .budget import shortfall, usage_of
from .dialogue import Abstained, Answer, Dialogue
from .models import Models

Calls: TypeAlias = Generator[tuple[Model, ModelRequest], ModelReply | ModelUnavailable, Conclusion]
"""Yields each call that the budget covers, and is sent what came of it."""


@dataclass(slots=True)
class Caller:
    """`seconds` gives the working time that the case has used, this step included."""

    models: Models
    budget: Budget
    seconds: Callable[[], float]

    def consult(self, case: Case, tier: Tier, dialogue: Dialogue) -> Calls:
        model, reply = self.models.of(tier), None
        # It is the patcher's own until a model has had a part in it.
        attempt = Attempt(tier, "patcher", Result.INTERRUPTED, case.codes)

        def interrupted(reason: Reason, detail: str) -> Conclusion:
            spent = case.with_attempt(attempt) if attempt.usage.calls else case
            return hopeless(spent, reason, detail)

        while True:
            try:
                request = next(dialogue) if reply is None else dialogue.send(reply)
            except StopIteration as end:
                return _concluded(case, attempt, end.value)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # caught here so that the calls so far are accounted for
                detail = f"the {case.stage} stage raised {error!r:.300}"
                return interrupted(Reason.INTERNAL_ERROR, detail)
            if model is None:
                stop = Stop(tier, Reason.NO_MODEL, self.models.missing(tier))
                return Conclusion(Signal.NO_PROPOSAL, case.with_stop(stop))
            seconds, spent = self.seconds(), case.usage + attempt.usage
            if short := shortfall(self.budget, spent, seconds, model, request):
                return interrupted(Reason.BUDGET_EXHAUSTED, short)
            answer = yield model, replace(request, timeout=self.budget.seconds - seconds)
            reply = ModelReply("") if isinstance(answer, ModelUnavailable) else answer
            usage = attempt.usage + usage_of(model, reply)
            attempt = replace(attempt, by=model.name, usage=usage)
            if isinstance(answer, ModelUnavailable):
                return interrupted(Reason.MODEL_UNAVAILABLE, str(answer))


def _concluded(case: Case, attempt: Attempt, answer: Answer) -> Conclusion:
    if isinstance(answer, Refused):
        refused = replace(attempt, result=Result.REFUSED, faults=answer.faults)
        return Conclusion(Signal.NO_PROPOSAL, case.with_attempt(refused), answer.faults)
    if isinstance(answer, Abstained):
        asked = {issue.key: issue for issue in answer.issues}
        issues = tuple(_as_question(i, asked[i.key]) if i.key in asked else i for i in case.issues)
        detail = answer.why or f"{attempt.by} could not tell from what it was given"
        case = replace(case, issues=issues).with_attempt(replace(attempt, result=Result.ABSTAINED))
        stop = Stop(attempt.tier, Reason.NEEDS_CLARIFICATION, detail)
        return Conclusion(Signal.NO_PROPOSAL, case.with_stop(stop))
    repair = Repair(attempt.tier, attempt.by, answer)
    proposal = Proposal(attempt.tier, (repair,), attempt.codes, attempt.usage)
    return Conclusion(Signal.PROPOSED, replace(case, proposal=proposal))


def _as_question(issue: Issue, asked: Issue) -> Issue:
    """The issue with a question for a person. Nothing that authority depends on is taken over."""
    question = asked.question or issue.question or f"What should {label(asked.target)} be?"
    # Tier 1 would take a single candidate for settled.
    offered = asked.target == issue.target and len(asked.candidates) > 1
    return replace(
        issue, question=question, candidates=asked.candidates if offered else issue.candidates
    )
