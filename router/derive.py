"""Values that code owns: derived fields, and the dates of a canonical time scope."""

import math
from collections.abc import Iterator
from contextlib import suppress

from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.patch import Repair, Tier
from ..schemas.pointer import child, find, get, parent, slots
from ..schemas.values import MISSING, Context, Json, as_json, same, show
from .patching import patched, set_value


def stale_field(kind: ContractType, pattern: str, contract: Json, context: Context) -> list[Issue]:
    """Where one derived field differs from what its function gives.

    `contract` must be a copy, since the function may change what it is given.
    """
    issues: list[Issue] = []
    for path, found in list(slots(contract, pattern)):
        found = as_json(found) if isinstance(found, dict | list) else found
        value = kind.derived[pattern](get(contract, parent(path)), dict(context))
        if type(value) is float and math.isfinite(value):
            if isinstance(found, float | int) and _is_noise(found, value):
                continue
            value = _tidy(value, whole="number" not in kind.outline.types(path, contract))
        issues += _stale("derived", found, path, as_json(value), "the other fields give")
    return issues


def _is_noise(number: float, computed: float) -> bool:
    """Whether only binary arithmetic sets them apart, as 3.3 from 3 * 1.1."""
    written = not isinstance(number, bool) and abs(number) < 1e300
    return written and math.isclose(number, computed, rel_tol=1e-14)


def _tidy(computed: float, *, whole: bool) -> float:
    shorter = (float(f"{computed:.{digits}g}") for digits in range(1, 18))
    number = next(each for each in shorter if math.isclose(each, computed, rel_tol=1e-14))
    return int(number) if whole and number.is_integer() else number


def stale_dates(kind: ContractType, pattern: str, contract: Json, context: Context) -> list[Issue]:
    """Where the dates of one time window differ from what its scope means today."""
    keys = kind.policy.time_windows[pattern]
    issues: list[Issue] = []
    for path, holder in find(contract, pattern):
        scope = holder.get(keys.scope) if isinstance(holder, dict) else None
        window = kind.spec.calendar.window(scope, context) if isinstance(scope, str) else None
        for key, day in zip((keys.start, keys.end), window or (), strict=False):
            found, place = holder.get(key, MISSING), child(path, key)
            issues += _stale("time_window", found, place, day.isoformat(), f"{scope} gives")
    return issues


def _stale(code: str, found: Json, path: str, value: Json, source: str) -> Iterator[Issue]:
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
            seen = as_json(contract) if stale is stale_field else contract
            issues = stale(kind, pattern, seen, context)
        if patch := [set_value(contract, issue.path, issue.candidates[0]) for issue in issues]:
            contract = patched(contract, patch)
            repairs.append(Repair(Tier.DETERMINISTIC, by, patch))
    return contract, repairs
