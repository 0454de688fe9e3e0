"""The gate in a pydantic-ai agent: `Agent(..., capabilities=[ToolGate(repair=...)])`.

The work is split over two hooks. `after_model_request` corrects the calls' names and ids, and
extracts calls that were written as text, before pydantic-ai looks up the tools. Then
`before_tool_validate` or `before_output_validate` gates the arguments, and raises ModelRetry to
refuse them. `run_stream` can bypass those hooks, so `before_node_run` also wraps the stream.
"""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache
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

from .router.deterministic.tool_calls import RepeatFinder, ToolCall
from .schemas.outcome import Outcome
from .schemas.submission import stopped_by_itself
from .streams.library.adapters import (
    ORIGINAL_ARGUMENTS,
    Adapter,
    ToolSchema,
    accepted_arguments,
)
from .streams.library.messages import (
    finish_reason_for_part,
    history_arguments,
    history_name,
    namespace_of,
)
from .streams.library.tools import Tools
from .streams.loader.tool_set import field, qualified_name

__all__ = ["ToolGate"]

_Raw = str | dict[str, Any]
# pydantic-ai's default name for the output tool. We use the same name for output written as text.
_OUTPUT = "final_result"
# The key in a reply's metadata that records how each corrected call was originally written.
_NOTES = "micropatch"
# The key in a reply's provider details that lists the ids of the calls before a `fallback` block.
_WITHDRAWN = "micropatch_withdrawn"


class ToolGate(Adapter, AbstractCapability[Any]):
    """Gates tool calls and structured outputs. Takes the keys of `Tools.define`, or a `Tools`."""

    def __init__(self, tools: Tools | None = None, /, **keys: Any) -> None:
        super().__init__(tools, **keys)
        self._streams = WeakValueDictionary[str | None, AgentStream[Any, Any]]()  # by run id
        # Calls gated early to find duplicates, with their outcomes, by run id and call id.
        self._gated_early: dict[tuple[str | None, str | None], tuple[ToolCall, Outcome]] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if anthropic := sys.modules.get("pydantic_ai.models.anthropic"):
            _watch_for_fallbacks(anthropic.AnthropicStreamedResponse)
        if not self._gate.checked:
            output = request_context.model_request_parameters.output_object
            schemas = {_OUTPUT: ToolSchema(output.json_schema, True)} if output else {}
            await asyncio.to_thread(self._gate.check, schemas | _schemas(ctx))
        # Hide any private values that repairs added, in this request and in the run's history.
        ctx.messages[:] = map(_for_the_model, ctx.messages)
        return replace(request_context, messages=[*map(_for_the_model, request_context.messages)])

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Correct the reply's calls before pydantic-ai looks up their tools."""
        asked, stream = request_context.model_request_parameters, self._streams.get(ctx.run_id)
        is_run_stream = stream is not None and not stream._reattempts
        is_answer = asked.allow_text_output and response.text is not None
        if is_run_stream and (is_answer or field(stream, "_output_validated")):
            return response  # the caller already has this reply as the run's result
        ended, offered, parts = _finish_reason(response), _schemas(ctx), response.parts
        written = [
            ToolCall(
                p.tool_call_id,
                p.tool_name,
                p.args or {},
                _finish_reason_for_call(response, p),
                position=at,
            )
            for at, p in enumerate(parts)
            if isinstance(p, ToolCallPart)
        ]
        only_text = all(isinstance(part, TextPart | ThinkingPart) for part in parts)
        text = response.text if only_text and not asked.output_object else None
        calls = self._gate.calls_in(written, text or "", ended, offered)
        names = [await self._name_to_keep(ctx, call, offered) for call in calls]
        if calls != written or names != [call.name for call in written]:
            response = _with_calls(response, list(zip(calls, names, strict=True)))
        return await self._without_repeats(ctx, response, calls)

    async def _without_repeats(
        self, ctx: RunContext[Any], reply: ModelResponse, calls: list[ToolCall]
    ) -> ModelResponse:
        """Drop calls that share an id and are identical once repaired.

        To compare them we must gate them now, before any of them runs.
        """
        counts = Counter(call.original_id for call in calls)
        repeats, dropped = RepeatFinder(), set()
        for call, part in zip(calls, reply.tool_calls, strict=True):
            name = part.tool_name
            if counts[call.original_id] > 1 and (schema := _schemas(ctx).get(name)):
                given = _as_written(reply, part, name, part.args or {})
                asked = _user_request(ctx.messages)
                outcome = await self._gate.arepair(given, {name: schema}, asked, ctx)
                if repeats.is_repeat(call, outcome):
                    dropped.add(id(part))
                else:
                    self._gated_early[ctx.run_id, given.id] = given, outcome
        parts = [part for part in reply.parts if id(part) not in dropped]
        return replace(reply, parts=parts) if dropped else reply

    async def _name_to_keep(
        self, ctx: RunContext[Any], call: ToolCall, offered: dict[str, ToolSchema]
    ) -> str:
        """Return the tool name for the reply. A call to an unknown tool is recorded as failed."""
        if call.name in offered or not self._gate.mends_calls:
            return call.name
        if name := self._gate.tool_for(call.name, offered):
            return name
        outcome = await self._gate.arepair(call, offered, _user_request(ctx.messages), ctx)
        # pydantic-ai answers this call itself, so the sanitized name must not be a real tool's.
        name = history_name(outcome)
        return "unknown_tool" if name in offered else name

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: _Raw
    ) -> _Raw:
        try:
            return await self._gate_call(ctx, call, tool_def, args)
        except ModelRetry as refusal:
            if tool_def.kind == "external" and not ctx.max_retries:  # ModelRetry would end the run
                raise ToolFailed(refusal.message) from None
            raise

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> None:
        """Defining this hook makes `run_stream` validate deferred calls before returning them."""

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Wrap the stream that a model request opens, because no hook sees a stream's output."""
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
        """Gate the deferred calls in a stream's output.

        If a reply starts with text, `run_stream` ends the run there, and would otherwise return the
        reply's deferred calls without validating them.
        """
        validate = stream.validate_response_output

        async def gated_output(message: ModelResponse, *, allow_partial: bool = False) -> Any:
            output = await validate(message, allow_partial=allow_partial)
            if not isinstance(output, DeferredToolRequests):
                return output
            if allow_partial:
                raise ModelRetry("The calls are not complete.")  # the stream skips partial output
            ctx = stream._run_ctx
            for call in (*output.calls, *output.approvals):
                tool = stream._tool_manager.get_tool_def(call.tool_name)
                assert tool is not None
                try:
                    await self._gate_call(ctx, call, tool, call.args or {})
                except ModelRetry as refusal:
                    if tool.kind == "external":  # other calls are gated again after approval
                        raise UnexpectedModelBehavior(f"{tool.name}: {refusal.message}") from None
            return output

        vars(stream)["validate_response_output"] = gated_output

    async def before_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: _Raw
    ) -> _Raw:
        tool, shape = output_context.tool_def, output_context.object_def
        tool_set = self._gate.tool_set
        name = tool.name if tool else _OUTPUT
        if shape is None or (tool_set and name not in tool_set._contract_types()):
            return output
        if not ctx.partial_output:
            schema = _schema(ctx, tool) if tool else ToolSchema(shape.json_schema, True)
            return await self._gate_arguments(ctx, name, schema, output_context.tool_call, output)
        # Partial output is not gated. So refuse it if an output function would run on it, or if it
        # is complete JSON and would look like the final output.
        if output_context.has_function or _is_whole(output):
            raise ModelRetry("The output is not complete.")
        return output

    async def _gate_call(
        self, ctx: RunContext[Any], call: ToolCallPart, tool: ToolDefinition, args: _Raw
    ) -> _Raw:
        return await self._gate_arguments(ctx, tool.name, _schema(ctx, tool), call, args)

    async def _gate_arguments(
        self, ctx: RunContext[Any], name: str, schema: Any, call: ToolCallPart | None, raw: _Raw
    ) -> _Raw:
        """Return the repaired arguments and write them to the history, or raise ModelRetry."""
        reply = self._reply(ctx)
        given, parts = ToolCall(None, name, raw, _finish_reason(reply) if reply else None), []
        if call is not None:
            id, raw, calls = call.tool_call_id, raw or {}, reply.tool_calls if reply else []
            # Update the reply's own part too, since `call` may be a copy, and a call that waits for
            # approval is later read from the history.
            parts = [call, *(c for c in calls if (c.tool_call_id, c.args) == (id, call.args))]
            given = _as_written(reply, call, name, raw)
        early, outcome = self._gated_early.pop((ctx.run_id, given.id), (None, None))
        if outcome is None or early != given:
            outcome = await self._gate.arepair(
                given, {name: schema}, _user_request(ctx.messages), ctx
            )
        if outcome.text is None:
            raise ModelRetry(outcome.feedback)
        if not outcome.repairs:
            return raw
        repaired = outcome.text.decode() if isinstance(raw, str) else accepted_arguments(outcome)
        tool = ctx.tool_manager.get_tool_def(name) if ctx.tool_manager else None
        # A repair may have added a private value, which the model must not see. But a deferred call
        # is later read from the history, and needs the repaired arguments. So we store the model's
        # own arguments next to them, and `_for_the_model` swaps those back in before the next
        # request.
        own = history_arguments(given, outcome) if outcome.private else None
        is_output = tool is None or tool.kind == "output"
        for part in parts:  # edit in place to keep the id that OpenAI pairs with a reasoning item
            part.args = own if own and is_output else repaired
            if own and not is_output:
                part.provider_details = {ORIGINAL_ARGUMENTS: own, **(part.provider_details or {})}
        return repaired

    def _reply(self, ctx: RunContext[Any]) -> ModelResponse | None:
        """Return the current reply. A streamed reply may not be in the history yet."""
        stream = self._streams.get(ctx.run_id)
        last = ctx.messages[-1] if ctx.messages else None
        if stream is not None and not isinstance(last, ModelResponse):
            return stream.response
        return next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)


@cache
def _watch_for_fallbacks(stream_class: Any) -> None:
    """Make pydantic-ai's Anthropic streams record which calls came before a `fallback` block.

    That block means that the model refused part way and another took over, so the earlier calls
    must not run. pydantic-ai drops the block without a trace. We patch the class, once, because no
    hook can reach the stream when `run` streams a long reply internally.
    """
    map_event = stream_class._map_event

    def watching(stream: Any, event: Any) -> Any:
        if field(field(event, "content_block"), "type") == "fallback":
            ids = [call.tool_call_id for call in stream.get().tool_calls]
            stream.provider_details = {**(stream.provider_details or {}), _WITHDRAWN: ids}
        return map_event(stream, event)

    stream_class._map_event = watching


def _as_written(reply: ModelResponse | None, part: ToolCallPart, name: str, raw: _Raw) -> ToolCall:
    """Rebuild a call as the model wrote it, including its namespace.

    Without the namespace, pydantic-ai would run the agent's own `search` for `billing.search`.
    """
    call = ToolCall(
        part.tool_call_id, name, raw, _finish_reason_for_call(reply, part) if reply else None
    )
    call = replace(call, **field(field(field(reply, "metadata"), _NOTES), part.tool_call_id) or {})
    if call.found_in:
        return call
    return replace(call, name=qualified_name(namespace_of(part.provider_details), call.name))


def _for_the_model(message: ModelMessage) -> ModelMessage:
    """Restore the model's own arguments where a repair may have added private values."""

    def restored(part: ModelResponsePart) -> ModelResponsePart:
        if not (
            isinstance(part, ToolCallPart) and field(part.provider_details, ORIGINAL_ARGUMENTS)
        ):
            return part
        details = dict(part.provider_details or {})
        own = details.pop(ORIGINAL_ARGUMENTS)
        return replace(part, args=own, provider_details=details or None)

    if not isinstance(message, ModelResponse):
        return message
    parts = [*map(restored, message.parts)]
    return message if parts == message.parts else replace(message, parts=parts)


def _finish_reason(reply: ModelResponse) -> str | None:
    """Return a reply's finish reason, using the provider's own if pydantic-ai does not know it."""
    own = (reply.provider_details or {}).get("finish_reason")
    if reply.finish_reason is None and isinstance(own, str):
        return own
    if reply.finish_reason is None and reply.state != "complete":
        return "incomplete"
    return reply.finish_reason


def _finish_reason_for_call(reply: ModelResponse, call: ToolCallPart) -> str | None:
    """Return the finish reason that applies to one call.

    A normal finish proves only that the last part of the reply is complete, so an earlier call gets
    no reason. The gate then adds no missing closing brackets to that call.
    """
    if call.tool_call_id in (field(reply.provider_details, _WITHDRAWN) or ()):
        return "fallback"
    calls, ended = reply.tool_calls, _finish_reason(reply)
    last = not calls or calls[-1].tool_call_id == call.tool_call_id
    if stopped_by_itself(ended) and calls and not (last and reply.parts[-1] is calls[-1]):
        return None
    return finish_reason_for_part(ended, last=last)


def _with_calls(reply: ModelResponse, calls: list[tuple[ToolCall, str]]) -> ModelResponse:
    """Return the reply with its calls, or its text, replaced by the given calls and names."""
    parts: list[ModelResponsePart] = []
    for at, part in enumerate(reply.parts):
        if isinstance(part, ToolCallPart):
            base: Any = part
            for call, name in (each for each in calls if each[0].position == at):
                args = call.arguments_text if call.found_in else base.args
                parts.append(replace(base, tool_name=name, args=args, tool_call_id=call.id or ""))
                base = ToolCallPart("")  # if a call was split, only the first keeps its item id
        elif reply.tool_calls or not isinstance(part, TextPart):
            parts.append(part)
    if not reply.tool_calls:
        parts += [ToolCallPart(name, call.arguments_text, call.id or "") for call, name in calls]
    notes = {
        call.id: {"name": call.name, "found_in": call.found_in, "finish_reason": call.finish_reason}
        for call, name in calls
        if call.found_in or call.name != name or call.finish_reason == "fallback"
    }
    metadata = {**(reply.metadata or {}), _NOTES: notes} if notes else reply.metadata
    return replace(reply, parts=parts, metadata=metadata)


def _is_whole(draft: _Raw) -> bool:
    with suppress(ValueError):
        return isinstance(draft, dict) or isinstance(json.loads(draft), dict)
    return False


def _schemas(ctx: RunContext[Any]) -> dict[str, ToolSchema]:
    tools = ctx.tool_manager.tool_defs if ctx.tool_manager else []
    return {tool.name: _schema(ctx, tool) for tool in tools}


def _schema(ctx: RunContext[Any], tool: ToolDefinition) -> ToolSchema:
    """Return a tool's schema, and whether pydantic really validates its arguments.

    MCP tools, external tools and tools made from a JSON Schema have a validator that accepts
    anything.
    """
    found = field(field(ctx.tool_manager, "tools"), tool.name)
    title = field(field(found, "args_validator"), "title")
    return ToolSchema(tool.parameters_json_schema, title not in (None, "any", "dict[str,any]"))


def _user_request(messages: Sequence[ModelMessage]) -> str:
    for message in reversed(messages):
        for part in reversed(message.parts):
            if isinstance(part, UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                texts = (getattr(item, "content", item) for item in items)
                return "\n".join(text for text in texts if isinstance(text, str))
    return ""
