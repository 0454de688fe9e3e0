"""A contract type's authority as a table, read from the same rules that the applier enforces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...router.applier.authority import Authority, authority_of
from ...schemas.contract_type import ContractType
from ...schemas.json import pointer as pointers
from ...schemas.patch import Tier
from ...schemas.shape.outline.fields import children, has_enum
from ...schemas.shape.type_check import fixes
from .terminal import plain

_HEADER = ("field", "tier 1", "tier 2", "tier 3")


def describe(kind: ContractType) -> str:
    # Any field may be the one that fails, so `failing_only` narrows nothing here.
    code, *models = (
        replace(authority_of(kind, tier), failing_only=False)
        for tier in Tier
        if tier is not Tier.NONE
    )
    patterns = [
        pattern
        for own in (code, *models)
        for pattern in (*own.allow, *own.locked, *own.reserved, *own.remove)
    ]
    rows = [
        (pointers.label(place), _by_code(kind, code, place), *(_by_model(m, place) for m in models))
        for place in _places(kind, patterns, "")
    ]
    title = f"{kind.name}: {kind.spec.model or kind.spec.schema_file}"
    table = [*_aligned([_HEADER, *rows]), ""] if kind.policy.enabled else []
    return "\n".join([plain(title), "", *table, *_aligned(list(_settings(kind)))])


def _places(kind: ContractType, patterns: Sequence[str], place: str) -> Iterator[str]:
    """The fields, spelled out only as deep as the policy tells them apart."""
    depth = place.count("/")
    deeper = [
        p for p in patterns if pointers.covers(pointers.join(pointers.split(p)[:depth]), place)
    ]
    named = [pointers.split(pattern)[depth] for pattern in deeper if pattern.count("/") > depth]
    keys = children(kind.outline, place, named) if named or not place else []
    if not keys:
        yield place
    for key in keys:
        yield from _places(kind, patterns, pointers.child(place, key))


def _by_code(kind: ContractType, authority: Authority, place: str) -> str:
    if denial := authority.denial(place):
        return "locked" if denial.code == "locked" else "-"
    keys = dict.fromkeys(key for key, p in fixes(kind.policy) if pointers.covers(p, place))
    if "enums" in keys and not has_enum(kind.outline, place):
        del keys["enums"]
    return ", ".join(keys) or "-"


def _by_model(authority: Authority, place: str) -> str:
    if denial := authority.denial(place):
        return "locked" if denial.code == "locked" else "-"
    return "change, remove" if pointers.covered(authority.remove, place) else "change"


def _settings(kind: ContractType) -> Iterator[tuple[str, str]]:
    policy = kind.policy
    yield from (("rule", name) for name in kind.rules)
    if not policy.enabled:
        yield "repair", "off: this type only validates"
        return
    yield "framing", "on" if policy.framing else "off"
    if small := policy.micro_patch:
        yield "tier 2", f"{small.max_attempts} attempt(s) of {small.max_operations} operation(s)"
    if primary := policy.reconsider:
        scope = ", only where an issue points" if primary.failing_only else ""
        yield "tier 3", f"{primary.max_attempts} attempt(s){scope}"
    if small or primary:
        budget = policy.budget
        money = "" if budget.usd is None else f", ${budget.usd:g}"
        yield "budget", f"{budget.calls} call(s), {budget.seconds:g} s{money}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
