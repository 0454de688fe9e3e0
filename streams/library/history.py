"""Rewrites the assistant's message so that the conversation history matches the repaired calls.

A provider accepts the next request only if each tool result has the id of a call in the history.
Many providers also check each call's name and arguments, even for a call that we refused.
"""

import json
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

from ...router.deterministic.tool_calls import ToolCall, read_json
from ...schemas.json.values import dumps
from ...schemas.outcome import Outcome, Reason
from ..loader.tool_definitions import field
from .messages import THINKING, ProviderReply, is_call

_ITEMS = ("function_call", "custom_tool_call")
_GROUP_KEYS = {"function_call": "namespace", "tool_use": "toolset_name"}
# The SDKs' `parse` helpers add these keys to a reply, but the APIs reject them in a request.
_SDK_ONLY = ("parsed", "parsed_arguments", "parsed_output")


def history_name(outcome: Outcome) -> str:
    """Return the tool name to put in the history.

    An unknown tool's name is sanitized, because providers reject a request with an illegal name.
    """
    name = outcome.type or ""
    if outcome.reason is not Reason.UNKNOWN_TYPE:
        return name
    return re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII) or "unknown"


def history_arguments(call: ToolCall, outcome: Outcome) -> str:
    """Return the arguments to put in the history: the repaired ones, or else the model's own.

    If the tool has private values we keep the model's own, because a repair may have added a
    private value. Arguments that are not a JSON object become `{}`, because providers reject them.
    """
    if outcome.text and not outcome.private and outcome.text.lstrip().startswith(b"{"):
        return outcome.text.decode()
    if not isinstance(written := read_json(call.arguments), dict):
        return "{}"
    return call.arguments if isinstance(call.arguments, str) else dumps(written).decode()


def message_to_keep(reply: ProviderReply, results: Iterable[tuple[ToolCall, Outcome]]) -> Any:
    """Return the message as plain data in its provider's format, with one call for each outcome."""
    message, results = _to_plain_data(reply.message), list(results)
    parts = _to_plain_data(reply.parts)
    is_responses = isinstance(message, dict) and "output" in message
    if reply.calls:
        parts = _with_calls(parts, reply.calls, results)
    elif results:
        return _with_text_as_calls(reply, message, parts, results)
    parts = tidy_after_fallback(parts)
    if is_responses or isinstance(message, list):
        return parts
    if message is None or is_call(message):
        return parts[0] if len(parts) == 1 else parts or None
    if not (parts or message.get("role") or message.get("content")):
        return None  # a content filter removed everything but the finish reason
    if message.get("tool_calls") or (len(parts) > 1 and message.pop("function_call", None)):
        message["tool_calls"] = parts
    elif message.get("function_call"):
        message["function_call"] = parts[0]["function"]
    elif parts:
        message["content"] = parts
    return _for_request(message)


def last_fallback(kinds: Iterable[object]) -> int:
    """Given the types of a message's blocks, return the index of the last `fallback`, or else 0."""
    return max((at for at, kind in enumerate(kinds) if kind == "fallback"), default=0)


def tidy_after_fallback(blocks: list[Any]) -> list[Any]:
    """Rearrange a message that has a `fallback` block, so that Anthropic accepts it in a request.

    The API rejects thinking and unanswered calls before the last such block. We drop the thinking,
    and move the calls, which we refused, to the end so that each can still be given a result.
    """
    kinds = [field(block, "type") for block in blocks]
    last = last_fallback(kinds)
    answered = {field(block, "tool_use_id") for block in blocks}
    kept, moved = [], []
    for block, kind in zip(blocks[:last], kinds, strict=False):
        if kind == "tool_use":
            moved.append(block)
        elif kind == "server_tool_use" and field(block, "id") not in answered:
            continue
        elif kind not in (*THINKING, "connector_text"):
            kept.append(block)
    return [*kept, *blocks[last:], *moved]


def _for_request(message: dict[str, Any]) -> dict[str, Any]:
    """Remove the keys that a reply has but a request may not, such as Anthropic's `usage`."""
    if "stop_reason" in message or message.get("type") == "message":
        return {"role": "assistant", "content": message.get("content")}
    return {key: value for key, value in message.items() if key != "tool_calls" or value}


def _with_calls(
    parts: list[Any], read: list[ToolCall], results: list[tuple[ToolCall, Outcome]]
) -> list[Any]:
    """Replace each call's part with one call, several if unpacked, or none if a repeat."""
    replacements: dict[int, list[Any]] = {call.position: [] for call in read}
    written = {call.position: call.name for call in read}
    for call, outcome in results:
        part, siblings = _to_plain_data(parts[call.position]), replacements[call.position]
        part = part if isinstance(part, dict) else {"type": "function", "function": {}}
        if siblings and "call_id" in part:
            # only the first call may keep the id that pairs it with a reasoning item
            part.pop("id", None)
        siblings.append(_rewritten(part, call, outcome, written[call.position]))
    return [each for at, part in enumerate(parts) for each in replacements.get(at, [part])]


def _rewritten(
    part: dict[str, Any], call: ToolCall, outcome: Outcome, written: str
) -> dict[str, Any]:
    """Write the repaired id, name and arguments into a part. `written` is the original name."""
    if "params" not in part:  # leave MCP's id alone: it identifies the request, and may be a number
        part["call_id" if part.get("type") in _ITEMS else "id"] = outcome.id
    if part.get("type") in ("custom", "custom_tool_call"):  # these tools take free text, not JSON
        return part
    body = next((part[key] for key in ("function", "params") if type(part.get(key)) is dict), part)
    name, group = history_name(outcome), _GROUP_KEYS.get(part.get("type", ""))
    if group and outcome.type == written and (name == written or part.get(group)):
        # the name was right, so keep it and its namespace as they are
        name = body.get("name", name)
    elif group:
        part.pop(group, None)
        if "." in name:
            part[group], _, name = name.partition(".")
    body["name"] = name
    key = next((key for key in ("arguments", "input", "args", "parameters") if key in body), None)
    key = key or ("input" if part.get("type") == "tool_use" else "arguments")
    as_text = isinstance(body.get(key, "" if "function" in part else None), str)
    arguments = history_arguments(call, outcome)
    body[key] = arguments if as_text and key == "arguments" else json.loads(arguments)
    return part


def _with_text_as_calls(
    reply: ProviderReply, message: Any, parts: list[Any], results: list[tuple[ToolCall, Outcome]]
) -> Any:
    """Turn a message whose calls were written as text into one with real calls.

    The text is removed, because a model that saw both in its history would write both again.
    """

    def calls(form: dict[str, Any]) -> list[Any]:
        return [_rewritten(_to_plain_data(form), call, outcome, "") for call, outcome in results]

    thinking = [part for part in parts if part["type"] in THINKING]
    if any(part["type"] in ("message", "output_text") for part in parts):
        return [*thinking, *calls({"type": "function_call", "arguments": ""})]
    if parts and not reply.wrapper:
        blocks = [*thinking, *calls({"type": "tool_use"})]
        return blocks if isinstance(message, list) else {"role": "assistant", "content": blocks}
    if message.get("type") == "ai":  # a LangChain message
        return message | {"content": "", "tool_calls": calls({"type": "tool_call", "args": {}})}
    is_ollama = reply.wrapper == "ollama"
    listed = calls({"type": "function", "function": {"arguments": {} if is_ollama else ""}})
    return message | {"role": "assistant", "content": thinking or "", "tool_calls": listed}


def _to_plain_data(value: Any) -> Any:
    """Copy a value as dicts and lists, leaving out the fields of SDK objects that are None."""
    if isinstance(value, BaseModel):
        names = {name: each.alias or name for name, each in type(value).model_fields.items()}
        members = ((names.get(name, name), item) for name, item in value if name not in _SDK_ONLY)
        return {name: _to_plain_data(item) for name, item in members if item is not None}
    if isinstance(value, Mapping):
        return {key: _to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_plain_data(item) for item in value]
    if isinstance(value, Enum | str | float) or not hasattr(value, "__dict__"):
        return value
    return {key: _to_plain_data(item) for key, item in vars(value).items() if item is not None}
