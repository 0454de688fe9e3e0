"""Outputs, approvals and cuts in pydantic-ai, with its `FunctionModel` and `TestModel`."""

import asyncio
from contextlib import asynccontextmanager, suppress
from importlib import import_module

import pytest
from pydantic import BaseModel

from support.agents import Run, driver_for
from support.agents.wire import anthropic_reply, provider, responses_reply

MEND = {"framing": True, "lossless": [""]}


class Bill(BaseModel):
    total: int


@pytest.fixture
def ai(driver):
    import_module("pydantic_ai.models.function")
    import_module("pydantic_ai.models.test")
    return import_module("pydantic_ai")


@pytest.fixture
def driver():
    return driver_for("pydantic_ai")


def writing(ai, *texts):
    """A model that writes each text in turn: to the output tool if there is one."""
    left = list(texts)

    def reply(messages, info):
        text, tools = left.pop(0), info.output_tools
        return ai.ModelResponse(
            [ai.ToolCallPart(tools[0].name, text) if tools else ai.TextPart(text)]
        )

    async def pieces(messages, info):
        delta = ai.models.function.DeltaToolCall
        yield {0: delta(info.output_tools[0].name)}
        for letter in left.pop(0):
            yield {0: delta(json_args=letter)}

    return ai.models.function.FunctionModel(reply, stream_function=pieces)


def test_the_test_models_calls_and_output_all_pass(ai, driver):
    seen, kept = Run(), []
    gate = driver.ToolGate(keep=kept.append)
    model = ai.models.test.TestModel()
    ai.Agent(model, tools=seen.tools(), output_type=Bill, capabilities=[gate]).run_sync("Go")
    names = [tool.__name__ for tool in seen.tools()]
    assert len(seen.ran) == len(names)
    assert {each.type for each in kept if each.accepted} == {*names, "final_result"}


@pytest.mark.parametrize("mode", ["ToolOutput", "PromptedOutput", "NativeOutput"])
def test_an_output_is_repaired_or_asked_for_again(ai, driver, mode):
    def output(*texts, **keys):
        gate = driver.ToolGate(repair=MEND, **keys)
        agent = ai.Agent(writing(ai, *texts), output_type=getattr(ai, mode)(Bill))
        return agent.run_sync("Go", capabilities=[gate]).output

    assert output("Sure! {total: [7],}") == Bill(total=7)
    locked = {"final_result": {"locked": ["/total"]}}
    assert output('{"total": "7"}', '{"total": 8}', each=locked) == Bill(total=8)


def streamed(agent):
    async def drafts():
        async with agent.run_stream("Go") as result:
            return [each async for each in result.stream_output(debounce_by=None)]

    return asyncio.run(drafts())


def test_a_streamed_output_gets_one_verdict(ai, driver):
    kept = []
    gate = driver.ToolGate(repair=MEND, keep=kept.append)
    agent = ai.Agent(writing(ai, '{"total": [12]}'), output_type=Bill, capabilities=[gate])
    assert streamed(agent)[-1] == Bill(total=12)
    assert len(kept) == 1


def test_an_output_function_never_runs_on_a_draft_of_a_refused_output(ai, driver):
    paid = []

    def pay(total: int, to: str = "") -> None:
        paid.append(total)

    model = writing(ai, '{"total": "12", "to": "x"}')
    with pytest.raises((ai.UnexpectedModelBehavior, ai.ModelRetry)):
        streamed(ai.Agent(model, output_type=pay, capabilities=[driver.ToolGate()]))
    assert paid == []


def test_a_person_approves_the_repaired_call_and_that_is_what_runs(ai, driver):
    def reply(messages, info):
        first = len(messages) == 1
        return ai.ModelResponse(
            [ai.ToolCallPart("tip", "{amount: '2'}") if first else ai.TextPart("ok")]
        )

    seen, kept = Run(), []
    agent = ai.Agent(
        ai.models.function.FunctionModel(reply),
        tools=[ai.Tool(seen.tools()[1], requires_approval=True)],
        output_type=[str, ai.DeferredToolRequests],
        capabilities=[driver.ToolGate(repair=MEND, keep=kept.append)],
    )
    first = agent.run_sync("Go")
    (call,) = first.output.approvals
    assert (call.args_as_dict(), seen.ran) == ({"amount": 2}, [])
    approved = ai.DeferredToolResults(approvals={call.tool_call_id: True})
    agent.run_sync(message_history=first.all_messages(), deferred_tool_results=approved)
    assert seen.ran == [("tip", 2)]
    assert [bool(each.repairs) for each in kept] == [True, False]


def test_a_cut_costs_the_last_call_alone(driver):
    calls = [("tip", {"amount": 2}), ("wire", {"amount": 5, "to": "Mi"})]
    seen = driver.run(driver.ToolGate(repair=MEND), calls, finish="length")
    assert seen.ran == [("tip", 2)]
    assert "cut off" in seen.refusals[0]


def test_a_good_ending_closes_the_brackets_of_the_last_call_alone(driver):
    calls = [("tip", '{"amount": "3"'), ("tip", '{"amount": "4"')]
    seen = driver.run(driver.ToolGate(repair=MEND), calls, finish="stop")
    assert seen.ran == [("tip", 4)]


def test_a_schema_that_changes_between_steps_is_followed(ai, driver):
    async def tighter(ctx, tool):
        tool.parameters_json_schema["properties"]["amount"]["maximum"] = 10 // ctx.run_step
        return tool

    def reply(messages, info):
        more = len(messages) < 5
        return ai.ModelResponse(
            [ai.ToolCallPart("tip", {"amount": 7}) if more else ai.TextPart("ok")]
        )

    seen = Run()
    tools = [ai.Tool(seen.tools()[1], prepare=tighter)]
    model = ai.models.function.FunctionModel(reply)
    ai.Agent(model, tools=tools, capabilities=[driver.ToolGate()]).run_sync("Go")
    assert seen.ran == [("tip", 7)]


def deferring(ai, driver, seen, kind, text, opening, drafts=None):
    """Streams a call that is left to the program or to a person. Returns the agent and result."""

    def reply(messages, info):
        seen.refusals = [part.content for part in messages[-1].parts if "refused" in str(part)]
        return ai.ModelResponse([ai.TextPart("ok")])

    async def pieces(messages, info):
        if len(messages) > 1:
            yield reply(messages, info).text
            return
        if opening:
            yield opening
        yield {1: ai.models.function.DeltaToolCall("tip", text, tool_call_id="c")}

    async def streamed():
        async with agent.run_stream("Go") as result:
            if drafts is not None:
                async for each in result.stream_output(debounce_by=None):
                    drafts.extend(call.args for call in getattr(each, kind, ()))
            return await result.get_output(), result.all_messages()

    tool = ai.Tool(seen.tools()[1], requires_approval=kind == "approvals")
    toolset = ai.ExternalToolset([tool.tool_def]) if kind == "calls" else ai.FunctionToolset([tool])
    agent = ai.Agent(
        ai.models.function.FunctionModel(reply, stream_function=pieces),
        toolsets=[toolset],
        output_type=[str, ai.DeferredToolRequests],
        capabilities=[driver.ToolGate(repair=MEND)],
    )
    return agent, *asyncio.run(streamed())


@pytest.mark.parametrize("opening", ["", "One moment."])
@pytest.mark.parametrize("kind", ["calls", "approvals"])
def test_a_stream_hands_a_deferred_call_out_repaired(ai, driver, kind, opening):
    seen = Run()
    agent, requests, history = deferring(ai, driver, seen, kind, "{amount: '2'}", opening)
    assert [call.args for call in getattr(requests, kind)] == ['{"amount":2}']
    if kind == "approvals":
        approved = ai.DeferredToolResults(approvals={"c": True})
        agent.run_sync(message_history=history, deferred_tool_results=approved)
        assert seen.ran == [("tip", 2)]


@pytest.mark.parametrize("kind", ["calls", "approvals"])
def test_a_stream_sends_a_refused_deferred_call_back_to_the_model(ai, driver, kind):
    _, output, _ = deferring(ai, driver, seen := Run(), kind, '{"amount": "x"}', "")
    assert (output, seen.ran, len(seen.refusals)) == ("ok", [], 1)


def test_a_refused_deferred_call_after_streamed_text_never_runs(ai, driver):
    seen, given = Run(), ('{"amount": "x"}', "One moment.")
    with pytest.raises(ai.UnexpectedModelBehavior, match="/amount: expected integer"):
        deferring(ai, driver, seen, "calls", *given)
    agent, _, history = deferring(ai, driver, seen, "approvals", *given)
    approved = ai.DeferredToolResults(approvals={"c": True})
    agent.run_sync(message_history=history, deferred_tool_results=approved)
    assert (seen.ran, len(seen.refusals)) == ([], 1)


def test_stream_output_yields_only_gated_calls(ai, driver):
    deferring(ai, driver, Run(), "calls", "{amount: '2'}", "One moment.", drafts := [])
    assert set(drafts) == {'{"amount":2}'}
    with pytest.raises(ai.UnexpectedModelBehavior, match="/amount: expected integer"):
        deferring(ai, driver, Run(), "calls", '{"amount": "x"}', "One moment.", drafts := [])
    assert drafts == []


@pytest.mark.parametrize("kind", ["from_schema", "external"])
def test_a_tool_that_pydantic_does_not_validate_needs_a_zone(ai, driver, kind):
    schema = {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}
    tool = ai.Tool.from_schema(lambda at: "ok", "meet", "", schema)
    tools = (
        ai.ExternalToolset([tool.tool_def]) if kind == "external" else ai.FunctionToolset([tool])
    )
    replies = [ai.ToolCallPart("meet", {"at": "2027-01-31T19:00:00"}), ai.TextPart("ok")]
    model = ai.models.function.FunctionModel(lambda *_: ai.ModelResponse([replies.pop(0)]))
    gate = driver.ToolGate(keep=(kept := []).append)
    ai.Agent(model, toolsets=[tools], capabilities=[gate]).run_sync("Go")
    assert [each.accepted for each in kept] == [False]


def test_a_repaired_call_keeps_the_id_that_its_reasoning_item_needs(ai, driver, monkeypatch):
    seen = Run()
    replies = responses_reply(("c", "tip", '{"amount": "2"}')), responses_reply()
    with provider(monkeypatch, *replies) as server:
        gate = driver.ToolGate(repair=MEND)
        ai.Agent(
            "openai-responses:gpt-5-scripted", tools=seen.tools(), capabilities=[gate]
        ).run_sync("Go")
    reasoning, call = server.bodies[1]["input"][1:3]
    assert (reasoning["id"], call["id"], call["arguments"]) == ("rs_1", "fc_0", '{"amount":2}')
    assert seen.ran == [("tip", 2)]


@pytest.mark.parametrize(
    ("ending", "ran"),
    [("tool_use", 2), ("max_tokens", 1), ("refusal", 0), ("schema_enforcement_failed", 0)],
)
def test_only_a_known_good_ending_lets_calls_run(ai, driver, monkeypatch, ending, ran):
    seen, calls = Run(), [("a", "tip", '{"amount": 2}'), ("b", "tip", '{"amount": 3}')]
    with provider(monkeypatch, anthropic_reply(*calls, ending=ending), anthropic_reply()):
        agent = ai.Agent("anthropic:claude-haiku-4-5", tools=seen.tools())
        agent.run_sync("Go", capabilities=[driver.ToolGate()], model_settings={"max_tokens": 99})
    assert len(seen.ran) == ran


def with_fallback(at, *calls):
    """An Anthropic reply in which a second model takes over after the first `at` calls."""
    reply, models = anthropic_reply(*calls, ending="tool_use"), {"model": "claude-haiku-4-5"}
    block = {"type": "fallback", "from": models, "to": models, "trigger": {"type": "refusal"}}
    reply["content"].insert(at, block)
    return reply


def run_anthropic(agent, way):
    """With a large `max_tokens`, pydantic-ai streams the request even for `run`."""

    async def run():
        settings = {"max_tokens": 64_000 if way == "long run" else 99}
        if way != "run_stream":
            return (await agent.run("Go", model_settings=settings)).output
        async with agent.run_stream("Go", model_settings=settings) as result:
            return await result.get_output()

    return asyncio.run(run())


@pytest.mark.parametrize("way", ["run_stream", "long run"])
@pytest.mark.parametrize("withdrawn", [0, 1, 2])
def test_a_call_before_a_fallback_block_never_runs(ai, driver, monkeypatch, way, withdrawn):
    seen, calls = Run(), [("a", "tip", '{"amount": 2}'), ("b", "tip", '{"amount": 3}')]
    gate = driver.ToolGate(keep=(kept := []).append)
    with provider(monkeypatch, with_fallback(withdrawn, *calls), anthropic_reply()) as server:
        agent = ai.Agent("anthropic:claude-haiku-4-5", tools=seen.tools(), capabilities=[gate])
        run_anthropic(agent, way)
    assert server.bodies[0]["stream"]
    assert sorted(seen.ran) == [("tip", 2), ("tip", 3)][withdrawn:]
    assert sorted(each.id for each in kept if not each.accepted) == ["a", "b"][:withdrawn]


def test_a_call_before_a_fallback_block_never_runs_without_a_stream(ai, driver, monkeypatch):
    seen, reply = Run(), with_fallback(1, ("a", "tip", '{"amount": 2}'))
    # pydantic-ai itself fails on such a reply. This test notices if it starts to skip the block.
    with provider(monkeypatch, reply, anthropic_reply()) as server, suppress(AssertionError):
        agent = ai.Agent("anthropic:claude-haiku-4-5", tools=seen.tools())
        agent.run_sync("Go", capabilities=[driver.ToolGate()], model_settings={"max_tokens": 99})
    assert (server.bodies[0].get("stream", False), seen.ran) == (False, [])


def test_a_new_id_or_name_does_not_revive_a_call_before_a_fallback(ai, driver, monkeypatch):
    calls = [("a", "tip", '{"amount": 1}'), ("a", "tip", '{"amount": 2}')]
    calls += [("b", "Tip", '{"amount": 3}'), ("c", "tip", '{"amount": 4}')]
    seen, gate = Run(), driver.ToolGate(repair={"tool_calls": True})
    with provider(monkeypatch, with_fallback(3, *calls), anthropic_reply()):
        agent = ai.Agent("anthropic:claude-haiku-4-5", tools=seen.tools(), capabilities=[gate])
        run_anthropic(agent, "run_stream")
    assert seen.ran == [("tip", 4)]


@pytest.mark.parametrize("way", ["run_stream", "long run"])
def test_an_output_before_a_fallback_block_is_never_the_result(ai, driver, monkeypatch, way):
    calls = [(id, "final_result", f'{{"total": {total}}}') for id, total in (("a", 1), ("b", 2))]
    gate, output = driver.ToolGate(keep=(kept := []).append), None
    with provider(monkeypatch, with_fallback(1, *calls)), suppress(ai.UnexpectedModelBehavior):
        agent = ai.Agent("anthropic:claude-haiku-4-5", output_type=Bill, capabilities=[gate])
        output = run_anthropic(agent, way)
    assert (kept[0].id, kept[0].accepted) == ("a", False)
    assert output == (None if way == "run_stream" else Bill(total=2))


@pytest.mark.parametrize("ending", ["stop", "content_filter"])
def test_a_streamed_output_needs_a_good_ending_too(ai, driver, ending):
    class Ending(ai.models.wrapper.WrapperModel):
        @asynccontextmanager
        async def request_stream(self, *given):
            async with self.wrapped.request_stream(*given) as stream:
                stream.finish_reason = ending
                yield stream

    gate = driver.ToolGate(keep=(kept := []).append)
    agent = ai.Agent(Ending(writing(ai, '{"total": 1}')), output_type=Bill, capabilities=[gate])
    with suppress(ai.UnexpectedModelBehavior):
        streamed(agent)
    assert [each.accepted for each in kept] == [ending == "stop"]


@pytest.mark.parametrize("way", ["run_stream", "handler"])
def test_streamed_text_is_read_as_a_call_unless_it_was_handed_out(ai, driver, way):
    async def pieces(messages, info):
        yield "[tip(amount=2)]" if len(messages) == 1 else "done"

    async def ignore(ctx, events):
        pass

    async def history():
        if way == "handler":
            return (await agent.run("Go", event_stream_handler=ignore)).all_messages()
        async with agent.run_stream("Go") as result:
            await result.get_output()
        return result.all_messages()

    seen, model = Run(), ai.models.function.FunctionModel(stream_function=pieces)
    gate = driver.ToolGate(repair={"tool_calls": True})
    agent = ai.Agent(model, tools=seen.tools(), capabilities=[gate])
    calls = asyncio.run(history())[1].tool_calls
    assert len(seen.ran) == len(calls) == (way == "handler")


def test_a_namespaces_tool_is_not_the_agents_own_of_that_name(ai, driver, monkeypatch):
    seen, reply = Run(), responses_reply(*((id, "tip", f'{{"amount": {id}}}') for id in "23"))
    reply["output"][1]["namespace"], reply["output"][2]["namespace"] = "billing", "tip"
    with provider(monkeypatch, reply, responses_reply()):
        agent = ai.Agent("openai-responses:gpt-5-scripted", tools=seen.tools())
        agent.run_sync("Go", capabilities=[driver.ToolGate()])
    assert seen.ran == [("tip", 3)]


@pytest.mark.parametrize("kind", ["approval", "external", "deferred as it runs"])
def test_a_deferred_call_has_its_private_value_and_the_model_never_sees_it(ai, driver, kind):
    def wire(to: str, amount: int) -> str:
        if kind != "approval":
            raise ai.CallDeferred
        ran.append(to)
        return "sent"

    def reply(messages, info):
        shown.append(repr(messages))
        return ai.ModelResponse([replies.pop(0)])

    ran, shown, replies = [], [], [ai.ToolCallPart("wire", {"amount": 5}, "c"), ai.TextPart("ok")]
    tool = ai.Tool(wire, requires_approval=kind == "approval")
    tools = (
        ai.ExternalToolset([tool.tool_def]) if kind == "external" else ai.FunctionToolset([tool])
    )
    agent = ai.Agent(
        ai.models.function.FunctionModel(reply),
        toolsets=[tools],
        output_type=[str, ai.DeferredToolRequests],
        capabilities=[driver.ToolGate(private=["/to"], repair={"defaults": {"/to": "DE89"}})],
    )
    first = agent.run_sync("Go")
    [call] = first.output.calls + first.output.approvals
    assert call.args_as_dict() == {"to": "DE89", "amount": 5}
    results = {"approvals": {"c": True}} if kind == "approval" else {"calls": {"c": "sent"}}
    stored = ai.ModelMessagesTypeAdapter.validate_json(first.all_messages_json())
    done = agent.run_sync(
        message_history=stored, deferred_tool_results=ai.DeferredToolResults(**results)
    )
    assert ran == ["DE89"] * (kind == "approval")
    assert "amount" in shown[1] and "DE89" not in f"{shown} {done.all_messages()}"
