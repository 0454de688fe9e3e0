"""Following a pointer down a schema, through its references, unions and conditions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ...json import pointer as pointers
from ...json.values import MISSING, Json
from ..dialect import DEFS, Schema, for_engine, map_subschemas, subschemas
from . import forms
from .forms import ANY_OTHER, Flat, Form
from .validators import Validators

F = TypeVar("F", Form, Flat)

# Unions inside allOf multiply. Past this many forms a union is left unread, which allows more.
MAX_FORMS = 512


class Walker:
    """Walks a schema in `dialect`'s one form. It caches by `id`, so keep what you pass it."""

    def __init__(self, normal: dict[str, Json]) -> None:
        self.root = {key: value for key, value in normal.items() if key != "$defs"}
        self._defs: dict[str, Schema] = normal.get("$defs", {})
        self.validators = Validators(self._defs)
        self._flat: dict[int, list[Flat]] = {}
        self._listed: dict[tuple[tuple[int, ...], ...], list[Json]] = {}

    def target(self, reference: str) -> Schema:
        return self._defs[reference.removeprefix(DEFS)]

    def definitions(self) -> Iterator[tuple[str, Schema]]:
        """Each reference, with its target."""
        return ((DEFS + name, schema) for name, schema in self._defs.items())

    def nodes(self) -> Iterator[dict[str, Json]]:
        """Each schema that the root reaches, once."""
        pending: list[Schema] = [self.root]
        seen = set()
        while pending:
            if isinstance(node := pending.pop(), dict) and id(node) not in seen:
                seen.add(id(node))
                pending += self.inside(node)
                yield node

    def inside(self, node: dict[str, Json]) -> list[Schema]:
        """The schemas directly inside one, and the one that it refers to."""
        found = [self.target(node["$ref"])] if "$ref" in node else []
        map_subschemas(node, found.append)  # type: ignore[arg-type]
        return found

    def accepts(self, form: Form, value: Json) -> bool:
        return self.validators.of(form).is_valid(for_engine(value))

    def flatten(self, alternatives: Iterable[Form], trail: tuple[int, ...] = ()) -> list[Flat]:
        return _distinct(flat for form in alternatives for flat in self._all_of(form, trail))

    def _all_of(self, form: Iterable[Schema], trail: tuple[int, ...]) -> list[Flat]:
        product: list[Flat] = [()]
        for node in form:
            product = _both(product, self._spell_out(node, trail))
        return product

    def _spell_out(self, node: Schema, trail: tuple[int, ...]) -> list[Flat]:
        if isinstance(node, bool):
            return [()] if node else []
        if id(node) in trail:  # a schema adds nothing by referring to itself
            return [()]
        if id(node) not in self._flat:
            trail = (*trail, id(node))
            referred = [self.target(node["$ref"])] if "$ref" in node else []
            product = _both([(node,)], self._all_of([*referred, *node.get("allOf", ())], trail))
            for options in filter(None, (node.get("anyOf"), node.get("oneOf"))):
                product = _both(product, self.flatten(((inner,) for inner in options), trail))
            self._flat[id(node)] = product
        return self._flat[id(node)]

    def reach(self, pointer: str, document: Json, *, certain: bool = False) -> list[Form]:
        """The forms of the value at `pointer`.

        A branch that is silent about a key yields to one that declares it, and conditions are
        read from the document as it stands. `certain` forbids both of these judgements.
        """
        here: list[Form] = [(self.root,)]
        for key in pointers.split(pointer):
            here = self.step(here, key, document, certain=certain)
            document = pointers.get(document, pointers.child("", key))
        return here

    def step(
        self, here: list[Form], key: str, container: Json, *, certain: bool = False
    ) -> list[Form]:
        """One key of `reach`."""
        flat = self.by_tag(self.flatten(here), container, but=key)
        if not certain:
            flat = [new for form in flat for new in self._conditioned(form, container, key)]
        found = _distinct(inner for form in flat for inner in members(form, key, container))
        found = [form for form in found if False not in form]
        return found if certain else [form for form in found if form] or found

    def by_tag(self, alternatives: list[Flat], value: Json, but: str | None = None) -> list[Flat]:
        """The alternatives that an object's enumerated keys leave, `but` aside."""
        if len(alternatives) < 2 or not isinstance(value, dict):
            return alternatives
        left = [form for form in alternatives if "object" in forms.types(form)]
        while len(left) > 1 and 0 < len(fewer := self._narrowed(left, value, but)) < len(left):
            left = fewer
        return left or alternatives

    def _narrowed(self, left: list[Flat], value: dict[str, Json], but: str | None) -> list[Flat]:
        """A tag is a key whose values tell the forms apart. While one is wrong, missing or at odds
        with another, no other key may choose the form: that would choose the tag's value too.
        """
        listed = {
            key: each
            for key in forms.declared_keys(left[0])
            if all(each := [self.listed([forms.of_property(form, key)]) for form in left])
        }
        apart = [key for key, each in listed.items() if forms.tell_apart(each)]
        tags = [key for key in apart if min(map(len, listed[key])) == 1] or apart
        kept = list(range(len(left)))
        for key in tags or listed:
            if key in value and key != but:
                fitting = [n for n in kept if forms.among(value[key], listed[key][n])]
                kept = fitting if tags else fitting or kept
            elif tags and (key == but or all(forms.requires(form, key) for form in left)):
                return left
        return [left[n] for n in kept]

    def listed(self, alternatives: Sequence[Form]) -> list[Json]:
        """Every value that the alternatives allow; nothing unless they all list theirs."""
        key = tuple(tuple(map(id, form)) for form in alternatives)
        if key not in self._listed:
            self._listed[key] = forms.all_values(self.flatten(alternatives))
        return self._listed[key]

    def _conditioned(self, form: Flat, value: Json, key: str) -> list[Flat]:
        """A form with the consequences of its conditions, each on its own where undecided."""
        sure: list[Schema] = []
        possible: list[Schema] = []
        for node in form:
            for trigger, inner in node.get("dependentSchemas", {}).items():
                if value is MISSING:
                    possible.append(inner)
                elif isinstance(value, dict) and trigger in value:
                    sure.append(inner)
            if "if" not in node:
                continue
            if value is MISSING or self._reads(node["if"], key):
                possible += [node[side] for side in ("then", "else") if side in node]
            else:
                holds = self.accepts((node["if"],), _read_by(node["if"], value))
                sure.append(node.get("then" if holds else "else", True))
        if not (sure or possible):
            return [form]
        added = self.flatten([tuple(sure), *((*sure, inner) for inner in possible)])
        return [form + more for more in added]

    def _reads(self, condition: Schema, key: str) -> bool:
        return any(
            "$ref" in node or key in node.get("properties", ()) or key in node.get("required", ())
            for node in subschemas(condition)
        )

    def possible(self, alternatives: Iterable[Form]) -> list[Flat]:
        """The flat forms, with whatever any of their conditions could add."""
        return self.conditioned(self.flatten(alternatives), MISSING)

    def conditioned(self, flat: Iterable[Flat], value: Json) -> list[Flat]:
        """The forms with what their conditions add for a value, or could add if it is MISSING."""
        return [new for form in flat for new in self._conditioned(form, value, ANY_OTHER)]


def members(form: Flat, key: str, container: Json = MISSING) -> Iterator[Form]:
    """The forms of one member. With no document to look at, `*` is any that has no name."""
    allowed = forms.types(form)
    if "object" in allowed and not isinstance(container, list):
        if key == ANY_OTHER and container is MISSING:
            yield from forms.of_other_properties(form)
        else:
            yield forms.of_property(form, key)
    if "array" in allowed and not isinstance(container, dict) and forms.is_index(key):
        yield forms.of_item(form, key)


def _read_by(condition: Schema, value: Json) -> Json:
    """The part of a value that a plain condition looks at, so that the rest is not converted."""
    if not (isinstance(condition, dict) and isinstance(value, dict)):
        return value
    if condition.keys() - {"properties", "required", "type"}:
        return value
    return {key: value[key] for key in forms.named_keys((condition,)) if key in value}


def _both(left: list[Flat], right: list[Flat]) -> list[Flat]:
    if min(len(left), len(right)) > 1 and len(left) * len(right) > MAX_FORMS:
        return left
    return [a + b for a in left for b in right]


def _distinct(alternatives: Iterable[F]) -> list[F]:
    nodes = (tuple({id(node): node for node in form}.values()) for form in alternatives)
    return list({tuple(map(id, form)): form for form in nodes}.values())
