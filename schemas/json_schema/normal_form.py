"""The normal form of a schema, and the ways to walk it.

The normal form is JSON Schema draft 2020-12 in which every `$ref` is `#/$defs/NAME`, and only the
root has `$defs`. `dialects.normalize` produces it from whatever a user wrote. All other code reads
that form, so none of it has to know about older drafts, anchors, `$id` or other files.

This file has the only table of the keywords that hold subschemas. Always walk a schema through the
functions here: a walk over every dict would take the data under `default` or `enum` for a schema.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeAlias

from ..json.values import Json

SchemaObject: TypeAlias = dict[str, Json]
Schema: TypeAlias = SchemaObject | bool

DEFS = "#/$defs/"
ANNOTATIONS = ("title", "description", "default", "examples")
"""The common keywords that describe a value without constraining it."""
COMBINATORS = ("anyOf", "oneOf", "allOf")

_HOLD_ONE = {
    *("additionalItems", "additionalProperties", "contains", "else", "if", "items", "not"),
    *("propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
}
_HOLD_A_LIST = {*COMBINATORS, "items", "prefixItems"}
_HOLD_A_MAP = {"$defs", "dependentSchemas", "patternProperties", "properties"}
_HOLD_SCHEMAS = _HOLD_ONE | _HOLD_A_LIST | _HOLD_A_MAP


def schemas_under(keyword: str, value: Json) -> dict[str | int | None, Schema]:
    """The schemas in one keyword's value, by name or index. A single schema has the key None."""
    if keyword in _HOLD_A_LIST and isinstance(value, list):
        return dict(enumerate(value))
    if keyword in _HOLD_A_MAP and isinstance(value, dict):
        return dict(value)
    return {None: value} if keyword in _HOLD_ONE and isinstance(value, dict | bool) else {}


def _children(schema: SchemaObject) -> list[Schema]:
    held = (schemas_under(key, value) for key, value in schema.items() if key in _HOLD_SCHEMAS)
    return [inner for each in held for inner in each.values()]


def subschemas(schema: Schema) -> Iterator[SchemaObject]:
    """The schema and every schema written inside it. References are not followed."""
    pending = [schema]
    while pending:
        if isinstance(current := pending.pop(), dict):
            yield current
            pending += _children(current)


def branches(schema: Schema) -> Iterator[SchemaObject]:
    """The schema and, at any depth, the branches of its `anyOf`, `oneOf` and `allOf`."""
    if isinstance(schema, dict):
        yield schema
        for keyword in COMBINATORS:
            for branch in schema.get(keyword, ()):
                yield from branches(branch)


def map_subschemas(schema: SchemaObject, change: Callable[[Schema], Schema]) -> SchemaObject:
    """A copy of the schema in which `change` has been applied to each direct subschema."""

    def changed(keyword: str, value: Json) -> Json:
        if keyword in _HOLD_A_LIST and isinstance(value, list):
            return [change(item) for item in value]
        if keyword in _HOLD_A_MAP and isinstance(value, dict):
            return {name: change(item) for name, item in value.items()}
        return change(value) if keyword in _HOLD_ONE and isinstance(value, dict | bool) else value

    return {keyword: changed(keyword, value) for keyword, value in schema.items()}


def rewrite(schema: Schema, change: Callable[[SchemaObject], Schema]) -> Schema:
    """A copy of the schema in which `change` has been applied at every depth, innermost first.

    `change` receives a fresh dict, which it may edit and return.
    """
    if isinstance(schema, bool):
        return schema
    return change(map_subschemas(schema, lambda inner: rewrite(inner, change)))


def same_value_groups(schema: SchemaObject) -> dict[tuple[str, str | int | None], list[Schema]]:
    """The direct subschemas that may apply to the schema's own value, and not to a member of it.

    They are grouped by keyword and by name or index. The schemas in one group are alternatives,
    so the branches of an `anyOf` share a group while each part of an `allOf` has its own.
    """
    groups: dict[tuple[str, str | int | None], list[Schema]] = {}
    groups |= {(key, None): schema[key] for key in ("anyOf", "oneOf") if key in schema}
    for keyword in ("if", "then", "else", "allOf", "dependentSchemas"):
        if keyword in schema:
            held = schemas_under(keyword, schema[keyword])
            groups |= {(keyword, name): [inner] for name, inner in held.items()}
    return groups


class NormalSchema:
    """A whole schema in the normal form. Unlike the functions above, its methods follow `$ref`."""

    def __init__(self, whole: SchemaObject) -> None:
        self.whole = whole
        self.root = {key: value for key, value in whole.items() if key != "$defs"}
        self.definitions: dict[str, Schema] = whole.get("$defs", {})

    def target(self, reference: str) -> Schema:
        """The schema that the value of a `$ref` names."""
        return self.definitions[reference.removeprefix(DEFS)]

    def referred(self, schema: SchemaObject) -> list[Schema]:
        """The target of the schema's `$ref` as a list of one, or an empty list if it has none."""
        return [self.target(schema["$ref"])] if "$ref" in schema else []

    def children(self, schema: SchemaObject) -> list[Schema]:
        """The target of the schema's `$ref`, followed by its direct subschemas."""
        return self.referred(schema) + _children(schema)

    def reachable(self, start: Iterable[Schema] | None = None) -> Iterator[SchemaObject]:
        """Each schema that can be reached from `start`, once. The default start is the root."""
        pending: list[Schema] = [self.root] if start is None else list(start)
        seen = set()
        while pending:
            if isinstance(schema := pending.pop(), dict) and id(schema) not in seen:
                seen.add(id(schema))
                pending += self.children(schema)
                yield schema

    def applicable(self, schemas: Iterable[Schema], *, with_if: bool = False) -> list[SchemaObject]:
        """The given schemas and all others that may apply to the same value, in any branch.

        The schema under `if` is a test, not a constraint, so it is included only with `with_if`.
        """
        pending, found = list(schemas), {}
        for schema in pending:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                pending += self.referred(schema)
                for (keyword, _), group in same_value_groups(schema).items():
                    if with_if or keyword != "if":
                        pending += group
        return list(found.values())

    def containing(self, is_wanted: Callable[[SchemaObject], bool]) -> set[int]:
        """The `id` of each schema that passes `is_wanted`, and of each schema that leads to one."""
        pending = list(filter(is_wanted, self.everything))
        found: set[int] = set()
        while pending:
            if id(schema := pending.pop()) not in found:
                found.add(id(schema))
                pending += self._parents[id(schema)]
        return found

    @cached_property
    def everything(self) -> list[SchemaObject]:
        """Each schema that can be reached from the root."""
        return list(self.reachable())

    @cached_property
    def _parents(self) -> dict[int, list[SchemaObject]]:
        parents = defaultdict(list)
        for schema in self.everything:
            for inner in self.children(schema):
                parents[id(inner)].append(schema)
        return parents
