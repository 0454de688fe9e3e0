"""Where and why a value fails its schema.

The engine can list its errors, but it lists all of them before giving the first, doubles the work
at each level of a recursive union, and drops or rewrites keys such as "" and "01" in its paths. So
it is only asked about one schema and one value at a time, and the descent is made here.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import jsonschema_rs as rs

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import Json, as_json, dumps, parse_checked
from ..limits import MAX_ISSUES
from . import dialect, unions, wording
from .dialect import Schema
from .outline import forms
from .outline.walk import Walker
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
_IN_PLACE = {"$ref", "allOf", "dependentSchemas", "if"}
_NOTES = {"default", "description", "examples", "title"}
_BLOCKS = 32
_Member: TypeAlias = tuple[str | int, Json]


class _Parts(NamedTuple):
    """A schema's keywords about the value itself, and those that judge each member alone.

    `sole` has the check of each named key, and under None of any item, if no other applies to it.
    """

    own: Schema
    each: Schema
    sole: dict[str | None, Callable[[Json], bool]]


class Explainer:
    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._checks: dict[int, Callable[[Json], bool]] = {}
        self._split: dict[int, _Parts] = {}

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
        return node if isinstance(node, bool) else self._check(node)(value)

    def _check(self, node: Schema) -> Callable[[Json], bool]:
        if (is_valid := self._checks.get(id(node))) is None:
            is_valid = self._checks[id(node)] = self._walker.validator((node,)).is_valid
        return is_valid

    def _suspect(self, node: Schema, value: Json) -> bool:
        """A very long container is searched without asking first, which would read it twice."""
        if isinstance(value, (dict, list)) and len(value) > _BLOCKS**2:
            return True
        return not self._holds(node, value)

    def _meant(self, node: Schema) -> Schema:
        """What a bare reference stands for, which saves an inquiry."""
        if isinstance(node, dict) and len(node) == 1 and "$ref" in node:
            return self._walker.target(node["$ref"])
        return node

    def _parts(self, node: dict[str, Json]) -> _Parts:
        if (parts := self._split.get(id(node))) is None:
            own = {k: v for k, v in node.items() if k not in _DESCENDED and k not in _NOTES}
            each = {k: v for k, v in node.items() if k in _OF_EACH_MEMBER}
            members = {**node.get("properties", {}), None: node.get("items", True)}
            sole = {key: self._check(inner) for key, inner in members.items() if inner is not True}
            parts = _Parts(own, each, sole if _SHARED.isdisjoint(node) else {})
            parts = self._split.setdefault(id(node), parts)
        return parts

    def _inquire(self, node: Schema, value: Json, path: str) -> Inquiry:
        if isinstance(node, bool):
            return [] if node else [Finding(Issue("false_schema", path, "nothing is allowed here"))]
        own, each, sole = self._parts(node)
        found = [] if not own or self._check(own)(value) else self._own_findings(own, value, path)
        if "required" in node and isinstance(value, dict):
            found += [_missing(path, key) for key in node["required"] if key not in value]
        if "anyOf" in node:
            found += yield from self._union("any_of", node["anyOf"], value, path)
        if "oneOf" in node:
            found += yield from self._union("one_of", node["oneOf"], value, path)
        for inner in () if _IN_PLACE.isdisjoint(node) else self._in_place(node, value):
            if self._suspect(inner, value):
                found += yield inner, value, path
        names = node.get("propertyNames") if isinstance(value, dict) else None
        for key, member in self._members(node, each, value):
            check = None if type(member) is list else sole.get(key if type(key) is str else None)
            if check and check(member):
                continue
            if len(found) > MAX_ISSUES:
                break
            for inner in forms.own_member(node, key):
                if inner is False:
                    found.append(_extra(pointers.child(path, key), isinstance(key, int)))
                elif check or self._suspect(inner, member):
                    found += yield self._meant(inner), member, pointers.child(path, key)
            if names is not None and not self._holds(names, key):
                message = f"expected a name that fits {wording.quote(names)}"
                found.append(Finding(Issue("property_names", pointers.child(path, key), message)))
        # Asked last, since a member that fails elsewhere also counts as not evaluated.
        if not found and ("unevaluatedItems" in node or "unevaluatedProperties" in node):
            found += findings(self._walker.validator((node,)).iter_errors(value), value, path)
        if len(found) < 2:
            return found
        return list({finding.issue.key: finding for finding in found}.values())[: MAX_ISSUES + 1]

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

    def _own_findings(self, own: Schema, value: Json, path: str) -> list[Finding]:
        found = list(findings(self._walker.validator((own,)).iter_errors(value), value, path))
        # Beside a wrong type, whatever else is said of that value adds nothing.
        return [finding for finding in found if finding.issue.code == "type"] or found

    def _in_place(self, node: dict[str, Json], value: Json) -> Iterator[Schema]:
        """The other schemas that apply to this same value."""
        if "$ref" in node:
            yield self._walker.target(node["$ref"])
        yield from node.get("allOf", ())
        if "if" in node:
            yield node.get("then" if self._holds(node["if"], value) else "else", True)
        if isinstance(value, dict):
            yield from (s for key, s in node.get("dependentSchemas", {}).items() if key in value)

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
    listed = tuple(parse_checked(options))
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
                listed, wanted = _listed(dumps(options))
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
