"""The default patcher: ask the small model for each target's value, and write the patch.

The model answers by target name and never writes a path, so it cannot touch anything else.
"""

from collections.abc import Sequence
from dataclasses import replace

from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import child, get, parent
from ....schemas.json.values import Json, same, show
from ....schemas.model import Target
from ....schemas.patch import Operation, Tier
from ...applier.rfc6902 import set_value
from ..dialogue import ANY_OBJECT, Abstained, Dialogue, Round, Talk, abstained, feedback, read_reply
from .keys import moved
from .prompt import DROP, Prompt, constraints, key_options, options, reply_key

_TOO_LARGE = "what a small model would need to see does not fit in 2 KB"


def ask_for_values(round: Round, targets: Sequence[Target]) -> Dialogue:
    """Ask about unknown keys first, since renaming one may fill a key that is missing."""
    patch: list[Operation] = []
    for unknown in (True, False):
        filled = {operation["path"] for operation in patch}
        asked = [t for t in targets if t.unknown == unknown and t.path not in filled]
        answers = yield from _answers(round, asked)
        if isinstance(answers, Abstained | Refused):
            return answers
        if unsure := [target for target in asked if answers[target.name] is None]:
            return abstained(unsure)
        if misfits := [t for t in asked if not _fits(round, t, answers[t.name])]:
            return Refused(tuple(map(_misfit, misfits)))
        for target in asked:
            operations = _operations(round.case.contract, target, answers[target.name])
            patch += [operation for operation in operations if operation not in patch]
        if len({operation["path"] for operation in patch}) < len(patch):
            return abstained(asked, "the model gave two unknown keys the same meaning")
    return patch


def _answers(round: Round, targets: list[Target]) -> Talk[dict[str, Json] | Abstained | Refused]:
    """Get the answers by target name, in one request if it fits and otherwise one per target."""
    if not targets:
        return {}
    case = round.case
    told = feedback(case, Tier.MICRO_PATCH)
    prompt = Prompt(case.contract, targets, case.shaped, told, round.type)
    requests = [(targets, prompt.request())]
    if requests[0][1] is None:
        requests = [([each], replace(prompt, targets=[each]).request()) for each in targets]
    answers: dict[str, Json] = {}
    for group, request in requests:
        if request is None or any(other is None for _, other in requests):
            return abstained(targets, _TOO_LARGE)
        given = read_reply((yield request), ANY_OBJECT)
        if isinstance(given, Refused):
            return given
        names = [target.name for target in group]
        given = _by_name(case.contract, group, given) if isinstance(given, dict) else {}
        if not set(names) <= given.keys() <= {target.name for target in targets}:
            keys = ", ".join(map(reply_key, group))
            message = f"expected a JSON object with exactly the keys {keys}"
            return Refused((Issue("bad_reply", "", message),))
        answers |= {name: given[name] for name in names}
    return answers


def _by_name(contract: Json, targets: Sequence[Target], given: dict[str, Json]) -> dict[str, Json]:
    """Key a reply by target name.

    For an unknown key we ask for `{"field_for_qty": "quantity"}`. Models also reply with
    `{"qty": "quantity"}`, or with `{"quantity": 3}`, the value under the new key. All three forms
    are accepted.
    """
    names = {reply_key(target): target.name for target in targets}
    if len(renamed := {names.get(key, key): value for key, value in given.items()}) == len(given):
        given = renamed
    for target in (target for target in targets if target.name not in given):
        value = get(contract, target.path)
        for key in [k for k in target.absent if k in given and same(given[k], value)][:1]:
            given = {k: v for k, v in given.items() if k != key} | {target.name: key}
    return given


def _fits(round: Round, target: Target, answer: Json) -> bool:
    """Whether the answer is one of the target's options, or is valid under its schema."""
    if target.removable and answer == DROP:
        return True
    if target.unknown or target.surplus:
        return isinstance(answer, str) and answer in (target.surplus or key_options(target))
    if target.gains:
        present = get(round.case.contract, target.path)
        if not isinstance(answer, dict):
            return False
        if any(key in present and not same(present[key], new) for key, new in answer.items()):
            return False  # the answer may repeat an existing member, but not change it
        answer = present | answer
    return round.contract_type.schema_index.accepts(target.path, answer, round.case.contract)


def _operations(contract: Json, target: Target, answer: Json) -> list[Operation]:
    path = target.path
    if target.removable and answer == DROP:
        return [{"op": "remove", "path": path}]
    if target.gains:
        return [set_value(contract, path, get(contract, path) | answer)]
    if target.surplus:
        return [{"op": "remove", "path": child(path, answer)}]
    if target.unknown:
        return moved(contract, path, target.elsewhere.get(answer) or child(parent(path), answer))
    return [set_value(contract, path, answer)]


def _misfit(target: Target) -> Issue:
    if target.unknown:
        return Issue("bad_value", target.path, f"expected {options(key_options(target))}")
    wanted = show(constraints(target.schema), 200)
    return Issue("bad_value", target.path, f"the value does not fit {wanted}")
