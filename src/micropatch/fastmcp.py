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

from .router.deterministic.tool_calls import ToolCall
from .schemas.errors import ContractTypeError
from .streams.library.adapters import (
    Adapter,
    ToolSchema,
    accepted_arguments,
)
from .streams.loader.tool_set import field

__all__ = ["ToolGate"]

_DOWN = "the server that has the tools cannot be reached; try again later"
# Set while we dispatch an accepted call again under its corrected name, so that the gate recognizes
# the call and does not check it twice. The value is the gate, the name and the arguments.
_renamed: ContextVar[object] = ContextVar("micropatch_renamed", default=None)


class ToolGate(Adapter, Middleware):
    """Gates the calls to a server's tools. Takes the keys of `Tools.define`, or a `Tools`."""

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
            # A proxy caches its backend's tools for minutes. Listing them refreshes that cache.
            is_up = await _refresh_tools(server)
            tool = await _tool(server, call.name, version)
            if tool is None and not is_up:
                await self._refuse(call, _DOWN)
        corrected = None
        if tool is not None:
            call.name, offered = tool.name, {}
        else:
            # Use only the tools that this client can list, so that feedback reveals no hidden one.
            offered = await _schemas([t for t in await server.list_tools() if t.name != call.name])
            if corrected := self._gate.tool_for(call.name, offered):
                tool = await _tool(server, corrected, version)
                # `offered` has the tool's newest version, but the call may ask for an older one.
                del offered[corrected]
        if tool is not None:
            offered |= await _schemas([tool])
            if (newest := _newer_version(tool)) and not self._gate.tool_set:
                await self._refuse(call, f"only version {newest} has a known schema; call that")
        outcome = await self._gate.arepair(call, offered, "", context)
        if not outcome.accepted:
            raise ToolError(outcome.feedback)
        if corrected:
            return await self._call_renamed(server, corrected, accepted_arguments(outcome), version)
        if outcome.repairs:
            context = context.copy(
                message=message.model_copy(update={"arguments": accepted_arguments(outcome)})
            )
        return await call_next(context)

    async def _call_renamed(
        self, server: FastMCP[Any], name: str, arguments: dict[str, Any], version: Any
    ) -> ToolResult:
        """Dispatch a call under its corrected name.

        The call goes through all the middleware again, because some middleware allows or denies
        tools by name.
        """
        token = _renamed.set((self, name, deepcopy(arguments)))
        try:
            return await server.call_tool(name, arguments, version=version)
        finally:
            _renamed.reset(token)

    async def _check_policy(self, server: FastMCP[Any]) -> bool:
        """Check the policy against the server's tools. Return False if a backend is down."""
        if self._gate.checked:
            return True
        tools = await server.list_tools(run_middleware=False)
        # Some servers list only a search tool, but still serve the other tools by name.
        named = [await server.get_tool(name) for name in self._gate.named_tools]
        offered = await _schemas([tool for tool in (*tools, *named) if tool])
        try:
            await asyncio.to_thread(self._gate.check, offered)
        except ContractTypeError:
            if await _refresh_tools(server):
                raise
            return False
        return True

    async def _refuse(self, call: ToolCall, why: str) -> NoReturn:
        await self._gate.refuse_unchecked(call, why)
        raise ToolError(f"Nothing was done: {why}.")


def _server(context: MiddlewareContext[Any]) -> FastMCP[Any]:
    if context.fastmcp_context is None:
        raise ToolError("The call could not be checked, since it belongs to no server.")
    return context.fastmcp_context.fastmcp


def _version(message: Any) -> VersionSpec | None:
    asked = field(field(message.meta, "fastmcp"), "version")
    return VersionSpec(**{"eq": asked} if isinstance(asked, str) else asked) if asked else None


async def _tool(server: FastMCP[Any], name: str, version: VersionSpec | None) -> Tool | None:
    """Look up a tool as the server would: by name and version, or by an app's hashed name."""
    tool = await server.get_tool(name, version)
    if tool is None and (hashed := parse_hashed_backend_name(name)):
        return await server.get_tool_by_hash(*hashed, version=version)
    return tool


def _newer_version(tool: Tool) -> str | None:
    """Return the tool's newest version, if `tool` is an older one.

    A backend lists only the newest version, and a proxy wrongly gives that schema to older ones.
    """
    listed = field(field(tool.meta, "fastmcp"), "versions") or ()
    newest: str | None = max(map(str, listed), key=parse_version_key, default=None)
    return (
        newest if newest and parse_version_key(newest) > parse_version_key(tool.version) else None
    )


async def _refresh_tools(provider: Any) -> bool:
    """List each backend's tools again, and return whether all the backends answered.

    We ask them one by one, because the server's own list silently leaves out a backend that is
    down.
    """
    inner = getattr(provider, "_inner", None) or getattr(provider, "server", None)
    if inner is not None:  # a provider that wraps another, for a namespace or a mount
        return await _refresh_tools(inner)
    if isinstance(provider, AggregateProvider):
        return all(await asyncio.gather(*map(_refresh_tools, provider.providers)))
    try:
        await provider.list_tools()
    except Exception:
        return False
    return True


async def _schemas(tools: Sequence[Tool]) -> dict[str, ToolSchema]:
    return {tool.name: ToolSchema(tool.parameters, await _is_function(tool)) for tool in tools}


async def _is_function(tool: Tool | None) -> bool:
    """Whether the tool is implemented by a Python function in this process."""
    if isinstance(tool, TransformedTool):
        return await _is_function(tool.parent_tool)
    if isinstance(tool, FastMCPProviderTool):  # a tool of a mounted server
        version = VersionSpec(eq=tool.version) if tool.version else None
        return await _is_function(await tool._server.get_tool(tool._original_name, version))
    return isinstance(tool, FunctionTool)
