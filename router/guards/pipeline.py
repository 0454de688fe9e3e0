"""The guards around a model's repair, in the order in which they run at tiers 2 and 3.

`_guarded` passes the requests and replies of a model's dialogue through, and `_check` then judges
the answer. A check can stop an answer in two ways:

- It *holds it back*, which counts as the model having abstained. The tier does not try again,
  because a model that is asked until it passes will eventually pass by chance.
- It *refuses* it, and the model is told why and may try again. We do that only for lost content,
  where a second answer can simply keep everything.

To add a guard, write a function that takes a `ModelChange` and yields a `Doubt` for each value
that it distrusts, and add a line for it to `_check`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import related
from ...schemas.model import ModelReply, Target
from ...schemas.patch import Tier
from ..applier.apply import refusal
from ..applier.rfc6902 import patched
from ..model_repair.dialogue import Abstained, Answer, Dialogue, Round, abstained
from . import always_on, confidence, evidence, planted_text, second_question
from .change import Doubt, GuardContext, ModelChange

Patcher = Callable[[Round, Sequence[Target]], Dialogue]


def guarded_patch(
    patcher: Patcher, round: Round, targets: Sequence[Target], *, has_second: bool = False
) -> Dialogue:
    """Run tier 2's patcher inside the guards. `has_second` says that there is a second model."""
    ctx = GuardContext(round.contract_type, round.case, Tier.MICRO_PATCH, targets, has_second)
    return _guarded(ctx, patcher(round, targets))


def guarded_reconsideration(
    contract_type: ContractType, case: Case, talk: Dialogue, *, has_second: bool = False
) -> Dialogue:
    """Run tier 3's dialogue inside the guards. The dialogue must make its patch with `diff`."""
    return _guarded(GuardContext(contract_type, case, Tier.RECONSIDERATION, (), has_second), talk)


def _guarded(ctx: GuardContext, talk: Dialogue) -> Dialogue:
    replies: list[ModelReply] = []
    try:
        request = next(talk)
        if stop := _hold_back(ctx, planted_text.in_prompt(ctx)):
            return stop
        while True:
            wants_logprobs = request.logprobs or "confidence" in ctx.guards
            replies.append((yield replace(request, logprobs=wants_logprobs)))
            request = talk.send(replies[-1])
    except StopIteration as end:
        answer: Answer = end.value
    # A user's own patcher may answer without a model. We check such an answer only if the type
    # lists its guards explicitly.
    if not isinstance(answer, list) or not (replies or "guards" in ctx.policy.model_fields_set):
        return answer
    after = patched(ctx.case.contract, answer)
    if isinstance(after, Issue):
        return answer  # the applier will refuse this patch and say why
    return (yield from _check(ctx, ModelChange(ctx, answer, after, replies)))


def _check(ctx: GuardContext, change: ModelChange) -> Dialogue:
    """Return the first objection to the answer, or its patch if there is none.

    The second question comes last because it is the only check that costs a call.
    """
    return (
        _hold_back(ctx, planted_text.dictated(change))
        or refusal(always_on.elided(change))
        or _hold_back(ctx, chain(evidence.unsupported(change), always_on.stand_ins(change)))
        or refusal(always_on.cut_short(change))
        or _hold_back(ctx, confidence.unlikely(change))
        or _hold_back(ctx, (yield from second_question.disagreements(change)))
        or change.patch
    )


def _hold_back(ctx: GuardContext, doubts: Iterable[Doubt]) -> Abstained | None:
    """Turn doubts into an abstention on the doubted targets or, at tier 3, on every issue."""
    if not ctx.targets:
        return next((Abstained(ctx.case.issues, each.why) for each in doubts), None)
    if not (found := list(doubts)):
        return None
    doubted = [t for t in ctx.targets if any(related(t.path, each.path) for each in found)]
    return abstained(doubted or ctx.targets, found[0].why)
