"""Tier 2's guards, as they stand around any patcher.

    planted_text      code, before any call and on the answer
    evidence          code
    confidence        code, where the provider gives log-probabilities
    second_question   the patcher runs once more, only for an answer that has passed the rest

They apply once the patcher asks a model, or from the start if the type lists `guards`. An answer
that a guard holds back counts as an abstention. It is not tried again, because a model that is
asked until it passes has only been taught to pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import child, label, parent, related, within
from ...schemas.json.values import MISSING
from ...schemas.model import ModelReply
from ...schemas.patch import Operation, Tier
from ...schemas.policy import MicroPatch
from ...schemas.target import Target
from ..applier.diff import diff
from ..applier.grants import authority_of
from ..applier.rfc6902 import patched
from ..calls.dialogue import Abstained, Dialogue, abstained
from ..round import Round
from .change import Change
from .doubts import Doubt, doubt, made_up, obeyed, unconfirmed, unlikely
from .planted_text import planted_in
from .second_question import mirrored
from .wrong_results import lost_content

Patcher = Callable[[Round, Sequence[Target]], Dialogue]


def guarded_patch(patcher: Patcher, round: Round, targets: Sequence[Target]) -> Dialogue:
    contract_type, case, contract = round.contract_type, round.case, round.case.contract
    policy = contract_type.policy.micro_patch or MicroPatch(allow=())
    guards = policy.guards

    replies: list[ModelReply] = []
    talk = patcher(round, targets)
    try:
        request = next(talk)
        if "planted_text" in guards and (stop := _held(targets, _surrounded(targets))):
            return stop
        while True:
            scored = replace(request, logprobs=request.logprobs or "confidence" in guards)
            replies.append((yield scored))
            request = talk.send(replies[-1])
    except StopIteration as end:
        answer: list[Operation] | Abstained | Refused = end.value
    if not isinstance(answer, list) or not (replies or "guards" in policy.model_fields_set):
        return answer
    after = patched(contract, answer)
    if isinstance(after, Issue):
        return answer  # the applier refuses it, and says why

    shown = [target.facts for target in targets]
    change = Change(contract_type, case, contract, list(diff(contract, after)), shown)
    if "planted_text" in guards and (stop := _held(targets, obeyed(change))):
        return stop
    authority = authority_of(contract_type, Tier.MICRO_PATCH, case.issues)
    if end_here := _held(targets, made_up(change, guards)) or lost_content(change, authority):
        return end_here
    named = _named(change, targets)
    doubts = unlikely(replies, named, after, policy.min_confidence)
    if "confidence" in guards and (stop := _held(targets, doubts)):
        return stop
    if "second_question" not in guards:
        return answer

    again = Round(contract_type, case, round.issues, second=True)
    other = yield from patcher(again, list(map(mirrored, targets)))
    if isinstance(other, Refused):
        return other
    second = patched(contract, other) if isinstance(other, list) else contract
    paths = [*named.values(), *(each.path for each in change.every)]
    paths += [child(parent(target.path), key) for target in targets for key in target.absent]
    doubts = unconfirmed(change, paths, after, contract if isinstance(second, Issue) else second)
    return _held(targets, doubts) or answer


def _held(targets: Sequence[Target], doubts: Iterable[Doubt]) -> Abstained | None:
    if not (found := list(doubts)):
        return None
    doubted = [t for t in targets if any(related(t.path, each.path) for each in found)]
    return abstained(doubted or targets, found[0].why)


def _surrounded(targets: Sequence[Target]) -> Iterator[Doubt]:
    for target in filter(planted_in, targets):
        why = f"text beside {label(target.path)} reads as an instruction, so no model was shown it"
        yield doubt("planted_text", target.path, why)


def _named(change: Change, targets: Sequence[Target]) -> dict[str, str]:
    """The path of each target that was set, by its name, and of each value that was set besides."""
    paths = [each.path for each in change.every if each.new is not MISSING]
    named = {t.name: t.path for t in targets if any(related(path, t.path) for path in paths)}
    return named | {p: p for p in paths if not any(within(p, own) for own in named.values())}
