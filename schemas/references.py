"""Checks names that must refer to an item in the contract, or to an identity outside it.

A type's `references` declares names of items. `/edges/*/subject: /entities/*` refers to an item by
its key in an object, and `/lines/*/sku: /products/*/sku` to an item of a list by one of its fields.

A type's `resolvers` declares names of identities, such as customers, which are looked up outside
the contract. `Table` is the resolver for a table of identities and their aliases.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from .issue import MAX_ISSUES, Issue
from .json.pointer import ANY_DEPTH, child, find, get, members, parent, split
from .json.values import Context, Json, show
from .text.spelling import respells
from .text.words import fold_name

Key = str | int

_MAX_CACHED_NAME = 500


@dataclass(frozen=True, slots=True)
class Collection:
    """The list or object that references point into. An item's name is its `field` or its key."""

    path: str
    field: str | None = None

    @classmethod
    def of(cls, pattern: str) -> "Collection":
        """Parse `/entities/*` or `/products/*/sku`. Raises ValueError for any other form."""
        keys = split(pattern)
        if keys.count("*") != 1 or "*" not in keys[-2:] or ANY_DEPTH in keys:
            raise ValueError(
                "expected the items' keys, such as /entities/*, or the field that names each "
                f"item of a list, such as /products/*/sku; got {pattern!r}"
            )
        if keys[-1] == "*":
            return cls(parent(pattern))
        return cls(parent(parent(pattern)), keys[-1])

    def places(self, items: Json) -> dict[Key, Key | None]:
        """Map each item's name to its key or index. A name that two items share maps to None."""
        if self.field is None:
            return {key: key for key, _ in members(items)}
        found: dict[Key, Key | None] = {}
        for key, item in members(items):
            name: Json = item.get(self.field) if isinstance(item, dict) else None
            if is_name(name):
                found[name] = None if name in found else key
        return found


def is_name(value: Json) -> bool:
    return type(value) in (str, int)


@dataclass(frozen=True, slots=True)
class Link:
    """A reference at `path`. `item` points to the item that it names, or is None if broken."""

    path: str
    name: Key
    collection: Collection
    item: str | None

    @property
    def holder(self) -> str:
        """The pointer of the object that has this reference, directly or in a list of names."""
        holder = parent(self.path)
        return parent(holder) if split(self.path)[-1].isdigit() else holder


class References:
    """The references in one contract."""

    def __init__(self, declared: Mapping[str, str], contract: Json) -> None:
        self._declared = {pattern: Collection.of(to) for pattern, to in declared.items()}
        self._contract = contract
        self._places = {c: c.places(get(contract, c.path)) for c in set(self._declared.values())}

    def _each(self) -> Iterator[tuple[str, Key, Collection]]:
        for pattern, collection in self._declared.items():
            for path, name in find(self._contract, pattern):
                if is_name(name):
                    yield path, name, collection

    def _all_resolve(self) -> bool:
        """A fast path: true if every reference certainly names exactly one item, false if unsure.

        It runs on every valid contract, so it avoids building pointers, which is most of the cost.
        """
        for pattern, collection in self._declared.items():
            if ANY_DEPTH in pattern:
                return False
            values = [self._contract]
            for key in split(pattern):
                if key == "*":
                    values = [item for value in values for _, item in members(value)]
                else:
                    step = child("", key)
                    values = [v.get(key) if isinstance(v, dict) else get(v, step) for v in values]
            places = self._places[collection]
            if any(is_name(name) and places.get(name) is None for name in values):
                return False
        return True

    @cached_property
    def links(self) -> list[Link]:
        found = []
        for path, name, collection in self._each():
            place = self._places[collection].get(name)
            item = None if place is None else child(collection.path, place)
            found.append(Link(path, name, collection, item))
        return found

    def item_at(self, path: str) -> tuple[str, Key] | None:
        """The pointer and name of the item that contains `path`, or None if no named item does."""
        for collection, places in self._places.items():
            if path.startswith(collection.path + "/"):
                key = split(path)[len(split(collection.path))]
                name = next((n for n, place in places.items() if str(place) == key), None)
                if name is not None:
                    return child(collection.path, key), name
        return None

    def broken(self) -> Iterator[Issue]:
        """An issue for each broken reference. Its kind is `identity`, so no model repairs it."""
        if self._all_resolve():
            return
        for path, name, collection in self._each():
            places = self._places[collection]
            if places.get(name) is not None:
                continue
            several = name in places
            keyed = collection.field is None and isinstance(name, str)
            yield Issue(
                "ambiguous_reference" if several else "dangling_reference",
                path,
                f"{show(name)} names {'several items' if several else 'no item'} of "
                f"{collection.path or 'the root'}",
                cause=child(collection.path, name) if keyed else None,
                kind="identity",
                question=f"Which item is {show(name)}?",
            )


@dataclass(frozen=True, slots=True)
class Matches:
    """A resolver's result: `exact` has the identities that match, and `near` has suggestions."""

    exact: Sequence[str] = ()
    near: Sequence[str] = ()


class Resolver(Protocol):
    """Finds the identities that a name may mean.

    Looking up an identity must return that identity. A plain list counts as exact matches.
    """

    def __call__(self, name: str, context: Context, /) -> Matches | Sequence[str]: ...


class Table:
    """A resolver that looks names up in a mapping from each identity to its aliases."""

    def __init__(self, aliases: Mapping[str, Iterable[str]]) -> None:
        self.identities = tuple(aliases)
        self._known = frozenset(aliases)
        self._by_name: dict[str, list[str]] = {}
        self._spellings: dict[str, list[str]] = {}
        for identity, others in aliases.items():
            for spelling in (identity, *others):
                name = fold_name(spelling)
                self._spellings.setdefault(name, []).append(spelling)
                if self._by_name.setdefault(name, [])[-1:] != [identity]:
                    self._by_name[name].append(identity)
        self._names = list(self._by_name)
        # Cache the fuzzy searches. Each one scans the whole table, and every round of repair
        # repeats the same searches.
        self._searched: dict[str, Matches] = {}

    def __call__(self, name: str, context: Context, /) -> Matches:
        if name in self._known:
            return Matches((name,))
        folded = fold_name(name)
        if exact := self._by_name.get(folded):
            if len(exact) > 1 or any(respells(name, each) for each in self._spellings[folded]):
                return Matches(tuple(exact))
            return Matches(near=tuple(exact))  # such as `MW`, where the table has `mW`
        found = self._searched.get(folded) or self._search(folded)
        if len(self._searched) >= 10 * MAX_ISSUES:
            self._searched.clear()
        if len(folded) <= _MAX_CACHED_NAME:
            self._searched[folded] = found
        return found

    def _search(self, folded: str) -> Matches:
        from rapidfuzz import fuzz, process  # slow to import, and most gates never need it

        found = process.extract(folded, self._names, scorer=fuzz.ratio, limit=5, score_cutoff=60)
        close = (name for name, _, _ in found)
        return Matches(near=tuple(dict.fromkeys(i for n in close for i in self._by_name[n])))
