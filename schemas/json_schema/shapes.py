"""The two kinds of shape that a contract is checked against: a JSON Schema and a pydantic model.

With a model, the contract is checked twice: against the model's JSON Schema, and then by pydantic,
which runs the model's validators. The end of this file turns pydantic's errors into issues with
JSON Pointers and JSON Schema's codes.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import jiter
import jsonschema_rs as rs
from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, ValidationError
from pydantic_core import ErrorDetails

from ..errors import ContractTypeError
from ..issue import MAX_ISSUES, Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json, as_json, dumps, parse_lossless, shorten, show
from . import messages
from .closed import close, closed_for_hash
from .dialects import ROOT_URI, Retrieve, Sources, normalize, refuse_retrieval
from .engine import formats
from .explain import Explainer, faults_from
from .index import SchemaIndex
from .messages import Branch, Mismatch
from .normal_form import Schema
from .pydantic_schema import ModelSchemas

_DRAFT_7 = '; for draft 7, add "$schema": "http://json-schema.org/draft-07/schema#"'
# With one of these keywords, a stricter subschema can make the whole schema accept more.
_NOT_MONOTONE = (b'"oneOf"', b'"unevaluated', b'"$dynamic', b'"$recursive', b'"content')
# pydantic's error types, with our code for each.
_CODES = {
    "missing": "required",
    "missing_argument": "required",
    "extra_forbidden": "additional_properties",
    "unexpected_keyword_argument": "additional_properties",
    "literal_error": "enum",
    "union_tag_invalid": "enum",
    "union_tag_not_found": "required",
    "greater_than": "exclusive_minimum",
    "greater_than_equal": "minimum",
    "less_than": "exclusive_maximum",
    "less_than_equal": "maximum",
    "string_too_short": "min_length",
    "string_too_long": "max_length",
    "string_pattern_mismatch": "pattern",
    "too_short": "min_items",
    "too_long": "max_items",
    "none_required": "type",
    "is_instance_of": "type",
    "int_from_float": "type",
    "int_parsing": "type",
    "float_parsing": "type",
    "bool_parsing": "type",
}
_STRUCTURAL_CODES = ("type", "enum", "required", "additional_properties")
_KEY = "[key]"


class JsonSchemaShape:
    """Checks contracts against a JSON Schema. It reads the JSON text, so no number is rounded.

    `uri` is the schema's location, and `retrieve` loads the files that its references name.
    """

    def __init__(
        self,
        schema: Schema,
        uri: str = ROOT_URI,
        retrieve: Retrieve = refuse_retrieval,
    ) -> None:
        if not isinstance(schema, dict | bool):
            raise ContractTypeError(f"expected a JSON Schema object, got {show(schema)}")
        try:
            sources = Sources(as_json(schema), uri, retrieve)
            self._options: dict[str, Json] = {
                "schema": sources.for_engine,
                "registry": sources.registry,
                "base_uri": uri,
                "offline": True,
                "validate_formats": True,
                "formats": formats(sources.draft),
            }
            self._for_text = rs.JsonTextValidator(**self._options)
            self.index = SchemaIndex(sources.normalized())
            # Hash the schema as its author wrote it, so that our rewriting never affects the hash.
            self.schema: Json = as_json(schema)
            if sources.others:
                self.schema = (
                    Sources(self.schema, uri, retrieve, as_written=True).normalized().whole
                )
        except (ValueError, rs.ReferencingError) as error:
            raise ContractTypeError(_schema_fault(error)) from None
        self._explainer = Explainer(self.index.walker)
        self._original: JsonSchemaShape | None = None
        self._draft = sources.draft
        self.hashed = self.schema

    def closed(self, patterns: Sequence[str]) -> "JsonSchemaShape":
        """A copy of this shape in which objects at and below the patterns refuse unlisted keys."""
        shape = JsonSchemaShape(close(self.index.schema, patterns))
        shape.hashed = closed_for_hash(self.index.schema, patterns, shape.schema)
        # Closing objects can make a schema accept more: a value that matched two `oneOf` branches
        # may now match just one. In such a schema, a contract must pass the original too.
        written = dumps([self.schema, self.index.schema.whole])
        if self._draft == rs.Draft4 or any(keyword in written for keyword in _NOT_MONOTONE):
            shape._original = self
        return shape

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        try:
            is_valid: bool | None = self._for_text.is_valid(text)
        except ValueError:  # jsonschema-rs cannot parse text that is nested as deeply as we allow
            is_valid = None
        issues = [] if is_valid else self._issues(text, value, refused=is_valid is False)
        return issues if issues or self._original is None else self._original.check(text, value)

    def _issues(self, text: bytes, value: Json, *, refused: bool) -> list[Issue]:
        """The issues of a text that jsonschema-rs found invalid (`refused`) or could not parse."""
        if refused and (issue := self._explainer.only_issue(self._for_text, text, value)):
            return [issue]
        try:
            exact = jiter.from_json(text, float_mode="decimal", cache_mode="keys")
        except (ValueError, ArithmeticError):
            return [Issue("schema", "", "a number's exponent is too large to check")]
        if not refused and self._for_values.is_valid(exact):
            return []
        return self._explainer.issues(exact) or [self._engines_issue(exact)]

    @cached_property
    def _for_values(self) -> rs.Validator:
        return rs.validator_for(**self._options)

    def _engines_issue(self, document: Json) -> Issue:
        """The fallback issue, for when jsonschema-rs refuses a document but `Explainer` finds none.

        That can happen because `Explainer` reads our normalized copy of the schema, which may
        differ slightly from the original. The original decides.
        """
        for error in self._for_values.iter_errors(document):
            path = pointers.join(error.instance_path)
            path = "" if pointers.get(document, path) is MISSING else path
            return next(faults_from([error], error.instance, path)).issue
        return Issue("schema", "", "the contract does not fit its schema")


def _schema_fault(error: Exception) -> str:
    if not isinstance(error, rs.ValidationError) or error.kind.name == "$ref":
        return shorten(str(getattr(error, "message", error)), 600)
    place = pointers.label(pointers.join(error.instance_path))
    hint = _DRAFT_7 if place.endswith("/items") and isinstance(error.instance, list) else ""
    return f"not a valid JSON Schema at {place}: {shorten(error.message)}{hint}"


class ModelShape:
    """Checks contracts against a pydantic model. Values must have the declared types already."""

    def __init__(self, model: type[BaseModel]) -> None:
        try:
            model.model_rebuild()
            schemas = ModelSchemas(model)
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise ContractTypeError(f"{model.__name__} is not complete: {error.message}") from None
        except ValueError as error:
            raise ContractTypeError(f"{model.__name__} has no JSON Schema: {error}") from None
        self.schema: Json = schemas.schema
        self.hashed: Json = schemas.hashed
        self.other_names = schemas.other_names
        self._declared = JsonSchemaShape(schemas.enforced)
        self._core = model.__pydantic_core_schema__
        self._validate = model.__pydantic_validator__.validate_json
        # Strict mode stops pydantic from picking a union's branch by casting. We cannot use it
        # where pydantic validates Python values, because there it refuses a date given as a string.
        self._strict = None if _validates_python_values(self._core) else True

    @cached_property
    def index(self) -> SchemaIndex:
        return SchemaIndex(self.schema)

    def closed(self, patterns: Sequence[str]) -> "ModelShape":
        """A copy of this shape in which objects at and below the patterns refuse unlisted keys."""
        shape = copy(self)
        shape.schema = close(self.index.schema, patterns)
        shape.index = SchemaIndex(shape.schema)
        hashed = normalize(self.hashed)
        shape.hashed = closed_for_hash(hashed, patterns, close(hashed, patterns))
        shape._declared = self._declared.closed(patterns)
        return shape

    def validators(self) -> list[str]:
        """A description of each of the model's own validators, which its schema does not show."""
        return list(_validators(self._core))

    def instance(self, text: bytes) -> Json:
        """The pydantic model's instance for text that has passed `check`."""
        return self._validate(text, strict=self._strict)

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        issues = self._declared.check(text, value)
        if len(issues) > MAX_ISSUES:
            return issues
        try:
            self._validate(text, strict=self._strict)
        except ValidationError as error:
            known = {issue.path for issue in issues}
            further = _issues_from(error, parse_lossless(text))
            issues += [issue for issue in further if not _is_reported(issue, known)]
        return issues[: MAX_ISSUES + 1]


def _is_reported(issue: Issue, known: set[str]) -> bool:
    """Whether pydantic's `issue` repeats a JSON Schema issue at one of the `known` paths."""
    if known and issue.code == "required":
        return True
    if not known.isdisjoint(pointers.lineage(issue.path)):
        return True
    return issue.code == "any_of" and any(pointers.within(path, issue.path) for path in known)


def _core_parts(part: object, field: str) -> Iterator[tuple[dict[str, Json], str]]:
    """Each dict in pydantic's core schema that bears on validation, with its field's name."""
    if isinstance(part, list | tuple):
        for inner in part:
            yield from _core_parts(inner, field)
    if not isinstance(part, dict):
        return
    yield part, field
    for key, inner in part.items():
        if key in ("fields", "choices") and isinstance(inner, dict):
            # These keys are the user's field names and union tags, so do not skip one that happens
            # to be called `default`.
            for name, member in inner.items():
                yield from _core_parts(member, name if key == "fields" else field)
        elif key not in ("default", "serialization", "metadata"):
            yield from _core_parts(inner, field)


def _validators(core: object) -> Iterator[str]:
    """Describe the user's validators in a core schema."""
    for part, field in _core_parts(core, "the model"):
        function = part.get("function")
        is_pydantics = str(getattr(function, "__module__", "")).startswith("pydantic")
        if callable(function) and not is_pydantics:
            name = getattr(function, "__name__", type(function).__name__)
            yield f"the validator {name} of {field}"
        if part.get("post_init"):
            yield f"model_post_init of {field}"


def _validates_python_values(core: object) -> bool:
    """Whether a core schema ever validates Python values in place of the JSON text.

    That happens after a `before` or `wrap` validator, in a custom `__init__`, and for a default.
    """
    return any(
        part.get("type") in ("function-before", "function-wrap", "chain")
        or part.get("custom_init") is True
        or part.get("validate_default") is True
        for part, _ in _core_parts(core, "")
    )


# Converting pydantic's errors to issues


@dataclass(frozen=True, slots=True)
class _Located:
    """An issue from pydantic, with (pointer, branch label) for each union that its path crosses."""

    issue: Issue
    branches: tuple[tuple[str, str | int], ...]


def _issues_from(error: ValidationError, document: Json) -> list[Issue]:
    details = error.errors(include_url=False)[: 20 * MAX_ISSUES]
    found = _of_meant_branches([_locate(detail, document) for detail in details], 0, document)
    return list({(issue.key, issue.message): issue for issue in found}.values())


def _of_meant_branches(located: Sequence[_Located], depth: int, document: Json) -> Iterator[Issue]:
    """pydantic reports errors for every branch of a union. Keep those of the likeliest branch."""

    def union(item: _Located) -> str | None:
        return item.branches[depth][0] if depth < len(item.branches) else None

    for path, group in groupby(located, union):
        if path is None:
            yield from (item.issue for item in group)
            continue
        labelled = groupby(group, lambda item: item.branches[depth][1])
        branches = [list(_of_meant_branches(list(own), depth + 1, document)) for _, own in labelled]
        # The schema check reports wrong types and keys. So prefer a branch whose types and keys
        # are right, since its errors come from the model's own validators.
        formed = [
            own for own in branches if not any(issue.code in _STRUCTURAL_CODES for issue in own)
        ]
        if len(branches) == 1 or len(formed) == 1:
            yield from (formed or branches)[0]
        else:
            failed = [Branch([*map(Mismatch, own)]) for own in formed or branches]
            yield messages.union_issue("any_of", path, pointers.get(document, path), failed)


def _locate(detail: ErrorDetails, document: Json) -> _Located:
    code = _code(detail["type"])
    steps, rest = detail["loc"], ""
    if steps[-1:] == (_KEY,):
        code, steps, rest = "property_names", steps[:-2], pointers.child("", steps[-2])
    elif detail["type"] == "union_tag_not_found" or detail["type"] == "union_tag_invalid":
        names = re.findall(r"'([^']*)'", str(detail.get("ctx", {}).get("discriminator")))
        rest = pointers.child("", names[-1]) if names else ""
        code = code if names else "any_of"
    elif code == "required" and steps:
        steps, rest = steps[:-1], pointers.child("", steps[-1])
    path, branches = _follow(steps, document, detail["input"])
    path += rest
    message = shorten(re.sub("^(Value error|Assertion failed), ", "", detail["msg"]))
    value = pointers.get(document, path)
    if code == "required":
        message = messages.MISSING_PROPERTY
    elif code not in ("value_error", "assertion_error") and value is not MISSING:
        message = f"{message}, got {messages.quote(value)}"
    return _Located(Issue(code, path, message), branches)


def _code(kind: str) -> str:
    if kind in _CODES:
        return _CODES[kind]
    if kind.endswith("_type"):
        return "type"
    return "format" if kind.endswith(("_parsing", "_inexact")) else kind


def _follow(
    steps: Sequence[str | int], document: Json, culprit: object
) -> tuple[str, tuple[tuple[str, str | int], ...]]:
    """Turn pydantic's `loc` into a pointer and the unions on the way to it.

    A `loc` mixes keys with the labels of union branches, and a label may be spelled like a key, as
    in {"type": "text", "text": ...}. So we try each step both as a key and as a label, and take the
    path that ends at `culprit`, the value that pydantic refused.
    """
    readings: dict[str, tuple[Json, tuple[tuple[str, str | int], ...]]] = {"": (document, ())}
    for step in steps:
        longer = {}
        for path, (value, branches) in readings.items():
            member = pointers.get(value, pointers.child("", step))
            if member is not MISSING:
                longer[pointers.child(path, step)] = member, branches
            longer[path] = value, (*branches, (path, step))
        readings = longer
    fewest_labels = sorted(readings, key=lambda path: len(readings[path][1]))
    path = next((p for p in fewest_labels if readings[p][0] == culprit), fewest_labels[0])
    return path, readings[path][1]
