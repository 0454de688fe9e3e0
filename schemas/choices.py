"""A type's `choices`: lists of allowed values that differ by contract or by request.

`/jobs/*/needs: /jobs/*` takes its options from the contract, and `/**/field: context:/columns/*`
takes them from the context. What has to be one of the options depends on the value that the pattern
names:

- A string, number or boolean must itself be an option.
- In a list, each such item must be.
- In an object, each key must be, except for the keys that the schema names.
- For `/outputs/*`, if `/outputs` is a map whose values cannot be options, each key must be.
- For `/needs/*`, if the schema also allows `"needs": "a"` in place of a list, that value must be.
  Otherwise a repair could escape the options by unwrapping a list of one.

Fixes, prompts and guards all ask the schema index which values a path allows. `IndexWithOptions`
answers as if the schema had an `enum` wherever `choices` or a rule's `candidates` give options, so
that code does not need to know where a list of options came from.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .json import pointer as pointers
from .json.pointer import find, get, is_pointer, parent
from .json.values import MISSING, Context, Json
from .json_schema import forms
from .json_schema.index import SchemaIndex, SchemaNode
from .json_schema.normal_form import COMBINATORS, Schema

_CONTEXT = "context:"


@dataclass(frozen=True, slots=True)
class OptionSource:
    """The place in the contract, or in the context, from which options are read."""

    pattern: str
    in_context: bool

    @classmethod
    def of(cls, text: str) -> "OptionSource":
        """Parse `/path` or `context:/path`. Raises ValueError for anything else."""
        pattern = text.removeprefix(_CONTEXT).lstrip()
        if not (pattern and is_pointer(pattern)):
            raise ValueError(
                "expected a path in the contract, such as /jobs/* or /nodes/*/id, or one in the "
                f"context, such as context:/columns/*; got {text!r}"
            )
        return cls(pattern, text.startswith(_CONTEXT))

    def __str__(self) -> str:
        return _CONTEXT * self.in_context + self.pattern

    @property
    def container(self) -> str:
        """The path of the list or object that holds the options: `/jobs` for `/jobs/*`.

        A pattern without a final `/*`, such as `/nodes/*/id`, is returned unchanged.
        """
        return parent(self.pattern) if self.pattern.endswith("/*") else self.pattern

    def read(self, contract: Json, context: Context) -> list[Json]:
        """The options: an object's keys or a list's items, whether or not the path ends in `*`."""
        options: list[Json] = []
        for _, value in find(dict(context) if self.in_context else contract, self.container):
            if isinstance(value, dict | list):
                options += filter(is_option, value)
            elif is_option(value) and self.container == self.pattern:
                options.append(value)
        return list({(type(option), option): option for option in options}.values())

    def why_empty(self, contract: Json, context: Context) -> str:
        """Explain why `read` found no options, without quoting any value."""
        owner, document = ("context", dict(context)) if self.in_context else ("contract", contract)
        start = self.pattern.partition("/*")[0]
        holder = get(document, start)
        if not any(find(document, start)):
            return f"the {owner} has no {start}"
        if isinstance(holder, list) and holder and self.container == start:
            return f"the items of {start} are no names; add their field, as in {start}/*/name"
        return f"the {owner} has nothing there"


def is_option(value: Json) -> bool:
    """Whether a value can be an option: a string, number or boolean. Null is up to the schema."""
    return not isinstance(value, dict | list | None)


@dataclass(frozen=True)
class Choice:
    """One entry of `choices`, with the options that it has for one contract."""

    pattern: str
    source: OptionSource
    options: list[Json]

    @cached_property
    def texts(self) -> dict[str, None]:
        """The options that are strings, and so could be keys, as an ordered set."""
        return dict.fromkeys(option for option in self.options if isinstance(option, str))

    @property
    def names_members(self) -> bool:
        """Whether the pattern ends in `*`, and so names the members of a list or an object."""
        return self.pattern.endswith("/*")

    def has(self, value: Json) -> bool:
        return value in self.texts if isinstance(value, str) else forms.among(value, self.options)

    def has_all_texts(self, value: Json) -> bool:
        """A fast path: true if the value is a string among the options, or a list of those."""
        items = value if isinstance(value, list) else (value,)
        return all(isinstance(item, str) and item in self.texts for item in items)


def read_choices(declared: Mapping[str, str], contract: Json, context: Context) -> Iterator[Choice]:
    """Each entry of `choices`, with its options. A missing or empty source gives no options."""
    read: dict[OptionSource, list[Json]] = {}
    for pattern, text in declared.items():
        if (source := OptionSource.of(text)) not in read:
            read[source] = source.read(contract, context)
        yield Choice(pattern, source, read[source])


class Violation(NamedTuple):
    """A value or key that `choices` does not allow. For a key, `path` ends in that key."""

    choice: Choice
    path: str
    name: Json
    is_key: bool = False


class IndexWithOptions(SchemaIndex):
    """A schema index that also knows the options of one contract.

    `candidates` maps pointers to the only values that the rules allow there.
    """

    root: "NodeWithOptions"

    def __init__(
        self,
        declared: SchemaIndex,
        contract: Json,
        choices: Sequence[Choice],
        candidates: Mapping[str, list[Json]] = {},
    ) -> None:
        declared = declared.declared if isinstance(declared, IndexWithOptions) else declared
        vars(self).update(vars(declared))  # share the normalized schema and its caches
        self.declared: SchemaIndex = declared
        self.all_choices, self.candidates = choices, candidates
        self.root = NodeWithOptions(self, declared.root, "", contract)

    def offered(self, pointer: str, document: Json = MISSING) -> list[Json]:
        """The options that apply at `pointer`.

        These are the options for its last key if `choices` limits that key. Otherwise they are the
        options for the value there or, failing that, for the items of that value.
        """
        place = self.root.below(pointer, document)
        holder = place.holder
        if holder and holder.keys and pointers.split(pointer)[-1] not in holder.names:
            return list(holder.keys)
        return list(place.offered or place.member("0", []).offered or ())

    def at(self, pointer: str, document: Json = MISSING) -> dict[str, Json]:
        declared = self.declared.at(pointer, document)
        schema: Json = self.root.below(pointer, document).with_enums(declared)
        return schema  # type: ignore[no-any-return]


class NodeWithOptions(SchemaNode):
    """What is allowed at one path of the contract: the schema's node, narrowed to the options.

    `own` is the node from the schema alone, `value` is what the contract has at this path, and
    `holder` is the node of the list or object that contains the value.
    """

    def __init__(
        self,
        index: IndexWithOptions,
        own: SchemaNode,
        path: str,
        value: Json,
        holder: "NodeWithOptions | None" = None,
        *,
        is_item: bool = False,
    ) -> None:
        # Reuse the cached properties of `own`, except for those that this class overrides.
        vars(self).update({k: v for k, v in vars(own).items() if k not in vars(NodeWithOptions)})
        self._index, self._own, self._path, self._value = index, own, path, value
        self.holder, self._is_item = holder, is_item

    def member(self, key: str, container: Json = MISSING) -> "NodeWithOptions":
        is_item = isinstance(container, list) or (container is MISSING and forms.is_index(key))
        own, value = self._own.member(key, container), pointers.member(container, key)
        path = pointers.child(self._path, key)
        return NodeWithOptions(self._index, own, path, value, self, is_item=is_item)

    def below(self, pointer: str, value: Json) -> "NodeWithOptions":
        place = self
        for key in pointers.split(pointer):
            place, value = place.member(key, value), pointers.member(value, key)
        return place

    @cached_property
    def offered(self) -> list[Json] | None:
        """The options for this value that the schema accepts too. None if it has no option list."""
        lists = [choice.options for choice in self._for_value]
        lists += [self._candidates] if self._candidates else []
        if not lists:
            return None
        shared = (o for o in lists[0] if all(forms.among(o, other) for other in lists[1:]))
        return [option for option in shared if self._own.accepts(option)]

    @cached_property
    def keys(self) -> list[str]:
        """The keys that `choices` allows in the object at this path."""
        choices = list(filter(self._limits_keys, self._index.all_choices))
        first = choices[0].texts if choices else ()
        return [key for key in first if all(key in choice.texts for choice in choices)]

    def _limits_keys(self, choice: Choice) -> bool:
        """Whether `choice` restricts any of the keys that the object at this path has."""
        present = self._value if isinstance(self._value, dict) else {}
        if choice.names_members:
            return pointers.names(pointers.parent(choice.pattern), self._path) and any(
                self.member(key, present)._is_key_of(choice) for key in present
            )
        return choice in self._named_by and any(key not in self._own.names for key in present)

    @cached_property
    def choices(self) -> list[Json]:
        # The schema may allow either a name or a list of names. If the contract has a list, do not
        # offer single names as its replacement.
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
        return self._own.accepts(value) and not any(self.violations(value))

    def violations(self, value: Json) -> Iterator[Violation]:
        """The values and keys in `value` that `choices` would refuse if it were at this path."""
        for choice in self._index.all_choices:
            if choice.names_members:
                yield from self._violations_outside_lists(choice, value)
            for rest in pointers.rests(choice.pattern, self._path):
                for inner, found in pointers.find(value, rest):
                    if not choice.has_all_texts(found):
                        place = self.below(inner, value)
                        yield from place._violations_of(choice, found, with_key=bool(inner))

    def with_enums(self, schema: Schema) -> Schema:
        """Add the options, as enums, to the schema that `SchemaIndex.at` gave for this path."""
        if not isinstance(schema, dict):
            return schema
        if self.choices is not self._own.choices:
            listed = self.choices + [None] * self.accepts(None)
            return {
                **{key: schema[key] for key in ("title", "description") if key in schema},
                "enum": listed,
            }
        new = dict(schema)
        if self.keys:
            new["propertyNames"] = {"enum": self.keys}
        for key in new.keys() & COMBINATORS:
            new[key] = list(map(self.with_enums, schema[key]))
        if "properties" in new:
            holder = self._value if isinstance(self._value, dict) else {}
            fields = schema["properties"].items()
            new["properties"] = {k: self.member(k, holder).with_enums(s) for k, s in fields}
        if fixed := schema.get("prefixItems", ()):
            places = (self.member(str(index), []) for index in range(len(fixed)))
            new["prefixItems"] = [p.with_enums(s) for p, s in zip(places, fixed, strict=True)]
        if "items" in new:
            new["items"] = self.member(str(len(fixed)), []).with_enums(schema["items"])
        return new

    def _violations_of(self, choice: Choice, value: Json, *, with_key: bool) -> Iterator[Violation]:
        """The keys and values in `value` that `choice` refuses. Its pattern matches this path."""
        if self._is_key_of(choice):
            if with_key and (key := pointers.split(self._path)[-1]) not in choice.texts:
                yield Violation(choice, self._path, key, is_key=True)
        elif isinstance(value, dict):
            for key in () if choice.names_members else value:
                if key not in choice.texts and key not in self._own.names:
                    yield Violation(choice, pointers.child(self._path, key), key, is_key=True)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if is_option(item) and not choice.has(item):
                    yield Violation(choice, pointers.child(self._path, index), item)
        elif is_option(value) and not choice.has(value):
            yield Violation(choice, self._path, value)

    def _violations_outside_lists(self, choice: Choice, value: Json) -> Iterator[Violation]:
        """Check single values that are given in place of a list, as in `"needs": "a"`."""
        for rest in pointers.rests(pointers.parent(choice.pattern), self._path):
            for inner, found in pointers.find(value, rest):
                if is_option(found) and not choice.has(found):
                    place = self.below(inner, value)
                    if place._takes_one_or_a_list:
                        yield Violation(choice, place._path, found)

    @cached_property
    def _takes_one_or_a_list(self) -> bool:
        free = (forms.types(form) for form in self._own.flat if forms.values(form) is None)
        return "array" in self._own.types and any(types & {"string", "integer"} for types in free)

    def _is_key_of(self, choice: Choice) -> bool:
        """Whether `choice` restricts this entry's key, and not its value.

        That is so for an entry of a map whose values cannot be options, such as a map of objects.
        """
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
        return [c for c in self._index.all_choices if pointers.names(c.pattern, self._path)]

    @cached_property
    def _for_value(self) -> list[Choice]:
        """The entries of `choices` that restrict a string, number or boolean at this path."""
        named = self._named_by + (self.holder._named_by if self.holder and self._is_item else [])
        named += [
            choice
            for choice in self._index.all_choices
            if choice.names_members
            and pointers.names(pointers.parent(choice.pattern), self._path)
            and self._takes_one_or_a_list
        ]
        return [choice for choice in named if not self._is_key_of(choice)]

    @cached_property
    def _candidates(self) -> list[Json]:
        """The values that the rules' `candidates` allow at this path.

        Candidates for a parent count too: `{"unit": "kg"}` for /size gives "kg" for /size/unit.
        """
        if self._path in self._index.candidates or self.holder is None:
            return self._index.candidates.get(self._path, [])
        key = pointers.split(self._path)[-1]
        parts = (pointers.member(whole, key) for whole in self.holder._candidates)
        return forms.distinct(part for part in parts if part is not MISSING)
