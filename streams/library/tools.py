"""`Tools`, the library's entry point for an agent's tool calls."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self, SupportsIndex, overload

from ...router.deterministic.tool_calls import (
    RepeatFinder,
    ToolCall,
    calls_in_text,
    unpack_parallel,
    without_repeats,
)
from ...router.validator.validate import stopped_call
from ...schemas.json.values import Json
from ...schemas.outcome import Outcome, Reason
from ...schemas.submission import is_cut_off
from ..loader.tool_set import ToolPolicy, read_definitions
from .gate import BaseGate, Raw, Work, make_submission, split_options
from .messages import ProviderReply, message_to_keep, read_reply


class Outcomes(list[Outcome]):
    """The outcomes of a message's tool calls, in order. It can also be indexed by a call's id."""

    __slots__ = ("_reply", "_results")

    def __init__(
        self, outcomes: Iterable[Outcome], reply: ProviderReply, calls: Iterable[ToolCall]
    ) -> None:
        self._reply, self._results = reply, list(zip(calls, outcomes, strict=True))
        if len(self._results) > 1:
            repeats = RepeatFinder()
            self._results = [each for each in self._results if not repeats.is_repeat(*each)]
        super().__init__(outcome for _, outcome in self._results)

    @property
    def message(self) -> Any:
        """The assistant's message with the repaired calls, to append to the conversation history.

        It is plain data in the provider's own format. For OpenAI's Responses it is a list of items.
        """
        return message_to_keep(self._reply, self._results)

    @overload
    def __getitem__(self, index: SupportsIndex | str) -> Outcome: ...

    @overload
    def __getitem__(self, index: slice) -> list[Outcome]: ...

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        found = [outcome for outcome in self if outcome.id == index]
        if len(found) != 1:
            raise KeyError(f"{len(found)} calls have the id {index!r}")
        return found[0]


class Tools(BaseGate):
    """Validates and repairs an agent's tool calls. Each tool is a contract type of its own.

    The options are the same as for `Gate`. A call to an unknown tool is refused.
    """

    @classmethod
    def define(
        cls, tools: Any, *, each: Mapping[str, Mapping[str, Any]] | None = None, **keys: Any
    ) -> Self:
        """Make a tool set from OpenAI, Anthropic or MCP tools, or a dict of models or schemas.

        `keys` are the same as for `Gate.define`, and apply to every tool. `each` maps a tool's name
        to extra keys for that tool. Raises ContractTypeError.
        """
        policy, options = split_options(keys)
        return cls(ToolPolicy(policy, each).types(read_definitions(tools)), **options)

    def repair(
        self,
        name: str,
        arguments: Raw | None,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome:
        """Validate and repair one call's arguments. None means no arguments, as in MCP."""
        call = ToolCall(id, name, {} if arguments is None else arguments, finish_reason)
        return self._verdict(self._submit_call(call, context))

    async def arepair(
        self,
        name: str,
        arguments: Raw | None,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome:
        """Like `repair`, but awaits any model call."""
        call = ToolCall(id, name, {} if arguments is None else arguments, finish_reason)
        return await self._averdict(self._submit_call(call, context))

    def repair_calls(
        self,
        message: Any,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
    ) -> Outcomes:
        """Return an outcome for each tool call in a reply. Each outcome has its call's id.

        Pass the whole reply if you can, because it includes the provider's finish reason.
        """
        reply = read_reply(message, finish_reason)
        calls = self._calls_in(reply)
        outcomes = [self._verdict(self._submit_call(call, context)) for call in calls]
        return Outcomes(outcomes, reply, calls)

    async def arepair_calls(
        self,
        message: Any,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
    ) -> Outcomes:
        """Like `repair_calls`, but calls that need a model are repaired concurrently."""
        reply = read_reply(message, finish_reason)
        calls = self._calls_in(reply)
        works = [self._submit_call(call, context) for call in calls]
        return Outcomes(await asyncio.gather(*map(self._averdict, works)), reply, calls)

    @cached_property
    def _mends_calls(self) -> bool:
        return any(each.policy.mends_calls for each in self._flow.types.values())

    def _calls_in(self, reply: ProviderReply) -> list[ToolCall]:
        types = self._flow.types
        calls = without_repeats(reply.calls, types)
        if not self._mends_calls:
            return calls
        if not calls:
            calls = calls_in_text(
                reply.text, reply.finish_reason, types, lambda n: types[n].schema_index
            )
        return unpack_parallel(calls, types)

    def _submit_call(self, call: ToolCall, context: Mapping[str, Json] | None) -> Work:
        finish_reason = call.finish_reason
        submission, fault = make_submission(
            utf8_safe(call.name), call.arguments, context, finish_reason, call.id
        )
        submission.found_in = call.found_in
        if fault:
            return self._flow.give_up(submission, Reason.BAD_INPUT, fault, 0.0)
        # The validator refuses a cut-off call only for types that are marked as tools. Types that
        # were loaded from a folder lack that mark, so we refuse their cut-off calls here.
        if (
            is_cut_off(finish_reason)
            and (used := self._flow.type_of(submission.type))
            and not used.is_tool
        ):
            return self._flow.give_up(submission, Reason.UNREADABLE, stopped_call(submission), 0.0)
        return submission


def utf8_safe(name: object) -> str:
    """Convert a value to text that UTF-8 can encode, by escaping any lone surrogates.

    None becomes "". A type of None means "use the only type", so a call with no name would
    otherwise be accepted by a set that has just one tool.
    """
    text = name if isinstance(name, str) else str(name or "")
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
