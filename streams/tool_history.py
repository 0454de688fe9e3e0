"""The assistant's message as an agent should keep it, once its tool calls have been mended.

A provider takes the next request only if every result answers a call in the history by its id, and
many also check each call's name and arguments.
"""

import json
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

from ..router.deterministic.tool_calls import ToolCall, read_json
from ..schemas.json.values import dumps
from ..schemas.outcome import Outcome, Reason
from .loader.definitions import field
from .tool_calls import THINKING, Reply, is_call

_ITEMS = ("function_call", "custom_tool_call")
_GROUP_KEYS = {"function_call": "namespace", "tool_use": "toolset_name"}
# The SDKs' `parse` helpers add these to a reply, and the APIs do not take them back.
_SDK_ONLY = ("parsed", "parsed_arguments", "parsed_output")


def history_name(outcome: Outcome) -> str:
    """The tool's name. Providers refuse a whole request for a name that no tool could have."""
    name = outcome.type or ""
    if outcome.reason is not Reason.UNKNOWN_TYPE:
        return name
    return re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII) or "unknown"


def history_arguments(call: ToolCall, outcome: Outcome) -> str:
    """The arguments that ran, or else the model's own. Servers refuse any that are no object.

    A repair may have put in a private value, so such a tool keeps what the model wrote.
    """
    if outcome.text and not outcome.private and outcome.text.lstrip().startswith(b"{"):
        return outcome.text.decode()
    if not isinstance(written := read_json(call.arguments), dict):
        return "{}"
    return call.arguments if isinstance(call.arguments, str) else dumps(written).decode()


def message_to_keep(reply: Reply, results: Iterable[tuple[ToolCall, Outcome]]) -> Any:
    """The message as plain data in its provider's form, with a call for each outcome."""
    message, results = _plain(reply.message), list(results)
    parts = _plain(reply.parts)
    is_responses = isinstance(message, dict) and "output" in message
    if reply.calls:
        parts = _with_calls(parts, reply.calls, results)
    elif results:
        return _with_text_as_calls(reply, message, parts, results)
    parts = after_fallback(parts)
    if is_responses or isinstance(message, list):
        return parts
    if message is None or is_call(message):
        return parts[0] if len(parts) == 1 else parts or None
    if not (parts or message.get("role") or message.get("content")):
        return None  # a filter has left nothing but the finish reason
    if message.get("tool_calls") or (len(parts) > 1 and message.pop("function_call", None)):
        message["tool_calls"] = parts
    elif message.get("function_call"):
        message["function_call"] = parts[0]["function"]
    elif parts:
        message["content"] = parts
    return _for_request(message)


def after_fallback(blocks: list[Any]) -> list[Any]:
    """Before its last `fallback` block, Anthropic takes back no thinking and no unanswered call.

    Our refused calls move to the end, so that each can still be given its result.
    """
    kinds = [field(block, "type") for block in blocks]
    last = max((at for at, kind in enumerate(kinds) if kind == "fallback"), default=0)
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
    """Anthropic's reply is its message, with usage and the like that a request may not have."""
    if "stop_reason" in message or message.get("type") == "message":
        return {"role": "assistant", "content": message.get("content")}
    return {key: value for key, value in message.items() if key != "tool_calls" or value}


def _with_calls(
    parts: list[Any], read: list[ToolCall], results: list[tuple[ToolCall, Outcome]]
) -> list[Any]:
    """Each call's part gives way to what became of it: one call, several, or none for a repeat."""
    made: dict[int, list[Any]] = {call.position: [] for call in read}
    written = {call.position: call.name for call in read}
    for call, outcome in results:
        part, siblings = _plain(parts[call.position]), made[call.position]
        part = part if isinstance(part, dict) else {"type": "function", "function": {}}
        if siblings and "call_id" in part:
            part.pop("id", None)  # the item's own id, which a reasoning item needs just once
        siblings.append(_rewritten(part, call, outcome, written[call.position]))
    return [each for at, part in enumerate(parts) for each in made.get(at, [part])]


def _rewritten(
    part: dict[str, Any], call: ToolCall, outcome: Outcome, written: str
) -> dict[str, Any]:
    if "params" not in part:  # MCP's id is the request's, and may be a number
        part["call_id" if part.get("type") in _ITEMS else "id"] = outcome.id
    if part.get("type") in ("custom", "custom_tool_call"):  # these take free text
        return part
    body = next((part[key] for key in ("function", "params") if type(part.get(key)) is dict), part)
    name, group = history_name(outcome), _GROUP_KEYS.get(part.get("type", ""))
    if group and outcome.type == written and (name == written or part.get(group)):
        name = body.get("name", name)  # it is right as it stands, beside any namespace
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
    reply: Reply, message: Any, parts: list[Any], results: list[tuple[ToolCall, Outcome]]
) -> Any:
    """The text goes, since a model that saw it beside the calls would write both again."""

    def calls(form: dict[str, Any]) -> list[Any]:
        return [_rewritten(_plain(form), call, outcome, "") for call, outcome in results]

    thinking = [part for part in parts if part["type"] in THINKING]
    if any(part["type"] in ("message", "output_text") for part in parts):
        return [*thinking, *calls({"type": "function_call", "arguments": ""})]
    if parts and not reply.wrapper:
        blocks = [*thinking, *calls({"type": "tool_use"})]
        return blocks if isinstance(message, list) else {"role": "assistant", "content": blocks}
    if message.get("type") == "ai":  # LangChain's
        return message | {"content": "", "tool_calls": calls({"type": "tool_call", "args": {}})}
    is_ollama = reply.wrapper == "ollama"
    listed = calls({"type": "function", "function": {"arguments": {} if is_ollama else ""}})
    return message | {"role": "assistant", "content": thinking or "", "tool_calls": listed}


def _plain(value: Any) -> Any:
    """A copy as dicts and lists, without the fields that an SDK's object leaves empty."""
    if isinstance(value, BaseModel):
        names = {name: each.alias or name for name, each in type(value).model_fields.items()}
        members = ((names.get(name, name), item) for name, item in value if name not in _SDK_ONLY)
        return {name: _plain(item) for name, item in members if item is not None}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum | str | float) or not hasattr(value, "__dict__"):
        return value
    return {key: _plain(item) for key, item in vars(value).items() if item is not None}
