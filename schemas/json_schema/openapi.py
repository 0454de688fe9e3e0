"""What OpenAPI, Gemini and JavaScript's tools write in a schema, in the standard's own terms."""

import re
from collections.abc import Callable
from typing import TypeAlias
from urllib.parse import quote

from ..json.values import Json
from . import regexes

Rewrite: TypeAlias = Callable[[dict[str, Json]], dict[str, Json]]

_DATA = {"const", "default", "dependentRequired", "enum", "example", "examples"}
_BY_NAME = {
    *("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties"),
    *("properties", "schemas"),
}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_IS_REQUIRED = "x-micropatch-required"
_COMPOSING = ("$ref", "allOf", "anyOf", "oneOf")
_NOT_IN_A_URI = re.compile(r"[^\w!#$%&'()*+,./:;=?@~\[\]-]|%(?![0-9A-Fa-f]{2})", re.ASCII)


def throughout(document: Json, rewrite: Rewrite) -> Json:
    """A `$ref` may point below any keyword, as OpenAPI's do, so all but data is rewritten."""
    if isinstance(document, list):
        return [throughout(item, rewrite) for item in document]
    if not isinstance(document, dict):
        return document
    node = dict(document)
    for key, value in document.items():
        if key in _BY_NAME and isinstance(value, dict):
            node[key] = {name: throughout(inner, rewrite) for name, inner in value.items()}
        elif key not in _DATA:
            node[key] = throughout(value, rewrite)
    return rewrite(node)


def addressed(node: dict[str, Json]) -> dict[str, Json]:
    """With references such as `#/$defs/Größe` or `#/$defs/Page[Item]` as the URIs they mean."""
    for keyword in ("$ref", "$dynamicRef", "$id"):
        if isinstance(written := node.get(keyword), str):
            encoded = _NOT_IN_A_URI.sub(lambda found: quote(found[0]), written)
            place, mark, fragment = encoded.partition("#")
            node[keyword] = place + mark + re.sub(r"[]#[]", lambda found: quote(found[0]), fragment)
    return node


def standard(node: dict[str, Json]) -> dict[str, Json]:
    if isinstance(node.get("pattern"), str):
        node["pattern"] = regexes.for_engine(node["pattern"])
    if isinstance(patterned := node.get("patternProperties"), dict):
        respelled = {regexes.for_engine(key): inner for key, inner in patterned.items()}
        node["patternProperties"] = respelled if len(respelled) == len(patterned) else patterned
    _lower_types(node)
    _list_required(node)
    if node.get("nullable") is True:
        _allow_null(node)
    return addressed(node)


def _lower_types(node: dict[str, Json]) -> None:
    """Gemini writes `OBJECT` and `STRING`, and its counts as text."""

    def lowered(name: Json) -> Json:
        return name.lower() if isinstance(name, str) and name.isupper() else name

    if (given := node.get("type")) is not None:
        node["type"] = list(map(lowered, given)) if isinstance(given, list) else lowered(given)
    for keyword in _COUNTS if node.get("type") != given else ():
        if isinstance(count := node.get(keyword), str) and count.isdecimal():
            node[keyword] = int(count)


def _list_required(node: dict[str, Json]) -> None:
    """Draft 3 put `required: true` or `false` on the property, and many servers still do.

    Properties are rewritten before their object. So a true one leaves a mark for the object.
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


def _allow_null(node: dict[str, Json]) -> None:
    """In place as far as may be, since a `$ref` may point into the node."""
    del node["nullable"]
    types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type")
    if isinstance(types, list) and "null" not in types:
        node["type"] = [*types, "null"]
    if parts := {key: node.pop(key) for key in _COMPOSING if key in node}:
        node["anyOf"] = [addressed(parts), {"type": "null"}]
