"""Rewrites a schema so that objects under a type's `closed` patterns refuse unlisted keys.

Adding `additionalProperties: false` everywhere would be wrong, because several schemas may describe
one object. In `{"allOf": [A, B]}`, a closed A would refuse the keys of B. So the rewrite tracks
each schema's *peers*: the other schemas that may apply to the same value. A closed schema also
lists the keys of its peers. The branches of one union are not peers of one another.

The rewrite also tracks `tails`, the part of each pattern that is still to be matched at the current
place. An empty tail means that this place and everything below it is closed.
"""

from collections.abc import Iterable, Iterator

from ..json import pointer as pointers
from ..json.pointer import Tails
from ..json.values import Json
from . import forms
from .normal_form import DEFS, NormalSchema, Schema, SchemaObject, map_subschemas, same_value_groups

_CLOSED_HERE: Tails = frozenset({()})
_FOR_KEYS = ("additionalProperties", "unevaluatedProperties")
_FOR_ITEMS = ("items", "unevaluatedItems")
_ABOUT_MEMBERS = {
    *("properties", "patternProperties", "required", "dependentRequired", "dependentSchemas"),
    *("prefixItems", *_FOR_KEYS, *_FOR_ITEMS),
}


def close(schema: NormalSchema, patterns: Iterable[str]) -> SchemaObject:
    """The schema with the objects at and below the patterns closed.

    An object stays open if it explicitly allows other keys, as with `additionalProperties: true`.
    """
    return _Closer(schema, closable=(False,)).run(patterns)


def closed_for_hash(
    schema: NormalSchema, patterns: Iterable[str], closed: SchemaObject
) -> SchemaObject:
    """The closed schema to hash for `schema_hash`. `closed` is what `close` returned.

    Unlike `close`, this also closes objects that have `additionalProperties: true`. Stored outcomes
    were hashed that way, and their hashes must keep matching.
    """
    if any(node.get(key) in (True, {}) for node in schema.everything for key in _FOR_KEYS):
        return _Closer(schema, closable=(False, True, {})).run(patterns)
    return closed


class _Closer:
    """Closes one schema: each object whose `additionalProperties` is absent or in `closable`."""

    def __init__(self, schema: NormalSchema, closable: tuple[Schema, ...]) -> None:
        self._schema, self._closable = schema, closable
        self._definitions: dict[str, Schema] = {}
        self._pending: list[tuple[str, Schema, list[SchemaObject], Tails]] = []
        self._names: dict[tuple[str, frozenset[int], Tails], str] = {}

    def run(self, patterns: Iterable[str]) -> SchemaObject:
        tails = pointers.spread(frozenset(map(pointers.split, patterns)))
        root: Json = self.rewrite(self._schema.root, [], tails)
        while self._pending:
            name, node, peers, tails = self._pending.pop()
            self._definitions[name] = self.rewrite(node, peers, tails)
        return {**root, "$defs": self._definitions} if self._definitions else {**root}

    def rewrite(self, node: Schema, peers: list[SchemaObject], tails: Tails) -> Schema:
        """A closed copy of `node`. `peers` are the other schemas that may apply to its value."""
        if isinstance(node, bool):
            return node
        if not tails:
            new = map_subschemas(node, lambda inner: self.rewrite(inner, [], tails))
            return new | ({"$ref": self._define(node["$ref"], [], tails)} if "$ref" in node else {})
        # Do not close the subschemas of these keywords. Closing the schema under `not`, for
        # example, would let more values through.
        left_open: SchemaObject = {
            k: node[k] for k in ("if", "not", "contains", "propertyNames") if k in node
        }
        new = node | map_subschemas(left_open, lambda inner: self.rewrite(inner, [], frozenset()))
        groups = same_value_groups(node)
        if "$ref" in node:
            groups = {("$ref", None): [{"$ref": node["$ref"]}], **groups}
        for keyword, name in groups:
            others = (
                inner for key, group in groups.items() if key != (keyword, name) for inner in group
            )
            inner_peers = [*peers, *_about_members([node]), *self._applicable(others)]
            if keyword == "$ref":
                new[keyword] = self._define(node[keyword], inner_peers, tails)
            elif keyword != "if":
                done = [self.rewrite(inner, inner_peers, tails) for inner in groups[keyword, name]]
                if name is not None:
                    new[keyword] = new[keyword].copy()
                    new[keyword][name] = done[0]
                else:
                    new[keyword] = done if keyword.endswith("Of") else done[0]
        applying = [*peers, *self._applicable([node])]
        new |= self._properties(node, applying, tails) | self._items(node, applying, tails)
        stays_open = (
            () not in tails or not _lists_its_keys(node) or self._allows_other_keys(applying)
        )
        return new if stays_open else _with_other_keys_refused(new, applying)

    def _allows_other_keys(self, applying: list[SchemaObject]) -> bool:
        others = (node.get(keyword, False) for node in applying for keyword in _FOR_KEYS)
        return any(rule not in self._closable for rule in others)

    def _properties(
        self, node: SchemaObject, applying: list[SchemaObject], tails: Tails
    ) -> SchemaObject:
        """Rewrite the subschemas for an object's values. `applying` is all the object's schemas."""
        listed = node.get("properties", {})
        # If a pattern names one key of a map, that key needs its own entry under `properties`.
        wild = {forms.ANY_OTHER, pointers.ANY_DEPTH}
        heads = sorted({rest[0] for rest in tails if rest} - {*wild, *listed})
        singled = {key: {"allOf": own} for key in heads if (own := _described(node, key))}
        new: SchemaObject = {}
        if named := listed | singled:
            new["properties"] = {
                key: self._member(inner, _schemas_of_member(applying, key), tails, key)
                for key, inner in named.items()
            }
        others = [other for other in applying if other is not node]
        rest = [
            *(s for n in others for k, s in n.get("properties", {}).items() if k not in listed),
            *(s for n in others for s in n.get("patternProperties", {}).values()),
            *(n[keyword] for n in others for keyword in _FOR_KEYS if keyword in n),
        ]
        if patterned := node.get("patternProperties"):
            overlap = [*rest, *patterned.values()]
            new["patternProperties"] = {
                pattern: self._member(inner, [*overlap, *_matching(listed, pattern)], tails, None)
                for pattern, inner in patterned.items()
            }
        return new | {k: self._member(node[k], rest, tails, None) for k in _FOR_KEYS if k in node}

    def _items(
        self, node: SchemaObject, applying: list[SchemaObject], tails: Tails
    ) -> SchemaObject:
        """Rewrite the subschemas for a list's items. `applying` is all the list's schemas."""
        fixed = list(node.get("prefixItems", ()))
        if isinstance(node.get("items"), dict):
            heads = (rest[0] for rest in tails if rest and rest[0].isdigit())
            last = max(map(int, filter(forms.is_index, heads)), default=-1)
            fixed += [node["items"]] * (last + 1 - len(fixed))
        rest = [
            *(s for n in applying for s in n.get("prefixItems", [])[len(fixed) :]),
            *(n[keyword] for n in applying for keyword in _FOR_ITEMS if keyword in n),
        ]
        new: SchemaObject = {
            k: self._member(node[k], rest, tails, None) for k in _FOR_ITEMS if k in node
        }
        if fixed:
            new["prefixItems"] = [
                self._member(inner, _schemas_of_member(applying, index), tails, str(index))
                for index, inner in enumerate(fixed)
            ]
        return new

    def _member(self, node: Schema, sharing: list[Schema], tails: Tails, key: str | None) -> Schema:
        """Rewrite a member's schema. `sharing` are the other schemas that may apply to that member.

        `key` is None for a schema that applies to any unnamed key or item.
        """
        if () not in tails:
            tails = pointers.spread(pointers.advance(tails, key))
        peers = self._applicable(inner for inner in sharing if inner is not node)
        return self.rewrite(node, peers, _CLOSED_HERE if () in tails else tails)

    def _applicable(self, nodes: Iterable[Schema]) -> list[SchemaObject]:
        """The schemas that constrain keys or items, among `nodes`, their branches and `$ref`s."""
        return _about_members(self._schema.applicable(nodes, with_if=True))

    def _define(self, reference: str, peers: list[SchemaObject], tails: Tails) -> str:
        """Return a `$ref` to a closed copy of a definition, and queue that copy if it is new.

        How a definition is closed depends on the other schemas that apply with it (`peers`) and on
        the patterns (`tails`), so each combination of those gets its own copy.
        """
        stem, defined = reference.removeprefix(DEFS), self._definitions
        distinct = {id(node): node for node in peers}
        identity = stem, frozenset(distinct), tails
        if identity not in self._names:
            name = f"{stem}-closed+{len(defined)}" if stem in defined else stem
            self._names[identity], defined[name] = name, True
            target = self._schema.target(reference)
            self._pending.append((name, target, list(distinct.values()), tails))
        return DEFS + self._names[identity]


def _about_members(nodes: list[SchemaObject]) -> list[SchemaObject]:
    return [node for node in nodes if node.keys() & _ABOUT_MEMBERS]


def _schemas_of_member(applying: list[SchemaObject], key: str | int) -> list[Schema]:
    return [inner for node in applying for inner in forms.own_member(node, key)]


def _described(node: SchemaObject, key: str) -> list[Schema]:
    return [inner for inner in forms.own_member(node, key) if isinstance(inner, dict) and inner]


def _matching(listed: dict[str, Schema], pattern: str) -> Iterator[Schema]:
    """The schemas of the listed properties whose names match a regular expression."""
    alone = {"patternProperties": {pattern: True}}
    return (inner for key, inner in listed.items() if forms.own_member(alone, key))


def _lists_its_keys(node: SchemaObject) -> bool:
    """Whether a schema lists its properties, but does not yet refuse other keys.

    Schema generators write a free-form object as `"properties": {}` beside `additionalProperties`.
    That does not count as listing properties.
    """
    given = node.get("additionalProperties")
    return given is not False and "properties" in node and bool(node["properties"] or given is None)


def _with_other_keys_refused(new: SchemaObject, applying: list[SchemaObject]) -> SchemaObject:
    """Add `additionalProperties: false`, but allow every key that a schema in `applying` names."""
    keys = forms.named_keys(tuple(applying))
    for node in applying:
        needs = node.get("dependentRequired", {})
        keys += [*node.get("dependentSchemas", ()), *needs, *(k for v in needs.values() for k in v)]
    patterns = [pattern for node in applying for pattern in node.get("patternProperties", ())]
    for keyword, names in (("properties", keys), ("patternProperties", patterns)):
        if more := {name: True for name in names if name not in new.get(keyword, ())}:
            new[keyword] = new.get(keyword, {}) | more
    return new | {"additionalProperties": False}
