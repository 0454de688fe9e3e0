"""Fixes to whole items: restored from a source in the context or, as a last resort, dropped."""

from collections.abc import Iterator, Sequence

from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue
from ....schemas.json.pointer import (
    child,
    get,
    join,
    members,
    names,
    parent,
    related,
    split,
    within,
)
from ....schemas.json.values import MISSING, Context, Json, same
from ....schemas.patch import Operation, Tier
from ....schemas.references import Collection, References
from ....schemas.text.spelling import bare, nearest
from ...applier.grants import authority_of
from ...applier.rfc6902 import set_value
from .fix import Candidate, Fix, FixContext
from .lossless.keys import routes

_MISSPELLED = 0.85  # `due_dat` for `due_date`, but not `max_results` for `min_results`


def restored(
    contract_type: ContractType, contract: Json, issues: Sequence[Issue], context: Context
) -> Iterator[Fix]:
    """The source's own records for missing items, and its values for failing ones."""
    for pattern, where in contract_type.policy.restore.items():
        authority = authority_of(contract_type, Tier.DETERMINISTIC)
        collection, source = Collection.of(pattern), get(dict(context), where)
        if not isinstance(source, dict if collection.field is None else list):
            continue
        held, places = dict(members(source)), collection.places(source).items()
        records = {name: held[place] for name, place in places if place is not None}
        patch: list[Operation] = []
        for path, value in (
            *_values(collection, records, contract, issues),
            *_missing(contract_type, collection, records, contract, issues),
        ):
            taken = any(related(path, operation["path"]) for operation in patch)
            if not taken and authority.denial(path) is None:
                patch.append(set_value(contract, path, value))
        if patch:
            yield Fix(f"restore:{where}", patch)


def _values(
    collection: Collection, records: dict[Json, Json], contract: Json, issues: Sequence[Issue]
) -> Iterator[tuple[str, Json]]:
    depth = len(split(collection.path))
    places = collection.places(get(contract, collection.path)).items()
    name_at = {str(place): name for name, place in places if place is not None}
    for issue in issues:
        for path in (issue.target, *issue.suspects) if issue.kind != "semantic" else ():
            keys = split(path)[depth:]
            # A whole item is never written over: it may hold more than the source's record does.
            if within(path, collection.path) and len(keys) > 1 and keys[0] in name_at:
                value = get(records.get(name_at[keys[0]]), join(keys[1:]))
                if value is not MISSING and not same(value, get(contract, path)):
                    yield path, value


def _missing(
    contract_type: ContractType,
    collection: Collection,
    records: dict[Json, Json],
    contract: Json,
    issues: Sequence[Issue],
) -> Iterator[tuple[str, Json]]:
    items = get(contract, collection.path)
    if not isinstance(items, dict if collection.field is None else list):
        return
    # References are checked only once the schema fits, and a fix that cures no issue ends tier 1.
    if not any(i.code == "dangling_reference" or i.target == collection.path for i in issues):
        return
    present = collection.places(items)
    links = References(contract_type.spec.references, contract).links
    wanted = dict.fromkeys(link.name for link in links if link.collection == collection)
    absent = (name for name in wanted if name in records and name not in present)
    for index, name in enumerate(absent, len(items)):  # at the end, so that no item shifts
        yield child(collection.path, name if collection.field is None else index), records[name]


def dropped(site: FixContext) -> list[Fix]:
    """The removal of each item that has an issue listed in `repair.drop`, if nothing needs it."""
    contract_type, contract, issues = site.contract_type, site.contract, site.case.issues
    paths = {
        issue.path
        for issue in issues
        for pattern, codes in contract_type.policy.drop.items()
        if issue.kind == "local" and issue.code in codes and names(pattern, issue.path)
    }
    if not paths:
        return []
    needed = {link.item for link in References(contract_type.spec.references, contract).links}
    authority = authority_of(contract_type, Tier.DETERMINISTIC)
    free = [
        path
        for path in paths - needed
        if get(contract, path) is not MISSING
        and authority.denial(path) is None
        and not _may_be_known(site, path)
    ]
    # Last first, so that no removal shifts the next.
    free.sort(key=lambda path: [(len(key), key) for key in split(path)], reverse=True)
    patch = [{"op": "remove", "path": path} for path in free]
    return [Fix("drop", patch)] if patch else []


def _may_be_known(site: FixContext, path: str) -> bool:
    """Whether an unknown key may be a known one in disguise, or has no known one beside it."""
    holder, key = get(site.contract, parent(path)), split(path)[-1]
    place = site.contract_type.outline.place(parent(path), site.contract)
    if not isinstance(holder, dict) or key in place.names or holder[key] is None:
        return False
    if place.names and holder.keys().isdisjoint(place.names) and not place.describes(key, holder):
        return True
    spot = Candidate(site, holder, place, parent(path))
    aliased = (get(holder, join(route)) for _, route in routes(spot, key))
    if spot.hides_known_key(key, holder) or any(not same(holder[key], v) for v in aliased):
        return True
    absent = [bare(name) for name in place.names if name not in holder]
    return nearest(bare(key), absent, cutoff=_MISSPELLED) is not None
