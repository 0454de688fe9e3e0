"""The library's face for an agent's tools."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Self, SupportsIndex, overload

from ..router.deterministic.text_calls import calls_in_text
from ..router.deterministic.tool_calls import (
    RepeatFinder,
    ToolCall,
    unpack_parallel,
    without_repeats,
)
from ..router.loop import Loop
from ..router.round import RoundStore
from ..router.validator.admit import stopped_call
from ..schemas.event import EventSink
from ..schemas.finish import is_cut_off
from ..schemas.json.values import Json
from ..schemas.model import Model
from ..schemas.outcome import Outcome, Reason
from .base_gate import BaseGate, Keep, Raw, Work, split_options, submit
from .loader import define_tools, load_types
from .tool_calls import Reply, read_reply
from .tool_history import message_to_keep


class Outcomes(list[Outcome]):
    """A message's outcomes, in order. A call's id is an index too."""

    __slots__ = ("_reply", "_results")

    def __init__(
        self, outcomes: Iterable[Outcome], reply: Reply, calls: Iterable[ToolCall]
    ) -> None:
        self._reply, self._results = reply, list(zip(calls, outcomes, strict=True))
        if len(self._results) > 1:
            repeats = RepeatFinder()
            self._results = [each for each in self._results if not repeats.is_repeat(*each)]
        super().__init__(outcome for _, outcome in self._results)

    @property
    def message(self) -> Any:
        """The assistant's message to keep in the history, with a call for each outcome.

        It is plain data in the provider's own form. For OpenAI's Responses it is a list of items.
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
    """A gate for each of an agent's tools, which is a contract type under the tool's name.

    The options are those of `Gate`. A call to an unknown tool fails closed.
    """

    @classmethod
    def define(
        cls, tools: Any, *, each: Mapping[str, Mapping[str, Any]] | None = None, **keys: Any
    ) -> Self:
        """From OpenAI's, Anthropic's or MCP's definitions, or a dict of models or schemas.

        `keys` are those of `Gate.define`, and hold for every tool. `each` lays further keys over
        them, by tool. Raises ContractTypeError.
        """
        policy, options = split_options(keys)
        return cls(define_tools(tools, policy, each), **options)

    @classmethod
    def load(
        cls,
        type: str | PathLike[str],
        *,
        patch_model: Model | str | None = None,
        primary_model: Model | str | None = None,
        second_model: Model | str | None = None,
        sinks: Iterable[EventSink] = (),
        store: RoundStore | None = None,
        loop: Loop | None = None,
        keep: Keep | None = None,
    ) -> Self:
        """From a YAML file with `tools`, or a folder of types. Raises ContractTypeError."""
        return cls(
            load_types([type]),
            patch_model=patch_model,
            primary_model=primary_model,
            second_model=second_model,
            sinks=sinks,
            store=store,
            loop=loop,
            keep=keep,
        )

    def repair(
        self,
        name: str,
        arguments: Raw | None,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome:
        """The verdict on one call's arguments. None is no arguments, as in MCP."""
        raw = {} if arguments is None else arguments
        return self._verdict(self._submit_call(ToolCall(id, name, raw, finish_reason), context))

    async def arepair(
        self,
        name: str,
        arguments: Raw | None,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
        id: str | None = None,
    ) -> Outcome:
        """As `repair`, awaiting any model call."""
        raw = {} if arguments is None else arguments
        return await self._averdict(
            self._submit_call(ToolCall(id, name, raw, finish_reason), context)
        )

    def repair_calls(
        self,
        message: Any,
        *,
        context: Mapping[str, Json] | None = None,
        finish_reason: str | None = None,
    ) -> Outcomes:
        """An outcome for each call in a reply, in order, with the call's id as its own.

        Pass the whole reply where you can, since that has the provider's finish reason.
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
        """As `repair_calls`. The calls that need a model wait for it side by side."""
        reply = read_reply(message, finish_reason)
        calls = self._calls_in(reply)
        works = [self._submit_call(call, context) for call in calls]
        return Outcomes(await asyncio.gather(*map(self._averdict, works)), reply, calls)

    @cached_property
    def _mends_calls(self) -> bool:
        return any(each.policy.mends_calls for each in self._flow.types.values())

    def _calls_in(self, reply: Reply) -> list[ToolCall]:
        types = self._flow.types
        calls = without_repeats(reply.calls, types)
        if not self._mends_calls:
            return calls
        if not calls:
            calls = calls_in_text(
                reply.text, reply.finish_reason, types, lambda n: types[n].outline
            )
        return unpack_parallel(calls, types)

    def _submit_call(self, call: ToolCall, context: Mapping[str, Json] | None) -> Work:
        ended = call.finish_reason
        submission, fault = submit(named(call.name), call.arguments, context, ended, call.id)
        submission.found_in = call.found_in
        if fault:
            return self._flow.give_up(submission, Reason.BAD_INPUT, fault, 0.0)
        # The validator refuses a tool's stopped call, but a type from a folder is not known as one.
        if is_cut_off(ended) and (used := self._flow.type_of(submission.type)) and not used.is_tool:
            return self._flow.give_up(submission, Reason.UNREADABLE, stopped_call(submission), 0.0)
        return submission


def named(name: object) -> str:
    """Text that a record can hold. None is no name, also where there is only one tool."""
    text = name if isinstance(name, str) else str(name or "")
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
