"""Prepares the tool calls of one reply: drops repeats, unpacks nested calls, makes ids unique.

Tool names are corrected later, by the validator, which also records these changes in the receipt.
"""

import secrets
import string
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...schemas.json.values import MISSING, Json, as_json, dumps, parse_exact, same
from ...schemas.outcome import Outcome
from ...schemas.submission import is_cut_off
from ..validator.validate import tool_named

PARALLEL = "multi_tool_use.parallel"


@dataclass(slots=True)
class ToolCall:
    """One tool call, with the name and arguments that the model wrote.

    `found_in` is set if the call was not an ordinary one. It names the pseudo-tool or the text
    format that the call was taken from. `position` is the index of the message part that held the
    call. `written_id` is the id that the model gave, if we had to replace it.
    """

    id: str | None
    name: str
    arguments: str | bytes | Mapping[str, Any] | list[Any]
    finish_reason: str | None
    found_in: str | None = None
    position: int = 0
    written_id: str | None = None

    @property
    def original_id(self) -> str | None:
        return self.written_id or self.id

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else dumps(self.arguments).decode()


def without_repeats(calls: list[ToolCall], names: Collection[str]) -> list[ToolCall]:
    """Drop any call that has the same id, tool and arguments as an earlier one.

    Streaming clients sometimes deliver a call twice. Equal calls with different ids are both kept,
    since the model meant to make two.
    """
    if len(calls) < 2:
        return calls
    kept: list[ToolCall] = []
    by_id: dict[str | None, list[ToolCall]] = {}
    for call in calls:
        earlier = by_id.setdefault(call.id, [])
        if not (call.id and any(_is_same_call(call, other, names) for other in earlier)):
            earlier.append(call)
            kept.append(call)
    return kept


def _is_same_call(call: ToolCall, other: ToolCall, names: Collection[str]) -> bool:
    if len({tool_named(each.name, names) or each.name for each in (call, other)}) > 1:
        return False
    value = read_json(call.arguments)
    if value is MISSING:
        return call.arguments == other.arguments
    return same(value, read_json(other.arguments), loose_numbers=True)


class RepeatFinder:
    """Detects calls that share an id and become identical only after they are repaired."""

    def __init__(self) -> None:
        self._accepted: dict[tuple[str, str | None], list[Outcome]] = {}

    def is_repeat(self, call: ToolCall, outcome: Outcome) -> bool:
        """Whether an accepted call equals one that was passed to this method before."""
        if not (call.original_id and outcome.accepted):
            return False
        earlier = self._accepted.setdefault((call.original_id, outcome.type), [])
        if any(same(each.contract, outcome.contract, loose_numbers=True) for each in earlier):
            return True
        earlier.append(outcome)
        return False


def unpack_parallel(calls: Iterable[ToolCall], names: Collection[str]) -> list[ToolCall]:
    """Replace each `multi_tool_use.parallel` call with the calls inside it, and make ids unique."""
    return with_unique_ids(
        call for outer in calls for call in _calls_inside(outer, names) or [outer]
    )


def with_unique_ids(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """Give a new id to each call whose id is missing or taken. Results are matched by id."""
    result, taken = [], set()
    for call in calls:
        is_free = call.id and call.id not in taken
        result.append(call if is_free else replace(call, id=new_id(), written_id=call.original_id))
        taken.add(result[-1].id)
    return result


def _calls_inside(call: ToolCall, names: Collection[str]) -> list[ToolCall]:
    """Return the calls inside OpenAI's `multi_tool_use.parallel`, or [] if it is malformed."""
    if "parallel" not in call.name or call.name in names or is_cut_off(call.finish_reason):
        return []
    packed = read_json(call.arguments) if tool_named(call.name, [PARALLEL]) else None
    uses = packed.get("tool_uses") if isinstance(packed, dict) and len(packed) == 1 else None
    calls: list[ToolCall] = []
    for use in uses if isinstance(uses, list) else ():
        if not (isinstance(use, dict) and use.keys() == {"recipient_name", "parameters"}):
            return []
        name, arguments = use["recipient_name"], use["parameters"]
        if not (isinstance(name, str) and isinstance(arguments, dict | str)):
            return []
        # Two equal calls in one pack are intentional. Numbering their ids keeps RepeatFinder from
        # dropping the second.
        written_id = f"{call.id or new_id()}/{len(calls)}"
        calls.append(ToolCall(call.id, name, arguments, None, PARALLEL, call.position, written_id))
    return calls


def new_id() -> str:
    """Make a random id of nine letters and digits, the only form that Mistral's models accept."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def read_json(given: Any) -> Json:
    """Read JSON text or an SDK's data, keeping numbers exact. Return MISSING if it is not JSON."""
    try:
        if isinstance(given, str | bytes):
            return parse_exact(given.encode() if isinstance(given, str) else given)
        return as_json(given)
    except ValueError:
        return MISSING
