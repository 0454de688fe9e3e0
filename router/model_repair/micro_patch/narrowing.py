"""The default narrowing, which chooses what the small model sees of a contract.

Each cause becomes a `Target`: a name, the schema of that one value, and a few facts. The facts are
a rule's evidence or, without any, the short values next to the cause. A target must fit in
`MAX_TARGET_BYTES`, so a call costs the same for a contract of any size.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue
from ....schemas.json.pointer import (
    child,
    get,
    label,
    leaves,
    lineage,
    members,
    overlaps,
    parent,
    split,
    within,
)
from ....schemas.json.values import MISSING, Json, dumps, parse_trusted
from ....schemas.json_schema.forms import distinct
from ....schemas.json_schema.index import SchemaIndex
from ....schemas.json_schema.messages import MAX_OPTIONS, UNION_CODES
from ....schemas.json_schema.normal_form import Schema, SchemaObject, rewrite
from ....schemas.model import CLOSEST, Target
from ....schemas.references import References, Table
from ....schemas.text.spelling import closest
from ...guards.change import key_of
from ...guards.planted_text import gives_orders
from ..dialogue import MAX_TARGET_BYTES, Round, cut, size_of
from .keys import absent_keys, is_removable, lacking_keys, other_levels, surplus_keys
from .prompt import NOTES, as_text

_MAX_FACTS = 8
_MAX_NAME = 64
_MAX_MOVED = 160
_MAX_KEYS = 400  # in bytes
_PLAIN_NAME = re.compile(r"[\w.-]{1,24}", re.ASCII)


def narrow(round: Round) -> list[Target]:
    """A target for each cause of the round's issues, except those that are too large to show."""
    contract_type, issues = round.contract_type, round.issues
    index = contract_type.schema_index
    # Targets hold parts of the contract, and a user's patcher could edit them. So use a copy.
    contract = parse_trusted(round.case.text)
    request = as_text(round.case.input.context.get("request"))
    declared = contract_type.spec.references
    references = References(declared, contract) if declared else None
    by_target: dict[str, list[Issue]] = {}
    paths = {issue.target for issue in issues}
    for issue in issues:
        # An issue inside a value that is wrong as a whole shares that value's target.
        outermost = min(paths.intersection(lineage(issue.target)), key=len)
        by_target.setdefault(outermost, []).append(issue)
    targets: dict[str, Target] = {}
    for path, own in by_target.items():
        stem = _title(index, contract, path) or _name(contract, path, references)
        name, number = stem, len(targets)
        while name in targets:
            name = f"{stem}_{(number := number + 1)}"
        bare = Target(name, path, tuple(own), False, (), {})
        if bare.unknown:
            target: Target | None = _for_key(contract_type, contract, bare)
        elif _is_large_union(contract_type, contract, bare):
            target = _for_members(contract_type, contract, bare, references)
        else:
            target = _for_value(contract_type, contract, bare, references)
        if target:
            # Removing a value that a rule objects to would only hide the fault.
            optional = bare.unknown or not round.case.shaped
            targets[name] = replace(
                target,
                request=_request_to_show(contract_type, request, target),
                removable=optional and is_removable(contract_type, contract, path),
            )
    return list(targets.values())


def _for_value(
    contract_type: ContractType, contract: Json, bare: Target, references: References | None
) -> Target | None:
    index, path = contract_type.schema_index, bare.path
    choices = index.choices(path, contract)
    facts, needed = _facts(contract, path, bare.issues, bool(choices))
    if _title(index, contract, path) and not any(issue.evidence for issue in bare.issues):
        others = {key: child(parent(path), key) for key in facts if key != split(path)[-1]}
        titles = {key: _title(index, contract, at) for key, at in others.items()}
        if len(titled := {titles.get(key) or key: v for key, v in facts.items()}) == len(facts):
            facts = titled
    facts = entries(index, contract, path) | facts
    if references:
        facts |= {k: v for k, v in _neighbours(references, contract, path) if k not in facts}
    for pattern, resolver in contract_type.resolvers.items():
        if isinstance(resolver, Table) and overlaps(pattern, path):
            facts[f"known values of {split(pattern)[-1]}"] = list(resolver.identities)
    whole = replace(bare, schema=index.at(path, contract), choices=choices, facts=facts)
    whole = replace(whole, description=_description(index, contract, path, whole.schema))
    target, value = _within_limit(whole, needed), get(contract, path)
    if target and not target.choices and isinstance(value, str) and index.offered(path, contract):
        # The list of options was too long to show. A model may know a standard list, such as
        # currencies, but not options from the contract or the context. So show the closest.
        hint = {CLOSEST: closest(value, choices, MAX_OPTIONS)}
        return _within_limit(replace(whole, facts=hint | facts), [*hint, *needed]) or target
    return target


def _for_key(contract_type: ContractType, contract: Json, bare: Target) -> Target:
    """The target for an unknown key. A long value is cut short, as the model only renames it."""
    path, value = bare.path, get(contract, bare.path)
    if size_of(value) > _MAX_MOVED:
        value = cut(value if isinstance(value, str) else dumps(value).decode(), _MAX_MOVED)
    index, free = contract_type.schema_index, list(absent_keys(contract_type, contract, path))
    if size_of(free) > _MAX_KEYS and index.offered(path, contract):
        free = closest(split(path)[-1], free, MAX_OPTIONS)
    absent = {key: _description(index, contract, child(parent(path), key)) for key in free}
    question = f"{label(path)} is not allowed. Does it mean another key, or should it go?"
    issues = tuple(replace(issue, question=issue.question or question) for issue in bare.issues)
    elsewhere = other_levels(contract_type, contract, path)
    facts = entries(index, contract, path) | {cut(split(path)[-1], _MAX_MOVED): value}
    return replace(bare, issues=issues, facts=facts, absent=absent, elsewhere=elsewhere)


def entries(index: SchemaIndex, contract: Json, path: str) -> dict[str, Json]:
    """Facts that name the map entries around `path`, such as `{"entry of jobs": "deploy"}`.

    They are given only for a value with options from `choices` or a rule, where the entry's key is
    often the only hint at which option was meant.
    """
    if not index.offered(path, contract):
        return {}
    found = [
        at
        for at in sorted(lineage(path), key=len)[1:-1]
        if all(isinstance(get(contract, each), dict) for each in (at, parent(at)))
        and split(at)[-1] not in index.names(parent(at), contract)
    ]
    return {
        f"entry of {cut(key_of(parent(at)), _MAX_NAME)}": cut(split(at)[-1], _MAX_NAME)
        for at in [at for at in found if parent(at)] or found
    }


def _is_large_union(contract_type: ContractType, contract: Json, bare: Target) -> bool:
    """Whether the value is an object that fails its union and is too large to rewrite."""
    value = get(contract, bare.path)
    if not (isinstance(value, dict) and all(i.code in UNION_CODES for i in bare.issues)):
        return False
    return not _fits_whole(contract_type.schema_index.at(bare.path, contract), value)


def _for_members(
    contract_type: ContractType, contract: Json, bare: Target, references: References | None
) -> Target | None:
    """The target for a large object in a union: which key to drop, or which keys to add."""
    path, index = bare.path, contract_type.schema_index
    if surplus := surplus_keys(contract_type, contract, path):
        surplus = [k for k in surplus if is_removable(contract_type, contract, child(path, k))]
        if not surplus:
            return None
        question = f"{label(path)} may not have all of these keys. Which one should go?"
        target = replace(bare, schema={"enum": surplus}, surplus=surplus)
    elif lacking := lacking_keys(contract_type, contract, path):
        question = f"{label(path)} lacks a key. Give only what must be added."
        forms = [
            {
                "type": "object",
                "properties": {key: index.at(child(path, key), contract) for key in keys},
                "required": keys,
            }
            for keys in lacking
        ]
        target = replace(bare, schema={"anyOf": forms}, gains=True)
    else:
        return _for_value(contract_type, contract, bare, references)
    issues = tuple(replace(issue, question=question) for issue in bare.issues)
    return _within_limit(replace(target, issues=issues, facts=scalars(get(contract, path))), ())


def _description(index: SchemaIndex, contract: Json, path: str, schema: Json = None) -> str:
    """The description of the value, or else of its list. Passing `schema` saves a lookup."""
    note = (schema or index.at(path, contract)).get("description")
    if not note and path and isinstance(get(contract, parent(path)), list):
        return _description(index, contract, parent(path))
    return str(note or "")


def _request_to_show(contract_type: ContractType, request: str, target: Target) -> str:
    """The user's request for the prompt, or "" if one of the target's facts is the same text.

    Under the `planted_text` guard, lines that read as instructions to the model are left out.
    """
    if any(request == leaf for _, leaf in leaves(target.facts)):
        return ""
    policy, key = contract_type.policy.micro_patch, key_of(target.path)
    if not (policy and "planted_text" in policy.guards and gives_orders(request, key)):
        return request
    lines = [line for line in request.splitlines() if not gives_orders(line, key)]
    return "" if gives_orders(rest := "\n".join(lines), key) else rest.strip()


def _title(index: SchemaIndex, contract: Json, path: str) -> str:
    """The schema's `title` for a tuple member, which has no key to name it by. Otherwise ""."""
    if not (path and isinstance(get(contract, parent(path)), list)):
        return ""
    if not index.place(parent(path), contract).keywords("prefixItems"):
        return ""
    title = "_".join(min(index.place(path, contract).titles, default="").split())
    return title if len(title) <= _MAX_NAME and title.isprintable() else ""


def _name(contract: Json, path: str, references: References | None) -> str:
    """A name for the target, such as `relation`, or `relation_of_e7` in the item `e7`."""
    stem = key_of(path)
    if not stem or len(stem) > _MAX_NAME or not stem.isprintable():
        stem = "value"
    if references is None:
        return stem
    item = references.item_at(path)
    name = item[1] if item else get(contract, child(parent(path), "id"))
    plain = isinstance(name, str | int) and _PLAIN_NAME.fullmatch(str(name)) and name != stem
    return f"{stem}_of_{name}" if plain else stem


def _facts(
    contract: Json, path: str, issues: Sequence[Issue], listed: bool
) -> tuple[dict[str, Json], list[str]]:
    """The facts to show for a value, and the names of those that must be shown whole.

    `listed` says that the value has a list of options.
    """
    if evidence := {name: value for issue in issues for name, value in issue.evidence.items()}:
        return evidence, list(evidence)
    facts = scalars(get(contract, parent(path)))
    key, value = (split(path) or ("value",))[-1], get(contract, path)
    if value is MISSING or value is None:
        return facts, []
    # The start of a wrong text is enough to pick an option. To rewrite it, all of it is needed.
    return facts | {key: value}, [] if listed and isinstance(value, str) else [key]


def scalars(item: Json) -> dict[str, Json]:
    """The first few members of an object or list that are strings, numbers or booleans."""
    scalars = ((str(k), v) for k, v in members(item) if not isinstance(v, dict | list | None))
    return dict(islice(scalars, _MAX_FACTS))


def _neighbours(references: References, contract: Json, path: str) -> Iterator[tuple[str, Json]]:
    """Labelled facts about the items linked by a reference to or from the item holding `path`."""
    named = references.item_at(path)
    home = named[0] if named else None
    seen: set[str] = set()
    for link in references.links:
        inside = within(link.path, home) if home else within(path, link.holder)
        if inside and link.item and link.item not in seen and link.path != path:
            seen.add(link.item)
            role = " ".join(split(link.path)[len(split(link.holder)) :])
            yield f"{role} item", scalars(get(contract, link.item))
    referring = (link for link in references.links if home and link.item == home)
    for number, link in enumerate(islice(referring, _MAX_FACTS), 1):
        yield f"referred to by ({number})", _referrer(get(contract, link.holder), link.name)


def _referrer(item: Json, name: Json) -> Mapping[str, Json]:
    return {key: "(this item)" if v == name else v for key, v in scalars(item).items()}


# Shrinking a target so that it fits in tier 2's prompt

_FOR_FACTS = 400  # bytes that a large schema must leave for the facts
_FOR_ISSUES = 300
_SHORTEST_CUT = 60
_SHORT_ENUM = 120
_PLAIN = ("type", "enum", "const", "format", "minimum", "maximum")


def _within_limit(target: Target, needed: Sequence[str]) -> Target | None:
    """Shrink a target to the size limit. Returns None if its `needed` facts do not fit whole.

    A model that sees only part of the evidence still answers with confidence. So it is safer to
    leave such a target to tier 3, which sees everything.
    """
    target = replace(target, issues=_shortened_issues(target.issues))
    facts = {name: target.facts[name] for name in needed}
    for_facts = max(size_of(facts), min(size_of(target.facts), _FOR_FACTS))
    for schema, choices in _shorter_schemas(target):
        room = MAX_TARGET_BYTES - size_of(schema) - size_of(choices)
        if room >= for_facts:
            shown = _facts_that_fit(facts, target.facts, room)
            return replace(target, schema=schema, choices=choices, facts=shown)
    return None


def _fits_whole(schema: Schema, value: Json) -> bool:
    """Whether a value fits in `MAX_TARGET_BYTES` with a schema that still has all its keys."""
    return size_of(_without_notes(schema, _SHORT_ENUM)) + size_of(value) <= MAX_TARGET_BYTES


def _shorter_schemas(target: Target) -> Iterator[tuple[Schema, Sequence[Json]]]:
    """Ways to show the target's schema and options, from the fullest to the shortest."""
    yield target.schema, target.choices
    yield (bare := _without_notes(target.schema, None)), target.choices
    if isinstance(bare, dict) and bare.keys() & {"anyOf", "oneOf"}:
        # In a union, drop the branches' details before dropping their lists of options.
        yield from ((_shallow(bare, levels), target.choices) for levels in (1, 0))
    # Given part of a list, a model picks from it even if the right value is not there. So show no
    # list at all. The answer is still checked against the whole list.
    yield (unlisted := _without_notes(target.schema, _SHORT_ENUM)), ()
    yield from ((_shallow(unlisted, levels), ()) for levels in (1, 0))


def _shallow(schema: Schema, levels: int) -> Schema:
    """A shorter schema that allows at least as much.

    With `levels` 1 an object keeps all its keys, with 0 only the required ones, and with -1 none.
    """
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


def _facts_that_fit(
    needed: Mapping[str, Json], facts: Mapping[str, Json], room: int
) -> dict[str, Json]:
    """Fill `room` bytes with the needed facts, then other facts that fit, then shortened texts."""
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


def _without_notes(schema: Schema, longest_enum: int | None) -> Schema:
    """The schema with its annotations removed, and also each enum over `longest_enum` bytes."""
    return rewrite(schema, lambda each: _shortened(each, longest_enum))


def _shortened(schema: SchemaObject, longest_enum: int | None) -> SchemaObject:
    own = {key: value for key, value in schema.items() if key not in NOTES}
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


def _shortened_issues(issues: Sequence[Issue]) -> tuple[Issue, ...]:
    """The issues with their messages cut to size.

    Once `_FOR_ISSUES` bytes are used, further issues get a copy of the first issue's message. That
    takes no space, because the prompt shows equal messages only once.
    """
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
