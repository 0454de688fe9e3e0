"""Tool sets: definitions and messages as providers have them, and one policy over many tools."""

import asyncio
import json
from importlib import import_module
from importlib.util import find_spec

import pytest
from click.testing import CliRunner
from pydantic import BaseModel

from micropatch import ContractTypeError, Tools
from micropatch.cli.main import main
from support import corpora

MEND = {"framing": True, "lossless": [""]}


def takes(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


SCHEMAS = {"wire": takes(to="string", amount="integer"), "tip": takes(amount="integer")}
SCHEMAS["note"] = takes(text="string")
CHAT = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in SCHEMAS.items()]
MCP = [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]
DEFINITIONS = {
    "chat": CHAT,
    "responses": [*({"type": "function", **t["function"]} for t in CHAT), {"type": "web_search"}],
    "anthropic": [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()],
    "mcp": MCP,
    "mcp result": {"tools": MCP},
    "mcp reply": {"jsonrpc": "2.0", "id": 1, "result": {"tools": MCP}},
    "schemas": SCHEMAS,
}
CALLS = [("a", "tip", {"amount": "5"}), ("b", "wrie", {}), ("c", "note", {"text": "hi"})]


def chat(finish="tool_calls", calls=CALLS):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": text(given)}}
        for id, name, given in calls
    ]
    message = {"role": "assistant", "content": None, "tool_calls": listed}
    choice = {"index": 0, "finish_reason": finish, "message": message}
    return {"id": "r", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}


def responses(cut=False):
    output = [
        {"type": "function_call", "id": "fc", "call_id": id, "name": name, "arguments": text(given)}
        for id, name, given in CALLS
    ]
    why = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return {"output": [{"type": "reasoning", "id": "rs", "summary": []}, *output]} | (
        why if cut else {"status": "completed"}
    )


def anthropic(stop="tool_use"):
    blocks = [{"type": "tool_use", "id": id, "name": n, "input": given} for id, n, given in CALLS]
    content = [{"type": "text", "text": "On it."}, *blocks]
    return {"type": "message", "role": "assistant", "stop_reason": stop, "content": content}


def text(given):
    return given if isinstance(given, str) else json.dumps(given)


def sdk_objects():
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion

    completion = ChatCompletion.model_validate(chat())
    yield from (completion, completion.choices[0], completion.choices[0].message)
    yield Message.construct(**anthropic())
    if find_spec("openai.types.responses"):  # the oldest SDK that we allow is older than that API
        yield import_module("openai.types.responses").Response.construct(**responses())


@pytest.fixture(scope="module")
def tools():
    return Tools.define(CHAT, repair=MEND, each={"wire": {"locked": ["/amount"]}})


@pytest.mark.parametrize("form", DEFINITIONS)
def test_each_form_of_definition_gives_the_same_types(tools, form):
    other = Tools.define(DEFINITIONS[form], repair=MEND, each={"wire": {"locked": ["/amount"]}})
    for name in SCHEMAS:
        ours, theirs = (each.repair(name, {"amount": "5"}) for each in (tools, other))
        assert (ours.text, ours.schema_hash) == (theirs.text, theirs.schema_hash)
        assert ours.policy_hash == theirs.policy_hash


def test_models_by_name_unwrap_to_instances():
    class Tip(BaseModel):
        amount: int

    assert Tools.define({"tip": Tip}, repair=MEND).repair("tip", '{amount: "5"}').unwrap() == Tip(
        amount=5
    )


def test_a_lock_in_one_tool_says_nothing_about_another(tools):
    assert tools.repair("tip", {"amount": "5"}).unwrap() == {"amount": 5}
    assert not tools.repair("wire", {"to": "x", "amount": "5"}).accepted


def test_a_shared_pattern_need_only_match_in_some_tool_and_locks_add_up():
    tools = Tools.define(CHAT, locked=["/amount"], repair=MEND, each={"wire": {"locked": ["/to"]}})
    assert tools.repair("note", "{text: 'hi'}").accepted
    assert not tools.repair("tip", {"amount": "5"}).accepted
    assert not tools.repair("wire", {"to": "x", "amount": "5"}).accepted


def test_a_tools_own_keys_lie_over_the_shared_ones():
    tools = Tools.define(CHAT, repair=MEND, each={"tip": {"repair": {"framing": False}}})
    assert tools.repair("tip", {"amount": "5"}).accepted
    assert not tools.repair("tip", "{amount: 5}").accepted


@pytest.mark.parametrize(
    ("given", "keys", "message"),
    [
        (CHAT, {"each": {"wrie": {}}}, "no tool wrie; did you mean wire"),
        (CHAT, {"each": {"note": {"locked": ["/amount"]}}}, "tool note"),
        (CHAT, {"locked": ["/amuont"]}, "no tool can use this.*/amount"),
        (CHAT, {"eahc": {}}, "did you mean each"),
        (CHAT + CHAT, {}, "two tools are named wire"),
        ([], {}, "at least one tool"),
        ([{"name": "x", "paramters": SCHEMAS["tip"]}], {}, "paramters"),
        ({"tools": MCP, "nextCursor": "2"}, {}, "one page"),
    ],
)
def test_a_wrong_set_stops_the_start(given, keys, message):
    with pytest.raises(ContractTypeError, match=message):
        Tools.define(given, **keys)


def test_each_call_gets_its_own_outcome_in_order(tools):
    for message in (
        chat(),
        chat()["choices"][0]["message"],
        responses(),
        anthropic(),
        *sdk_objects(),
    ):
        for outcomes in (tools.repair_calls(message), asyncio.run(tools.arepair_calls(message))):
            assert [(each.id, each.type, each.contract) for each in outcomes] == [
                ("a", "tip", {"amount": 5}),
                ("b", "wrie", None),
                ("c", "note", {"text": "hi"}),
            ]
            assert "did you mean wire" in outcomes["b"].feedback


@pytest.mark.parametrize(
    "name", ["", None, "other", "\ud800", "x" * 100_000], ids=lambda n: ascii(n)[:9]
)
def test_an_unknown_tool_fails_closed_also_where_there_is_only_one(name):
    outcome = Tools.define({"tip": SCHEMAS["tip"]}).repair(name, {"amount": 5})
    assert outcome.reason == "unknown_type"
    assert "tip" in outcome.feedback and len(outcome.feedback) < 500
    assert outcome.to_json()


def test_the_providers_finish_reason_is_used(tools):
    unclosed = [("a", "note", '{"text": "hi"')]
    assert tools.repair_calls(chat("tool_calls", unclosed))[0].accepted
    assert not tools.repair_calls(chat("length", unclosed))[0].accepted
    assert [each.accepted for each in tools.repair_calls(anthropic("max_tokens"))] == [1, 0, 0]
    assert tools.repair_calls(responses(cut=True))[-1].input.finish_reason == "max_output_tokens"


def test_a_reply_without_calls_has_no_outcomes_but_a_stray_object_is_an_error(tools):
    assert tools.repair_calls({"role": "assistant", "content": "Hello"}) == []
    for stray in ("text", {"amount": 5}, None, {"choices": [{"delta": {}}]}):
        with pytest.raises(TypeError):
            tools.repair_calls(stray)


def test_a_file_of_tools_goes_through_the_commands(tmp_path, monkeypatch):
    def run(*words, input=None):
        done = CliRunner().invoke(main, words, input=input)
        assert done.exit_code == 0, done.output
        return done.stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.json").write_text(json.dumps(CHAT), encoding="utf-8-sig")
    run("init", "tools.json")
    assert not Tools.load("tools.yaml").repair("tip", {"amount": "5"}).accepted
    starter = (tmp_path / "tools.yaml").read_text().replace("\n# ", "\n")
    (tmp_path / "tools.yaml").write_text(
        starter.replace("wire: {locked: [", "wire: {locked: [/amount")
    )
    assert all(name in run("check", ".") for name in SCHEMAS)
    line = json.dumps({"type": "tip", "raw": "{amount: '5'}"})
    outcome = run("repair", "--type", "tools.yaml", "--submissions", "-", input=line)
    assert json.loads(outcome)["contract"] == {"amount": 5}
    assert '"amount":5' in run("repair", "--type", "tools.yaml#tip", "-", input="{amount: 5}")
    same = Tools.define(CHAT, repair=MEND | {"tool_calls": True})
    run("verify", "--type", "tools.yaml", "-", input=same.repair("tip", "{amount: 5}").to_json())
    assert not Tools.load("tools.yaml").repair("wire", {"to": "x", "amount": "5"}).accepted


def test_no_valid_call_of_tau_airline_is_refused_or_changed():
    folder = corpora.folder("llm-tau-airline")
    rows = [row for path in folder.glob("*.jsonl") for row in corpora.read_lines(path)]
    tools = Tools.define({row["tool"]: row["schema"] for row in rows}, repair=MEND)
    valid = [row for row in rows if row["valid"]]
    assert len(valid) > 50
    for row in valid:
        assert tools.repair(row["tool"], row["raw"]).text == row["raw"].encode()
        assert tools.repair(row["tool"], json.loads(row["raw"])).unwrap() == json.loads(row["raw"])


def test_a_command_that_needs_one_tool_says_how_to_name_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.json").write_text(json.dumps(CHAT))
    (tmp_path / "set.yaml").write_text("tools: tools.json\nrepair: {micro_patch: {allow: ['']}}")
    (tmp_path / "call.json").write_text('{"amount": 5}')
    (tmp_path / "patch.json").write_text('[{"op": "replace", "path": "/amount", "value": 6}]')
    for words in (["repair"], ["apply", "call.json"], ["eval", "--inject", "1"]):
        file = "patch.json" if "apply" in words else "call.json"
        whole = CliRunner().invoke(main, [*words, file, "--type", "set.yaml"])
        assert (whole.exit_code, "FILE#TOOL" in whole.output) == (2, True)
        one = CliRunner().invoke(main, [*words, file, "--type", "set.yaml#tip"])
        assert one.exit_code in (0, 1) and '"version":1' in one.stdout


@pytest.mark.parametrize(
    "stray",
    [
        chat()["choices"],
        [chat()["choices"][0]["message"]],
        {"role": "model", "parts": [{"functionCall": {"name": "tip", "args": {}}}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "tip", "input": {}}}]},
        {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "tip"}},
        {"type": "error", "error": {"message": "overloaded"}},
    ],
)
def test_a_form_that_is_not_read_never_looks_like_a_reply_without_calls(tools, stray):
    with pytest.raises(TypeError, match="expected a message"):
        tools.repair_calls(stray)


def test_no_call_or_argument_is_overlooked(tools):
    given = {"amount": "5"}
    parsed = [{"type": "tool_call", "id": "a", "name": "tip", "args": given}]
    lone = {"role": "assistant", "content": {"type": "tool_use", "name": "tip", "input": given}}
    for message in (parsed, lone, {"name": "tip", "parameters": given}):
        assert [each.unwrap() for each in tools.repair_calls(message)] == [{"amount": 5}]
    assert [each.accepted for each in tools.repair_calls({"tool_calls": [None, *parsed]})] == [
        False,
        True,
    ]
    cut = {"tool_calls": parsed, "response_metadata": {"finish_reason": "length"}}
    assert "cut off" in tools.repair_calls(cut)["a"].feedback


def test_tools_from_an_iterator_and_a_call_without_arguments():
    ping = {"name": "ping", "cache_control": {"type": "ephemeral"}}
    for given in (iter([ping]), {"a": ping}.values()):
        assert Tools.define(given).repair("ping", None).unwrap() == {}
    paging = Tools.define({"next_cursor": takes(n="integer")})
    assert (
        "/n: this property is required" in asyncio.run(paging.arepair("next_cursor", None)).feedback
    )
