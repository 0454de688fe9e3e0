"""Answers what the schema allows at one path of a contract: which types, options and keys.

    index.place("/lines/0/unit", contract).choices  # ["kg", "g"]

The answers guide a repair, and never replace validation. The document is optional. If it is given,
its tags (such as `"kind": "circle"`) select the branch of each union on the way down.

The functions at the end need no document. They list the fields that a schema declares, and find
those that a policy's pattern names.
"""

from bisect import bisect
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from ..json import pointer as pointers
from ..json.values import MISSING, Json, as_json
from ..text.spelling import nearest
from . import forms
from .dialects import normalize
from .excerpts import excerpt
from .forms import ANY_OTHER, Flat, Form, Walker
from .normal_form import COMBINATORS, NormalSchema, Schema

_FLATTENED = ("$ref", *COMBINATORS)


class SchemaIndex:
    """Looks up what a JSON Schema allows at a path. A plain schema may not refer to other files."""

    def __init__(self, schema: Schema | NormalSchema) -> None:
        self.schema = schema if isinstance(schema, NormalSchema) else normalize(schema)
        self.walker = Walker(self.schema)
        self.root = SchemaNode(self.walker, [(self.schema.root,)], {})

    @cached_property
    def known_keys(self) -> frozenset[str]:
        """Every key that the schema names anywhere. Any other key in a contract may be data."""
        return frozenset(forms.named_keys(tuple(self.schema.everything)))

    def place(self, pointer: str, document: Json = MISSING) -> "SchemaNode":
        """The node for the value at `pointer`, whether or not the document has a value there."""
        place = self.root
        for key in pointers.split(pointer):
            place, document = place.member(key, document), pointers.member(document, key)
        return place

    def types(self, pointer: str, document: Json = MISSING) -> frozenset[str]:
        """The JSON types allowed at `pointer`. If `number` is allowed, `integer` is not listed."""
        return self.place(pointer, document).types

    def choices(self, pointer: str, document: Json = MISSING) -> list[Json]:
        """A copy of `SchemaNode.choices` at `pointer`, which the caller may edit."""
        return deepcopy(self.place(pointer, document).choices)

    def offered(self, pointer: str, document: Json = MISSING) -> list[Json]:
        """The options at `pointer` that come from a type's `choices` or a rule's `candidates`.

        A plain schema has no such options. `IndexWithOptions` overrides this method.
        """
        return []

    def at(self, pointer: str, document: Json = MISSING) -> dict[str, Json]:
        """A self-contained schema for the value at `pointer`, or `{}` if anything is allowed."""
        found = self.walker.reach(pointer, document)
        objects = [form for form in self.walker.flatten(found) if "object" in forms.types(form)]
        tagged = self.walker.by_tag(objects, pointers.get(document, pointer))
        if len(tagged) < len(objects):
            found = [
                tuple({k: v for k, v in node.items() if k not in _FLATTENED} for node in form)
                for form in tagged
            ]
        own: dict[str, Json] = as_json(excerpt(self.walker, found))
        return own

    def accepts(self, pointer: str, value: Json, document: Json = MISSING) -> bool:
        """Whether the schema allows `value` at `pointer`."""
        return self.place(pointer, document).accepts(value)

    def names(self, pointer: str, document: Json) -> set[str]:
        """The keys that the schema names for the object at `pointer`."""
        return set(self.place(pointer, document).names)

    def masked(self, pointer: str, document: Json) -> str:
        """The pointer with `*` for each key that the schema does not name, which may be data."""
        place, masked = self.root, ""
        for key in pointers.split(pointer):
            if isinstance(document, dict | list):
                in_list = isinstance(document, list)
            else:
                in_list = place.types - {"null"} == {"array"}
            named = forms.is_index(key) if in_list else key in place.names
            masked = pointers.child(masked, key if named else "*")
            place, document = place.member(key, document), pointers.member(document, key)
        return masked

    def has_room(self, pointer: str, document: Json) -> bool:
        """Whether the list or object at `pointer` could hold one more member. True if unsure."""
        container = pointers.get(document, pointer)
        if not isinstance(container, dict | list):
            return True
        flat = self.walker.flatten(self.walker.reach(pointer, document, certain=True))
        kind = forms.type_of(container)
        left = [form for form in self.walker.by_tag(flat, container) if kind in forms.types(form)]
        return not left or not all(forms.is_full(form, container) for form in left)


class SchemaNode:
    """What the schema allows at one path. Each property is computed once and cached.

    Start from `SchemaIndex.root` and go down with `member`. Paths to which the same schemas apply
    share one node, through the `cache` that all the nodes of an index have in common.
    """

    def __init__(
        self, walker: Walker, found: list[Form], cache: dict[object, "SchemaNode"]
    ) -> None:
        self.walker, self.forms, self._cache = walker, found, cache
        self._members: dict[object, SchemaNode] = {}

    @cached_property
    def flat(self) -> list[Flat]:
        return self.walker.flatten(self.forms)

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types allowed here. If `number` is allowed, `integer` is not listed."""
        each = map(forms.types, self.flat)
        return frozenset().union(*(t - {"integer"} if "number" in t else t for t in each))

    @cached_property
    def choices(self) -> list[Json]:
        """The values that the schema lists here, except null. Do not edit the result.

        It is empty if the schema also allows values that it does not list.
        """
        return [value for value in self.walker.listed(self.forms) if value is not None]

    @cached_property
    def options(self) -> list[str]:
        """The strings in any branch's `enum` or `const`, even if another allows any string."""
        listed = (value for form in self.flat for value in forms.values(form) or ())
        return list(dict.fromkeys(value for value in listed if isinstance(value, str)))

    @cached_property
    def names(self) -> dict[str, None]:
        """The keys that the schema names for an object here, as an ordered set."""
        flat = self.walker.possible(self.forms)
        return dict.fromkeys(key for form in flat for key in forms.named_keys(form))

    @cached_property
    def titles(self) -> set[str]:
        """Each `title` that all the branches share, not counting a branch that allows only null."""
        full = (form for form in self.flat if forms.types(form) != {"null"})
        each = [{str(node["title"]) for node in form if "title" in node} for form in full]
        return set.intersection(*each) if each else set()

    def keywords(self, name: str) -> list[Json]:
        """Every value that the schemas at this path give to one keyword, such as `format`."""
        return [node[name] for form in self.flat for node in form if name in node]

    def allows_type(self, value: Json) -> bool:
        name = forms.type_of(value)
        return name in self.types or (name == "integer" and "number" in self.types)

    def accepts(self, value: Json) -> bool:
        try:
            for form in self.forms:
                if self.walker.accepts(form, value):
                    return True
        except (ValueError, ArithmeticError):  # the value is not JSON, or its exponent is too large
            pass
        return False

    def requires(self, key: str, holder: dict[str, Json]) -> bool:
        """Whether `key` is required in every union branch that the object `holder` may fit."""
        return all(forms.requires(form, key) for form in self.walker.by_tag(self.objects, holder))

    def is_entry(self, key: str) -> bool:
        """Whether the key is an entry of a map, as opposed to a key that the schema names."""
        return key not in self.names

    def describes(self, key: str, holder: dict[str, Json]) -> bool:
        """Whether the schema names the key, or constrains its value as an entry of a map."""
        if key in self.names:
            return True
        return any(n not in (True, {}) for form in self.member(key, holder).forms for n in form)

    def member(self, key: str, container: Json = MISSING) -> "SchemaNode":
        """The node for one key or index. In a union, `container` is used to select the branch."""
        slot: str | int | None = None  # the cache key, shared by members that have the same schemas
        if isinstance(container, dict):
            slot = key if key in self.names else None
        elif isinstance(container, list) and (index := pointers.index_of(key)) is not None:
            slot = bisect(self._item_boundaries, index)
        if (node := self._members.get(slot)) is None:
            found = self.walker.step(self.forms, key, container)
            node = SchemaNode(self.walker, found, self._cache)
            node = self._cache.setdefault(forms.cache_key(found), node)
            if slot is not None and len(self.objects) < 2 and not self.has_conditions:
                self._members[slot] = node
        return node

    @cached_property
    def objects(self) -> list[Flat]:
        """The branches in `flat` that allow an object."""
        return [form for form in self.flat if "object" in forms.types(form)]

    @cached_property
    def has_conditions(self) -> bool:
        """Whether a member's schema may depend on the other members, as under `if`."""
        return bool(self.keywords("if") or self.keywords("dependentSchemas"))

    @cached_property
    def _item_boundaries(self) -> list[int]:
        """The sorted indexes at which an item may have a different schema from the item before."""
        fixed = max(map(forms.fixed_items, self.flat), default=0)
        return sorted({*range(1, fixed + 1), *self.keywords("maxItems")})


# Listing a schema's fields, and matching a policy's patterns against them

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
    """The paths in the schema that a pattern matches, with `*` for list items and unnamed keys.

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
            # After `**`, any key would match in some free-form object. So prefer the objects that
            # name the key, and report a key that looks like a typo.
            if key in known:
                places = {place: flat for place, flat in places.items() if key in _names(flat)}
            elif nearest(key, known, cutoff=0.8):
                return _no_match(index, keys, depth, places)
        below = {
            pointers.child(place, name): inner
            for place, flat in places.items()
            for name in ([*_names(flat), key] if key == ANY_OTHER else [key])
            if (inner := _declared(walker, flat, name)) and (name != "-" or name in _names(flat))
        }
        if not below:
            return _no_match(index, keys, depth, places)
        places = below
    return list(places)


def _at_any_depth(walker: Walker, places: dict[str, list[Flat]]) -> dict[str, list[Flat]]:
    """The given paths and every path below them. A repeated subschema is listed only once."""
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
    """Yield (path, is a leaf) for each field that the schema declares at or below `place`.

    In a recursive schema, the path at which the recursion starts again counts as a leaf.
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
    """The ids of the schemas that describe keys or items. Callers use them to detect recursion."""
    return frozenset(id(n) for form in flat for n in form if _has(n, _ABOUT_KEYS + _ABOUT_ITEMS))


def _declared_members(walker: Walker, flat: list[Flat]) -> dict[str, list[Flat]]:
    return {name: inner for name in _names(flat) if (inner := _declared(walker, flat, name))}


def _names(flat: list[Flat]) -> list[str]:
    """The keys and list indexes that the schemas name, plus `*` if other members have a schema."""
    names: list[str] = []
    for form in flat:
        names += forms.named_keys(form)
        names += map(str, range(forms.fixed_items(form)))
        others = [*forms.of_other_properties(form), forms.of_item(form, ANY_OTHER)]
        if any(isinstance(node, dict) and node for other in others for node in other):
            names.append(ANY_OTHER)
    return list(dict.fromkeys(names))


def _declared(walker: Walker, flat: list[Flat], key: str) -> list[Flat]:
    """The schemas that are declared for one key or index.

    A branch that lists other keys, and accepts this one only because it is open, adds nothing.
    """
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


def _no_match(
    index: SchemaIndex, keys: tuple[str, ...], depth: int, places: dict[str, list[Flat]]
) -> NoMatch:
    """Describe a pattern whose key at `depth` matches nothing below the `places`.

    To suggest a valid pattern, we try respelling that key, and putting a forgotten `*` before it.
    """
    head, key, tail = keys[:depth], keys[depth], keys[depth + 1 :]
    # Leave out keys whose schema is `false`. Suggesting such a key would fail to match again, and
    # recurse forever.
    members = (_declared_members(index.walker, flat) for flat in places.values())
    known = list(dict.fromkeys(name for each in members for name in each))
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
