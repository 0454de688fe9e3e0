"""Compiled validators for the parts of one schema.

The engine compiles everything that a part refers to, anew for each part. In a schema as large as
Vega-Lite's that is most of the whole, each time. So there a reference becomes a keyword of our own,
which compiles its target when a value first gets that far, and only once.
"""

import threading
from functools import cached_property

import jsonschema_rs as rs

from ...json.values import Json, dumps
from ..dialect import DEFS, Schema, for_engine, formats, map_subschemas, subschemas
from .forms import Form

LARGE = 100_000
"""In bytes of definitions. Below this it is quicker to let the engine follow references itself."""

_LAZY = "$refer"
_NOTES = ("title", "description", "default", "examples")
_MAX_NESTED = 100  # each lazy reference takes room on Python's stack


class _Open(threading.local):
    """The lazy references that this thread is inside, each with the id of its value."""

    def __init__(self) -> None:
        self.references: set[tuple[str, int]] = set()


class Validators:
    """It caches by `id`, so keep the schemas that you pass it."""

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self._known: dict[object, rs.Validator] = {}
        self._open = _Open()

    def of(self, form: Form) -> rs.Validator:
        key = id(form[0]) if len(form) == 1 else tuple(map(id, form))
        if (validator := self._known.get(key)) is None:
            validator = self._known[key] = self.compile(form)
        return validator

    def compile(self, form: Form, *, lazily: bool = True) -> rs.Validator:
        refers = any("$ref" in inner for node in form for inner in subschemas(node))
        # `unevaluatedProperties` must see into references, to know what they evaluated.
        lazily = lazily and refers and self._is_large and not any(map(self._looks_inside, form))
        parts = list(map(_with_lazy_references, form)) if lazily else form
        needed = self._reached(form) if refers and not lazily else {}
        return rs.validator_for(
            for_engine({"allOf": [True, *parts], "$defs": needed}),
            formats=formats(),
            validate_formats=True,
            offline=True,
            keywords={_LAZY: self._keyword} if lazily else None,
        )

    def holds(self, reference: str, value: Json) -> bool:
        target, inside = self._definitions[reference.removeprefix(DEFS)], self._open.references
        if (step := (reference, id(value))) in inside:
            return True  # a schema adds nothing by referring to itself
        if len(inside) >= _MAX_NESTED:
            if reference not in self._known:
                self._known[reference] = self.compile((target,), lazily=False)
            return self._known[reference].is_valid(value)
        inside.add(step)
        try:
            return self.of((target,)).is_valid(value)
        finally:
            inside.discard(step)

    @cached_property
    def _is_large(self) -> bool:
        return len(dumps(self._definitions)) > LARGE

    @staticmethod
    def _looks_inside(node: Schema) -> bool:
        return any(
            "unevaluatedProperties" in s or "unevaluatedItems" in s for s in subschemas(node)
        )

    def _reached(self, form: Form) -> dict[str, Schema]:
        reached: dict[str, Schema] = {}
        pending = list(form)
        while pending:
            for inner in subschemas(pending.pop()):
                if "$ref" in inner and (name := inner["$ref"].removeprefix(DEFS)) not in reached:
                    reached[name] = self._definitions[name]
                    pending.append(reached[name])
        return reached

    @cached_property
    def _keyword(self) -> Json:
        holds = self.holds

        class LazyReference:
            def __init__(self, parent_schema: Json, value: str, schema_path: Json) -> None:
                self._reference = value

            def validate(self, instance: Json) -> None:
                if not holds(self._reference, instance):
                    raise ValueError(self._reference)

        return LazyReference


def _with_lazy_references(node: Schema) -> Schema:
    if isinstance(node, bool):
        return node
    own = map_subschemas(node, _with_lazy_references)
    return {_LAZY if k == "$ref" else k: v for k, v in own.items() if k not in _NOTES}
