"""A pydantic model as a contract's shape."""

from collections.abc import Iterator, Sequence
from copy import copy

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, ValidationError

from ..errors import ContractTypeError
from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import Json, parse_lossless
from ..limits import MAX_ISSUES
from . import model_errors
from .closed import as_hashed, close
from .declared import Declaration
from .dialect import Sources
from .schema_shape import JsonSchemaShape


class ModelShape:
    """The text must have the types that the model declares, and the model must take it."""

    def __init__(self, model: type[BaseModel]) -> None:
        try:
            model.model_rebuild()
            declaration = Declaration(model)
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise ContractTypeError(f"{model.__name__} is not complete: {error.message}") from None
        except ValueError as error:
            raise ContractTypeError(f"{model.__name__} has no JSON Schema: {error}") from None
        self.schema: Json = declaration.schema
        self.hashed: Json = declaration.hashed
        self.other_names = declaration.other_names
        self._declared = JsonSchemaShape(declaration.enforced)
        self._core = model.__pydantic_core_schema__
        self._validate = model.__pydantic_validator__.validate_json
        # Strict mode keeps a cast from choosing a union's branch. But a validator that runs first
        # hands on Python values, as a default is one, and there strict mode refuses a date's text.
        self._strict = None if _hands_on_python(self._core) else True

    def closed(self, patterns: Sequence[str]) -> "ModelShape":
        """This shape, in which the objects at and below the patterns take no unlisted keys."""
        shape = copy(self)
        shape.schema = close(Sources(self.schema).normalized(), patterns)
        normal = Sources(self.hashed).normalized()
        shape.hashed = as_hashed(normal, patterns, close(normal, patterns))
        shape._declared = self._declared.closed(patterns)
        return shape

    def validators(self) -> list[str]:
        """The model's own checks, which its JSON Schema does not show, each in words."""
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
            further = model_errors.issues(error, parse_lossless(text))
            issues += [issue for issue in further if not _explained(issue, known)]
        return issues[: MAX_ISSUES + 1]


def _explained(issue: Issue, known: set[str]) -> bool:
    """Whether the declared schema has said the same, and at a surer place."""
    if known and issue.code == "required":
        return True
    keys = pointers.split(issue.path)
    if any(pointers.join(keys[:depth]) in known for depth in range(len(keys) + 1)):
        return True
    return issue.code == "any_of" and any(pointers.within(path, issue.path) for path in known)


def _validators(node: object, place: str) -> Iterator[str]:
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


def _hands_on_python(node: object) -> bool:
    if isinstance(node, dict):
        kind = node.get("type")
        flagged = node.get("custom_init") is True or node.get("validate_default") is True
        if flagged or kind in ("function-before", "function-wrap", "chain"):
            return True
        node = [inner for key, inner in node.items() if key not in ("default", "serialization")]
    return isinstance(node, list | tuple) and any(map(_hands_on_python, node))
