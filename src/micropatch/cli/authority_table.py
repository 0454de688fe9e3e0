"""The table that `check` prints: which tier may change which field.

It is built from the same permissions that the applier enforces.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ..display import plain
from ..router.applier.authority import Authority, authority_of
from ..schemas.contract_type import ContractType, fixes, has_options, patterns_of
from ..schemas.json import pointer as pointers
from ..schemas.json_schema.index import children, fields, matching
from ..schemas.patch import Tier

_HEADER = ("field", "tier 1", "tier 2", "tier 3")
_MAX_UNROLLED = 12
_MAX_FIELDS = 10_000
_SCOPES = {
    None: "valid values change only for a semantic issue",
    True: "only where an issue points",
    False: "valid values may change too",
}


def describe(contract_type: ContractType) -> str:
    # `failing_only` limits a tier to the fields that have an issue. Any field might have one, so
    # the table ignores that setting.
    code, *models = (
        authority_of(contract_type, tier)._replace(failing_only=False)
        for tier in Tier
        if tier is not Tier.NONE
    )
    patterns = [
        pattern
        for own in (code, *models)
        for pattern in (*own.allow, *own.locked, *own.reserved, *own.remove)
    ]
    private = list(_private_places(contract_type))
    patterns = [
        each for pattern in (*patterns, *private) for each in _unrolled(contract_type, pattern)
    ]
    rows = [
        (
            pointers.label(place),
            _by_code(contract_type, code, place),
            *(_by_model(m, place) for m in models),
        )
        for place in _places(contract_type, patterns, "")
    ]
    settings = [*(("private", pointers.label(p)) for p in private), *_settings(contract_type)]
    title = f"{contract_type.name}: {contract_type.spec.model or contract_type.spec.schema_file}"
    table = [*_aligned([_HEADER, *rows]), ""] if contract_type.policy.enabled else []
    return "\n".join([plain(title), "", *table, *_aligned(settings)])


def _unrolled(contract_type: ContractType, pattern: str) -> list[str]:
    """Expand a pattern with `**` into the first few fields that it matches."""
    if pointers.ANY_DEPTH not in pointers.split(pattern.removesuffix("/**")):
        return [pattern.removesuffix("/**")]
    found = matching(contract_type.schema_index, pattern)
    return found[:_MAX_UNROLLED] if isinstance(found, list) else []


def _private_places(contract_type: ContractType) -> Iterable[str]:
    """The patterns under `private`, and the fields that the schema marks as private."""
    found = dict.fromkeys(contract_type.spec.private)
    if privacy := contract_type.privacy:
        for place, _ in islice(fields(contract_type.schema_index), _MAX_FIELDS):
            if privacy.covers(place) and not pointers.covered(found, place):
                found[place] = None
    return found


def _places(contract_type: ContractType, patterns: Sequence[str], place: str) -> Iterator[str]:
    """Yield the path of each row of the table.

    An object gets a row for each of its fields only if a pattern points inside the object.
    """
    depth = place.count("/")
    deeper = [
        p for p in patterns if pointers.covers(pointers.join(pointers.split(p)[:depth]), place)
    ]
    named = [pointers.split(pattern)[depth] for pattern in deeper if pattern.count("/") > depth]
    keys = children(contract_type.schema_index, place, named) if named or not place else []
    if not keys:
        yield place
    for key in keys:
        yield from _places(contract_type, patterns, pointers.child(place, key))


def _by_code(contract_type: ContractType, authority: Authority, place: str) -> str:
    if denial := authority.denial(place):
        return "locked" if denial.code == "locked" else "-"
    keys = dict.fromkeys(key for key, p in fixes(contract_type.policy) if pointers.covers(p, place))
    if "enums" in keys and not has_options(contract_type, place):
        del keys["enums"]
    return ", ".join(keys) or "-"


def _by_model(authority: Authority, place: str) -> str:
    if denial := authority.denial(place):
        return "locked" if denial.code == "locked" else "-"
    if authority.private and authority.private.covers(place):
        return "private"
    return "change, remove" if pointers.covered(authority.remove, place) else "change"


def _settings(contract_type: ContractType) -> Iterator[tuple[str, str]]:
    policy = contract_type.policy
    yield from (("rule", name) for name in contract_type.rules)
    for pattern in contract_type.spec.confirm:
        yield "confirm", f"{pointers.label(pattern)}: needs a second model and the request"
    for pattern, source in contract_type.spec.choices.items():
        yield "choices", f"{pointers.label(pattern)} from {source}"
    for key, pattern in patterns_of(contract_type):
        if pointers.ANY_DEPTH in pointers.split(pattern):
            yield "any depth", f"{pattern} in {key}"
    if not policy.enabled:
        yield "repair", "off: this type only validates"
        return
    yield "framing", "on" if policy.framing else "off"
    if policy.yaml:
        yield "yaml", "on"
    if policy.tool_calls:
        yield "tool_calls", "on"
    if small := policy.micro_patch:
        yield "tier 2", f"{small.max_attempts} attempt(s) of {small.max_operations} operation(s)"
    if primary := policy.reconsider:
        yield "tier 3", f"{primary.max_attempts} attempt(s), {_SCOPES[primary.failing_only]}"
        yield "tier 3 guards", ", ".join(primary.guards) or "off"
    if small or primary:
        budget = policy.budget
        money = "" if budget.usd is None else f", ${budget.usd:g}"
        yield "budget", f"{budget.calls} call(s), {budget.seconds:g} s{money}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
