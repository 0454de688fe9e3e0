"""Why a contract failed, in words for the model that wrote it.

It never suggests a value, since a model copies one whether or not it is true. So an issue's
candidates and a schema's defaults, examples and descriptions stay out.
"""

from collections.abc import Sequence

from .issue import Issue
from .json import pointer as pointers
from .json.values import MISSING, Json
from .json_schema import wording
from .json_schema.schema_index import Outline, forms
from .text.spelling import listing

MAX_LINES = 12

CUT_OFF = "The JSON was cut off, so it was not used. Send all of it again."
NOT_FINISHED = "The JSON was cut off, malformed or withdrawn, so it was not used."
NOT_CHECKED = "The JSON could not be checked, so it was not used. The fault is on our side."

# These issues' own messages have the value that code gives.
_COMPUTED = {
    "derived": "this must agree with the other fields",
    "time_window": "this must agree with the time scope",
}

_LIMITS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
)


def describe(issues: Sequence[Issue], outline: Outline | None, contract: Json) -> str:
    """A line for each issue. Without the outline or the contract, it has the issue's own words."""
    lines = [
        f"- {wording.cut(pointers.label(issue.path), 120)}: {_line(issue, outline, contract)}"
        for issue in issues[:MAX_LINES]
    ]
    if len(issues) > MAX_LINES:
        lines.append(f"- and {len(issues) - MAX_LINES} more")
    return "\n".join(["The JSON was refused, and nothing was done with it:", *lines])


def _line(issue: Issue, outline: Outline | None, contract: Json) -> str:
    own = _COMPUTED.get(issue.code) if issue.candidates else None
    parts = [own or wording.cut(issue.message, 600)]
    found = MISSING if contract is MISSING else pointers.get(contract, issue.path)
    if (
        issue.path
        and found is not MISSING
        and (own or wording.quote(found, 40)[:37] not in issue.message)
    ):
        parts.append(f"got {wording.quote(found)}")
    if outline and issue.code == "required" and (allowed := _allowed(outline, issue, contract)):
        parts.append(f"expected {allowed}")
    if (
        outline
        and issue.code == "additional_properties"
        and not outline.offered(issue.path, contract)
    ):
        keys = _keys_beside(outline, issue.path, contract)
        parts += [f"the allowed keys are {listing(keys)}"] if keys else []
    return "; ".join(parts)


def _keys_beside(outline: Outline, path: str, contract: Json) -> list[str]:
    """The keys of the branch that refused this one. Another branch of a union may well have it."""
    place, key = outline.place(pointers.parent(path), contract), pointers.split(path)[-1:]
    holder = pointers.get(contract, pointers.parent(path))
    if not (key and isinstance(holder, dict)):
        return [name for name in place.names if name not in key]
    left = [f for f in outline.walker.by_tag(place.flat, holder) if "object" in forms.types(f)]
    named = [forms.named_keys(form) for form in outline.walker.conditioned(left, holder)]
    named = [keys for keys in named if key[0] not in keys]
    most = max((len(holder.keys() & keys) for keys in named), default=0)
    meant = {name for keys in named if len(holder.keys() & keys) == most for name in keys}
    return [name for name in place.names if name in meant]


def _allowed(outline: Outline, issue: Issue, contract: Json) -> str:
    place = outline.place(issue.path, contract)
    if place.choices:
        return wording.one_of(place.choices)
    if {"object", "array", "string", "null"} <= place.types:
        return ""
    limits = [f"{key} {wording.quote(v)}" for key in _LIMITS for v in place.keywords(key)[:1]]
    limits += [f"the keys {listing(place.names)}"] if place.names else []
    types = " or ".join(sorted(place.types))
    return f"{types} with {', '.join(limits)}" if limits else types
