"""Tier 1's fixes: repairs of a parsed contract that need no model.

A fix runs only where the type's `repair` section allows it, and is recorded under its name.
`find_fixes` tries them in this order:

    restore                           items.py     copy from a source in the context
    resolver, alias                   values.py    look the value up in a table
    convert                           values.py    call the user's own function
    lossless                          lossless.py  the same values in another form (rewrites.py)
    enum_case, cast, default, forced  values.py and defaults.py
    derived                           the applier  recompute a derived field
    drop                              items.py     remove the item, as a last resort

To add another form in which models write a right value, add a function to `rewrites.py` and list it
in `RANKS` there. To add a fix that sets a value from somewhere else, write a function that takes a
`FixContext` and yields (path, value), and list it in `VALUE_FIXES` below. Stored outcomes contain
the names of fixes, so never rename one.
"""

from collections.abc import Callable, Container, Iterable, Iterator

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.json.pointer import all_covered, get, lineage
from ....schemas.json.values import MISSING, Json
from ....schemas.patch import Tier
from ...applier.apply import recompute
from ...applier.authority import authority_of
from ...applier.rfc6902 import set_value
from ...validator.choices import with_options
from . import defaults, items, lossless, values
from .fix import Fix, FixContext

ValueFix = Callable[[FixContext], Iterable[tuple[str, Json]]]

# If two fixes want to change the same value, the one that is listed first wins.
LOOKUPS: dict[str, ValueFix] = {"resolver": values.identities, "alias": values.aliases}
VALUE_FIXES: dict[str, ValueFix] = {
    "enum_case": values.enum_case,
    "cast": values.casts,
    "default": defaults.fill_defaults,
    "forced": values.forced,
}

FIXES = frozenset({*LOOKUPS, *VALUE_FIXES, *lossless.NAMES, "drop", "time_window"})
FIXES_WITH_A_SOURCE = ("convert:", "derived:", "restore:")
"""Prefixes of fixes' names. The rest of such a name says which function or source was used."""


def find_fixes(
    contract_type: ContractType, case: Case, only: Container[str] = lossless.NAMES
) -> list[Fix]:
    """Return the fixes for the case's current issues. Applying them may make more fixes possible.

    `only` limits which of the `lossless` fixes may be used. Raises CannotFix.
    """
    contract_type = with_options(contract_type, case)
    ctx, policy = FixContext(contract_type, case), contract_type.policy
    if policy.restore and (fix := next(items.restored(ctx), None)):
        return [fix]  # the source's own values are better than anything that we could infer
    chosen = _ChosenFixes(contract_type)
    if policy.resolvers or policy.aliases:
        chosen.take(_run(ctx, LOOKUPS))
    if policy.convert:
        chosen.take(values.converted(ctx))
    # Defaults wait until `lossless` finds nothing more, because a value that seems to be missing
    # may turn up under a misspelled key. `enum_case` and `cast` run at that point too, and so can
    # fix a value that `lossless` left because it had several valid readings.
    if not chosen.take(_shortcut(ctx, only) or lossless.search(ctx, only)):
        chosen.take(_run(ctx, VALUE_FIXES))
    if chosen.fixes:
        return list(chosen.fixes)  # the applier recomputes derived values after them
    derived: list[Fix] = []
    for repair in recompute(contract_type, case.contract, case.input.context)[1]:
        derived.append(Fix(repair.by, repair.patch, derived[-1] if derived else None))
    if any(ctx.is_failing(path) for fix in derived for path in fix.paths):
        return derived
    return items.dropped(ctx)


def _shortcut(ctx: FixContext, only: Container[str]) -> list[Fix]:
    """A fast path around the `lossless` search, for issues that one simple fix cures.

    Returns [] unless casts alone cure every issue, or `enum_case` alone does.
    """
    policy, codes = ctx.contract_type.policy, {issue.code for issue in ctx.issues}
    if ctx.case.shaped or codes not in ({"type"}, {"enum"}):
        return []
    name, declared = ("cast", policy.casts) if "type" in codes else ("enum_case", policy.enums)
    if name not in only or not all_covered(policy.lossless or declared, ctx.targets):
        return []
    fixes = []
    for path in ctx.targets:
        old = get(ctx.contract, path)
        place = ctx.contract_type.schema_index.place(path, ctx.contract)
        if name == "cast":
            new = values.cast_of(ctx, old, place.types)
        else:
            new = values.option_of(old, place.choices)
        if new is MISSING or isinstance(new, (dict, list)) or not place.accepts(new):
            return []
        fixes.append(Fix(name, [{"op": "replace", "path": path, "value": new}]))
    return fixes


def _run(ctx: FixContext, fixes: dict[str, ValueFix]) -> Iterator[Fix]:
    for name, find in fixes.items():
        for path, value in find(ctx):
            yield Fix(name, [set_value(ctx.contract, path, value)])


class _ChosenFixes:
    """Collects the fixes that tier 1 is allowed to make and that do not overlap."""

    def __init__(self, contract_type: ContractType) -> None:
        self._authority = authority_of(contract_type, Tier.DETERMINISTIC)
        self.fixes: dict[Fix, None] = {}
        self._written: set[str] = set()
        self._above: set[str] = set()  # the written paths and all their parents

    def take(self, fixes: Iterable[Fix]) -> bool:
        """Add each allowed fix that overlaps no earlier fix. Return True if any was added."""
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
