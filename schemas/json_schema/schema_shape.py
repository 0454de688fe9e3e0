"""Checks a contract against a JSON Schema."""

from collections.abc import Sequence
from functools import cached_property

import jiter
import jsonschema_rs as rs

from ..errors import ContractTypeError
from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import MISSING, Json, as_json, dumps, show
from . import messages
from .closed import close, closed_for_hash
from .dialects import ROOT_URI, Retrieve, Sources, refuse_retrieval
from .engine import formats
from .explain import Explainer, faults_from
from .forms import Walker
from .normal_form import NormalSchema, Schema

_DRAFT_7 = '; for draft 7, add "$schema": "http://json-schema.org/draft-07/schema#"'
# With one of these keywords, a stricter subschema can make the whole schema accept more.
_NOT_MONOTONE = (b'"oneOf"', b'"unevaluated', b'"$dynamic', b'"$recursive', b'"content')


class JsonSchemaShape:
    """A shape that validates the JSON text itself, so that no number is rounded before a check.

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
            self._normal = NormalSchema(sources.normalized())
            # We hash the schema as its author wrote it, so that our respelling changes no hash.
            self.schema: Json = as_json(schema)
            if sources.others:
                self.schema = Sources(self.schema, uri, retrieve, as_written=True).normalized()
        except (ValueError, rs.ReferencingError) as error:
            raise ContractTypeError(_schema_fault(error)) from None
        self._explainer = Explainer(Walker(self._normal))
        self._original: JsonSchemaShape | None = None
        self._draft = sources.draft
        self.hashed = self.schema

    def closed(self, patterns: Sequence[str]) -> "JsonSchemaShape":
        """A copy of this shape in which objects at and below the patterns refuse unlisted keys."""
        shape = JsonSchemaShape(close(self._normal, patterns))
        shape.hashed = closed_for_hash(self._normal, patterns, shape.schema)
        # Closing could accept more, for example by ruling out one of two matching `oneOf` branches.
        # Where that is possible, a contract has to pass the original schema too.
        written = dumps([self.schema, self._normal.whole])
        if self._draft == rs.Draft4 or any(keyword in written for keyword in _NOT_MONOTONE):
            shape._original = self
        return shape

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        try:
            is_valid: bool | None = self._for_text.is_valid(text)
        except ValueError:  # the engine's parser has a lower depth limit than ours
            is_valid = None
        issues = [] if is_valid else self._issues(text, value, refused=is_valid is False)
        return issues if issues or self._original is None else self._original.check(text, value)

    def _issues(self, text: bytes, value: Json, *, refused: bool) -> list[Issue]:
        """The issues of a text that the engine `refused`, or that it could not parse."""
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
        """An issue for a document that the engine refuses although the explainer finds no fault.

        The normal form can differ slightly from the original schema, and the original decides.
        """
        for error in self._for_values.iter_errors(document):
            path = pointers.join(error.instance_path)
            path = "" if pointers.get(document, path) is MISSING else path
            return next(faults_from([error], error.instance, path)).issue
        return Issue("schema", "", "the contract does not fit its schema")


def _schema_fault(error: Exception) -> str:
    if not isinstance(error, rs.ValidationError) or error.kind.name == "$ref":
        return messages.cut(str(getattr(error, "message", error)), 600)
    place = pointers.label(pointers.join(error.instance_path))
    hint = _DRAFT_7 if place.endswith("/items") and isinstance(error.instance, list) else ""
    return f"not a valid JSON Schema at {place}: {messages.cut(error.message)}{hint}"
