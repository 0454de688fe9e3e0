"""Works out which schemas apply to one value, by following references, unions and conditions.

Several schemas often apply to one value, and unions give it alternatives. We describe that as a
list of *forms*. A form is a tuple of schemas that all apply at once, and a value must fit one form
of the list. So `{"allOf": [A, {"anyOf": [B, C]}]}` has the two forms (A, B) and (A, C).

A form is *flat* once the schemas behind its `$ref`, `allOf`, `anyOf` and `oneOf` have been added to
it. The functions here answer questions about a flat form by reading plain keywords. `Walker`
flattens forms, and steps from the forms of a container to the forms of one of its members.

A *tag* is a key whose value tells the forms of an object apart, such as `"kind": "circle"`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias, TypeVar

import jsonschema_rs as rs

from ..json import pointer as pointers
from ..json.pointer import index_of
from ..json.values import MISSING, Json, dumps, same
from .engine import Validators, for_engine
from .normal_form import NormalSchema, Schema, SchemaObject, subschemas

Form: TypeAlias = tuple[Schema, ...]
Flat: TypeAlias = tuple[SchemaObject, ...]
F = TypeVar("F", Form, Flat)

TYPES = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
ANY_OTHER = "*"
"""Stands for any item of a list, or for any key that the schema does not name."""
MAX_FORMS = 512
"""The most combinations of union branches to track. Further unions count as allowing anything."""

_TYPE_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string", type(None): "null"}
_TYPE_NAMES |= {bool: "boolean", int: "integer"}


def type_of(value: Json) -> str:
    """JSON Schema's name for the type of a value. As in the standard, 1.0 is an integer."""
    return _TYPE_NAMES.get(type(value)) or ("integer" if float.is_integer(value) else "number")


def types(form: Flat) -> frozenset[str]:
    """The JSON types that all the schemas allow. `integer` is included wherever `number` is."""
    allowed = TYPES
    for node in form:
        named = node.get("type", TYPES)
        names = {named} if isinstance(named, str) else set(named)
        allowed &= (names | {"integer"}) if "number" in names else names
    listed = values(form)
    return allowed if listed is None else allowed & {type_of(value) for value in listed}


def values(form: Flat) -> list[Json] | None:
    """The values that a form's `enum` and `const` allow, or None if it has neither keyword."""
    lists = [node["enum"] for node in form if "enum" in node]
    lists += [[node["const"]] for node in form if "const" in node]
    if not lists:
        return None
    return [value for value in lists[0] if all(among(value, other) for other in lists[1:])]


def all_values(alternatives: Iterable[Flat]) -> list[Json]:
    """Every value that the alternatives list. Empty if any of them allows unlisted values too."""
    found: list[Json] = []
    for form in alternatives:
        allowed = types(form)
        own = [None] if allowed == {"null"} else values(form)
        if own is None and allowed:
            return []
        found += [value for value in own or () if type_of(value) in allowed]
    return distinct(found)


def distinct(options: Iterable[Json]) -> list[Json]:
    return list({dumps(option): option for option in options}.values())


def cache_key(alternatives: Iterable[Form]) -> tuple[tuple[int, ...], ...]:
    """A cache key for a list of forms, made from the `id` of each schema in them."""
    return tuple(tuple(map(id, form)) for form in alternatives)


def among(value: Json, options: Iterable[Json]) -> bool:
    """Whether a value is one of the options. As in JSON Schema, 1 equals 1.0 but not true."""
    if isinstance(value, str):
        return value in options
    return any(same(value, option, loose_numbers=True) for option in options)


def tell_apart(lists: Iterable[list[Json]]) -> bool:
    """Whether the lists of values can tell branches apart, as ["circle"] and ["square"] do.

    At least two lists must differ, and lists that differ must have no value in common.
    """
    sets = {frozenset(map(dumps, each)) for each in lists}
    return len(sets) > 1 and sum(map(len, sets)) == len(frozenset().union(*sets))


def requires(form: Flat, key: str) -> bool:
    return any(key in node.get("required", ()) for node in form)


def required_keys(form: Flat) -> set[str]:
    return {key for node in form for key in node.get("required", ())}


def declared_keys(form: Flat) -> list[str]:
    return list(dict.fromkeys(key for node in form for key in node.get("properties", ())))


def named_keys(form: Flat) -> list[str]:
    """The keys under `properties`, followed by those that only `required` names."""
    required = (key for node in form for key in node.get("required", ()))
    return list(dict.fromkeys([*declared_keys(form), *required]))


def own_member(node: SchemaObject, key: str | int) -> list[Schema]:
    """The subschemas of `node` for one key or index. `$ref` and unions are not followed."""
    if isinstance(key, int):
        return node.get("prefixItems", [])[key : key + 1] or _given(node, "items")
    own = [node["properties"][key]] if key in node.get("properties", ()) else []
    patterns = node.get("patternProperties", {})
    own += [inner for pattern, inner in patterns.items() if _matcher(pattern).is_valid(key)]
    return own or _given(node, "additionalProperties")


def of_property(form: Flat, key: str) -> Form:
    """The schemas that apply to the value under one key of an object. There may be none."""
    found = [inner for node in form for inner in own_member(node, key)]
    return tuple(found or _unevaluated(form, "unevaluatedProperties"))


def of_other_properties(form: Flat) -> list[Form]:
    """The alternative schemas for the values under keys that `properties` does not name."""
    patterned = [(inner,) for node in form for inner in node.get("patternProperties", {}).values()]
    rest = tuple(inner for node in form for inner in _given(node, "additionalProperties"))
    return [*patterned, rest or tuple(_unevaluated(form, "unevaluatedProperties"))]


def is_index(key: str) -> bool:
    return key in ("-", ANY_OTHER) or index_of(key) is not None


def of_item(form: Flat, key: str) -> Form:
    """The schemas that apply to one list item. `*` and `-` mean an item after the `prefixItems`."""
    index = int(key) if key.isdigit() else fixed_items(form)
    if any(index >= node.get("maxItems", index + 1) for node in form):
        return (False,)
    found = [inner for node in form for inner in own_member(node, index)]
    return tuple(found or _unevaluated(form, "unevaluatedItems"))


def fixed_items(form: Flat) -> int:
    """How many items at the start of a list have a schema of their own."""
    return max((len(node.get("prefixItems", ())) for node in form), default=0)


def is_full(form: Flat, container: Json) -> bool:
    """Whether the schemas certainly forbid adding another key or item to `container`."""
    if isinstance(container, list):
        return False in of_item(form, str(len(container)))
    if any(len(container) >= node.get("maxProperties", len(container) + 1) for node in form):
        return True
    absent = [of_property(form, key) for key in declared_keys(form) if key not in container]
    return all(False in member for member in (*absent, *of_other_properties(form)))


def _given(node: SchemaObject, keyword: str) -> list[Schema]:
    return [node[keyword]] if keyword in node else []


def _unevaluated(form: Flat, keyword: str) -> list[Schema]:
    # With one of these keywords, another subschema may already cover the member. We then cannot
    # tell whether the `unevaluated` keyword applies, so we ignore it.
    if any(key in node for node in form for key in ("anyOf", "contains", "dependentSchemas", "if")):
        return []
    return [inner for node in form for inner in _given(node, keyword)]


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> rs.Validator:
    """A validator that tests a string against a pattern, by JSON Schema's regex rules."""
    return rs.validator_for({"pattern": pattern})


class Walker:
    """Finds the schemas that apply at each path, as forms (tuples of schemas that all apply).

    Results are cached by `id`, so a caller must keep alive any schema that it passes in.
    """

    def __init__(self, schema: NormalSchema) -> None:
        self.schema, self.root = schema, schema.root
        self.validators = Validators(schema)
        self._flat: dict[int, list[Flat]] = {}
        self._listed: dict[object, list[Json]] = {}

    def accepts(self, form: Form, value: Json) -> bool:
        return self.validators.of(form).is_valid(for_engine(value))

    def flatten(self, alternatives: Iterable[Form], trail: tuple[int, ...] = ()) -> list[Flat]:
        """Expand each `$ref`, `allOf`, `anyOf` and `oneOf`, giving one form per choice of branches.

        `trail` has the ids of the schemas that are being expanded, to detect circular references.
        """
        return _without_repeats(
            flat for form in alternatives for flat in self._flatten_form(form, trail)
        )

    def _flatten_form(self, form: Iterable[Schema], trail: tuple[int, ...]) -> list[Flat]:
        product: list[Flat] = [()]
        for node in form:
            product = _both(product, self._flatten_schema(node, trail))
        return product

    def _flatten_schema(self, node: Schema, trail: tuple[int, ...]) -> list[Flat]:
        if isinstance(node, bool):
            return [()] if node else []
        if id(node) in trail:  # a circular reference adds no constraint
            return [()]
        if id(node) not in self._flat:
            trail = (*trail, id(node))
            referred = self.schema.referred(node)
            product = _both(
                [(node,)], self._flatten_form([*referred, *node.get("allOf", ())], trail)
            )
            for options in filter(None, (node.get("anyOf"), node.get("oneOf"))):
                product = _both(product, self.flatten(((inner,) for inner in options), trail))
            self._flat[id(node)] = product
        return self._flat[id(node)]

    def reach(self, pointer: str, document: Json, *, certain: bool = False) -> list[Form]:
        """The schemas that apply to the value at `pointer`, with one form for each alternative.

        By default this makes two guesses. A branch that declares a key wins over a branch that does
        not mention it, and `if` conditions are decided from the document as it stands. `certain`
        turns both guesses off.
        """
        here: list[Form] = [(self.root,)]
        for key in pointers.split(pointer):
            here = self.step(here, key, document, certain=certain)
            document = pointers.member(document, key)
        return here

    def step(
        self, here: list[Form], key: str, container: Json, *, certain: bool = False
    ) -> list[Form]:
        """Go down one key: from a container's forms, `here`, to the forms of its member `key`.

        Unless `certain` is set, branches that describe the key win over those that do not, and `if`
        conditions are decided from `container`.
        """
        flat = self.by_tag(self.flatten(here), container, but=key)
        if not certain:
            flat = [new for form in flat for new in self._conditioned(form, container, key)]
        found = _without_repeats(
            inner for form in flat for inner in of_member(form, key, container)
        )
        found = [form for form in found if False not in form]
        return found if certain else [form for form in found if form] or found

    def by_tag(self, alternatives: list[Flat], value: Json, but: str | None = None) -> list[Flat]:
        """The union branches that an object selects by a tag, such as `"kind": "circle"`.

        The key `but` is not used to select a branch.
        """
        if len(alternatives) < 2 or not isinstance(value, dict):
            return alternatives
        left = [form for form in alternatives if "object" in types(form)]
        while len(left) > 1 and 0 < len(fewer := self._narrowed(left, value, but)) < len(left):
            left = fewer
        return left or alternatives

    def _narrowed(self, left: list[Flat], value: dict[str, Json], but: str | None) -> list[Flat]:
        """Drop the branches that the object's tags (such as `"kind": "circle"`) rule out.

        If a tag is wrong, is missing or contradicts another tag, no other key may select a form,
        because that would also decide what the tag's value should be.
        """
        listed = {
            key: each
            for key in declared_keys(left[0])
            if all(each := [self.listed([of_property(form, key)]) for form in left])
        }
        apart = [key for key, each in listed.items() if tell_apart(each)]
        tags = [key for key in apart if min(map(len, listed[key])) == 1] or apart
        kept = list(range(len(left)))
        for key in tags or listed:
            if key in value and key != but:
                fitting = [n for n in kept if among(value[key], listed[key][n])]
                kept = fitting if tags else fitting or kept
            elif tags and (key == but or all(requires(form, key) for form in left)):
                return left
        return [left[n] for n in kept]

    def listed(self, alternatives: Sequence[Form]) -> list[Json]:
        """The values that the alternatives list, or [] if they allow other values too. Cached."""
        key = cache_key(alternatives)
        if key not in self._listed:
            self._listed[key] = all_values(self.flatten(alternatives))
        return self._listed[key]

    def _conditioned(self, form: Flat, value: Json, key: str) -> list[Flat]:
        """Add to a form the schemas that its `if` and `dependentSchemas` switch on for a value.

        A condition is undecided if the value is MISSING, or if it depends on `key`, whose value may
        be about to change. Each outcome of an undecided condition gives one more form.
        """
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
        """Whether an `if` schema may depend on the key. Any schema with a `$ref` is assumed to."""
        return any(
            "$ref" in node or key in node.get("properties", ()) or key in node.get("required", ())
            for node in subschemas(condition)
        )

    def possible(self, alternatives: Iterable[Form]) -> list[Flat]:
        """Like `flatten`, but with a separate form for each way that an `if` could turn out."""
        return self.conditioned(self.flatten(alternatives), MISSING)

    def conditioned(self, flat: Iterable[Flat], value: Json) -> list[Flat]:
        """Add the schemas that `if` and `dependentSchemas` switch on for a value.

        If the value is MISSING, there is a separate form for each possible outcome.
        """
        return [new for form in flat for new in self._conditioned(form, value, ANY_OTHER)]


def of_member(form: Flat, key: str, container: Json) -> Iterator[Form]:
    """The schemas for one key or index. If `container` is MISSING, `*` means any unnamed key."""
    allowed = types(form)
    if "object" in allowed and not isinstance(container, list):
        if key == ANY_OTHER and container is MISSING:
            yield from of_other_properties(form)
        else:
            yield of_property(form, key)
    if "array" in allowed and not isinstance(container, dict) and is_index(key):
        yield of_item(form, key)


def _read_by(condition: Schema, value: Json) -> Json:
    """The object with only the keys that a simple `if` schema tests, so that less is converted."""
    if not (isinstance(condition, dict) and isinstance(value, dict)):
        return value
    if condition.keys() - {"properties", "required", "type"}:
        return value
    return {key: value[key] for key in named_keys((condition,)) if key in value}


def _both(left: list[Flat], right: list[Flat]) -> list[Flat]:
    """Join each form in `left` with each in `right`. Past MAX_FORMS, `right` is ignored."""
    if min(len(left), len(right)) > 1 and len(left) * len(right) > MAX_FORMS:
        return left
    return [a + b for a in left for b in right]


def _without_repeats(alternatives: Iterable[F]) -> list[F]:
    """The forms with no schema twice in a form, and no form twice in the list."""
    nodes = (tuple({id(node): node for node in form}.values()) for form in alternatives)
    return list({tuple(map(id, form)): form for form in nodes}.values())
