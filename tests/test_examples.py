"""Runs the Python and Kafka examples of the manual. The models are scripted."""

import asyncio
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from micropatch import Outcome, Tools
from support.agents import driver_for, needs
from support.kafka_process import WorkerProcess

ROOT = Path(__file__).parents[1]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
BLOCK = re.compile(r"(?:^`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.M | re.S)
BLOCKS = [
    block
    for page in ("README.md", "docs/agents.md", "docs/kafka.md", "docs/library.md")
    for block in BLOCK.findall((ROOT / page).read_text("utf-8"))
]
CODE = {n: body for n, (file, kind, body) in enumerate(BLOCKS) if kind == "python" and not file}
SERVER = """
from fastmcp import FastMCP
from bank import tip

FastMCP(tools=[tip]).run(show_banner=False)
"""
GIVEN = "ToolGate|my_tools"  # these need a model or a reply, which their tests give them
FAULTY = "{'amount': '2',}"


def examples(framework):
    return [body for body in CODE.values() if f"micropatch.{framework} " in body]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for file, _, body in BLOCKS:
        if file:
            (tmp_path / file).write_text(body, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("bank", None)


@pytest.mark.parametrize("n", [n for n, body in CODE.items() if not re.search(GIVEN, body)])
def test_an_example_prints_what_is_shown_below_it(n, capsys):
    exec(CODE[n], {"__name__": "example"})
    assert capsys.readouterr().out == BLOCKS[n + 1][2]


def test_a_tool_set_from_openais_definitions():
    (code,) = (body for body in CODE.values() if "my_tools" in body)
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    calls = [
        {"id": id, "type": "function", "function": {"name": "tip", "arguments": text}}
        for id, text in (("a", FAULTY), ("b", '{"amount": "lots"}'))
    ]
    given = {
        "my_tools": [{"type": "function", "function": {"name": "tip", "parameters": schema}}],
        "message": {"role": "assistant", "tool_calls": calls},
    }
    exec(code, given)
    assert given["outcomes"]["a"].unwrap() == {"amount": 2}
    assert "/amount: expected integer" in given["outcomes"]["b"].feedback


def test_the_first_kafka_commands_on_a_real_broker(topics):
    (script,) = (body for _, kind, body in BLOCKS if kind == "sh" and "publish" in body)
    where = {"PATH": PATH, "MICROPATCH_BROKER": topics.address, "MICROPATCH_PREFIX": topics.prefix}
    with WorkerProcess(topics, "--partitions", 1, type="trip") as worker:
        worker.await_ready()
        shown = subprocess.check_output(["sh", "-ec", script], env=os.environ | where, timeout=90)
    assert b'{"destination":"Porto","nights":3,"travellers":2,"activities":[]}' in shown


def test_the_file_of_a_tool_set():
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    listed = [{"name": name, "input_schema": schema} for name in ("tip", "wire")]
    Path("tools.json").write_text(json.dumps(listed))
    tools = Tools.load("bank.yaml")
    assert [tools.repair(name, FAULTY).accepted for name in ("tip", "wire")] == [True, False]


@pytest.mark.parametrize("code", examples("pydantic_ai"), ids=lambda _: "example")
def test_pydantic_ai(code):
    driver = driver_for("pydantic_ai")

    def reply(messages, info):
        if len(messages) == 1:
            return driver.ModelResponse([driver.ToolCallPart("tip", FAULTY)])
        return driver.ModelResponse([driver.TextPart(str(messages[-1].parts[0].content))])

    given = {"model": driver.FunctionModel(reply), "tip": import_module("bank").tip}
    exec(code, given)
    assert given["agent"].run_sync("Tip 2").output == "tipped 2"


def test_langchain():
    model = driver_for("langchain").Scripted(calls=lambda seen: [("tip", FAULTY)][len(seen) - 1 :])
    (code,) = examples("langchain")
    exec(code, given := {"model": model})
    assert given["agent"].invoke({"messages": "Tip 2"})["messages"][2].text == "tipped 2"


def test_the_proxy_fronts_a_server_in_another_process(tmp_path):
    needs("fastmcp")
    fastmcp = import_module("fastmcp")
    Path("server.py").write_text(SERVER)
    started = {
        "command": sys.executable,
        "args": ["proxy.py", "python", "server.py"],
        "cwd": str(tmp_path),
    }
    started["env"] = {"PATH": PATH}

    async def calls():
        # Left to itself, the client gives up asking for the version if the machine is busy.
        async with fastmcp.Client({"mcpServers": {"gated": started}}, mode="legacy") as client:
            return [await client.call_tool_mcp("tip", {"amount": a}) for a in ([2], "lots")]

    repaired, refused = asyncio.run(calls())
    assert (repaired.is_error, repaired.content[0].text) == (False, "tipped 2")
    assert refused.is_error and "/amount: expected integer" in refused.content[0].text
    kept = map(Outcome.from_json, Path("calls.jsonl").read_bytes().splitlines())
    assert [each.accepted for each in kept] == [True, False]
