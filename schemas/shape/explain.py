"""Where and why a value fails its schema.

The engine can list its errors, but it lists all of them before giving the first, doubles the work
at each level of a recursive union, and drops or rewrites keys such as "" and "01" in its paths. So
it is only asked about one schema and one value at a time, and the descent is made here.
"""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TypeAlias

import jsonschema_rs as rs

from ..issue import Issue
from ..json import pointer as pointers
from ..json.values import Json, as_json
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


class Explainer:
    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._own: dict[int, Schema] = {}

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
        return node if isinstance(node, bool) else self._walker.validator((node,)).is_valid(value)

    def _inquire(self, node: Schema, value: Json, path: str) -> Inquiry:
        if isinstance(node, bool):
            return [] if node else [Finding(Issue("false_schema", path, "nothing is allowed here"))]
        found = list(self._own_findings(node, value, path))
        for keyword, code in (("anyOf", "any_of"), ("oneOf", "one_of")):
            if keyword in node:
                found += yield from self._union(code, node[keyword], value, path)
        for inner in self._in_place(node, value):
            if not self._holds(inner, value):
                found += yield inner, value, path
        for key, member in pointers.members(value):
            if len(found) > MAX_ISSUES:
                break
            is_item = isinstance(key, int)
            for inner in forms.own_member(node, key):
                if inner is False:
                    found.append(_extra(pointers.child(path, key), is_item))
                elif not self._holds(inner, member):
                    found += yield inner, member, pointers.child(path, key)
            if not is_item and not self._holds(node.get("propertyNames", True), key):
                message = f"expected a name that fits {wording.quote(node['propertyNames'])}"
                found.append(Finding(Issue("property_names", pointers.child(path, key), message)))
        # Asked last, since a member that fails elsewhere also counts as not evaluated.
        if not found and node.keys() & {"unevaluatedItems", "unevaluatedProperties"}:
            found += findings(self._walker.validator((node,)).iter_errors(value), value, path)
        return list({finding.issue.key: finding for finding in found}.values())[: MAX_ISSUES + 1]

    def _own_findings(self, node: dict[str, Json], value: Json, path: str) -> Iterator[Finding]:
        if id(node) not in self._own:
            self._own.setdefault(id(node), {k: v for k, v in node.items() if k not in _DESCENDED})
        errors = self._walker.validator((self._own[id(node)],)).iter_errors(value)
        own = list(findings(errors, value, path))
        # Beside a wrong type, whatever else is said of that value adds nothing.
        yield from [finding for finding in own if finding.issue.code == "type"] or own
        if isinstance(value, dict):
            yield from (_missing(path, key) for key in node.get("required", ()) if key not in value)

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


def findings(errors: Iterable[rs.ValidationError], value: Json, path: str) -> Iterator[Finding]:
    """The engine's errors about `value` itself."""
    for error in errors:
        kind = error.kind
        code = re.sub("(?=[A-Z])", "_", kind.name).lower()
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
                yield unions.not_listed("enum", path, value, as_json(options))
            case _Kind.Constant(only):
                yield unions.not_listed("const", path, value, [as_json(only)])
            case _:
                message = wording.broken(code, next(iter(kind.as_dict().values()), None), value)
                yield Finding(Issue(code, path, message or wording.cut(error.message)))


def _missing(path: str, key: str) -> Finding:
    return Finding(Issue("required", pointers.child(path, key), wording.MISSING_PROPERTY))


def _extra(path: str, is_item: bool) -> Finding:
    code, what = ("items", "item") if is_item else ("additional_properties", "property")
    return Finding(Issue(code, path, f"this {what} is not allowed"))
