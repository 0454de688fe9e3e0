"""The fields that a schema declares, and which of them a policy's pattern names."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...json import pointer as pointers
from ...json.values import MISSING
from ...text.spelling import nearest
from . import Outline, forms
from .forms import ANY_OTHER, Flat, Form
from .walk import Walker

_ABOUT_KEYS = ("properties", "patternProperties", "additionalProperties", "unevaluatedProperties")
_ABOUT_ITEMS = ("items", "prefixItems", "unevaluatedItems")


@dataclass(frozen=True, slots=True)
class Unknown:
    """Where a pattern left the schema: `holder` has only `keys`. `nearest` is a valid pattern."""

    holder: str
    keys: list[str]
    nearest: str | None


def matching(outline: Outline, pattern: str) -> list[str] | Unknown:
    """The places that a pattern names. In them, `*` is left for items and for unnamed keys.

    An object that lists properties is taken to have just those, though JSON Schema lets others in:
    otherwise no misspelling could ever be caught.
    """
    walker, keys = outline.walker, pointers.split(pattern)
    places = {"": walker.possible([(walker.root,)])}
    for depth, key in enumerate(keys):
        if key == pointers.ANY_DEPTH:
            places = _at_any_depth(walker, places)
            continue
        if keys[depth - 1 : depth] == (pointers.ANY_DEPTH,) and key != ANY_OTHER:
            # Somewhere in a large schema any key is allowed, which must not excuse a misspelling.
            known = list(dict.fromkeys(n for flat in places.values() for n in _names(flat)))
            if key in known:
                places = {place: flat for place, flat in places.items() if key in _names(flat)}
            elif nearest(key, known, cutoff=0.8):
                return Unknown(
                    pointers.join(keys[:depth]), known, _mended(outline, keys, depth, known)
                )
        below = {
            pointers.child(place, name): inner
            for place, flat in places.items()
            for name in ([*_names(flat), key] if key == ANY_OTHER else [key])
            if (inner := _declared(walker, flat, name)) and (name != "-" or name in _names(flat))
        }
        if not below:
            known = list(dict.fromkeys(n for flat in places.values() for n in _names(flat)))
            near = _mended(outline, keys, depth, known)
            return Unknown(pointers.join(keys[:depth]), known, near)
        places = below
    return list(places)


def _at_any_depth(walker: Walker, places: dict[str, list[Flat]]) -> dict[str, list[Flat]]:
    """The places and those below them. A part of the schema that recurs is listed only once."""
    found, seen = {}, set[int]()
    pending = list(places.items())
    for place, flat in pending:
        holders = {id(n) for form in flat for n in form if _has(n, _ABOUT_KEYS + _ABOUT_ITEMS)}
        if holders and holders <= seen:
            continue
        seen |= holders
        found[place] = flat
        below = ((name, _declared(walker, flat, name)) for name in _names(flat))
        pending += [(pointers.child(place, name), inner) for name, inner in below if inner]
    return found


def fields(outline: Outline, place: str = "") -> Iterator[tuple[str, bool]]:
    """Each declared place at or below `place`, and whether it is a leaf. Recursion ends as one."""
    walker = outline.walker

    def visit(here: str, flat: list[Flat], trail: frozenset[object]) -> Iterator[tuple[str, bool]]:
        shape = frozenset(
            id(n) for form in flat for n in form if _has(n, _ABOUT_KEYS + _ABOUT_ITEMS)
        )
        names = [] if shape in trail else _names(flat)
        below = {name: inner for name in names if (inner := _declared(walker, flat, name))}
        yield here, not below
        for name, inner in below.items():
            yield from visit(pointers.child(here, name), inner, trail | {shape})

    return visit(place, walker.possible(walker.reach(place, MISSING)), frozenset())


def children(outline: Outline, place: str, also: list[str]) -> list[str]:
    """The keys declared directly below `place`, then those of `also` that can be there."""
    walker = outline.walker
    flat = walker.possible(walker.reach(place, MISSING))
    return [key for key in dict.fromkeys([*_names(flat), *also]) if _declared(walker, flat, key)]


def has_enum(outline: Outline, place: str) -> bool:
    """Whether any branch lists values at or below `place`."""
    walker, seen = outline.walker, set()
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


def _names(flat: list[Flat]) -> list[str]:
    """The members that the forms describe."""
    names: list[str] = []
    for form in flat:
        names += forms.named_keys(form)
        names += map(str, range(forms.fixed_items(form)))
        others = [*forms.of_other_properties(form), forms.of_item(form, ANY_OTHER)]
        if any(isinstance(node, dict) and node for other in others for node in other):
            names.append(ANY_OTHER)
    return list(dict.fromkeys(names))


def _declared(walker: Walker, flat: list[Flat], key: str) -> list[Flat]:
    """The forms of one member, from the forms that have it in mind."""
    listed = [name for name in _names(flat) if name != ANY_OTHER]
    misspelled = key not in listed and nearest(key, listed, cutoff=0.8) is not None
    found: list[Form] = []
    for form in flat:
        # A schema without a `type` still shows which container it describes.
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


def _mended(outline: Outline, keys: tuple[str, ...], depth: int, known: list[str]) -> str | None:
    """The pattern with one key respelled, or a forgotten `*` put in, if that makes it valid."""
    head, key, tail = keys[:depth], keys[depth], keys[depth + 1 :]
    tries = [(*head, close, *tail)] if (close := nearest(key, known)) else []
    if ANY_OTHER in known and key != ANY_OTHER and head[-3:] != (ANY_OTHER,) * 3:
        tries.append((*head, ANY_OTHER, key, *tail))
    if not key and not tail and head:
        tries = [head]
    for pattern in map(pointers.join, tries):
        found = matching(outline, pattern)
        if not isinstance(found, Unknown):
            return pattern
        if found.nearest is not None:
            return found.nearest
    return None
