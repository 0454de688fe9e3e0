"""Keys that the schema knows under another name. Their values move untouched."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .....schemas.json.pointer import child, names
from .....schemas.json.values import MISSING, Json
from .....schemas.json_schema.schema_index.node import SchemaNode
from .....schemas.patch import Operation
from .....schemas.text.spelling import bare, only_name
from ..fix import Candidate

KEY_ALIAS = "key_alias"
_PATH = re.compile(r"[^.\[\]]+(?:\.[^.\[\]]+|\[[^.\[\]]+\])+")
_STEP = re.compile(r"[^.\[\]]+")

Route = tuple[str, ...]


def _alias(spot: Candidate, key: str) -> Route:
    policy = spot.site.contract_type.policy
    for pattern, aliases in policy.key_aliases.items():
        if names(pattern, spot.path):
            alias = key if key in aliases or not policy.lossless else only_name(key, aliases)
            if alias in aliases:
                return (aliases[alias],)
    return ()


def _respelled(spot: Candidate, key: str) -> Route:
    name = only_name(key, spot.place.names)
    return () if name is None else (name,)


def _flattened(spot: Candidate, key: str) -> Route:
    head, *rest = _STEP.findall(key) if _PATH.fullmatch(key) else [""]
    name = head if head in spot.place.names else only_name(head, spot.place.names)
    return (name, *rest) if name and rest else ()


KEY_FIXES: dict[str, Callable[[Candidate, str], Route]] = {
    KEY_ALIAS: _alias,
    "key_spelling": _respelled,
    "flattened_keys": _flattened,
}


@dataclass(slots=True)
class Move:
    """The keys that go, and the key and value that they become."""

    by: str
    old: list[str]
    key: str
    value: Json

    def patch(self, holder: str) -> list[Operation]:
        """The new key takes the place of the first old one, so that the order stays."""
        path, (first, *others) = child(holder, self.key), (child(holder, key) for key in self.old)
        patch: list[Operation] = [{"op": "move", "from": first, "path": path}]
        if self.by == "flattened_keys":
            patch.append({"op": "replace", "path": path, "value": self.value})
        return patch + [{"op": "remove", "path": other} for other in others]


def routes(spot: Candidate, key: str) -> list[tuple[str, Route]]:
    """Each way in which an unknown key may name a known one. A declared alias settles it."""
    found = [(by, route) for by, fix in KEY_FIXES.items() if (route := fix(spot, key))]
    return found[:1] if found and found[0][0] == KEY_ALIAS else found


def moves(spot: Candidate) -> Iterator[Move]:
    """Only to a key that is absent, and that nothing else could be meant for."""
    holder, place = spot.value, spot.place
    claims: dict[str, list[tuple[str, str, Route]]] = defaultdict(list)
    doubted: set[str] = set()
    for key in (key for key in holder if key not in place.names):
        found = routes(spot, key)
        for by, route in found:
            # In a map any key is an entry, unless the object cannot do without the other,
            # or `choices` lists the keys that its entries may have.
            if (
                by == KEY_ALIAS
                or not place.describes(key, holder)
                or place.requires(route[0], holder)
                or place.is_entry(route[0])
            ):
                claims[route[0]].append((by, key, route[1:]))
        # `a.b` may be a path into `a`, or `aB` respelled.
        if any(len(route) > 1 for _, route in found) and bare(key) in map(bare, place.names):
            doubted.update(route[0] for _, route in found)
    for name, claimed in claims.items():
        if name not in holder and name not in doubted:
            parts = [(rest, holder[key]) for _, key, rest in claimed]
            if (value := _built(parts, place.member(name, holder))) is not MISSING:
                yield Move(claimed[0][0], [key for _, key, _ in claimed], name, value)


def _built(parts: list[tuple[Route, Json]], place: SchemaNode) -> Json:
    """The one value that has each part at its route; MISSING if two collide or an item lacks."""
    if not all(route for route, _ in parts):
        return parts[0][1] if len(parts) == 1 else MISSING
    below: dict[str, list[tuple[Route, Json]]] = defaultdict(list)
    for route, value in parts:
        below[route[0]].append((route[1:], value))
    numbered = all(map(str.isdecimal, below))
    if numbered and {"array", "object"} <= place.types:
        return MISSING
    in_list = numbered and "object" not in place.types
    keys = list(map(str, range(len(below)))) if in_list else list(below)
    if below.keys() != set(keys):
        return MISSING
    inner = [_built(below[key], place.member(key, [] if in_list else {})) for key in keys]
    if any(value is MISSING for value in inner):
        return MISSING
    return inner if in_list else dict(zip(keys, inner, strict=True))
