"""A schema's outline together with the options that one contract has.

Fixes, prompts and guards all ask the outline what may stand at a place. This outline answers as if
the schema had an `enum` wherever the type's `choices` or a rule's `candidates` give options, so
none of them needs to know where a list of options came from.

What a pattern of `choices` constrains depends on the value that it names:

- a text, number or boolean is itself the name;
- in a list, each such item is;
- in an object, each key is, apart from the keys that the schema names;
- where the pattern ends in `*` and an object's entry can hold no name, the entry's key is;
- where it ends in `*` and the schema takes one name in place of the list, that name is. Otherwise
  a repair could escape the options by unwrapping a list of one.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ...choices import Choice, is_option
from ...json import pointer as pointers
from ...json.values import MISSING, Json
from ..dialect import Schema
from . import Outline, forms
from .node import SchemaNode

_NOTES = ("title", "description")


class Stray(NamedTuple):
    """A name that is none of its options. `path` is the value's, or that of the key's entry."""

    choice: Choice
    path: str
    name: Json
    is_key: bool = False


class OutlineWithOptions(Outline):
    """`candidates` has the only values that may stand at some pointers."""

    root: "PlaceWithOptions"

    def __init__(
        self,
        declared: Outline,
        contract: Json,
        choices: Sequence[Choice],
        candidates: Mapping[str, list[Json]] = {},
    ) -> None:
        declared = declared.declared if isinstance(declared, OutlineWithOptions) else declared
        vars(self).update(vars(declared))
        self.declared: Outline = declared
        self.entries, self.candidates = choices, candidates
        self.root = PlaceWithOptions(self, declared.root, "", contract)

    def offered(self, pointer: str, document: Json = MISSING) -> list[Json]:
        place = self.root.below(pointer, document)
        holder = place.holder
        if holder and holder.keys and pointers.split(pointer)[-1] not in holder.names:
            return list(holder.keys)
        return list(place.offered or place.member("0", []).offered or ())

    def at(self, pointer: str, document: Json = MISSING) -> dict[str, Json]:
        schema: Json = self.root.below(pointer, document).written_into(
            self.declared.at(pointer, document)
        )
        return schema  # type: ignore[no-any-return]


class PlaceWithOptions(SchemaNode):
    """The schema's `own` place at one path. `value` is what stands there now, if anything."""

    def __init__(
        self,
        outline: OutlineWithOptions,
        own: SchemaNode,
        path: str,
        value: Json,
        holder: "PlaceWithOptions | None" = None,
        *,
        is_item: bool = False,
    ) -> None:
        vars(self).update({k: v for k, v in vars(own).items() if k not in vars(PlaceWithOptions)})
        self._outline, self._own, self._path, self._value = outline, own, path, value
        self.holder, self._is_item = holder, is_item

    def member(self, key: str, container: Json = MISSING) -> "PlaceWithOptions":
        is_item = isinstance(container, list) or (container is MISSING and forms.is_index(key))
        own, value = self._own.member(key, container), pointers.member(container, key)
        path = pointers.child(self._path, key)
        return PlaceWithOptions(self._outline, own, path, value, self, is_item=is_item)

    def below(self, pointer: str, value: Json) -> "PlaceWithOptions":
        place = self
        for key in pointers.split(pointer):
            place, value = place.member(key, value), pointers.member(value, key)
        return place

    @cached_property
    def offered(self) -> list[Json] | None:
        """The options for the value here that the schema accepts; None if it is free."""
        lists = [choice.options for choice in self._for_value]
        lists += [self._candidates] if self._candidates else []
        if not lists:
            return None
        shared = (o for o in lists[0] if all(forms.among(o, other) for other in lists[1:]))
        return [option for option in shared if self._own.accepts(option)]

    @cached_property
    def keys(self) -> list[str]:
        """The options for the keys of the object here."""
        entries = self._value.items() if isinstance(self._value, dict) else ()
        choices = [
            choice
            for choice in self._outline.entries
            if (
                pointers.names(pointers.parent(choice.pattern), self._path)
                and any(self.member(key, self._value)._is_key_of(choice) for key, _ in entries)
                if choice.names_members
                else choice in self._named_by and any(k not in self._own.names for k, _ in entries)
            )
        ]
        first = choices[0].texts if choices else ()
        return [key for key in first if all(key in choice.texts for choice in choices)]

    @cached_property
    def choices(self) -> list[Json]:
        # Where the schema takes a name or a list of names, a list is to be mended as a list.
        is_container = isinstance(self._value, dict | list) and self._own.allows_type(self._value)
        if not self.offered or (is_container and not self._candidates):
            return self._own.choices
        return [option for option in self.offered if option is not None]

    @cached_property
    def options(self) -> list[str]:
        if self.offered is None:
            return self._own.options
        return [option for option in self.offered if isinstance(option, str)]

    @cached_property
    def names(self) -> dict[str, None]:
        return self._own.names | dict.fromkeys(self.keys)

    def is_entry(self, key: str) -> bool:
        return self._own.is_entry(key)

    def keywords(self, name: str) -> list[Json]:
        of_keys = [{"enum": self.keys}] if name == "propertyNames" and self.keys else []
        return self._own.keywords(name) + of_keys

    def describes(self, key: str, holder: dict[str, Json]) -> bool:
        return bool(self.keys) or self._own.describes(key, holder)

    def accepts(self, value: Json) -> bool:
        if self._candidates and not forms.among(value, self._candidates):
            return False
        if is_option(value):
            return self._own.accepts(value) and all(c.has(value) for c in self._for_value)
        return self._own.accepts(value) and not any(self.strays(value))

    def strays(self, value: Json) -> Iterator[Stray]:
        """The names in a value for this place that `choices` does not allow."""
        for choice in self._outline.entries:
            if choice.names_members:
                yield from self._lone_strays(choice, value)
            for rest in pointers.rests(choice.pattern, self._path):
                for inner, found in pointers.find(value, rest):
                    if not choice.plainly_allows(found):
                        place = self.below(inner, value)
                        yield from place._strays_of(choice, found, with_key=bool(inner))

    def written_into(self, schema: Schema) -> Schema:
        """The schema of the value here, as `Outline.at` gives it, with the options as enums."""
        if not isinstance(schema, dict):
            return schema
        if self.choices is not self._own.choices:
            listed = self.choices + [None] * self.accepts(None)
            return {**{key: schema[key] for key in _NOTES if key in schema}, "enum": listed}
        new = dict(schema)
        if self.keys:
            new["propertyNames"] = {"enum": self.keys}
        for key in new.keys() & {"allOf", "anyOf", "oneOf"}:
            new[key] = list(map(self.written_into, schema[key]))
        if "properties" in new:
            holder = self._value if isinstance(self._value, dict) else {}
            fields = schema["properties"].items()
            new["properties"] = {k: self.member(k, holder).written_into(s) for k, s in fields}
        if fixed := schema.get("prefixItems", ()):
            places = (self.member(str(index), []) for index in range(len(fixed)))
            new["prefixItems"] = [p.written_into(s) for p, s in zip(places, fixed, strict=True)]
        if "items" in new:
            new["items"] = self.member(str(len(fixed)), []).written_into(schema["items"])
        return new

    def _strays_of(self, choice: Choice, value: Json, *, with_key: bool) -> Iterator[Stray]:
        """The wrong names at this place, which the choice's pattern names."""
        if self._is_key_of(choice):
            if with_key and (key := pointers.split(self._path)[-1]) not in choice.texts:
                yield Stray(choice, self._path, key, is_key=True)
        elif isinstance(value, dict):
            for key in () if choice.names_members else value:
                if key not in choice.texts and key not in self._own.names:
                    yield Stray(choice, pointers.child(self._path, key), key, is_key=True)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if is_option(item) and not choice.has(item):
                    yield Stray(choice, pointers.child(self._path, index), item)
        elif is_option(value) and not choice.has(value):
            yield Stray(choice, self._path, value)

    def _lone_strays(self, choice: Choice, value: Json) -> Iterator[Stray]:
        """The wrong names that stand alone, where the pattern expects a list of them."""
        for rest in pointers.rests(pointers.parent(choice.pattern), self._path):
            for inner, found in pointers.find(value, rest):
                if is_option(found) and not choice.has(found):
                    place = self.below(inner, value)
                    if place._takes_one_or_a_list:
                        yield Stray(choice, place._path, found)

    @cached_property
    def _takes_one_or_a_list(self) -> bool:
        free = (forms.types(form) for form in self._own.flat if forms.values(form) is None)
        return "array" in self._own.types and any(types & {"string", "integer"} for types in free)

    def _is_key_of(self, choice: Choice) -> bool:
        """Whether this is an entry of a map whose key is the name, since its value cannot be."""
        if not choice.names_members or self._is_item or self.holder is None:
            return False
        if not self.holder.is_entry(pointers.split(self._path)[-1]):
            return False
        if isinstance(self._value, dict) and self._own.allows_type(self._value):
            return True
        could_name = {"string", "array"} & self._own.types
        return not (could_name or any(map(self._own.allows_type, choice.options)))

    @cached_property
    def _named_by(self) -> list[Choice]:
        return [c for c in self._outline.entries if pointers.names(c.pattern, self._path)]

    @cached_property
    def _for_value(self) -> list[Choice]:
        """The choices that hold for a single value here."""
        named = self._named_by + (self.holder._named_by if self.holder and self._is_item else [])
        named += [
            choice
            for choice in self._outline.entries
            if choice.names_members
            and pointers.names(pointers.parent(choice.pattern), self._path)
            and self._takes_one_or_a_list
        ]
        return [choice for choice in named if not self._is_key_of(choice)]

    @cached_property
    def _candidates(self) -> list[Json]:
        """A rule's candidates for this value, or their parts where they are for what holds it."""
        if self._path in self._outline.candidates or self.holder is None:
            return self._outline.candidates.get(self._path, [])
        key = pointers.split(self._path)[-1]
        parts = (pointers.member(whole, key) for whole in self.holder._candidates)
        return forms.distinct(part for part in parts if part is not MISSING)
