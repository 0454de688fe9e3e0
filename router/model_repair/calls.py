"""A gate's three models (patch, primary and second), and calling them within the budget.

A `Caller` takes each request that a dialogue yields, picks the model and checks the budget. It then
yields the call up to the flow, and sends the reply back into the dialogue. On the way it adds up
tokens and cost, and repeats a call that timed out or that spent all its tokens on thinking.

The budget is checked before each call, against the most that the call could cost.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from ...schemas.case import Case, Conclusion, Proposal, Signal, Stop, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.errors import MicropatchError, ModelUnavailable, NoAnswer, describe_error
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import label
from ...schemas.json.values import dumps
from ...schemas.model import Model, ModelReply, ModelRequest, Price
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Check, Reading, Repair, Result, Tier, Usage
from ...schemas.policy import Budget
from ..deterministic.framing.reply import REASONING_TAG
from .dialogue import Abstained, Answer, Dialogue, Talk, is_scored


class Role(StrEnum):
    """What a model is used for. The value is the keyword argument that a user passes it as."""

    PATCH = "patch_model"
    PRIMARY = "primary_model"
    SECOND = "second_model"


ROLE_OF = {Tier.MICRO_PATCH: Role.PATCH, Tier.RECONSIDERATION: Role.PRIMARY}
"""The model that makes each tier's repairs. The second model only checks, so it has no tier."""


class OptionNames(NamedTuple):
    """What error messages call the options for a model and its price, such as `--patch-model`."""

    model: str
    price: str


ARGUMENTS = {role: OptionNames(role.value, "open_model(price=...)") for role in Role}
_DESCRIPTIONS = {
    Role.PATCH: "a small model",
    Role.PRIMARY: "the primary model",
    Role.SECOND: "a second model",
}


class Models:
    """The configured models, by role.

    The constructor raises for a mistake that would otherwise show only in the middle of a repair,
    such as a cap on money for a model without a price.

    `thinkers` has the names of the models that needed extra tokens for thinking. Their later calls
    get those tokens from the start.
    """

    def __init__(
        self,
        types: Iterable[ContractType],
        by_role: Mapping[Role, Model | None],
        settings: Mapping[Role, OptionNames],
    ) -> None:
        self._by_role = {role: model for role, model in by_role.items() if model is not None}
        self._settings = settings
        self.thinkers: set[str] = set()
        for role, model in self._by_role.items():
            if lack := _why_not_a_model(model):
                raise MicropatchError(
                    f"{settings[role].model} is a {type(model).__name__}, which is no model: "
                    f'{lack}. Give "openai:NAME", "anthropic:NAME" or a micropatch.Model; '
                    "ScriptedModel turns a function into one"
                )
        for contract_type in types:
            self._check_prices(contract_type)

    def of(self, role: Role) -> Model | None:
        return self._by_role.get(role)

    def missing(self, role: Role) -> str:
        option = self._settings[role].model
        return f"this needs {_DESCRIPTIONS[role]}, and none is configured ({option})"

    def _check_prices(self, contract_type: ContractType) -> None:
        policy = contract_type.policy
        for role, model in self._by_role.items():
            capped = policy.budget.usd is not None
            if capped and _uses(contract_type, role) and model.price is None:
                raise MicropatchError(
                    f"the type `{contract_type.name}` sets budget.usd, but the price of "
                    f"{model.name} is unknown; give it with {self._settings[role].price} "
                    "(dollars for a million tokens)"
                )


def max_attempts(contract_type: ContractType, tier: Tier) -> int:
    """How many attempts the type allows a model tier. It is 0 if the tier is not declared."""
    declared = (
        contract_type.policy.micro_patch
        if tier is Tier.MICRO_PATCH
        else contract_type.policy.reconsider
    )
    return declared.max_attempts if declared else 0


def _uses(contract_type: ContractType, role: Role) -> bool:
    policy = contract_type.policy
    if role is Role.SECOND:
        return bool(contract_type.spec.confirm) or policy.has_model_tier
    tier = Tier.MICRO_PATCH if role is Role.PATCH else Tier.RECONSIDERATION
    return policy.enabled and bool(max_attempts(contract_type, tier))


def _why_not_a_model(model: object) -> str | None:
    """Why an object cannot be used as a model, or None if it can."""
    if isinstance(model, type):
        return f"it is the class {model.__name__}, and not an instance"
    if not callable(getattr(model, "complete", None)):
        return "it has no `async def complete(request)`"
    if not isinstance(getattr(model, "name", None), str):
        return "it has no `name`"
    price = getattr(model, "price", False)
    if price is not None and not isinstance(price, Price) and not hasattr(price, "of"):
        return "it needs a `price`, which is a micropatch.Price or None"
    return None


# Making calls

UNSCORED = "the confidence guard could not run: the model gave no log-probabilities for its answer"
_THINKING_LIMIT = "thinking used up the token limit before there was an answer"
_NO_MORE = "budget.usd leaves no room for more"
_SLOW = "if the model is that slow, raise budget.seconds"

Call: TypeAlias = tuple[Model, ModelRequest]
Calls: TypeAlias = Generator[Call, ModelReply | ModelUnavailable, Conclusion]
"""A stage that yields each model call, is sent its result, and returns a conclusion."""


@dataclass(slots=True)
class Caller:
    """Makes one stage's model calls. `seconds` returns the case's working time so far."""

    models: Models
    budget: Budget
    seconds: Callable[[], float]
    tier: Tier

    @property
    def has_second(self) -> bool:
        """Whether there is a second model that differs from this tier's own model."""
        second, own = self.models.of(Role.SECOND), self.models.of(ROLE_OF[self.tier])
        if second is None or own is None:
            return second is not None
        # Two models that are both named `openai:NAME` are the same, even on different servers.
        return second is not own and not (second.name == own.name and ":" in own.name)

    def attempt_repair(self, case: Case, dialogue: Dialogue) -> Calls:
        """Run a dialogue to its end as one attempt of this tier."""
        tier, reply = self.tier, None
        model, second = self.models.of(ROLE_OF[tier]), self.models.of(Role.SECOND)
        # The author is "patcher" until a model is called, since a user's patcher may need none.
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
            checker = second if request.for_second else None
            asked = checker or model
            answer, usage = yield from self._call(asked, request, case.usage + attempt.usage, tier)
            if usage.calls and checker:
                case = case.with_reading(Reading(Check.SECOND_QUESTION, checker.name, usage))
            elif usage.calls:
                attempt = replace(attempt, by=model.name, usage=attempt.usage + usage)
            if isinstance(answer, Stop):
                return interrupted(answer.reason, answer.detail)
            reply = answer
            if ran_out_thinking(reply):
                # Another attempt would end the same way, so stop this tier. The next may do better.
                fault = Issue("cut_off", "", _THINKING_LIMIT)
                case = case.with_attempt(replace(attempt, faults=(fault,)))
                advice = "choose a model whose thinking can be turned off"
                detail = f"{asked.name}: {_THINKING_LIMIT}; {advice}"
                stop = Stop(tier, Reason.MODEL_UNAVAILABLE, detail)
                return Conclusion(Signal.NO_PROPOSAL, case.with_stop(stop))
            if request.logprobs and not is_scored(reply):
                notes = (UNSCORED,)

    def check(
        self, case: Case, check: Check, model: Model, talk: Talk[tuple[Issue, ...]]
    ) -> Generator[Call, ModelReply | ModelUnavailable, tuple[Case, tuple[Issue, ...] | Stop]]:
        """Run a generator in which `model` checks the contract. No issues means that it passed.

        Returns the case with the check recorded, and the issues or a reason to stop.
        """
        usage = Usage()
        found: tuple[Issue, ...] | Stop
        try:
            request = next(talk)
            while True:
                reply, used = yield from self._call(model, request, case.usage + usage, Tier.NONE)
                usage += used
                if isinstance(reply, ModelReply) and ran_out_thinking(reply):
                    detail = f"{model.name}: {_THINKING_LIMIT}"
                    reply = Stop(Tier.NONE, Reason.MODEL_UNAVAILABLE, detail)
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
        """Make one request, and return its reply (or why to stop) with what it used.

        The request is repeated once if it times out, and once with more tokens if thinking used
        them up. `before` is what the case had spent before this request.
        """
        usage = Usage()
        cause = ""  # a prefix for error messages, set if thinking used up an earlier try's tokens
        timed_out = ""  # the error message of an earlier try that timed out
        wanted = THINKING_TOKENS if model.name in self.models.thinkers else 0
        while True:
            seconds, spent = self.seconds(), before + usage
            room = _affordable(self.budget, spent, model, request, wanted)
            left = self.budget.seconds - seconds
            limit = min(left, call_limit(self.budget, tier))
            sent = with_thinking_tokens(request, room)
            sent = replace(sent, timeout=limit, spare_seconds=left - limit)
            problem = _budget_problem(self.budget, spent, seconds, model, sent)
            if timed_out and problem:
                return Stop(tier, Reason.MODEL_UNAVAILABLE, f"{timed_out}, and {problem}"), usage
            if problem or (cause and not room):
                return Stop(tier, Reason.BUDGET_EXHAUSTED, cause + (problem or _NO_MORE)), usage
            reply = yield model, sent
            if isinstance(reply, NoAnswer):
                usage += _usage_of_timeout(self.budget, model, sent)
                if timed_out or limit == left:
                    return Stop(tier, Reason.MODEL_UNAVAILABLE, f"{cause}{reply}; {_SLOW}"), usage
                timed_out = str(reply)
                continue
            if isinstance(reply, ModelUnavailable):
                usage += usage_of(model, ModelReply(""))
                return Stop(tier, Reason.MODEL_UNAVAILABLE, cause + str(reply)), usage
            usage += usage_of(model, reply)
            if (room or reply.thinking_tokens) and reply.finish == "stop":
                self.models.thinkers.add(model.name)
            if room == THINKING_TOKENS or not ran_out_thinking(reply):
                return reply, usage
            cause = f"{model.name}: {_THINKING_LIMIT}, and "
            if wanted:  # budget.usd could not pay for all the thinking tokens
                return Stop(tier, Reason.BUDGET_EXHAUSTED, cause + _NO_MORE), usage
            wanted = THINKING_TOKENS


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
    """Add the question and candidates of `asked` to an issue, for a person to answer.

    Nothing else is copied, because `asked` may come from a user's patcher.
    """
    question = asked.question or issue.question or f"What should {label(asked.target)} be?"
    # A single candidate is not copied, because tier 1 would apply it as the answer.
    offered = asked.target == issue.target and len(asked.candidates) > 1
    return replace(
        issue, question=question, candidates=asked.candidates if offered else issue.candidates
    )


# Checking a call against the budget

_CHAT_TOKENS = 64  # tokens that a provider may add around the messages


def call_limit(budget: Budget, tier: Tier) -> float:
    """A call's timeout. It grows with `budget.seconds`, which users raise for a slow model."""
    return (60 if tier is Tier.RECONSIDERATION else 30) + max(0, budget.seconds - Budget().seconds)


def _budget_problem(
    budget: Budget, spent: Usage, seconds: float, model: Model, request: ModelRequest
) -> str | None:
    """Which limit of the budget the call could exceed, in words. None if it is within budget."""
    if spent.calls >= budget.calls:
        return f"the next call would pass budget.calls ({budget.calls})"
    if seconds >= budget.seconds:
        return f"no time is left of budget.seconds ({budget.seconds:g})"
    if budget.usd is None:
        return None
    if model.price is None or spent.cost_usd is None:
        return "budget.usd cannot be kept, because a model's price is unknown"
    most = _worst_cost(model.price, request)
    if spent.cost_usd + most > budget.usd:
        return (
            f"the next call could cost ${most:.6f}, and ${budget.usd - spent.cost_usd:.6f} "
            "is left of budget.usd"
        )
    return None


def _affordable(
    budget: Budget, spent: Usage, model: Model, request: ModelRequest, more: int
) -> int:
    """How many of `more` extra output tokens the remaining money can pay for."""
    if budget.usd is None or model.price is None or not model.price.output:
        return more
    spare = budget.usd - (spent.cost_usd or 0) - _worst_cost(model.price, request)
    return int(max(0, min(more, spare / model.price.of(0, 1) - 1)))  # less one token, for rounding


def _usage_of_timeout(budget: Budget, model: Model, request: ModelRequest) -> Usage:
    """A timed-out call may still be billed, so with `budget.usd` it counts at its highest cost."""
    if budget.usd is None or model.price is None:
        return usage_of(model, ModelReply(""))
    return Usage(1, 0, 0, _worst_cost(model.price, request))


def _worst_cost(price: Price, request: ModelRequest) -> float:
    # No token is shorter than a byte, so the size in bytes is an upper bound for any tokenizer.
    size = len(dumps([request.system, request.prompt, request.schema])) + _CHAT_TOKENS
    return price.of(size, request.max_tokens)


def usage_of(model: Model, reply: ModelReply) -> Usage:
    cost = reply.cost_usd
    if cost is None and model.price is not None:
        cost = model.price.of(reply.input_tokens, reply.output_tokens)
    return Usage(1, reply.input_tokens, reply.output_tokens, cost)


# Models that think before they answer

THINKING_TOKENS = 8192
"""Extra tokens for a reasoning model, whose thinking counts towards the output token limit."""


def with_thinking_tokens(request: ModelRequest, room: int) -> ModelRequest:
    """The request with `room` tokens for thinking, replacing any earlier thinking allowance."""
    more = room - request.thinking_tokens
    return replace(request, max_tokens=request.max_tokens + more, thinking_tokens=room)


def ran_out_thinking(reply: ModelReply) -> bool:
    """Whether the reply hit its token limit because of thinking, hidden or written out."""
    if reply.finish != "length":
        return False
    # No token is shorter than a byte, so more tokens than bytes means hidden thinking.
    size = len(reply.text.encode(errors="replace"))
    hidden = reply.thinking_tokens > 0 or reply.output_tokens > size
    return hidden or not reply.text.strip() or REASONING_TAG.search(reply.text) is not None
