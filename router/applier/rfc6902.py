"""JSON Patch (RFC 6902): checking a patch's form and applying it. No permissions are checked."""

from collections.abc import Sequence

import jsonpatch

from ...schemas.issue import Issue
from ...schemas.json.pointer import child, get, is_pointer, label, member, parent, split, within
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
_EDITS = {"add": jsonpatch.AddOperation, "remove": jsonpatch.RemoveOperation}


def set_value(document: Json, path: str, value: Json) -> Operation:
    """The operation that sets `path`: `replace` if there is a value there, and otherwise `add`."""
    op = "add" if get(document, path) is MISSING else "replace"
    return {"op": op, "path": path, "value": value}


def malformed(patch: Json) -> Issue | None:
    """Why `patch` is not a valid RFC 6902 patch, or None if it is one."""
    if not isinstance(patch, list):
        return Issue("bad_patch", "", "expected a list of operations, also for only one")
    for number, operation in enumerate(patch, 1):
        op = operation.get("op") if isinstance(operation, dict) else None
        if not isinstance(op, str) or op not in _MEMBERS:
            expected = ", ".join(_MEMBERS)
            return Issue("bad_patch", "", f"operation {number}: expected an `op` of {expected}")
        for name in _MEMBERS[op]:
            value = operation.get(name, MISSING)
            if value is MISSING:
                return Issue("bad_patch", "", f"operation {number}: `{op}` needs `{name}`")
            if name != "value" and not (isinstance(value, str) and is_pointer(value)):
                message = f"operation {number}: `{name}` is not a JSON Pointer: {show(value)}"
                return Issue("bad_patch", "", message)
    return None


def patched(document: Json, patch: Sequence[Operation]) -> Json | Issue:
    """The document after a well-formed patch, or an Issue that says why the patch does not apply.

    `document` is not changed. The result shares every untouched part with it, which keeps this fast
    on a large document, but means that neither of them may be edited afterwards.
    """
    draft = _WorkingCopy(document)
    for number, operation in enumerate(patch, 1):
        if obstacle := _obstacle(draft.root, operation) or draft.take(operation):
            return Issue("patch_failed", operation["path"], f"operation {number}: {obstacle}")
    return draft.root


def _obstacle(document: Json, operation: Operation) -> str | None:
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


class _WorkingCopy:
    """A copy-on-write document: each container is copied just before its first change."""

    def __init__(self, document: Json) -> None:
        self._box = {"root": document}  # wrapped, so the root is replaced like any other member
        self._copies: dict[int, Json] = {}

    @property
    def root(self) -> Json:
        return self._box["root"]

    def take(self, operation: Operation) -> str | None:
        """Carry out one operation. Returns an error message if it cannot be done."""
        op, path = operation["op"], operation["path"]
        try:
            if op == "copy":
                self._edit("add", path, as_json(get(self.root, operation["from"])))
            elif op == "move":
                self._move(operation["from"], path)
            elif op == "remove":
                self._edit(op, path)
            elif op != "test":
                self._edit(op, path, as_json(operation["value"]))
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError):
            return f"there is no place for {label(path)}"
        return None

    def _move(self, source: str, path: str) -> None:
        holder, key = self._holder(source)
        renamed = parent(path) == parent(source) and get(self.root, path) is MISSING
        if renamed and isinstance(holder, dict):  # a renamed key keeps its place among the others
            members = [(split(path)[-1] if k == key else k, v) for k, v in holder.items()]
            holder.clear()
            holder.update(members)
        else:
            value = member(holder, key)
            self._edit("remove", source)
            self._edit("add", path, value)

    def _edit(self, op: str, path: str, value: Json = None) -> None:
        holder, key = self._holder(path)
        if op == "replace":  # the commonest edit by far, and an assignment is much faster
            holder[_subscript(holder, key)] = value
        else:
            _EDITS[op]({"path": child("", key), "value": value}).apply(holder)

    def _holder(self, path: str) -> tuple[Json, str]:
        """The editable copy of the container of `path`, and the last key of `path`."""
        holder: Json = self._box
        *above, last = "root", *split(path)
        for key in above:
            if not isinstance(inner := member(holder, key), (dict, list)):
                raise LookupError
            if id(inner) not in self._copies:
                inner = holder[_subscript(holder, key)] = inner.copy()
                self._copies[id(inner)] = inner
            holder = inner
        return holder, last


def _subscript(holder: Json, key: str) -> str | int:
    return key if isinstance(holder, dict) else int(key)
