"""One value's schema, written so that it stands alone: in full, or abridged to a size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...json.pointer import get
from ...json.values import Json, dumps, same
from ...text.spelling import closest
from ..dialect import Schema, map_subschemas
from .forms import Flat, Form
from .walk import Walker

# Definitions that each use the next one twice double at every level when written out.
MAX_REFERENCES = 500

_NOTES = ("title", "description", "default", "examples")
# Keywords that read their neighbours, so that moving one beside another changes its meaning.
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


def excerpt(walker: Walker, alternatives: Sequence[Form]) -> dict[str, Json]:
    """The alternatives as one schema without references. Recursion is cut off at its type."""
    left = MAX_REFERENCES

    def inline(node: Schema, trail: tuple[str, ...]) -> Schema:
        nonlocal left
        if isinstance(node, bool):
            return node
        own = map_subschemas(node, lambda inner: inline(inner, trail))
        parts = own.pop("allOf", [])
        if (reference := own.pop("$ref", None)) is not None:
            target = walker.target(reference)
            left -= 1
            if isinstance(target, dict) and (reference in trail or left < 0):
                target = {key: target[key] for key in ("type", "description") if key in target}
            parts.insert(0, inline(target, (*trail, reference)))
        return _merged([own, *parts])

    options: list[dict[str, Json]] = []
    for form in alternatives:
        option = _merged([inline(node, ()) for node in form])
        if not any(same(option, other) for other in options):
            options.append(option)
    if not options:
        return {"not": {}}
    if {} in options:
        return {}
    return options[0] if len(options) == 1 else {"anyOf": options}


def abridged(
    walker: Walker, pointer: str, document: Json, limit: int, depth: int
) -> dict[str, Json]:
    """What fits in `limit` bytes of the schema at `pointer`, to at most `depth` levels below it.

    It is for a model to read, not for validation. Detail is given up from the bottom: first the
    deeper members, then descriptions, long lists of options, and at last the names of the keys.
    """
    value = get(document, pointer)
    flat = walker.flatten(walker.reach(pointer, document))
    flat = walker.conditioned(walker.by_tag(flat, value), value)
    tries: list[tuple[int, int, int | None]]  # detail, notes and the most options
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
    """`detail` is 0 for a value's own keywords, 1 with its keys, and 2 more for each level below.

    `notes` is the number of levels that keep their descriptions. `left` counts the nodes that may
    still be visited, which ends a try long before a large schema is written out.
    """

    walker: Walker
    value: Json
    most_options: int | None
    left: int

    def forms(self, flat: Sequence[Flat], detail: int, notes: int) -> dict[str, Json]:
        if not flat:
            return {"not": {}}
        shared = set.intersection(*({id(node) for node in form} for form in flat))
        common = [self._node(node, detail, notes) for node in flat[0] if id(node) in shared]
        options: dict[bytes, dict[str, Json]] = {}
        for form in flat:
            own = _merged([self._node(n, detail, notes) for n in form if id(n) not in shared])
            options[dumps(own)] = own
        if b"{}" in options:
            return _merged(common)
        rest = list(options.values())
        return _merged([*common, rest[0] if len(rest) == 1 else {"anyOf": rest}])

    def _node(self, node: dict[str, Json], detail: int, notes: int) -> dict[str, Json]:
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


def _merged(parts: Sequence[Schema]) -> dict[str, Json]:
    """One object where that means the same, with `allOf` for the rest. The first note wins."""
    whole: dict[str, Json] = {}
    for part in parts:
        if part is False:
            return {"not": {}}
        if part is True:
            continue
        shared = (part.keys() & whole.keys()).difference(_NOTES)
        if any(not same(part[key], whole[key]) for key in shared) or any(
            group & part.keys() and group & whole.keys() for group in _COUPLED
        ):
            whole["allOf"] = [*whole.get("allOf", ()), part]
        else:
            whole |= {key: value for key, value in part.items() if key not in whole}
    return whole
