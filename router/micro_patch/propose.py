"""Tier 2: find a batch's causes, narrow them to named targets, and have the patcher fill those."""

from collections.abc import Generator, Sequence
from functools import partial

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import related
from ...schemas.json.values import Json, as_json
from ...schemas.patch import Tier
from ...schemas.target import Target
from ..applier.grants import authority_of
from ..applier.rfc6902 import malformed
from ..calls.consult import Caller, Calls
from ..calls.dialogue import Abstained, Dialogue, requests_only
from ..calls.size import MAX_BYTES
from ..causes.locate import locating
from ..guards.around import guarded_patch
from ..loop import Patcher, loop_of
from ..round import Round
from ..triage import patchable

_TOO_LARGE = f"narrowing gave no target, as it does for what does not fit in {MAX_BYTES:,} bytes"
_OUT_OF_REACH = "the path finder found no cause that a small model may change"


def micro_patch(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    return caller.consult(case, Tier.MICRO_PATCH, _dialogue(contract_type, case))


def _dialogue(contract_type: ContractType, case: Case) -> Dialogue:
    loop, authority = (
        loop_of(contract_type),
        authority_of(contract_type, Tier.MICRO_PATCH, case.issues),
    )
    batch = _batch(patchable(contract_type, case), authority.max_operations)
    found = yield from requests_only(locating(contract_type, case, batch))
    if isinstance(found, Refused):
        return found

    keys = {issue.key for issue in batch}
    issues = [issue for issue in found.issues if issue.key in keys]
    reachable = [i for i in patchable(contract_type, found) if authority.denial(i.target) is None]
    if beyond := tuple(issue for issue in issues if issue not in reachable):
        return Abstained(beyond, _OUT_OF_REACH)

    round = Round(contract_type, found, issues)
    targets = [t for t in loop.narrowing(round) if authority.denial(t.path) is None]
    if unseen := tuple(i for i in issues if not any(related(i.target, t.path) for t in targets)):
        return Abstained(unseen, _TOO_LARGE)

    patcher = partial(_patched_by, loop.patcher)
    return (yield from guarded_patch(patcher, round, targets[: authority.max_operations]))


def _patched_by(patcher: Patcher, round: Round, targets: Sequence[Target]) -> Dialogue:
    """Any patcher as a dialogue that ends in a well-formed patch, or in why there is none."""
    answer: Json = patcher(round, targets)
    if isinstance(answer, Generator):
        answer = yield from requests_only(answer)
    if answer is None:
        return Abstained(round.issues)
    if isinstance(answer, Abstained | Refused):
        return answer
    patch = as_json(answer)
    return Refused((fault,)) if (fault := malformed(patch)) else patch


def _batch(issues: Sequence[Issue], most: int | None) -> list[Issue]:
    """The issues of as many causes as one patch may change, with all the symptoms of each."""
    causes: list[str] = []
    batch = []
    for issue in issues:
        if not any(related(issue.target, cause) for cause in causes):
            if len(causes) == most:
                continue
            causes.append(issue.target)
        batch.append(issue)
    return batch
