"""The router's decision: the cheapest tier that is authorized to take a case on."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..schemas.case import Case, Stage
from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.json.pointer import covered, get, label, parent, related
from ..schemas.json.values import MISSING, parse_checked
from ..schemas.limits import MAX_ROUNDS
from ..schemas.outcome import Reason
from ..schemas.patch import Tier
from .applier.authority import authority_of, computed
from .deterministic.fixes import find_fixes


@dataclass(frozen=True, slots=True)
class Route:
    """The next stage, or the reason to fail closed; with the grounds in words."""

    to: Stage | Reason
    why: str = ""


def triage(kind: ContractType, case: Case) -> Route:
    policy = kind.policy
    code_may = policy.enabled and case.stop(Tier.DETERMINISTIC) is None
    if not case.readable:
        if code_may and policy.framing:
            return Route(Stage.DETERMINISTIC)
        return Route(Reason.UNREADABLE, f"the type `{kind.name}` does not declare repair.framing")
    if not policy.enabled:
        return Route(Reason.INVALID, f"the type `{kind.name}` declares no repair")
    if len(case.attempts) >= MAX_ROUNDS:
        return Route(Reason.ATTEMPTS_EXHAUSTED, f"still invalid after {MAX_ROUNDS} rounds")
    if code_may and find_fixes(kind, parse_checked(case.text), case.issues, case.input.context):
        return Route(Stage.DETERMINISTIC)
    return _beyond_code(kind, case)


def _beyond_code(kind: ContractType, case: Case) -> Route:
    if personal := [issue for issue in case.issues if issue.kind == "identity"]:
        return Route(Stage.ESCALATION, _summary(personal))
    issues = open_issues(kind, case)
    small, primary = patchable(kind, case), reconsiderable(kind, case)
    semantic = [issue for issue in issues if issue.kind == "semantic"]
    gave_up = case.stop(Tier.MICRO_PATCH)

    # An issue that nobody may repair dooms the contract, so no call is spent on the others.
    if orphans := [issue for issue in issues if issue not in small and issue not in primary]:
        if semantic:
            return Route(Stage.ESCALATION, _summary(semantic))
        return Route(Reason.INVALID, f"no declared repair covers {_summary(orphans)}")
    if small and not gave_up and (small == issues or any(i not in primary for i in small)):
        return Route(Stage.MICRO_PATCH)
    if stop := case.stop(Tier.RECONSIDERATION):
        return Route(stop.reason, stop.detail)
    if gave_up and small:
        return Route(Stage.ESCALATION, f"the micro-patch tier gave up: {gave_up.detail}")
    return Route(Stage.ESCALATION, _summary(semantic or issues))


def open_issues(kind: ContractType, case: Case) -> list[Issue]:
    """The issues, less those on values that code will work out once the others are repaired."""
    owned = computed(kind)
    rest = [i for i in case.issues if i.kind != "local" or not covered(owned, i.target)]
    return rest or list(case.issues)


def patchable(kind: ContractType, case: Case) -> list[Issue]:
    """The issues that setting one authorized value could cure, with no wider doubt around it."""
    authority = authority_of(kind, Tier.MICRO_PATCH)
    contract = parse_checked(case.text)
    doubted = [issue.target for issue in case.issues if issue.kind != "local"]
    return [
        issue
        for issue in case.issues
        if issue.code != "additional_properties"
        and not any(related(issue.target, path) for path in doubted)
        and any(
            authority.denial(path) is None
            and (
                get(contract, path) is not MISSING or isinstance(get(contract, parent(path)), dict)
            )
            for path in issue.causes
        )
    ]


def reconsiderable(kind: ContractType, case: Case) -> list[Issue]:
    """The issues within tier 3's reach. A semantic one may be cured anywhere in its authority."""
    authority = authority_of(kind, Tier.RECONSIDERATION)
    anywhere = bool(authority.allow) and not authority.failing_only
    return [
        issue
        for issue in case.issues
        if any(map(authority.reaches, issue.causes)) or (anywhere and issue.kind == "semantic")
    ]


def _summary(issues: Sequence[Issue]) -> str:
    more = f" (and {len(issues) - 1} more)" if len(issues) > 1 else ""
    return f"{label(issues[0].path)}: {issues[0].message}{more}"
