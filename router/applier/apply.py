"""The applier: the only way that a change gets into a contract."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.values import Context, Json, dumps, parse_checked
from ...schemas.patch import Repair, Tier
from ..validator.derive import recompute
from ..validator.validate import Findings, validate
from .authority import Authority, authority_of
from .diff import diff
from .rfc6902 import malformed, patched

_MAX_FAULTS = 20


@dataclass(frozen=True, slots=True)
class Applied:
    """The changed contract, every repair that went into it, and what is still wrong with it."""

    text: bytes
    repairs: tuple[Repair, ...]
    findings: Findings


@dataclass(frozen=True, slots=True)
class Refused:
    faults: tuple[Issue, ...]


def apply(
    kind: ContractType,
    text: bytes,
    repairs: Sequence[Repair],
    authority: Authority,
    context: Context,
) -> Applied | Refused:
    """Apply the repairs to strict JSON `text` as one change, or none of them."""
    try:
        changed = change(parse_checked(text), repairs, authority)
        if isinstance(changed, Refused):
            return changed
        contract, derived = recompute(kind, changed, context)
        if derived:
            stale = [operation["path"] for repair in derived for operation in repair.patch]
            code = replace(authority_of(kind, Tier.DETERMINISTIC), failing=stale)
            if refused := _refusal(code.check_result(changed, contract)):
                return refused
        result = dumps(contract)
    except ValueError as error:  # nested deeper than JSON can be written or read again
        return Refused((Issue("patch_failed", "", f"the result is not usable: {error}"),))
    return Applied(result, (*repairs, *derived), validate(kind, result, context))


def change(before: Json, repairs: Sequence[Repair], authority: Authority) -> Json | Refused:
    """A changed copy of `before`, if both the patches and their real effect are authorized."""
    if refused := _refusal(filter(None, (malformed(repair.patch) for repair in repairs))):
        return refused
    patch = [operation for repair in repairs for operation in repair.patch]
    if refused := _refusal(authority.check_patch(patch)):
        return refused
    after = patched(before, patch)
    if isinstance(after, Issue):
        return Refused((after,))
    if refused := _refusal(authority.check_result(before, after)):
        return refused
    # Making only the real difference keeps the key order and the spelling of every other number,
    # even where the patch restated a whole object.
    return patched(before, list(diff(before, after)))


def _refusal(faults: Iterable[Issue]) -> Refused | None:
    distinct = {fault.key: fault for fault in islice(faults, _MAX_FAULTS)}
    return Refused(tuple(distinct.values())) if distinct else None
