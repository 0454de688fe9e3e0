"""The fixes for whole items: `restore` copies them from a source, and `drop` removes them."""

from collections.abc import Iterator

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
from ....schemas.json.values import MISSING, Json, same
from ....schemas.patch import Operation, Tier
from ....schemas.references import Collection, References
from ....schemas.text.spelling import nearest
from ....schemas.text.words import bare
from ...applier.authority import authority_of
from ...applier.rfc6902 import set_value
from .fix import Candidate, Fix, FixContext
from .lossless import routes

# The least similarity for a misspelling: `due_dat` matches `due_date`, but `max_results` does not
# match `min_results`.
_MISSPELLED = 0.85


def restored(ctx: FixContext) -> Iterator[Fix]:
    """Copy missing items, and the right values for wrong ones, from a source in the context."""
    contract, context = ctx.contract, ctx.case.input.context
    authority = authority_of(ctx.contract_type, Tier.DETERMINISTIC)
    for pattern, where in ctx.contract_type.policy.restore.items():
        collection, source = Collection.of(pattern), get(dict(context), where)
        if not isinstance(source, dict if collection.field is None else list):
            continue
        held, places = dict(members(source)), collection.places(source).items()
        records = {name: held[place] for name, place in places if place is not None}
        patch: list[Operation] = []
        for path, value in (
            *_corrected_values(ctx, collection, records),
            *_missing_items(ctx, collection, records),
        ):
            taken = any(related(path, operation["path"]) for operation in patch)
            if not taken and authority.denial(path) is None:
                patch.append(set_value(contract, path, value))
        if patch:
            yield Fix(f"restore:{where}", patch)


def _corrected_values(
    ctx: FixContext, collection: Collection, records: dict[Json, Json]
) -> Iterator[tuple[str, Json]]:
    """Yield the source's value for each wrong value. `records` are the source's items by name."""
    contract, issues = ctx.contract, ctx.case.issues
    depth = len(split(collection.path))
    places = collection.places(get(contract, collection.path)).items()
    name_at = {str(place): name for name, place in places if place is not None}
    for issue in issues:
        for path in (issue.target, *issue.suspects) if issue.kind != "semantic" else ():
            keys = split(path)[depth:]
            # Never overwrite a whole item, because it may hold more than the source's record does.
            if within(path, collection.path) and len(keys) > 1 and keys[0] in name_at:
                value = get(records.get(name_at[keys[0]]), join(keys[1:]))
                if value is not MISSING and not same(value, get(contract, path)):
                    yield path, value


def _missing_items(
    ctx: FixContext, collection: Collection, records: dict[Json, Json]
) -> Iterator[tuple[str, Json]]:
    """Yield the source's record for each item that the contract refers to but lacks."""
    contract_type, contract, issues = ctx.contract_type, ctx.contract, ctx.case.issues
    items = get(contract, collection.path)
    if not isinstance(items, dict if collection.field is None else list):
        return
    # Wait until an issue asks for the item, because tier 1 stops after a fix that cures nothing.
    # Dangling references are reported only once the contract fits its schema.
    if not any(i.code == "dangling_reference" or i.target == collection.path for i in issues):
        return
    present = collection.places(items)
    links = References(contract_type.spec.references, contract).links
    wanted = dict.fromkeys(link.name for link in links if link.collection == collection)
    absent = (name for name in wanted if name in records and name not in present)
    for index, name in enumerate(absent, len(items)):  # at the end, so that no item shifts
        yield child(collection.path, name if collection.field is None else index), records[name]


def dropped(ctx: FixContext) -> list[Fix]:
    """Remove each item with an issue listed under `repair.drop`, unless something refers to it."""
    contract_type, contract, issues = ctx.contract_type, ctx.contract, ctx.case.issues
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
        and not _may_be_known(ctx, path)
    ]
    # Remove the last item first, so that no removal changes the index of another.
    free.sort(key=lambda path: [(len(key), key) for key in split(path)], reverse=True)
    patch = [{"op": "remove", "path": path} for path in free]
    return [Fix("drop", patch)] if patch else []


def _may_be_known(ctx: FixContext, path: str) -> bool:
    """Whether an unknown key may be a misspelled or nested known key, which must not be dropped.

    The answer is also True if the object has no known key at all.
    """
    holder, key = get(ctx.contract, parent(path)), split(path)[-1]
    place = ctx.contract_type.schema_index.place(parent(path), ctx.contract)
    if not isinstance(holder, dict) or key in place.names or holder[key] is None:
        return False
    if place.names and holder.keys().isdisjoint(place.names) and not place.describes(key, holder):
        return True
    candidate = Candidate(ctx, holder, place, parent(path))
    aliased = (get(holder, join(route)) for _, route in routes(candidate, key))
    if candidate.hides_known_key(key, holder) or any(not same(holder[key], v) for v in aliased):
        return True
    absent = [bare(name) for name in place.names if name not in holder]
    return nearest(bare(key), absent, cutoff=_MISSPELLED) is not None
