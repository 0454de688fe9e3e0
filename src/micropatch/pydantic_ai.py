"""The gate in a pydantic-ai agent: `Agent(..., capabilities=[ToolGate(repair=...)])`."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from pydantic_ai import (
    DeferredToolRequests,
    ModelRequestNode,
    ModelRetry,
    RunContext,
    ToolDefinition,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed, UnexpectedModelBehavior
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.result import AgentStream

from .router.deterministic.tool_calls import RepeatFinder, with_unique_ids
from .schemas.finish import stopped_by_itself
from .schemas.json.values import dumps
from .schemas.outcome import Outcome
from .streams.found_tools import FoundTools, ToolSchema, plain
from .streams.loader.definitions import field, qualified
from .streams.tool_calls import ToolCall, namespace_of, reason_for
from .streams.tool_history import history_arguments, history_name
from .streams.tools import Tools

__all__ = ["ToolGate"]

_Raw = str | dict[str, Any]
_OUTPUT = "final_result"  # pydantic-ai's name for an output tool; ours for output as text too
_NOTES = "micropatch"  # in a reply's metadata: how each mended call was written, by its id
_AS_WRITTEN = "micropatch_arguments"  # in a call's provider details: what to show the model


class ToolGate(AbstractCapability[Any]):
    """Gates tool calls and structured outputs. Takes the keys of `Tools.define`, or a `Tools`."""

    def __init__(self, tools: Tools | None = None, /, **keys: Any) -> None:
        self._found: FoundTools[ToolSchema] = FoundTools(lambda schema: schema, tools, keys)
        self._streams = WeakValueDictionary[str | None, AgentStream[Any, Any]]()  # by run
        self._gated_early: dict[tuple[str | None, str | None], tuple[ToolCall, Outcome]] = {}
        self._contract_types = self._found.contract_types

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if not self._found.checked:
            output = request_context.model_request_parameters.output_object
            schemas = {_OUTPUT: ToolSchema(output.json_schema, True)} if output else {}
            await asyncio.to_thread(self._found.check, schemas | _schemas(ctx))
        ctx.messages[:] = map(_for_the_model, ctx.messages)  # the history that is handed back
        return replace(request_context, messages=[*map(_for_the_model, request_context.messages)])

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Mends the calls before pydantic-ai looks their tools up. Each is gated later."""
        asked, stream = request_context.model_request_parameters, self._streams.get(ctx.run_id)
        is_run_stream = stream is not None and not stream._reattempts
        is_answer = asked.allow_text_output and response.text is not None
        if is_run_stream and (is_answer or field(stream, "_output_validated")):
            return response  # it has been handed out as the run's result
        ended, offered, parts = _ending(response), _schemas(ctx), response.parts
        written = [
            ToolCall(p.tool_call_id, p.tool_name, p.args or {}, _reason(response, p), position=at)
            for at, p in enumerate(parts)
            if isinstance(p, ToolCallPart)
        ]
        only_text = all(isinstance(part, TextPart | ThinkingPart) for part in parts)
        text = response.text if only_text and not asked.output_object else None
        calls = with_unique_ids(self._found.calls_in(written, text or "", ended, offered))
        names = [await self._name_to_keep(ctx, call, offered) for call in calls]
        if calls != written or names != [call.name for call in written]:
            response = _with_calls(response, list(zip(calls, names, strict=True)))
        return await self._without_repeats(ctx, response, calls)

    async def _without_repeats(
        self, ctx: RunContext[Any], reply: ModelResponse, calls: list[ToolCall]
    ) -> ModelResponse:
        """Calls under one id may be the same once repaired, so those are gated before any runs."""
        counts, repeats, dropped = (
            Counter(call.original_id for call in calls),
            RepeatFinder(),
            set(),
        )
        for call, part in zip(calls, reply.tool_calls, strict=True):
            name = part.tool_name
            if counts[call.original_id] > 1 and (schema := _schemas(ctx).get(name)):
                given = _as_written(reply, part, name, part.args or {})
                asked = _request(ctx.messages)
                outcome = await self._found.arepair(given, {name: schema}, asked, ctx)
                if repeats.is_repeat(call, outcome):
                    dropped.add(id(part))
                else:
                    self._gated_early[ctx.run_id, given.id] = given, outcome
        parts = [part for part in reply.parts if id(part) not in dropped]
        return replace(reply, parts=parts) if dropped else reply

    async def _name_to_keep(
        self, ctx: RunContext[Any], call: ToolCall, offered: dict[str, ToolSchema]
    ) -> str:
        if call.name in offered or not self._found.mends_calls:
            return call.name
        if name := self._found.tool_for(call.name, offered):
            return name
        outcome = await self._found.arepair(call, offered, _request(ctx.messages), ctx)
        name = history_name(outcome)  # pydantic-ai answers the call, so this must be no tool's
        return "unknown_tool" if name in offered else name

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: _Raw
    ) -> _Raw:
        try:
            return await self._call(ctx, call, tool_def, args)
        except ModelRetry as refusal:
            if tool_def.kind == "external" and not ctx.max_retries:  # its toolset allows none
                raise ToolFailed(refusal.message) from None
            raise

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> None:
        """Without this hook, `run_stream` hands deferred calls out before any validation."""

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """No hook sees the output of a stream, so this wraps the stream that the node opens."""
        if not isinstance(node, ModelRequestNode):
            return node
        open_stream = node.stream

        @asynccontextmanager
        async def gated_stream(*given: Any) -> AsyncIterator[AgentStream[Any, Any]]:
            async with open_stream(*given) as stream:
                self._streams[ctx.run_id] = stream
                self._gate_deferred_calls(stream)
                yield stream

        vars(node)["stream"] = gated_stream
        return node

    def _gate_deferred_calls(self, stream: AgentStream[Any, Any]) -> None:
        """If a reply starts with text, `run_stream` ends on it and hands these out as they are."""
        validate = stream.validate_response_output

        async def gated_output(message: ModelResponse, *, allow_partial: bool = False) -> Any:
            output = await validate(message, allow_partial=allow_partial)
            if not isinstance(output, DeferredToolRequests):
                return output
            if allow_partial:
                raise ModelRetry("The calls are not complete.")  # the stream skips this draft
            ctx = stream._run_ctx
            for call in (*output.calls, *output.approvals):
                tool = stream._tool_manager.get_tool_def(call.tool_name)
                assert tool is not None
                try:
                    await self._call(ctx, call, tool, call.args or {})
                except ModelRetry as refusal:
                    if tool.kind == "external":  # any other is gated again once it is approved
                        raise UnexpectedModelBehavior(f"{tool.name}: {refusal.message}") from None
            return output

        vars(stream)["validate_response_output"] = gated_output

    async def before_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: _Raw
    ) -> _Raw:
        tool, shape, ready = output_context.tool_def, output_context.object_def, self._found.ready
        name = tool.name if tool else _OUTPUT
        if shape is None or (ready and name not in ready._contract_types()):
            return output
        if not ctx.partial_output:
            schema = _schema(ctx, tool) if tool else ToolSchema(shape.json_schema, True)
            return await self._gated(ctx, name, schema, output_context.tool_call, output)
        # No one has checked a draft. A function would run on it, and a whole one looks final.
        if output_context.has_function or _is_whole(output):
            raise ModelRetry("The output is not complete.")
        return output

    async def _call(
        self, ctx: RunContext[Any], call: ToolCallPart, tool: ToolDefinition, args: _Raw
    ) -> _Raw:
        return await self._gated(ctx, tool.name, _schema(ctx, tool), call, args)

    async def _gated(
        self, ctx: RunContext[Any], name: str, schema: Any, call: ToolCallPart | None, raw: _Raw
    ) -> _Raw:
        reply = self._reply(ctx)
        given, parts = ToolCall(None, name, raw, _ending(reply) if reply else None), []
        if call is not None:
            id, raw, calls = call.tool_call_id, raw or {}, reply.tool_calls if reply else []
            # `call` can be a copy, and a call that awaits approval is read from the history again.
            parts = [call, *(c for c in calls if (c.tool_call_id, c.args) == (id, call.args))]
            given = _as_written(reply, call, name, raw)
        early, outcome = self._gated_early.pop((ctx.run_id, given.id), (None, None))
        if outcome is None or early != given:
            outcome = await self._found.arepair(given, {name: schema}, _request(ctx.messages), ctx)
        if outcome.text is None:
            raise ModelRetry(outcome.feedback)
        if not outcome.repairs:
            return raw
        repaired = outcome.text.decode() if isinstance(raw, str) else plain(outcome)
        tool = ctx.tool_manager.get_tool_def(name) if ctx.tool_manager else None
        # A repair may have put in a private value. But any tool may defer its call, which is then
        # read from the history, so the model's own arguments go back only before its next request.
        own = history_arguments(given, outcome) if outcome.private else None
        is_output = tool is None or tool.kind == "output"
        for part in parts:  # its item id stays: OpenAI pairs a reasoning item with that
            part.args = own if own and is_output else repaired
            if own and not is_output:
                part.provider_details = {_AS_WRITTEN: own, **(part.provider_details or {})}
        return repaired

    def _reply(self, ctx: RunContext[Any]) -> ModelResponse | None:
        """The reply that is being acted on. A streamed final one is not among the messages yet."""
        stream = self._streams.get(ctx.run_id)
        last = ctx.messages[-1] if ctx.messages else None
        if stream is not None and not isinstance(last, ModelResponse):
            return stream.response
        return next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)


def _as_written(reply: ModelResponse | None, part: ToolCallPart, name: str, raw: _Raw) -> ToolCall:
    """With its namespace, since pydantic-ai would run its own `search` for `billing.search`."""
    call = ToolCall(part.tool_call_id, name, raw, _reason(reply, part) if reply else None)
    call = replace(call, **field(field(field(reply, "metadata"), _NOTES), part.tool_call_id) or {})
    if call.found_in:
        return call
    return replace(call, name=qualified(namespace_of(part.provider_details), call.name))


def _for_the_model(message: ModelMessage) -> ModelMessage:
    """Without the private values that repairs put in."""

    def restored(part: ModelResponsePart) -> ModelResponsePart:
        if not (isinstance(part, ToolCallPart) and field(part.provider_details, _AS_WRITTEN)):
            return part
        details = dict(part.provider_details or {})
        own = details.pop(_AS_WRITTEN)
        return replace(part, args=own, provider_details=details or None)

    if not isinstance(message, ModelResponse):
        return message
    parts = [*map(restored, message.parts)]
    return message if parts == message.parts else replace(message, parts=parts)


def _ending(reply: ModelResponse) -> str | None:
    """pydantic-ai gives no finish reason for an ending that it does not know."""
    own = (reply.provider_details or {}).get("finish_reason")
    if reply.finish_reason is None and isinstance(own, str):
        return own
    if reply.finish_reason is None and reply.state != "complete":
        return "incomplete"
    return reply.finish_reason


def _reason(reply: ModelResponse, call: ToolCallPart) -> str | None:
    """A good ending vouches for the last part alone.

    pydantic-ai drops Anthropic's `fallback` blocks, so any earlier call may have been cut by one.
    """
    calls, ended = reply.tool_calls, _ending(reply)
    last = not calls or calls[-1].tool_call_id == call.tool_call_id
    if stopped_by_itself(ended) and calls and not (last and reply.parts[-1] is calls[-1]):
        return None
    return reason_for(ended, last=last)


def _with_calls(reply: ModelResponse, calls: list[tuple[ToolCall, str]]) -> ModelResponse:
    """The reply with these calls, each under the given name, in place of its own or its text."""
    parts: list[ModelResponsePart] = []
    for at, part in enumerate(reply.parts):
        if isinstance(part, ToolCallPart):
            base: Any = part
            for call, name in (each for each in calls if each[0].position == at):
                args = _raw(call) if call.found_in else base.args
                parts.append(replace(base, tool_name=name, args=args, tool_call_id=call.id or ""))
                base = ToolCallPart("")  # only one of them may have the provider's item id
        elif reply.tool_calls or not isinstance(part, TextPart):
            parts.append(part)
    if not reply.tool_calls:
        parts += [ToolCallPart(name, _raw(call), call.id or "") for call, name in calls]
    notes = {
        call.id: {"name": call.name, "found_in": call.found_in, "finish_reason": call.finish_reason}
        for call, name in calls
        if call.found_in or call.name != name
    }
    metadata = {**(reply.metadata or {}), _NOTES: notes} if notes else reply.metadata
    return replace(reply, parts=parts, metadata=metadata)


def _raw(call: ToolCall) -> str:
    """As text, which keeps each number as it was written."""
    return call.arguments if isinstance(call.arguments, str) else dumps(call.arguments).decode()


def _is_whole(draft: _Raw) -> bool:
    with suppress(ValueError):
        return isinstance(draft, dict) or isinstance(json.loads(draft), dict)
    return False


def _schemas(ctx: RunContext[Any]) -> dict[str, ToolSchema]:
    tools = ctx.tool_manager.tool_defs if ctx.tool_manager else []
    return {tool.name: _schema(ctx, tool) for tool in tools}


def _schema(ctx: RunContext[Any], tool: ToolDefinition) -> ToolSchema:
    """An MCP tool, an external one and one from a JSON Schema have a validator that takes all."""
    found = field(field(ctx.tool_manager, "tools"), tool.name)
    title = field(field(found, "args_validator"), "title")
    return ToolSchema(tool.parameters_json_schema, title not in (None, "any", "dict[str,any]"))


def _request(messages: Sequence[ModelMessage]) -> str:
    for message in reversed(messages):
        for part in reversed(message.parts):
            if isinstance(part, UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                texts = (getattr(item, "content", item) for item in items)
                return "\n".join(text for text in texts if isinstance(text, str))
    return ""
