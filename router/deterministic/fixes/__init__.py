"""Tier 1: repairs that need no model. Each is declared for a path and recorded by its name."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue
from ....schemas.json.pointer import related
from ....schemas.json.values import Context, Json
from ....schemas.patch import Operation, Repair, Tier
from ...applier.apply import recompute
from ...applier.grants import authority_of
from ...applier.rfc6902 import set_value
from .casts import casts
from .declared import aliases, defaults, enum_case, forced, identities
from .items import dropped, restored
from .site import Site

Fix = Callable[[Site], Iterable[tuple[str, Json]]]

# Where two fixes want one value, the first wins.
FIXES: dict[str, Fix] = {
    "resolver": identities,
    "alias": aliases,
    "enum_case": enum_case,
    "cast": casts,
    "default": defaults,
    "forced": forced,
}


def find_fixes(
    contract_type: ContractType, contract: Json, issues: Sequence[Issue], context: Context
) -> list[Repair]:
    """The repairs that code can make to these issues now; more may follow once they are in."""
    if repair := next(restored(contract_type, contract, issues, context), None):
        return [repair]  # what the source says beats what can be inferred
    site = Site(contract_type, contract, issues)
    repairs = list(_repairs(site))
    if repairs:
        return repairs  # the applier recomputes derived values after them
    _, derived = recompute(contract_type, contract, context)
    paths = (operation["path"] for repair in derived for operation in repair.patch)
    if any(site.is_failing(path) for path in paths):
        return derived
    return dropped(contract_type, contract, issues)


def _repairs(site: Site) -> Iterator[Repair]:
    authority = authority_of(site.contract_type, Tier.DETERMINISTIC)
    taken: list[str] = []
    for name, fix in FIXES.items():
        patch: list[Operation] = []
        for path, value in fix(site):
            if authority.denial(path) is None and not any(related(path, t) for t in taken):
                taken.append(path)
                patch.append(set_value(site.contract, path, value))
        if patch:
            yield Repair(Tier.DETERMINISTIC, name, patch)
