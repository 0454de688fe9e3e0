"""The cap on what may be shown with a target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....schemas.issue import Issue
from ....schemas.json.values import Json
from ....schemas.json_schema.dialect import Schema, map_subschemas
from ....schemas.json_schema.schema_index.forms import distinct
from ....schemas.target import Target
from ..size import MAX_BYTES, cut, size_of

_FOR_FACTS = 400  # what a large schema must leave of the cap
_FOR_ISSUES = 300
_SHORTEST_CUT = 60
_NOTES = ("title", "description", "examples", "default", "$comment")
_SHORT_ENUM = 120
_PLAIN = ("type", "enum", "const", "format", "minimum", "maximum")


def capped(target: Target, needed: Sequence[str]) -> Target | None:
    """The target within the cap, with its `needed` facts whole; None if that cannot be.

    A model that sees part of the evidence, or part of a text that it must rewrite, answers with
    confidence all the same. So what does not fit is left to a tier that sees everything.
    """
    target = replace(target, issues=_brief(target.issues))
    facts = {name: target.facts[name] for name in needed}
    for_facts = max(size_of(facts), min(size_of(target.facts), _FOR_FACTS))
    for schema, choices in _forms(target):
        room = MAX_BYTES - size_of(schema) - size_of(choices)
        if room >= for_facts:
            return replace(
                target, schema=schema, choices=choices, facts=_filled(facts, target.facts, room)
            )
    return None


def fits_whole(schema: Schema, value: Json) -> bool:
    """Whether a value can be shown with every key that its schema has."""
    return size_of(_bare(schema, _SHORT_ENUM)) + size_of(value) <= MAX_BYTES


def _forms(target: Target) -> Iterator[tuple[Schema, Sequence[Json]]]:
    """The ways to show what the target may be, from the fullest to the shortest."""
    yield target.schema, target.choices
    yield (bare := _bare(target.schema, None)), target.choices
    if isinstance(bare, dict) and bare.keys() & {"anyOf", "oneOf"}:
        # One branch's options say more than another's details.
        yield from ((_shallow(bare, levels), target.choices) for levels in (1, 0))
    # Offered part of a list, a model picks from it even if the right value is not there. So
    # it gets no list, and its answer is checked against the whole one.
    yield (unlisted := _bare(target.schema, _SHORT_ENUM)), ()
    yield from ((_shallow(unlisted, levels), ()) for levels in (1, 0))


def _shallow(schema: Schema, levels: int) -> Schema:
    """A schema that allows more and is shorter: below `levels`, it has only the required keys."""
    if isinstance(schema, bool):
        return schema
    own = {key: value for key, value in schema.items() if key in _PLAIN}
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        inner: list[Json] = [_shallow(branch, levels) for branch in branches]
        listed = [each for b in inner for each in (b["anyOf"] if _is_union(b) else [b])]
        if all(isinstance(each, dict) and each for each in listed):
            own["anyOf"] = distinct(listed)
    if "prefixItems" in schema:
        own["prefixItems"] = [_shallow(item, -1) for item in schema["prefixItems"]]
    elif "items" in schema and levels >= 0:
        own["items"] = _shallow(schema["items"], levels)
    fields, required = schema.get("properties", {}), schema.get("required", ())
    if levels >= 0 and (kept := [key for key in fields if levels or key in required]):
        own["properties"] = {key: _shallow(fields[key], -1) for key in kept}
        own["required"] = [key for key in required if key in kept]
    return own


def _is_union(schema: Schema) -> bool:
    return isinstance(schema, dict) and schema.keys() == {"anyOf"}


def _filled(needed: Mapping[str, Json], facts: Mapping[str, Json], room: int) -> dict[str, Json]:
    """The needed facts, the others that fit whole, and the start of long texts; in their order."""
    kept = dict(needed)
    for name, value in facts.items():
        if name not in kept and size_of(kept | {name: value}) <= room:
            kept[name] = value
    long = [name for name, value in facts.items() if name not in kept and isinstance(value, str)]
    for done, name in enumerate(long):
        share = (room - size_of(kept | {name: ""})) // (len(long) - done)
        if share >= _SHORTEST_CUT:
            kept[name] = cut(facts[name], share)
    return {name: kept[name] for name in facts if name in kept}


def _bare(schema: Schema, longest_enum: int | None) -> Schema:
    """A schema without its notes, and without the lists of values that are longer than given."""
    if isinstance(schema, bool):
        return schema
    own = map_subschemas(schema, lambda inner: _bare(inner, longest_enum))
    own = {key: value for key, value in own.items() if key not in _NOTES}
    for key in ("enum", "oneOf", "anyOf"):
        listed = own.get(key, ())
        if longest_enum is None or size_of(listed) <= longest_enum:
            continue
        if key != "enum":
            if not all(isinstance(each, dict) and "const" in each for each in listed):
                continue
            listed = [each["const"] for each in listed]
        del own[key]
        if all(isinstance(value, str | None) for value in listed):
            own["type"] = "string"
        elif all(type(value) is int for value in listed):
            own["type"] = "integer"
    return own


def _brief(issues: Sequence[Issue]) -> tuple[Issue, ...]:
    """Many symptoms of one cause say little more than the first few, so the rest repeat those."""
    said: set[str] = set()
    brief: list[Issue] = []
    for issue in issues:
        message = cut(issue.message, _FOR_ISSUES)
        question = issue.question and cut(issue.question, _FOR_ISSUES)
        if brief and size_of(list(said | {question or message})) > _FOR_ISSUES:
            message, question = brief[0].message, brief[0].question
        said.add(question or message)
        brief.append(replace(issue, message=message, question=question))
    return tuple(brief)
