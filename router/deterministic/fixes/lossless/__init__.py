"""`repair.lossless`: changes of form that keep every value and have one reading.

`spellings` and `nestings` list what a rejected value could also be read as, and `keys` what an
object's keys could. `search` combines them, and takes a reading only if no other one fits.
"""

from collections.abc import Container, Iterator

from .....schemas.json.pointer import covered, split
from ..fix import Fix
from ..site import Site
from .keys import KEY_ALIAS, KEY_FIXES
from .search import EMPTY_OPTIONAL, RANKS, Hints, Search, TooManyReadings
from .spot import Spot

NAMES = frozenset({*(name for rank in RANKS for name in rank), *KEY_FIXES, EMPTY_OPTIONAL})


def lossless(site: Site, only: Container[str]) -> Iterator[Fix]:
    contract_type, policy = site.contract_type, site.contract_type.policy
    if site.case.shaped or not (site.targets and (policy.lossless or policy.key_aliases)):
        return
    root = Spot(site, site.contract, contract_type.outline.root)
    try:
        reading = Search(only if policy.lossless else {KEY_ALIAS}).mended(root, _hints(site))
    except (TooManyReadings, RecursionError):
        return
    declared = (*policy.resolvers, *policy.aliases, *policy.convert)
    for fix in reading.fixes:
        # A value that another fix has just laid bare waits a round, for the type's own fixes.
        if declared and fix.after and any(covered(declared, path) for path in fix.paths):
            continue
        if fix.by == KEY_ALIAS or all(covered(policy.lossless, path) for path in fix.paths):
            yield fix


def _hints(site: Site) -> Hints:
    """The issues' paths as a tree, so that the search passes over all that is sound."""
    tree: dict[str, Hints] = {}
    for path in site.targets:
        node: Hints = tree
        *above, last = "root", *split(path)
        for key in above:
            node = None if node is None else node.setdefault(key, {})
        if node is not None:
            node[last] = None
    return tree["root"]
