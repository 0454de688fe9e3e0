"""Reads the tool calls from a provider's reply, and writes the repaired calls back into it.

One reader covers OpenAI (Chat Completions and Responses), Anthropic, Ollama, MCP and LangChain, as
dicts or SDK objects, since their formats differ mostly in key names. It also works out a finish
reason for each call, so that a call which was cut off or withdrawn is refused even if its arguments
are valid.

The message is rewritten because it goes into the conversation history. A provider accepts the next
request only if each tool result has the id of a call in that history. Many providers also check
each call's name and arguments, even for a call that we refused.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from ...router.deterministic.tool_calls import ToolCall, read_json
from ...schemas.json.values import dumps
from ...schemas.outcome import Outcome, Reason
from ...schemas.submission import hit_token_limit, is_cut_off, stopped_by_itself
from ..loader.tool_set import field, qualified_name

# The `type` values that mark a part of a reply as a tool call. Calls that the provider runs itself,
# such as `server_tool_use`, are not included.
_CALLS = ("function", "function_call", "tool_use", "custom", "custom_tool_call", "tool_call")
_FINISH = ("finish_reason", "stop_reason", "done_reason", "finishReason", "stopReason", "status")
_PARTS = ("tool_calls", "function_call", "output", "content")
# Every key that we read from an SDK's object.
_KEYS = (
    *("choices", "delta", "message", "response_metadata", "tool_calls", "invalid_tool_calls"),
    *("function", "custom", "params", "arguments", "name", "id", "call_id", *_FINISH),
    *("incomplete_details", "namespace", "toolset_name", "refusal", "output"),
)
_TEXT = ("text", "output_text")
THINKING = ("thinking", "redacted_thinking", "reasoning")


@dataclass(slots=True)
class ProviderReply:
    """A reply with its calls extracted.

    `message` is the assistant's message, and `parts` are its tool calls or content blocks.
    `wrapper` is "choice" or "ollama" if the message was nested in an OpenAI choice or an Ollama
    reply.
    """

    message: Any
    parts: list[Any]
    calls: list[ToolCall]
    finish_reason: str | None
    wrapper: str | None = None

    @property
    def text(self) -> str:
        """The assistant's text, or "" if the message has anything besides text and reasoning."""
        if field(self.message, "role") not in (None, "assistant"):
            return ""
        if field(self.message, "type") in ("human", "system", "tool"):  # LangChain's roles
            return ""
        if isinstance(content := field(self.message, "content"), str):
            return content
        visible = [part for part in self.parts if field(part, "type") not in THINKING]
        if len(visible) == 1 and field(visible[0], "type") == "message":  # OpenAI's Responses
            return read_reply(visible[0]).text
        if any(field(part, "type") not in _TEXT for part in visible):
            return ""
        return "".join(str(field(part, "text") or "") for part in visible)


def read_reply(message: Any, finish_reason: str | None = None) -> ProviderReply:
    """Extract the calls from a reply.

    An unknown format raises TypeError. Returning no calls would look as if nothing was wrong.
    """
    reply, wrapper = message if type(message) is dict else _as_dict(message), None
    if (choices := reply.get("choices")) is not None:
        if len(choices) > 1:
            raise TypeError(f"the reply has {len(choices)} choices; pass the one that you use")
        return (
            read_reply(choices[0], finish_reason) if choices else ProviderReply(None, [], [], None)
        )
    if reply.get("delta") is not None:
        raise TypeError("expected a whole message, got a piece of a stream; pass the final message")
    finish_reason = _worse_reason(finish_reason, finish_reason_of(reply))
    if notes := reply.get("response_metadata"):  # where LangChain keeps the finish reason
        finish_reason = _worse_reason(finish_reason, finish_reason_of(notes))
    if inner := reply.get("message"):
        wrapper = "ollama" if field(message, "done", "done_reason") is not None else "choice"
        message, reply = inner, inner if type(inner) is dict else _as_dict(inner)
    if reply.get("refusal") or any(map(_is_refusal, reply.get("output") or ())):
        finish_reason = "refusal"
    # An Anthropic message lacks a stop reason only if its stream broke off. The SDK then completes
    # the partial call, so its arguments look whole.
    if not finish_reason and reply.get("type") == "message" and "stop_reason" in reply:
        finish_reason = "incomplete"
    listed = reply.get("tool_calls")
    if reply.get("invalid_tool_calls"):
        raise _not_a_message(message)
    parts = listed or _parts(message)
    calls: list[ToolCall] = []
    for position, part in enumerate(parts):
        if listed or is_call(part):
            ended = finish_reason and finish_reason_for_part(
                finish_reason, last=position == len(parts) - 1
            )
            calls.append(_read_call(part, ended, position))
        # A `fallback` block means that the model which wrote the calls so far went on to refuse,
        # and another model took over. Mark those calls, so that the gate refuses them.
        elif field(part, "type") == "fallback":
            calls = [replace(call, finish_reason="fallback") for call in calls]
    return ProviderReply(message, parts, calls, finish_reason, wrapper)


def _worse_reason(one: str | None, other: str | None) -> str | None:
    """Return the worse finish reason. From best to worst: finished, token limit, other failure."""
    if not (one and other):
        return one or other
    return max(one, other, key=lambda each: (is_cut_off(each), not hit_token_limit(each)))


def _is_refusal(item: Any) -> bool:
    """Whether an output item of OpenAI's Responses is a message that contains a refusal."""
    parts = field(item, "content") if field(item, "type") == "message" else None
    return isinstance(parts, list) and any(field(part, "type") == "refusal" for part in parts)


def finish_reason_of(source: Any) -> str | None:
    """Return the finish reason of a reply, or of a framework's metadata about a reply."""
    if (given := field(source, *_FINISH)) is None:
        return None
    if given == "incomplete" and is_cut_off(
        why := field(field(source, "incomplete_details"), "reason")
    ):
        return str(why)
    if given in ("in_progress", "failed"):
        return "incomplete"
    return given if isinstance(given, str) else given.name if isinstance(given, Enum) else None


def finish_reason_for_part(finish_reason: str | None, *, last: bool) -> str | None:
    """Return the finish reason that applies to one part of a reply.

    A token limit cuts off only the last part. Any other reason applies to every part.
    """
    return finish_reason if last or not hit_token_limit(finish_reason) else None


def _parts(message: Any) -> list[Any]:
    if isinstance(message, (list, tuple)):
        return _blocks(message)
    if is_call(message):
        return [message]
    known = field(message, "role", "finish_reason", *_PARTS)
    if known is None or field(message, "parts"):
        raise _not_a_message(message)
    if only := field(message, "function_call"):
        return [{"function": only}]
    parts = field(message, "output", "content")
    if parts is None or isinstance(parts, str):
        return []
    return _blocks(parts if isinstance(parts, (list, tuple)) else [parts])


def _blocks(parts: Sequence[Any]) -> list[Any]:
    """Check that each content block has a type, since an untyped one could hide a call."""
    for part in parts:
        if not (is_call(part) or (field(part, "type") and not field(part, "tool_calls"))):
            raise _not_a_message(part)
    return list(parts)


def _not_a_message(given: Any) -> TypeError:
    return TypeError(
        "expected a message of OpenAI's, Anthropic's or MCP's, as a dict or the SDK's object, "
        f"got a {type(given).__name__} that is none of those"
    )


def is_call(part: Any) -> bool:
    if (kind := field(part, "type")) is not None:
        return kind in _CALLS
    if field(part, "method") == "tools/call" or field(part, "function") is not None:
        return True
    return field(part, "name") is not None and field(part, "role", *_PARTS) is None


def _read_call(part: Any, finish_reason: str | None, position: int) -> ToolCall:
    call = part if type(part) is dict else _as_dict(part)
    if call.get("status") is not None:  # in OpenAI's Responses, each call has its own status
        own = finish_reason_of(call)
        finish_reason = own if is_cut_off(own) else finish_reason or own
    source = call.get("function") or call.get("custom") or call.get("params") or part
    body = source if type(source) is dict else _as_dict(source)
    if (arguments := body.get("arguments")) is None:
        arguments = field(source, "input", "args", "parameters")
    if isinstance(arguments, str):
        if not arguments and stopped_by_itself(finish_reason):
            # This tells the validator that the empty text means "no arguments", and was not lost.
            finish_reason = "tool_calls"
    elif arguments is None:
        arguments = {}
    elif isinstance(arguments, (int, float)):
        arguments = str(arguments) if isinstance(arguments, float) else dumps(arguments)
    id = call.get("call_id") or call.get("id")
    id = None if id is None or id == "" else str(id)
    name = qualified_name(
        call.get("namespace") or call.get("toolset_name"), str(body.get("name") or "")
    )
    return ToolCall(id, name, arguments, finish_reason, None, position)


def namespace_of(*notes: Any) -> str | None:
    """Return the first namespace or toolset name that is found in any of `notes`."""
    return next(filter(None, (field(each, "namespace", "toolset_name") for each in notes)), None)


def _as_dict(source: Any) -> dict[str, Any]:
    """Convert an SDK's object to a dict, which is faster than looking up each attribute."""
    if _is_plain_model(source.__class__):
        members: dict[str, Any] = source.__dict__
        return members | extra if (extra := source.__pydantic_extra__) else members
    return {key: field(source, key) for key in _KEYS}


@lru_cache(maxsize=256)
def _is_plain_model(kind: type) -> bool:
    return issubclass(kind, BaseModel) and not any(hasattr(kind, key) for key in _KEYS)


# Writing the repaired calls back into the message, for the conversation history

_RESPONSES_CALLS = ("function_call", "custom_tool_call")
_NAMESPACE_KEYS = {"function_call": "namespace", "tool_use": "toolset_name"}
# The SDKs' `parse` helpers add these keys to a reply, but the APIs reject them in a request.
_SDK_ONLY = ("parsed", "parsed_arguments", "parsed_output")


def history_name(outcome: Outcome) -> str:
    """Return the tool name to put in the conversation history.

    An unknown tool's name is sanitized, because providers reject a request with an illegal name.
    """
    name = outcome.type or ""
    if outcome.reason is not Reason.UNKNOWN_TYPE:
        return name
    return re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII) or "unknown"


def history_arguments(call: ToolCall, outcome: Outcome) -> str:
    """Return the arguments for the conversation history: as repaired, or else as first written.

    If the tool has private values we keep the model's original arguments, because a repair may have
    added a private value. Providers insist on a JSON object, so anything else becomes `{}`.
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
    """Replace the calls in a message's `parts` with their repaired versions.

    A call that wrapped several calls is replaced by all of them, and a duplicate call is dropped.
    """
    replacements: dict[int, list[Any]] = {call.position: [] for call in read}
    written = {call.position: call.name for call in read}
    for call, outcome in results:
        part, siblings = _to_plain_data(parts[call.position]), replacements[call.position]
        part = part if isinstance(part, dict) else {"type": "function", "function": {}}
        if siblings and "call_id" in part:
            # In OpenAI's Responses, `id` pairs a call with a reasoning item. When one call becomes
            # several, only the first may keep that id.
            part.pop("id", None)
        siblings.append(_rewritten(part, call, outcome, written[call.position]))
    return [each for at, part in enumerate(parts) for each in replacements.get(at, [part])]


def _rewritten(
    part: dict[str, Any], call: ToolCall, outcome: Outcome, written: str
) -> dict[str, Any]:
    """Write the repaired id, name and arguments into a part. `written` is the original name."""
    if "params" not in part:  # leave MCP's id alone: it identifies the request, and may be a number
        part["call_id" if part.get("type") in _RESPONSES_CALLS else "id"] = outcome.id
    if part.get("type") in ("custom", "custom_tool_call"):  # these tools take free text, not JSON
        return part
    body = next((part[key] for key in ("function", "params") if type(part.get(key)) is dict), part)
    name, group = history_name(outcome), _NAMESPACE_KEYS.get(part.get("type", ""))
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
