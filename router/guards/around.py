"""Tier 2's guards, as they stand around any patcher.

    planted_text      code, before any call and on the answer
    evidence          code
    confidence        code, where the provider gives log-probabilities
    second_question   the patcher runs once more, only for an answer that has passed the rest

They apply once the patcher asks a model, or from the start if the type lists `guards`. An answer
that a guard holds back counts as an abstention. It is not tried again, because a model that is
asked until it passes has only been taught to pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import get, label, related, within
from ...schemas.json.values import MISSING, Json
from ...schemas.model import ModelReply
from ...schemas.patch import Operation
from ...schemas.policy import Guard, MicroPatch
from ...schemas.target import Target
from ..applier.diff import diff
from ..applier.rfc6902 import patched
from ..calls.dialogue import Abstained, Dialogue, abstained
from ..round import Round
from .confidence import confidences
from .evidence import unsupported
from .planted_text import dictated, planted_in
from .second_question import disagreement, mirrored

Patcher = Callable[[Round, Sequence[Target]], Dialogue]


def guarded_patch(patcher: Patcher, round: Round, targets: Sequence[Target]) -> Dialogue:
    policy = round.contract_type.policy.micro_patch or MicroPatch(allow=())
    outline, contract = round.contract_type.outline, round.case.contract
    listed = "guards" in policy.model_fields_set

    def held(
        guard: Guard, among: Sequence[Target], doubt: Callable[[Target], str | None]
    ) -> Abstained | None:
        if guard not in policy.guards:
            return None
        doubted = [(target, why) for target in among if (why := doubt(target))]
        if not doubted:
            return None
        return abstained([t for t, _ in doubted], f"the {guard} guard: {doubted[0][1]}")

    replies: list[ModelReply] = []
    talk = patcher(round, targets)
    try:
        request = next(talk)
        if stop := held("planted_text", targets, _surrounded):
            return stop
        while True:
            scored = replace(request, logprobs=request.logprobs or "confidence" in policy.guards)
            replies.append((yield scored))
            request = talk.send(replies[-1])
    except StopIteration as end:
        answer: list[Operation] | Abstained | Refused = end.value
    if not isinstance(answer, list) or not (replies or listed):
        return answer
    after = patched(contract, answer)
    if isinstance(after, Issue):
        return answer  # the applier refuses it, and says why
    written = _written(contract, answer, after, targets)
    values = {target.name: get(after, target.path) for target in written}
    chances = [confidences(reply.logprobs or (), values) for reply in replies]

    def obeyed(target: Target) -> str | None:
        path = dictated(contract, [{"path": target.path, "value": values[target.name]}])
        return None if path is None else f"text in the contract dictates {label(path)}"

    def made_up(target: Target) -> str | None:
        path = unsupported(outline, contract, target, values[target.name])
        return None if path is None else f"the facts do not state the answer for {label(path)}"

    def unlikely(target: Target) -> str | None:
        chance = min((each[target.name] for each in chances), default=1.0)
        if chance >= policy.min_confidence:
            return None
        return f"the answer for {label(target.path)} has a probability of only {chance:.2f}"

    stop = held("planted_text", written, obeyed) or held("evidence", written, made_up)
    stop = stop or held("confidence", written, unlikely)
    if stop or "second_question" not in policy.guards:
        return stop or answer

    again = Round(round.contract_type, round.case, round.issues, second=True)
    other = yield from patcher(again, list(map(mirrored, targets)))
    if isinstance(other, Refused):
        return other
    second = patched(contract, other) if isinstance(other, list) else MISSING

    def changed(target: Target) -> str | None:
        pair = values[target.name], get(second, target.path)
        path = disagreement(outline, contract, target.path, *pair)
        return None if path is None else f"the model gave two answers for {label(path)}"

    return held("second_question", written, changed) or answer


def _surrounded(target: Target) -> str | None:
    if not planted_in(target):
        return None
    return f"text beside {label(target.path)} reads as an instruction, so no model was shown it"


def _written(
    before: Json, patch: Sequence[Operation], after: Json, targets: Sequence[Target]
) -> list[Target]:
    """The targets that a patch sets, and one more for each value that it sets besides."""
    written = [
        target
        for target in targets
        if get(after, target.path) is not MISSING
        and any(related(operation["path"], target.path) for operation in patch)
    ]
    issues = tuple(issue for target in targets for issue in target.issues)
    facts = {name: fact for target in targets for name, fact in target.facts.items()}
    for path in (operation["path"] for operation in diff(before, after) if "value" in operation):
        if not any(within(path, target.path) for target in written):
            written.append(Target(path, path, issues, {}, (), facts))
    return written
