"""Values that code owns: derived fields, and the dates of a canonical time scope."""

import math
from collections.abc import Iterator

from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import child, find, get, parent, slots
from ...schemas.json.values import MISSING, Context, Json, as_json, same, show


def stale_field(
    contract_type: ContractType, pattern: str, contract: Json, context: Context
) -> list[Issue]:
    """Where one derived field differs from what its function gives.

    `contract` must be a copy, since the function may change what it is given.
    """
    issues: list[Issue] = []
    for path, found in list(slots(contract, pattern)):
        found = as_json(found) if isinstance(found, dict | list) else found
        value = contract_type.derived[pattern](get(contract, parent(path)), dict(context))
        if same(found, as_json(value), loose_numbers=True):
            continue
        value = _tidy(value)
        whole = type(value) is float and value.is_integer()
        if whole and "number" not in contract_type.outline.types(path, contract):
            value = int(value)
        issues += _stale("derived", found, path, as_json(value), "the other fields give")
    return issues


def _tidy(value: Json) -> Json:
    """Without what binary arithmetic adds: 3.3 for 3 * 1.1, and 0.01 for 20 - 19.99."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tidy(item) for item in value]
    if type(value) is not float or value.is_integer():
        return value
    for digits, noise in ((9, min(abs(value) * 1e-12, 1e-9)), (14, 2 * math.ulp(value))):
        if abs((short := float(f"{value:.{digits}g}")) - value) <= noise:
            return short
    return value


def stale_dates(
    contract_type: ContractType, pattern: str, contract: Json, context: Context
) -> list[Issue]:
    """Where the dates of one time window differ from what its scope means today."""
    keys = contract_type.policy.time_windows[pattern]
    issues: list[Issue] = []
    for path, holder in find(contract, pattern):
        scope = holder.get(keys.scope) if isinstance(holder, dict) else None
        window = (
            contract_type.spec.calendar.window(scope, context) if isinstance(scope, str) else None
        )
        for key, day in zip((keys.start, keys.end), window or (), strict=False):
            found, place = holder.get(key, MISSING), child(path, key)
            issues += _stale("time_window", found, place, day.isoformat(), f"{scope} gives")
    return issues


def _stale(code: str, found: Json, path: str, value: Json, source: str) -> Iterator[Issue]:
    if not same(found, value, loose_numbers=True):
        message = f"found {show(found)}, but {source} {show(value)}"
        yield Issue(code, path, message, candidates=(value,))
