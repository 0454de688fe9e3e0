"""Simplifying a JSON Schema to the subset that a provider can enforce on a reply.

Simplifying only ever allows more. A value that the schema allows is never ruled out, so a model is
never forced to invent or drop a field. The gate checks the reply against the full schema anyway.
Keys and enum values keep their order, because that order affects what a model answers.
"""

from typing import TypeAlias
from urllib.parse import unquote

from ...schemas.json.pointer import get
from ...schemas.json.values import Json, dumps
from ...schemas.json_schema.normal_form import subschemas

Schema: TypeAlias = dict[str, Json]

# Inlining references can make a small schema enormous, so these limit the result.
_MAX_NODES = 5000
_MAX_DEPTH = 64
_SHAPE = ("enum", "const", "properties", "items")
_HINTS = (
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)
_TYPES = {str: "string", bool: "boolean", int: "integer", type(None): "null"}


def for_local(schema: Json) -> Schema | None:
    """The schema without references, patterns or bounds, which local servers crash on or ignore."""
    return _Simplifier(hints=False).run(schema) or None


def for_anthropic(schema: Json) -> Schema | None:
    """Simplify a schema for Anthropic's structured output, or return None if it cannot be used.

    Every value must have a type, and every object must have `additionalProperties: false`.
    """
    simple = _Simplifier(hints=True).run(schema)
    usable = simple.get("type") == "object" and all(map(_closed, subschemas(simple)))
    return simple if usable else None


def for_openai(schema: Json) -> Schema | None:
    """Simplify a schema for OpenAI's strict mode, or return None if it cannot be used.

    Every value must have a type, and every object must require all its keys and forbid any others.
    """
    simple = for_anthropic(schema)
    if simple is None:
        return None
    for node in subschemas(simple):
        if set(node.get("properties", ())) != set(node.get("required", ())):
            return None
        if "enum" in node:
            types = list(dict.fromkeys(_TYPES.get(type(each), "number") for each in node["enum"]))
            node["type"] = types[0] if len(types) == 1 else types
        elif "object" in _types(node):
            node.setdefault("required", [])
    return simple


def is_object(schema: Json) -> bool:
    """Whether only an object can meet the schema."""
    if isinstance(schema, dict) and "type" in schema:
        return bool(schema["type"] == "object")
    simple = for_local(schema) or {}
    return all(each.get("type") == "object" for each in simple.get("anyOf", [simple]))


def _types(node: Schema) -> list[str]:
    declared = node.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def _closed(node: Schema) -> bool:
    """Whether a hosted provider can enforce this node: it has a type and allows no extra keys."""
    if "enum" in node:
        return not any(isinstance(each, dict | list) for each in node["enum"])
    types = _types(node)
    if "object" in types and (node.get("additionalProperties") is not False):
        return False
    if "array" in types and "items" not in node:
        return False
    return bool(types) or "anyOf" in node


class _SchemaTooLarge(Exception):
    pass


class _Simplifier:
    """Keeps only types, enums, properties, items and alternatives. `{}` stands for any value.

    With `hints`, dropped constraints such as `minimum` are written into the description.
    """

    def __init__(self, *, hints: bool) -> None:
        self._hints = hints
        self._nodes = 0

    def run(self, schema: Json) -> Schema:
        try:
            return self._simplify(schema, schema, ())
        except _SchemaTooLarge:
            return {}

    def _simplify(self, node: Json, root: Json, above: tuple[int, ...]) -> Schema:
        self._nodes += 1
        if self._nodes > _MAX_NODES or len(above) > _MAX_DEPTH:
            raise _SchemaTooLarge
        if not isinstance(node, dict) or id(node) in above:  # a recursive reference is cut off here
            return {}
        simple = self._shape(node, node if "$id" in node else root, (*above, id(node)))
        notes = [node["description"]] if isinstance(node.get("description"), str) else []
        if self._hints:  # hosted models read descriptions
            notes += [f"{key}: {dumps(node[key]).decode()}" for key in _HINTS if key in node]
        if notes and simple:
            simple["description"] = "; ".join(notes)
        return simple

    def _shape(self, node: Schema, root: Json, above: tuple[int, ...]) -> Schema:
        # We keep just one of `$ref`, `const`, `enum` and so on. That only loosens the schema, since
        # a valid value satisfies them all.
        if "$ref" in node:
            return self._simplify(_resolve(node["$ref"], root), root, above)
        if "const" in node:
            return {"enum": [node["const"]]}
        if node.get("enum"):
            return {"enum": list(node["enum"])}
        if not any(key in node for key in _SHAPE):
            if options := node.get("anyOf") or node.get("oneOf"):
                simple = [self._simplify(each, root, above) for each in options]
                if all("type" in each or "enum" in each or "anyOf" in each for each in simple):
                    return {"anyOf": simple}
            # An `allOf` is kept only if it has a single part. With several, the part that we kept
            # might lack some fields, and a local server would then forbid the model to write those.
            elif len(node.get("allOf", ())) == 1 and "type" not in node:
                return self._simplify(node["allOf"][0], root, above)
        shape: Schema = {"type": node["type"]} if "type" in node else {}
        if "items" in node and "prefixItems" not in node and isinstance(node["items"], dict):
            shape["items"] = self._simplify(node["items"], root, above)
        return shape | self._fields(node, root, above)

    def _fields(self, node: Schema, root: Json, above: tuple[int, ...]) -> Schema:
        others = node.get("additionalProperties")
        if "properties" not in node and others is None:
            return {}
        fields: Schema = {
            "properties": {
                key: self._simplify(each, root, above)
                for key, each in node.get("properties", {}).items()
                if each is not False
            }
        }
        if isinstance(node.get("required"), list):
            fields["required"] = list(node["required"])
        composed = others is None and any(k in node for k in ("allOf", "anyOf", "oneOf", "if"))
        if composed or "patternProperties" in node:
            fields["additionalProperties"] = True
        elif isinstance(others, dict):
            fields["additionalProperties"] = self._simplify(others, root, above) or True
        elif others is not None:
            fields["additionalProperties"] = others
        return fields


def _resolve(reference: Json, root: Json) -> Json:
    """The target of a `$ref` within the same document, or None for any other reference."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    return get(root, unquote(reference)[1:])
