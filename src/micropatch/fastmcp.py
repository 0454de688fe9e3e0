"""The gate in a FastMCP server or proxy: `server.add_middleware(ToolGate(repair=...))`."""

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from copy import deepcopy
from typing import Any, NoReturn

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.providers.addressing import parse_hashed_backend_name
from fastmcp.server.providers.aggregate import AggregateProvider
from fastmcp.server.providers.fastmcp_provider import FastMCPProviderTool
from fastmcp.tools import FunctionTool, Tool, ToolResult
from fastmcp.tools.tool_transform import TransformedTool
from fastmcp.utilities.versions import VersionSpec, parse_version_key

from .schemas.errors import ContractTypeError
from .streams.found_tools import FoundTools, ToolSchema, plain
from .streams.loader.definitions import field
from .streams.tool_calls import ToolCall
from .streams.tools import Tools

__all__ = ["ToolGate"]

_DOWN = "the server that has the tools cannot be reached; try again later"
# The gate, name and arguments of a call that was accepted and is on its way under its right name.
_renamed: ContextVar[object] = ContextVar("micropatch_renamed", default=None)


class ToolGate(Middleware):
    """Gates the calls to a server's tools. Takes the keys of `Tools.define`, or a `Tools`."""

    def __init__(self, tools: Tools | None = None, /, **keys: Any) -> None:
        self._found: FoundTools[ToolSchema] = FoundTools(lambda schema: schema, tools, keys)
        self._contract_types = self._found.contract_types

    async def on_list_tools(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, Sequence[Tool]]
    ) -> Sequence[Tool]:
        if not await self._check_policy(_server(context)):
            raise ToolError(f"No tools can be listed: {_DOWN}.")
        return await call_next(context)

    async def on_call_tool(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, ToolResult]
    ) -> ToolResult:
        server, message = _server(context), context.message
        if _renamed.get() == (self, message.name, message.arguments):
            return await call_next(context)
        call = ToolCall(None, message.name, message.arguments or {}, None)
        if not await self._check_policy(server):
            await self._refuse(call, _DOWN)
        version = _version(message)
        tool = await _tool(server, call.name, version)
        if not await _is_function(tool):
            # A proxy remembers its backend's tools for minutes. Listing them brings it up to date.
            is_up = await _list_afresh(server)
            tool = await _tool(server, call.name, version)
            if tool is None and not is_up:
                await self._refuse(call, _DOWN)
        meant = None
        if tool is not None:
            call.name, offered = tool.name, {}
        else:  # only the tools that this client can list are candidates, or named in feedback
            offered = await _schemas([t for t in await server.list_tools() if t.name != call.name])
            if meant := self._found.tool_for(call.name, offered):
                tool = await _tool(server, meant, version)
                del offered[meant]  # the list has its newest version
        if tool is not None:
            offered |= await _schemas([tool])
            if (newest := _newer_version(tool)) and not self._found.ready:
                await self._refuse(call, f"only version {newest} has a known schema; call that")
        outcome = await self._found.arepair(call, offered, "", context)
        if not outcome.accepted:
            raise ToolError(outcome.feedback)
        if meant:
            return await self._call_renamed(server, meant, plain(outcome), version)
        if outcome.repairs:
            context = context.copy(message=message.model_copy(update={"arguments": plain(outcome)}))
        return await call_next(context)

    async def _call_renamed(
        self, server: FastMCP[Any], name: str, arguments: dict[str, Any], version: Any
    ) -> ToolResult:
        """Through all the middleware again, since some may allow or deny a tool by its name."""
        token = _renamed.set((self, name, deepcopy(arguments)))
        try:
            return await server.call_tool(name, arguments, version=version)
        finally:
            _renamed.reset(token)

    async def _check_policy(self, server: FastMCP[Any]) -> bool:
        """False if the policy does not fit the tools because a backend is down."""
        if self._found.checked:
            return True
        tools = await server.list_tools(run_middleware=False)
        # A server that offers a search in place of its list still serves each tool by name.
        named = [await server.get_tool(name) for name in self._found.named]
        offered = await _schemas([tool for tool in (*tools, *named) if tool])
        try:
            await asyncio.to_thread(self._found.check, offered)
        except ContractTypeError:
            if await _list_afresh(server):
                raise
            return False
        return True

    async def _refuse(self, call: ToolCall, why: str) -> NoReturn:
        await self._found.refuse_unchecked(call, why)
        raise ToolError(f"Nothing was done: {why}.")


def _server(context: MiddlewareContext[Any]) -> FastMCP[Any]:
    if context.fastmcp_context is None:
        raise ToolError("The call could not be checked, since it belongs to no server.")
    return context.fastmcp_context.fastmcp


def _version(message: Any) -> VersionSpec | None:
    asked = field(field(message.meta, "fastmcp"), "version")
    return VersionSpec(**{"eq": asked} if isinstance(asked, str) else asked) if asked else None


async def _tool(server: FastMCP[Any], name: str, version: VersionSpec | None) -> Tool | None:
    """The tool that the server would run: of the version asked for, or an app's own."""
    tool = await server.get_tool(name, version)
    if tool is None and (hashed := parse_hashed_backend_name(name)):
        return await server.get_tool_by_hash(*hashed, version=version)
    return tool


def _newer_version(tool: Tool) -> str | None:
    """A backend lists only a tool's newest version, and a proxy gives older ones that schema."""
    listed = field(field(tool.meta, "fastmcp"), "versions") or ()
    newest: str | None = max(map(str, listed), key=parse_version_key, default=None)
    return (
        newest if newest and parse_version_key(newest) > parse_version_key(tool.version) else None
    )


async def _list_afresh(provider: Any) -> bool:
    """Whether every backend answered. A server's own list leaves out those that did not."""
    inner = getattr(provider, "_inner", None) or getattr(provider, "server", None)
    if inner is not None:  # under a namespace, or mounted
        return await _list_afresh(inner)
    if isinstance(provider, AggregateProvider):
        return all(await asyncio.gather(*map(_list_afresh, provider.providers)))
    try:
        await provider.list_tools()
    except Exception:
        return False
    return True


async def _schemas(tools: Sequence[Tool]) -> dict[str, ToolSchema]:
    return {tool.name: ToolSchema(tool.parameters, await _is_function(tool)) for tool in tools}


async def _is_function(tool: Tool | None) -> bool:
    """Whether a Python function in this process is behind the tool."""
    if isinstance(tool, TransformedTool):
        return await _is_function(tool.parent_tool)
    if isinstance(tool, FastMCPProviderTool):  # of a mounted server
        version = VersionSpec(eq=tool.version) if tool.version else None
        return await _is_function(await tool._server.get_tool(tool._original_name, version))
    return isinstance(tool, FunctionTool)
