"""Applying one proposed change, either wholly or not at all.

`apply` checks that the patch is well formed and that its paths are allowed, and carries it out. It
then checks what really changed, because a patch can do more than its paths suggest. Last, it
recomputes the derived fields and validates the whole contract again.

`review` then decides whether to keep the result, or to undo a change that did not help.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from ...schemas.case import Case, Conclusion, Proposal, Signal, Stop, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import get, label, leaves, lineage, parent, related, within
from ...schemas.json.values import MISSING, Context, Json, as_json, dumps_checked, is_plain
from ...schemas.outcome import Reason
from ...schemas.patch import Attempt, Operation, Repair, Result, Tier
from ..validator.validate import (
    Findings,
    is_call_without_arguments,
    stale_dates,
    stale_field,
    validate,
)
from .authority import Authority, authority_of
from .diff import diff, equality_key, least_changed
from .rfc6902 import malformed, patched, set_value

_MAX_FAULTS = 20


class Applied(NamedTuple):
    """The changed contract, the repairs that went into it, and what its validation found."""

    text: bytes
    repairs: tuple[Repair, ...]
    findings: Findings


def apply(
    contract_type: ContractType, case: Case, proposal: Proposal, authority: Authority
) -> Applied | Refused:
    context = case.input.context
    if not case.readable:
        policy = contract_type.policy
        blank = proposal.text == b"{}" and is_call_without_arguments(contract_type, case.input)
        reads = policy.enabled and (policy.framing or policy.yaml)
        if proposal.text is None or not (blank or reads):
            message = f"the input is not JSON, and `{case.type}` does not declare repair.framing"
            return Refused((Issue("not_allowed", "", message),))
        findings = validate(contract_type, proposal.text, context)
        return Applied(proposal.text, proposal.repairs, findings)
    try:
        changed = change(case.contract, proposal.repairs, authority)
        if isinstance(changed, Refused):
            return changed
        contract, derived = recompute(contract_type, changed, context)
        if derived:
            stale = {operation["path"] for repair in derived for operation in repair.patch}
            code = authority_of(contract_type, Tier.DETERMINISTIC)._replace(failing=stale)
            if refused := refusal(code.check_result(changed, contract)):
                return refused
        text = dumps_checked(contract)
    except ValueError as error:  # nested deeper than JSON can be written or read again
        return Refused((Issue("patch_failed", "", f"the result is not usable: {error}"),))
    findings = validate(contract_type, text, context)
    if authority.keeps_valid and (
        refused := _check_valid_values(contract_type, case, changed, findings)
    ):
        return refused
    return Applied(text, (*proposal.repairs, *derived), findings)


def _check_valid_values(
    contract_type: ContractType, case: Case, changed: Json, findings: Findings
) -> Refused | None:
    """Refuse a change to values that were valid, unless the change cured a semantic issue."""
    left = {issue.key for issue in findings.issues}
    if findings.shaped and semantic(case.issues) - left:
        return None
    before, context = case.contract, case.input.context
    difference = list(diff(before, changed))

    def is_needed(operation: Operation) -> bool:
        without = patched(before, [each for each in difference if each is not operation])
        text = dumps_checked(recompute(contract_type, without, context)[0])
        return any(issue.key not in left for issue in validate(contract_type, text, context).issues)

    return refusal(changes_to_valid_values(before, difference, case.issues, is_needed))


def change(before: Json, repairs: Sequence[Repair], authority: Authority) -> Json | Refused:
    """Apply the repairs to `before`, if both their patches and their real effect are allowed."""
    if refused := refusal(filter(None, [malformed(repair.patch) for repair in repairs])):
        return refused
    patch = [operation for repair in repairs for operation in repair.patch]
    claimed = chain(authority.check_patch(patch, before), authority.check_reads(before, patch))
    if refused := refusal(claimed):
        return refused
    after = patched(before, patch)
    if isinstance(after, Issue):
        return Refused((after,))
    if any(map(_may_restate, patch)):
        after = least_changed(before, after)
    return refusal(authority.check_result(before, after)) or after


def _may_restate(operation: Operation) -> bool:
    """Whether the operation could reorder keys or respell a number, as 1.1 for 1.10."""
    return operation["op"] != "replace" or not is_plain(operation["value"])


def recompute(
    contract_type: ContractType, contract: Json, context: Context
) -> tuple[Json, list[Repair]]:
    """Bring the contract's time windows and derived fields up to date.

    Returns the contract and the repairs that updated it. Fields are computed in the order in which
    they were declared, so a field may use earlier ones.
    """
    if not contract_type.computed:
        return contract, []
    policy = contract_type.policy
    jobs = [(stale_dates, pattern, "time_window") for pattern in policy.time_windows]
    jobs += [(stale_field, pattern, f"derived:{name}") for pattern, name in policy.derived.items()]
    repairs = []
    for stale, pattern, by in jobs:
        issues = []
        # User code may raise while the contract does not fit its schema yet. That is safe to
        # ignore: the validator calls the same code later, and fails the contract if it raises.
        with suppress(Exception):
            seen = as_json(contract) if stale is stale_field else contract
            issues = stale(contract_type, pattern, seen, context)
        if patch := [set_value(contract, issue.path, issue.candidates[0]) for issue in issues]:
            contract = patched(contract, patch)
            repairs.append(Repair(Tier.DETERMINISTIC, by, patch))
    return contract, repairs


def refusal(faults: Iterable[Issue]) -> Refused | None:
    """A Refused with the first few distinct faults, or None if there are no faults."""
    if not (first := list(islice(faults, _MAX_FAULTS))):
        return None
    return Refused(tuple({fault.key: fault for fault in first}.values()))


# Keeping tier 3 from changing values that are valid

MAX_TRIALS = 50
"""The most operations that `is_needed` is asked about. Each call validates the whole contract."""


def semantic(issues: Sequence[Issue]) -> set[tuple[str, str]]:
    """The keys of the issues whose repair may change valid values.

    An issue with `suspects` is left out, since only those paths may change for it. Any issue that a
    path finder makes semantic is given suspects, so a path finder cannot unlock other values.
    """
    return {issue.key for issue in issues if issue.kind == "semantic" and not issue.suspects}


def changes_to_valid_values(
    before: Json,
    difference: Sequence[Operation],
    issues: Sequence[Issue],
    is_needed: Callable[[Operation], bool],
) -> Iterator[Issue]:
    """Yield a fault for each operation in `difference` that changes a valid value.

    By default, tier 3 may change only invalid values. An issue on a scalar or a missing key lets
    that value change. An issue on a list or an object does not say which member is wrong, so its
    members must keep their values. A member may be added or removed only if `is_needed` says that
    the repair fails without that operation.
    """
    failing = {path for issue in issues for path in issue.suspects or (issue.target,)}
    short = {issue.path for issue in issues if issue.code == "min_items"}
    removed = {each["path"] for each in difference if "value" not in each}
    renamed = removed & {issue.path for issue in issues if issue.unknown_key}
    # The value of an unknown key may move to the key that was meant.
    movable = _values(get(before, path) for path in renamed)
    movable -= _values(e["value"] for e in difference if "value" in e and e["path"] in failing)
    trials = 0
    for operation in difference:
        op, path = operation["op"], operation["path"]
        old = get(before, path)  # for an inserted list item, this is the item that it pushes back
        if path in failing and (op != "add" or old is MISSING):
            continue
        if op == "add":
            if parent(path) in short or (parent(path) in failing and not get(before, parent(path))):
                continue
            if (moved := _values([operation["value"]])) <= movable:
                movable -= moved
                continue
        if (op != "replace" or old is None) and not failing.isdisjoint(lineage(parent(path))):
            trials += 1
            if trials <= MAX_TRIALS and is_needed(operation):
                continue
        message = f"{label(path)} has no issue, so it must stay as it is (reconsider.failing_only)"
        yield Issue("not_allowed", path, message)


def _values(parts: Iterable[Json]) -> Counter[str]:
    return Counter(equality_key(value) for part in parts for _, value in leaves(part))


# Keeping an applied change, or undoing one that did not help


def review(case: Case, proposal: Proposal, applied: Applied | Refused) -> Conclusion:
    """Keep a change that made progress, and undo any other. Either way, record the attempt."""
    if isinstance(applied, Refused):
        return _undone(case, proposal, Result.REFUSED, applied.faults)
    findings = applied.findings
    if findings.fatal:
        case = attempted(case, proposal, Result.STILL_INVALID, findings.issues)
        return hopeless(
            case.but(issues=findings.issues), findings.fatal, findings.issues[0].message
        )
    if not findings.issues:
        useful = True
    elif proposal.tier is Tier.DETERMINISTIC:
        useful = _symptoms(findings.issues) != _symptoms(case.issues)
    else:
        useful = is_progress(case, proposal.repairs, findings)
    if not useful:
        return _undone(case, proposal, Result.STILL_INVALID, findings.issues)
    case = with_change(attempted(case, proposal, Result.APPLIED), applied)
    return Conclusion(Signal.INVALID if case.issues else Signal.VALID, case, case.issues)


def is_progress(case: Case, repairs: Sequence[Repair], findings: Findings) -> bool:
    """Whether a model's change cured an issue, caused none, and wrote no invalid value."""
    before = {issue.key for issue in case.issues}
    written = [operation["path"] for repair in repairs for operation in repair.patch]
    # Rules run only on a contract that fits its schema. If this change made it fit, what the rules
    # now find may have been there all along.
    rules_are_new = findings.shaped and not case.shaped

    def caused(issue: Issue) -> bool:
        if issue.key in before:
            return any(within(issue.target, path) for path in written)
        return not rules_are_new or any(related(issue.target, path) for path in written)

    cured = before - {issue.key for issue in findings.issues}
    return bool(cured) and not any(map(caused, findings.issues))


def attempted(
    case: Case, proposal: Proposal, result: Result, faults: tuple[Issue, ...] = ()
) -> Case:
    by = ", ".join({repair.by: None for repair in proposal.repairs})
    attempt = Attempt(proposal.tier, by, result, proposal.codes, faults, proposal.usage)
    return case.with_attempt(attempt)


def with_change(case: Case, applied: Applied) -> Case:
    """The case with the changed contract, its repairs and its new issues."""
    findings = applied.findings
    known = {issue.key for issue in case.found}
    return case.but(
        repaired=applied.text,
        repairs=(*case.repairs, *applied.repairs),
        readable=findings.readable,
        shaped=findings.shaped,
        issues=findings.issues,
        found=(*case.found, *(issue for issue in findings.issues if issue.key not in known)),
    )


def _symptoms(issues: tuple[Issue, ...]) -> list[tuple[str, str, str]]:
    """Each issue's code, path and message, for comparing issues regardless of their `causes`."""
    return [(issue.code, issue.path, issue.message) for issue in issues]


def _undone(
    case: Case, proposal: Proposal, result: Result, faults: tuple[Issue, ...]
) -> Conclusion:
    case = attempted(case, proposal, result, faults)
    # Tier 1 would only propose the same change again, so it is stopped.
    if proposal.tier is Tier.DETERMINISTIC:
        case = case.with_stop(Stop(proposal.tier, Reason.INVALID, faults[0].message))
    return Conclusion(Signal.INVALID, case, faults)
