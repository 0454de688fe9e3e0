"""What tier 2 may do with a key: rename it, move it one level, remove it or add it.

The model only chooses among the options that are worked out here, so each must be one that the
schema and the policy allow.
"""

from collections.abc import Iterator

from ....schemas.contract_type import ContractType
from ....schemas.json.pointer import child, covered, get, lineage, parent, split
from ....schemas.json.values import MISSING, Json
from ....schemas.json_schema import forms
from ....schemas.json_schema.index import SchemaNode
from ....schemas.patch import Operation, Tier
from ...applier.authority import authority_of

_MOST_PLACES = 12


def absent_keys(contract_type: ContractType, contract: Json, path: str) -> Iterator[str]:
    """The keys that an unknown key could be renamed to: unused, allowed, and fit for its value."""
    authority = authority_of(contract_type, Tier.MICRO_PATCH)
    holder, value = get(contract, parent(path)), get(contract, path)
    place = contract_type.schema_index.place(parent(path), contract)
    for key in place.names if isinstance(holder, dict) else ():
        free = key not in holder and authority.denial(child(parent(path), key)) is None
        if free and place.member(key, holder).accepts(value):
            yield key


def other_levels(contract_type: ContractType, contract: Json, path: str) -> dict[str, str]:
    """Where an unknown key could move, one level up or down, as `{label: pointer}`.

    For example, a stray `/city` may give `{"address.city": "/address/city"}`.
    """
    authority, privacy = authority_of(contract_type, Tier.MICRO_PATCH), contract_type.privacy
    here, key = parent(path), split(path)[-1]
    found = {}
    for holder in _holders(contract_type, contract, path):
        if privacy and privacy.reaches(child(holder, key)):
            # The key is private in that place, so its value must not be shown to a model.
            return {}
        changed = holder if get(contract, holder) is MISSING else child(holder, key)
        if authority.denial(changed) is None:
            inside = holder != "" and parent(holder) == here
            label = f"{split(holder)[-1]}.{key}" if inside else f"{key}, one level up"
            found[label] = child(holder, key)
    # If there are too many places, offer none. Given only some, a model would pick one even if the
    # right one is missing.
    return found if len(found) <= _MOST_PLACES else {}


def _holders(contract_type: ContractType, contract: Json, path: str) -> Iterator[str]:
    """The paths of the other objects that an unknown key could move into.

    For `/a/b/key`, we try `/a`, and each object that the schema allows in `/a/b`, even if absent.
    """
    index, here = contract_type.schema_index, parent(path)
    key, value, own = split(path)[-1], get(contract, path), get(contract, here)
    if not isinstance(own, dict):
        return
    outer = [each for each in lineage(here)[1:3] if isinstance(get(contract, each), dict)]
    for holder in outer[:1]:
        if _takes(index.place(holder, contract), get(contract, holder), key, value):
            yield holder
    place = index.place(here, contract)
    for name in place.names:
        inner = own.get(name, MISSING)
        if name == key or not (inner is MISSING or isinstance(inner, dict)):
            continue
        below = place.member(name, own)
        if _takes(below, {} if inner is MISSING else inner, key, value):
            yield child(here, name)


def _takes(place: SchemaNode, holder: dict[str, Json], key: str, value: Json) -> bool:
    """Whether the schema allows this key and value to be added to the object `holder`.

    A free map of plain values, such as `env`, would take any stray key, so it does not count.
    """
    if key in holder or "object" not in place.types:
        return False
    if key not in place.names and not (
        isinstance(value, dict | list) and place.describes(key, holder)
    ):
        return False
    return place.member(key, holder).accepts(value)


def moved(contract: Json, path: str, to: str) -> list[Operation]:
    """The operations that move a key, creating the object that it moves into if needed."""
    move: Operation = {"op": "move", "from": path, "path": to}
    if get(contract, parent(to)) is MISSING:
        return [{"op": "add", "path": parent(to), "value": {}}, move]
    return [move]


def is_removable(contract_type: ContractType, contract: Json, path: str) -> bool:
    """Whether the key exists, is optional in the schema, and is covered by `remove`."""
    holder = get(contract, parent(path))
    if not (path and isinstance(holder, dict) and (key := split(path)[-1]) in holder):
        return False
    if not covered(authority_of(contract_type, Tier.MICRO_PATCH).remove, path):
        return False
    place = contract_type.schema_index.place(parent(path), contract)
    return key not in place.names or not place.requires(key, holder)


def has_remedy(contract_type: ContractType, contract: Json, path: str) -> bool:
    """Whether an unknown key could be moved or removed."""
    return (
        is_removable(contract_type, contract, path)
        or next(absent_keys(contract_type, contract, path), None) is not None
        or bool(other_levels(contract_type, contract, path))
    )


def surplus_keys(contract_type: ContractType, contract: Json, path: str) -> list[str]:
    """For an object that matches several `oneOf` branches, each key whose removal cures that."""
    value, place = get(contract, path), contract_type.schema_index.place(path, contract)
    telling = {key for form in place.flat for key in forms.required_keys(form)}
    return [
        key
        for key in value
        if key in telling
        and place.accepts({name: item for name, item in value.items() if name != key})
    ]


def lacking_keys(contract_type: ContractType, contract: Json, path: str) -> list[list[str]]:
    """For an object that fits no branch of its union, the keys that each branch still needs."""
    value, place = get(contract, path), contract_type.schema_index.place(path, contract)
    lacking = {
        tuple(sorted(forms.required_keys(form) - value.keys())): None
        for form in place.flat
        if "object" in forms.types(form)
        and not any(False in forms.of_property(form, key) for key in value)
    }
    return [] if () in lacking else list(map(list, lacking))
