"""What tier 2 may do with a key itself: move its value to an absent key, or take it away."""

from collections.abc import Iterator

from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import child, covered, get, parent, split
from ...schemas.json.values import Json
from ...schemas.patch import Tier
from ..applier.grants import authority_of


def absent_keys(contract_type: ContractType, contract: Json, path: str) -> Iterator[str]:
    """The keys beside an unknown one that are free, and could hold its value as it is."""
    authority = authority_of(contract_type, Tier.MICRO_PATCH)
    holder, value = get(contract, parent(path)), get(contract, path)
    place = contract_type.outline.place(parent(path), contract)
    for key in place.names if isinstance(holder, dict) else ():
        free = key not in holder and authority.denial(child(parent(path), key)) is None
        if free and place.member(key, holder).accepts(value):
            yield key


def is_removable(contract_type: ContractType, contract: Json, path: str) -> bool:
    """Whether `remove` covers a key that is there, and the schema can do without it."""
    holder = get(contract, parent(path))
    if not (path and isinstance(holder, dict) and (key := split(path)[-1]) in holder):
        return False
    if not covered(authority_of(contract_type, Tier.MICRO_PATCH).remove, path):
        return False
    place = contract_type.outline.place(parent(path), contract)
    return key not in place.names or not place.requires(key, holder)


def has_remedy(contract_type: ContractType, contract: Json, path: str) -> bool:
    """Whether an unknown key could be moved or removed."""
    absent = absent_keys(contract_type, contract, path)
    return is_removable(contract_type, contract, path) or next(absent, None) is not None
