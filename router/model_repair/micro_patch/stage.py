"""Tier 2: find a batch's causes, narrow them to named targets, and have the patcher fill those."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import get, label, parent, related
from ....schemas.json.values import Json, as_json, dumps, show
from ....schemas.json_schema.schema_shape import JsonSchemaShape
from ....schemas.json_schema.unions import UNION_CODES
from ....schemas.model import Target
from ....schemas.patch import Operation, Tier
from ....schemas.policy import RepairPolicy, TypeSpec
from ....schemas.private.mask import ANY_MASK
from ....schemas.text.parts import Part, find_part, part_named_by, spliced
from ...applier.authority import authority_of
from ...applier.rfc6902 import malformed
from ...guards.pipeline import guarded_patch
from ...loop import Loop, Patcher, locating, loop_of
from ...triage import patchable
from ..calls import Caller, Calls
from ..dialogue import MAX_TARGET_BYTES, Abstained, Dialogue, Round, cut, requests_only
from .repeated_faults import (
    Repeats,
    confirmed_rest,
    copy_operations,
    is_evident,
    repeated_faults,
    shared_target,
)

_TOO_LARGE = (
    f"narrowing gave no target, as it does for what does not fit in {MAX_TARGET_BYTES:,} bytes"
)
_OUT_OF_REACH = "the path finder found no cause that a small model may change"


def micro_patch(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    return caller.consult(case, Tier.MICRO_PATCH, _dialogue(contract_type, case, caller.has_second))


def _dialogue(contract_type: ContractType, case: Case, has_second: bool) -> Dialogue:
    issues = _keys_first(patchable(contract_type, case))
    failed = any(attempt.faults for attempt in case.tries(Tier.MICRO_PATCH)[-1:])
    if _has_default_parts(contract_type) and not failed:
        repeats = repeated_faults(contract_type, case, issues)
    else:
        repeats = {}
    answer = yield from _ask(
        contract_type, case, _without_repeats(issues, repeats), repeats, has_second
    )
    shared: list[Operation] = []
    if repeats and isinstance(answer, list):
        round = Round(contract_type, case)
        if (more := copy_operations(round, answer, repeats)) is not None:
            shared = answer + more
            if is_evident(round, answer, repeats):
                return shared
    elif not (repeats and isinstance(answer, Abstained) and _all_shared(answer, repeats)):
        return answer
    # No one answer surely holds for all the like faults, so they are asked with their own facts.
    own = yield from _ask(contract_type, case, issues, {}, has_second)
    return [*own, *confirmed_rest(shared, own, repeats)] if isinstance(own, list) else own


def _ask(
    contract_type: ContractType,
    case: Case,
    issues: Sequence[Issue],
    repeats: Repeats,
    has_second: bool,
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
    texts = {path: faults for path, faults in texts.items() if path not in repeats}
    ask = partial(_ask_targets, repeats={}, has_second=has_second)
    talks = [repair_text(round, path, faults, ask) for path, faults in texts.items()]
    if rest := [issue for issue in issues if issue.target not in texts]:
        talks.insert(0, _ask_targets(Round(contract_type, found, rest), repeats, has_second))
    patch: list[Operation] = []
    for talk in talks:
        if not isinstance(answer := (yield from talk), list):
            return answer
        patch += answer
    return patch


def _ask_targets(round: Round, repeats: Repeats, has_second: bool) -> Dialogue:
    loop = loop_of(round.contract_type)
    authority = authority_of(round.contract_type, Tier.MICRO_PATCH, round.case.issues)
    targets = [
        shared_target(round, target, repeats[target.path]) if target.path in repeats else target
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


def _without_repeats(issues: Sequence[Issue], repeats: Repeats) -> list[Issue]:
    """Leaves out what a shared answer will cure, with the missing keys that it may fill."""
    others = {path for paths in repeats.values() for path in paths}
    holders = {parent(i.path) for i in issues if i.unknown_key and i.path in others}
    return [
        issue
        for issue in issues
        if issue.target not in others
        and not (issue.code == "required" and parent(issue.path) in holders)
    ]


def _all_shared(abstained: Abstained, repeats: Repeats) -> bool:
    """Whether the model could not tell. An answer that a guard held back is not asked for again."""
    shared = all(issue.target in repeats and not issue.unknown_key for issue in abstained.issues)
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


# Wrong names inside a text

_AROUND = 80  # characters that are shown on each side of the name
_FOR_MESSAGE = 300
_PATH = "/name"

WrongNames = Sequence[tuple[Issue, Part]]


def wrong_names(round: Round) -> dict[str, WrongNames]:
    """By path, each text whose every issue is about one name in it."""
    issues: dict[str, list[Issue]] = {}
    for issue in round.issues if round.case.shaped else ():
        issues.setdefault(issue.target, []).append(issue)
    found: dict[str, WrongNames] = {}
    for path, own in issues.items():
        if isinstance(text := get(round.case.contract, path), str):
            faults = [(issue, part) for issue in own if (part := _part(issue, text))]
            if len(faults) == len(own):
                found[path] = list({part.spans[0]: (i, part) for i, part in faults}.values())
    return found


def _part(issue: Issue, text: str) -> Part | None:
    part = None
    if issue.part:
        part = find_part(text, issue.part)
    elif not issue.candidates:
        part = part_named_by(issue.message, text)
    masks = [mask.span() for mask in ANY_MASK.finditer(text)]
    spans = part.spans if part else ()
    return None if any(a < end and start < b for a, b in masks for start, end in spans) else part


def repair_text(
    round: Round, path: str, faults: WrongNames, ask: Callable[[Round], Dialogue]
) -> Dialogue:
    """Asks for each wrong name in one text, and gives the operation that puts them all in."""
    text, changes = get(round.case.contract, path), []
    for issue, part in faults:
        answer = yield from ask(_round_for_name(round, issue, part, text))
        if isinstance(answer, Abstained):
            question = issue.question or f"What should {label(path)} be? {issue.message}"
            why = answer.why and answer.why.replace(_PATH, f"{show(part.name)} in {label(path)}")
            return Abstained((replace(issue, question=question),), why)
        if isinstance(answer, Refused):
            return Refused(tuple(replace(f, path=f.path and path) for f in answer.faults))
        name: Json = answer[0].get("value")
        if not (name in issue.replacements or _is_only_a_name(part.name, name)):
            message = f"expected only the name that is to replace {show(part.name)}"
            return Refused((Issue("bad_value", path, message),))
        changes.append((part, name))
    operation: Operation = {"op": "replace", "path": path, "value": spliced(text, changes)}
    return [operation]


def _is_only_a_name(old: str, new: Json) -> bool:
    """A name brings no new punctuation, such as the braces that already stand around it."""
    return isinstance(new, str) and set(re.sub(r"[\w.-]", "", new)) <= set(old)


def _round_for_name(round: Round, issue: Issue, part: Part, text: str) -> Round:
    """A round whose contract is `{"name": the wrong name}`, under the same guards."""
    start, end = part.spans[0]
    around = text[max(start - _AROUND, 0) : end + _AROUND]
    evidence = {**issue.evidence, "text": around, "fault": cut(issue.message, _FOR_MESSAGE)}
    question = issue.question or f"Which name should the text have in place of {show(part.name)}?"
    own = Issue(issue.code, _PATH, issue.message, evidence=evidence, question=question)

    options = list(dict.fromkeys(issue.replacements))
    name = {"enum": options} if options else {"type": "string", "minLength": 1}
    shape = JsonSchemaShape({"type": "object", "properties": {"name": name}, "required": ["name"]})
    spec, tier = round.contract_type.spec, round.contract_type.policy.micro_patch
    assert tier is not None
    tier = tier.model_copy(update={"allow": (_PATH,), "locked": (), "remove": (_PATH,)})
    policy = RepairPolicy(micro_patch=tier)
    spec = TypeSpec(name=spec.name, schema="", locale=spec.locale, repair=policy)
    case = round.case.but(repaired=dumps({"name": part.name}), issues=(own,), parsed=[])
    return Round(ContractType(spec, shape), case.but(unmasked=None))
