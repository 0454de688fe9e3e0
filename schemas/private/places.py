"""Where a contract type has private values, and where one contract has them.

A place is private if a `private` pattern covers it, or if any schema that could apply there says
`writeOnly` or `format: password`, as pydantic's `SecretStr` does. Unlike the outline, this never
chooses between the branches of a union: a value that one branch calls private is private.

A model may also put a private value in the wrong place, so these count as private too:

- a value of the wrong shape that should have held one, such as an object sent as JSON text;
- a value under an unknown key that resembles a private key, and JSON text that has such a key;
- a value under any other unknown key, while some private value is absent. The exception is a
  single value whose key is a near spelling of an absent public key.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from ..issue import Issue
from ..json.pointer import ANY_DEPTH, Tails, advance, child, get, member, members, split, spread
from ..json.values import MISSING, Json, dumps, dumps_checked
from ..json_schema.dialect import Schema
from ..json_schema.schema_index import Outline, forms
from ..text.spelling import nearest
from .mask import Mask
from .recurrences import reduce

_Node = dict[str, Json]
_NEAR = 0.8
_ITEM = -1
_WILD = ("*", ANY_DEPTH)
_KEY_IN_TEXT = re.compile(r"""[{,"'\s]([\w.-]{1,64}+)[\\"'\s]*+:""")
_PUBLIC_KEYWORDS = (
    *("const", "description", "enum", "format", "maximum", "minimum", "pattern", "title", "type"),
)


def is_marked(node: _Node) -> bool:
    return node.get("writeOnly") is True or node.get("format") == "password"


def known_keys(outline: Outline) -> frozenset[str]:
    """Every key that a schema names. Any other key in a contract may be data."""
    return frozenset(key for node in outline.walker.nodes() for key in forms.named_keys((node,)))


def _leading_to(outline: Outline, is_wanted: Callable[[_Node], bool]) -> set[int]:
    """The ids of the schemas that are wanted, or have a wanted one inside them."""
    holders, pending = defaultdict(list), []
    for node in outline.walker.nodes():
        pending += [node] * is_wanted(node)
        for inner in outline.walker.inside(node):
            holders[id(inner)].append(node)
    found: set[int] = set()
    while pending:
        if id(node := pending.pop()) not in found:
            found.add(id(node))
            pending += holders[id(node)]
    return found


def _last_key(pattern: str) -> str:
    return next((key for key in reversed(split(pattern)) if key not in _WILD), "")


class Privacy:
    """The private places of one contract type. It is false if there are none."""

    def __init__(self, outline: Outline, patterns: Sequence[str]) -> None:
        self.outline, self._patterns = outline, patterns
        self.leading = _leading_to(outline, is_marked)
        # A `**` pattern may match anywhere, but only these schemas expect what it names.
        sought = {_last_key(pattern) for pattern in patterns if ANY_DEPTH in split(pattern)}
        self.expecting = (
            _leading_to(outline, lambda node: not sought.isdisjoint(forms.named_keys((node,))))
            if sought
            else set()
        )
        self._places: dict[object, _Place] = {}
        self._root = self.place([outline.walker.root], map(split, patterns))

    def __bool__(self) -> bool:
        return bool(self._patterns or self.leading)

    @cached_property
    def known_keys(self) -> frozenset[str]:
        return known_keys(self.outline).union(*map(split, self._patterns))

    def mask(
        self,
        document: Json,
        issues: Sequence[Issue] = (),
        also: Iterable[Json] = (),
        kind: type[Mask] = Mask,
    ) -> Mask:
        """The mask for one contract. It also covers the absent private values that issues name."""
        if document is MISSING:
            return kind([""], MISSING)
        named = {path: None for issue in issues for path in (issue.path, *issue.causes)}
        absent = [p for p in named if get(document, p) is MISSING and self.covers(p)]
        paths = [*self.locate(document), *absent]
        return kind(paths, document, self.known_keys, also, self._schema_text, issues)

    def covers(self, pointer: str) -> bool:
        """Whether the type declares the value there private, or something that holds it."""
        return any(place.is_private for place in self._at(pointer))

    def reaches(self, pointer: str) -> bool:
        """Whether the value there is private, or may hold one that is."""
        return not all(place.is_public for place in self._at(pointer))

    def locate(self, document: Json) -> list[str]:
        """The pointers of a contract's outermost private values, with those that may be."""
        search = _Search(self, document)
        search.visit(self._root, document, "")
        if not (search.lacks_one and search.unknown):
            return search.found
        unknown = set(search.unknown)
        return [path for path in search.found if path not in unknown] + search.unknown

    def pattern(self, pointer: str, document: Json) -> str:
        """The pointer down to its private value, with `*` for a list's index or a map's key."""
        place, pattern = self._root, ""
        for key in split(pointer):
            if place.is_private:
                break
            step = int(key) if isinstance(document, list) and key.isdecimal() else key
            is_any = not (place.keys or place.fixed_items) and place.describes(step)
            pattern = child(pattern, "*" if is_any and key not in place.sought else key)
            place, document = place.member(step), member(document, key)
        return pattern

    def resembles(self, key: str) -> bool:
        """Whether a key is another spelling of a private key, or has one in it."""
        core = reduce(key)
        for name in self._names:
            if name in core if len(name) > 3 else name in (core[: len(name)], core[-len(name) :]):
                return True
        return len(core) < 40 and nearest(core, self._names, _NEAR) is not None

    def place(self, schemas: Iterable[Schema], tails: Iterable[tuple[str, ...]]) -> "_Place":
        """The place where these schemas apply, and these ends of patterns are still to match."""
        nodes: dict[int, _Node] = {}
        pending = list(schemas)
        while pending:
            if isinstance(node := pending.pop(), dict) and id(node) not in nodes:
                nodes[id(node)] = node
                pending += [self.outline.walker.target(node["$ref"])] if "$ref" in node else []
                pending += [
                    each for key in ("allOf", "anyOf", "oneOf") for each in node.get(key, ())
                ]
                pending += [node[key] for key in ("then", "else") if key in node]
                pending += node.get("dependentSchemas", {}).values()
        identity = frozenset(nodes), frozenset(tails)
        if identity not in self._places:
            self._places[identity] = _Place(self, list(nodes.values()), identity[1])
        return self._places[identity]

    def _at(self, pointer: str) -> set["_Place"]:
        """Without a document a number may be a key or an index, so both are followed."""
        places = {self._root}
        for key in split(pointer):
            steps: list[str | int] = [key]
            steps += [int(key) if key.isdecimal() else _ITEM] if forms.is_index(key) else []
            places = {p if p.is_private else p.member(step) for p in places for step in steps}
        return places

    @cached_property
    def _schema_text(self) -> str:
        """The words of the schema, reduced. Examples and defaults may be real values."""
        nodes = self.outline.walker.nodes()
        said = ([*node, *(node.get(k) for k in _PUBLIC_KEYWORDS)] for node in nodes)
        return reduce(dumps([list(self.known_keys), *said]).decode())

    @cached_property
    def _names(self) -> set[str]:
        """The keys of private values, reduced."""
        names = set(map(_last_key, self._patterns))
        for node in self.outline.walker.nodes():
            for key, inner in node.get("properties", {}).items():
                place = self.place([inner], ())
                if any(p.is_private for p in (place, place.member(_ITEM), place.member("*"))):
                    names.add(key)
        return {core for core in map(reduce, names) if len(core) > 1 and not core.isdigit()}


class _Place:
    """All that could apply to one value. `keys` are those that a schema or a pattern names.

    `sought` are the keys that follow a `**`. They count if they are there, but are not expected.
    """

    def __init__(self, privacy: Privacy, nodes: list[_Node], tails: Tails) -> None:
        self._privacy, self._nodes, self._tails = privacy, nodes, tails
        self.is_private = () in spread(tails) or any(
            is_marked(node) or id(node.get("propertyNames")) in privacy.leading for node in nodes
        )
        firm = [tail for tail in tails if tail[:1] != (ANY_DEPTH,)]
        self.holds_private = bool(firm) or any(
            id(node) in privacy.leading or (tails and id(node) in privacy.expecting)
            for node in nodes
        )
        self.expects_private = self.is_private or self.holds_private
        self.is_public = not (self.expects_private or tails)
        self.types = [node.get("type") for node in nodes]
        self.keys = {*forms.named_keys(tuple(nodes)), *(t[0] for t in firm if t)} - {"*"}
        self.sought = {t[0] for t in spread(tails) if t}.difference(self.keys, _WILD)
        self.fixed_items = forms.fixed_items(tuple(nodes))
        self._has_key_patterns = any("patternProperties" in node for node in nodes)
        self._members: dict[str | int | None, _Place] = {}

    def member(self, key: str | int) -> "_Place":
        like: str | int | None = key  # all the members that are not singled out share one place
        is_named = str(key) in self.keys or str(key) in self.sought
        if isinstance(key, int):
            like = key if key < self.fixed_items or is_named else _ITEM
        elif not is_named:
            like = None
        if like not in self._members or (like is None and self._has_key_patterns):
            place = self._privacy.place(self._schemas_of(key), advance(self._tails, str(key)))
            return place if like is None and self._has_key_patterns else self._keep(like, place)
        return self._members[like]

    def describes(self, key: str | int) -> bool:
        """Whether the member is expected: by name, as an item or as an entry of a map."""
        if isinstance(key, int) or key in self.keys:
            return True
        return any(self.member(key)._nodes) or not (self.keys or self.holds_private)

    def _keep(self, like: str | int | None, place: "_Place") -> "_Place":
        return self._members.setdefault(like, place)

    def _schemas_of(self, key: str | int) -> Iterator[Schema]:
        for node in self._nodes:
            if isinstance(key, int):
                own = forms.own_member(node, self.fixed_items if key == _ITEM else key)
                yield from (*own, node.get("contains", True), node.get("unevaluatedItems", True))
            else:
                yield from forms.own_member(node, key)
                if key not in self.keys:
                    yield node.get("unevaluatedProperties", True)


class _Search:
    """One pass over a contract. `unknown` values are private only if it `lacks_one` too."""

    def __init__(self, privacy: Privacy, document: Json) -> None:
        self._privacy, self._document = privacy, document
        self.found: list[str] = []
        self.unknown: list[str] = []
        self.lacks_one = False

    def visit(self, place: _Place, value: Json, here: str) -> None:
        if place.is_private:
            self.found.append(here)
            is_partial = isinstance(value, dict) and not place.keys <= value.keys()
            self.lacks_one |= is_partial or value in (None, "", [], {})
        elif place.holds_private and value is None:
            self.lacks_one = True
        elif self._may_hide_one(place, value, here):
            self.found.append(here)
        elif isinstance(value, dict) or (isinstance(value, list) and not _is_table(place, value)):
            self._visit_members(place, value, here)

    def _visit_members(self, place: _Place, holder: Json, here: str) -> None:
        absent = place.keys - holder.keys() if isinstance(holder, dict) else set()
        wanting = absent and {key for key in absent if place.member(key).expects_private}
        self.lacks_one |= bool(wanting)
        for key, value in members(holder):
            inner = place.member(key)
            is_expected = key in place.keys or isinstance(key, int)
            if is_expected and not inner.expects_private and _is_plain(value):
                continue  # as most values are
            path = child(here, key)
            if not (is_expected or inner.is_private) and isinstance(key, str):
                if self._privacy.resembles(key):
                    self.found.append(path)
                    continue
                if not place.describes(key):
                    meant = None if isinstance(value, dict | list) else nearest(key, absent, _NEAR)
                    self.unknown += [path] * (meant is None or meant in wanting)
            self.visit(inner, value, path)

    def _may_hide_one(self, place: _Place, value: Json, here: str) -> bool:
        """Whether a private value may be somewhere in this one, where no path leads to it."""
        keys = _KEY_IN_TEXT.findall(value) if isinstance(value, str) and "{" in value else ()
        if any(map(self._privacy.resembles, keys)):
            return True
        if not place.holds_private or (isinstance(value, dict | list) and not value):
            return False
        if isinstance(value, dict | list) and forms.type_of(value) in place.types:
            return False
        expected = self._privacy.outline.place(here, self._document)
        if not expected.types & {"object", "array"}:
            return False  # a pattern's `*` led here, but nothing can be below this value
        if {"object", "array", "string", "null"} <= expected.types:  # the schema gives no type
            if isinstance(value, list):
                return not place.member(0).expects_private
            return not isinstance(value, dict)
        return not expected.allows_type(value)


def _is_table(place: _Place, items: list[Json]) -> bool:
    """A quick pass over the commonest list: one of public objects that have only known keys.

    If each has one opening brace, then there is no further object in it, nor any JSON text.
    """
    if not place.is_public or place.fixed_items or set(map(type, items)) != {dict}:
        return False
    try:
        braces = dumps_checked(items).count(b"{")
    except ValueError:
        return False
    return braces == len(items) and set().union(*items) <= place.member(_ITEM).keys


def _is_plain(value: Json) -> bool:
    """Whether nothing can be inside the value, not even as JSON text."""
    return "{" not in value if isinstance(value, str) else not isinstance(value, (dict, list))
