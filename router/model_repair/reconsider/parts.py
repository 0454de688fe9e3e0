"""Tier 3 for a large schema or a long contract: parts of the one go out, parts of the other return.

A model that is asked for parts may also leave things out by mistake. So a value is deleted only
where the answer plainly means that, and never just because the answer does not repeat it.
"""

from collections.abc import Iterator, Sequence

from ....schemas.case import Case
from ....schemas.issue import Issue, Refused
from ....schemas.json.pointer import (
    covered,
    get,
    is_pointer,
    label,
    leaves,
    lineage,
    parent,
    split,
    starred,
)
from ....schemas.json.values import MISSING, Json, dumps, same
from ....schemas.json_schema.schema_index import Outline
from ....schemas.json_schema.schema_index.excerpt import abridged
from ....schemas.patch import Operation
from ....schemas.text.spelling import closest
from ...applier.apply import refusal
from ...applier.diff import alike
from ...applier.loss import successors
from ...applier.rfc6902 import patched
from ...applier.valid_values import semantic

SET, REMOVE = "set_paths", "remove_paths"
FORM = (
    f'Reply with JSON that has only the changes: {{"{SET}": {{"<path>": <new value>}}, '
    f'"{REMOVE}": ["<path>"]}}. A path is a JSON Pointer into the contract as it is shown, and '
    "/- at its end appends to a list. A new value replaces all that is at its path. "
    "To rename a key, set its value at the new path and remove the old path."
)

_SCHEMA_BYTES, _PART_BYTES, _OPTION_BYTES = 10_000, 4_000, 3_000
_MAX_PARTS = 16


def schema_lines(outline: Outline, case: Case) -> list[str]:
    """The schema of each failing value and then of what holds it, once for all like places."""
    contract = case.contract
    causes = [path for issue in case.issues for path in (*issue.causes, issue.path)]
    unknown = {issue.path for issue in case.issues if issue.unknown_key}
    wanted = [(path, 3) for path in causes if path not in unknown]
    wanted += [(parent(path), 1) for path in causes if path]
    parts: dict[tuple[str, int], tuple[str, int]] = {}
    for path, depth in wanted:
        if len(parts) < _MAX_PARTS:
            parts.setdefault((starred(path), id(outline.place(path, contract))), (path, depth))
    lines, left = [], _SCHEMA_BYTES
    for number, (path, depth) in enumerate(parts.values()):
        limit = min(_PART_BYTES, left // (len(parts) - number))
        if schema := abridged(outline.walker, path, contract, limit, depth):
            lines.append(f"{_one_line(path)}: {dumps(schema).decode()}")
            left -= len(lines[-1].encode())
    return ["Schema, abridged, at these paths:", *lines]


def option_lines(outline: Outline, case: Case) -> list[str]:
    """The options that come from the contract, the context or a rule, which no schema shows."""
    offers: dict[bytes, tuple[list[Json], list[str]]] = {}
    for path in dict.fromkeys(issue.target for issue in case.issues):
        if options := outline.offered(path, case.contract):
            offers.setdefault(dumps(options), (options, []))[1].append(path)
    lines = []
    for text, (options, paths) in offers.items():
        heading, limit = "Options for", _OPTION_BYTES // min(len(offers), _MAX_PARTS)
        if len(text) <= limit:
            lines.append(f"{heading} {', '.join(map(_one_line, paths))}: {text.decode()}")
            continue
        most = max(len(options) * limit // len(text) // len(paths), 5)
        for path in paths:
            value = get(case.contract, path)
            near = closest(value if isinstance(value, str) else path, options, most)
            lines.append(f"Some of the options for {_one_line(path)}: {dumps(near).decode()}")
    return lines


def _one_line(path: str) -> str:
    return " ".join(label(path).splitlines())


def whole_answer(contract: Json, answer: Json) -> Json | Refused:
    """The contract with an answer's parts in place. Any other answer is a whole contract."""
    if not _is_in_parts(contract, answer):
        return answer
    values, removed = answer.get(SET) or {}, answer.get(REMOVE) or []
    if answer.keys() - {SET, REMOVE} or not (
        isinstance(values, dict) and isinstance(removed, list)
    ):
        return _unusable(f"it may hold only the object {SET} and the list {REMOVE}")
    paths = [*values, *removed]
    if not all(isinstance(path, str) and is_pointer(path) for path in paths):
        return _unusable("each path must be a JSON Pointer, which starts with /")
    named = set(paths)
    if len(named) < len(paths) or any(named.intersection(lineage(p)) - {p} for p in paths):
        return _unusable("it changes one value twice")
    patch: list[Operation] = [
        {"op": "add" if get(contract, path) is MISSING else "replace", "path": path, "value": value}
        for path, value in values.items()
    ]
    # From the end, so that each index still means the item that the model was shown.
    removed = sorted(removed, key=lambda path: [(len(key), key) for key in split(path)])
    patch += [{"op": "remove", "path": path} for path in reversed(removed)]
    result = patched(contract, patch)
    return _unusable(result.message.partition(": ")[2]) if isinstance(result, Issue) else result


def _is_in_parts(contract: Json, answer: Json) -> bool:
    own = contract if isinstance(contract, dict) else ()
    return isinstance(answer, dict) and any(k in answer and k not in own for k in (SET, REMOVE))


def _unusable(why: str) -> Refused:
    return Refused((Issue("bad_reply", "", f"the reply is not usable: {why}"),))


def left_out(
    case: Case, answer: Json, computed: Sequence[str], *, asked_for_parts: bool
) -> Refused | None:
    """Refuse an answer that may lack a value only because the model did not repeat it.

    It may leave out the `computed` values, since code works those out again.
    """
    contract = case.contract
    failing = {path for issue in case.issues for path in (issue.path, *issue.causes)}
    if _is_in_parts(contract, answer):
        given = answer.get(SET) or {}
    elif asked_for_parts or _is_fragment(contract, answer, failing):
        given = {"": answer}
    else:
        return None
    lost = (
        path
        for at, value in given.items()
        if alike(old := get(contract, at), value)
        for path in _unexplained(old, value, at, failing, case.issues)
        if not covered(computed, path)
    )
    advice = f"give each value in full, and list what is to go under {REMOVE}"
    return refusal(Issue("removal", p, f"the answer leaves out {label(p)}; {advice}") for p in lost)


def _is_fragment(contract: Json, answer: Json, failing: set[str]) -> bool:
    """Whether an answer repeats nothing, or under half of a list that has a failing item."""
    for holder in {above for path in failing for above in lineage(path)[2:]} - failing:
        old, new = get(contract, holder), get(answer, holder)
        if isinstance(old, list) and alike(old, new) and 2 * len(new) < len(old):
            return True
    return not any(same(get(contract, path), value) for path, value in leaves(answer))


def _unexplained(
    old: Json, new: Json, at: str, failing: set[str], issues: Sequence[Issue]
) -> Iterator[str]:
    """The values that are gone, except where an issue calls for that and most of the rest stays."""
    is_semantic = bool(semantic(issues))
    holding = {above for path in failing for above in lineage(path)}
    for path, _, successor in successors(old, new, failing, here=at):
        if successor is not MISSING or path in failing:
            continue
        holder = parent(path)
        before, after = (get(value, holder.removeprefix(at)) for value in (old, new))
        above = failing.intersection(lineage(holder))
        # A fault in one item of a list is no reason for another item to go.
        may_cure = is_semantic and (path in holding or holder not in holding)
        called_for = (above or may_cure) if isinstance(before, list) else above - {""}
        if not (called_for and alike(before, after) and 2 * len(after) > len(before)):
            yield path
