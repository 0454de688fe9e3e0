"""A JSON Schema as a contract's shape."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import jiter
import jsonschema_rs as rs

from .. import dialect
from .. import pointer as pointers
from ..dialect import Retrieve, Schema
from ..errors import ContractTypeError
from ..issue import Issue
from ..limits import MAX_ISSUES
from ..values import Json, as_json, parse_checked, show
from . import unions, wording
from .unions import Finding

_Kind = rs.ValidationErrorKind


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
        outside: list[str] = []

        def noting(wanted: str) -> Json:
            outside.append(wanted)
            return retrieve(wanted)

        self._source = as_json(schema)
        try:
            registry = dialect.registry_of(self._source, uri, noting)
            self._options: dict[str, Json] = {
                "registry": registry,
                "base_uri": uri,
                "offline": True,
                "validate_formats": True,
                "formats": dialect.formats(dialect.draft_of(self._source)),
            }
            self._validator = rs.JsonTextValidator(
                dialect.for_engine(self._source), **self._options
            )
            self.schema: Json = (
                dialect.normalize(self._source, uri, registry) if outside else self._source
            )
        except (ValueError, rs.ReferencingError) as error:
            raise ContractTypeError(_schema_fault(error)) from None

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        try:
            if self._validator.is_valid(text):
                return []
            errors = self._validator.iter_errors(text)
        except ValueError:  # the engine's own parser stops at a depth that ours does not
            errors = self._deep_validator.iter_errors(jiter.from_json(text, float_mode="decimal"))
        findings = _findings(errors, parse_checked(text))
        return list({f.issue.key: f.issue for f in islice(findings, MAX_ISSUES + 1)}.values())

    @cached_property
    def _deep_validator(self) -> rs.Validator:
        return rs.validator_for(dialect.for_engine(self._source), **self._options)


def _schema_fault(error: Exception) -> str:
    if not isinstance(error, rs.ValidationError) or isinstance(error.kind, _Kind.Referencing):
        return wording.cut(str(getattr(error, "message", error)), 600)
    place = pointers.label(pointers.join(error.instance_path))
    return f"not a valid JSON Schema at {place}: {wording.cut(error.message)}"


def _findings(errors: Iterable[rs.ValidationError], document: Json) -> Iterator[Finding]:
    for error in errors:
        path = pointers.join(error.instance_path)
        yield from _read(error, path, pointers.get(document, path), document)


def _read(error: rs.ValidationError, path: str, value: Json, document: Json) -> Sequence[Finding]:
    kind = error.kind
    code = re.sub("(?=[A-Z])", "_", kind.name).lower()
    message: str | None
    match kind:
        case _Kind.Required(key):
            return [Finding(Issue(code, pointers.child(path, key), wording.MISSING_PROPERTY))]
        case _Kind.AdditionalProperties(keys) | _Kind.UnevaluatedProperties(keys):
            extra = (pointers.child(path, key) for key in keys)
            return [Finding(Issue(code, own, wording.EXTRA_PROPERTY)) for own in extra]
        case _Kind.PropertyNames(inner):
            message = f"this name is not allowed: {wording.cut(inner.message, 200)}"
            return [Finding(Issue(code, pointers.child(path, str(inner.instance)), message))]
        case _Kind.Type(types):
            return [unions.wrong_type(path, value, types)]
        case _Kind.Enum(options):
            return [unions.not_listed("enum", path, value, as_json(options))]
        case _Kind.Constant(only):
            return [unions.not_listed("const", path, value, [as_json(only)])]
        case _Kind.AnyOf(branches) | _Kind.OneOfNotValid(branches):
            failures = [list(_findings(branch, document)) for branch in branches]
            return unions.meant(code, path, value, failures)
        case _Kind.OneOfMultipleValid():
            message = f"{show(value)} fits several of the allowed forms, and must fit exactly one"
        case _:
            message = wording.broken(code, next(iter(kind.as_dict().values()), None), value)
    return [Finding(Issue(code, path, message or wording.cut(error.message)))]
