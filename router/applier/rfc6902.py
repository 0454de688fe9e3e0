"""RFC 6902, with no opinion on authority: check a patch's form, and carry it out."""

from collections.abc import Sequence

import jsonpatch

from ...schemas.issue import Issue
from ...schemas.json.pointer import get, is_pointer, label, parent, within
from ...schemas.json.values import MISSING, Json, as_json, same, show
from ...schemas.patch import Operation

_MEMBERS = {
    "add": ("path", "value"),
    "remove": ("path",),
    "replace": ("path", "value"),
    "move": ("path", "from"),
    "copy": ("path", "from"),
    "test": ("path", "value"),
}


def set_value(document: Json, path: str, value: Json) -> Operation:
    """The operation that puts a value at a key or an existing index."""
    op = "add" if get(document, path) is MISSING else "replace"
    return {"op": op, "path": path, "value": value}


def malformed(patch: Json) -> Issue | None:
    """What keeps `patch` from being an RFC 6902 patch; None if it is one."""
    if not isinstance(patch, list):
        return Issue("bad_patch", "", f"expected a list of operations, got {show(patch)}")
    for number, operation in enumerate(patch, 1):
        op = operation.get("op") if isinstance(operation, dict) else None
        if not isinstance(op, str) or op not in _MEMBERS:
            expected = ", ".join(_MEMBERS)
            return Issue("bad_patch", "", f"operation {number}: expected an `op` of {expected}")
        for member in _MEMBERS[op]:
            value = operation.get(member, MISSING)
            if value is MISSING:
                return Issue("bad_patch", "", f"operation {number}: `{op}` needs `{member}`")
            if member != "value" and not (isinstance(value, str) and is_pointer(value)):
                message = f"operation {number}: `{member}` is not a JSON Pointer: {show(value)}"
                return Issue("bad_patch", "", message)
    return None


def patched(document: Json, patch: Sequence[Operation]) -> Json | Issue:
    """A patched copy of the document, or why the well-formed patch does not apply."""
    # Inside a box the root is a member like any other, which spares jsonpatch its special cases.
    box = {"root": as_json(document)}
    for number, operation in enumerate(as_json(patch), 1):
        obstacle = _obstacle(box["root"], operation)
        if obstacle is None and operation["op"] != "test":
            try:
                jsonpatch.apply_patch(box, [_boxed(box["root"], operation)], in_place=True)
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
                obstacle = f"there is no place for {label(operation['path'])}"
        if obstacle is not None:
            return Issue("patch_failed", operation["path"], f"operation {number}: {obstacle}")
    return box["root"]


def _obstacle(document: Json, operation: Operation) -> str | None:
    """The cases that jsonpatch lets through: it indexes into strings and finds 1 equal to true."""
    op, path = operation["op"], operation["path"]
    source = operation["from"] if op in ("move", "copy") else path
    if op != "add" and get(document, source) is MISSING:
        return f"{label(source)} does not exist"
    if op == "test" and not same(get(document, path), operation["value"], loose_numbers=True):
        return f"{label(path)} is not {show(operation['value'])}"
    if op == "remove" and not path:
        return "the whole document cannot be removed"
    if op == "move" and source != path and within(path, source):
        return f"{label(source)} cannot move into itself"
    return None


def _boxed(document: Json, operation: Operation) -> Operation:
    boxed = {key: operation[key] for key in ("op", *_MEMBERS[operation["op"]])}
    boxed |= {key: "/root" + boxed[key] for key in ("path", "from") if key in boxed}
    if boxed["op"] == "replace" and isinstance(get(document, parent(operation["path"])), dict):
        boxed["op"] = "add"  # the same on an object, where jsonpatch cannot replace the key "-"
    return boxed
