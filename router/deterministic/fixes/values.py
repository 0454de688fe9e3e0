"""Fixes that replace one wrong value.

The new value comes from the schema (`enum_case`, `casts`), from the type (`aliases`), from a
resolver (`identities`), from a rule (`forced`) or from the user's own function (`converted`).
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from ....schemas.errors import describe_error
from ....schemas.issue import UNRESOLVED
from ....schemas.json.pointer import covered, covers, get, parent
from ....schemas.json.values import (
    MISSING,
    Json,
    as_json,
    dumps,
    exactly,
    is_number,
    parse_exact,
    same,
)
from ....schemas.outcome import Reason
from ....schemas.text.parts import TextPart, find_part, spliced
from ....schemas.text.spelling import respells
from ....schemas.text.words import fold_name
from ...validator.validate import out_of_range
from .fix import CannotFix, Fix, FixContext

Found = Iterator[tuple[str, Json]]  # the paths to change, each with its new value


_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_EXACT_UP_TO = 2**53  # above this, a float cannot hold every whole number
_TRAILING_ZERO = re.compile(r"-?[0-9]+\.[0-9]+0")
_GROUPED = re.compile(r"\s*-?[1-9][0-9]{0,2}\.[0-9]{3}\s*")
_ABOUT_THE_OBJECT = ("required", "additional_properties")


def only_match(value: Json, table: Mapping[str, Json]) -> Json:
    """Look `value` up in the table, allowing for a different case or spacing.

    Returns MISSING if there is no match, if it could match entries with different values, or if the
    match is the value itself.
    """
    if not isinstance(value, str):
        return MISSING
    if value in table:
        match = table[value]
    else:
        folded = fold_name(value)
        alike = [name for name in table if fold_name(name) == folded]
        if not any(respells(value, name, table) for name in alike):
            return MISSING
        match = table[alike[0]]
        if len(alike) > 1 and not all(same(table[name], match) for name in alike):
            return MISSING
    return MISSING if same(match, value) else match


def option_of(value: Json, options: Iterable[Json]) -> Json:
    """Return the option that differs from `value` only in case or spacing, or else MISSING."""
    return only_match(value, {option: option for option in options if isinstance(option, str)})


def enum_case(ctx: FixContext) -> Found:
    """Correct the case or spacing of an enum's option: "In Progress" to `in_progress`."""
    policy = ctx.contract_type.policy
    for path, value in ctx.wrong_values((*policy.enums, *policy.lossless)):
        choices = ctx.contract_type.schema_index.place(path, ctx.contract).choices
        if (match := option_of(value, choices)) is not MISSING:
            yield path, match


def aliases(ctx: FixContext) -> Found:
    """Replace a wrong value by what the type's `aliases` table gives for it."""
    for pattern, table in ctx.contract_type.policy.aliases.items():
        for path, value in (*ctx.wrong_values([pattern]), *_unresolved(ctx, pattern)):
            if (match := only_match(value, table)) is not MISSING:
                yield path, match


def _unresolved(ctx: FixContext, pattern: str) -> Found:
    """Yield the unresolved names that an alias may replace. Requires `settle_names`."""
    if ctx.contract_type.policy.settle_names and covered(ctx.contract_type.resolvers, pattern):
        issues = ctx.case.issues
        doubted = {i.target for i in issues if i.kind != "local" and i.code not in UNRESOLVED}
        for issue in issues:
            path = issue.target
            if issue.code in UNRESOLVED and covers(pattern, path) and path not in doubted:
                yield path, get(ctx.contract, path)


def identities(ctx: FixContext) -> Found:
    """Replace a name by its identity, if its resolver found exactly one."""
    for issue in ctx.issues:
        resolved = covered(ctx.contract_type.resolvers, issue.path)
        if resolved and issue.code == "alias" and len(issue.candidates) == 1:
            yield issue.path, issue.candidates[0]


def forced(ctx: FixContext) -> Found:
    """Set a value if exactly one candidate satisfies all the rules that complain about it."""
    left: dict[str, list[Json]] = {}
    for issue in ctx.issues:
        if issue.candidates and covered(ctx.contract_type.policy.forced, issue.target):
            earlier = left.get(issue.target, issue.candidates)
            left[issue.target] = [a for a in earlier if any(same(a, b) for b in issue.candidates)]
    for path, values in left.items():
        found = get(ctx.contract, path)
        has_place = found is not MISSING or isinstance(get(ctx.contract, parent(path)), dict)
        if len(values) == 1 and has_place and not same(values[0], found):
            yield path, values[0]
    yield from _forced_in_texts(ctx)


def _forced_in_texts(ctx: FixContext) -> Found:
    """Replace a wrong name inside a text, if its rule offers exactly one replacement."""
    changes: dict[str, list[tuple[TextPart, str]]] = {}
    for issue in ctx.issues:
        if not (issue.part and covered(ctx.contract_type.policy.forced, issue.target)):
            continue
        text = get(ctx.contract, issue.target)
        part = find_part(text, issue.part) if isinstance(text, str) else None
        if part and len(set(issue.replacements)) == 1:
            changes.setdefault(issue.target, []).append((part, issue.replacements[0]))
    for path, own in changes.items():
        yield path, spliced(get(ctx.contract, path), own)


def casts(ctx: FixContext) -> Found:
    """Change a value's type if that loses nothing and has one result, such as "12" to 12."""
    policy = ctx.contract_type.policy
    for path, value in ctx.wrong_values((*policy.casts, *policy.lossless)):
        wanted = ctx.contract_type.schema_index.types(path, ctx.contract)
        if (reading := cast_of(ctx, value, wanted)) is not MISSING:
            yield path, reading


def cast_of(ctx: FixContext, value: Json, wanted: frozenset[str]) -> Json:
    """Cast a value to one of the `wanted` JSON types.

    Returns MISSING if the value already has such a type, or if there is no cast or more than one.
    """
    if _fits(value, wanted):
        return MISSING
    fitting = [each for each in _other_types(ctx, value) if _fits(each, wanted)]
    return fitting[0] if len(fitting) == 1 else MISSING


def _fits(value: Json, wanted: frozenset[str]) -> bool:
    name = _TYPES.get(type(value), "null" if value is None else "number")
    return name in wanted or (name == "integer" and "number" in wanted)


def _other_types(ctx: FixContext, value: Json) -> Iterator[Json]:
    """Yield the value as each other JSON type that holds it exactly: 12.0 as "12.0" and 12."""
    if isinstance(value, str):
        if (inner := _json_in(value)) is not MISSING:
            yield inner
    elif is_number(value):
        as_written = ctx.case.input.is_as_written
        if as_written or _kept_its_digits(value):
            yield dumps(value).decode()
        if isinstance(value, float) and value.is_integer():
            number = exactly(value)
            if number == number.to_integral_value() and (as_written or abs(value) < _EXACT_UP_TO):
                yield int(number)


def _kept_its_digits(number: float) -> bool:
    """Whether a number that the caller has already parsed is surely still as the model wrote it.

    A parser turns 1.10 into 1.1, and JavaScript's parser changes the last digits of a long id.
    """
    if isinstance(number, float):
        return _TRAILING_ZERO.fullmatch(dumps(number).decode()) is not None
    if abs(number) < _EXACT_UP_TO:
        return True
    nearest = float(Decimal(number))
    return number not in (nearest, exactly(nearest))


def _json_in(text: str) -> Json:
    """Parse a string as strict JSON, or return MISSING.

    "007" and "1,000" are not JSON. We also refuse "1.000", which may mean a thousand, and "null",
    which may be the model's way of saying that it did not know.
    """
    try:
        inner = parse_exact(text.encode())
    except ValueError:
        return MISSING
    if _GROUPED.fullmatch(text) or out_of_range(text.encode()):
        return MISSING
    return MISSING if inner is None or isinstance(inner, str) else inner


def converted(ctx: FixContext) -> Iterator[Fix]:
    """Run the functions under `repair.convert` on the wrong values, and keep the valid results."""
    contract_type = ctx.contract_type
    for pattern, name in contract_type.policy.convert.items():
        by = f"convert:{name}"
        # Convert each value only once: a cents-to-euros function run twice would divide by 10,000.
        done = {op["path"] for each in ctx.case.repairs if each.by == by for op in each.patch}
        faulty = (parent(i.target) if i.code in _ABOUT_THE_OBJECT else i.target for i in ctx.issues)
        for path in dict.fromkeys(faulty):
            value = get(ctx.contract, path)
            if value is MISSING or path in done or not covers(pattern, path):
                continue
            new = _call_converter(ctx, pattern, value)
            if new is None or same(new, value):
                continue
            if contract_type.schema_index.accepts(path, new, ctx.contract):
                yield Fix(by, [{"op": "replace", "path": path, "value": new}])


def _call_converter(ctx: FixContext, pattern: str, value: Json) -> Json:
    """Return the converter's result, or None if it declines (returns None or raises ValueError)."""
    function = ctx.contract_type.converters[pattern]
    try:
        try:
            result = function(as_json(value), as_json(ctx.case.input.context))
        except ValueError:
            return None
        return as_json(result)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        name = ctx.contract_type.policy.convert[pattern]
        message = f"the converter {name} raised {describe_error(error)}"
        raise CannotFix(Reason.RULE_ERROR, message) from None
