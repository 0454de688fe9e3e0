"""Tier 2: find a batch's causes, narrow them to named targets, and have the patcher fill those."""

from collections.abc import Generator, Sequence
from functools import partial

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import parent, related
from ....schemas.json.values import Json, as_json
from ....schemas.json_schema.unions import UNION_CODES
from ....schemas.patch import Operation, Tier
from ....schemas.target import Target
from ...applier.grants import authority_of
from ...applier.rfc6902 import malformed
from ...guards.pipeline import guarded_patch
from ...loop import Loop, Patcher, loop_of
from ...round import Round
from ...triage import patchable
from ..causes.locate import locating
from ..consult import Caller, Calls
from ..dialogue import Abstained, Dialogue, requests_only
from ..size import MAX_BYTES
from .in_text import mend_text, wrong_names
from .like_faults import Likes, borne_out, copies, for_all, is_evident, like_faults

_TOO_LARGE = f"narrowing gave no target, as it does for what does not fit in {MAX_BYTES:,} bytes"
_OUT_OF_REACH = "the path finder found no cause that a small model may change"


def micro_patch(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    return caller.consult(case, Tier.MICRO_PATCH, _dialogue(contract_type, case, caller.has_second))


def _dialogue(contract_type: ContractType, case: Case, has_second: bool) -> Dialogue:
    issues = _keys_first(patchable(contract_type, case))
    failed = any(attempt.faults for attempt in case.tries(Tier.MICRO_PATCH)[-1:])
    if _has_default_parts(contract_type) and not failed:
        likes = like_faults(contract_type, case, issues)
    else:
        likes = {}
    answer = yield from _ask(contract_type, case, _without_copies(issues, likes), likes, has_second)
    shared: list[Operation] = []
    if likes and isinstance(answer, list):
        round = Round(contract_type, case)
        if (more := copies(round, answer, likes)) is not None:
            shared = answer + more
            if is_evident(round, answer, likes):
                return shared
    elif not (likes and isinstance(answer, Abstained) and _all_shared(answer, likes)):
        return answer
    # No one answer surely holds for all the like faults, so they are asked with their own facts.
    own = yield from _ask(contract_type, case, issues, {}, has_second)
    return [*own, *borne_out(shared, own, likes)] if isinstance(own, list) else own


def _ask(
    contract_type: ContractType, case: Case, issues: Sequence[Issue], likes: Likes, has_second: bool
) -> Dialogue:
    """One patch, for as many of the issues as it may hold."""
    authority = authority_of(contract_type, Tier.MICRO_PATCH, case.issues)
    batch = _batch(issues, authority.max_operations)
    found = yield from requests_only(locating(contract_type, case, batch))
    if isinstance(found, Refused):
        return found

    keys = {issue.key for issue in batch}
    issues = [issue for issue in found.issues if issue.key in keys]
    reachable = [i for i in patchable(contract_type, found) if authority.denial(i.target) is None]
    if beyond := tuple(issue for issue in issues if issue not in reachable):
        return Abstained(beyond, _OUT_OF_REACH)

    round = Round(contract_type, found, issues)
    texts = wrong_names(round) if _has_default_parts(contract_type) else {}
    texts = {path: faults for path, faults in texts.items() if path not in likes}
    ask = partial(_ask_targets, likes={}, has_second=has_second)
    talks = [mend_text(round, path, faults, ask) for path, faults in texts.items()]
    if rest := [issue for issue in issues if issue.target not in texts]:
        talks.insert(0, _ask_targets(Round(contract_type, found, rest), likes, has_second))
    patch: list[Operation] = []
    for talk in talks:
        if not isinstance(answer := (yield from talk), list):
            return answer
        patch += answer
    return patch


def _ask_targets(round: Round, likes: Likes, has_second: bool) -> Dialogue:
    loop = loop_of(round.contract_type)
    authority = authority_of(round.contract_type, Tier.MICRO_PATCH, round.case.issues)
    targets = [
        for_all(round, target, likes[target.path]) if target.path in likes else target
        for target in loop.narrowing(round)
        if authority.denial(target.path) is None
    ]
    paths = [target.path for target in targets]
    if unseen := tuple(i for i in round.issues if not any(related(i.target, p) for p in paths)):
        return Abstained(unseen, _TOO_LARGE)
    patcher = partial(_patched_by, loop.patcher)
    targets = targets[: authority.max_operations]
    return (yield from guarded_patch(patcher, round, targets, has_second=has_second))


def _has_default_parts(contract_type: ContractType) -> bool:
    """A narrowing or a patcher of the user's own is given every fault, as it stands."""
    loop = loop_of(contract_type)
    return loop.narrowing is Loop.narrowing and loop.patcher is Loop.patcher


def _keys_first(issues: Sequence[Issue]) -> list[Issue]:
    """An object that fits none of its forms may do so once its unknown key has the right name."""
    holders = {parent(issue.path) for issue in issues if issue.unknown_key}
    return [i for i in issues if not (i.code in UNION_CODES and i.target in holders)]


def _without_copies(issues: Sequence[Issue], likes: Likes) -> list[Issue]:
    """Leaves out what a shared answer will cure, with the missing keys that it may fill."""
    others = {path for paths in likes.values() for path in paths}
    holders = {parent(i.path) for i in issues if i.unknown_key and i.path in others}
    return [
        issue
        for issue in issues
        if issue.target not in others
        and not (issue.code == "required" and parent(issue.path) in holders)
    ]


def _all_shared(abstained: Abstained, likes: Likes) -> bool:
    """Whether the model could not tell. An answer that a guard held back is not asked for again."""
    shared = all(issue.target in likes and not issue.unknown_key for issue in abstained.issues)
    return shared and abstained.why in (None, _TOO_LARGE)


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
