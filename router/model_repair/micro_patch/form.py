"""A target's schema, as a prompt shows it and as a provider holds the reply to it."""

import re

from ....schemas.json.values import Json, dumps
from ....schemas.json_schema.dialect import Schema, map_subschemas

_NOTES = ("title", "description", "examples", "default", "$comment")
_FORMATS = {"date": '"YYYY-MM-DD"', "date-time": '"YYYY-MM-DDThh:mm:ssZ"'}
_WORD = re.compile(r"\w+")
# A small model follows quoted options better, but in a long list the quotes cost too much.
_MOST_QUOTED = 8


def sketch(schema: Schema, *, reverse: bool = False) -> str:
    """The reply's shape in few tokens. A local server does not show its model the schema."""
    schema = _without_null(schema)
    if isinstance(schema, bool):
        return "any"
    if "enum" in schema or "const" in schema:
        return options(schema.get("enum", [schema.get("const")]), reverse=reverse)
    if "properties" in schema:
        fields = schema["properties"].items()
        inner = (f"{dumps(key).decode()}: {sketch(s, reverse=reverse)}" for key, s in fields)
        return "{" + ", ".join(inner) + "}"
    if fixed := schema.get("prefixItems"):
        items = [sketch(item, reverse=reverse) for item in fixed]
        more = isinstance(schema.get("items"), dict) and schema.get("maxItems") != len(fixed)
        return f"[{', '.join(items + ['...'] * more)}]"
    if isinstance(schema.get("items"), dict):
        return f"[{sketch(schema['items'], reverse=reverse)}, ...]"
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(sketch(b, reverse=reverse) for b in branches[:: -1 if reverse else 1])
    if isinstance(schema.get("format"), str) and schema.get("type") == "string":
        return _FORMATS.get(schema["format"], f"{schema['format']} string")
    declared = schema.get("type", "any")
    names = [declared] if isinstance(declared, str) else declared
    return " | ".join("true | false" if n == "boolean" else n for n in names if n != "null")


def options(values: list[Json], *, reverse: bool = False) -> str:
    listed = [value for value in values if value is not None][:: -1 if reverse else 1]
    if len(listed) > _MOST_QUOTED and all(_is_word(value) for value in listed):
        return "one of " + ", ".join(listed)
    return " | ".join(dumps(value).decode() for value in listed)


def constraints(schema: Schema, *, listed: bool = True) -> Schema:
    """The schema without its notes and its null. Unless `listed`, an option may be any text."""
    return _bare(_without_null(schema), listed)


def reply_schema(schema: Schema, *, listed: bool) -> Schema:
    """The value, or null to abstain."""
    return {"anyOf": [constraints(schema, listed=listed), {"type": "null"}]}


def _bare(schema: Schema, listed: bool) -> Schema:
    if isinstance(schema, bool):
        return schema
    own = map_subschemas(schema, lambda inner: _bare(inner, listed))
    own = {key: value for key, value in own.items() if key not in _NOTES}
    if not listed and "enum" in own and all(isinstance(value, str) for value in own["enum"]):
        return {"type": "string"}
    return own


def _without_null(schema: Schema) -> Schema:
    if isinstance(schema, bool) or schema.keys() - _NOTES != {"anyOf"}:
        return schema
    rest = [b for b in schema["anyOf"] if isinstance(b, bool) or b.get("type") != "null"]
    return rest[0] if len(rest) == 1 else {"anyOf": rest or schema["anyOf"]}


def _is_word(value: Json) -> bool:
    return isinstance(value, str) and _WORD.fullmatch(value) is not None
