"""Tier 1: repairs that need no model. Each is declared for a path and recorded by its name."""

from collections.abc import Callable, Container, Iterable, Iterator

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.json.pointer import all_covered, get, lineage
from ....schemas.json.values import MISSING, Json
from ....schemas.patch import Tier
from ...applier.apply import recompute
from ...applier.grants import authority_of
from ...applier.rfc6902 import set_value
from ...validator.choices import with_options
from .casts import cast_of, casts
from .convert import converted
from .declared import aliases, enum_case, forced, identities, option_of
from .defaults import defaults
from .fix import Fix, FixContext
from .items import dropped, restored
from .lossless.search import NAMES, lossless

Finder = Callable[[FixContext], Iterable[tuple[str, Json]]]

# Where two fixes want one value, the first wins. `convert` and `lossless` come between these.
_LOOKED_UP: dict[str, Finder] = {"resolver": identities, "alias": aliases}
_ONE_VALUE: dict[str, Finder] = {
    "enum_case": enum_case,
    "cast": casts,
    "default": defaults,
    "forced": forced,
}

FIXES = frozenset({*_LOOKED_UP, *_ONE_VALUE, *NAMES, "drop", "time_window"})
FIXES_WITH_A_SOURCE = ("convert:", "derived:", "restore:")


def find_fixes(contract_type: ContractType, case: Case, only: Container[str] = NAMES) -> list[Fix]:
    """What code can do about these issues now; more may follow once it is done.

    `only` names the changes of form that may be considered. Raises CannotFix.
    """
    contract_type = with_options(contract_type, case)
    contract, issues, context = case.contract, case.issues, case.input.context
    policy = contract_type.policy
    if policy.restore and (fix := next(restored(contract_type, contract, issues, context), None)):
        return [fix]  # what the source says beats what can be inferred
    site, chosen = FixContext(contract_type, case), _Chosen(contract_type)
    if policy.resolvers or policy.aliases:
        chosen.take(_setting(site, _LOOKED_UP))
    if policy.convert:
        chosen.take(converted(site))
    # A value that seems to be missing may turn up once the others have their right form. Where
    # `lossless` cannot choose between an enum's case or a cast and another form, those two win.
    if not chosen.take(_without_search(site, only) or lossless(site, only)):
        chosen.take(_setting(site, _ONE_VALUE))
    if chosen.fixes:
        return list(chosen.fixes)  # the applier recomputes derived values after them
    derived: list[Fix] = []
    for repair in recompute(contract_type, contract, context)[1]:
        derived.append(Fix(repair.by, repair.patch, derived[-1] if derived else None))
    if any(site.is_failing(path) for fix in derived for path in fix.paths):
        return derived
    return dropped(site)


def _without_search(site: FixContext, only: Container[str]) -> list[Fix]:
    """The commonest repairs: a cast cures every issue, or an enum's case does. Otherwise none."""
    policy, codes = site.contract_type.policy, {issue.code for issue in site.issues}
    if site.case.shaped or codes not in ({"type"}, {"enum"}):
        return []
    name, declared = ("cast", policy.casts) if "type" in codes else ("enum_case", policy.enums)
    if name not in only or not all_covered(policy.lossless or declared, site.targets):
        return []
    fixes = []
    for path in site.targets:
        old, place = get(site.contract, path), site.contract_type.outline.place(path, site.contract)
        new = cast_of(site, old, place.types) if name == "cast" else option_of(old, place.choices)
        if new is MISSING or isinstance(new, (dict, list)) or not place.accepts(new):
            return []
        fixes.append(Fix(name, [{"op": "replace", "path": path, "value": new}]))
    return fixes


def _setting(site: FixContext, finders: dict[str, Finder]) -> Iterator[Fix]:
    for name, finder in finders.items():
        for path, value in finder(site):
            yield Fix(name, [set_value(site.contract, path, value)])


class _Chosen:
    """The fixes that are within tier 1's authority and keep out of each other's way."""

    def __init__(self, contract_type: ContractType) -> None:
        self._authority = authority_of(contract_type, Tier.DETERMINISTIC)
        self.fixes: dict[Fix, None] = {}
        self._written: set[str] = set()
        self._above: set[str] = set()

    def take(self, fixes: Iterable[Fix]) -> bool:
        before = len(self.fixes)
        for fix in fixes:
            paths = fix.paths
            if any(map(self._authority.denial, paths)):
                continue
            if fix.after is None and not (self.fixes and any(map(self._is_taken, paths))):
                self._written.update(paths)
                self._above.update(*map(lineage, paths))
            elif fix.after not in self.fixes:
                continue
            self.fixes[fix] = None
        return len(self.fixes) > before

    def _is_taken(self, path: str) -> bool:
        return path in self._above or not self._written.isdisjoint(lineage(path))
