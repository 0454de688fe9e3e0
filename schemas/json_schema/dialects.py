"""Rewrites a user's schema to the normal form: draft 2020-12, with all `$defs` at the root.

This takes two passes. The first replaces the non-standard spellings of OpenAPI, Gemini and
JavaScript tools with standard ones, and keeps the draft and the references as they are. The
validation engine checks contracts against that result. The second pass translates older drafts to
2020-12, and gathers the target of every reference, from any file, under one `$defs`.
"""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias
from urllib.parse import quote

import jsonschema_rs as rs

from ..json.pointer import members
from ..json.values import Json, as_json, dumps
from .engine import for_engine, regex_for_engine
from .normal_form import DEFS, NormalSchema, Schema, SchemaObject, map_subschemas

Retrieve: TypeAlias = Callable[[str], Json]
"""Returns the schema that an absolute URI names, or raises."""
Respell: TypeAlias = Callable[[SchemaObject], SchemaObject]

ROOT_URI = "json-schema:///"

_ADDRESSING = {
    *("$anchor", "$defs", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "$vocabulary"),
    *("definitions", "discriminator", "id"),
}
_SINCE_2019 = {
    *("$dynamicRef", "dependentRequired", "dependentSchemas", "maxContains", "minContains"),
    *("prefixItems", "unevaluatedItems", "unevaluatedProperties"),
}
_DRAFTS = {
    rs.Draft4Validator: rs.Draft4,
    rs.Draft6Validator: rs.Draft6,
    rs.Draft7Validator: rs.Draft7,
    rs.Draft201909Validator: rs.Draft201909,
}
# The values of these keywords are data and not schemas, so they are never rewritten.
_DATA = {"const", "default", "dependentRequired", "enum", "example", "examples"}
_BY_NAME = {
    *("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties"),
    *("properties", "schemas"),
}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_IS_REQUIRED = "x-micropatch-required"
_NOT_IN_A_URI = re.compile(r"[^\w!#$%&'()*+,./:;=?@~\[\]-]|%(?![0-9A-Fa-f]{2})", re.ASCII)


def normalize(schema: Schema) -> NormalSchema:
    """The normal form of a schema that refers to no other file."""
    return Sources(schema).normalized()


def draft_of(schema: Schema) -> int:
    """The jsonschema-rs constant for the draft that `$schema` names. The default is 2020-12."""
    named = {k: v for k, v in schema.items() if k == "$schema"} if isinstance(schema, dict) else {}
    return _DRAFTS.get(rs.validator_cls_for(for_engine(named)), rs.Draft202012)


def refuse_retrieval(uri: str) -> Json:
    raise LookupError("it is outside the schema, and nothing is ever fetched from the network")


class Sources:
    """The schema at `uri` and the `others` that it refers to, respelled as standard JSON Schema.

    Other files are read only through `retrieve`. With `as_written`, non-standard keywords are kept.
    """

    def __init__(
        self,
        schema: Schema,
        uri: str = ROOT_URI,
        retrieve: Retrieve = refuse_retrieval,
        *,
        as_written: bool = False,
    ) -> None:
        respell = _encode_references if as_written else _standardize

        def load(wanted: str) -> Json:
            self.others.append(_respell_everywhere(retrieve(wanted), respell))
            return for_engine(self.others[-1])

        schema = _respell_everywhere(schema, respell)
        self.schema, self.uri, self.draft = schema, uri, draft_of(schema)
        self.others: list[Schema] = []
        self.for_engine = for_engine(schema)
        self.registry = rs.Registry([(uri, self.for_engine)], self.draft, load)

    def normalized(self) -> NormalSchema:
        """The schema in the normal form.

        A `$dynamicRef` becomes a plain `$ref` to the target that it has when it is first reached.
        """
        normalizer = _Normalizer(dict(_key_orders([self.schema, *self.others])))
        root = normalizer.rewrite(self.schema, self.registry.resolver(self.uri), self.draft)
        while normalizer.pending:
            name, found = normalizer.pending.pop()
            contents = as_json(found.contents)
            normalizer.defs[name] = normalizer.rewrite(
                contents, found.resolver, found.draft, entered=True
            )
        whole = root if isinstance(root, dict) else {"allOf": [root]}
        return NormalSchema({**whole, "$defs": normalizer.defs} if normalizer.defs else whole)


def _key_orders(value: Json) -> Iterator[tuple[frozenset[str], list[str]]]:
    """Each set of property names in a document, with the order in which they were written.

    The jsonschema-rs registry sorts keys. We restore the original order, because a model writes its
    keys in the order in which the schema lists them.
    """
    if isinstance(value, dict) and isinstance(properties := value.get("properties"), dict):
        yield frozenset(properties), list(properties)
    for _, member in members(value):
        yield from _key_orders(member)


class _Normalizer:
    """Translates a schema to draft 2020-12, and moves the target of each `$ref` into `defs`.

    `pending` holds the targets that are still to be translated.
    """

    def __init__(self, orders: dict[frozenset[str], list[str]]) -> None:
        self.defs: dict[str, Schema] = {}
        self.pending: list[tuple[str, rs.Resolved]] = []
        self._names: dict[tuple[str, bytes], str] = {}
        self._orders = orders

    def rewrite(
        self, node: Schema, resolver: rs.Resolver, draft: int, *, entered: bool = False
    ) -> Schema:
        """Translate one schema. `entered` means that `resolver` already accounts for its `$id`."""
        if not isinstance(node, dict):
            return node is not False
        if draft <= rs.Draft7 and "$ref" in node:
            # Drafts up to 7 ignore the keywords beside a `$ref`. We still keep `writeOnly` and
            # `format: password`, because they mark a value as private.
            node = node | {"writeOnly": True} if node.get("format") == "password" else node
            node = {key: node[key] for key in ("$ref", "description", "writeOnly") if key in node}
        own_id = node.get("id" if draft == rs.Draft4 else "$id")
        if isinstance(own_id, str) and own_id[:1] not in ("#", "") and not entered:
            found = resolver.lookup(own_id)
            resolver, draft = found.resolver, found.draft
        plain = {key: value for key, value in node.items() if key not in _ADDRESSING}
        new = map_subschemas(
            _modernized(plain, draft), lambda inner: self.rewrite(inner, resolver, draft)
        )
        if order := self._orders.get(frozenset(new.get("properties", ()))):
            new["properties"] = {key: new["properties"][key] for key in order}
        if "$ref" in new:
            new["$ref"] = self._define(new["$ref"], resolver.lookup(new["$ref"]))
        for keyword in ("$dynamicRef", "$recursiveRef"):
            if isinstance(reference := new.pop(keyword, None), str):
                bound = self._define(reference, resolver.lookup_dynamic_ref(reference))
                new["allOf"] = [*new.get("allOf", ()), {"$ref": bound}]
        return new

    def _define(self, reference: str, found: rs.Resolved) -> str:
        """Give a reference's target a unique name under `$defs`, and return the new reference."""
        identity = found.resolver.base_uri, dumps(found.contents)
        if identity not in self._names:
            name = stem = ["root", *re.findall(r"[\w.-]+", reference, re.ASCII)][-1]
            if name in self.defs:
                name = f"{stem}+{len(self.defs)}"
            self._names[identity] = name
            self.defs[name] = True
            self.pending.append((name, found))
        return DEFS + self._names[identity]


def _modernized(node: SchemaObject, draft: int) -> SchemaObject:
    """Translate the keywords of an older draft to 2020-12. Subschemas are left as they are."""
    if draft <= rs.Draft7:
        node = {key: value for key, value in node.items() if key not in _SINCE_2019}
    rest = node.pop("additionalItems", True)
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], rest
    for key, needs in node.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        node[keyword] = {**node.get(keyword, {}), key: needs}
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    return node


def _respell_everywhere(document: Json, respell: Respell) -> Json:
    """Apply `respell` to every object in a document that could be a schema, innermost first.

    `normal_form.rewrite` would not do here. Before normalizing, a `$ref` may point below any key,
    such as OpenAPI's `components`, so everything but data has to be treated as a possible schema.
    """
    if isinstance(document, list):
        return [_respell_everywhere(item, respell) for item in document]
    if not isinstance(document, dict):
        return document
    node = dict(document)
    for key, value in document.items():
        if key in _BY_NAME and isinstance(value, dict):
            node[key] = {name: _respell_everywhere(inner, respell) for name, inner in value.items()}
        elif key not in _DATA:
            node[key] = _respell_everywhere(value, respell)
    return respell(node)


def _encode_references(node: SchemaObject) -> SchemaObject:
    """Percent-encode references such as `#/$defs/Größe` or `#/$defs/Page[Item]`, to be URIs."""
    for keyword in ("$ref", "$dynamicRef", "$id"):
        if isinstance(written := node.get(keyword), str):
            encoded = _NOT_IN_A_URI.sub(lambda found: quote(found[0]), written)
            place, mark, fragment = encoded.partition("#")
            node[keyword] = place + mark + re.sub(r"[]#[]", lambda found: quote(found[0]), fragment)
    return node


def _standardize(node: SchemaObject) -> SchemaObject:
    """Replace non-standard keywords, such as `nullable`. Subschemas are left as they are."""
    if isinstance(node.get("pattern"), str):
        node["pattern"] = regex_for_engine(node["pattern"])
    if isinstance(patterned := node.get("patternProperties"), dict):
        respelled = {regex_for_engine(key): inner for key, inner in patterned.items()}
        node["patternProperties"] = respelled if len(respelled) == len(patterned) else patterned
    _lower_types(node)
    _list_required(node)
    if node.get("nullable") is True:
        _allow_null(node)
    return _encode_references(node)


def _lower_types(node: SchemaObject) -> None:
    """Gemini writes types in capitals, such as `OBJECT`, and counts such as `maxItems` as text."""

    def lowered(name: Json) -> Json:
        return name.lower() if isinstance(name, str) and name.isupper() else name

    if (given := node.get("type")) is not None:
        node["type"] = list(map(lowered, given)) if isinstance(given, list) else lowered(given)
    for keyword in _COUNTS if node.get("type") != given else ():
        if isinstance(count := node.get(keyword), str) and count.isdecimal():
            node[keyword] = int(count)


def _list_required(node: SchemaObject) -> None:
    """Move a property's own `required: true` into the `required` list of its object.

    Draft 3 put the flag on the property, and many servers still do. A property is rewritten before
    its object, so it leaves the marker `_IS_REQUIRED` for the object to pick up.
    """
    if node.get("required") is False:
        del node["required"]
    properties = node.get("properties")
    for name, inner in properties.items() if isinstance(properties, dict) else ():
        if isinstance(inner, dict) and _IS_REQUIRED in inner:
            del inner[_IS_REQUIRED]
            listed = node.get("required")
            if listed is True:
                node[_IS_REQUIRED] = True
            listed = [] if listed in (None, True) else listed
            if isinstance(listed, list):
                node["required"] = listed if name in listed else [*listed, name]
    if node.get("required") is True:
        node[_IS_REQUIRED] = node.pop("required")


def _allow_null(node: SchemaObject) -> None:
    """Translate OpenAPI's `nullable: true` to standard JSON Schema.

    Keywords such as `properties` are not moved, since a `$ref` may point into them.
    """
    del node["nullable"]
    types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type")
    if isinstance(types, list) and "null" not in types:
        node["type"] = [*types, "null"]
    composing: tuple[str, ...] = ("$ref", "allOf", "anyOf", "oneOf")
    if parts := {key: node.pop(key) for key in composing if key in node}:
        node["anyOf"] = [_encode_references(parts), {"type": "null"}]
