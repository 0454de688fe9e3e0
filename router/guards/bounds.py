"""The numbers at the edge of what a schema allows, which a lazy answer clamps to."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from ...schemas.json.values import Json, exactly, is_number


class Bounds(NamedTuple):
    least: list[Decimal]
    most: list[Decimal]


def bounds(schema: Json) -> Bounds:
    found = Bounds([], [])
    for form in forms(schema):
        for side, name, inward in ((found.least, "Minimum", 1), (found.most, "Maximum", -1)):
            if is_number(bound := form.get(name.lower(), "")):
                side.append(exactly(bound))
            if is_number(bound := form.get(f"exclusive{name}", "")):
                side += [exactly(bound) + inward * Decimal(10) ** -places for places in range(7)]
        if len(options := [exactly(o) for o in form.get("enum", ()) if is_number(o)]) > 1:
            found.least.append(min(options))
            found.most.append(max(options))
    return found


def is_rounded(schema: Json, old: Decimal, new: Decimal) -> bool:
    """Whether a number only moved to the next that `multipleOf` allows."""
    steps = (form.get("multipleOf", "") for form in forms(schema))
    return any(is_number(step) and 0 < abs(new - old) < exactly(step) for step in steps)


def forms(schema: Json) -> Iterator[dict[str, Json]]:
    """A value's schema and each of its branches."""
    if isinstance(schema, dict):
        yield schema
        for key in ("anyOf", "oneOf", "allOf"):
            for branch in schema.get(key, ()):
                yield from forms(branch)
