"""Unknown keys that hide a known one.

JSON Schema and pydantic both let an object have keys that they do not list, and a consumer ignores
those. That is harmless for `"why": "tidy up"`. It is not for `"dryRun": true` where the schema has
`dry_run`: the call is valid, and it writes. So `KeyCheck` reports an unknown key that respells,
mistypes, flattens or wraps a known one, and every key of an object that has no known key at all.
The issue is the one that a closed object would give, so the same fixes mend it.

The check runs on every valid contract. It therefore works out what it needs once for each place in
the schema, only when a contract first reaches that place, and skips the parts of a contract in
which the schema itself refuses unknown keys.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, filterfalse, islice, repeat
from typing import TypeAlias

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json, dumps, same
from ..limits import MAX_ISSUES
from ..text.spelling import bare, typos
from .dialect import Schema, subschemas
from .schema_index import forms
from .schema_index.forms import Flat, Form
from .schema_index.walk import Walker, members

Route: TypeAlias = tuple[str, ...]

WRAPPERS = (
    *("answer", "output", "response", "result", "results", "structured_output", "final_result"),
    *("args", "arguments", "input", "kwargs", "parameters", "params", "properties"),
    *("tool_input", "json_tool_call", "json", "data", "payload", "object", "root"),
    *("element", "item", "items", "list", "value", "values"),
)
"""Keys that say only "here it is". Any other, such as `rejected_draft`, may say something more."""

_BARE_WRAPPERS = frozenset(map(bare, WRAPPERS))
_BETWEEN_STEPS = re.compile(r"[.\[\]/:]|__")
_KEY_IN_TEXT = re.compile(r"""[{,]\s*+["']?([^"'{},:]{1,100}+)["']?\s*+:""")
_CONTAINERS = (dict, list)
_MAX_CACHED = 512
_MAX_SIGNATURE = 2000
_NONE_KNOWN = "this property is not allowed in an object that has none of the known ones"


class KeyCheck:
    """Finds the hidden keys of contracts. `aliases` are a type's `key_aliases`."""

    def __init__(self, walker: Walker, aliases: Mapping[str, Mapping[str, str]]) -> None:
        self.walker, self._aliases = walker, aliases
        self._nodes: dict[object, _Node] = {}
        self._root = self.node([(walker.root,)])

    def issues(self, contract: Json) -> list[Issue]:
        found: dict[str, str] = {}
        if self._root.is_checked:
            self._root.check(contract, [], found)
        for pattern, aliases in self._aliases.items():
            for path, holder in pointers.find(contract, pattern):
                for alias, name in aliases.items() if isinstance(holder, dict) else ():
                    if alias in holder and not same(holder[alias], holder.get(name, MISSING)):
                        found[pointers.child(path, alias)] = _hides((name,))
        return [Issue("additional_properties", *each) for each in found.items()] if found else []

    def known(self, alternatives: Sequence[Form], holder: dict[str, Json]) -> "KnownKeys":
        """The keys of an object that stands at a place with these forms."""
        return self.node(alternatives).known(holder)

    def node(self, alternatives: Iterable[Form]) -> "_Node":
        # As in `Walker.step`, a branch that says nothing of a member yields to one that does.
        found = {tuple(map(id, form)): form for form in alternatives if form and False not in form}
        if (key := tuple(found)) not in self._nodes:
            self._nodes[key] = _Node(self, list(found.values()))
        return self._nodes[key]

    def has_open_object(self, schema: Schema) -> bool:
        """Whether an object that lists its keys, and takes others in silence, can be inside."""
        nodes = subschemas(schema)
        return any(_is_open(node) or node.get("$ref") in self._open_definitions for node in nodes)

    @cached_property
    def _open_definitions(self) -> set[str]:
        found, users = [], defaultdict(set)
        for reference, schema in self.walker.definitions():
            for node in subschemas(schema):
                users[node.get("$ref")].add(reference)
                found += [reference] * _is_open(node)
        for reference in found:
            found += users.pop(reference, ())
        return set(found)


class KnownKeys:
    """What the forms that an object is meant for say about its keys.

    `rivals` are the forms that it would be meant for too if it had their required keys. It may
    well have them, in disguise.
    """

    def __init__(self, check: KeyCheck, meant: list[Flat], rivals: list[Flat]) -> None:
        self._check, self._meant = check, meant
        self._all = check.walker.conditioned([*meant, *rivals], MISSING)
        self._order = list(dict.fromkeys(k for form in self._all for k in forms.named_keys(form)))
        own = check.walker.conditioned(meant, MISSING)
        self.names = frozenset(key for form in own for key in forms.named_keys(form))
        self._lists_keys = bool(meant) and all(map(forms.declared_keys, meant))
        self._requires_any = all(map(forms.required_keys, meant))
        self._has_patterns = any("patternProperties" in node for form in meant for node in form)
        self._members: dict[str | None, _Node] = {}

    def hidden_by(self, key: str, holder: dict[str, Json]) -> Route | None:
        """The known key whose value an unknown one may hold, where the object lacks that value."""
        value, name = holder[key], bare(key)
        for route in self._routes.get(name, ()):  # `dryRun`, or `options.dry_run`
            if not same(value, _at(holder, route)):
                return route
        if name in self._routes:
            return None  # it only says the same again
        for route in self._inner_keys.get(name, ()):  # `dry_run`, outside its `options`
            if _at(holder, route) in (MISSING, None):
                return route
        head, *steps = _BETWEEN_STEPS.split(key)
        for route in self._routes.get(bare(head), ()) if steps else ():  # `stops[0].town`
            is_container = self.member(route[0]).holds_members
            if is_container and not same(value, _at(holder, (*route, *filter(None, steps)))):
                return route
        for inner, given in chain(zip(steps, repeat(value)), _keys_inside(value)):
            for route in self._routes.get(bare(inner), ()):  # `{"arguments": {"dry_run": true}}`
                found = _at(holder, route)
                is_absent = found in (MISSING, None)
                if is_absent or (name in _BARE_WRAPPERS and not same(given, found)):
                    return route
            for joined in (name + bare(inner), bare(inner) + name):  # `{"price": {"min": 5}}`
                for route in self._routes.get(joined, ()):
                    if _at(holder, route) in (MISSING, None):
                        return route
        for typo in typos(name):  # `dry_rn`
            for known in self._by_typo.get(typo, ()):
                if holder.get(known) is None:
                    return (known,)
        return None

    def faults(self, holder: dict[str, Json]) -> Iterator[tuple[str, str]]:
        """Each unknown key that is an issue, with its message."""
        unknown, hidden = [], {}
        for key in filterfalse(self.names.__contains__, holder) if self._lists_keys else ():
            if not self.member(key).is_described:  # as it would be in a map
                unknown.append(key)
                if route := self.hidden_by(key, holder):
                    hidden[key] = route
        # An object that only lacks a required key has that issue already, and is sound with it.
        is_foreign = len(unknown) == len(holder) and (hidden or not self._requires_any)
        for key in unknown if is_foreign else hidden:
            yield key, _hides(hidden[key]) if key in hidden else _NONE_KNOWN

    def member(self, key: str) -> "_Node":
        name = key if key in self.names or self._has_patterns else None
        if (node := self._members.get(name)) is None:
            node = self._check.node(f for form in self._meant for f in members(form, key, {}))
            if key in self.names or max(len(self._members), len(key)) < _MAX_CACHED:
                self._members[name] = node
        return node

    @cached_property
    def below(self) -> dict[str, "_Node"]:
        """The known keys under which there is something to check."""
        return self.checked(key for key in self._order if key in self.names)

    def checked(self, keys: Iterable[str]) -> dict[str, "_Node"]:
        return {key: node for key in keys if (node := self.member(key)).is_checked}

    @cached_property
    def plain(self) -> frozenset[str]:
        """The other known keys. An object that has only these is sound."""
        return self.names.difference(self.below)

    @cached_property
    def _routes(self) -> dict[str, list[Route]]:
        """By their bare spelling, the known keys, and their own keys joined on to them."""
        found: dict[str, list[Route]] = defaultdict(list)
        for name in self._order:
            found[bare(name)].append((name,))
        for routes in self._inner_keys.values():
            for route in routes:
                found[bare("".join(route))].append(route)
        return {name: routes for name, routes in found.items() if name}

    @cached_property
    def _by_typo(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self._order:
            for typo in typos(bare(name)):
                found[typo].append(name)
        return found

    @cached_property
    def _inner_keys(self) -> dict[str, list[Route]]:
        found: dict[str, list[Route]] = defaultdict(list)
        for name in self._order:
            for inner in self.member(name).names:
                found[bare(inner)].append((name, inner))
        return {name: routes for name, routes in found.items() if name}


class _Node:
    """One place in the schema."""

    def __init__(self, check: KeyCheck, alternatives: list[Form]) -> None:
        self._check, self._walker, self._forms = check, check.walker, alternatives
        self.is_described = bool(alternatives)
        self._by_signature: dict[object, KnownKeys] = {}
        self._by_forms: dict[object, KnownKeys] = {}

    def check(self, value: Json, route: list[str | int], found: dict[str, str]) -> None:
        """Adds to `found` a message for each faulty key in the value, which is at `route`."""
        if type(value) is dict:
            known = self._only or self.known(value)
            below = known.below
            if not known.names.issuperset(value):
                room = max(MAX_ISSUES + 1 - len(found), 0)
                for key, message in islice(known.faults(value), room):
                    found[pointers.join([*route, key])] = message
                below = known.checked([key for key in value if type(value[key]) in _CONTAINERS])
            for key in below:
                if key in value:
                    below[key].check(value[key], [*route, key], found)
        elif type(value) is list:
            last = len(self._items) - 1
            if last == 0 and self._items[0]._are_plain(value):
                return
            for index, inner in enumerate(value):
                if (node := self._items[index if index < last else last]).is_checked:
                    node.check(inner, [*route, index], found)

    def _are_plain(self, items: list[Json]) -> bool:
        """A quick pass over the commonest list: one of objects that have only `plain` keys."""
        try:
            if not self.is_checked or set().union(*items) <= self._always_plain:
                return True
            if not self._tags or self._has_conditions:
                return False
            # Objects with the same keys and tags are meant for the same forms, so one will do.
            tags = [map(dict.get, items, repeat(tag)) for tag in self._tags]
            signatures = zip(map(tuple, items), *tags, strict=True)
            distinct = dict(zip(signatures, items, strict=True)).values()
        except TypeError:  # an item is no object, or a container stands where a tag may
            return False
        return all(self.known(each).plain.issuperset(each) for each in distinct)

    def known(self, holder: dict[str, Json]) -> KnownKeys:
        """In a union, an object's tags and its required keys say which branches it is meant for."""
        if self._only:
            return self._only
        if self._has_conditions:
            return self._chosen(holder)
        signature = (tuple(holder), *map(holder.get, self._tags))
        try:
            known = self._by_signature.get(signature)
        except TypeError:  # a list or an object stands where a tag may
            return self._chosen(holder)
        if known is None:
            known = self._chosen(holder)
            if len(self._by_signature) < _MAX_CACHED and len(repr(signature)) < _MAX_SIGNATURE:
                self._by_signature[signature] = known
        return known

    def _chosen(self, holder: dict[str, Json]) -> KnownKeys:
        tagged = self._walker.by_tag(self._objects, holder)
        whole = [form for form in tagged if holder.keys() >= forms.required_keys(form)] or tagged
        meant = self._walker.conditioned(whole, holder)
        key = tuple(tuple(map(id, form)) for form in meant), tuple(map(id, tagged))
        if (known := self._by_forms.get(key)) is None:
            known = KnownKeys(self._check, meant, tagged)
            if len(self._by_forms) < _MAX_CACHED:
                self._by_forms[key] = known
        return known

    @cached_property
    def is_checked(self) -> bool:
        return any(self._check.has_open_object(schema) for form in self._forms for schema in form)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(key for form in self._objects for key in forms.named_keys(form))

    @cached_property
    def holds_members(self) -> bool:
        return any(forms.types(form) & {"array", "object"} for form in self._flat)

    @cached_property
    def _flat(self) -> list[Flat]:
        return self._walker.flatten(self._forms)

    @cached_property
    def _objects(self) -> list[Flat]:
        return [form for form in self._flat if "object" in forms.types(form)]

    @cached_property
    def _has_conditions(self) -> bool:
        return any("if" in n or "dependentSchemas" in n for form in self._objects for n in form)

    @cached_property
    def _only(self) -> KnownKeys | None:
        """The keys of every object here, where that does not depend on the object."""
        return None if len(self._objects) > 1 or self._has_conditions else self._chosen({})

    @cached_property
    def _always_plain(self) -> frozenset[str]:
        """The keys that are `plain` here, whichever form an object is meant for."""
        if self._has_conditions or not self._objects:
            return frozenset()
        each = [KnownKeys(self._check, [form], []) for form in self._objects]
        shared = frozenset.intersection(*(known.names for known in each))
        return frozenset(k for k in shared if not any(e.member(k).is_checked for e in each))

    @cached_property
    def _tags(self) -> list[str]:
        """The keys whose values can choose a branch: two branches list different ones."""
        listed = defaultdict(set)
        for form in self._objects:
            for key in forms.declared_keys(form):
                if values := self._walker.listed([forms.of_property(form, key)]):
                    listed[key].add(dumps(values))
        return [key for key, each in listed.items() if len(each) > 1]

    @cached_property
    def _items(self) -> list["_Node"]:
        """The places of a list's fixed items, and last that of all the others."""
        fixed = max(map(forms.fixed_items, self._flat), default=0)
        return [
            self._check.node(inner for form in self._flat for inner in members(form, str(at), []))
            for at in range(fixed + 1)
        ]


def _is_open(node: dict[str, Json]) -> bool:
    return bool(node.get("properties")) and "additionalProperties" not in node


def _hides(route: Route) -> str:
    return f"this property is not allowed, since it may stand for {'.'.join(route)[:100]}"


def _at(holder: dict[str, Json], route: Route) -> Json:
    return pointers.get(holder, pointers.join(route))


def _keys_inside(value: Json) -> Iterator[tuple[str, Json]]:
    """Every key at any depth, with its value. In JSON that is quoted, only the keys are read."""
    pending = [value]
    for each in pending:
        if isinstance(each, dict):
            yield from each.items()
            pending += each.values()
        elif isinstance(each, list):
            pending += each
        elif isinstance(each, str) and each.lstrip().startswith(("{", "[", "```")):
            yield from ((key, each) for key in _KEY_IN_TEXT.findall(each))
