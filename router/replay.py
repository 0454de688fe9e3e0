"""Applying a record's repairs again, without a model.

`micropatch verify` uses `replay` to check that an accepted outcome follows from its input. The
validator uses `take_answers` to redo a resubmission's earlier repairs and apply a person's answer.

A record is never trusted. For a tier 1 repair, the fixes are run again and must offer the same
patch. A model's or a person's patch is taken as recorded, and goes through the applier once more.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from ..schemas.case import Case, Conclusion, Proposal, Signal, hopeless
from ..schemas.contract_type import ContractType
from ..schemas.issue import MAX_ISSUES, UNCONFIRMED, Issue, Refused
from ..schemas.json.pointer import get, label
from ..schemas.json.values import Json, as_json, parse_trusted, same, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.patch import Attempt, Check, Repair, Result, Tier
from ..schemas.private.mask import REDACTED, starred_keys
from ..schemas.submission import PERSON, confirmed_paths, is_answer
from .applier.apply import Applied, is_progress, with_change
from .applier.authority import authority_of_person
from .applier.diff import changes
from .deterministic import PROSE_READ, is_builtin_repair, propose_framing
from .deterministic.fixes import find_fixes
from .deterministic.fixes.fix import CannotFix, Fix, as_repairs
from .guards.always_on import guarded_apply
from .guards.confirm import unconfirmed
from .loop import with_causes
from .model_repair.calls import ROLE_OF, max_attempts
from .steps import highest_tier
from .triage import for_micro_patch, for_reconsideration
from .validator.choices import with_options
from .validator.validate import TOOL_NAME, Findings, examine, open_case


def replay(contract_type: ContractType, outcome: Outcome) -> Issue | None:
    """The first reason why an accepted outcome does not follow from its input, or None.

    This uses the type as it is now. The caller compares its hashes with the outcome's.
    """
    findings = examine(contract_type, outcome.input)
    if findings.fatal:
        return Issue("input", "", f"its input cannot be accepted: {findings.issues[0].message}")
    case = open_case(contract_type, outcome.input, findings)
    if case.repairs != tuple(outcome.repairs[: len(case.repairs)]):
        return Issue("repair", "", "its first repairs are not those that its call needed")
    renamed = any(repair.by == TOOL_NAME for repair in case.repairs)
    while len(case.repairs) < len(outcome.repairs):
        redone = _redo(contract_type, case, outcome.repairs)
        if isinstance(redone, Refused):
            fault, number = redone.faults[0], len(case.repairs)
            by = outcome.repairs[number].by
            return Issue("repair", fault.path, f"repair {number + 1} by {by}: {fault.message}")
        case = redone
    if unrecorded := case.repairs[len(outcome.repairs) :]:
        told = _describe(contract_type, unrecorded[0])
        return Issue("repair", "", f"code also gives {told}, which is not recorded")
    if case.issues:
        first = case.issues[0]
        message = f"the replay ends invalid: {label(first.path)}: {first.message}"
        return Issue("invalid", first.path, message)
    if difference := _difference(contract_type, case.contract, outcome.contract):
        return difference
    problem = next(_false_claims(contract_type, case, outcome, renamed=renamed), None)
    return Issue("record", "", problem) if problem else None


def _redo(contract_type: ContractType, case: Case, recorded: Sequence[Repair]) -> Case | Refused:
    """Redo the next of the `recorded` repairs, or the next few if they were applied together."""
    rest = recorded[len(case.repairs) :]
    applied = _apply_next(contract_type, case, rest)
    if isinstance(applied, Refused):
        return applied
    findings = applied.findings
    if findings.fatal:
        return Refused(findings.issues)
    for made, claimed in zip(applied.repairs, rest, strict=False):
        if not same(_comparable(made), _comparable(claimed)):
            has, gives = (_describe(contract_type, each) for each in (claimed, made))
            return _refused(f"the record has {has}, but code gives {gives}")
    return with_change(case, applied)


def _comparable(repair: Repair) -> Json:
    """A repair in a form to compare. Framing's notes are left out, since they vary by release."""
    return as_json(replace(repair, notes=()) if repair.by == "framing" else repair)


def _apply_next(
    contract_type: ContractType, case: Case, rest: Sequence[Repair]
) -> Applied | Refused:
    """Apply the first of the remaining repairs in the way that its tier would."""
    first = rest[0]
    if not (contract_type.policy.enabled or (is_answer(first) and case.readable)):
        return _refused(f"the type `{contract_type.name}` declares no repair")
    case = with_causes(with_options(contract_type, case), case)  # as the router does every round
    if first.tier is Tier.DETERMINISTIC or not case.readable:
        if case.readable:
            proposal = _fixes_by_code(contract_type, case, rest)
        else:
            proposal = propose_framing(contract_type, case, read=PROSE_READ in first.notes)
        if isinstance(proposal, Issue):
            return Refused((proposal,))
        if not proposal.repairs:
            why = "code has nothing to repair here under this release's rules"
            return _refused(f"the record has {_describe(contract_type, first)}, but {why}")
        return guarded_apply(contract_type, case, proposal)
    if first.tier is Tier.NONE:
        return _refused("the tier `none` may change nothing")
    if is_answer(first):
        return _apply_answer(contract_type, case, first)
    return guarded_apply(contract_type, case, Proposal(first.tier, (first,)))


def _refused(message: str) -> Refused:
    return Refused((Issue("not_replayed", "", message),))


def _describe(contract_type: ContractType, repair: Repair) -> str:
    """A repair in words. For a type with private values, the patch is hidden."""
    patch = REDACTED if contract_type.privacy and repair.patch else repair.patch
    return f"{repair.by} ({repair.tier}) {show(patch or repair.notes, 200)}"


def _difference(contract_type: ContractType, replayed: Json, recorded: Json) -> Issue | None:
    """The first value that differs. Key order is ignored, since a database may sort keys."""
    for path, made, claimed in changes(replayed, recorded):
        if privacy := contract_type.privacy:
            made, claimed = (privacy.mask(each).at(path) for each in (replayed, recorded))
            path = starred_keys(path, privacy.known_keys)
        message = "the contract has {} at {}, but the replay gives {}"
        return Issue("contract", path, message.format(show(claimed), label(path), show(made)))
    return None


def _false_claims(
    contract_type: ContractType, case: Case, outcome: Outcome, *, renamed: bool
) -> Iterator[str]:
    """Yield each way in which the record contradicts itself. `case` is the finished replay."""
    link = outcome.input.resubmission
    carried = link.repairs if link else ()  # the repairs of earlier submissions
    own = outcome.repairs[len(carried) :]

    passed = {each.check for each in outcome.readings if each.passed}
    if Check.CONFIRM not in passed and unconfirmed(contract_type, case):
        yield "no reading and no person confirmed its `confirm` paths"
    if Check.FINAL_ANSWER not in passed and any(PROSE_READ in repair.notes for repair in own):
        yield "no reading found its document to be the reply's final answer"

    same_type = renamed or outcome.input.type in (None, outcome.type)
    if outcome.id != outcome.input.id or not same_type:
        yield "its id or its type is not that of its input"
    if outcome.tier is not (highest := highest_tier(outcome)):
        yield f"its tier is {outcome.tier}, but the highest used is {highest}"
    given, recorded = (list(filter(is_answer, each)) for each in (carried, outcome.repairs))
    if not same(as_json(given), as_json(recorded)):
        yield "the answers among its repairs are not those in its input"

    # Without this check, one patch could be split into several, each within `max_operations`.
    for tier in ROLE_OF:
        made, most = sum(repair.tier is tier for repair in own), max_attempts(contract_type, tier)
        if made > most:
            yield f"it has {made} {tier} repairs, but the type allows {most}"
    yield from _false_authors(outcome, carried)


def _false_authors(outcome: Outcome, carried: Sequence[Repair]) -> Iterator[str]:
    """Yield each model's patch that is credited to code, a person or another model."""
    authors = [(repair.tier, repair.by) for repair in outcome.repairs]
    if authors[: len(carried)] != [(repair.tier, repair.by) for repair in carried]:
        yield "the authors of its first repairs are not those in its input"
    kept = (a for a in outcome.attempts if a.tier in ROLE_OF and a.result is Result.APPLIED)
    # Only `Gate.apply` lets its caller name a patch's author. Its outcomes are recognized by having
    # no `seconds` and no model calls.
    named_freely = not (outcome.seconds or any(each.usage.calls for each in outcome.attempts))
    for number, repair in enumerate(outcome.repairs, 1):
        if repair.tier not in ROLE_OF or is_answer(repair):
            continue
        told = f"repair {number} is a {repair.tier} patch by {repair.by}"
        if not named_freely and (is_builtin_repair(repair.by) or repair.by.startswith(PERSON)):
            yield f"{told}, which is no author of that tier"
        if number > len(carried):
            attempt = next(kept, None)
            if attempt is None or (attempt.tier, attempt.by) != (repair.tier, repair.by):
                yield f"{told}, but its attempts do not show that author"


# Replaying tier 1's repairs


def _fixes_by_code(
    contract_type: ContractType, case: Case, recorded: Sequence[Repair]
) -> Proposal | Issue:
    """The next recorded repairs, if tier 1 still offers them. Otherwise what it proposes now.

    A later release has more fixes, and old outcomes must still verify. So tier 1 need not make
    exactly the recorded fixes. Each recorded fix only has to be among those that it finds.
    """
    try:
        fixes = find_fixes(contract_type, case)
        # A fix added in a later release may give a value a second reading, so that it is no longer
        # repaired. So we also try with only the fixes that the record names.
        known = {repair.by for repair in recorded}
        repairs = max(
            _offered(fixes, recorded),
            _offered(find_fixes(contract_type, case, known), recorded),
            key=len,
        )
    except CannotFix as error:
        return Issue("not_replayed", "", str(error))
    return Proposal(Tier.DETERMINISTIC, repairs or as_repairs(fixes), case.codes)


def _offered(fixes: Sequence[Fix], recorded: Sequence[Repair]) -> tuple[Repair, ...]:
    """The longest prefix of `recorded` whose repairs consist wholly of these fixes."""
    waiting: dict[tuple[str, str], list[Fix]] = {}
    for fix in fixes:
        waiting.setdefault((fix.by, fix.patch[0]["path"]), []).append(fix)
    made: set[Fix | None] = {None}

    def is_offered(repair: Repair) -> bool:
        patch, done = repair.patch, 0
        while done < len(patch):
            for fix in waiting.get((repair.by, str(patch[done].get("path"))), ()):
                claimed = patch[done : done + len(fix.patch)]
                if fix.after in made and fix not in made and same(as_json(fix.patch), claimed):
                    made.add(fix)
                    done += len(fix.patch)
                    break
            else:
                return False
        return done > 0 and repair.tier is Tier.DETERMINISTIC and not repair.notes

    return tuple(takewhile(is_offered, recorded))


# Resubmissions that carry a person's answer


def take_answers(
    contract_type: ContractType, opened: Case, repairs: tuple[Repair, ...]
) -> Conclusion:
    """Redo a resubmission's earlier repairs, and then apply the person's answer.

    The answer does not count as an attempt, so it uses none of tier 3's `max_attempts`.
    """
    if not is_answer(repairs[-1]) or len(repairs) > MAX_ISSUES:
        detail = f"a resubmission's repairs must end with an answer, and be at most {MAX_ISSUES:,}"
        return hopeless(opened, Reason.BAD_INPUT, detail)
    case = opened
    while len(case.repairs) < len(repairs):
        redone = _redo(contract_type, case, repairs)
        if not isinstance(redone, Refused):
            case = redone
        elif len(case.repairs) == len(repairs) - 1:
            asked = _as_asked(contract_type, with_causes(contract_type, case))
            return _ask_again(contract_type, asked, repairs[-1], redone.faults)
        else:
            detail = (
                f"the repairs before the answer do not hold under `{case.type}` as it is now "
                f"({redone.faults[0].message}); redrive this record to start afresh"
            )
            return hopeless(opened, Reason.TYPE_CHANGED, detail)
    return Conclusion(Signal.INVALID if case.issues else Signal.VALID, case)


def _ask_again(
    contract_type: ContractType, case: Case, answer: Repair, faults: tuple[Issue, ...]
) -> Conclusion:
    """End with the same question again, after a person's answer was refused."""
    paths = [operation.get("path") for operation in answer.patch]
    again = {
        issue.key: _as_question(contract_type, case, issue)
        for issue in _askable(contract_type, case)
        if issue.kind == "identity" or any(path in paths for path in issue.causes)
    }
    codes = tuple(dict.fromkeys(code for code, _ in again))
    case = case.with_attempt(Attempt(answer.tier, answer.by, Result.REFUSED, codes, faults))
    why = f"the answer by {answer.by} was refused: {label(faults[0].path)}: {faults[0].message}"
    if not again:
        # An invalid contract keeps the reason `invalid`, so that it can be corrected again.
        return hopeless(case, Reason.INVALID if case.issues else Reason.PATCH_REFUSED, why, faults)
    issues = tuple(again.get(issue.key, issue) for issue in case.issues)
    asked = replace(case, issues=issues, escalated=why)
    return Conclusion(Signal.FOR_ESCALATION, asked, faults)


def _as_question(contract_type: ContractType, case: Case, issue: Issue) -> Issue:
    """Mark an issue as one for a person, so that no model is asked about it a second time."""
    question = issue.question or f"What should {' or '.join(map(label, issue.causes))} be?"
    candidates = issue.candidates
    if not candidates and len(issue.causes) == 1:
        candidates = contract_type.schema_index.choices(issue.causes[0], case.contract)
    return replace(issue, kind="identity", question=question, candidates=candidates)


def _askable(contract_type: ContractType, case: Case) -> list[Issue]:
    """The issues that a person may be asked about: identities, and any that a model may try."""
    if not (contract_type.policy.enabled and case.readable):
        return [issue for issue in case.issues if issue.code == UNCONFIRMED]
    for_a_model = [*for_micro_patch(contract_type, case), *for_reconsideration(contract_type, case)]
    return [issue for issue in case.issues if issue.kind == "identity" or issue in for_a_model]


def _as_asked(contract_type: ContractType, case: Case) -> Case:
    """The case with the issues that the person saw. For a valid contract, `confirm` made them."""
    return case if case.issues else case.but(issues=unconfirmed(contract_type, case))


def _apply_answer(contract_type: ContractType, case: Case, answer: Repair) -> Applied | Refused:
    """Apply a person's answer. It must cure the values that it sets, and break nothing else."""
    is_valid, case = not case.issues, _as_asked(contract_type, case)
    if confirmed_paths(answer) and not (is_valid and case.issues):
        return Refused((Issue("not_allowed", "", "the contract has nothing to confirm"),))
    if confirmed_paths(answer) and not answer.patch:
        return Applied(case.text, (answer,), Findings((), readable=True, shaped=True))
    asked = [path for issue in case.issues for path in issue.causes]
    authority = authority_of_person(contract_type, asked)
    if is_valid:  # the person was asked about the whole value, so may give a shorter list
        authority = authority._replace(remove=[*authority.remove, *asked])
    applied = guarded_apply(contract_type, case, Proposal(answer.tier, (answer,)), authority)
    if isinstance(applied, Refused):
        return applied
    contract = parse_trusted(applied.text)
    for operation in answer.patch:
        path = operation["path"]
        if operation["op"] not in ("add", "replace") or path not in asked:
            message = f"an answer sets a failing value, and {label(path)} is not one"
            return Refused((Issue("not_allowed", path, message),))
        if not same(get(contract, path), operation["value"], loose_numbers=True):
            message = f"{label(path)} is worked out by code, which gives another value"
            return Refused((Issue("reserved", path, message),))
    findings = applied.findings
    if findings.issues and (findings.fatal or not is_progress(case, [answer], findings)):
        fresh = tuple(issue for issue in findings.issues if issue not in case.issues)
        return Refused(fresh or findings.issues)
    return applied
