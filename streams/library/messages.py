"""Reads the tool calls from a provider's reply, given as a dict or as an SDK's object.

One reader covers OpenAI (Chat Completions and Responses), Anthropic, Ollama, MCP and LangChain,
since their formats differ mostly in key names. It also works out a finish reason for each call, so
that a call which was cut off or withdrawn is refused even if its arguments are valid.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from ...router.deterministic.tool_calls import ToolCall
from ...schemas.json.values import dumps
from ...schemas.submission import hit_token_limit, is_cut_off, stopped_by_itself
from ..loader.tool_definitions import field, qualified_name

# The types of part that are calls. Calls that the provider runs itself, such as `server_tool_use`,
# are not included.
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
        # The model that wrote the earlier calls went on to refuse, and another model took over.
        elif field(part, "type") == "fallback":
            calls = [replace(call, finish_reason="fallback") for call in calls]
    return ProviderReply(message, parts, calls, finish_reason, wrapper)


def _worse_reason(one: str | None, other: str | None) -> str | None:
    """Return the worse finish reason. A token limit is less bad than any other failure."""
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
