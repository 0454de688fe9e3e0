"""One value's schema, written so that it stands alone."""

from collections.abc import Sequence

from ...json.values import Json, same
from ..dialect import Schema, map_subschemas
from .forms import Form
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
