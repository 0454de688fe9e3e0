"""Outputs, approvals and cuts in pydantic-ai, with its `FunctionModel` and `TestModel`."""

import asyncio
from importlib import import_module

import pytest
from pydantic import BaseModel

from support.agents import Run, driver_for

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
    assert len(seen.ran) == 3
    assert {each.type for each in kept if each.accepted} == {"wire", "tip", "ping", "final_result"}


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
