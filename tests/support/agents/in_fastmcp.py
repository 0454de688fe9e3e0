import asyncio
import json

from fastmcp import Client, FastMCP
from fastmcp.server import create_proxy

from micropatch.fastmcp import ToolGate

from . import Run

__all__ = ["ToolGate", "run"]


def run(gate, calls, seen=None, proxy=False):
    seen = seen or Run()
    server = FastMCP(tools=seen.tools())
    server = create_proxy(server) if proxy else server
    server.add_middleware(gate)

    async def call_each():
        async with Client(server) as client:
            return [await client.call_tool_mcp(name, json.loads(text)) for name, text in calls]

    seen.refusals = [each.content[0].text for each in asyncio.run(call_each()) if each.is_error]
    return seen
