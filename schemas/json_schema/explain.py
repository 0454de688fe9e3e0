"""Where and why a value fails its schema.

The engine can list its errors, but it lists all of them before giving the first, doubles the work
at each level of a recursive union, and drops or rewrites keys such as "" and "01" in its paths. So
it is only asked about one schema and one value at a time, and the descent is made here. The
exception is the commonest case: one plain fault in a short text, under a small schema.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from typing import TypeAlias

import jsonschema_rs as rs

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import Json, as_json, dumps_checked, parse_trusted
from ..limits import MAX_ISSUES
from . import dialect, unions, wording
from .dialect import Schema
from .schema_index import forms
from .schema_index.walk import Walker
from .unions import Branch, Finding

Question: TypeAlias = tuple[Schema, Json, str]
Inquiry: TypeAlias = Generator[Question, Sequence[Finding], Sequence[Finding]]
"""Yields what it needs to know about, and is sent the findings. 200 levels outgrow the stack."""

_Kind = rs.ValidationErrorKind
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
_NOTES = {"default", "description", "examples", "title"}
_BLOCKS = 32
# The engine may list its errors only for a short text, and where there cannot be too many.
_SHORT = 4000  # bytes
_MAX_LISTED = 10_000
_Member: TypeAlias = tuple[str | int, Json]


class _Parts:
    """A schema's keywords, sorted by what they judge.

    `own` checks those about the value itself, and `each` has those that judge each member alone.
    `sole` has the schema of each named key, and under None of any item, if no other schema
    applies to it. `in_place` says that other schemas apply to the same value.
    """

    def __init__(self, walker: Walker, node: dict[str, Json]) -> None:
        own = {k: v for k, v in node.items() if k not in _DESCENDED and k not in _NOTES}
        self.own = walker.validators.compile((own,))
        self.each = {k: v for k, v in node.items() if k in _OF_EACH_MEMBER}
        self.in_place = not _IN_PLACE.isdisjoint(node)
        members = {**node.get("properties", {}), None: node.get("items", True)}
        self.sole: dict[str | int | None, Schema] = {
            key: _meant(walker, inner)
            for key, inner in members.items()
            if isinstance(inner, dict) and _SHARED.isdisjoint(node)
        }


class Explainer:
    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._parts: dict[int, _Parts] = {}

    def lone_issue(self, engine: rs.JsonTextValidator, text: bytes, value: Json) -> Issue | None:
        """What `issues` would give, if the engine finds just one fault and its path is sure."""
        if len(text) > _SHORT or (text.count(b",") + 1) * self._checks > _MAX_LISTED:
            return None
        try:
            errors = list(islice(engine.iter_errors(text), 2))
        except (ValueError, ArithmeticError):  # it cannot quote a number with a huge exponent
            return None
        if len(errors) != 1 or not isinstance(errors[0].kind, (_Kind.Type, _Kind.Enum)):
            return None
        steps = errors[0].instance_path
        for step in steps:
            if type(value) is dict and (type(step) is int or "" in value):
                return None
            value = value[step]
        if not isinstance(value, str | int):  # a message quotes a fraction as it was written
            return None
        return next(findings(errors, value, pointers.join(steps))).issue

    @cached_property
    def _checks(self) -> int:
        """How many errors one value could have at most, counted up to the limit."""
        count, pending = 0, list[Schema]([self._walker.root])
        while pending and count <= _MAX_LISTED:
            count += 1
            if isinstance(node := pending.pop(), dict):
                needs = node.get("dependentRequired", {}).values()
                count += sum(
                    map(len, (node, node.get("required", ()), node.get("enum", ()), *needs))
                )
                pending += self._walker.inside(node)
        return count

    def issues(self, document: Json) -> list[Issue]:
        """The issues of a document whose fractions are Decimals."""
        answers: dict[tuple[int, str], Sequence[Finding]] = {}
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
                answers[id(node), path] = ()  # what a schema adds by referring to itself
                stack.append(((id(node), path), self._inquire(node, value, path)))
        return [finding.issue for finding in answer]

    def _holds(self, node: Schema, value: Json) -> bool:
        return (
            node if isinstance(node, bool) else self._walker.validators.of((node,)).is_valid(value)
        )

    def _suspect(self, node: Schema, value: Json) -> bool:
        """A very long container is searched without asking first, which would read it twice."""
        if isinstance(value, (dict, list)) and len(value) > _BLOCKS**2:
            return True
        return not self._holds(node, value)

    def _inquire(self, node: Schema, value: Json, path: str) -> Inquiry:
        if isinstance(node, bool):
            return [] if node else [Finding(Issue("false_schema", path, "nothing is allowed here"))]
        if (parts := self._parts.get(id(node))) is None:
            parts = self._parts.setdefault(id(node), _Parts(self._walker, node))
        found = [] if parts.own.is_valid(value) else _own_findings(parts.own, value, path)
        is_object = type(value) is dict
        for key in node.get("required", ()) if is_object else ():
            if key not in value:
                found.append(_missing(path, key))
        if parts.in_place:
            found += yield from self._in_place(node, value, path)
        for key, member in self._members(node, parts.each, value):
            if (sole := parts.sole.get(key if is_object else None)) is None:
                found += yield from self._member(node, key, member, path)
            elif not self._holds(sole, member):
                found += yield from self._inquire(sole, member, pointers.child(path, key))
            else:
                continue
            if len(found) > MAX_ISSUES:
                break
        # Asked last, since a member that fails elsewhere also counts as not evaluated.
        if not found and ("unevaluatedItems" in node or "unevaluatedProperties" in node):
            found += findings(self._walker.validators.of((node,)).iter_errors(value), value, path)
        if len(found) < 2:
            return found
        return list({finding.issue.key: finding for finding in found}.values())[: MAX_ISSUES + 1]

    def _member(self, node: dict[str, Json], key: str | int, value: Json, holder: str) -> Inquiry:
        """About a member that has no schema of its own, or several."""
        found, path = [], pointers.child(holder, key)
        for inner in forms.own_member(node, key):
            if inner is False:
                found.append(_extra(path, isinstance(key, int)))
            elif self._suspect(inner, value):
                found += yield _meant(self._walker, inner), value, path
        if isinstance(key, str) and not self._holds(names := node.get("propertyNames", True), key):
            message = f"expected a name that fits {wording.quote(names)}"
            found.append(Finding(Issue("property_names", path, message)))
        return found

    def _members(self, node: dict[str, Json], each: Schema, value: Json) -> Iterable[_Member]:
        """The members that may be at fault, in order. The engine clears the rest in blocks."""
        if not each and "prefixItems" not in node:
            return ()
        if not isinstance(value, (dict, list)) or len(value) <= _BLOCKS:
            return pointers.members(value)
        if isinstance(value, dict):
            pairs = list(value.items())
            doubted = _doubted(range(len(pairs)), lambda a, b: self._holds(each, dict(pairs[a:b])))
            return (pairs[n] for n in doubted)
        fixed = min(len(node.get("prefixItems", ())), len(value))
        doubted = _doubted(range(fixed, len(value)), lambda a, b: self._holds(each, value[a:b]))
        return ((n, value[n]) for n in chain(range(fixed), doubted))

    def _in_place(self, node: dict[str, Json], value: Json, path: str) -> Inquiry:
        """About the other schemas that apply to this same value."""
        found: list[Finding] = []
        if "anyOf" in node:
            found += yield from self._union("any_of", node["anyOf"], value, path)
        if "oneOf" in node:
            found += yield from self._union("one_of", node["oneOf"], value, path)
        others = [self._walker.target(node["$ref"])] if "$ref" in node else []
        others += node.get("allOf", ())
        if "if" in node:
            others.append(node.get("then" if self._holds(node["if"], value) else "else", True))
        if isinstance(value, dict):
            others += (s for key, s in node.get("dependentSchemas", {}).items() if key in value)
        for inner in others:
            if self._suspect(inner, value):
                found += yield inner, value, path
        return found

    def _union(self, code: str, options: list[Schema], value: Json, path: str) -> Inquiry:
        fitting = sum(self._holds(option, value) for option in options)
        if fitting > 1 and code == "one_of":
            message = f"{wording.quote(value)} fits {fitting} of the allowed forms, not just one"
            return [Finding(Issue(code, path, message))]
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
        return unions.meant(code, path, value, branches)


def _meant(walker: Walker, node: Schema) -> Schema:
    """What a bare reference stands for, which saves an inquiry."""
    if isinstance(node, dict) and node.keys() == {"$ref"}:
        return walker.target(node["$ref"])
    return node


def _own_findings(own: rs.Validator, value: Json, path: str) -> list[Finding]:
    found = list(findings(own.iter_errors(value), value, path))
    # Beside a wrong type, whatever else is said of that value adds nothing.
    return [finding for finding in found if finding.issue.code == "type"] or found


def _doubted(span: range, all_hold: Callable[[int, int], bool]) -> Iterator[int]:
    """The positions that are left once every block that holds as a whole is ruled out."""
    if len(span) <= _BLOCKS:
        yield from span
        return
    size = max(len(span) // _BLOCKS, 8)
    for start in range(0, len(span), size):
        block = span[start : start + size]
        if not all_hold(block.start, block.stop):
            yield from _doubted(block, all_hold)


@lru_cache(maxsize=256)
def _listed(options: bytes) -> tuple[Sequence[Json], str]:
    listed = tuple(parse_trusted(options))
    return listed, wording.one_of(listed)


@cache
def _code(kind: str) -> str:
    return re.sub("(?=[A-Z])", "_", kind).lower()


def findings(errors: Iterable[rs.ValidationError], value: Json, path: str) -> Iterator[Finding]:
    """The engine's errors about `value` itself."""
    for error in errors:
        kind = error.kind
        match kind:
            case _Kind.Required(key):
                yield _missing(path, key)
            case _Kind.UnevaluatedProperties(keys) | _Kind.AdditionalProperties(keys):
                yield from (_extra(pointers.child(path, key), False) for key in keys)
            case _Kind.Type(types):
                yield unions.wrong_type(path, value, types)
            case _Kind.Format(dialect.WHOLE_NUMBER):
                yield unions.wrong_type(path, value, ["integer"])
            case _Kind.Enum(options):
                listed, wanted = _listed(dumps_checked(options))
                yield Finding(Issue("enum", path, wording.expected(wanted, value)), options=listed)
            case _Kind.Constant(only):
                yield unions.not_listed("const", path, value, [as_json(only)])
            case _:
                code = _code(kind.name)
                message = wording.broken(code, next(iter(kind.as_dict().values()), None), value)
                yield Finding(Issue(code, path, message or wording.cut(error.message)))


def _missing(path: str, key: str) -> Finding:
    return Finding(Issue("required", pointers.child(path, key), wording.MISSING_PROPERTY))


def _extra(path: str, is_item: bool) -> Finding:
    code, what = ("items", "item") if is_item else ("additional_properties", "property")
    return Finding(Issue(code, path, f"this {what} is not allowed"))
