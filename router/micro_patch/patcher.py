"""The default patcher: a small model gives values for named targets, and code writes the patch."""

from collections.abc import Sequence
from dataclasses import replace

from ...schemas.issue import Issue, Refused
from ...schemas.json.values import Json, show
from ...schemas.model import ModelReply
from ...schemas.patch import Tier
from ...schemas.target import Target
from ..applier.rfc6902 import set_value
from ..calls.dialogue import ANY_OBJECT, Dialogue, abstained, feedback, read_reply
from ..round import Round
from .form import constraints
from .prompt import Question

_TOO_LARGE = "what a small model would need to see does not fit in 2 KB"


def ask_for_values(round: Round, targets: Sequence[Target]) -> Dialogue:
    case, outline = round.case, round.contract_type.outline
    question = Question(case.contract, targets, case.shaped, feedback(case, Tier.MICRO_PATCH))
    first, second = question.request(), replace(question, told=()).request(second=True)
    if first is None or second is None:
        return abstained(targets, _TOO_LARGE)

    values = _values((yield second if round.second else first), targets)
    if isinstance(values, Refused):
        return values
    if not round.second:  # a second answer is only compared with the first
        if unsure := [target for target in targets if values[target.name] is None]:
            return abstained(unsure)
        if misfits := [
            t for t in targets if not outline.accepts(t.path, values[t.name], case.contract)
        ]:
            return Refused(tuple(map(_misfit, misfits)))
    return [set_value(case.contract, t.path, values[t.name]) for t in targets]


def _values(reply: ModelReply, targets: Sequence[Target]) -> dict[str, Json] | Refused:
    values = read_reply(reply, ANY_OBJECT)
    names = [target.name for target in targets]
    if isinstance(values, Refused) or (isinstance(values, dict) and values.keys() == set(names)):
        return values
    message = f"expected a JSON object with exactly the keys {', '.join(names)}"
    return Refused((Issue("bad_reply", "", message),))


def _misfit(target: Target) -> Issue:
    wanted = show(constraints(target.schema), 200)
    return Issue("bad_value", target.path, f"the value does not fit {wanted}")
