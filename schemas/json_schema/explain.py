"""Finds where and why a value fails its schema.

The engine can list its errors, but we cannot rely on that list. It collects every error before
giving the first, it doubles its work at each level of a recursive union, and it drops or rewrites
keys such as "" and "01" in its paths. So we descend through the document ourselves, and only ask
the engine whether one value fits one schema.

A document may be 200 levels deep, which would overflow Python's stack. So each step of the descent
is a generator. It yields a (schema, value, path) that it needs explained, and `Explainer.issues`
sends back the faults.

The commonest case has a shortcut. For one simple fault in a short text under a small schema,
`Explainer.only_issue` uses the engine's own error.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from typing import TypeAlias

import jsonschema_rs as rs

from ..issue import MAX_ISSUES, Issue
from ..json import pointer as pointers
from ..json.values import Json, as_json, dumps_checked, parse_trusted, shorten
from . import engine, forms, messages
from .forms import Walker
from .messages import Branch, Mismatch
from .normal_form import ANNOTATIONS, Schema, SchemaObject

Question: TypeAlias = tuple[Schema, Json, str]
Inquiry: TypeAlias = Generator[Question, Sequence[Mismatch], Sequence[Mismatch]]
"""A generator that checks one value and returns its faults.

It yields each (schema, value, path) that it needs checked, and is sent the faults found there.
"""

_Kind = rs.ValidationErrorKind
# `Explainer` handles these keywords itself, and leaves all the others to jsonschema-rs.
_DESCENDED = {
    *("$ref", "additionalProperties", "allOf", "anyOf", "dependentSchemas", "else", "if", "items"),
    *("oneOf", "patternProperties", "prefixItems", "properties", "propertyNames", "required"),
    *("then", "unevaluatedItems", "unevaluatedProperties"),
}
_OF_EACH_MEMBER = {
    *("additionalProperties", "items", "patternProperties", "properties", "propertyNames"),
}
_SHARED = {"patternProperties", "prefixItems", "propertyNames"}
_IN_PLACE = {"$ref", "allOf", "anyOf", "dependentSchemas", "if", "oneOf"}
_BLOCKS = 32  # a list or object with more members than this is checked in about this many blocks
# Listing errors can be slow in jsonschema-rs, so `only_issue` does it only within these limits.
_SHORT = 4000  # bytes
_MAX_LISTED = 10_000
_Member: TypeAlias = tuple[str | int, Json]


class _Keywords:
    """One schema's keywords, grouped by what they check.

    - `own` is a validator for the keywords about the value itself, such as `minimum`.
    - `each` has the keywords that check every member separately, such as `items`.
    - `sole` has the schema of each named key, and under None the schema of any item. It is empty if
      several schemas could apply to one member.
    - `in_place` says that other schemas apply to the same value, as under `allOf`.
    """

    def __init__(self, walker: Walker, node: SchemaObject) -> None:
        own = {k: v for k, v in node.items() if k not in _DESCENDED and k not in ANNOTATIONS}
        self.own = walker.validators.compile((own,))
        self.each = {k: v for k, v in node.items() if k in _OF_EACH_MEMBER}
        self.in_place = not _IN_PLACE.isdisjoint(node)
        members = {**node.get("properties", {}), None: node.get("items", True)}
        self.sole: dict[str | int | None, Schema] = {
            key: _dereferenced(walker, inner)
            for key, inner in members.items()
            if isinstance(inner, dict) and _SHARED.isdisjoint(node)
        }


class Explainer:
    """Lists the issues of documents under one schema."""

    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._keywords: dict[int, _Keywords] = {}

    def only_issue(self, validator: rs.JsonTextValidator, text: bytes, value: Json) -> Issue | None:
        """A fast path: the issue, if jsonschema-rs finds just one `type` or `enum` error.

        Returns None in every other case, and if the error's path cannot be trusted.
        """
        if len(text) > _SHORT or (text.count(b",") + 1) * self._checks > _MAX_LISTED:
            return None
        try:
            errors = list(islice(validator.iter_errors(text), 2))
        except (ValueError, ArithmeticError):  # the engine cannot quote a huge exponent
            return None
        if len(errors) != 1 or not isinstance(errors[0].kind, (_Kind.Type, _Kind.Enum)):
            return None
        steps = errors[0].instance_path
        for step in steps:
            if type(value) is dict and (type(step) is int or "" in value):
                return None
            value = value[step]
        if not isinstance(value, str | int):  # a parsed float has lost its original digits
            return None
        return next(faults_from(errors, value, pointers.join(steps))).issue

    @cached_property
    def _checks(self) -> int:
        """An upper bound on the errors that one value could have, counted up to `_MAX_LISTED`."""
        count, pending = 0, list[Schema]([self._walker.root])
        while pending and count <= _MAX_LISTED:
            count += 1
            if isinstance(node := pending.pop(), dict):
                needs = node.get("dependentRequired", {}).values()
                count += sum(
                    map(len, (node, node.get("required", ()), node.get("enum", ()), *needs))
                )
                pending += self._walker.schema.children(node)
        return count

    def issues(self, document: Json) -> list[Issue]:
        """All the issues of a document. Pass its floats as Decimals, so that they stay exact."""
        answers: dict[tuple[int, str], Sequence[Mismatch]] = {}
        root = self._walker.root
        stack = [((id(root), ""), self._inquire(root, document, ""))]
        answer: Json = None
        while stack:
            key, inquiry = stack[-1]
            try:
                node, value, path = inquiry.send(answer)
            except StopIteration as done:
                answer = answers[key] = done.value
                stack.pop()
                continue
            if (answer := answers.get((id(node), path))) is None:
                # A circular `$ref` that comes back to this schema and path finds no faults.
                answers[id(node), path] = ()
                stack.append(((id(node), path), self._inquire(node, value, path)))
        return [fault.issue for fault in answer]

    def _holds(self, node: Schema, value: Json) -> bool:
        return (
            node if isinstance(node, bool) else self._walker.validators.of((node,)).is_valid(value)
        )

    def _may_fail(self, node: Schema, value: Json) -> bool:
        """Whether a value may have faults. A huge list or object is assumed to, to save a pass."""
        if isinstance(value, (dict, list)) and len(value) > _BLOCKS**2:
            return True
        return not self._holds(node, value)

    def _inquire(self, node: Schema, value: Json, path: str) -> Inquiry:
        """The faults of one value under one schema."""
        if isinstance(node, bool):
            return (
                [] if node else [Mismatch(Issue("false_schema", path, "nothing is allowed here"))]
            )
        if (keywords := self._keywords.get(id(node))) is None:
            keywords = self._keywords.setdefault(id(node), _Keywords(self._walker, node))
        found = [] if keywords.own.is_valid(value) else _own_faults(keywords.own, value, path)
        is_object = type(value) is dict
        for key in node.get("required", ()) if is_object else ():
            if key not in value:
                found.append(_missing(path, key))
        if keywords.in_place:
            found += yield from self._in_place(node, value, path)
        for key, member in self._members(node, keywords.each, value):
            if (sole := keywords.sole.get(key if is_object else None)) is None:
                found += yield from self._member(node, key, member, path)
            elif not self._holds(sole, member):
                found += yield from self._inquire(sole, member, pointers.child(path, key))
            else:
                continue
            if len(found) > MAX_ISSUES:
                break
        # Check the `unevaluated` keywords only if nothing else failed. A member with any other
        # fault also counts as unevaluated, and would be reported twice.
        if not found and ("unevaluatedItems" in node or "unevaluatedProperties" in node):
            found += faults_from(
                self._walker.validators.of((node,)).iter_errors(value), value, path
            )
        if len(found) < 2:
            return found
        return list({fault.issue.key: fault for fault in found}.values())[: MAX_ISSUES + 1]

    def _member(self, node: SchemaObject, key: str | int, value: Json, holder: str) -> Inquiry:
        """The faults of one member of a list or object, under every schema that applies to it."""
        found, path = [], pointers.child(holder, key)
        for inner in forms.own_member(node, key):
            if inner is False:
                found.append(_extra(path, isinstance(key, int)))
            elif self._may_fail(inner, value):
                found += yield _dereferenced(self._walker, inner), value, path
        if isinstance(key, str) and not self._holds(names := node.get("propertyNames", True), key):
            message = f"expected a name that fits {messages.quote(names)}"
            found.append(Mismatch(Issue("property_names", path, message)))
        return found

    def _members(self, node: SchemaObject, each: Schema, value: Json) -> Iterable[_Member]:
        """The members that may have a fault, in order. Valid blocks of members are skipped."""
        if not each and "prefixItems" not in node:
            return ()
        if not isinstance(value, (dict, list)) or len(value) <= _BLOCKS:
            return pointers.members(value)
        if isinstance(value, dict):
            pairs = list(value.items())
            suspects = _failing_positions(
                range(len(pairs)), lambda a, b: self._holds(each, dict(pairs[a:b]))
            )
            return (pairs[n] for n in suspects)
        fixed = min(len(node.get("prefixItems", ())), len(value))
        suspects = _failing_positions(
            range(fixed, len(value)), lambda a, b: self._holds(each, value[a:b])
        )
        return ((n, value[n]) for n in chain(range(fixed), suspects))

    def _in_place(self, node: SchemaObject, value: Json, path: str) -> Inquiry:
        """The faults under keywords that check the value as a whole: `$ref`, `allOf`, `if`, etc."""
        found: list[Mismatch] = []
        if "anyOf" in node:
            found += yield from self._union("any_of", node["anyOf"], value, path)
        if "oneOf" in node:
            found += yield from self._union("one_of", node["oneOf"], value, path)
        others = self._walker.schema.referred(node)
        others += node.get("allOf", ())
        if "if" in node:
            others.append(node.get("then" if self._holds(node["if"], value) else "else", True))
        if isinstance(value, dict):
            others += (s for key, s in node.get("dependentSchemas", {}).items() if key in value)
        for inner in others:
            if self._may_fail(inner, value):
                found += yield inner, value, path
        return found

    def _union(self, code: str, options: list[Schema], value: Json, path: str) -> Inquiry:
        """The faults under an `anyOf` or a `oneOf`.

        If a key such as `"kind": "circle"` selects some of the branches, only those are searched.
        """
        fitting = sum(self._holds(option, value) for option in options)
        if fitting > 1 and code == "one_of":
            message = f"{messages.quote(value)} fits {fitting} of the allowed forms, not just one"
            return [Mismatch(Issue(code, path, message))]
        if fitting:
            return []
        flat = [self._walker.flatten([(option,)]) for option in options]
        keys = value if isinstance(value, dict) else {}
        tagged = self._walker.by_tag([form for own in flat for form in own], value)
        left = set(map(id, tagged))
        branches = []
        for option, own in zip(options, flat, strict=True):
            if not own or left.intersection(map(id, own)):
                known = {key for form in own for key in forms.named_keys(form) if key in keys}
                branches.append(Branch((yield option, value, path), len(known)))
        return messages.union_faults(code, path, value, branches)


def _dereferenced(walker: Walker, node: Schema) -> Schema:
    """The target of a schema that is only a `$ref`, or else the schema itself."""
    if isinstance(node, dict) and node.keys() == {"$ref"}:
        return walker.schema.target(node["$ref"])
    return node


def _own_faults(own: rs.Validator, value: Json, path: str) -> list[Mismatch]:
    found = list(faults_from(own.iter_errors(value), value, path))
    # If the type is wrong, the value's other faults are only noise.
    return [fault for fault in found if fault.issue.code == "type"] or found


def _failing_positions(span: range, all_hold: Callable[[int, int], bool]) -> Iterator[int]:
    """Yield the positions that may have a fault, skipping each block that passes `all_hold`."""
    if len(span) <= _BLOCKS:
        yield from span
        return
    size = max(len(span) // _BLOCKS, 8)
    for start in range(0, len(span), size):
        block = span[start : start + size]
        if not all_hold(block.start, block.stop):
            yield from _failing_positions(block, all_hold)


@lru_cache(maxsize=256)
def _listed(options: bytes) -> tuple[Sequence[Json], str]:
    listed = tuple(parse_trusted(options))
    return listed, messages.one_of(listed)


@cache
def _code(kind: str) -> str:
    return re.sub("(?=[A-Z])", "_", kind).lower()


def faults_from(errors: Iterable[rs.ValidationError], value: Json, path: str) -> Iterator[Mismatch]:
    """Convert jsonschema-rs's errors about `value`, which is at `path`, to `Mismatch` objects."""
    for error in errors:
        kind = error.kind
        match kind:
            case _Kind.Required(key):
                yield _missing(path, key)
            case _Kind.UnevaluatedProperties(keys) | _Kind.AdditionalProperties(keys):
                yield from (_extra(pointers.child(path, key), False) for key in keys)
            case _Kind.Type(types):
                yield messages.wrong_type(path, value, types)
            case _Kind.Format(engine.WHOLE_NUMBER):
                yield messages.wrong_type(path, value, ["integer"])
            case _Kind.Enum(options):
                listed, wanted = _listed(dumps_checked(options))
                yield Mismatch(
                    Issue("enum", path, messages.expected(wanted, value)), options=listed
                )
            case _Kind.Constant(only):
                yield messages.not_listed("const", path, value, [as_json(only)])
            case _:
                code = _code(kind.name)
                message = messages.keyword_message(
                    code, next(iter(kind.as_dict().values()), None), value
                )
                yield Mismatch(Issue(code, path, message or shorten(error.message)))


def _missing(path: str, key: str) -> Mismatch:
    return Mismatch(Issue("required", pointers.child(path, key), messages.MISSING_PROPERTY))


def _extra(path: str, is_item: bool) -> Mismatch:
    code, what = ("items", "item") if is_item else ("additional_properties", "property")
    return Mismatch(Issue(code, path, f"this {what} is not allowed"))
