"""Derives a JSON Schema from a pydantic model.

pydantic asks whether it can convert the input, so it accepts "3" for an int. We publish the input
itself, so we must also check that it already has the declared types. That needs a schema which
matches what the model accepts, and pydantic's own differs in places such as aliases and decimals.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

import jsonschema_rs as rs
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

from ..json.pointer import ANY_DEPTH, get, join, split
from ..json.values import Json, as_json
from .engine import MAX_DIGITS, WHOLE_NUMBER, formats
from .index import SchemaIndex, SchemaNode
from .normal_form import SchemaObject, rewrite, subschemas

_REGEX = {"format": "regex"}
# Our own keyword. It lists schemas that refuse a field under a name that pydantic would ignore.
_IGNORED_KEYS = "micropatch-ignored-keys"
# Our own keyword. For each field that pydantic reads under several aliases, it lists those aliases.
_SAME_FIELD = "micropatch-same-field"


class ModelSchemas:
    """Three versions of a model's JSON Schema.

    `schema` is what the model declares, and `enforced` is what a contract is checked against.
    `hashed` is `schema` without `writeOnly` on a `Secret[T]`, to match the hashes in stored
    outcomes.
    """

    def __init__(self, model: type[BaseModel]) -> None:
        self._marked = as_json(model.model_json_schema(schema_generator=_GeneratorWithSecrets))
        self.schema = self.hashed = rewrite(self._marked, _without_our_keywords)
        self.enforced = rewrite(self._marked, _enforced)
        if any("writeOnly" in node for node in subschemas(self.schema)):
            unmarked = as_json(model.model_json_schema(schema_generator=_Generator))
            self.hashed = rewrite(unmarked, _without_our_keywords)

    def other_names(self, pattern: str) -> list[str]:
        """The other patterns that reach the same fields as `pattern`, through their aliases."""
        found = map(join, _every_name(self._root, split(pattern))) if self._root else ()
        return [each for each in dict.fromkeys(found) if each != pattern]

    @cached_property
    def _root(self) -> SchemaNode | None:
        has_aliases = any(_SAME_FIELD in node for node in subschemas(self._marked))
        return SchemaIndex(self._marked).root if has_aliases else None


def _every_name(place: SchemaNode, keys: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Every way to write the path `keys` below `place`, using the fields' aliases."""
    if not keys:
        return [()]
    if keys[0] == ANY_DEPTH:
        tails = (tail for inner in _at_any_depth(place) for tail in _every_name(inner, keys[1:]))
        return [(ANY_DEPTH, *tail) for tail in dict.fromkeys(tails)]
    meant = [*place.names, "*"] if keys[0] == "*" else keys[:1]
    below = dict.fromkeys(
        tail for key in meant for tail in _every_name(place.member(key), keys[1:])
    )
    own = [(keys[0], *tail) for tail in below]
    fields = [paths for listed in place.keywords(_SAME_FIELD) for paths in listed]
    return own + [
        (*other, *route[len(path) :])
        for route in own
        for paths in fields
        for path in paths
        if route[: len(path)] == tuple(path[: len(route)])
        for other in paths
    ]


def _at_any_depth(place: SchemaNode) -> list[SchemaNode]:
    found = [place]
    for each in found:
        inner = dict.fromkeys(each.member(key) for key in (*each.names, "*", "0"))
        found += [new for new in inner if new not in found]
    return found


def _without_our_keywords(schema: SchemaObject) -> SchemaObject:
    return {key: value for key, value in schema.items() if key not in (_IGNORED_KEYS, _SAME_FIELD)}


def _enforced(schema: SchemaObject) -> SchemaObject:
    """Make the schema that contracts are checked against, from the one that pydantic generated.

    We drop `pattern` and most formats, which pydantic checks itself, and add our stricter checks.
    """
    if rules := schema.pop(_IGNORED_KEYS, None):
        schema["allOf"] = [*schema.get("allOf", ()), *rules]
    schema.pop(_SAME_FIELD, None)
    schema.pop("pattern", None)
    if schema.get("format") != "date" and schema.get("format") not in formats():
        schema.pop("format", None)
    # Use `anyOf`, since a value may fit several branches if a discriminator function chooses
    # between them.
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if schema.get("type") == "integer":
        schema["format"] = WHOLE_NUMBER
    return schema


class _Generator(GenerateJsonSchema):
    """pydantic's schema generator, corrected where its output differs from what a model accepts."""

    ignored_warning_kinds = {"skipped-choice", "skipped-discriminator", "non-serializable-default"}  # noqa: RUF012

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def normalize_name(self, name: str) -> str:
        # A type's folder is imported under a module name that differs by machine. Strip that name,
        # so that the schema's hash is the same everywhere.
        return super().normalize_name(re.sub(r"_micropatch_\w+\.", "", name))

    def generate_inner(self, schema: Json) -> JsonSchemaValue:
        # On a union or after a validator, pydantic writes a bound as `ge` and not as `minimum`.
        result = super().generate_inner(schema)
        for name, keyword in self.ValidationsMapping.numeric.items():
            if isinstance(result.get(name), int | float | Decimal):
                result[keyword] = result.pop(name)
        if isinstance(result.get("required"), bool):
            del result["required"]  # it comes from Field(required=True), which does nothing
        if not rs.is_valid(_REGEX, result.get("pattern", ""), validate_formats=True):
            # JSON Schema cannot read this regex, but pydantic still enforces it.
            del result["pattern"]
        return result

    def dict_schema(self, schema: core.DictSchema) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        of_keys = self.resolve_ref_schema(result.get("propertyNames", {}))
        if of_keys.get("type", "string") != "string":
            del result["propertyNames"]  # a JSON key is a string, even in a dict[int, ...]
        return result

    def default_schema(self, schema: core.WithDefaultSchema) -> JsonSchemaValue:
        result = super().default_schema(schema)
        try:
            as_json(result.get("default"))
        except ValueError:  # a default that JSON cannot hold, such as infinity
            del result["default"]
        return result

    def handle_invalid_for_json_schema(self, schema: Json, error_info: str) -> JsonSchemaValue:
        return {}

    def datetime_schema(self, schema: core.DatetimeSchema) -> JsonSchemaValue:
        # JSON Schema's `date-time` requires a UTC offset, but pydantic's `datetime` does not.
        return {"type": "string", "format": "iso-date-time"}

    def time_schema(self, schema: core.TimeSchema) -> JsonSchemaValue:
        return {"type": "string", "format": "iso-time"}

    def decimal_schema(self, schema: core.DecimalSchema) -> JsonSchemaValue:
        # pydantic rounds a JSON number to a float first, so the schema must check the digits.
        number: dict[str, Json] = {"type": "number"}
        self.update_with_validations(number, schema, self.ValidationsMapping.numeric)
        if (places := schema.get("decimal_places")) is not None:
            number.setdefault("multipleOf", Decimal(1).scaleb(-places))
        if (digits := schema.get("max_digits")) is not None:
            number["format"] = f"{MAX_DIGITS}{digits}"
        return {"anyOf": [number, {"type": "string"}]}

    def model_fields_schema(self, schema: core.ModelFieldsSchema) -> JsonSchemaValue:
        return self._with_other_names(super().model_fields_schema(schema), schema["fields"])

    def typed_dict_schema(self, schema: core.TypedDictSchema) -> JsonSchemaValue:
        return self._with_other_names(super().typed_dict_schema(schema), schema["fields"])

    def dataclass_args_schema(self, schema: core.DataclassArgsSchema) -> JsonSchemaValue:
        fields = {field["name"]: field for field in schema["fields"]}
        return self._with_other_names(super().dataclass_args_schema(schema), fields)

    def _with_other_names(self, result: JsonSchemaValue, fields: Json) -> JsonSchemaValue:
        """Add each field to the schema under every name and alias that pydantic accepts for it."""
        by_name = self._config.validate_by_name or self._config.populate_by_name
        properties, read_as = result["properties"], {}
        for name, field in fields.items():
            alias = field.get("validation_alias")
            if alias is None or self._config.validate_by_alias is False:
                continue
            paths = [[alias]] if isinstance(alias, str) else alias
            paths = paths if isinstance(paths[0], list) else [paths]
            paths = [*paths, [name]] if by_name and [name] not in paths else paths
            read_as[name] = list(dict.fromkeys(path[0] for path in paths if len(path) == 1))
            listed = next((path[0] for path in paths if len(path) == 1), name)
            if paths == [[listed]] or listed not in properties:
                continue
            routes = [[str(key) for key in path] for path in paths]
            result.setdefault(_SAME_FIELD, []).append(routes)
            own = properties[listed] if [listed] in paths else properties.pop(listed)
            required = listed in result.get("required", ())
            for first, *below in paths:
                inner = _nested(below, own, required and len(paths) == 1)
                if properties.setdefault(first, inner) != inner:
                    properties[first] = {"allOf": [properties[first], inner]}
            if required:
                result["required"].remove(listed)
                usual, *others = ({"required": [path[0]]} for path in paths)
                either = {"if": {"anyOf": others}, "else": usual} if others else usual
                result.setdefault("allOf", []).append(either)
        if rules := list(self._against_ignored_keys(read_as, fields, properties)):
            result[_IGNORED_KEYS] = rules
        return result

    def _against_ignored_keys(
        self, read_as: dict[str, list[str]], fields: Json, properties: Json
    ) -> Iterator[Json]:
        """Schemas that refuse a field under a name that pydantic would silently ignore.

        pydantic reads the first of a field's aliases that is present, and ignores its other names.
        If another field uses one of those names, the key is not ignored, so it stays allowed.
        """
        readers = Counter(key for name in fields for key in read_as.get(name, [name]))
        for name, keys in read_as.items():
            for at, first in enumerate(keys, 1):
                if later := {key: False for key in keys[at:] if readers[key] == 1}:
                    yield {"dependentSchemas": {first: {"properties": later}}}
            if name not in properties and name not in keys and self._config.extra != "allow":
                yield {"properties": {name: False}}


class _GeneratorWithSecrets(_Generator):
    """Also marks a `Secret[T]` as `writeOnly`, which pydantic does only for `SecretStr`."""

    def json_or_python_schema(self, schema: core.JsonOrPythonSchema) -> JsonSchemaValue:
        result = super().json_or_python_schema(schema)
        inner: Json = schema["json_schema"]
        made_by = getattr(get(inner, "/function/function"), "__qualname__", "")
        return {**result, "writeOnly": True} if made_by.startswith("Secret.") else result


def _nested(path: Sequence[str | int], schema: Json, required: bool) -> Json:
    """Wrap `schema` in the objects and lists that an `AliasPath` such as ("a", 0) goes through."""
    for key in reversed(path):
        if isinstance(key, str):
            schema = {"properties": {key: schema}, "required": [key] if required else []}
        else:
            schema = {"prefixItems": [*[{}] * key, schema]} if key >= 0 else {}
    return schema
