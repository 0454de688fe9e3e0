"""The default patcher: a small model gives values for named targets, and code writes the patch.

    planted_text      code, before any call and on the answer
    first question    one call for all the targets
    evidence          code
    confidence        code, where the provider gives log-probabilities
    second_question   one more call, made only for an answer that has passed the rest

An answer that a guard holds back counts as an abstention. It is not tried again, because a model
that is asked until it passes has only been taught to pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import label
from ...schemas.json.values import Json, show
from ...schemas.model import ModelReply
from ...schemas.patch import Tier
from ...schemas.policy import Guard, MicroPatch
from ...schemas.shape.outline import Outline
from ..applier.apply import Refused
from ..applier.rfc6902 import set_value
from ..calls.dialogue import Abstained, Dialogue, feedback, read_reply
from ..guards.confidence import confidences
from ..guards.evidence import unsupported
from ..guards.planted_text import dictated, planted_in
from ..guards.second_question import disagreement
from .form import constraints
from .prompt import Question
from .target import Target

__all__ = ["ask_for_values"]

_ANY_OBJECT = Outline({"type": "object"})
_TOO_LARGE = "what a small model would need to see does not fit in 2 KB"


def ask_for_values(
    kind: ContractType, case: Case, contract: Json, targets: Sequence[Target]
) -> Dialogue:
    policy = kind.policy.micro_patch or MicroPatch(allow=())

    def held(guard: Guard, doubt: Callable[[Target], str | None]) -> Abstained | None:
        if guard not in policy.guards:
            return None
        doubted = [(target, why) for target in targets if (why := doubt(target))]
        if not doubted:
            return None
        return _abstained([t for t, _ in doubted], f"the {guard} guard: {doubted[0][1]}")

    if stop := held("planted_text", _surrounded):
        return stop
    question = Question(contract, targets, case.shaped, feedback(case, Tier.MICRO_PATCH))
    first = question.request(logprobs="confidence" in policy.guards)
    second = replace(question, told=()).request(second=True)
    if first is None or second is None:
        return _abstained(targets, _TOO_LARGE)

    reply = yield first
    values = _values(reply, targets)
    if isinstance(values, Refused):
        return values
    if unsure := [target for target in targets if values[target.name] is None]:
        return _abstained(unsure)
    if faults := _misfits(kind, contract, targets, values):
        return Refused(faults)
    patch = {t.name: set_value(contract, t.path, values[t.name]) for t in targets}
    likelihood = confidences(reply.logprobs or (), list(values))

    def obeyed(target: Target) -> str | None:
        path = dictated(contract, [patch[target.name]])
        return None if path is None else f"text in the contract dictates {label(path)}"

    def made_up(target: Target) -> str | None:
        path = unsupported(kind.outline, contract, target, values[target.name])
        return None if path is None else f"the facts do not state the answer for {label(path)}"

    def unlikely(target: Target) -> str | None:
        if (chance := likelihood[target.name]) >= policy.min_confidence:
            return None
        return f"the answer for {label(target.path)} has a probability of only {chance:.2f}"

    stop = held("planted_text", obeyed) or held("evidence", made_up) or held("confidence", unlikely)
    if stop is None and "second_question" in policy.guards:
        again = _values((yield second), targets)
        if isinstance(again, Refused):
            return again

        def changed(target: Target) -> str | None:
            pair = values[target.name], again[target.name]
            path = disagreement(kind.outline, contract, target.path, *pair)
            return None if path is None else f"the model gave two answers for {label(path)}"

        stop = held("second_question", changed)
    return stop or list(patch.values())


def _surrounded(target: Target) -> str | None:
    if not planted_in(target):
        return None
    return f"text beside {label(target.path)} reads as an instruction, so no model was shown it"


def _values(reply: ModelReply, targets: Sequence[Target]) -> dict[str, Json] | Refused:
    values = read_reply(reply, _ANY_OBJECT)
    names = [target.name for target in targets]
    if isinstance(values, Refused) or (isinstance(values, dict) and values.keys() == set(names)):
        return values
    message = f"expected a JSON object with exactly the keys {', '.join(names)}"
    return Refused((Issue("bad_reply", "", message),))


def _misfits(
    kind: ContractType, contract: Json, targets: Sequence[Target], values: dict[str, Json]
) -> tuple[Issue, ...]:
    return tuple(
        Issue("bad_value", t.path, f"the value does not fit {show(constraints(t.schema), 200)}")
        for t in targets
        if not kind.outline.accepts(t.path, values[t.name], contract)
    )


def _abstained(targets: Sequence[Target], why: str | None = None) -> Abstained:
    issues = (
        replace(issue, candidates=issue.candidates or target.choices)
        for target in targets
        for issue in target.issues
    )
    return Abstained(tuple(issues), why)
