"""Writes out the schema of one value so that it stands alone, in full or abridged to a size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..json.pointer import get
from ..json.values import Json, dumps, same
from ..text.spelling import closest
from .forms import Flat, Form, Walker
from .normal_form import ANNOTATIONS, Schema, SchemaObject, map_subschemas

# The most references to inline. If each definition uses the next one twice, the size of the
# result doubles at every level.
MAX_REFERENCES = 500

# The keywords in each of these groups affect one another. Two schemas that both use a group
# cannot be merged into one object without changing their meaning.
_COUPLED = (
    {"properties", "patternProperties", "additionalProperties"},
    {"prefixItems", "items"},
    {"if", "then", "else"},
    {"contains", "minContains", "maxContains"},
)
_OWN_KEYWORDS = {
    *("type", "enum", "const", "format", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
}
_OF_MEMBERS = {
    *("properties", "patternProperties", "additionalProperties", "propertyNames", "required"),
    *("dependentRequired", "prefixItems", "items", "contains"),
}
_SOME_OPTIONS = 30
_MAX_DESCRIPTION = 200


def excerpt(walker: Walker, alternatives: Sequence[Form]) -> SchemaObject:
    """Combine the alternatives in one schema, with each `$ref` inlined.

    Where the schema is recursive, the repeated part keeps only its type and description.
    """
    left = MAX_REFERENCES

    def inline(node: Schema, trail: tuple[str, ...]) -> Schema:
        nonlocal left
        if isinstance(node, bool):
            return node
        own = map_subschemas(node, lambda inner: inline(inner, trail))
        parts = own.pop("allOf", [])
        if (reference := own.pop("$ref", None)) is not None:
            target = walker.schema.target(reference)
            left -= 1
            if isinstance(target, dict) and (reference in trail or left < 0):
                target = {key: target[key] for key in ("type", "description") if key in target}
            parts.insert(0, inline(target, (*trail, reference)))
        return _merged([own, *parts])

    options: list[SchemaObject] = []
    for form in alternatives:
        option = _merged([inline(node, ()) for node in form])
        if not any(same(option, other) for other in options):
            options.append(option)
    if not options:
        return {"not": {}}
    if {} in options:
        return {}
    return options[0] if len(options) == 1 else {"anyOf": options}


def abridged(walker: Walker, pointer: str, document: Json, limit: int, depth: int) -> SchemaObject:
    """As much of the schema at `pointer` as fits in `limit` bytes, down to `depth` levels.

    The result is for a model to read, not for validation. To make it fit, we first drop the deeper
    members, then descriptions, then most of a long list of options, and last the names of the keys.
    """
    value = get(document, pointer)
    flat = walker.flatten(walker.reach(pointer, document))
    flat = walker.conditioned(walker.by_tag(flat, value), value)
    # `detail`, `notes` and `most_options` for `_Abridger`, from the longest result to the shortest.
    tries: list[tuple[int, int, int | None]]
    tries = [(2 * levels, notes, None) for levels in range(depth, 0, -1) for notes in (2, 1)]
    tries += [(2, 0, _SOME_OPTIONS), (1, 1, None), (1, 0, _SOME_OPTIONS), (0, 0, _SOME_OPTIONS)]
    for detail, notes, most_options in tries:
        with suppress(_TooLong):
            schema = _Abridger(walker, value, most_options, limit).forms(flat, detail, notes)
            if len(dumps(schema)) <= limit:
                return schema
    return {}


class _TooLong(Exception):
    pass


@dataclass(slots=True)
class _Abridger:
    """One attempt to write a schema at a given level of detail.

    In the methods, `detail` is 0 for a value's own keywords, 1 to add the names of its keys, and 2
    more for each level of members. `notes` is the number of levels that keep their descriptions.

    `left` counts the schemas that may still be visited. It ends an attempt that cannot fit long
    before a large schema has been written out.
    """

    walker: Walker
    value: Json
    most_options: int | None
    left: int

    def forms(self, flat: Sequence[Flat], detail: int, notes: int) -> SchemaObject:
        """Write the alternatives as one schema: shared parts once, and the rest in `anyOf`."""
        if not flat:
            return {"not": {}}
        shared = set.intersection(*({id(node) for node in form} for form in flat))
        common = [self._node(node, detail, notes) for node in flat[0] if id(node) in shared]
        options: dict[bytes, SchemaObject] = {}
        for form in flat:
            own = _merged([self._node(n, detail, notes) for n in form if id(n) not in shared])
            options[dumps(own)] = own
        if b"{}" in options:
            return _merged(common)
        rest = list(options.values())
        return _merged([*common, rest[0] if len(rest) == 1 else {"anyOf": rest}])

    def _node(self, node: SchemaObject, detail: int, notes: int) -> SchemaObject:
        self.left -= 1
        if self.left < 0:
            raise _TooLong
        own = {key: value for key, value in node.items() if key in _OWN_KEYWORDS}
        if notes > 0 and (description := node.get("description")):
            own["description"] = str(description)[:_MAX_DESCRIPTION]
        if self.most_options and len(options := own.get("enum", ())) > self.most_options:
            del own["enum"]
            own[f"enum (some of {len(options)})"] = closest(self.value, options, self.most_options)
        if detail < 1:
            return own

        def member(inner: Schema) -> Schema:
            if isinstance(inner, bool):
                return inner
            if detail < 2:
                return {}
            return self.forms(self.walker.flatten([(inner,)]), detail - 2, notes - 1)

        return own | map_subschemas({k: v for k, v in node.items() if k in _OF_MEMBERS}, member)


def _merged(parts: Sequence[Schema]) -> SchemaObject:
    """Merge schemas that all apply into one object. A part that would clash goes under `allOf`.

    Where several parts have the same annotation, such as `description`, the first one wins.
    """
    whole: SchemaObject = {}
    for part in parts:
        if part is False:
            return {"not": {}}
        if part is True:
            continue
        shared = (part.keys() & whole.keys()).difference(ANNOTATIONS)
        if any(not same(part[key], whole[key]) for key in shared) or any(
            group & part.keys() and group & whole.keys() for group in _COUPLED
        ):
            whole["allOf"] = [*whole.get("allOf", ()), part]
        else:
            whole |= {key: value for key, value in part.items() if key not in whole}
    return whole
