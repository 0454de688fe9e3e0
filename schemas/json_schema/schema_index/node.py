"""One place in a schema, with the answers about it worked out once."""

from bisect import bisect
from functools import cached_property

from ...json.pointer import index_of
from ...json.values import MISSING, Json
from . import forms
from .forms import Flat, Form
from .walk import Walker


class SchemaNode:
    """What a value may be there. `Outline.root` is the first, and `member` gives the others."""

    def __init__(
        self, walker: Walker, found: list[Form], known: dict[object, "SchemaNode"]
    ) -> None:
        self._walker, self.forms, self._known = walker, found, known
        self._members: dict[object, SchemaNode] = {}

    @cached_property
    def flat(self) -> list[Flat]:
        return self._walker.flatten(self.forms)

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types allowed, as schemas name them: `number` stands for `integer` too."""
        each = map(forms.types, self.flat)
        return frozenset().union(*(t - {"integer"} if "number" in t else t for t in each))

    @cached_property
    def choices(self) -> list[Json]:
        """The values enumerated, without null; none if others are allowed too. Never edit them."""
        return [value for value in self._walker.listed(self.forms) if value is not None]

    @cached_property
    def options(self) -> list[str]:
        """The texts that any form enumerates, whatever else the other forms allow."""
        listed = (value for form in self.flat for value in forms.values(form) or ())
        return list(dict.fromkeys(value for value in listed if isinstance(value, str)))

    @cached_property
    def names(self) -> dict[str, None]:
        """The keys that the schema names for an object, in its order."""
        flat = self._walker.possible(self.forms)
        return dict.fromkeys(key for form in flat for key in forms.named_keys(form))

    @cached_property
    def titles(self) -> set[str]:
        """The titles that every form but null has. One form's own would tell it from the others."""
        full = (form for form in self.flat if forms.types(form) != {"null"})
        each = [{str(node["title"]) for node in form if "title" in node} for form in full]
        return set.intersection(*each) if each else set()

    def keywords(self, name: str) -> list[Json]:
        """Every value that the forms give to one keyword, such as `format`."""
        return [node[name] for form in self.flat for node in form if name in node]

    def allows_type(self, value: Json) -> bool:
        name = forms.type_of(value)
        return name in self.types or (name == "integer" and "number" in self.types)

    def accepts(self, value: Json) -> bool:
        try:
            for form in self.forms:
                if self._walker.accepts(form, value):
                    return True
        except (ValueError, ArithmeticError):  # not JSON, or an exponent that nothing can hold
            pass
        return False

    def requires(self, key: str, holder: dict[str, Json]) -> bool:
        """Whether each form that this object could be meant for needs the key."""
        return all(forms.requires(form, key) for form in self._walker.by_tag(self._objects, holder))

    def is_entry(self, key: str) -> bool:
        """Whether the writer chose the key, as in a map, and the schema does not name it."""
        return key not in self.names

    def describes(self, key: str, holder: dict[str, Json]) -> bool:
        """Whether the schema has the key in mind: by its name, or as an entry of a map."""
        if key in self.names:
            return True
        return any(n not in (True, {}) for form in self.member(key, holder).forms for n in form)

    def member(self, key: str, container: Json = MISSING) -> "SchemaNode":
        """The place of one key or index. The container's tags choose between a union's forms."""
        like: str | int | None = None  # what the members that have one place share
        if isinstance(container, dict):
            like = key if key in self.names else None
        elif isinstance(container, list) and (index := index_of(key)) is not None:
            like = bisect(self._lengths, index)
        if (place := self._members.get(like)) is None:
            found = self._walker.step(self.forms, key, container)
            same_forms = tuple(tuple(map(id, form)) for form in found)
            place = self._known.setdefault(same_forms, SchemaNode(self._walker, found, self._known))
            if like is not None and self._is_plain:
                self._members[like] = place
        return place

    @cached_property
    def _objects(self) -> list[Flat]:
        return [form for form in self.flat if "object" in forms.types(form)]

    @cached_property
    def _is_plain(self) -> bool:
        return len(self._objects) < 2 and not (
            self.keywords("if") or self.keywords("dependentSchemas")
        )

    @cached_property
    def _lengths(self) -> list[int]:
        """In order, each index at which a list's items may begin to have another place."""
        fixed = max(map(forms.fixed_items, self.flat), default=0)
        return sorted({*range(1, fixed + 1), *self.keywords("maxItems")})
