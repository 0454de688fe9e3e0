"""Finds the private values of a contract.

A place is private if a `private` pattern covers it, or if any schema that could apply there says
`writeOnly` or `format: password`, as pydantic's `SecretStr` does. Unlike the schema index, this
file never chooses between the branches of a union: a value is private if any branch says so.

A model may also put a private value in the wrong place, so these count as private too:

- A value of the wrong shape that should have held a private one, such as an object sent as a
  string.
- A value under an unknown key that resembles a private key, and a string of JSON with such a key.
- A value under any other unknown key, if some private value is absent. The exception is a scalar
  whose key is a near spelling of an absent public key.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ..issue import Issue
from ..json.pointer import ANY_DEPTH, Tails, advance, child, get, member, members, split, spread
from ..json.values import MISSING, Json, dumps, dumps_checked
from ..json_schema import forms
from ..json_schema.index import SchemaIndex
from ..json_schema.normal_form import Schema, SchemaObject
from ..text.spelling import nearest
from .mask import Mask
from .recurrences import reduce

_NEAR = 0.8  # how similar two keys must be, from 0 to 1, to count as spellings of one key
_ITEM = -1  # the index that stands for any list item that no schema or pattern singles out
_WILD = ("*", ANY_DEPTH)
_KEY_IN_TEXT = re.compile(r"""[{,"'\s]([\w.-]{1,64}+)[\\"'\s]*+:""")
_PUBLIC_KEYWORDS = (
    *("const", "description", "enum", "format", "maximum", "minimum", "pattern", "title", "type"),
)


def _is_marked(node: SchemaObject) -> bool:
    return node.get("writeOnly") is True or node.get("format") == "password"


def _last_key(pattern: str) -> str:
    return next((key for key in reversed(split(pattern)) if key not in _WILD), "")


class Privacy:
    """Knows which paths are private in one contract type. An instance is false if none are."""

    def __init__(self, index: SchemaIndex, patterns: Sequence[str]) -> None:
        self.index, self._patterns = index, patterns
        # The ids of the schemas that are marked as private, or that contain such a schema.
        self.marked = index.schema.containing(_is_marked)
        # A pattern such as /**/ssn may match anywhere. `expecting` has the ids of the schemas that
        # declare its last key, at any depth.
        sought = {_last_key(pattern) for pattern in patterns if ANY_DEPTH in split(pattern)}
        self.expecting = index.schema.containing(
            lambda node: bool(sought and sought.intersection(forms.named_keys((node,))))
        )
        self._places: dict[object, _Place] = {}
        self._root = self.place([index.schema.root], map(split, patterns))

    def __bool__(self) -> bool:
        return bool(self._patterns or self.marked)

    @cached_property
    def known_keys(self) -> frozenset[str]:
        """Every key that the schema or a pattern names. These keys are never private data."""
        return self.index.known_keys.union(*map(split, self._patterns))

    def mask(
        self,
        document: Json,
        issues: Sequence[Issue] = (),
        also: Iterable[Json] = (),
        kind: type[Mask] = Mask,
    ) -> Mask:
        """The mask for one contract. It also covers missing private values that `issues` name."""
        if document is MISSING:
            return kind([""], MISSING)
        named = {path: None for issue in issues for path in (issue.path, *issue.causes)}
        absent = [p for p in named if get(document, p) is MISSING and self.covers(p)]
        paths = [*self.locate(document), *absent]
        return kind(paths, document, self.known_keys, also, self._schema_text, issues)

    def covers(self, pointer: str) -> bool:
        """Whether the value at `pointer` is declared private, or is inside one that is."""
        return any(place.is_private for place in self._at(pointer))

    def reaches(self, pointer: str) -> bool:
        """Whether the value at `pointer` is private, or may contain a private value."""
        return not all(place.is_public for place in self._at(pointer))

    def locate(self, document: Json) -> list[str]:
        """The pointers of a contract's outermost private values, including misplaced ones."""
        search = _PrivateValueSearch(self, document)
        search.visit(self._root, document, "")
        if not (search.lacks_one and search.unknown):
            return search.found
        unknown = set(search.unknown)
        return [path for path in search.found if path not in unknown] + search.unknown

    def pattern(self, pointer: str, document: Json) -> str:
        """Turn a private value's pointer into a pattern: /people/0/ssn gives /people/*/ssn.

        List indexes and the keys of maps become `*`. Keys inside the private value are dropped.
        """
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
        """Whether a key is another spelling of a private value's key, or contains that key."""
        core = reduce(key)
        for name in self._names:
            if name in core if len(name) > 3 else name in (core[: len(name)], core[-len(name) :]):
                return True
        return len(core) < 40 and nearest(core, self._names, _NEAR) is not None

    def place(self, schemas: Iterable[Schema], tails: Iterable[tuple[str, ...]]) -> "_Place":
        """The cached `_Place` for these schemas and these unmatched ends of `private` patterns."""
        nodes = self.index.schema.applicable(schemas)
        identity = frozenset(map(id, nodes)), frozenset(tails)
        if identity not in self._places:
            self._places[identity] = _Place(self, nodes, identity[1])
        return self._places[identity]

    def _at(self, pointer: str) -> set["_Place"]:
        """The `_Place` objects for a pointer. A number may be a key or an index, so we try both."""
        places = {self._root}
        for key in split(pointer):
            steps: list[str | int] = [key]
            steps += [int(key) if key.isdecimal() else _ITEM] if forms.is_index(key) else []
            places = {p if p.is_private else p.member(step) for p in places for step in steps}
        return places

    @cached_property
    def _schema_text(self) -> str:
        """The schema's public words. Examples and defaults are left out: they may be real data."""
        nodes = self.index.schema.everything
        said = ([*node, *(node.get(k) for k in _PUBLIC_KEYWORDS)] for node in nodes)
        return reduce(dumps([list(self.known_keys), *said]).decode())

    @cached_property
    def _names(self) -> set[str]:
        """The keys that hold private values, reduced to their letters and digits."""
        names = set(map(_last_key, self._patterns))
        for node in self.index.schema.everything:
            for key, inner in node.get("properties", {}).items():
                place = self.place([inner], ())
                if any(p.is_private for p in (place, place.member(_ITEM), place.member("*"))):
                    names.add(key)
        return {core for core in map(reduce, names) if len(core) > 1 and not core.isdigit()}


class _Place:
    """All the schemas and patterns that could apply to one value.

    `keys` are the keys that a schema or a pattern expects here. `sought` are the keys that follow a
    `**` in a pattern: they are private if present, but nothing is wrong if they are absent.
    """

    def __init__(self, privacy: Privacy, nodes: list[SchemaObject], tails: Tails) -> None:
        self._privacy, self._nodes, self._tails = privacy, nodes, tails
        self.is_private = () in spread(tails) or any(
            _is_marked(node) or id(node.get("propertyNames")) in privacy.marked for node in nodes
        )
        anchored = [tail for tail in tails if tail[:1] != (ANY_DEPTH,)]
        self.contains_private = bool(anchored) or any(
            id(node) in privacy.marked or (tails and id(node) in privacy.expecting)
            for node in nodes
        )
        self.expects_private = self.is_private or self.contains_private
        self.is_public = not (self.expects_private or tails)
        self.types = [node.get("type") for node in nodes]
        self.keys = {*forms.named_keys(tuple(nodes)), *(t[0] for t in anchored if t)} - {"*"}
        self.sought = {t[0] for t in spread(tails) if t}.difference(self.keys, _WILD)
        self.fixed_items = forms.fixed_items(tuple(nodes))
        self._has_key_patterns = any("patternProperties" in node for node in nodes)
        self._members: dict[str | int | None, _Place] = {}

    def member(self, key: str | int) -> "_Place":
        """The `_Place` of one key or item. Members that no schema or pattern names share one."""
        is_named = str(key) in self.keys or str(key) in self.sought
        slot: str | int | None = key
        if isinstance(key, int):
            slot = key if key < self.fixed_items or is_named else _ITEM
        elif not is_named:
            slot = None
        if (place := self._members.get(slot)) is None:
            place = self._privacy.place(self._schemas_of(key), advance(self._tails, str(key)))
            if slot is not None or not self._has_key_patterns:
                self._members[slot] = place
        return place

    def describes(self, key: str | int) -> bool:
        """Whether the member is expected: by name, as an item or as an entry of a map."""
        if isinstance(key, int) or key in self.keys:
            return True
        return any(self.member(key)._nodes) or not (self.keys or self.contains_private)

    def _schemas_of(self, key: str | int) -> Iterator[Schema]:
        for node in self._nodes:
            if isinstance(key, int):
                own = forms.own_member(node, self.fixed_items if key == _ITEM else key)
                yield from (*own, node.get("contains", True), node.get("unevaluatedItems", True))
            else:
                yield from forms.own_member(node, key)
                if key not in self.keys:
                    yield node.get("unevaluatedProperties", True)


class _PrivateValueSearch:
    """One pass over a contract, which collects the pointers of its private values in `found`.

    `unknown` has the pointers of the values under unknown keys. If a private value is missing from
    its proper path, `lacks_one` is true. Those values then count as private too, since one of them
    may be the missing value.
    """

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
        elif place.contains_private and value is None:
            self.lacks_one = True
        elif self._may_hide_one(place, value, here):
            self.found.append(here)
        elif isinstance(value, dict) or (isinstance(value, list) and not _is_table(place, value)):
            self._visit_members(place, value, here)

    def _visit_members(self, place: _Place, holder: Json, here: str) -> None:
        absent = place.keys - holder.keys() if isinstance(holder, dict) else set()
        absent_private = absent and {key for key in absent if place.member(key).expects_private}
        self.lacks_one |= bool(absent_private)
        for key, value in members(holder):
            inner = place.member(key)
            is_expected = key in place.keys or isinstance(key, int)
            if is_expected and not inner.expects_private and _holds_no_object(value):
                continue  # the common case: a public scalar under a known key
            path = child(here, key)
            if not (is_expected or inner.is_private) and isinstance(key, str):
                if self._privacy.resembles(key):
                    self.found.append(path)
                    continue
                if not place.describes(key):
                    meant = None if isinstance(value, dict | list) else nearest(key, absent, _NEAR)
                    self.unknown += [path] * (meant is None or meant in absent_private)
            self.visit(inner, value, path)

    def _may_hide_one(self, place: _Place, value: Json, here: str) -> bool:
        """Whether this value has the wrong shape, so that a private value may be anywhere in it."""
        keys = _KEY_IN_TEXT.findall(value) if isinstance(value, str) and "{" in value else ()
        if any(map(self._privacy.resembles, keys)):
            return True
        if not place.contains_private or (isinstance(value, dict | list) and not value):
            return False
        if isinstance(value, dict | list) and forms.type_of(value) in place.types:
            return False
        expected = self._privacy.index.place(here, self._document)
        if not expected.types & {"object", "array"}:
            # A pattern such as /*/ssn reached this path, but the schema allows only a scalar here.
            return False
        if {"object", "array", "string", "null"} <= expected.types:  # the schema gives no type
            if isinstance(value, list):
                return not place.member(0).expects_private
            return not isinstance(value, dict)
        return not expected.allows_type(value)


def _is_table(place: _Place, items: list[Json]) -> bool:
    """A fast path: true if a list holds only public objects that have only known keys.

    If the list's JSON has exactly one `{` per item, no item contains another object, not even as a
    string of JSON.
    """
    if not place.is_public or place.fixed_items or set(map(type, items)) != {dict}:
        return False
    try:
        braces = dumps_checked(items).count(b"{")
    except ValueError:
        return False
    return braces == len(items) and set().union(*items) <= place.member(_ITEM).keys


def _holds_no_object(value: Json) -> bool:
    """Whether the value is a scalar with no `{` in it, and so cannot hide an object in a string."""
    return "{" not in value if isinstance(value, str) else not isinstance(value, (dict, list))
