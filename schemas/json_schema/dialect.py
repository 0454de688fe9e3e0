"""JSON Schema's drafts and references, reduced to one form that the rest can walk.

That form is draft 2020-12 in which every `$ref` is `#/$defs/NAME`, so any part of it can be
compiled alone beside the `$defs`.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache, partial
from typing import TypeAlias

import jiter
import jsonschema_rs as rs
from pydantic_core import SchemaValidator, core_schema

from ..json.pointer import members
from ..json.values import Json, as_json, dumps, is_plain
from . import openapi

Schema: TypeAlias = dict[str, Json] | bool
Retrieve: TypeAlias = Callable[[str], Json]
"""Gives the schema that an absolute URI names, or raises."""

DEFS = "#/$defs/"
ROOT_URI = "json-schema:///"
WHOLE_NUMBER = "micropatch-whole-number"
"""A format for an integer that is written as one, which 1.0 is not."""
MAX_DIGITS = "max-digits-"

_ONE = {
    *("additionalItems", "additionalProperties", "contains", "else", "if", "items", "not"),
    *("propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
}
_MANY = {"allOf", "anyOf", "items", "oneOf", "prefixItems"}
_NAMED = {"$defs", "dependentSchemas", "patternProperties", "properties"}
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
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d")
_TIME = re.compile(r"\d\d:\d\d")
# ISO 8601 also allows a sign, fractions and gaps between the units, which RFC 3339 does not.
_DURATION = re.compile(
    "[-+]?P(?!$)(#Y)?(#M)?(#W)?(#D)?(T(?!$)(#H)?(#M)?(#S)?)?".replace("#", "[0-9]+([.,][0-9]+)?")
)


def draft_of(schema: Schema) -> int:
    named = {k: v for k, v in schema.items() if k == "$schema"} if isinstance(schema, dict) else {}
    return _DRAFTS.get(rs.validator_cls_for(for_engine(named)), rs.Draft202012)


def for_engine(value: Json) -> Json:
    """A value as jsonschema-rs should get it: with decimals, so that no bound is rounded."""
    return value if is_plain(value) else jiter.from_json(dumps(value), float_mode="decimal")


@cache
def formats(draft: int = rs.Draft202012) -> dict[str, Callable[..., bool]]:
    """The checks to add to a draft's own: later drafts' formats, and those for pydantic's types."""
    later = set(rs.known_formats(rs.Draft202012)) - set(rs.known_formats(draft))
    return {
        **{n: rs.validator_for({"format": n}, validate_formats=True).is_valid for n in later},
        WHOLE_NUMBER: rs.number_format(int.__instancecheck__),
        **{f"{MAX_DIGITS}{n}": rs.number_format(partial(_has_digits, n)) for n in range(1, 100)},
        "iso-date-time": lambda text: _DATE_AND_TIME.match(text) is not None,
        "iso-time": lambda text: _TIME.match(text) is not None,
        "iso-duration": lambda text: _DURATION.fullmatch(text) is not None,
        "lax-duration": SchemaValidator(core_schema.timedelta_schema()).isinstance_python,
        "lax-uri": SchemaValidator(core_schema.url_schema()).isinstance_python,
        "lax-uuid": SchemaValidator(core_schema.uuid_schema()).isinstance_python,
    }


def _has_digits(limit: int, number: float | Decimal) -> bool:
    """Counts as pydantic does: zeros at the start and at the end of a fraction are no digits."""
    exact = Decimal(str(number))
    significant = len(bytes(exact.as_tuple().digits).rstrip(b"\0"))
    whole = exact.adjusted() + 1
    return not exact or max(whole, 0) + max(significant - whole, 0) <= limit


def map_subschemas(schema: dict[str, Json], change: Callable[[Schema], Schema]) -> dict[str, Json]:
    """A copy with `change` applied to each schema directly inside, and never to data."""

    def changed(keyword: str, value: Json) -> Json:
        if keyword in _MANY and isinstance(value, list):
            return [change(item) for item in value]
        if keyword in _NAMED and isinstance(value, dict):
            return {name: change(item) for name, item in value.items()}
        return change(value) if keyword in _ONE and isinstance(value, dict | bool) else value

    return {keyword: changed(keyword, value) for keyword, value in schema.items()}


def subschemas(schema: Schema) -> Iterator[dict[str, Json]]:
    """The schema and all that are written inside it."""
    pending = [schema]

    def note(inner: Schema) -> Schema:
        pending.append(inner)
        return inner

    while pending:
        if isinstance(node := pending.pop(), dict):
            yield node
            map_subschemas(node, note)


def nothing_outside(uri: str) -> Json:
    raise LookupError("it is outside the schema, and nothing is ever fetched from the network")


class Sources:
    """A schema at `uri`, with all that it refers to. Nothing is fetched but through `retrieve`."""

    def __init__(
        self,
        schema: Schema,
        uri: str = ROOT_URI,
        retrieve: Retrieve = nothing_outside,
        rewrite: openapi.Rewrite = openapi.standard,
    ) -> None:
        def keeping(wanted: str) -> Json:
            self.others.append(openapi.throughout(retrieve(wanted), rewrite))
            return for_engine(self.others[-1])

        schema = openapi.throughout(schema, rewrite)
        self.schema, self.uri, self.draft = schema, uri, draft_of(schema)
        self.others: list[Schema] = []
        self.for_engine = for_engine(schema)
        self.registry = rs.Registry([(uri, self.for_engine)], self.draft, keeping)

    def normalized(self) -> dict[str, Json]:
        """The schema in the one form. A `$dynamicRef` is bound where it is first reached."""
        rewriter = _Rewriter(dict(_key_orders([self.schema, *self.others])))
        root = rewriter.rewrite(self.schema, self.registry.resolver(self.uri), self.draft)
        while rewriter.pending:
            name, found = rewriter.pending.pop()
            contents = as_json(found.contents)
            rewriter.defs[name] = rewriter.rewrite(
                contents, found.resolver, found.draft, entered=True
            )
        whole = root if isinstance(root, dict) else {"allOf": [root]}
        return {**whole, "$defs": rewriter.defs} if rewriter.defs else whole


def _key_orders(value: Json) -> Iterator[tuple[frozenset[str], list[str]]]:
    """The registry sorts keys, and the order of properties is the order that a model writes in."""
    if isinstance(value, dict) and isinstance(properties := value.get("properties"), dict):
        yield frozenset(properties), list(properties)
    for _, member in members(value):
        yield from _key_orders(member)


class _Rewriter:
    def __init__(self, orders: dict[frozenset[str], list[str]]) -> None:
        self.defs: dict[str, Schema] = {}
        self.pending: list[tuple[str, rs.Resolved]] = []
        self._names: dict[tuple[str, bytes], str] = {}
        self._orders = orders

    def rewrite(
        self, node: Schema, resolver: rs.Resolver, draft: int, *, entered: bool = False
    ) -> Schema:
        if not isinstance(node, dict):
            return node is not False
        if draft <= rs.Draft7 and "$ref" in node:
            # These drafts ignore what stands beside a reference, but a private value stays private.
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
        identity = found.resolver.base_uri, dumps(found.contents)
        if identity not in self._names:
            name = stem = ["root", *re.findall(r"[\w.-]+", reference, re.ASCII)][-1]
            if name in self.defs:
                name = f"{stem}+{len(self.defs)}"
            self._names[identity] = name
            self.defs[name] = True
            self.pending.append((name, found))
        return DEFS + self._names[identity]


def _modernized(node: dict[str, Json], draft: int) -> dict[str, Json]:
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
