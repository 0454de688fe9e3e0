"""A JSON Schema as a contract's shape."""

from collections.abc import Sequence
from functools import cached_property

import jiter
import jsonschema_rs as rs

from ..errors import ContractTypeError
from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json, as_json, dumps, show
from . import dialect, openapi, wording
from .closed import as_hashed, close
from .dialect import Retrieve, Schema
from .explain import Explainer, findings
from .schema_index.walk import Walker

_DRAFT_7 = '; for draft 7, add "$schema": "http://json-schema.org/draft-07/schema#"'
_NOT_MONOTONE = (b'"oneOf"', b'"unevaluated', b'"$dynamic', b'"$recursive', b'"content')


class JsonSchemaShape:
    """Validates the text itself, so that no number is rounded before it meets its bound.

    `uri` is where the schema is, and `retrieve` gives the files that its `$ref`s name.
    """

    def __init__(
        self,
        schema: Schema,
        uri: str = dialect.ROOT_URI,
        retrieve: Retrieve = dialect.nothing_outside,
    ) -> None:
        if not isinstance(schema, dict | bool):
            raise ContractTypeError(f"expected a JSON Schema object, got {show(schema)}")
        try:
            sources = dialect.Sources(as_json(schema), uri, retrieve)
            self._options: dict[str, Json] = {
                "schema": sources.for_engine,
                "registry": sources.registry,
                "base_uri": uri,
                "offline": True,
                "validate_formats": True,
                "formats": dialect.formats(sources.draft),
            }
            self._for_text = rs.JsonTextValidator(**self._options)
            normal = sources.normalized()
            # The schema's hash is of what its author wrote, however we come to read that.
            self.schema: Json = as_json(schema)
            if sources.others:
                written = dialect.Sources(self.schema, uri, retrieve, openapi.addressed)
                self.schema = written.normalized()
        except (ValueError, rs.ReferencingError) as error:
            raise ContractTypeError(_schema_fault(error)) from None
        self.normal = normal
        self._explainer = Explainer(Walker(normal))
        self._also: JsonSchemaShape | None = None
        self._draft = sources.draft
        self.hashed = self.schema

    def closed(self, patterns: Sequence[str]) -> "JsonSchemaShape":
        """This shape, in which the objects at and below the patterns take no unlisted keys."""
        shape = JsonSchemaShape(close(self.normal, patterns))
        shape.hashed = as_hashed(self.normal, patterns, shape.schema)
        # Closing must never allow more, as it would by ruling out one of two `oneOf` branches.
        written = dumps([self.schema, self.normal])
        if self._draft == rs.Draft4 or any(keyword in written for keyword in _NOT_MONOTONE):
            shape._also = self
        return shape

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        try:
            is_valid: bool | None = self._for_text.is_valid(text)
        except ValueError:  # the engine's own parser stops at a depth that ours does not
            is_valid = None
        issues = [] if is_valid else self._issues(text, value, refused=is_valid is False)
        return issues if issues or self._also is None else self._also.check(text, value)

    def _issues(self, text: bytes, value: Json, *, refused: bool) -> list[Issue]:
        if refused and (issue := self._explainer.lone_issue(self._for_text, text, value)):
            return [issue]
        try:
            exact = jiter.from_json(text, float_mode="decimal", cache_mode="keys")
        except (ValueError, ArithmeticError):
            return [Issue("schema", "", "a number's exponent is too large to check")]
        if not refused and self._for_values.is_valid(exact):
            return []
        return self._explainer.issues(exact) or [self._unexplained(exact)]

    @cached_property
    def _for_values(self) -> rs.Validator:
        return rs.validator_for(**self._options)

    def _unexplained(self, document: Json) -> Issue:
        """The verdict is the engine's, also where the one form of a schema is only close to it."""
        for error in self._for_values.iter_errors(document):
            path = pointers.join(error.instance_path)
            path = "" if pointers.get(document, path) is MISSING else path
            return next(findings([error], error.instance, path)).issue
        return Issue("schema", "", "the contract does not fit its schema")


def _schema_fault(error: Exception) -> str:
    if not isinstance(error, rs.ValidationError) or error.kind.name == "$ref":
        return wording.cut(str(getattr(error, "message", error)), 600)
    place = pointers.label(pointers.join(error.instance_path))
    hint = _DRAFT_7 if place.endswith("/items") and isinstance(error.instance, list) else ""
    return f"not a valid JSON Schema at {place}: {wording.cut(error.message)}{hint}"
