"""The gate in a LangChain agent: `create_agent(..., middleware=[ToolGate(repair=...)])`.

The middleware wraps each model call. It replaces the reply's tool calls with the repaired ones, and
answers each refused call with an error message, which stops LangChain from running it.

Much of this file recovers the text that the model really wrote. LangChain completes a call that was
cut off, and keeps the last value of a repeated key, so its parsed arguments can look valid when
they are not. For a stream we collect the text through a callback (`_Turn`). For an OpenAI-style
model we use a subclass that keeps the text (`_KeepsText`).
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from typing import Any
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_tool

from .router.deterministic.tool_calls import RepeatFinder, ToolCall, read_json
from .schemas.errors import ContractTypeError
from .schemas.json.values import dumps
from .schemas.outcome import Outcome
from .streams.library.adapters import (
    ORIGINAL_ARGUMENTS,
    Adapter,
    AgentGate,
    ToolSchema,
    accepted_arguments,
)
from .streams.library.messages import (
    THINKING,
    finish_reason_for_part,
    finish_reason_of,
    history_name,
    last_fallback,
    namespace_of,
    tidy_after_fallback,
)
from .streams.loader.tool_set import field, qualified_name, tools_in

__all__ = ["ToolGate"]

# The key in `additional_kwargs` that holds the raw text of a reply's calls until they are gated.
_TEXTS = "micropatch_call_texts"
_CALL_BLOCKS = ("function_call", "tool_use", "tool_call", "invalid_tool_call")


class ToolGate(Adapter, AgentMiddleware[Any, Any]):
    """Gates an agent's tool calls. Takes the keys of `Tools.define`, or a `Tools`."""

    @staticmethod
    def _schema_of(tool: Any) -> ToolSchema:
        definition = convert_to_openai_tool(tool) if isinstance(tool, BaseTool) else tool
        schema = next((schema for _, schema in tools_in(definition)), {"type": "object"})
        by_pydantic = isinstance(tool, BaseTool) and not isinstance(tool.args_schema, dict)
        return ToolSchema(schema, by_pydantic)

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        turn = _Turn(request, self._gate)
        with turn.listening():
            response = handler(turn.track(_for_the_model(request)))
        for call in turn.calls(response):
            turn.record(call, self._gate.repair(call, turn.offered, turn.user_request, request))
        return turn.gated_response(response)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if self._gate.checked:
            turn = _Turn(request, self._gate)
        else:  # the first model call reads every tool's schema, which can be slow
            turn = await asyncio.to_thread(_Turn, request, self._gate)
        with turn.listening():
            response = await handler(turn.track(_for_the_model(request)))
        for call in turn.calls(response):
            outcome = await self._gate.arepair(call, turn.offered, turn.user_request, request)
            turn.record(call, outcome)
        return turn.gated_response(response)


class _Turn(BaseCallbackHandler):
    """The state of one model call, from the request to the gated reply.

    It is also a LangChain callback, so that it receives the raw pieces of streamed tool calls.
    """

    run_inline = raise_error = True

    def __init__(self, request: ModelRequest, gate: AgentGate[Any]) -> None:
        self._gate, self._request, self._first_offered = gate, request, _tools(request)
        with suppress(ContractTypeError):  # the policy may name a tool that later middleware adds
            gate.check(self._first_offered)
        from_user = [each for each in request.messages if isinstance(each, HumanMessage)]
        self.user_request = str(from_user[-1].text) if from_user else ""
        self._chunks: dict[UUID, list[AIMessageChunk]] = {}
        self._parsed: list[Any] = []  # the calls to gate, as LangChain parsed them
        self._results: dict[int, list[Any]] = {}  # the repaired calls, by position in `_parsed`
        self._repeats = RepeatFinder()
        self._originals: dict[str | None, Any] = {}  # the model's own arguments, by call id
        self._calls: list[Any] = []
        self._invalid: list[Any] = []
        self._refusals: list[ToolMessage] = []

    @cached_property
    def offered(self) -> dict[str, Any]:
        """The tools that the model was shown. Read this only after the model has answered."""
        return _tools(self._request)

    def track(self, request: ModelRequest) -> ModelRequest:
        """Return a copy of the request whose `override` method also updates `self._request`.

        Later middleware may change the tools or the model, and we need to know the final ones.
        """
        self._request = copy = request.override(model=_keeping_text(request.model))
        override = copy.override
        vars(copy)["override"] = lambda **changes: self.track(override(**changes))
        return copy

    def check_policy(self) -> None:
        if not self._gate.checked:
            self._gate.check(self._first_offered | _tools(self._request))

    def on_chat_model_start(self, *given: Any, **_: Any) -> None:
        self.check_policy()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Register this object as a callback for every model call that is made inside the block."""
        token = _listener().set(self)
        try:
            yield
        finally:
            _listener().reset(token)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if field(field(chunk, "message"), "tool_call_chunks"):
            self._chunks.setdefault(run_id, []).append(chunk.message)

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        block = field(event, "delta", "content")
        if field(block, "type") in ("tool_call_chunk", "tool-call-delta"):
            self._chunks.setdefault(run_id, []).append(_chunk(block | {"index": event["index"]}))

    def calls(self, response: ModelResponse) -> list[ToolCall]:
        """Return the calls in the model's response that need to be gated."""
        self.check_policy()  # again, as retry middleware may have swallowed a policy error
        reply, wanted = _reply(response), self._request.response_format
        shape: Any = getattr(wanted, "schema", wanted)
        outputs = {spec.name for spec in ToolStrategy(shape).schema_specs} if shape else set()
        # LangChain has already handled the calls for structured output, so pass those through.
        self._calls = [call for call in reply.tool_calls if call["name"] in outputs]
        self._invalid = [call for call in reply.invalid_tool_calls if call["name"] in outputs]
        self._parsed = [
            call
            for call in (*reply.tool_calls, *reply.invalid_tool_calls)
            if call["name"] not in outputs
        ]
        ended = "refusal" if reply.additional_kwargs.get("refusal") else None
        ended = ended or finish_reason_of(reply.response_metadata)
        only_text = all(_kind(block) in ("text", *THINKING) for block in _blocks(reply))
        is_output = self._calls or self._invalid or response.structured_response is not None
        text = str(reply.text) if only_text and not is_output else ""
        calls = list(self._as_written(reply, ended))
        return self._gate.calls_in(calls, text, ended, self.offered)

    def _as_written(self, reply: AIMessage, ended: str | None) -> Iterator[ToolCall]:
        """Yield each call with its original text, its full name and its own finish reason."""
        written, withdrawn = list(self._call_texts(reply)), _before_fallback(reply)
        # LangChain would run the agent's own `search` for a call to `billing.search`. Adding the
        # namespace makes the gate refuse it as an unknown tool.
        notes = [*_blocks(reply), *reply.additional_kwargs.get(_TEXTS, ())]
        namespaces = {field(n, "call_id", "id"): _namespace(n) for n in notes if _namespace(n)}
        # LangChain lists valid and invalid calls separately, so we must infer which came last. A
        # call that was cut off is either invalid or has no arguments yet.
        ends = reply.invalid_tool_calls[-1:]
        lasts = [*ends, *(c for c in reply.tool_calls[-1:] if not (ends and c["args"]))]
        for position, call in enumerate(self._parsed):
            if found := next((each for each in written if each[0] == call), None):
                written.remove(found)
            raw = (found and found[1]) or call["args"] or {}
            reason = finish_reason_for_part(ended, last=any(call is each for each in lasts))
            reason = "fallback" if call["id"] in withdrawn else reason
            name = qualified_name(namespaces.get(call["id"]), call["name"] or "")
            yield ToolCall(call["id"], name, raw, reason, position=position)

    def record(self, call: ToolCall, outcome: Outcome) -> None:
        """Record a call's outcome, for `gated_response`.

        A refused call is listed as a valid call and given an error message as its answer. LangChain
        does not run a call that has an answer, whereas an invalid call would end the whole run.
        """
        if self._repeats.is_repeat(call, outcome):
            return
        if not call.found_in:
            own = self._parsed[call.position]["args"]
        elif isinstance(own := read_json(call.arguments), dict):
            own = json.loads(dumps(own))
        own = own if isinstance(own, dict) else {}
        is_new = outcome.accepted and (outcome.repairs or isinstance(call.arguments, str))
        name, args = history_name(outcome), accepted_arguments(outcome) if is_new else own
        self._calls.append({"name": name, "args": args, "id": call.id, "type": "tool_call"})
        shown = own if outcome.private else args  # a repair may have added a private value
        if shown != args:
            self._originals[call.id] = shown
        self._results.setdefault(call.position, []).append(self._calls[-1] | {"args": shown})
        if not outcome.accepted:
            self._refusals.append(
                ToolMessage(outcome.feedback, tool_call_id=call.id, name=name, status="error")
            )

    def gated_response(self, response: ModelResponse) -> ModelResponse:
        """Return the response with repaired calls, and an error message for each refused one."""
        reply = _reply(response)
        notes = {key: value for key, value in reply.additional_kwargs.items() if key != _TEXTS}
        changes = {"tool_calls": self._calls, "invalid_tool_calls": self._invalid}
        new = reply.model_copy(update=changes | {"additional_kwargs": notes})
        if self._originals:
            new.response_metadata = reply.response_metadata | {ORIGINAL_ARGUMENTS: self._originals}
        if self._results and not self._parsed:  # the calls were written as text, so drop that text
            new.content = [block for block in _blocks(reply) if _kind(block) != "text"] or ""
        elif _blocks(reply):
            new.content = tidy_after_fallback(list(self._repaired_blocks(reply)))
        result = [new if each is reply else each for each in response.result]
        return replace(response, result=[*result, *self._refusals])

    def _repaired_blocks(self, reply: AIMessage) -> Iterator[Any]:
        """Yield the reply's content blocks, with any calls in them repaired.

        For some providers, LangChain builds the next request from the blocks, not from
        `tool_calls`.
        """
        left = dict(enumerate(self._parsed))
        for block in _blocks(reply):
            id = field(block, "call_id", "id")
            position = next((at for at, call in left.items() if call["id"] == id), None)
            if position is None or _kind(block) not in _CALL_BLOCKS:
                yield block
                continue
            parsed, calls = left.pop(position), self._results.get(position, [])
            if calls == [parsed]:
                yield block
                continue
            for call in calls:
                yield _block_for(block, call)
                # If one call was split, only the first keeps the block's id.
                block = {"type": block["type"]}

    def _call_texts(self, reply: AIMessage) -> Iterator[tuple[Any, str | None]]:
        """Yield (parsed call, original text) for each call whose text we could recover."""
        streams = reversed(self._chunks.values())
        pieces: list[Any] = [p for one, *rest in streams for p in (one + rest).tool_call_chunks]
        pieces += reply.additional_kwargs.get(_TEXTS, ())
        pieces += _texts([*(reply.additional_kwargs.get("tool_calls") or ()), *_blocks(reply)])
        for piece in pieces:
            yield from ((parsed, piece["args"]) for parsed in _chunk(piece).tool_calls)


def _tools(request: ModelRequest) -> dict[str, Any]:
    named = ((field(field(tool, "function") or tool, "name"), tool) for tool in request.tools)
    return {name: tool for name, tool in named if name}


def _keeping_text(model: BaseChatModel) -> BaseChatModel:
    """For an OpenAI-style model, return a copy that keeps the text of each tool call."""
    if not hasattr(type(model), "_create_chat_result") or isinstance(model, _KeepsText):
        return model
    copy = model.model_copy()
    object.__setattr__(copy, "__class__", _class_keeping_text(type(model)))
    return copy


@cache
def _class_keeping_text(kind: type) -> type:
    return type(kind.__name__, (_KeepsText, kind), {"__module__": kind.__module__})


class _KeepsText:
    """A mixin for a chat model that saves the text of each call under `_TEXTS` in its message."""

    def _create_chat_result(self, response: Any, *given: Any, **named: Any) -> Any:
        result = super()._create_chat_result(response, *given, **named)  # type: ignore[misc]
        for made, choice in zip(result.generations, field(response, "choices") or (), strict=False):
            _keep_texts(made.message, field(field(choice, "message"), "tool_calls") or ())
        return result

    # With OpenAI's Responses API, a call's raw text is in the message's content until LangChain
    # converts the message. These two overrides save the text before that.
    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **named: Any
    ) -> Any:
        model: Any = super(_KeepsText, self._unconverted())
        return self._with_texts(model._generate(messages, stop, run_manager, **named))

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **named: Any
    ) -> Any:
        model: Any = super(_KeepsText, self._unconverted())
        return self._with_texts(await model._agenerate(messages, stop, run_manager, **named))

    def _unconverted(self: Any) -> Any:
        """Return the model with `v0` output turned off, since that drops the calls' raw text."""
        is_v0 = self.output_version == "v0"
        return self.model_copy(update={"output_version": None}) if is_v0 else self

    def _with_texts(self: Any, result: Any) -> Any:
        for message in (made.message for made in result.generations):
            _keep_texts(message, _blocks(message))
            is_responses = message.response_metadata.get("object") == "response"
            if self.output_version == "v0" and is_responses:
                forms = import_module("langchain_openai.chat_models._compat")
                forms._convert_to_v03_ai_message(message)
        return result


def _keep_texts(message: AIMessage, calls: Iterable[Any]) -> None:
    if texts := _texts(calls):
        message.additional_kwargs[_TEXTS] = texts


def _texts(calls: Iterable[Any]) -> list[dict[str, Any]]:
    """Convert a provider's calls whose arguments are text to LangChain's chunk format."""
    return [
        {"id": field(call, "call_id", "id"), "name": field(body, "name"), "args": text}
        | {"namespace": _namespace(call)}
        for call in calls
        if isinstance(text := field(body := field(call, "function") or call, "arguments"), str)
    ]


def _namespace(block: Any) -> str | None:
    return namespace_of(block, field(block, "extras"))


def _blocks(reply: AIMessage) -> list[Any]:
    return [] if isinstance(reply.content, str) else reply.content


def _kind(block: Any) -> Any:
    """Return a content block's type, looking inside LangChain's wrapper for non-standard blocks."""
    return "text" if isinstance(block, str) else field(field(block, "value") or block, "type")


def _before_fallback(reply: AIMessage) -> set[str]:
    """Return the ids of the blocks that a model wrote before it refused and another took over."""
    blocks = _blocks(reply)
    withdrawn = blocks[: last_fallback(map(_kind, blocks))]
    return {id for block in withdrawn if (id := field(block, "id"))}


def _block_for(block: dict[str, Any], call: dict[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in block.items() if k not in ("partial_json", "error")}
    if call["name"] != block.get("name"):  # a corrected name already includes the namespace
        kept = {k: v for k, v in kept.items() if k not in ("namespace", "toolset_name")}
    if block["type"] == "function_call":
        arguments = json.dumps(call["args"])
        return kept | {"call_id": call["id"], "name": call["name"], "arguments": arguments}
    if block["type"] == "tool_use":
        return kept | {"id": call["id"], "name": call["name"], "input": call["args"]}
    return kept | call


def _chunk(piece: Any) -> AIMessageChunk:
    own: Any = {key: value for key, value in piece.items() if key != "namespace"}
    return AIMessageChunk(content="", tool_call_chunks=[own])


@cache
def _listener() -> ContextVar[Any]:
    variable: ContextVar[Any] = ContextVar("micropatch", default=None)
    register_configure_hook(variable, inheritable=True)
    return variable


def _for_the_model(request: ModelRequest) -> ModelRequest:
    """Restore the model's original arguments in the history, and drop duplicate tool results.

    Repaired arguments may contain private values. A duplicate arises when a person rejects a call
    that we had already refused, and providers reject a history that answers a call twice.
    """
    messages, answered = [], set[str]()
    for message in request.messages:
        if not isinstance(message, ToolMessage):
            answered.clear()
        elif message.tool_call_id in answered:
            continue
        else:
            answered.add(message.tool_call_id)
        own = message.response_metadata.get(ORIGINAL_ARGUMENTS)
        if own and isinstance(message, AIMessage):
            calls = [{**c, "args": own.get(c["id"], c["args"])} for c in message.tool_calls]
            message = message.model_copy(update={"tool_calls": calls})
        messages.append(message)
    return request.override(messages=messages)


def _reply(response: ModelResponse) -> AIMessage:
    return next((m for m in reversed(response.result) if isinstance(m, AIMessage)), AIMessage(""))
