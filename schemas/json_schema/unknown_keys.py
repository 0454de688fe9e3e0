"""Finds unknown keys that probably stand for a known one.

JSON Schema and pydantic both let an object have keys that they do not list, and a consumer ignores
those. That is harmless for `"why": "tidy up"`. It is dangerous for `"dryRun": true` where the
schema has `dry_run`: the call is valid, and it writes. So `KeyCheck` reports an unknown key that
respells, mistypes, flattens or wraps a known one, and every key of an object that has no known key
at all. The issue is the one that a closed object would give, so the same fixes repair it.

The check runs on every valid contract, so it has to be fast. What it needs to know about a place in
the schema is computed when a contract first reaches that place, and then cached. It skips the parts
of a contract in which the schema itself refuses unknown keys.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, filterfalse, islice, repeat
from typing import TypeAlias

from ..issue import MAX_ISSUES, Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json, dumps, same
from ..text.spelling import typos
from ..text.words import bare
from . import forms
from .forms import Flat, Form, Walker
from .index import SchemaNode
from .normal_form import SchemaObject

Route: TypeAlias = tuple[str, ...]
"""The keys that lead from an object to a known value in it, such as ("options", "dry_run")."""

WRAPPERS = (
    *("answer", "output", "response", "result", "results", "structured_output", "final_result"),
    *("args", "arguments", "input", "kwargs", "parameters", "params", "properties"),
    *("tool_input", "json_tool_call", "json", "data", "payload", "object", "root"),
    *("element", "item", "items", "list", "value", "values"),
)
"""Keys that only wrap a value. Any other key, such as `rejected_draft`, may carry meaning."""

_BARE_WRAPPERS = frozenset(map(bare, WRAPPERS))
_BETWEEN_STEPS = re.compile(r"[.\[\]/:]|__")
_KEY_IN_TEXT = re.compile(r"""[{,]\s*+["']?([^"'{},:]{1,100}+)["']?\s*+:""")
_CONTAINERS = (dict, list)
_MAX_CACHED = 512
_MAX_SIGNATURE = 2000
_NONE_KNOWN = "this property is not allowed in an object that has none of the known ones"


class KeyCheck:
    """Finds misspelled and misplaced keys for a contract type. `aliases` are its `key_aliases`."""

    def __init__(self, walker: Walker, aliases: Mapping[str, Mapping[str, str]]) -> None:
        self.walker, self._aliases = walker, aliases
        # The ids of the schemas that contain an object which silently accepts unlisted keys.
        self.open_schemas = walker.schema.containing(_is_open)
        self._nodes: dict[object, _KeyNode] = {}
        self._root = self.node([(walker.root,)])

    def issues(self, contract: Json) -> list[Issue]:
        found: dict[str, str] = {}
        if self._root.is_checked:
            self._root.check(contract, [], found)
        for pattern, aliases in self._aliases.items():
            for path, holder in pointers.find(contract, pattern):
                for alias, name in aliases.items() if isinstance(holder, dict) else ():
                    if alias in holder and not same(holder[alias], holder.get(name, MISSING)):
                        found[pointers.child(path, alias)] = _stands_for_message((name,))
        return [Issue("additional_properties", *each) for each in found.items()] if found else []

    def known(self, alternatives: Sequence[Form], holder: dict[str, Json]) -> "KnownKeys":
        """The known keys of the object `holder`, given the schemas that apply at its path."""
        return self.node(alternatives).known(holder)

    def node(self, alternatives: Iterable[Form]) -> "_KeyNode":
        # Drop the branches that give this value no schema or that forbid it, as `Walker.step` does.
        found = {tuple(map(id, form)): form for form in alternatives if form and False not in form}
        if (key := tuple(found)) not in self._nodes:
            self._nodes[key] = _KeyNode(self, list(found.values()))
        return self._nodes[key]


class KnownKeys:
    """The keys that the schema knows for one object.

    In a union, `candidates` are the branches that the object's tags (such as `"kind": "circle"`)
    select. `meant` are the candidates whose required keys the object has, and only their keys count
    as known. A candidate may have been ruled out just because a required key is misspelled, so
    unknown keys are compared with the keys of all the candidates.
    """

    def __init__(self, check: KeyCheck, meant: list[Flat], candidates: list[Flat]) -> None:
        self._check, self._meant = check, meant
        self._all = check.walker.conditioned([*meant, *candidates], MISSING)
        self._order = list(dict.fromkeys(k for form in self._all for k in forms.named_keys(form)))
        own = check.walker.conditioned(meant, MISSING)
        self.names = frozenset(key for form in own for key in forms.named_keys(form))
        self._lists_keys = bool(meant) and all(map(forms.declared_keys, meant))
        self._requires_any = all(map(forms.required_keys, meant))
        self._has_patterns = any("patternProperties" in node for form in meant for node in form)
        self._members: dict[str | None, _KeyNode] = {}

    def hidden_by(self, key: str, holder: dict[str, Json]) -> Route | None:
        """The path of the known key that an unknown `key` may stand for, or None.

        An unknown key that only repeats the known key's value is harmless, and gives None.
        """
        value, name = holder[key], bare(key)
        for route in self._routes.get(name, ()):  # `dryRun`, or the flattened `options.dry_run`
            if not same(value, _at(holder, route)):
                return route
        if name in self._routes:
            return None  # the key only repeats the known key's value
        for route in self._inner_keys.get(name, ()):  # such as `dry_run` outside its `options`
            if _at(holder, route) in (MISSING, None):
                return route
        head, *steps = _BETWEEN_STEPS.split(key)
        # A path used as a key, such as `stops[0].town`.
        for route in self._routes.get(bare(head), ()) if steps else ():
            is_container = self.member(route[0]).types & {"array", "object"}
            if is_container and not same(value, _at(holder, (*route, *filter(None, steps)))):
                return route
        for inner, given in chain(zip(steps, repeat(value)), _keys_inside(value)):
            # A known key inside a wrapper, such as `{"arguments": {"dry_run": true}}`.
            for route in self._routes.get(bare(inner), ()):
                found = _at(holder, route)
                is_absent = found in (MISSING, None)
                if is_absent or (name in _BARE_WRAPPERS and not same(given, found)):
                    return route
            # A known key split in two, such as `{"price": {"min": 5}}` for `min_price`.
            for joined in (name + bare(inner), bare(inner) + name):
                for route in self._routes.get(joined, ()):
                    if _at(holder, route) in (MISSING, None):
                        return route
        for typo in typos(name):  # a typo, such as `dry_rn`
            for known in self._by_typo.get(typo, ()):
                if holder.get(known) is None:
                    return (known,)
        return None

    def faults(self, holder: dict[str, Json]) -> Iterator[tuple[str, str]]:
        """Each unknown key of the object that should be reported, with its message."""
        unknown, hidden = [], {}
        for key in filterfalse(self.names.__contains__, holder) if self._lists_keys else ():
            # A key that has a schema in `additionalProperties` or `patternProperties` is known.
            if not self.member(key).is_described:
                unknown.append(key)
                if route := self.hidden_by(key, holder):
                    hidden[key] = route
        # If the object has no known key at all, report all its keys. Skip that if they resemble no
        # known key and the schema will report a missing required key anyway.
        none_known = len(unknown) == len(holder) and (hidden or not self._requires_any)
        for key in unknown if none_known else hidden:
            yield key, _stands_for_message(hidden[key]) if key in hidden else _NONE_KNOWN

    def member(self, key: str) -> "_KeyNode":
        name = key if key in self.names or self._has_patterns else None
        if (node := self._members.get(name)) is None:
            node = self._check.node(
                f for form in self._meant for f in forms.of_member(form, key, {})
            )
            if key in self.names or max(len(self._members), len(key)) < _MAX_CACHED:
                self._members[name] = node
        return node

    @cached_property
    def below(self) -> dict[str, "_KeyNode"]:
        """The known keys whose values may contain an object that needs checking."""
        return self.checked(key for key in self._order if key in self.names)

    def checked(self, keys: Iterable[str]) -> dict[str, "_KeyNode"]:
        return {key: node for key in keys if (node := self.member(key)).is_checked}

    @cached_property
    def plain(self) -> frozenset[str]:
        """The known keys whose values need no further check. An object with only these passes."""
        return self.names.difference(self.below)

    @cached_property
    def _routes(self) -> dict[str, list[Route]]:
        """The paths of the known keys, indexed by their letters and digits: `dryrun` for `dry_run`.

        A nested key is indexed with its parent, as in `optionsdryrun`.
        """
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
        """The paths of the known keys one level down, indexed by their letters and digits."""
        found: dict[str, list[Route]] = defaultdict(list)
        for name in self._order:
            for inner in self.member(name).object_keys:
                found[bare(inner)].append((name, inner))
        return {name: routes for name, routes in found.items() if name}


class _KeyNode(SchemaNode):
    """The schemas at one path, with the cached results of the unknown-key check there."""

    def __init__(self, check: KeyCheck, alternatives: list[Form]) -> None:
        super().__init__(check.walker, alternatives, {})
        self._check = check
        self.is_described = bool(alternatives)
        self._by_signature: dict[object, KnownKeys] = {}
        self._by_forms: dict[object, KnownKeys] = {}

    def check(self, value: Json, route: list[str | int], found: dict[str, str]) -> None:
        """Add to `found` a message for each faulty key inside `value`, which is at `route`."""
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
        """A fast path: true if all items are objects with only known keys that need no check."""
        try:
            if not self.is_checked or set().union(*items) <= self._always_plain:
                return True
            if not self._tags or self.has_conditions:
                return False
            # Objects with the same keys and tag values select the same union branches, so it is
            # enough to check one object of each kind.
            tags = [map(dict.get, items, repeat(tag)) for tag in self._tags]
            signatures = zip(map(tuple, items), *tags, strict=True)
            distinct = dict(zip(signatures, items, strict=True)).values()
        except TypeError:  # an item is not an object, or a tag's value is a list or an object
            return False
        return all(self.known(each).plain.issuperset(each) for each in distinct)

    def known(self, holder: dict[str, Json]) -> KnownKeys:
        """The known keys of one object. In a union, its tags and keys select the branches."""
        if self._only:
            return self._only
        if self.has_conditions:
            return self._chosen(holder)
        signature = (tuple(holder), *map(holder.get, self._tags))
        try:
            known = self._by_signature.get(signature)
        except TypeError:  # a tag's value is a list or an object, which cannot be hashed
            return self._chosen(holder)
        if known is None:
            known = self._chosen(holder)
            if len(self._by_signature) < _MAX_CACHED and len(repr(signature)) < _MAX_SIGNATURE:
                self._by_signature[signature] = known
        return known

    def _chosen(self, holder: dict[str, Json]) -> KnownKeys:
        tagged = self.walker.by_tag(self.objects, holder)
        whole = [form for form in tagged if holder.keys() >= forms.required_keys(form)] or tagged
        meant = self.walker.conditioned(whole, holder)
        key = forms.cache_key(meant), tuple(map(id, tagged))
        if (known := self._by_forms.get(key)) is None:
            known = KnownKeys(self._check, meant, tagged)
            if len(self._by_forms) < _MAX_CACHED:
                self._by_forms[key] = known
        return known

    @cached_property
    def is_checked(self) -> bool:
        """Whether a value here may contain an object that silently accepts unlisted keys."""
        return any(id(schema) in self._check.open_schemas for form in self.forms for schema in form)

    @cached_property
    def object_keys(self) -> frozenset[str]:
        return frozenset(key for form in self.objects for key in forms.named_keys(form))

    @cached_property
    def _only(self) -> KnownKeys | None:
        """The known keys of every object here, or None if they depend on the object."""
        return None if len(self.objects) > 1 or self.has_conditions else self._chosen({})

    @cached_property
    def _always_plain(self) -> frozenset[str]:
        """The keys that every union branch knows, and whose values need no further check."""
        if self.has_conditions or not self.objects:
            return frozenset()
        each = [KnownKeys(self._check, [form], []) for form in self.objects]
        shared = frozenset.intersection(*(known.names for known in each))
        return frozenset(k for k in shared if not any(e.member(k).is_checked for e in each))

    @cached_property
    def _tags(self) -> list[str]:
        """The keys that can select a branch, because branches list different values for them."""
        listed = defaultdict(set)
        for form in self.objects:
            for key in forms.declared_keys(form):
                if values := self.walker.listed([forms.of_property(form, key)]):
                    listed[key].add(dumps(values))
        return [key for key, each in listed.items() if len(each) > 1]

    @cached_property
    def _items(self) -> list["_KeyNode"]:
        """The node of each of a list's `prefixItems`, followed by the node of all later items."""
        fixed = max(map(forms.fixed_items, self.flat), default=0)
        return [
            self._check.node(
                inner for form in self.flat for inner in forms.of_member(form, str(at), [])
            )
            for at in range(fixed + 1)
        ]


def _is_open(node: SchemaObject) -> bool:
    return bool(node.get("properties")) and "additionalProperties" not in node


def _stands_for_message(route: Route) -> str:
    return f"this property is not allowed, since it may stand for {'.'.join(route)[:100]}"


def _at(holder: dict[str, Json], route: Route) -> Json:
    return pointers.get(holder, pointers.join(route))


def _keys_inside(value: Json) -> Iterator[tuple[str, Json]]:
    """Yield (key, value) at any depth. For a key inside a JSON string, the value is that string."""
    for each in pointers.walk(value):
        if isinstance(each, dict):
            yield from each.items()
        elif isinstance(each, str) and each.lstrip().startswith(("{", "[", "```")):
            yield from ((key, each) for key in _KEY_IN_TEXT.findall(each))
