"""Checks a contract against a pydantic model.

The contract is checked twice: against the model's JSON Schema, and then by pydantic, which runs the
model's validators. pydantic's errors become issues with JSON Pointers and JSON Schema's codes.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import groupby

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, ValidationError
from pydantic_core import ErrorDetails

from ..errors import ContractTypeError
from ..issue import MAX_ISSUES, Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json, parse_lossless
from . import messages
from .closed import close, closed_for_hash
from .dialects import normalize
from .messages import Branch, Mismatch
from .pydantic_schema import ModelSchemas
from .schema_shape import JsonSchemaShape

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


class ModelShape:
    """A shape whose contracts must have the declared types, and must also pass the model."""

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

    def closed(self, patterns: Sequence[str]) -> "ModelShape":
        """A copy of this shape in which objects at and below the patterns refuse unlisted keys."""
        shape = copy(self)
        shape.schema = close(normalize(self.schema), patterns)
        hashed = normalize(self.hashed)
        shape.hashed = closed_for_hash(hashed, patterns, close(hashed, patterns))
        shape._declared = self._declared.closed(patterns)
        return shape

    def validators(self) -> list[str]:
        """A description of each of the model's own validators, which its schema does not show."""
        return list(_validators(self._core, "the model"))

    def instance(self, text: bytes) -> Json:
        """The model's instance for text that has passed `check`."""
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
            issues += [issue for issue in further if not _explained(issue, known)]
        return issues[: MAX_ISSUES + 1]


def _explained(issue: Issue, known: set[str]) -> bool:
    """Whether the schema check, whose issues are at the `known` paths, already covers this one."""
    if known and issue.code == "required":
        return True
    keys = pointers.split(issue.path)
    if any(pointers.join(keys[:depth]) in known for depth in range(len(keys) + 1)):
        return True
    return issue.code == "any_of" and any(pointers.within(path, issue.path) for path in known)


def _validators(node: object, place: str) -> Iterator[str]:
    """Describe the user's validators in a part of pydantic's core schema."""
    if isinstance(node, list | tuple):
        for inner in node:
            yield from _validators(inner, place)
    if not isinstance(node, dict):
        return
    function = node.get("function")
    if callable(function) and not str(getattr(function, "__module__", "")).startswith("pydantic"):
        yield f"the validator {getattr(function, '__name__', type(function).__name__)} of {place}"
    if node.get("post_init"):
        yield f"model_post_init of {place}"
    for key, inner in node.items():
        if key == "fields" and isinstance(inner, dict):
            for name, field in inner.items():
                yield from _validators(field, name)
        elif key not in ("default", "serialization", "metadata"):
            yield from _validators(inner, place)


def _validates_python_values(node: object) -> bool:
    """Whether a core schema ever validates Python values in place of the JSON text.

    That happens after a `before` or `wrap` validator, in a custom `__init__`, and for a default.
    """
    if isinstance(node, dict):
        kind = node.get("type")
        flagged = node.get("custom_init") is True or node.get("validate_default") is True
        if flagged or kind in ("function-before", "function-wrap", "chain"):
            return True
        node = [inner for key, inner in node.items() if key not in ("default", "serialization")]
    return isinstance(node, list | tuple) and any(map(_validates_python_values, node))


@dataclass(frozen=True, slots=True)
class _Located:
    """An issue, with each union on the way to it: the union's pointer and the branch's label."""

    issue: Issue
    branches: tuple[tuple[str, str | int], ...]


def _issues_from(error: ValidationError, document: Json) -> list[Issue]:
    details = error.errors(include_url=False)[: 20 * MAX_ISSUES]
    found = _of_meant_branches([_locate(detail, document) for detail in details], 0, document)
    return list({(issue.key, issue.message): issue for issue in found}.values())


def _of_meant_branches(located: Sequence[_Located], depth: int, document: Json) -> Iterator[Issue]:
    """pydantic reports the errors of every branch of a union. Keep the branch that was meant."""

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
    message = messages.cut(re.sub("^(Value error|Assertion failed), ", "", detail["msg"]))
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
    in {"type": "text", "text": ...}. So we follow every reading of it, and take the one that ends
    at `culprit`, the value that pydantic refused.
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
