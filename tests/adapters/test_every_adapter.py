"""What holds in every framework. The frameworks are real, and their models are scripted."""

import datetime
import json
import sys
import uuid
from functools import partial
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from pydantic import AnyUrl

from micropatch import ContractTypeError, ScriptedModel, Tools
from micropatch.cli.main import main
from support.agents import REQUEST, Run, driver_for

POLICY = {"repair": {"framing": True, "lossless": [""]}, "each": {"wire": {"locked": ["/amount"]}}}
PING = [("ping", "{}")]
AGENTS = ["pydantic_ai", "pydantic_ai stream", "langchain", "langchain stream"]
SERVERS = ["fastmcp", "fastmcp proxy"]
everywhere = pytest.mark.parametrize("framework", AGENTS + SERVERS, indirect=True)
in_agents = pytest.mark.parametrize("framework", AGENTS, indirect=True)


@pytest.fixture
def framework(request):
    name, *modes = request.param.split()
    module = driver_for(name)
    run = partial(module.run, **dict.fromkeys(modes, True))
    return SimpleNamespace(name=name, gate=module.ToolGate, run=run)


@everywhere
def test_a_valid_call_is_untouched(framework):
    kept = []
    calls = [("tip", '{"amount": 2, "at": "2027-01-31T19:00:00Z"}'), ("ping", "{}")]
    seen = framework.run(framework.gate(**POLICY, keep=kept.append), calls)
    assert (sorted(seen.ran), seen.refusals) == ([("ping",), ("tip", 2)], [])
    assert [(each.accepted, each.repairs) for each in kept] == [(True, ())] * 2
    if framework.name != "fastmcp":
        assert seen.history == framework.run(None, calls).history


@everywhere
def test_a_faulty_call_runs_once_as_repaired_and_a_refused_one_never(framework):
    # Each framework by itself would refuse the first call, and cast the second one's amount.
    calls = [("tip", '{"amount": [2]}'), ("wire", '{"to": "Mira", "amount": "5"}')]
    seen = framework.run(framework.gate(**POLICY), calls)
    assert seen.ran == [("tip", 2)]
    assert len(seen.refusals) == 1
    assert '/amount: expected integer, got "5"' in seen.refusals[0]


@everywhere
def test_a_refusal_shows_no_private_value(framework, caplog):
    kept, given = [], '{"password": ["hunter2"], "pin": "zq71"}'
    gate = framework.gate(private=["/pin"], keep=kept.append)
    seen = framework.run(gate, [("log_in", given)])
    assert '/password: expected string, got "<redacted>"' in seen.refusals[0]
    assert all(
        value not in f"{seen.refusals} {kept} {caplog.text}" for value in ("hunter2", "zq71")
    )


@everywhere
@pytest.mark.parametrize("is_open", [False, True])
def test_a_dry_run_under_another_spelling_never_writes(framework, is_open):
    """Some frameworks close a function's schema. An MCP server's own is often open."""
    edit = {"type": "object", "properties": {"oldText": {}, "newText": {}}, "required": ["oldText"]}
    schema = {"properties": {"path": {}, "edits": {"items": edit}, "dryRun": {"type": "boolean"}}}
    tools = Tools.define({"edit_file": schema}, repair=POLICY["repair"])
    sent = {"path": "a.txt", "edits": [{"old_text": "x", "new_text": "y"}]}
    calls = [("edit_file", json.dumps(sent | {key: True})) for key in ("dry_run", "opts.dry_run")]
    seen = framework.run(framework.gate(tools) if is_open else framework.gate(**POLICY), calls)
    assert (seen.ran, len(seen.refusals)) == ([("preview", "a.txt", "y")], 1)


@in_agents
def test_broken_syntax_is_mended_with_no_second_request_for_the_call(framework):
    seen = framework.run(framework.gate(**POLICY), [("tip", "{'amount': '2',}")])
    assert (seen.ran, seen.refusals) == ([("tip", 2)], [])
    assert seen.model_calls == 2  # one for the call, and one that reads its result
    assert seen.history in ([{"amount": 2}], ['{"amount":2}'])


@in_agents
@pytest.mark.parametrize(
    "text", ["five", '{"amount": 1,200}', '{"amount": 2} {"amount": 3}', '{"amount": 12', "[2]]"]
)
def test_an_unparseable_call_never_runs_and_the_model_is_told(framework, text):
    seen = framework.run(framework.gate(**POLICY), [("tip", text)])
    assert (seen.ran, len(seen.refusals), seen.model_calls) == ([], 1, 2)


@everywhere
def test_an_unknown_tool_costs_that_call_alone(framework):
    seen = framework.run(framework.gate(**POLICY), [("wrie", "{}"), ("ping", "{}")])
    assert seen.ran == [("ping",)]
    assert "wire" in seen.refusals[0]


@everywhere
def test_a_crash_in_the_users_function_refuses_the_call_and_is_kept(framework, caplog):
    kept = []
    seen = framework.run(framework.gate(context=lambda run: 1 / 0, keep=kept.append), PING)
    assert (seen.ran, [each.reason for each in kept]) == ([], ["internal_error"])
    assert "could not be checked" in seen.refusals[0] and "Zero" not in seen.refusals[0]
    assert "ZeroDivisionError" in caplog.text


@everywhere
def test_no_call_runs_when_the_gate_itself_raises(framework, monkeypatch):
    reached, seen = [], Run()
    monkeypatch.setattr(Tools, "_deliver", lambda *given: reached.append(given) or 1 / 0)
    with pytest.raises(Exception, match=r"division by zero|Internal server error"):
        framework.run(framework.gate(), PING, seen)
    assert reached and not seen.ran


@in_agents
@pytest.mark.parametrize(
    ("keys", "message"),
    [({"each": {"wrie": {}}}, "did you mean wire"), ({"locked": ["/amuont"]}, "/amount")],
)
def test_a_misspelled_policy_stops_the_agent_before_its_model_is_asked(framework, keys, message):
    seen = Run()
    with pytest.raises(ContractTypeError, match=message):
        framework.run(framework.gate(**keys), PING, seen)
    assert seen.model_calls == 0


@in_agents
def test_a_repair_model_is_shown_the_users_request(framework):
    model = ScriptedModel(['{"to": "Mira", "amount": 5}'] * 2)
    kept = []
    gate = framework.gate(
        repair={"reconsider": {"allow": ["/to"]}},
        primary_model=model,
        context={"agent": "bank"},
        keep=kept.append,
    )
    assert framework.run(gate, [("wire", '{"amount": 5}')]).ran == [("wire", "Mira", 5)]
    assert kept[0].input.context == {"request": REQUEST, "agent": "bank"}
    assert REQUEST in model.requests[0].prompt


@everywhere
def test_only_a_confirmed_call_runs(framework):
    reader = ScriptedModel(lambda request: '{"amount": 5}', keep_requests=True)
    keys = {"confirm": ["/amount"], "second_model": reader}
    calls = [("wire", '{"to": "Mira", "amount": 5}'), ("tip", '{"amount": 50}'), *PING]
    if framework.name == "fastmcp":  # a server is not told the request
        assert framework.run(framework.gate(**keys), calls).ran == [("ping",)]
        keys["context"] = {"request": REQUEST}
    seen = framework.run(framework.gate(**keys), calls)
    assert (sorted(seen.ran), len(seen.refusals)) == ([("ping",), ("wire", "Mira", 5)], 1)
    assert [REQUEST in each.prompt for each in reader.requests] == [True, True]


@everywhere
def test_a_ready_tool_set_is_the_policy_and_the_list_of_tools(framework):
    tip = {"type": "object", "properties": {"amount": {"type": "integer", "maximum": 9}}}
    gate = framework.gate(Tools.define({"tip": tip, "absent": tip}, repair=POLICY["repair"]))
    seen = framework.run(gate, [("tip", '{"amount": [2]}'), ("tip", '{"amount": 10}'), *PING])
    assert (seen.ran, len(seen.refusals)) == ([("tip", 2)], 2)


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain", "fastmcp"], indirect=True)
def test_kept_outcomes_go_to_report_and_verify(framework, tmp_path, monkeypatch):
    def command(*words):
        done = CliRunner().invoke(main, words)
        return done.exit_code, done.output

    monkeypatch.chdir(tmp_path)
    app = f"bank_in_{framework.name}"
    (tmp_path / f"{app}.py").write_text(
        f"from micropatch.{framework.name} import ToolGate\n"
        f"gate = ToolGate(keep='calls.jsonl', **{POLICY})"
    )
    assert "run the agent once" in command("check", f"{app}:gate")[1]
    calls = [("tip", '{"amount": "2"}'), ("wire", "{}")]
    framework.run(framework.gate(keep="calls.jsonl", **POLICY), calls)
    assert command("verify", "--type", f"{app}:gate", "calls.jsonl")[0] == 0
    assert "wire" in command("report", "calls.jsonl")[1]
    (tmp_path / "set.yaml").write_text(json.dumps({"tools": "calls.tools.json", **POLICY}))
    assert command("verify", "--type", "set.yaml", "calls.jsonl")[0] == 0
    kept = tmp_path / "calls.jsonl"
    kept.write_text(kept.read_text().replace('"amount":2', '"amount":3'))
    assert command("verify", "--type", f"{app}:gate", "calls.jsonl")[0] == 1
    sys.modules.pop(app, None)


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain", "fastmcp"], indirect=True)
def test_a_wrong_key_is_an_error_at_once(framework):
    with pytest.raises(ContractTypeError, match="did you mean framing"):
        framework.gate(repair={"framng": True})
    with pytest.raises(TypeError, match="give this to the tool set"):
        framework.gate(Tools.define({"a": {"type": "object"}}), locked=[""])


@in_agents
def test_half_an_emoji_in_the_request_costs_no_call(framework, monkeypatch):
    monkeypatch.setattr(driver_for(framework.name), "REQUEST", "Ping \ud83d")
    kept = []
    seen = framework.run(framework.gate(keep=kept.append, context=lambda run: None), PING)
    assert (seen.ran, kept[0].input.context) == ([("ping",)], {"request": "Ping \\ud83d"})


@everywhere
def test_an_async_context_function_is_an_error_at_once(framework):
    async def context(run):
        return {}

    with pytest.raises(TypeError, match="not `async def`"):
        framework.gate(context=context)


class Fetching(Run):
    def tools(self):
        def fetch(
            url: AnyUrl | None = None,
            wait: datetime.timedelta | None = None,
            at: datetime.datetime | None = None,
            id: uuid.UUID | None = None,
        ) -> str:
            """Fetch a page."""
            self.ran.append("fetch")
            return "sent"

        return [fetch]


@everywhere
def test_a_value_that_the_tool_takes_is_not_refused_for_its_format(framework, request):
    good = [{"url": "https://de.wikipedia.org/wiki/Köln"}, {"wait": "PT1.5S"}, {"wait": "-PT1H5S"}]
    lax = [{"url": "https://a.example/?q=a|b"}, {"at": "2027-01-31T19:00:00"}, {"id": "0a" * 16}]
    bad = [{"url": "Köln"}, {"wait": "PT"}, {"wait": "soon"}, {"at": "noon"}, {"id": "7"}]
    # Behind a proxy, nothing says that pydantic reads the arguments.
    good, bad = (good, lax + bad) if "proxy" in request.node.name else (good + lax, bad)
    kept, calls = [], [("fetch", json.dumps(each)) for each in good + bad]
    seen = framework.run(framework.gate(keep=kept.append), calls, Fetching())
    assert len(seen.ran) == len(good)
    assert sorted(each.accepted for each in kept) == [False] * len(bad) + [True] * len(good)


MENDING = {"repair": {"tool_calls": True, "lossless": [""]}}
unstreamed = pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"], indirect=True)


def rules(outcome):
    return [repair.by for repair in outcome.repairs]


@everywhere
def test_a_name_with_one_reading_is_mended_and_a_near_one_never(framework):
    kept = []
    calls = [("functions.tip", '{"amount": "2"}'), ("Ping", "{}"), ("functions.tips", "{}")]
    seen = framework.run(framework.gate(**MENDING, keep=kept.append), calls)
    assert (sorted(seen.ran), len(seen.refusals)) == ([("ping",), ("tip", 2)], 1)
    assert sorted((each.type, rules(each)[:1]) for each in kept) == [
        ("functions.tips", []),
        ("ping", ["tool_name"]),
        ("tip", ["tool_name"]),
    ]
    assert framework.name == "fastmcp" or seen.names == ["tip", "ping", "functions_tips"]


@everywhere
def test_a_name_is_mended_only_for_a_tool_whose_policy_says_so(framework):
    calls = [("Tip", '{"amount": 2}'), ("Ping", "{}"), ("log.in", '{"password": "", "pin": 1}')]
    assert framework.run(framework.gate(each={"ping": MENDING}), calls).ran == [("ping",)]
    assert framework.run(framework.gate(), calls[1:2]).ran == []


@everywhere
def test_a_ready_sets_like_named_tool_does_not_vouch_for_the_one_that_would_run(framework):
    tools = Tools.define({"Tip": {"type": "object"}, "ping": {"type": "object"}}, **MENDING)
    calls = [("tip", '{"amount": 2}'), ("PING", "{}")]
    assert framework.run(framework.gate(tools), calls).ran == [("ping",)]


@in_agents
def test_the_same_call_twice_under_one_id_runs_once(framework):
    calls = [("tip", '{"amount": 2}'), ("tip", '{"amount":2}')]
    seen = framework.run(framework.gate(), calls, ids=lambda _: "same")
    assert (seen.ran, seen.names) == ([("tip", 2)], ["tip"])
    assert len(framework.run(framework.gate(), calls).ran) == 2


@in_agents
def test_packed_calls_run_each_under_its_own_id(framework):
    uses = [{"recipient_name": "functions.tip", "parameters": {"amount": n}} for n in (2, "3")]
    calls = [("multi_tool_use.parallel", json.dumps({"tool_uses": uses}))]
    seen = framework.run(framework.gate(**MENDING), calls)
    assert (sorted(seen.ran), seen.names) == ([("tip", 2), ("tip", 3)], ["tip", "tip"])


HERMES = '<tool_call>{"name": "tip", "arguments": {"amount": "2"}}</tool_call>'


@unstreamed
@pytest.mark.parametrize("text", [HERMES, "[tip(amount=2)]"])
def test_a_call_written_as_text_runs_and_is_a_call_in_the_history(framework, text):
    kept = []
    seen = framework.run(framework.gate(**MENDING, keep=kept.append), text)
    assert (seen.ran, seen.names, rules(kept[0])[0]) == ([("tip", 2)], ["tip"], "tool_call")


@unstreamed
@pytest.mark.parametrize(
    ("text", "keys", "finish"),
    [
        (f"You could write {HERMES}", MENDING, "stop"),
        (HERMES, MENDING, "content_filter"),
        (HERMES, {"repair": {"lossless": [""]}}, "stop"),
        ("[tip(amount=2)]", {"each": {"ping": MENDING}}, "stop"),
    ],
)
def test_text_that_is_discussed_stopped_or_not_permitted_never_runs(framework, text, keys, finish):
    assert framework.run(framework.gate(**keys), text, finish=finish).ran == []


@unstreamed
@pytest.mark.parametrize("finish", ["content_filter", "error", "MODEL_ARMOR"])
def test_no_call_runs_after_a_bad_ending(framework, finish):
    seen = framework.run(framework.gate(), [("tip", '{"amount": 2}'), *PING], finish=finish)
    assert (seen.ran, len(seen.refusals)) == ([], 2)


@everywhere
def test_a_mended_call_is_confirmed_too(framework):
    reader = ScriptedModel(lambda request: '{"amount": 5}', keep_requests=True)
    keys = {"confirm": ["/amount"], "second_model": reader, "context": {"request": REQUEST}}
    calls = [("Wire", '{"to": "Mira", "amount": 5}'), ("Tip", '{"amount": 50}')]
    seen = framework.run(framework.gate(**MENDING, **keys), calls)
    assert (seen.ran, len(reader.requests)) == ([("wire", "Mira", 5)], 2)


@in_agents
def test_a_private_value_that_a_repair_puts_in_stays_out_of_the_history(framework):
    keys = {"private": ["/to"], "repair": {"defaults": {"/to": "DE89"}}}
    seen = framework.run(framework.gate(each={"wire": keys}), [("wire", '{"amount": 5}')])
    assert seen.ran == [("wire", "DE89", 5)]
    assert "amount" in str(seen.history) and "DE89" not in str(seen.history)


@in_agents
@pytest.mark.parametrize("keys", [POLICY, MENDING])
def test_calls_under_one_id_that_are_the_same_once_repaired_run_once(framework, keys):
    kept, calls = [], [("tip", json.dumps({"amount": n})) for n in ("2", "3", 2)]
    seen = framework.run(framework.gate(**keys, keep=kept.append), calls, ids=lambda _: "same")
    assert (sorted(seen.ran), seen.names, len(kept)) == ([("tip", 2), ("tip", 3)], ["tip"] * 2, 3)


@unstreamed
@pytest.mark.parametrize("text", [HERMES[:45], HERMES[:14]])
def test_the_model_is_told_of_a_call_whose_markup_is_broken(framework, text):
    seen = framework.run(framework.gate(**MENDING), text)
    assert (seen.ran, len(seen.refusals)) == ([], 1)
