"""The tool calls in a provider's message, given as a dict or as its SDK's object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..schemas.finish import is_cut_off, stopped_by_itself
from ..schemas.json.values import dumps
from .base_gate import Raw
from .loader.definitions import field

# Calls that the provider has run itself, such as `server_tool_use`, are not ours to gate.
_CALLS = ("function", "function_call", "tool_use", "custom", "custom_tool_call", "tool_call")
_FINISH = ("finish_reason", "stop_reason", "done_reason", "status")
_PARTS = ("tool_calls", "function_call", "output", "content")


@dataclass(slots=True)
class Call:
    id: str | None
    name: str
    arguments: Raw
    finish_reason: str | None


def read_calls(message: Any, finish_reason: str | None = None) -> list[Call]:
    """Raises TypeError for what is no message, since no calls at all would look like no faults."""
    if (choices := field(message, "choices")) is not None:
        if len(choices) > 1:
            raise TypeError(f"the reply has {len(choices)} choices; pass the one that you use")
        if not choices:
            return []
        message = choices[0]
    finish_reason = (
        finish_reason or finish_of(message) or finish_of(field(message, "response_metadata"))
    )
    if field(message, "delta") is not None:
        raise TypeError("expected a whole message, got a piece of a stream; pass the final message")
    parts = _parts(field(message, "message") or message)
    calls = []
    for position, part in enumerate(parts, 1):
        if _is_call(part):
            own = finish_of(part)
            ended = reason_for(finish_reason, last=position == len(parts))
            calls.append(_call(part, own if is_cut_off(own) else ended or own))
    return calls


def finish_of(source: Any) -> str | None:
    """The finish reason of a reply, or of a framework's notes about one."""
    if (given := field(source, *_FINISH)) is None:
        return None
    if given == "incomplete" and is_cut_off(
        why := field(field(source, "incomplete_details"), "reason")
    ):
        return str(why)
    if given in ("in_progress", "failed"):
        return "incomplete"
    return given if isinstance(given, str) else None


def reason_for(finish_reason: str | None, *, last: bool) -> str | None:
    """A limit cuts off only the last part of a reply. It says nothing about the others."""
    return finish_reason if last or not is_cut_off(finish_reason) else None


def _parts(message: Any) -> list[Any]:
    if isinstance(message, (list, tuple)):
        return _blocks(message)
    if (listed := field(message, "tool_calls")) and not field(message, "invalid_tool_calls"):
        return [c if _is_call(c) else {"id": field(c, "id"), "function": c} for c in listed]
    if _is_call(message):
        return [message]
    known = field(message, "role", "finish_reason", *_PARTS)
    if known is None or field(message, "invalid_tool_calls", "parts"):
        raise _no_message(message)
    if only := field(message, "function_call"):
        return [{"function": only}]
    parts = field(message, "output", "content")
    if parts is None or isinstance(parts, str):
        return []
    return _blocks(parts if isinstance(parts, (list, tuple)) else [parts])


def _blocks(parts: Sequence[Any]) -> list[Any]:
    """Each must say what it is, or it could be a call in a form that is not read here."""
    for part in parts:
        if not (_is_call(part) or (field(part, "type") and not field(part, "tool_calls"))):
            raise _no_message(part)
    return list(parts)


def _no_message(given: Any) -> TypeError:
    return TypeError(
        "expected a message of OpenAI's, Anthropic's or MCP's, as a dict or the SDK's object, "
        f"got {given!r:.80}"
    )


def _is_call(part: Any) -> bool:
    if (kind := field(part, "type")) is not None:
        return kind in _CALLS
    if field(part, "method") == "tools/call" or field(part, "function") is not None:
        return True
    return field(part, "name") is not None and field(part, "role", *_PARTS) is None


def _call(part: Any, finish_reason: str | None) -> Call:
    body = field(part, "function", "custom", "params") or part
    arguments = field(body, "arguments", "input", "args", "parameters")
    if arguments is None:
        arguments = {}
    elif isinstance(arguments, (int, float)):
        arguments = str(arguments) if isinstance(arguments, float) else dumps(arguments)
    elif arguments == "" and stopped_by_itself(finish_reason):
        finish_reason = "tool_calls"  # so a blank is a call without arguments, and no lost reply
    id = field(part, "call_id", "id")
    name = str(field(body, "name") or "")
    return Call(None if id in (None, "") else str(id), name, arguments, finish_reason)
