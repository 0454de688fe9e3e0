"""What a schema says about one place in a contract.

The answers guide a repair and never replace validation. `document` may be MISSING, and so may
the value at the pointer; where it is there, its tags choose between the branches of a union.
"""

from copy import deepcopy

from ...json import pointer as pointers
from ...json.values import MISSING, Json, as_json
from ..dialect import Schema, Sources
from . import forms
from .excerpt import excerpt
from .walk import Walker

_SPELLED_OUT = ("$ref", "allOf", "anyOf", "oneOf")


class Outline:
    """Navigates a JSON Schema that refers to nothing outside itself."""

    def __init__(self, schema: Schema) -> None:
        self.walker = Walker(Sources(schema).normalized())

    def types(self, pointer: str, document: Json = MISSING) -> frozenset[str]:
        """The JSON types allowed there, as schemas name them: `number` stands for `integer` too."""
        flat = self.walker.flatten(self.walker.reach(pointer, document))
        each = (forms.types(form) for form in flat)
        return frozenset().union(*(t - {"integer"} if "number" in t else t for t in each))

    def choices(self, pointer: str, document: Json = MISSING) -> list[Json]:
        """The values enumerated there, without null; none if others are allowed too."""
        listed = self.walker.listed(self.walker.reach(pointer, document))
        return [deepcopy(value) for value in listed if value is not None]

    def at(self, pointer: str, document: Json = MISSING) -> dict[str, Json]:
        """The schema of that one value, standing alone; `{}` if it is unconstrained."""
        found = self.walker.reach(pointer, document)
        objects = [form for form in self.walker.flatten(found) if "object" in forms.types(form)]
        tagged = self.walker.by_tag(objects, pointers.get(document, pointer))
        if len(tagged) < len(objects):
            found = [
                tuple({k: v for k, v in node.items() if k not in _SPELLED_OUT} for node in form)
                for form in tagged
            ]
        own: dict[str, Json] = as_json(excerpt(self.walker, found))
        return own

    def accepts(self, pointer: str, value: Json, document: Json = MISSING) -> bool:
        """Whether `value` could stand there."""
        found = self.walker.reach(pointer, document)
        try:
            return any(self.walker.accepts(form, value) for form in found)
        except (ValueError, ArithmeticError):  # not JSON, or an exponent that nothing can hold
            return False

    def names(self, pointer: str, document: Json) -> set[str]:
        """The keys that the schema names for the object there."""
        flat = self.walker.possible(self.walker.reach(pointer, document))
        return {key for form in flat for key in forms.named_keys(form)}

    def masked(self, pointer: str, document: Json) -> str:
        """The pointer with `*` for each key that the schema does not name, as it may be content."""
        here = masked = ""
        for key in pointers.split(pointer):
            holder = pointers.get(document, here)
            if isinstance(holder, dict | list):
                in_list = isinstance(holder, list)
            else:
                in_list = self.types(here, document) - {"null"} == {"array"}
            named = forms.is_index(key) if in_list else key in self.names(here, document)
            here, masked = pointers.child(here, key), pointers.child(masked, key if named else "*")
        return masked

    def has_room(self, pointer: str, document: Json) -> bool:
        """Whether the container there could hold anything more. True when in doubt."""
        container = pointers.get(document, pointer)
        if not isinstance(container, dict | list):
            return True
        flat = self.walker.flatten(self.walker.reach(pointer, document, certain=True))
        kind = forms.type_of(container)
        left = [form for form in self.walker.by_tag(flat, container) if kind in forms.types(form)]
        return not left or not all(forms.is_full(form, container) for form in left)
