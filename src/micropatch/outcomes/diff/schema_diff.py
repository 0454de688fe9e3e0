"""The differences between two versions of a type's schema, and which of them are harmless.

The two schemas are walked side by side in their normalized form, so that moving a definition or
reordering keys is no change. A difference counts as wider unless it is on this list:

- An annotation, which is ignored.
- A plain tightening that no repair can act on. Where a fix or a model may change the value, a
  tighter schema gives it new issues to repair, and so changes what is accepted.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ...router.applier.authority import authority_of
from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import advance, child, split, spread
from ...schemas.json.values import MISSING, Json, dumps, exactly, is_number, same, show
from ...schemas.json_schema.dialects import draft_of
from ...schemas.json_schema.normal_form import (
    NormalSchema,
    Schema,
    schemas_under,
)
from ...schemas.patch import Tier

_ANNOTATIONS = {"$comment", "deprecated", "description", "example", "examples", "title"}
_UNORDERED = {"enum", "required", "type"}
_LOWER_BOUNDS = {"exclusiveMinimum", "minItems", "minLength", "minProperties", "minimum"}
_UPPER_BOUNDS = {"exclusiveMaximum", "maxItems", "maxLength", "maxProperties", "maximum"}
_ASSERTIONS = {"enum", "format", "multipleOf", "pattern", "type", *_LOWER_BOUNDS, *_UPPER_BOUNDS}
"""Adding one of these keywords can only make a schema stricter."""
_KEEP_DIRECTION = {"$ref", "additionalProperties", "allOf", "anyOf", "items", "properties"}
"""A stricter subschema under these makes the whole stricter. Not so under `not` or `oneOf`."""
_READ_BY_FRAMING = {"additionalProperties", "maxItems", "maxProperties", "required", "type"}
"""The keywords that the repair of broken JSON reads, to decide where a missing bracket belongs."""

_Patterns = frozenset[tuple[str, ...]]


class SchemaChange(NamedTuple):
    """One difference between two schemas. `path` points into the schema, with `$ref`s inlined."""

    is_wider: bool
    path: str
    change: str


class _RepairScope(NamedTuple):
    """The policy's allowed and locked patterns, relative to the subschema being compared."""

    allowed: _Patterns
    locked: _Patterns

    @property
    def repairable(self) -> bool:
        return bool(self.allowed) and () not in spread(self.locked)

    def below(self, key: str) -> "_RepairScope":
        """The patterns for one child. The key `*` is any child, and is locked only if all are."""
        keys = {tail[0] for tail in spread(self.allowed) if tail} if key == "*" else {key}
        allowed = spread(self.allowed) & {()}
        allowed = allowed.union(*(advance(self.allowed, each) for each in keys))
        return _RepairScope(allowed, (spread(self.locked) & {()}) | advance(self.locked, key))

    def in_a_union(self) -> "_RepairScope":
        """The patterns inside `anyOf`. If any part is repairable, every part is treated so.

        A stricter branch can make a value match another branch, with issues at any of its keys.
        """
        return _RepairScope(frozenset([()] if self.repairable else []), frozenset())


def repairable_patterns(contract_type: ContractType) -> list[str]:
    """The patterns that at least one tier may change."""
    tiers = (Tier.DETERMINISTIC, Tier.MICRO_PATCH, Tier.RECONSIDERATION)
    return [pattern for tier in tiers for pattern in authority_of(contract_type, tier).allow]


def schema_changes(old: ContractType, new: ContractType) -> Iterator[SchemaChange]:
    if draft_of(old.shape.schema) != draft_of(new.shape.schema):
        yield SchemaChange(True, "/$schema", "another draft of JSON Schema")
    old_schema, new_schema = old.schema_index.schema, new.schema_index.schema
    roots = old_schema.root, new_schema.root
    framing = new.policy.enabled and new.policy.framing
    scope = _RepairScope(
        *(frozenset(map(split, p)) for p in (repairable_patterns(new), new.spec.locked))
    )
    # The scope is None below keywords like `not`, where we assume that any change permits more.
    pending: deque[tuple[Schema, Schema, str, _RepairScope | None]] = deque([(*roots, "", scope)])
    seen = set()
    while pending:
        was, now, path, here = pending.popleft()
        was, now = _target(was, old_schema), _target(now, new_schema)
        if (visit := (id(was), id(now), here)) in seen:
            continue
        seen.add(visit)
        before, after = _keywords(was, old_schema), _keywords(now, new_schema)
        for keyword in before | after:
            at = child(path, keyword)
            one, other = before.get(keyword, MISSING), after.get(keyword, MISSING)
            olds, news = _subschemas(keyword, one), _subschemas(keyword, other)
            for key in olds | news:
                inner = at if key is None else child(at, key)
                if key in olds and key in news and (olds[key] is False) == (news[key] is False):
                    place = path if keyword == "$ref" else inner
                    pending.append((olds[key], news[key], place, _inside(here, keyword, key)))
                else:
                    pair = olds.get(key, MISSING), news.get(key, MISSING)
                    yield _classify(inner, keyword, *pair, after, here, framing)
            if not (olds or news or _equivalent(keyword, one, other)):
                yield _classify(at, keyword, one, other, after, here, framing)


def _target(node: Schema, whole: NormalSchema) -> Schema:
    """Follow a schema that is only a `$ref` to the schema that it refers to."""
    for _ in whole.definitions:  # a longer chain of references would be a circle
        if not isinstance(node, dict) or node.keys() - _ANNOTATIONS != {"$ref"}:
            break
        node = whole.target(node["$ref"])
    return node


def _keywords(node: Schema, whole: NormalSchema) -> dict[str, Json]:
    """A schema's keywords without its annotations, and with `$ref` replaced by its target."""
    if not isinstance(node, dict):
        return {} if node else {"not": True}
    said = {keyword: value for keyword, value in node.items() if keyword not in _ANNOTATIONS}
    if "const" in said and "enum" not in said:
        said["enum"] = [said.pop("const")]
    if "$ref" in said:
        said["$ref"] = whole.target(said["$ref"])
    return said


def _subschemas(keyword: str, value: Json) -> dict[str | int | None, Schema]:
    """The schemas that a keyword holds, by name or by index, or under None if it is just one."""
    if keyword == "$ref":
        return {} if value is MISSING else {None: value}
    return schemas_under(keyword, value)


def _inside(scope: _RepairScope | None, keyword: str, key: str | int | None) -> _RepairScope | None:
    if scope is None or keyword not in _KEEP_DIRECTION:
        return None
    if keyword in ("$ref", "allOf"):
        return scope
    if keyword == "anyOf":
        return scope.in_a_union()
    return scope.below("*" if key is None else str(key))


def _equivalent(keyword: str, old: Json, new: Json) -> bool:
    if keyword in _UNORDERED and old is not MISSING and new is not MISSING:
        return _members(old) == _members(new)
    if keyword in ("properties", "required"):
        return old in (MISSING, [], {}) and new in (MISSING, [], {})
    return same(old, new, loose_numbers=True)


def _members(value: Json) -> set[bytes]:
    listed = [] if value is MISSING else value if isinstance(value, list) else [value]
    return set(map(dumps, listed))


def _classify(
    path: str,
    keyword: str,
    old: Json,
    new: Json,
    beside: dict[str, Json],
    scope: _RepairScope | None,
    framing: bool,
) -> SchemaChange:
    """Decide whether a keyword's change may permit more. `beside` is the keyword's new schema."""
    if old is MISSING or new is MISSING:
        change = f"added {show(new)}" if old is MISSING else f"removed {show(old)}"
    else:
        change = f"{show(old)} -> {show(new)}"
    if keyword == "writeOnly" and new is True:
        return SchemaChange(False, path, change)
    if scope is None or not _tightens(keyword, old, new, beside):
        return SchemaChange(True, path, change)
    places = [scope]
    if keyword == "required":
        places = [scope.below(key) for key in new if old is MISSING or key not in old]
    if any(place.repairable for place in places) or (framing and keyword in _READ_BY_FRAMING):
        return SchemaChange(True, path, f"{change}: tighter, but a repair may act on it")
    return SchemaChange(False, path, change)


def _tightens(keyword: str, old: Json, new: Json, beside: dict[str, Json]) -> bool:
    """Whether the new value of a keyword clearly accepts no more than the old one."""
    if new is MISSING:
        return False
    if keyword == "required":
        # Requiring an undeclared key is not stricter: it stops being refused as a misspelling.
        added = _members(new) - _members(old)
        return _members(old) <= _members(new) and added <= _members([*beside.get("properties", ())])
    if keyword in ("additionalProperties", "uniqueItems"):
        return new is (keyword == "uniqueItems")
    if old is MISSING:
        return keyword in _ASSERTIONS
    if keyword == "type" and (old, new) == ("number", "integer"):
        return True
    if keyword in ("enum", "type"):
        return _members(new) <= _members(old)
    if keyword in _LOWER_BOUNDS | _UPPER_BOUNDS and is_number(old) and is_number(new):
        return (exactly(new) > exactly(old)) == (keyword in _LOWER_BOUNDS)
    return False
