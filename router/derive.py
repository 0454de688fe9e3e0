"""Values that code owns: derived fields, and the dates of a canonical time scope."""

from collections.abc import Iterator
from contextlib import suppress

from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.patch import Repair, Tier
from ..schemas.pointer import child, find, get, parent, slots
from ..schemas.values import Context, Json, as_json, same, show
from .patching import patched, set_value


def stale_field(kind: ContractType, pattern: str, contract: Json, context: Context) -> list[Issue]:
    """Where one derived field differs from what its function gives."""
    issues: list[Issue] = []
    for path, _ in slots(contract, pattern):
        value = as_json(kind.derived[pattern](get(contract, parent(path)), context))
        issues += _stale("derived", contract, path, value, "the other fields give")
    return issues


def stale_dates(kind: ContractType, pattern: str, contract: Json, context: Context) -> list[Issue]:
    """Where the dates of one time window differ from what its scope means today."""
    keys = kind.policy.time_windows[pattern]
    issues: list[Issue] = []
    for path, holder in find(contract, pattern):
        scope = holder.get(keys.scope) if isinstance(holder, dict) else None
        window = kind.spec.calendar.window(scope, context) if isinstance(scope, str) else None
        for key, day in zip((keys.start, keys.end), window or (), strict=False):
            issues += _stale(
                "time_window", contract, child(path, key), day.isoformat(), f"{scope} gives"
            )
    return issues


def _stale(code: str, contract: Json, path: str, value: Json, source: str) -> Iterator[Issue]:
    found = get(contract, path)
    if not same(found, value, loose_numbers=True):
        message = f"found {show(found)}, but {source} {show(value)}"
        yield Issue(code, path, message, candidates=(value,))


def recompute(kind: ContractType, contract: Json, context: Context) -> tuple[Json, list[Repair]]:
    """The contract with its dates and derived fields up to date, and the repairs that did it.

    Fields are worked out in the order declared, so one may use those before it.
    """
    jobs = [(stale_dates, pattern, "time_window") for pattern in kind.policy.time_windows]
    jobs += [(stale_field, p, f"derived:{kind.policy.derived[p]}") for p in kind.derived]
    repairs = []
    for stale, pattern, by in jobs:
        issues = []
        # The contract may not fit its schema yet. Once it does, the validator makes the same
        # call, and an error there fails the contract closed.
        with suppress(Exception):
            issues = stale(kind, pattern, contract, context)
        if patch := [set_value(contract, issue.path, issue.candidates[0]) for issue in issues]:
            contract = patched(contract, patch)
            repairs.append(Repair(Tier.DETERMINISTIC, by, patch))
    return contract, repairs
