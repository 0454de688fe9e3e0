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
from .node import SchemaNode
from .walk import Walker

_SPELLED_OUT = ("$ref", "allOf", "anyOf", "oneOf")


class Outline:
    """Navigates a JSON Schema that refers to nothing outside itself."""

    def __init__(self, schema: Schema) -> None:
        self.walker = Walker(Sources(schema).normalized())
        self.root = SchemaNode(self.walker, [(self.walker.root,)], {})

    def place(self, pointer: str, document: Json = MISSING) -> SchemaNode:
        place = self.root
        for key in pointers.split(pointer):
            place, document = place.member(key, document), pointers.member(document, key)
        return place

    def types(self, pointer: str, document: Json = MISSING) -> frozenset[str]:
        """The JSON types allowed there, as schemas name them: `number` stands for `integer` too."""
        return self.place(pointer, document).types

    def choices(self, pointer: str, document: Json = MISSING) -> list[Json]:
        """The values enumerated there, without null; none if others are allowed too."""
        return deepcopy(self.place(pointer, document).choices)

    def offered(self, pointer: str, document: Json = MISSING) -> list[Json]:
        """The options that the schema does not show: for the value there, its items or its key."""
        return []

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
        return self.place(pointer, document).accepts(value)

    def names(self, pointer: str, document: Json) -> set[str]:
        """The keys that the schema names for the object there."""
        return set(self.place(pointer, document).names)

    def masked(self, pointer: str, document: Json) -> str:
        """The pointer with `*` for each key that the schema does not name, as it may be content."""
        place, masked = self.root, ""
        for key in pointers.split(pointer):
            if isinstance(document, dict | list):
                in_list = isinstance(document, list)
            else:
                in_list = place.types - {"null"} == {"array"}
            named = forms.is_index(key) if in_list else key in place.names
            masked = pointers.child(masked, key if named else "*")
            place, document = place.member(key, document), pointers.member(document, key)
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
