"""One attempt of tier 2, from a case's issues to a patch.

1. Keep one of each repeated fault, and take as many issues as one patch may change.
2. The path finder says which value causes each issue.
3. Narrowing turns each cause into a `Target`, with the few facts that the model needs.
4. The patcher asks the model for each target's value, and the guards check the answers.
5. The answer to a repeated fault is copied to its other places.
"""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import get, label, parent, related
from ....schemas.json.values import Json, as_json, dumps, show
from ....schemas.json_schema.messages import UNION_CODES
from ....schemas.json_schema.shapes import JsonSchemaShape
from ....schemas.model import Target
from ....schemas.patch import Operation, Tier
from ....schemas.policy import RepairPolicy, TypeSpec
from ....schemas.private.mask import ANY_MASK
from ....schemas.text.parts import TextPart, find_part, part_named_by, spliced
from ...applier.authority import authority_of
from ...applier.rfc6902 import malformed
from ...guards.pipeline import guarded_patch
from ...loop import Loop, Patcher, loop_of, run_path_finder
from ...triage import for_micro_patch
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

_NO_TARGET = (
    f"narrowing gave no target, as it does for what does not fit in {MAX_TARGET_BYTES:,} bytes"
)
_OUT_OF_REACH = "the path finder found no cause that a small model may change"


def micro_patch(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    return caller.attempt_repair(case, _dialogue(contract_type, case, caller.has_second))


def _dialogue(contract_type: ContractType, case: Case, has_second: bool) -> Dialogue:
    """Ask about the issues. A repeated fault is asked about once, unless the last try failed."""
    issues = _keys_first(for_micro_patch(contract_type, case))
    failed = any(attempt.faults for attempt in case.tries(Tier.MICRO_PATCH)[-1:])
    may_share = _has_default_parts(contract_type) and not failed
    repeats = repeated_faults(contract_type, case, issues) if may_share else {}
    if not repeats:
        return (yield from _ask(contract_type, case, issues, {}, has_second))

    distinct = _without_repeats(issues, repeats)
    answer = yield from _ask(contract_type, case, distinct, repeats, has_second)
    shared: list[Operation] = []
    if isinstance(answer, list):
        round = Round(contract_type, case)
        if (more := copy_operations(round, answer, repeats)) is not None:
            shared = answer + more
            if is_evident(round, answer, repeats):
                return shared
    elif not (isinstance(answer, Abstained) and _all_shared(answer, repeats)):
        return answer
    # The shared answer may not hold at every path, so ask again with each path's own facts.
    own = yield from _ask(contract_type, case, issues, {}, has_second)
    return [*own, *confirmed_rest(shared, own, repeats)] if isinstance(own, list) else own


def _ask(
    contract_type: ContractType,
    case: Case,
    issues: Sequence[Issue],
    repeats: Repeats,
    has_second: bool,
) -> Dialogue:
    """Get one patch, for as many of the issues as `max_operations` allows."""
    authority = authority_of(contract_type, Tier.MICRO_PATCH, case.issues)
    batch = _batch(issues, authority.max_operations)
    found = yield from requests_only(run_path_finder(contract_type, case, batch))
    if isinstance(found, Refused):
        return found

    keys = {issue.key for issue in batch}
    issues = [issue for issue in found.issues if issue.key in keys]
    reachable = [
        i for i in for_micro_patch(contract_type, found) if authority.denial(i.target) is None
    ]
    if beyond := tuple(issue for issue in issues if issue not in reachable):
        return Abstained(beyond, _OUT_OF_REACH)

    round = Round(contract_type, found, issues)
    texts = _wrong_names(round) if _has_default_parts(contract_type) else {}
    texts = {path: faults for path, faults in texts.items() if path not in repeats}
    ask = partial(_ask_targets, repeats={}, has_second=has_second)
    talks = [_repair_text(round, path, faults, ask) for path, faults in texts.items()]
    if rest := [issue for issue in issues if issue.target not in texts]:
        talks.insert(0, _ask_targets(Round(contract_type, found, rest), repeats, has_second))
    patch: list[Operation] = []
    for talk in talks:
        if not isinstance(answer := (yield from talk), list):
            return answer
        patch += answer
    return patch


def _ask_targets(round: Round, repeats: Repeats, has_second: bool) -> Dialogue:
    """Narrow the round's issues to targets, and have the patcher fill those under the guards."""
    loop = loop_of(round.contract_type)
    authority = authority_of(round.contract_type, Tier.MICRO_PATCH, round.case.issues)
    targets = [
        shared_target(round, target, repeats[target.path]) if target.path in repeats else target
        for target in loop.narrowing(round)
        if authority.denial(target.path) is None
    ]
    paths = [target.path for target in targets]
    if unseen := tuple(i for i in round.issues if not any(related(i.target, p) for p in paths)):
        return Abstained(unseen, _NO_TARGET)
    patcher = partial(_patched_by, loop.patcher)
    targets = targets[: authority.max_operations]
    return (yield from guarded_patch(patcher, round, targets, has_second=has_second))


def _has_default_parts(contract_type: ContractType) -> bool:
    """Whether narrowing and patcher are the defaults. Custom ones must be given every issue."""
    loop = loop_of(contract_type)
    return loop.narrowing is Loop.narrowing and loop.patcher is Loop.patcher


def _keys_first(issues: Sequence[Issue]) -> list[Issue]:
    """Leave out an object's union error while that object has an unknown key.

    Renaming the key may be all that it takes for the object to fit a branch of the union.
    """
    holders = {parent(issue.path) for issue in issues if issue.unknown_key}
    return [i for i in issues if not (i.code in UNION_CODES and i.target in holders)]


def _without_repeats(issues: Sequence[Issue], repeats: Repeats) -> list[Issue]:
    """Drop the issues that a shared answer will cure.

    That includes missing keys beside a repeated unknown key, since a rename may supply them.
    """
    others = {path for paths in repeats.values() for path in paths}
    holders = {parent(i.path) for i in issues if i.unknown_key and i.path in others}
    return [
        issue
        for issue in issues
        if issue.target not in others
        and not (issue.code == "required" and parent(issue.path) in holders)
    ]


def _all_shared(abstained: Abstained, repeats: Repeats) -> bool:
    """Whether the attempt abstained only on repeated faults, for lack of facts or of space.

    Those are worth asking again path by path. An answer that a guard stopped is not.
    """
    shared = all(issue.target in repeats and not issue.unknown_key for issue in abstained.issues)
    return shared and abstained.why in (None, _NO_TARGET)


def _patched_by(patcher: Patcher, round: Round, targets: Sequence[Target]) -> Dialogue:
    """Call a patcher, which may be a plain function or a generator, and check its result."""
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
    """Take the issues of the first `most` faulty paths, keeping each path's issues together."""
    causes: list[str] = []
    batch = []
    for issue in issues:
        if not any(related(issue.target, cause) for cause in causes):
            if len(causes) == most:
                continue
            causes.append(issue.target)
        batch.append(issue)
    return batch


# Repairing a wrong name inside a longer text, such as a template

_AROUND = 80  # characters that are shown on each side of the name
_FOR_MESSAGE = 300
_PATH = "/name"

WrongNames = Sequence[tuple[Issue, TextPart]]


def _wrong_names(round: Round) -> dict[str, WrongNames]:
    """Find the texts whose issues are all about a wrong name inside them, keyed by path.

    An example is a template that refers to a step that does not exist.
    """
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


def _part(issue: Issue, text: str) -> TextPart | None:
    """The name in `text` that an issue is about. None if absent, or if it overlaps a mask."""
    part = None
    if issue.part:
        part = find_part(text, issue.part)
    elif not issue.candidates:
        part = part_named_by(issue.message, text)
    masks = [mask.span() for mask in ANY_MASK.finditer(text)]
    spans = part.spans if part else ()
    return None if any(a < end and start < b for a, b in masks for start, end in spans) else part


def _repair_text(
    round: Round, path: str, faults: WrongNames, ask: Callable[[Round], Dialogue]
) -> Dialogue:
    """Ask for each wrong name on its own, and return a patch that puts them into the text.

    The model never rewrites the text, so it cannot change the rest, however long that is.
    """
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
    """Whether the answer adds no punctuation, such as the braces around the old name."""
    return isinstance(new, str) and set(re.sub(r"[\w.-]", "", new)) <= set(old)


def _round_for_name(round: Round, issue: Issue, part: TextPart, text: str) -> Round:
    """A round for the tiny contract `{"name": WRONG_NAME}`, with the same guards.

    This lets the prompt and the guards treat the name like any other short value.
    """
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
