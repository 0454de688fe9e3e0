"""The gate in a LangChain agent: `create_agent(..., middleware=[ToolGate(repair=...)])`."""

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

from .router.deterministic.tool_calls import RepeatFinder, read_json, with_unique_ids
from .schemas.errors import ContractTypeError
from .schemas.json.values import dumps
from .schemas.outcome import Outcome
from .streams.found_tools import FoundTools, ToolSchema, plain
from .streams.loader.definitions import field, qualified, tool_in
from .streams.tool_calls import THINKING, ToolCall, finish_of, namespace_of, reason_for
from .streams.tool_history import after_fallback, history_name
from .streams.tools import Tools

__all__ = ["ToolGate"]

_TEXTS = "micropatch_call_texts"  # a key of `additional_kwargs`, until the reply is gated
_AS_WRITTEN = "micropatch_arguments"  # a key of `response_metadata`: what to show the model, by id
_CALL_BLOCKS = ("function_call", "tool_use", "tool_call", "invalid_tool_call")


class ToolGate(AgentMiddleware[Any, Any]):
    """Gates an agent's tool calls. Takes the keys of `Tools.define`, or a `Tools`."""

    def __init__(self, tools: Tools | None = None, /, **keys: Any) -> None:
        self._found = FoundTools(_schema, tools, keys)
        self._contract_types = self._found.contract_types

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        turn = _Turn(request, self._found)
        with turn.listening():
            response = handler(turn.followed(_for_the_model(request)))
        for call in turn.calls(response):
            turn.settle(call, self._found.repair(call, turn.offered, turn.asked, request))
        return turn.gated(response)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if self._found.checked:
            turn = _Turn(request, self._found)
        else:  # the first turn reads every tool's schema
            turn = await asyncio.to_thread(_Turn, request, self._found)
        with turn.listening():
            response = await handler(turn.followed(_for_the_model(request)))
        for call in turn.calls(response):
            turn.settle(call, await self._found.arepair(call, turn.offered, turn.asked, request))
        return turn.gated(response)


class _Turn(BaseCallbackHandler):
    """One reply of the model. It is a callback too, so as to hear a streamed call's own text.

    LangChain closes that or drops its end until it is JSON, so a broken call looks whole.
    """

    run_inline = raise_error = True

    def __init__(self, request: ModelRequest, found: FoundTools[Any]) -> None:
        self._found, self._request, self._first_offered = found, request, _tools(request)
        with suppress(ContractTypeError):  # the policy may name a tool that later middleware adds
            found.check(self._first_offered)
        asked = [each for each in request.messages if isinstance(each, HumanMessage)]
        self.asked = str(asked[-1].text) if asked else ""
        self._chunks: dict[UUID, list[AIMessageChunk]] = {}
        self._parsed: list[Any] = []  # the calls to gate, as LangChain read them
        self._settled: dict[int, list[Any]] = {}  # what became of each, by its position there
        self._repeats = RepeatFinder()
        self._hidden: dict[str | None, Any] = {}
        self._calls: list[Any] = []
        self._invalid: list[Any] = []
        self._refusals: list[ToolMessage] = []

    @cached_property
    def offered(self) -> dict[str, Any]:
        """The tools that the model was shown, once it has answered."""
        return _tools(self._request)

    def followed(self, request: ModelRequest) -> ModelRequest:
        """A copy of the request that tells this turn what later middleware makes of it."""
        self._request = copy = request.override(model=_keeping_text(request.model))
        override = copy.override
        vars(copy)["override"] = lambda **changes: self.followed(override(**changes))
        return copy

    def check_policy(self) -> None:
        if not self._found.checked:
            self._found.check(self._first_offered | _tools(self._request))

    def on_chat_model_start(self, *given: Any, **_: Any) -> None:
        self.check_policy()

    @contextmanager
    def listening(self) -> Iterator[None]:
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
        self.check_policy()  # middleware that retries a model may have swallowed the error
        reply, wanted = _reply(response), self._request.response_format
        shape: Any = getattr(wanted, "schema", wanted)
        outputs = {spec.name for spec in ToolStrategy(shape).schema_specs} if shape else set()
        # LangChain has dealt with the calls for structured output already.
        self._calls = [call for call in reply.tool_calls if call["name"] in outputs]
        self._invalid = [call for call in reply.invalid_tool_calls if call["name"] in outputs]
        self._parsed = [
            call
            for call in (*reply.tool_calls, *reply.invalid_tool_calls)
            if call["name"] not in outputs
        ]
        ended = "refusal" if reply.additional_kwargs.get("refusal") else None
        ended = ended or finish_of(reply.response_metadata)
        only_text = all(_kind(block) in ("text", *THINKING) for block in _blocks(reply))
        is_output = self._calls or self._invalid or response.structured_response is not None
        text = str(reply.text) if only_text and not is_output else ""
        calls = list(self._as_written(reply, ended))
        return with_unique_ids(self._found.calls_in(calls, text, ended, self.offered))

    def _as_written(self, reply: AIMessage, ended: str | None) -> Iterator[ToolCall]:
        written, withdrawn = list(self._written(reply)), _before_fallback(reply)
        # LangChain would run its own `search` for `billing.search`, so the gate gets the full name.
        notes = [*_blocks(reply), *reply.additional_kwargs.get(_TEXTS, ())]
        spaces = {field(each, "call_id", "id"): ns for each in notes if (ns := _namespace(each))}
        # The two lists hide the order. A cut leaves a call unparseable, or with no arguments yet.
        ends = reply.invalid_tool_calls[-1:]
        lasts = [*ends, *(c for c in reply.tool_calls[-1:] if not (ends and c["args"]))]
        for position, call in enumerate(self._parsed):
            if found := next((each for each in written if each[0] == call), None):
                written.remove(found)
            raw = (found and found[1]) or call["args"] or {}
            reason = reason_for(ended, last=any(call is each for each in lasts))
            reason = "fallback" if call["id"] in withdrawn else reason
            name = qualified(spaces.get(call["id"]), call["name"] or "")
            yield ToolCall(call["id"], name, raw, reason, position=position)

    def settle(self, call: ToolCall, outcome: Outcome) -> None:
        """A call that has an answer does not run. Left among the invalid, it would end the run."""
        if self._repeats.is_repeat(call, outcome):
            return
        if not call.found_in:
            own = self._parsed[call.position]["args"]
        elif isinstance(own := read_json(call.arguments), dict):
            own = json.loads(dumps(own))
        own = own if isinstance(own, dict) else {}
        is_new = outcome.accepted and (outcome.repairs or isinstance(call.arguments, str))
        name, args = history_name(outcome), plain(outcome) if is_new else own
        self._calls.append({"name": name, "args": args, "id": call.id, "type": "tool_call"})
        shown = own if outcome.private else args  # a repair may have put in a private value
        if shown != args:
            self._hidden[call.id] = shown
        self._settled.setdefault(call.position, []).append(self._calls[-1] | {"args": shown})
        if not outcome.accepted:
            self._refusals.append(
                ToolMessage(outcome.feedback, tool_call_id=call.id, name=name, status="error")
            )

    def gated(self, response: ModelResponse) -> ModelResponse:
        reply = _reply(response)
        notes = {key: value for key, value in reply.additional_kwargs.items() if key != _TEXTS}
        changes = {"tool_calls": self._calls, "invalid_tool_calls": self._invalid}
        new = reply.model_copy(update=changes | {"additional_kwargs": notes})
        if self._hidden:
            new.response_metadata = reply.response_metadata | {_AS_WRITTEN: self._hidden}
        if self._settled and not self._parsed:  # the calls were its text
            new.content = [block for block in _blocks(reply) if _kind(block) != "text"] or ""
        elif _blocks(reply):
            new.content = after_fallback(list(self._mended_blocks(reply)))
        result = [new if each is reply else each for each in response.result]
        return replace(response, result=[*result, *self._refusals])

    def _mended_blocks(self, reply: AIMessage) -> Iterator[Any]:
        """Some providers' calls are in the content too, and the next request is built from that."""
        left = dict(enumerate(self._parsed))
        for block in _blocks(reply):
            id = field(block, "call_id", "id")
            position = next((at for at, call in left.items() if call["id"] == id), None)
            if position is None or _kind(block) not in _CALL_BLOCKS:
                yield block
                continue
            parsed, calls = left.pop(position), self._settled.get(position, [])
            if calls == [parsed]:
                yield block
                continue
            for call in calls:
                yield _block_for(block, call)
                block = {"type": block["type"]}  # only one of them may have the item's id

    def _written(self, reply: AIMessage) -> Iterator[tuple[Any, str | None]]:
        """Each call as LangChain parsed it, with its text, where a stream or the reply has that."""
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
    """A copy of an OpenAI-style model that keeps each call's text, which it would discard."""
    if not hasattr(type(model), "_create_chat_result") or isinstance(model, _KeepsText):
        return model
    copy = model.model_copy()
    object.__setattr__(copy, "__class__", _class_keeping_text(type(model)))
    return copy


@cache
def _class_keeping_text(kind: type) -> type:
    return type(kind.__name__, (_KeepsText, kind), {"__module__": kind.__module__})


class _KeepsText:
    """Overrides a model's methods, so that its messages have their calls' text under `_TEXTS`."""

    def _create_chat_result(self, response: Any, *given: Any, **named: Any) -> Any:
        result = super()._create_chat_result(response, *given, **named)  # type: ignore[misc]
        for made, choice in zip(result.generations, field(response, "choices") or (), strict=False):
            _keep_texts(made.message, field(field(choice, "message"), "tool_calls") or ())
        return result

    # On the Responses API the text is in the content, until LangChain converts that.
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
        """The `v0` form drops a reply's call items, so `_with_texts` converts to it afterwards."""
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
    """Those of a provider's calls whose arguments are text, as LangChain's chunks."""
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
    """LangChain's own form of content wraps a block that it does not know."""
    return "text" if isinstance(block, str) else field(field(block, "value") or block, "type")


def _before_fallback(reply: AIMessage) -> set[str]:
    """The ids of what a model wrote before it declined and Anthropic went on with another."""
    blocks = _blocks(reply)
    last = max((at for at, block in enumerate(blocks) if _kind(block) == "fallback"), default=0)
    return {id for block in blocks[:last] if (id := field(block, "id"))}


def _block_for(block: dict[str, Any], call: dict[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in block.items() if k not in ("partial_json", "error")}
    if call["name"] != block.get("name"):  # a mended name has the namespace in it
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
    """With one answer to each call, and without the private values that repairs put in.

    A person who rejects a refused call answers it a second time, which providers refuse.
    """
    messages, answered = [], set[str]()
    for message in request.messages:
        if not isinstance(message, ToolMessage):
            answered.clear()
        elif message.tool_call_id in answered:
            continue
        else:
            answered.add(message.tool_call_id)
        if isinstance(message, AIMessage) and (own := message.response_metadata.get(_AS_WRITTEN)):
            calls = [{**c, "args": own.get(c["id"], c["args"])} for c in message.tool_calls]
            message = message.model_copy(update={"tool_calls": calls})
        messages.append(message)
    return request.override(messages=messages)


def _reply(response: ModelResponse) -> AIMessage:
    return next((m for m in reversed(response.result) if isinstance(m, AIMessage)), AIMessage(""))


def _schema(tool: Any) -> ToolSchema:
    definition = convert_to_openai_tool(tool) if isinstance(tool, BaseTool) else tool
    schema = next((schema for _, schema in tool_in(definition)), {"type": "object"})
    return ToolSchema(schema, isinstance(tool, BaseTool) and not isinstance(tool.args_schema, dict))
