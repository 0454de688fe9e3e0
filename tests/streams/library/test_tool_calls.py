"""The call itself: its name, its id, how its reply ended, and the message for the history."""

import asyncio
import json
from pathlib import Path
from typing import get_args

import pytest
from click.testing import CliRunner

from micropatch import ContractTypeError, Gate, Issue, Outcome, Tools
from micropatch.cli.main import main

MEND = {"framing": True, "lossless": [""], "tool_calls": True}
CASES = [json.loads(s) for s in Path(__file__).with_name("messages.jsonl").read_text().splitlines()]


def takes(*required, **properties):
    properties = {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


SCHEMAS = {
    "get_tide": takes("port", port="string", days="integer", depth="number", deep="boolean"),
    "s3-list": takes(bucket={"type": ["string", "null"]}, tags="array"),
    "delete_v1.2": takes(),
}
SKAGEN = {"port": "Skagen"}
HERMES = '<tool_call>\n{"name": "get_tide", "arguments": {"port": "Skagen"}}\n</tool_call>'
XML = "<tool_call>\n<function={}>\n{}</function>\n</tool_call>"


@pytest.fixture(scope="module")
def tools():
    return Tools.define(SCHEMAS, repair=MEND)


def chat(*calls, content=None, finish="tool_calls"):
    from openai.types.chat import ChatCompletion

    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": content, "tool_calls": listed or None}
    choice = {"index": 0, "finish_reason": finish, "message": message}
    return ChatCompletion.construct(id="r", created=0, model="m", choices=[choice])


def claude(*blocks, stop="tool_use"):
    from anthropic.types.beta import BetaMessage

    usage = {"input_tokens": 1, "output_tokens": 1}
    return BetaMessage.construct(
        type="message", role="assistant", content=list(blocks), stop_reason=stop, usage=usage
    )


def use(id, name="get_tide", given=SKAGEN, **more):
    return {"type": "tool_use", "id": id, "name": name, "input": given, **more}


def response(*output):
    types = pytest.importorskip("openai.types.responses")
    return types.Response.construct(output=list(output), status="completed")


def item(id, name, arguments, /, **more):
    return {"type": "function_call", "call_id": id, "name": name, "arguments": arguments, **more}


def xml(name, **values):
    tags = (f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return XML.format(name, "".join(tags))


def ran(outcomes):
    return [(each.type, each.contract) for each in outcomes if each.accepted]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_messages_after_public_reports(case):
    from openai.types.chat import ChatCompletionMessage

    tools = Tools.define(case["tools"], repair=MEND)
    right = [(call["name"], call["arguments"]) for call in case["calls"]]
    for message in (case["message"], ChatCompletionMessage.construct(**case["message"])):
        outcomes = tools.repair_calls(message)
        assert ran(outcomes) in ([right, []] if case["expect"] == "either" else [right])
        kept = outcomes.message.get("tool_calls", [])
        assert [call["id"] for call in kept] == list(dict.fromkeys(o.id for o in outcomes))
        again = tools.repair_calls(outcomes.message)
        assert ran(again) == ran(outcomes) and not any(o.repairs for o in again)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((name, "get_tide") for name in ("functions.get_tide", " get_tide\n", "GetTide")),
        *((name, "get_tide") for name in ("GET-TIDE", "get tide", "default_api:get_tide")),
        *((name, "get_tide") for name in ("get_tide<|channel|>commentary", "get_tide()")),
        ("functions.get_tide:0", "get_tide"),
        ("s3_list", "s3-list"),
        *((name, None) for name in ("get_tides", "set_tide", "tide", "staging.get_tide", "")),
        *((name, None) for name in ("delete_v12", "delete_v1_2", "gét_tide", "get_tide(1)")),
    ],
)
def test_a_name_is_mended_only_if_it_has_one_reading(tools, written, meant):
    outcome = tools.repair(written, SKAGEN)
    assert (None if outcome.reason == "unknown_type" else outcome.type) == meant
    if meant:
        assert [(each.by, each.notes) for each in outcome.repairs] == [("tool_name", (written,))]
        assert (outcome.tier, outcome.input.type) == ("deterministic", written)


def test_nothing_is_mended_without_the_key():
    for keys in (
        {"repair": MEND | {"tool_calls": False}},
        {"repair": MEND | {"enabled": False}},
        {"repair": MEND, "each": {"get_tide": {"repair": {"tool_calls": False}}}},
    ):
        tools = Tools.define(SCHEMAS, **keys)
        assert tools.repair("GetTide", SKAGEN).reason == "unknown_type"
        assert ran(tools.repair_calls(chat(content=HERMES))) == []


@pytest.mark.parametrize(
    "text",
    [
        HERMES,
        f"<think>Perhaps get_tide(port='Hanko')?</think>\n{HERMES}<|im_end|>",
        f"The user wants the tide.\n</think>\n\n{HERMES}",
        HERMES.removesuffix("</tool_call>"),
        "<tool_call>{'name': 'get_tide', 'arguments': {'port': 'Skagen',}}</tool_call>",
        '<|python_tag|>{"type": "function", "name": "get_tide", "parameters": {"port": "Skagen"}}',
        '<function=get_tide>{"port": "Skagen"}</function>',
        '[TOOL_CALLS] [{"name": "get_tide", "arguments": {"port": "Skagen"}, "id": "a1"}]',
        '[TOOL_CALLS]get_tide[ARGS]{"port": "Skagen"}',
        '<|tool_call|>[{"name": "functions.get_tide", "arguments": "{\\"port\\": \\"Skagen\\"}"}]',
        xml("get_tide", port="Skagen"),
        "[get_tide(port='Skagen')]",
        'get_tide(port="Skagen")',
    ],
)
def test_a_call_written_as_text_is_read(tools, text):
    outcomes = tools.repair_calls(chat(content=text, finish="stop"))
    assert ran(outcomes) == [("get_tide", SKAGEN)]
    assert outcomes[0].repairs[0].by == "tool_call"
    assert [each.accepted for each in tools.repair_calls(chat(content=text, finish="length"))] == [
        0
    ]


@pytest.mark.parametrize(
    "text",
    [
        *(f"I could send {HERMES}", f"{HERMES} is what I would send.", f"```\n{HERMES}\n```"),
        *(f"> {HERMES}", f"<think>{HERMES}</think>", f"<think>{HERMES}", "[]", ""),
        *("<tool_call> opens a call.", "<tool_call>{...}</tool_call> is the form."),
        "<function=get_tide> is how Llama begins a call.",
        *("`get_tide(port='Skagen')`", "get_tide(port='Skagen')  # do not run this", "print(a=1)"),
        "get_tide(port='Skagen') gives the tide",
        '{"name": "Mira", "arguments": {}}',
        '{"name": "get_tide", "arguments": {"port": "Skagen"}, "example": true}',
        '{"name": "s3-list", "parameters": {"type": "object", "properties": {}}}',
        "[" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_text_that_is_not_just_calls_has_none(tools, text):
    outcomes = tools.repair_calls(chat(content=text, finish="stop"))
    assert outcomes == [] and outcomes.message["content"] == text


def test_only_the_assistant_makes_calls(tools):
    for role in ("user", "tool"):
        assert tools.repair_calls({"role": role, "content": HERMES}) == []


@pytest.mark.parametrize(
    "text",
    [
        *("get_tide('Skagen')", "get_tide(port=home)", "get_tide(port='a', days=1+1)"),
        *("get_tide(port='a', port='b')", r"get_tide(port='C:\new\maps')", "get_tide(**a)"),
        '<tool_call>{"name": "get_tide", "arguments": {"port": "a", "port": "b"}}</tool_call>',
        xml("s3-list", bucket="null"),
        XML.format("get_tide", "<parameter=port>a<parameter=days>2</parameter>"),
        XML.format("get_tide", "<parameter=port>a</parameter><parameter=port>b</parameter>"),
        xml("set_tide", port="Skagen"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_a_written_call_with_no_one_reading_fails_with_feedback(tools, text):
    [outcome] = tools.repair_calls(chat(content=text, finish="stop"))
    assert not outcome.accepted and outcome.feedback


def test_written_values_are_kept_exactly(tools):
    def texts(content):
        return [each.text for each in tools.repair_calls(chat(content=content, finish="stop"))]

    right = b'{"port":"1.10","depth":-1.10,"deep":true}'
    assert texts(xml("get_tide", port="1.10", depth="-1.10", deep="True") * 2) == [right] * 2
    assert texts("[get_tide(port='1.10', depth=-1.10, deep=True), s3_list()]") == [right, b"{}"]
    assert texts("get_tide(port='Tromsø #1', days=2)") == ['{"port":"Tromsø #1","days":2}'.encode()]
    inner = HERMES.replace("Skagen", "</tool_call><tool_call>")
    assert texts(inner) == [b'{"port":"</tool_call><tool_call>"}']


def test_a_repeated_call_runs_once_whatever_the_policy():
    calls = [("a", "get_tide", '{"port":"x"}'), ("a", "get_tide", '{"port": "x"}')]
    outcomes = Tools.define(SCHEMAS).repair_calls(chat(*calls, ("b", *calls[0][1:])))
    assert [each.id for each in outcomes] == ["a", "b"]
    assert [call["id"] for call in outcomes.message["tool_calls"]] == ["a", "b"]


def test_the_history_for_chat_completions(tools):
    reply = chat(("a", "GetTide", "{port: 'x'}"), ("a", "no such.tool", "{"))
    outcomes = asyncio.run(tools.arepair_calls(reply))
    assert outcomes.message == {
        "role": "assistant",
        "tool_calls": [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in [
                ("a", "get_tide", '{"port":"x"}'),
                (outcomes[1].id, "no_such_tool", "{}"),
            ]
        ],
    }
    assert outcomes[1].id != "a"
    assert reply.choices[0].message.tool_calls[0].function.name == "GetTide"


def test_the_history_for_anthropic(tools):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    outcomes = tools.repair_calls(claude(thinking, use("a", "GetTide", SKAGEN | {"days": "2"})))
    mended = use("a", given=SKAGEN | {"days": 2})
    assert outcomes.message == {"role": "assistant", "content": [thinking, mended]}
    outcomes = tools.repair_calls(claude(thinking, {"type": "text", "text": HERMES}))
    assert outcomes.message == {"role": "assistant", "content": [thinking, use(outcomes[0].id)]}


def test_the_history_for_responses(tools):
    reasoning, arguments = {"type": "reasoning", "id": "rs", "summary": []}, '{"port":"Skagen"}'
    uses = [{"recipient_name": "functions.get_tide", "parameters": SKAGEN}] * 2
    packed = item("a", "multi_tool_use.parallel", json.dumps({"tool_uses": uses}), id="fc")
    outcomes = tools.repair_calls(response(reasoning, packed))
    assert outcomes.message == [
        reasoning,
        item("a", "get_tide", arguments) | {"id": "fc"},
        item(outcomes[1].id, "get_tide", arguments),
    ]
    said = {"type": "message", "role": "assistant", "id": "m", "status": "completed"}
    said["content"] = [{"type": "output_text", "text": HERMES, "annotations": []}]
    outcomes = tools.repair_calls(response(reasoning, said))
    assert outcomes.message == [reasoning, item(outcomes[0].id, "get_tide", arguments)]


def test_every_stop_reason_of_anthropics_is_known(tools):
    from anthropic.types.beta import BetaStopReason

    expected = {"max_tokens": [1, 0], "model_context_window_exceeded": [1, 0]}
    expected |= {name: [1, 1] for name in ("tool_use", "end_turn", "stop_sequence")}
    for stop in get_args(BetaStopReason):
        outcomes = tools.repair_calls(claude(use("a"), use("b"), stop=stop))
        assert [each.accepted for each in outcomes] == expected.get(stop, [0, 0]), stop


def test_no_call_before_a_fallback_runs(tools):
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    thinking, text = {"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Sure."}
    search = use("s", "web_search") | {"type": "server_tool_use"}
    outcomes = tools.repair_calls(
        claude(thinking, text, search, use("a"), fallback, thinking, use("b"))
    )
    assert [each.accepted for each in outcomes] == [False, True]
    assert outcomes.message["content"] == [text, fallback, thinking, use("b"), use("a")]


@pytest.mark.parametrize(
    "finish", ["CONTINUATION", "MODEL_ARMOR", "ESCALATION", "OTHER", "content_filter", "length"]
)
def test_only_a_known_good_ending_lets_a_call_run(tools, finish, tmp_path):
    reply = chat(("a", "s3-list", "{}"), ("b", "s3-list", "{}"), finish=finish)
    for outcomes in (tools.repair_calls(reply), tools.repair_calls(reply, finish_reason="stop")):
        assert [each.accepted for each in outcomes] == [finish == "length", False]
    (tmp_path / "ping.json").write_text('{"type": "object"}')
    (tmp_path / "ping.yaml").write_text("name: ping\nschema: ping.json")
    assert not Tools.load(tmp_path).repair("ping", "{}", finish_reason=finish).accepted


def test_a_namespace_is_part_of_the_name():
    def namespace(name, schema):
        member = {"type": "function", "name": "search", "parameters": schema}
        return {"type": "namespace", "name": name, "description": "", "tools": [member]}

    given = [
        namespace("crm", takes("q", q="string")),
        namespace("billing", takes("n", n="integer")),
    ]
    tools = Tools.define(given, repair=MEND)
    spaces = {"a": "crm", "b": "billing", "c": "hr", "d": None, "e": "CRM"}
    calls = [item(id, "search", '{"q":"x"}', namespace=space) for id, space in spaces.items()]
    outcomes = tools.repair_calls(response(*calls))
    reasons = [each.reason for each in outcomes]
    assert reasons == [None, "invalid", "unknown_type", "unknown_type", None]
    kept = [(each.get("namespace"), each["name"]) for each in outcomes.message]
    assert kept == [(space, "search") for space in ("crm", "billing", "hr", None, "crm")]


def test_a_toolsets_member_is_not_the_tool_of_the_same_name():
    own = {"name": "find", "input_schema": takes("sku", sku="integer")}
    browser = {"type": "browser_toolset_20260801", "configs": {"zoom": {"enabled": False}}}
    blocks = [use(name, name, {}, toolset_name="browser") for name in ("find", "zoom")]
    outcomes = Tools.define([own, browser]).repair_calls(claude(*blocks, use("c", "find", {})))
    assert ran(outcomes) == [("browser.find", {})]
    assert outcomes.message["content"][:2] == blocks


def test_the_toolsets_have_the_members_that_the_sdk_lists():
    import anthropic.types

    for family in ("browser", "computer"):
        if not (configs := getattr(anthropic.types, f"{family.title()}ToolsetConfigsParam", None)):
            pytest.skip("this SDK is older than toolsets")
        tools = Tools.define([{"type": f"{family}_toolset_20260801"}])
        assert all(
            tools.repair(f"{family}.{name}", {}).accepted for name in configs.__annotations__
        )


def test_a_bad_schema_costs_its_own_tool_alone(caplog):
    broken = takes(pin={"type": "digits"})
    tools = Tools.define(SCHEMAS | {"get-tide": broken}, repair=MEND, locked=["/pin"])
    assert "tool get-tide" in caplog.text and "/properties/pin/type" in caplog.text
    assert tools.repair("get_tide", SKAGEN).accepted
    refused = tools.repair("get-tide", SKAGEN)
    assert not refused.accepted and "could not be checked" in refused.feedback
    with pytest.raises(ContractTypeError, match="no tool can use this"):
        Tools.define(SCHEMAS | {"get-tide": broken}, locked=["/prot"])
    with pytest.raises(ContractTypeError, match="tool get-tide"):
        Tools.define({"get-tide": broken})


def test_required_on_a_property_and_geminis_types():
    inner = {"type": "OBJECT", "required": True, "properties": {"n": {"required": True}}}
    tags = {"type": "ARRAY", "maxItems": "1", "nullable": True, "required": False}
    tools = Tools.define({"t": {"type": "OBJECT", "properties": {"in": inner, "tags": tags}}})
    assert tools.repair("t", {"in": {"n": 1}, "tags": None}).accepted
    for wrong in ({}, {"in": {}}, {"in": {"n": 1}, "tags": [1, 2]}):
        assert tools.repair("t", wrong).reason == "invalid"


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        ({"enum": [">=", "<"]}, "&gt;=", ">="),
        ({"enum": ["Tromsø"]}, "Troms\\u00f8", "Tromsø"),
        ({"enum": [">=", "<"]}, "&amp;gt;=", None),
        ({"type": "string", "maxLength": 2}, "&gt;=", None),
        ({"format": "date-time"}, "20270319T143000Z", "2027-03-19T14:30:00Z"),
        ({"format": "date-time"}, "20270319T1430-0500", "2027-03-19T14:30:00-05:00"),
        ({"format": "date-time"}, "20270319T143000", None),
        ({"format": "iso-date-time"}, "20270230T143000", None),
    ],
)
def test_escaped_options_and_compact_timestamps(schema, written, meant):
    outcome = Gate.define(takes(a=schema), repair={"lossless": [""]}).repair({"a": written})
    assert outcome.contract == (meant and {"a": meant})


def test_a_failed_outcomes_json_has_its_feedback_and_no_private_value():
    schema = takes("pin", "n", pin={"type": "string", "maxLength": 4}, n="integer")
    tools = Tools.define({"login": schema}, repair=MEND, private=["/pin"])
    secret = "hunter2-hunter2"
    for name, given in [
        ("Login", {"pin": secret}),
        ("login", {"pin": secret, "n": secret}),
        ("Login", f"{{pin: '{secret}', n: 'x'}}"),
        ("login", f'{{"pin": {secret}}}'),
        ("logon", {"pin": secret}),
        (f"login(pin='{secret}')", {}),
        (f'login{{"pin": "{secret}"}}', {}),
    ]:
        outcome = tools.repair(name, given)
        line = outcome.to_json()
        assert json.loads(line)["feedback"] == outcome.feedback == Outcome.from_json(line).feedback
        assert outcome.feedback and "hunter2" not in outcome.feedback
    assert "feedback" not in json.loads(tools.repair("login", {"pin": "1", "n": 1}).to_json())


def test_verify_replays_a_mended_call_and_diff_counts_the_key_as_wider(tmp_path, monkeypatch):
    def run(*words, input=None):
        return CliRunner().invoke(main, words, input=input)

    def verifies(record, *more, type="new.yaml"):
        return run("verify", "--type", type, *more, "-", input=json.dumps(record)).exit_code == 0

    monkeypatch.chdir(tmp_path)
    Path("tools.json").write_text(json.dumps(SCHEMAS))
    Path("twins.json").write_text(json.dumps(SCHEMAS | {"getTide": takes()}))
    for name, source, on in (
        ("old", "tools", False),
        ("new", "tools", True),
        ("two", "twins", True),
    ):
        policy = {"tools": f"{source}.json", "repair": MEND | {"tool_calls": on}}
        Path(f"{name}.yaml").write_text(json.dumps(policy))
    text = "<tool_call>{'name': 'GetTide', 'arguments': {'port': 'x', 'days': '2'}}</tool_call>"
    [outcome] = Tools.load("new.yaml").repair_calls(chat(content=text))
    record = json.loads(outcome.to_json())
    assert [each.by for each in outcome.repairs] == ["tool_call", "tool_name", "framing", "cast"]
    assert verifies(record)
    assert not verifies(record, "--ignore-hashes", type="old.yaml")
    assert not verifies(record, type="two.yaml")
    assert not verifies(record | {"repairs": record["repairs"][2:]})
    assert not verifies(json.loads(json.dumps(record).replace("GetTide", "SetTide")))

    line = json.dumps({"type": "GetTide", "raw": json.dumps(SKAGEN)})
    mended = json.loads(
        run("repair", "--type", "new.yaml", "--submissions", "-", input=line).stdout
    )
    assert mended["type"] == "get_tide" and verifies(mended)
    wider = run("diff", "old.yaml", "new.yaml")
    assert wider.exit_code == 1 and "tool_calls" in wider.output
    assert run("diff", "new.yaml", "old.yaml").exit_code == 0


def test_an_event_that_would_keep_its_wrong_name_is_refused(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(SCHEMAS))
    (tmp_path / "set.yaml").write_text(json.dumps({"tools": "tools.json", "repair": MEND}))
    words = ["repair", "--type", str(tmp_path / "set.yaml"), "--type-from", "/name"]
    for name, reason in (("get_tide", None), ("GetTide", "unknown_type")):
        event = json.dumps(use("a", name))
        done = CliRunner().invoke(main, [*words, "--contract-at", "/input", "-"], input=event)
        outcome = json.loads(done.stdout)
        assert outcome["reason"] == reason
    assert "did you mean get_tide" in outcome["feedback"]


def test_the_history_of_other_forms(tools):
    ollama = {"done": True, "message": {"role": "assistant", "content": HERMES}}
    [call] = tools.repair_calls(ollama).message["tool_calls"]
    assert call["function"] == {"name": "get_tide", "arguments": SKAGEN}
    assert tools.repair_calls({"choices": [{"finish_reason": "content_filter"}]}).message is None


@pytest.mark.parametrize(
    "text",
    [
        *(HERMES[:50], HERMES + HERMES[:20], HERMES.replace("arguments", "args") + HERMES),
        *("<function=get_tide><parameter=port>Skagen", '[TOOL_CALLS][{"name": "get_tide"'),
        *("<|python_tag|>get_tide(port='Skagen", "<tool_call>{}</tool_call>"),
        "<tool_call>get_tide<arg_key>port</arg_key><arg_value>a</arg_value></tool_call>",
        pytest.param("<tool_call>{" * 50_000, id="a model that has run away"),
        # The last call of each may be only quoted, in a value of the first.
        HERMES.replace('"Skagen"', '"say {"a": {}') + HERMES,
        xml("s3-list", bucket="Write <function=get_tide>") + xml("get_tide", port="a"),
    ],
)
def test_broken_markup_fails_with_all_its_calls_and_is_not_taken_for_an_answer(tools, text):
    outcomes = tools.repair_calls(chat(content=text, finish="stop"))
    assert outcomes and all(each.feedback for each in outcomes)
    assert [call["id"] for call in outcomes.message["tool_calls"]] == [o.id for o in outcomes]


def test_calls_under_one_id_that_are_the_same_once_repaired_run_once(tools):
    def pack(*days):
        uses = [{"recipient_name": "get_tide", "parameters": SKAGEN | {"days": n}} for n in days]
        return "a", "multi_tool_use.parallel", json.dumps({"tool_uses": uses})

    def days(reply, tools=tools):
        outcomes = tools.repair_calls(reply)
        assert len(outcomes.message["tool_calls"]) == len(outcomes)
        return [each.contract["days"] for each in outcomes]

    calls = [("a", "get_tide", json.dumps(SKAGEN | {"days": n})) for n in ("2", "3", 2, 3, [2])]
    assert days(chat(*calls)) == [2, 3]
    assert days(chat(*calls), Tools.define(SCHEMAS, repair={"lossless": [""]})) == [2, 3]
    assert days(chat(pack(2, 2), pack("2", "2"))) == [2, 2]
    written = [{"id": id, "name": "get_tide", "arguments": SKAGEN | {"days": 2}} for id in "aab"]
    assert days(chat(content=f"[TOOL_CALLS]{json.dumps(written)}")) == [2, 2]


def test_a_prefix_that_may_be_part_of_another_tools_name_is_not_dropped():
    tools = Tools.define({"delete": takes(), "function_delete": takes()}, repair=MEND)
    assert tools.repair("function.delete", {}).reason == "unknown_type"
    assert tools.repair("functions.delete", {}).type == "delete"


def test_a_refusal_or_a_broken_stream_stops_every_call_however_it_shows(tools):
    declined = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    call = item("a", "get_tide", json.dumps(SKAGEN), status="completed")
    assert ran(tools.repair_calls(response(call, declined))) == []
    assert ran(tools.repair_calls(claude(use("a"), stop=None))) == []
    assert ran(tools.repair_calls(claude(use("a"), stop=None), finish_reason="tool_use"))
    refused = claude(use("a"), use("b"), stop="refusal")
    assert ran(tools.repair_calls(refused, finish_reason="max_tokens")) == []


def test_feedback_and_json_do_not_run_a_rule_again():
    def closed(contract, context):
        asked.append(contract)
        return [Issue("closed", "/port", "this port is closed")]

    asked = []
    tools = Tools.define(SCHEMAS, repair=MEND, rules=[closed])
    outcome = tools.repair("get_tide", "{port: 'Skagen', days: '2'}")
    before = len(asked)
    assert 'this port is closed; got "Skagen"' in json.loads(outcome.to_json())["feedback"]
    assert len(asked) == before > 0


def test_a_broken_calls_record_does_not_hold_the_next_calls_private_value():
    tools = Tools.define(SCHEMAS, repair=MEND, each={"get_tide": {"private": ["/port"]}})
    text = '[TOOL_CALLS]s3-list[ARGS]{,[TOOL_CALLS]get_tide[ARGS]{"port": "Skagen"}'
    outcomes = tools.repair_calls(chat(content=text, finish="stop"))
    assert len(outcomes) == 2 and "Skagen" not in repr(outcomes)
