"""A type's `closed` patterns, written into its schema.

Several schemas may describe one object, as under `allOf`. So each that lists properties is closed
over the keys of all that may apply with it. The branches of one union never apply together.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from ..json import pointer as pointers
from ..json.values import Json
from .dialect import DEFS, Schema, map_subschemas, subschemas
from .schema_index import forms

Node: TypeAlias = dict[str, Json]
Ahead: TypeAlias = pointers.Tails
"""What is left of each pattern at one place. An empty rest means that the place is closed."""

_HERE: Ahead = frozenset({()})
_FOR_KEYS = ("additionalProperties", "unevaluatedProperties")
_FOR_ITEMS = ("items", "unevaluatedItems")
_ABOUT_MEMBERS = {
    *("properties", "patternProperties", "required", "dependentRequired", "dependentSchemas"),
    *("prefixItems", *_FOR_KEYS, *_FOR_ITEMS),
}


def close(normal: Node, patterns: Iterable[str]) -> Node:
    """A schema in `dialect`'s one form, with the objects at and below the patterns closed.

    An object that invites other keys stays open.
    """
    return _close(normal, patterns, (False,))


def as_hashed(normal: Node, patterns: Iterable[str], closed: Node) -> Node:
    """What a closed schema's hash is taken of, given what `close` made of it.

    Stored outcomes have the hash of a form that closes `additionalProperties: true` too.
    """
    if any(node.get(key) in (True, {}) for node in subschemas(normal) for key in _FOR_KEYS):
        return _close(normal, patterns, (False, True, {}))
    return closed


def _close(normal: Node, patterns: Iterable[str], no_invitation: tuple[Schema, ...]) -> Node:
    closer = _Closer(normal.get("$defs", {}), no_invitation)
    plain = {key: value for key, value in normal.items() if key != "$defs"}
    root: Json = closer.rewrite(
        plain, [], pointers.spread(frozenset(map(pointers.split, patterns)))
    )
    while closer.pending:
        name, node, beside, ahead = closer.pending.pop()
        closer.defs[name] = closer.rewrite(node, beside, ahead)
    return {**root, "$defs": closer.defs} if closer.defs else {**root}


class _Closer:
    def __init__(self, given: dict[str, Schema], no_invitation: tuple[Schema, ...]) -> None:
        self.defs: dict[str, Schema] = {}
        self.pending: list[tuple[str, Schema, list[Node], Ahead]] = []
        self._given, self._no_invitation = given, no_invitation
        self._names: dict[tuple[str, frozenset[int], Ahead], str] = {}

    def rewrite(self, node: Schema, beside: list[Node], ahead: Ahead) -> Schema:
        """`beside` has the other schemas that may apply to the same value."""
        if isinstance(node, bool):
            return node
        if not ahead:
            new = map_subschemas(node, lambda inner: self.rewrite(inner, [], ahead))
            return new | ({"$ref": self._define(node["$ref"], [], ahead)} if "$ref" in node else {})
        # What `if`, `not` and `contains` ask must stay as it is, or closing would allow more.
        asked: Node = {k: node[k] for k in ("if", "not", "contains", "propertyNames") if k in node}
        new = node | map_subschemas(asked, lambda inner: self.rewrite(inner, [], frozenset()))
        groups = _in_place(node)
        for keyword, name in groups:
            others = (
                inner for key, group in groups.items() if key != (keyword, name) for inner in group
            )
            company = [*beside, *self._spread([node], deep=False), *self._spread(others)]
            if keyword == "$ref":
                new[keyword] = self._define(node[keyword], company, ahead)
            elif keyword != "if":
                done = [self.rewrite(inner, company, ahead) for inner in groups[keyword, name]]
                if name is not None:
                    new[keyword] = new[keyword].copy()
                    new[keyword][name] = done[0]
                else:
                    new[keyword] = done if keyword.endswith("Of") else done[0]
        everyone = [*beside, *self._spread([node])]
        new |= self._properties(node, everyone, ahead) | self._items(node, everyone, ahead)
        stays_open = () not in ahead or not _lists_its_keys(node) or self._invites(everyone)
        return new if stays_open else _shut(new, everyone)

    def _invites(self, everyone: list[Node]) -> bool:
        others = (node.get(keyword, False) for node in everyone for keyword in _FOR_KEYS)
        return any(rule not in self._no_invitation for rule in others)

    def _properties(self, node: Node, everyone: list[Node], ahead: Ahead) -> Node:
        listed = node.get("properties", {})
        # A pattern may single out one key of a map, which then needs a schema of its own.
        wild = {forms.ANY_OTHER, pointers.ANY_DEPTH}
        heads = sorted({rest[0] for rest in ahead if rest} - {*wild, *listed})
        singled = {key: {"allOf": own} for key in heads if (own := _described(node, key))}
        new: Node = {}
        if named := listed | singled:
            new["properties"] = {
                key: self._member(inner, _on(everyone, key), ahead, key)
                for key, inner in named.items()
            }
        others = [other for other in everyone if other is not node]
        rest = [
            *(s for n in others for k, s in n.get("properties", {}).items() if k not in listed),
            *(s for n in others for s in n.get("patternProperties", {}).values()),
            *(n[keyword] for n in others for keyword in _FOR_KEYS if keyword in n),
        ]
        if patterned := node.get("patternProperties"):
            overlap = [*rest, *patterned.values()]
            new["patternProperties"] = {
                pattern: self._member(inner, [*overlap, *_matching(listed, pattern)], ahead, None)
                for pattern, inner in patterned.items()
            }
        return new | {k: self._member(node[k], rest, ahead, None) for k in _FOR_KEYS if k in node}

    def _items(self, node: Node, everyone: list[Node], ahead: Ahead) -> Node:
        fixed = list(node.get("prefixItems", ()))
        if isinstance(node.get("items"), dict):
            heads = (rest[0] for rest in ahead if rest and rest[0].isdigit())
            last = max(map(int, filter(forms.is_index, heads)), default=-1)
            fixed += [node["items"]] * (last + 1 - len(fixed))
        rest = [
            *(s for n in everyone for s in n.get("prefixItems", [])[len(fixed) :]),
            *(n[keyword] for n in everyone for keyword in _FOR_ITEMS if keyword in n),
        ]
        new: Node = {k: self._member(node[k], rest, ahead, None) for k in _FOR_ITEMS if k in node}
        if fixed:
            new["prefixItems"] = [
                self._member(inner, _on(everyone, index), ahead, str(index))
                for index, inner in enumerate(fixed)
            ]
        return new

    def _member(self, node: Schema, sharing: list[Schema], ahead: Ahead, key: str | None) -> Schema:
        if () not in ahead:
            ahead = pointers.spread(pointers.advance(ahead, key))
        beside = self._spread(inner for inner in sharing if inner is not node)
        return self.rewrite(node, beside, _HERE if () in ahead else ahead)

    def _spread(self, nodes: Iterable[Schema], *, deep: bool = True) -> list[Node]:
        """The schemas that speak of members, among these and all that may apply in their place."""
        pending, seen = list(nodes), {}
        for node in pending:
            if isinstance(node, dict) and id(node) not in seen:
                seen[id(node)] = node
                if deep and "$ref" in node:
                    pending.append(self._given[node["$ref"].removeprefix(DEFS)])
                if deep:
                    groups = _in_place(node).items()
                    pending += (s for key, group in groups if key[0] != "$ref" for s in group)
        return [node for node in seen.values() if node.keys() & _ABOUT_MEMBERS]

    def _define(self, reference: str, beside: list[Node], ahead: Ahead) -> str:
        """A definition is written once for each company that it is used in."""
        stem = reference.removeprefix(DEFS)
        distinct = {id(node): node for node in beside}
        identity = stem, frozenset(distinct), ahead
        if identity not in self._names:
            name = f"{stem}-closed+{len(self.defs)}" if stem in self.defs else stem
            self._names[identity], self.defs[name] = name, True
            self.pending.append((name, self._given[stem], list(distinct.values()), ahead))
        return DEFS + self._names[identity]


def _in_place(node: Node) -> dict[tuple[str, str | int | None], list[Schema]]:
    """The schemas that may apply to the same value, in groups of alternatives."""
    groups: dict[tuple[str, str | int | None], list[Schema]] = {}
    if "$ref" in node:
        groups["$ref", None] = [{"$ref": node["$ref"]}]
    groups |= {(k, None): node[k] for k in ("anyOf", "oneOf") if k in node}
    groups |= {(k, None): [node[k]] for k in ("if", "then", "else") if k in node}
    for keyword in ("allOf", "dependentSchemas"):
        groups |= {(keyword, name): [s] for name, s in pointers.members(node.get(keyword))}
    return groups


def _on(everyone: list[Node], key: str | int) -> list[Schema]:
    return [inner for node in everyone for inner in forms.own_member(node, key)]


def _described(node: Node, key: str) -> list[Schema]:
    return [inner for inner in forms.own_member(node, key) if isinstance(inner, dict) and inner]


def _matching(listed: dict[str, Schema], pattern: str) -> Iterator[Schema]:
    alone = {"patternProperties": {pattern: True}}
    return (inner for key, inner in listed.items() if forms.own_member(alone, key))


def _lists_its_keys(node: Node) -> bool:
    """An empty list beside `additionalProperties` is how generators write a free object."""
    given = node.get("additionalProperties")
    return given is not False and "properties" in node and bool(node["properties"] or given is None)


def _shut(new: Node, everyone: list[Node]) -> Node:
    keys = forms.named_keys(tuple(everyone))
    for node in everyone:
        needs = node.get("dependentRequired", {})
        keys += [*node.get("dependentSchemas", ()), *needs, *(k for v in needs.values() for k in v)]
    patterns = [pattern for node in everyone for pattern in node.get("patternProperties", ())]
    for keyword, names in (("properties", keys), ("patternProperties", patterns)):
        if more := {name: True for name in names if name not in new.get(keyword, ())}:
            new[keyword] = new.get(keyword, {}) | more
    return new | {"additionalProperties": False}
