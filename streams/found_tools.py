"""What the adapters share: a policy for tools whose schemas are known only once an agent runs."""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from ..router.deterministic.text_calls import calls_in_text
from ..router.deterministic.tool_calls import ToolCall, unpack_parallel, without_repeats
from ..router.steps import refuse
from ..router.validator.admit import unknown_type
from ..router.validator.tool_names import tool_named
from ..schemas.contract_type import ContractType
from ..schemas.errors import ContractTypeError, describe_error
from ..schemas.issue import Issue
from ..schemas.json.values import Json, as_json
from ..schemas.json_schema.schema_index import Outline
from ..schemas.outcome import Outcome, Reason
from .base_gate import Work, guarded, opened, split_options, submit
from .files.seen_tools import SeenTools
from .loader.define import shape_of
from .loader.tool_set import ToolPolicy
from .tools import Tools, named

T = TypeVar("T")
"""A tool as the framework has it."""

# JSON Schema's formats are narrower than what tools take, so an adapter checks these instead.
_ANY_TOOL = {
    "uri": "iri",
    "uri-reference": "iri-reference",
    "email": "idn-email",
    "duration": "iso-duration",
}
# pydantic writes `date-time` also where it needs no UTC offset, and checks the offset itself.
_PYDANTIC_TOOL = _ANY_TOOL | {
    "uri": "lax-uri",
    "uuid": "lax-uuid",
    "duration": "lax-duration",
    "date-time": "iso-date-time",
    "time": "iso-time",
}


class ToolSchema(NamedTuple):
    schema: Json
    by_pydantic: bool
    """Whether pydantic wrote the schema, and validates the arguments after the gate."""

    def widened(self) -> Json:
        return _with_formats(self.schema, _PYDANTIC_TOOL if self.by_pydantic else _ANY_TOOL)


class FoundTools(Generic[T]):
    """`keys` are those of `Tools.define`, and `context`. A `ready` tool set stands for the rest."""

    def __init__(
        self, schema_of: Callable[[T], ToolSchema], ready: Tools | None, keys: Mapping[str, Any]
    ) -> None:
        rest = dict(keys)
        self._context = rest.pop("context", None) or {}
        if not (callable(self._context) or isinstance(self._context, Mapping)):
            raise TypeError(f"context: expected a dict or a function, got {self._context!r:.80}")
        if inspect.iscoroutinefunction(self._context):
            raise TypeError("context: expected a plain function, not `async def`")
        if not isinstance(ready, Tools | None):
            raise TypeError(f"expected what Tools.define or Tools.load gives, got {ready!r:.80}")
        if ready is not None and rest:
            raise TypeError(f"{', '.join(rest)}: give this to the tool set, which has the policy")
        each = rest.pop("each", None)
        shared, options = split_options(rest)
        options["sinks"] = tuple(options.get("sinks", ()))
        options |= {name: opened(each) for name, each in options.items() if name.endswith("_model")}
        self._schema_of, self.ready, self._options = schema_of, ready, options
        self._policy, self._no_tools = ToolPolicy(shared, each), Tools({}, **options)
        self._seen = None
        if isinstance(keep := options.get("keep"), str | PathLike):
            options["keep"] = keep = Path(keep).absolute()
            self._seen = SeenTools(keep) if keep.is_file() else None
        self._gate = lru_cache(maxsize=1024)(self._new_gate)
        self._compiled: set[object] = set()  # tools whose schema, which may be large, was read
        self.checked, self.named = ready is not None, tuple(self._policy.each)
        self.mends_calls = ready._mends_calls if ready else self._policy.mends_calls

    def check(self, offered: Mapping[str, T]) -> None:
        """Check the policy against all the tools, until that has passed once."""
        if self.checked or not (offered or self._policy.each):
            return
        schemas = {name: self._schema_of(tool).widened() for name, tool in offered.items()}
        # A schema that cannot be read stops the calls of its own tool, and no others.
        usable = {name: schema for name, schema in schemas.items() if _loads(schema)}
        if usable or self._policy.each:
            self._policy.types(schemas)
            self._save(usable)
            self.checked = True

    def calls_in(
        self, calls: list[ToolCall], text: str, ended: str | None, offered: Mapping[str, T]
    ) -> list[ToolCall]:
        """The calls that a reply stands for. `text` is read only if the reply has none."""
        calls = without_repeats(calls, offered)
        if not (self.mends_calls and offered):
            return calls
        if not calls:
            calls = calls_in_text(text, ended, offered, lambda name: self._outline(name, offered))
        return unpack_parallel(calls, offered)

    def tool_for(self, written: str, offered: Mapping[str, T]) -> str | None:
        """The offered tool that a name stands for, if the policy allows that reading."""
        if (name := tool_named(written, offered)) is None:
            return None
        if self.ready is None and name == written:
            return name
        with suppress(ContractTypeError):
            gate = self.ready or self._gate_for(named(name), offered[name])
            # A ready set may have another tool that the name resembles.
            if (used := gate._flow.type_of(named(written))) and used.name == named(name):
                return name
        return None

    def _outline(self, name: str, offered: Mapping[str, T]) -> Outline:
        with suppress(ContractTypeError, KeyError):  # then its calls are refused in any case
            gate = self.ready or self._gate_for(named(name), offered[name])
            return gate._contract_types()[named(name)].outline
        return Outline({})

    def repair(
        self, call: ToolCall, offered: Mapping[str, T], request: str, run: object
    ) -> Outcome:
        """`run` is the framework's own context, for a function given as `context`."""
        gate, work = self._submit(call, offered, request, run)
        return gate._verdict(work)

    async def arepair(
        self, call: ToolCall, offered: Mapping[str, T], request: str, run: object
    ) -> Outcome:
        if not self.ready and call.name in offered and call.name not in self._compiled:
            with suppress(Exception):  # `_submit` meets the same fault, and reports it
                await asyncio.to_thread(self._gate_for, named(call.name), offered[call.name])
            self._compiled.add(call.name)
        gate, work = self._submit(call, offered, request, run)
        return await gate._averdict(work)

    async def refuse_unchecked(self, call: ToolCall, why: str) -> None:
        """Record a call whose tool's schema cannot be had, so that any value may be private."""
        issue = _not_checked(named(call.name), why)
        gate, work = self._refusal(call, {}, Reason.INTERNAL_ERROR, issue, private=True)
        await gate._averdict(work)

    def contract_types(self) -> Mapping[str, ContractType]:
        if self.ready is not None:
            return self.ready._contract_types()
        if self._seen is None or not self._seen.path.exists():
            raise ContractTypeError(
                "an adapter finds its tools when the agent runs; give it `keep=FILE` and run the "
                "agent once, which saves their schemas beside that file"
            )
        return {name: self._policy.type(name, each) for name, each in self._seen.read().items()}

    def _submit(
        self, call: ToolCall, offered: Mapping[str, T], request: str, run: object
    ) -> tuple[Tools, Work]:
        name, context = named(call.name), {"request": named(request)} if request else {}
        try:
            own = self._context(run) if callable(self._context) else self._context
            context |= as_json(own or {})
            if (tool := self.tool_for(call.name, offered)) is not None:
                gate = self.ready or self._gate_for(named(tool), offered[tool])
                return gate, gate._submit_call(call, context)
            known = [n for n in offered if not self.ready or n in self.ready._contract_types()]
            reason, issue = Reason.UNKNOWN_TYPE, unknown_type(name, known)
        except Exception as error:  # a schema that cannot be read, or the user's own function
            why = str(error) if isinstance(error, ContractTypeError) else describe_error(error)
            reason, issue = Reason.INTERNAL_ERROR, _not_checked(name, why)
        return self._refusal(call, context, reason, issue, private=self._may_be_private(offered))

    def _refusal(
        self, call: ToolCall, context: Json, reason: Reason, issue: Issue, *, private: bool
    ) -> tuple[Tools, Work]:
        name = named(call.name)
        submission, _ = submit(name, call.arguments, context, call.finish_reason, call.id)
        return self.ready or self._no_tools, refuse(submission, reason, issue, private=private)

    def _may_be_private(self, offered: Mapping[str, T]) -> bool:
        """Whether any tool has private values. A call that fits no tool may be meant for that."""
        try:
            gates = [self.ready] if self.ready else []
            gates = gates or [self._gate_for(name, tool) for name, tool in offered.items()]
        except Exception:  # a schema that cannot be read
            return True
        return any(each.privacy for gate in gates for each in gate._contract_types().values())

    def _gate_for(self, name: str, tool: T) -> Tools:
        schema, by_pydantic = self._schema_of(tool)
        return self._gate(name, json.dumps(schema), by_pydantic)

    def _new_gate(self, name: str, schema: str, by_pydantic: bool) -> Tools:
        """By the schema's text, since a framework may change a tool from one step to the next."""
        shape = ToolSchema(json.loads(schema), by_pydantic).widened()
        gate = Tools({name: self._policy.type(name, shape)}, **self._options)
        self._save({name: shape})
        return gate

    def _save(self, schemas: Mapping[str, Json]) -> None:
        if self._seen is not None:
            guarded(self._seen.add)(schemas)


def plain(outcome: Outcome) -> dict[str, Any]:
    """An accepted call's arguments, as a framework would have parsed them."""
    arguments: dict[str, Any] = json.loads(outcome.text or b"")
    return arguments


def _not_checked(name: str, why: str) -> Issue:
    logging.getLogger("micropatch").error("a call to %s was not checked: %s", name, why)
    return Issue("internal_error", "", f"the call could not be checked: {why:.300}")


def _loads(schema: Json) -> bool:
    try:
        shape_of(schema)
    except ContractTypeError:
        return False
    return True


def _with_formats(node: Json, formats: Mapping[str, str]) -> Json:
    if isinstance(node, list):
        return [_with_formats(item, formats) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_formats(value, formats) for key, value in node.items()}
    if "string" in str(node.get("type")) and (wider := formats.get(str(node.get("format")))):
        copy["format"] = wider
    return copy
