"""One attempt by a model tier: its dialogue, run call by call under the budget."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import TypeAlias

from ...schemas.case import Case, Conclusion, Proposal, Signal, Stop, hopeless
from ...schemas.errors import ModelUnavailable, NoAnswer, describe_error
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import label
from ...schemas.model import Model, ModelReply, ModelRequest
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Check, Reading, Repair, Result, Tier, Usage
from ...schemas.policy import Budget
from .budget import affordable, call_limit, shortfall, usage_of, usage_of_hung
from .dialogue import Abstained, Answer, Dialogue, Talk, is_scored
from .models import ROLE_OF, Models, Role
from .thinking import ROOM, starved, with_room

UNSCORED = "the confidence guard could not run: the model gave no log-probabilities for its answer"
_STARVED = "thinking used up the token limit before there was an answer"
_NO_MORE = "budget.usd leaves no room for more"
_SLOW = "if the model is that slow, raise budget.seconds"

Call: TypeAlias = tuple[Model, ModelRequest]
Calls: TypeAlias = Generator[Call, ModelReply | ModelUnavailable, Conclusion]
"""Yields each call that the budget covers, and is sent what came of it."""


@dataclass(slots=True)
class Caller:
    """`seconds` gives the working time that the case has used, this step included."""

    models: Models
    budget: Budget
    seconds: Callable[[], float]
    tier: Tier

    @property
    def has_second(self) -> bool:
        """Whether a request `for_second` reaches another model than the tier's own."""
        second, own = self.models.of(Role.SECOND), self.models.of(ROLE_OF[self.tier])
        if second is None or own is None:
            return second is not None
        # A name with its provider, as in `openai:NAME`, is one model wherever it is served.
        return second is not own and not (second.name == own.name and ":" in own.name)

    def consult(self, case: Case, tier: Tier, dialogue: Dialogue) -> Calls:
        model, second, reply = self.models.of(ROLE_OF[tier]), self.models.of(Role.SECOND), None
        # It is the patcher's own until a model has had a part in it.
        attempt = Attempt(tier, "patcher", Result.INTERRUPTED, case.codes)
        notes: tuple[str, ...] = ()

        def interrupted(reason: Reason, detail: str) -> Conclusion:
            spent = case.with_attempt(attempt) if attempt.usage.calls else case
            return hopeless(spent, reason, detail)

        while True:
            try:
                request = next(dialogue) if reply is None else dialogue.send(reply)
            except StopIteration as end:
                return _concluded(case, attempt, end.value, notes)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # caught here so that the calls so far are accounted for
                detail = f"the {case.stage} stage raised {describe_error(error)}"
                return interrupted(Reason.INTERNAL_ERROR, detail)
            if model is None:
                stop = Stop(tier, Reason.NO_MODEL, self.models.missing(ROLE_OF[tier]))
                return Conclusion(Signal.NO_PROPOSAL, case.with_stop(stop))
            reader = second if request.for_second else None
            asked = reader or model
            answer, usage = yield from self._call(asked, request, case.usage + attempt.usage, tier)
            if usage.calls and reader:
                case = case.with_reading(Reading(Check.SECOND_QUESTION, reader.name, usage))
            elif usage.calls:
                attempt = replace(attempt, by=model.name, usage=attempt.usage + usage)
            if isinstance(answer, Stop):
                return interrupted(answer.reason, answer.detail)
            reply = answer
            if starved(reply):  # another attempt would end the same way, but another tier may not
                fault = Issue("cut_off", "", _STARVED)
                case = case.with_attempt(replace(attempt, faults=(fault,)))
                detail = (
                    f"{asked.name}: {_STARVED}; choose a model whose thinking can be turned off"
                )
                stop = Stop(tier, Reason.MODEL_UNAVAILABLE, detail)
                return Conclusion(Signal.NO_PROPOSAL, case.with_stop(stop))
            if request.logprobs and not is_scored(reply):
                notes = (UNSCORED,)

    def check(
        self, case: Case, check: Check, model: Model, talk: Talk[tuple[Issue, ...]]
    ) -> Generator[Call, ModelReply | ModelUnavailable, tuple[Case, tuple[Issue, ...] | Stop]]:
        """Have a model read for a check, which passes if the talk ends with no issue.

        The case comes back with the reading in it, if a call was made.
        """
        usage = Usage()
        found: tuple[Issue, ...] | Stop
        try:
            request = next(talk)
            while True:
                reply, used = yield from self._call(model, request, case.usage + usage, Tier.NONE)
                usage += used
                if isinstance(reply, ModelReply) and starved(reply):
                    reply = Stop(Tier.NONE, Reason.MODEL_UNAVAILABLE, f"{model.name}: {_STARVED}")
                if isinstance(reply, Stop):
                    found = reply
                    break
                request = talk.send(reply)
        except StopIteration as end:
            found = end.value
        except Exception as error:  # caught here so that the calls so far are accounted for
            found = Stop(Tier.NONE, Reason.INTERNAL_ERROR, f"it raised {describe_error(error)}")
        if usage.calls:
            case = case.with_reading(Reading(check, model.name, usage, passed=found == ()))
        return case, found

    def _call(
        self, model: Model, request: ModelRequest, before: Usage, tier: Tier
    ) -> Generator[Call, ModelReply | ModelUnavailable, tuple[ModelReply | Stop, Usage]]:
        """One request, made once more with room if thinking used up its tokens, or if it hung."""
        usage, cause, hung = Usage(), "", ""
        wanted = ROOM if model.name in self.models.thinkers else 0
        while True:
            seconds, spent = self.seconds(), before + usage
            room = affordable(self.budget, spent, model, request, wanted)
            left = self.budget.seconds - seconds
            limit = min(left, call_limit(self.budget, tier))
            sent = replace(with_room(request, room), timeout=limit, spare_seconds=left - limit)
            short = shortfall(self.budget, spent, seconds, model, sent)
            if hung and short:
                return Stop(tier, Reason.MODEL_UNAVAILABLE, f"{hung}, and {short}"), usage
            if short or (cause and not room):
                return Stop(tier, Reason.BUDGET_EXHAUSTED, cause + (short or _NO_MORE)), usage
            reply = yield model, sent
            if isinstance(reply, NoAnswer):
                usage += usage_of_hung(self.budget, model, sent)
                if hung or limit == left:
                    return Stop(tier, Reason.MODEL_UNAVAILABLE, f"{cause}{reply}; {_SLOW}"), usage
                hung = str(reply)
                continue
            if isinstance(reply, ModelUnavailable):
                usage += usage_of(model, ModelReply(""))
                return Stop(tier, Reason.MODEL_UNAVAILABLE, cause + str(reply)), usage
            usage += usage_of(model, reply)
            if (room or reply.thinking_tokens) and reply.finish == "stop":
                self.models.thinkers.add(model.name)
            if room == ROOM or not starved(reply):
                return reply, usage
            cause = f"{model.name}: {_STARVED}, and "
            if wanted:
                return Stop(tier, Reason.BUDGET_EXHAUSTED, cause + _NO_MORE), usage
            wanted = ROOM


def _concluded(case: Case, attempt: Attempt, answer: Answer, notes: tuple[str, ...]) -> Conclusion:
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
    repair = Repair(attempt.tier, attempt.by, answer, notes)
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
