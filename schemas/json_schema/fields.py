"""Lists the fields that a schema declares, and finds those that a policy's pattern names."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..json import pointer as pointers
from ..json.values import MISSING
from ..text.spelling import nearest
from . import forms
from .forms import ANY_OTHER, Flat, Form, Walker
from .index import SchemaIndex

_ABOUT_KEYS = ("properties", "patternProperties", "additionalProperties", "unevaluatedProperties")
_ABOUT_ITEMS = ("items", "prefixItems", "unevaluatedItems")


@dataclass(frozen=True, slots=True)
class NoMatch:
    """Says where a pattern stopped matching the schema.

    `holder` is the start of the pattern that did match, and `keys` are the keys that exist there.
    `nearest` is a similar pattern that does match, if there is one.
    """

    holder: str
    keys: list[str]
    nearest: str | None


def matching(index: SchemaIndex, pattern: str) -> list[str] | NoMatch:
    """The places in the schema that a pattern names. Each has `*` for list items and unnamed keys.

    An object that lists properties is assumed to have no others, although JSON Schema allows them.
    Otherwise a misspelled key could never be caught.
    """
    walker, keys = index.walker, pointers.split(pattern)
    places = {"": walker.possible([(walker.root,)])}
    for depth, key in enumerate(keys):
        if key == pointers.ANY_DEPTH:
            places = _at_any_depth(walker, places)
            continue
        known = _names([form for flat in places.values() for form in flat])
        if keys[depth - 1 : depth] == (pointers.ANY_DEPTH,) and key != ANY_OTHER:
            # After `**`, some free-form object would accept any key. Still report a misspelling.
            if key in known:
                places = {place: flat for place, flat in places.items() if key in _names(flat)}
            elif nearest(key, known, cutoff=0.8):
                return _no_match(index, keys, depth, known)
        below = {
            pointers.child(place, name): inner
            for place, flat in places.items()
            for name in ([*_names(flat), key] if key == ANY_OTHER else [key])
            if (inner := _declared(walker, flat, name)) and (name != "-" or name in _names(flat))
        }
        if not below:
            return _no_match(index, keys, depth, known)
        places = below
    return list(places)


def _at_any_depth(walker: Walker, places: dict[str, list[Flat]]) -> dict[str, list[Flat]]:
    """The places and all places below them. A recurring part of the schema is listed only once."""
    found, seen = {}, set[int]()
    pending = list(places.items())
    for place, flat in pending:
        holders = _container_ids(flat)
        if holders and holders <= seen:
            continue
        seen |= holders
        found[place] = flat
        below = _declared_members(walker, flat)
        pending += [(pointers.child(place, name), inner) for name, inner in below.items()]
    return found


def fields(index: SchemaIndex, place: str = "") -> Iterator[tuple[str, bool]]:
    """Each declared place at or below `place`, with whether it is a leaf.

    Where the schema recurses, the repeated place counts as a leaf.
    """
    walker = index.walker

    def visit(here: str, flat: list[Flat], trail: frozenset[object]) -> Iterator[tuple[str, bool]]:
        shape = _container_ids(flat)
        below = {} if shape in trail else _declared_members(walker, flat)
        yield here, not below
        for name, inner in below.items():
            yield from visit(pointers.child(here, name), inner, trail | {shape})

    return visit(place, walker.possible(walker.reach(place, MISSING)), frozenset())


def children(index: SchemaIndex, place: str, also: list[str]) -> list[str]:
    """The keys declared directly below `place`, then the keys in `also` that are allowed there."""
    walker = index.walker
    flat = walker.possible(walker.reach(place, MISSING))
    return [key for key in dict.fromkeys([*_names(flat), *also]) if _declared(walker, flat, key)]


def has_enum(index: SchemaIndex, place: str) -> bool:
    """Whether any branch of the schema has an `enum` or a `const` at or below `place`."""
    walker, seen = index.walker, set()
    pending = walker.possible(walker.reach(place, MISSING))
    while pending:
        form = pending.pop()
        if forms.values(form):
            return True
        if (key := frozenset(map(id, form))) not in seen:
            seen.add(key)
            pending += [new for name in _names([form]) for new in _declared(walker, [form], name)]
    return False


def _has(node: dict[str, object], keywords: tuple[str, ...]) -> bool:
    return any(keyword in node for keyword in keywords)


def _container_ids(flat: list[Flat]) -> frozenset[int]:
    """The ids of the schemas that describe members. Meeting the same ids again means recursion."""
    return frozenset(id(n) for form in flat for n in form if _has(n, _ABOUT_KEYS + _ABOUT_ITEMS))


def _declared_members(walker: Walker, flat: list[Flat]) -> dict[str, list[Flat]]:
    return {name: inner for name in _names(flat) if (inner := _declared(walker, flat, name))}


def _names(flat: list[Flat]) -> list[str]:
    """The keys and fixed indexes that the forms name, and `*` if they describe other members."""
    names: list[str] = []
    for form in flat:
        names += forms.named_keys(form)
        names += map(str, range(forms.fixed_items(form)))
        others = [*forms.of_other_properties(form), forms.of_item(form, ANY_OTHER)]
        if any(isinstance(node, dict) and node for other in others for node in other):
            names.append(ANY_OTHER)
    return list(dict.fromkeys(names))


def _declared(walker: Walker, flat: list[Flat], key: str) -> list[Flat]:
    """The forms of one member, leaving out the forms of the container that merely tolerate it."""
    listed = [name for name in _names(flat) if name != ANY_OTHER]
    misspelled = key not in listed and nearest(key, listed, cutoff=0.8) is not None
    found: list[Form] = []
    for form in flat:
        # Even without a `type`, the keywords show whether an object or a list is meant.
        of_keys = any(_has(node, _ABOUT_KEYS) for node in form)
        of_items = any(_has(node, _ABOUT_ITEMS) for node in form)
        allowed = forms.types(form)
        if "array" in allowed and (of_items or not of_keys) and forms.is_index(key):
            found.append(forms.of_item(form, key))
        if "object" not in allowed or (of_items and not of_keys):
            continue
        if key == ANY_OTHER:
            candidates = forms.of_other_properties(form)
        else:
            candidates = [forms.of_property(form, key)]
        for member in candidates:
            described = any(node not in (True, {}) for node in member)
            if described or key in listed or not listed or (member and not misspelled):
                found.append(member)
    return walker.possible(found)


def _no_match(index: SchemaIndex, keys: tuple[str, ...], depth: int, known: list[str]) -> NoMatch:
    """Describe a pattern whose key at `depth` is not among the `known` keys there.

    To suggest a valid pattern, we try respelling that key, and putting a forgotten `*` before it.
    """
    head, key, tail = keys[:depth], keys[depth], keys[depth + 1 :]
    tries = [(*head, close, *tail)] if (close := nearest(key, known)) else []
    if ANY_OTHER in known and key != ANY_OTHER and head[-3:] != (ANY_OTHER,) * 3:
        tries.append((*head, ANY_OTHER, key, *tail))
    if not key and not tail and head:  # a stray slash at the end
        tries = [head]
    for pattern in map(pointers.join, tries):
        found = matching(index, pattern)
        if valid := found.nearest if isinstance(found, NoMatch) else pattern:
            return NoMatch(pointers.join(head), known, valid)
    return NoMatch(pointers.join(head), known, None)
