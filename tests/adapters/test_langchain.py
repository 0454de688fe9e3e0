"""What only LangChain does: it closes streamed calls, and matches answers to calls by their id."""

from importlib import import_module

import pytest
from pydantic import BaseModel

from support.agents import Run, driver_for

MEND = {"framing": True, "lossless": [""]}


@pytest.fixture
def driver():
    return driver_for("langchain")


@pytest.mark.parametrize(
    ("text", "finish"),
    [
        ('{"amount": 5, "to": "Mi', "length"),
        ('{"to": "Mira", "amount": 1} {"amount": 200}', "stop"),
    ],
)
def test_a_streamed_call_that_langchain_would_shorten_never_runs(driver, text, finish):
    calls = [("ping", ""), ("wire", text)]
    assert len(driver.run(None, calls, finish=finish, stream=True).ran) == 2
    seen = driver.run(driver.ToolGate(repair=MEND), calls, finish=finish, stream=True)
    assert (seen.ran, len(seen.refusals)) == ([("ping",)], 1)


@pytest.mark.parametrize("id", [None, "", "same"])
def test_calls_without_ids_of_their_own_get_their_own_verdicts(driver, id):
    calls = [("tip", '{"amount": "x"}'), ("tip", '{"amount": 2}'), ("tip", '{"amount": "3"}')]
    seen = driver.run(driver.ToolGate(), calls, ids=lambda _: id)
    assert (seen.ran, len(seen.refusals)) == ([("tip", 2)], 2)


def test_a_tool_that_was_not_offered_never_runs(driver):
    @import_module("langchain.agents.middleware").wrap_model_call
    def hide(request, handler):
        offered = [*request.tools[1:], {"type": "web_search"}, {"google_search": {}}]
        return handler(request.override(tools=offered))

    calls = [("wire", '{"to": "Mira", "amount": 5}')]
    seen = driver.run(driver.ToolGate(), calls, others=[hide])
    assert (seen.ran, len(seen.refusals)) == ([], 1)


def test_structured_output_is_left_to_langchain(driver):
    class Bill(BaseModel):
        total: int

    seen = driver.run(driver.ToolGate(), [("Bill", '{"total": 7}')], response_format=Bill)
    assert seen.result["structured_response"] == Bill(total=7)
    assert [each.type for each in seen.result["messages"]] == ["human", "ai", "tool"]


@pytest.mark.parametrize(("decision", "ran"), [("approve", [("tip", 2)]), ("reject", [])])
def test_a_person_cannot_approve_a_refused_call_and_each_call_has_one_answer(driver, decision, ran):
    seen, answered = Run(), []

    def reply(messages):
        answered[:] = [each.tool_call_id for each in messages[2:]]
        return [] if answered else [("tip", '{"amount": [2]}'), ("tip", '{"amount": "x"}')]

    person = import_module("langchain.agents.middleware").HumanInTheLoopMiddleware({"tip": True})
    agent = driver.create_agent(
        driver.Scripted(calls=reply),
        seen.tools(),
        middleware=[driver.ToolGate(repair=MEND), person],
        checkpointer=import_module("langgraph.checkpoint.memory").InMemorySaver(),
    )
    thread = {"configurable": {"thread_id": "1"}}
    asked = agent.invoke({"messages": "Go"}, thread)["__interrupt__"][0].value["action_requests"]
    assert asked[0]["args"] == {"amount": 2}
    resume = {"decisions": [{"type": decision}] * len(asked)}
    agent.invoke(import_module("langgraph.types").Command(resume=resume), thread)
    assert (seen.ran, sorted(answered)) == (ran, ["c0", "c1"])


every_way = pytest.mark.parametrize("stream", [False, True, "events"])


@every_way
@pytest.mark.filterwarnings("ignore:.*v3")
def test_a_key_with_two_values_never_runs_though_langchain_picks_one(driver, stream):
    calls = [("tip", '{"amount": 1, "amount": 9}'), ("tip", '{"amount": 2}')]
    seen = driver.run(driver.ToolGate(repair=MEND), calls, stream=stream)
    assert (seen.ran, len(seen.refusals)) == ([("tip", 2)], 1)


@every_way
@pytest.mark.filterwarnings("ignore:.*v3")
def test_a_cut_costs_the_last_call_alone(driver, stream):
    calls = [("tip", '{"amount": [2]}'), ("wire", '{"amount": 5, "to": "Mi')]
    seen = driver.run(driver.ToolGate(repair=MEND), calls, finish="length", stream=stream)
    assert (seen.ran, len(seen.refusals)) == ([("tip", 2)], 1)
