"""What the adapters for pydantic-ai, LangChain and FastMCP have in common.

`Tools` needs every schema up front, but an adapter learns of its tools only when the agent runs,
and they can change from one step to the next. So an adapter passes the currently `offered` tools
with each call, and `AgentGate` builds and caches a gate for the tool that was called.
"""

import asyncio
import inspect
import json
import logging
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast

from ...router.deterministic.tool_calls import (
    ToolCall,
    calls_in_text,
    unpack_parallel,
    with_unique_ids,
    without_repeats,
)
from ...router.steps import refuse
from ...router.validator.validate import tool_named, unknown_type
from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError, describe_error
from ...schemas.issue import Issue
from ...schemas.json.values import Json, as_json
from ...schemas.json_schema.index import SchemaIndex
from ...schemas.outcome import Outcome, Reason
from ..loader.build import shape_of
from ..loader.files import error_context, read_data
from ..loader.tool_set import VERSION, ToolPolicy, read_definitions
from .gate import Work, as_model, logging_errors, make_submission, split_options
from .tools import Tools, utf8_safe

T = TypeVar("T")
"""The framework's own representation of a tool."""

ORIGINAL_ARGUMENTS = "micropatch_arguments"
"""The key under which an adapter saves a call's arguments as the model wrote them. The model is
later shown those, because the repaired arguments may hold a private value.
"""

# Tools usually accept more than JSON Schema's formats allow, such as an email address with accents.
# So an adapter replaces each format on the left with the looser one on the right.
_ANY_TOOL = {
    "uri": "iri",
    "uri-reference": "iri-reference",
    "email": "idn-email",
    "duration": "iso-duration",
}
# Tools that pydantic validates need even looser formats. For example, pydantic declares `date-time`
# even for a field that needs no UTC offset, and checks the offset itself where one is needed.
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
    """True if pydantic generated the schema, and validates the arguments after the gate."""

    def widened(self) -> Json:
        """Return the schema with its string formats replaced by the looser ones."""
        return _with_formats(self.schema, _PYDANTIC_TOOL if self.by_pydantic else _ANY_TOOL)


class Adapter:
    """The base class of each framework's `ToolGate`."""

    def __init__(self, tools: Tools | None = None, /, **keys: Any) -> None:
        self._gate: AgentGate[Any] = AgentGate(tools, keys, self._schema_of)

    @staticmethod
    def _schema_of(tool: Any) -> ToolSchema:
        """Return a tool's schema. Override this if the adapter's tools are not ToolSchemas."""
        return cast(ToolSchema, tool)

    def _contract_types(self) -> Mapping[str, ContractType]:
        """Return the types, for a command that was given this object as `--type module:name`."""
        return self._gate.contract_types()


class AgentGate(Generic[T]):
    """Applies one policy to the tools that an agent offers at run time.

    `keys` are the keys of `Tools.define`, plus `context`. If the user passes a `tool_set`, its
    policy and schemas are used instead, and `context` is the only key allowed.
    """

    def __init__(
        self, tool_set: Tools | None, keys: Mapping[str, Any], schema_of: Callable[[T], ToolSchema]
    ) -> None:
        rest = dict(keys)
        self._context = rest.pop("context", None) or {}
        if not (callable(self._context) or isinstance(self._context, Mapping)):
            raise TypeError(f"context: expected a dict or a function, got {self._context!r:.80}")
        if inspect.iscoroutinefunction(self._context):
            raise TypeError("context: expected a plain function, not `async def`")
        if not isinstance(tool_set, Tools | None):
            raise TypeError(f"expected what Tools.define or Tools.load gives, got {tool_set!r:.80}")
        if tool_set is not None and rest:
            raise TypeError(f"{', '.join(rest)}: give this to the tool set, which has the policy")
        each = rest.pop("each", None)
        shared, options = split_options(rest)
        options["sinks"] = tuple(options.get("sinks", ()))
        # Open each model once, so that all the tools' gates share its connections.
        options |= {key: as_model(options[key]) for key in options if key.endswith("_model")}
        self._schema_of, self.tool_set, self._options = schema_of, tool_set, options
        self._policy, self._no_tools = ToolPolicy(shared, each), Tools({}, **options)
        self._schema_file = None
        if isinstance(keep := options.get("keep"), str | PathLike):
            options["keep"] = keep = Path(keep).absolute()
            self._schema_file = _SchemaFile(keep) if keep.is_file() else None
        self._cached_gate = lru_cache(maxsize=1024)(self._new_gate)
        self._prepared: set[object] = set()  # the tools whose gate has been built once
        self.checked, self.named_tools = tool_set is not None, tuple(self._policy.each)
        self.mends_calls = tool_set._mends_calls if tool_set else self._policy.mends_calls

    def check(self, offered: Mapping[str, T]) -> None:
        """Check the policy against the schemas of the agent's tools. Skipped once it has passed."""
        if self.checked or not (offered or self._policy.each):
            return
        schemas = {name: self._schema_of(tool).widened() for name, tool in offered.items()}
        # An unreadable schema blocks only its own tool's calls, so it must not fail this check.
        usable = {name: schema for name, schema in schemas.items() if _is_readable(schema)}
        if usable or self._policy.each:
            self._policy.types(schemas)
            self._save(usable)
            self.checked = True

    def calls_in(
        self, calls: list[ToolCall], text: str, finish_reason: str | None, offered: Mapping[str, T]
    ) -> list[ToolCall]:
        """Return the calls to check, with unique ids. If there are none, look in `text`."""
        calls = without_repeats(calls, offered)
        if not (self.mends_calls and offered):
            return with_unique_ids(calls)
        if not calls:
            calls = calls_in_text(
                text, finish_reason, offered, lambda name: self._schema_index(name, offered)
            )
        return unpack_parallel(calls, offered)

    def tool_for(self, written: str, offered: Mapping[str, T]) -> str | None:
        """Return the tool that the model meant by `written`, or None if there is no such tool.

        A slightly wrong name is corrected if the policy allows.
        """
        if (name := tool_named(written, offered)) is None:
            return None
        if self.tool_set is None and name == written:
            return name
        with suppress(ContractTypeError):
            gate = self._gate_for(name, offered)
            # The user's tool set may have other tools, and might match the name to one of those.
            if (used := gate._flow.type_of(utf8_safe(written))) and used.name == utf8_safe(name):
                return name
        return None

    def _schema_index(self, name: str, offered: Mapping[str, T]) -> SchemaIndex:
        with suppress(ContractTypeError, KeyError):  # the tool's calls will be refused anyway
            gate = self._gate_for(name, offered)
            return gate._contract_types()[utf8_safe(name)].schema_index
        return SchemaIndex({})

    def repair(
        self, call: ToolCall, offered: Mapping[str, T], request: str, run: object
    ) -> Outcome:
        """Validate and repair one tool call.

        `request` is the user's last message. `run` is the framework's context object, which is
        passed to the user's `context` function.
        """
        gate, work = self._submit(call, offered, request, run)
        return gate._verdict(work)

    async def arepair(
        self, call: ToolCall, offered: Mapping[str, T], request: str, run: object
    ) -> Outcome:
        """Like `repair`, but async. The slow first build of a tool's gate runs on a thread."""
        if not self.tool_set and call.name in offered and call.name not in self._prepared:
            with suppress(Exception):  # `_submit` will hit the same error and report it
                await asyncio.to_thread(self._gate_for, call.name, offered)
            self._prepared.add(call.name)
        gate, work = self._submit(call, offered, request, run)
        return await gate._averdict(work)

    async def refuse_unchecked(self, call: ToolCall, why: str) -> None:
        """Record the refusal of a call whose schema is unavailable, hiding all its values."""
        issue = _not_checked(utf8_safe(call.name), why)
        gate, work = self._refusal(call, {}, Reason.INTERNAL_ERROR, issue, private=True)
        await gate._averdict(work)

    def contract_types(self) -> Mapping[str, ContractType]:
        if self.tool_set is not None:
            return self.tool_set._contract_types()
        if self._schema_file is None or not self._schema_file.path.exists():
            raise ContractTypeError(
                "an adapter finds its tools when the agent runs; give it `keep=FILE` and run the "
                "agent once, which saves their schemas beside that file"
            )
        schemas = self._schema_file.read()
        return {name: self._policy.type(name, schema) for name, schema in schemas.items()}

    def _submit(
        self, call: ToolCall, offered: Mapping[str, T], request: str, run: object
    ) -> tuple[Tools, Work]:
        name = utf8_safe(call.name)
        context = {"request": utf8_safe(request)} if request else {}
        try:
            own = self._context(run) if callable(self._context) else self._context
            context |= as_json(own or {})
            if (tool := self.tool_for(call.name, offered)) is not None:
                gate = self._gate_for(tool, offered)
                return gate, gate._submit_call(call, context)
            defined = self.tool_set._contract_types() if self.tool_set else offered
            known = [each for each in offered if each in defined]
            reason, issue = Reason.UNKNOWN_TYPE, unknown_type(name, known)
        except Exception as error:  # an unreadable schema, or an error in the user's `context`
            why = str(error) if isinstance(error, ContractTypeError) else describe_error(error)
            reason, issue = Reason.INTERNAL_ERROR, _not_checked(name, why)
        return self._refusal(call, context, reason, issue, private=self._may_be_private(offered))

    def _refusal(
        self, call: ToolCall, context: Json, reason: Reason, issue: Issue, *, private: bool
    ) -> tuple[Tools, Work]:
        name = utf8_safe(call.name)
        submission, _ = make_submission(name, call.arguments, context, call.finish_reason, call.id)
        return self.tool_set or self._no_tools, refuse(submission, reason, issue, private=private)

    def _may_be_private(self, offered: Mapping[str, T]) -> bool:
        """Whether any tool has private values, which a call to an unknown tool could contain."""
        try:
            gates = [self.tool_set] if self.tool_set else []
            gates = gates or [self._gate_for(name, offered) for name in offered]
        except Exception:  # an unreadable schema might have private values
            return True
        return any(each.privacy for gate in gates for each in gate._contract_types().values())

    def _gate_for(self, name: str, offered: Mapping[str, T]) -> Tools:
        """Return the user's tool set if there is one, and otherwise a gate for just this tool."""
        if self.tool_set is not None:
            return self.tool_set
        schema, by_pydantic = self._schema_of(offered[name])
        return self._cached_gate(utf8_safe(name), json.dumps(schema), by_pydantic)

    def _new_gate(self, name: str, schema: str, by_pydantic: bool) -> Tools:
        """Build one tool's gate. The schema is passed as text so that it can be a cache key."""
        shape = ToolSchema(json.loads(schema), by_pydantic).widened()
        gate = Tools({name: self._policy.type(name, shape)}, **self._options)
        self._save({name: shape})
        return gate

    def _save(self, schemas: Mapping[str, Json]) -> None:
        if self._schema_file is not None:
            logging_errors(self._schema_file.add)(schemas)


def accepted_arguments(outcome: Outcome) -> dict[str, Any]:
    """Return an accepted call's arguments as the plain dict that a framework expects."""
    arguments: dict[str, Any] = json.loads(outcome.text or b"")
    return arguments


def _not_checked(name: str, why: str) -> Issue:
    logging.getLogger("micropatch").error("a call to %s was not checked: %s", name, why)
    return Issue("internal_error", "", f"the call could not be checked: {why:.300}")


def _is_readable(schema: Json) -> bool:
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


class _SchemaFile:
    """The schemas that an adapter has seen, saved next to its outcomes for `verify`.

    The file is an ordinary list of tool definitions, so a type file can load it with `tools: FILE`.
    """

    def __init__(self, outcomes: Path) -> None:
        self.path = outcomes.with_name(f"{outcomes.stem}.tools.json")

    def read(self) -> dict[str, Json]:
        with error_context(self.path):
            return read_definitions(read_data(self.path))

    def add(self, schemas: Mapping[str, Json]) -> None:
        try:
            known = self.read()
        except ContractTypeError:
            if self.path.exists():
                raise
            known = {}
        if all(known.get(name) == schema for name, schema in schemas.items()):
            return
        tools = [{"name": n, "inputSchema": s} for n, s in {**known, **schemas}.items()]
        draft = self.path.with_name(f".{self.path.name}.{secrets.token_hex(4)}")
        draft.write_text(json.dumps({"version": VERSION, "tools": tools}, indent=2), "utf-8")
        draft.replace(self.path)
