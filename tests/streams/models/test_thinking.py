"""Models that think by default: the gate, the real SDKs and a scripted server."""

import json

import pytest

from micropatch import ModelReply, Outcome, Price, open_model
from micropatch.router.model_repair.calls import UNSCORED
from micropatch.streams.models.recording import Recorder
from support.model_server import Response, openai_body, thinker
from support.types import gate, order, replying

RAW, DONE = json.dumps(order(status="finished")), order(status="DONE")
ANSWER = '{"status": "DONE"}'
OVERRUN = "Could not finish the message because max_tokens or model output limit was reached."


@pytest.fixture
def orders(tmp_path):
    def orders(model, primary=None, guards=("confidence",), **budget):
        tier = {"allow": ["/status"]}
        repair = {"micro_patch": tier | {"guards": guards}, "reconsider": tier, "budget": budget}
        return gate(tmp_path, repair=repair, patch_model=model, primary_model=primary)

    return orders


def test_thinking_is_turned_off(serve, provider, orders):
    model, server = serve(f"{provider}:m", thinker(ANSWER))
    outcome = orders(model).repair(RAW)
    assert (outcome.contract, outcome.usage.output_tokens, server.calls) == (DONE, 10, 1)


@pytest.mark.parametrize("switch", ["refused", "ignored"])
def test_a_model_that_must_think_gets_room_and_is_remembered(serve, provider, orders, switch):
    model, server = serve(f"{provider}:m", thinker(ANSWER, switch=switch))
    repairing = orders(model)
    first, calls = repairing.repair(RAW), server.calls
    assert (first.contract, first.usage.calls, len(first.attempts)) == (DONE, 2, 1)
    assert first.usage.output_tokens == server.requests[0].max_tokens + 1510
    assert (repairing.repair(RAW).contract, server.calls) == (DONE, calls + 1)
    assert server.requests[-1].schema == server.requests[0].schema is not None


@pytest.mark.parametrize(
    "overrun",
    [
        Response(400, {"error": {"message": OVERRUN}}),
        ModelReply("<think>The status might be " + "one of these " * 70, "length", 50, 200),
        ModelReply('{"status": "DO', "length", 50, 200),
        Response(200, {"choices": [{"finish_reason": "length"}]}),
    ],
    ids=["a 400", "written out", "half an answer", "no message"],
)
def test_each_way_of_running_out_gets_room(serve, orders, overrun):
    model, _ = serve("openai:m", thinker(ANSWER, switch="ignored", overrun=overrun))
    assert orders(model).repair(RAW).contract == DONE


def test_a_model_that_rambles_gets_no_room_and_the_type_no_blame(serve, orders):
    model, server = serve("openai:m", lambda call: ModelReply("blah " * 200, "length", 50, 200))
    outcome = orders(model).repair(RAW)
    assert len({call.max_tokens for call in server.requests}) == 1
    assert "cut off" in outcome.detail and "type" not in outcome.detail


@pytest.mark.parametrize("least", ["low", None])
def test_the_least_effort_on_offer_is_learnt_once(serve, orders, least):
    no = Response(400, {"error": "Unsupported: reasoning_effort"})
    model, server = serve(
        "openai:m", lambda call: ANSWER if call.body.get("reasoning_effort") == least else no
    )
    assert all(orders(model).repair(RAW).accepted for _ in range(2))
    efforts = [call.body.get("reasoning_effort") for call in server.requests]
    assert efforts == (["none", "low", "low"] if least else ["none", "low", None, None])


def test_endless_thinking_is_named_and_leaves_tier_3_its_turn(serve, provider, orders):
    model, _ = serve(f"{provider}:m", thinker(ANSWER, 10**6, switch="refused"))
    outcome = orders(model).repair(RAW)
    assert (outcome.reason, outcome.usage.calls) == ("model_unavailable", 2)
    assert f"{provider}:m: thinking used up the token limit" in outcome.detail
    assert orders(model, replying(DONE)).repair(RAW).contract == DONE


def test_the_primary_model_gets_room_too(serve, provider, tmp_path):
    model, _ = serve(f"{provider}:m", thinker(json.dumps(DONE), switch="refused"))
    repairing = gate(tmp_path, repair={"reconsider": {"allow": ["/status"]}}, primary_model=model)
    assert repairing.repair(RAW).contract == DONE


@pytest.mark.parametrize(("usd", "accepted"), [(0.003, True), (0.001, False), (0.0003, False)])
def test_the_room_is_what_the_money_covers(serve, provider, orders, usd, accepted):
    model, server = serve(f"{provider}:m", thinker(ANSWER, switch="ignored"), price=Price(0, 1))
    outcome = orders(model, usd=usd).repair(RAW)
    assert sum(call.max_tokens for call in server.requests) <= usd * 1e6
    assert outcome.accepted == accepted
    if not accepted:
        assert outcome.reason == "budget_exhausted"
        assert "thinking" in outcome.detail and "budget.usd" in outcome.detail


def test_the_call_with_room_counts_as_a_call(serve, orders):
    model, server = serve("openai:m", thinker(ANSWER, switch="ignored"))
    outcome = orders(model, calls=1).repair(RAW)
    assert (outcome.reason, server.calls) == ("budget_exhausted", 1)
    assert "thinking" in outcome.detail and "budget.calls" in outcome.detail


def test_a_recording_of_a_thinker_replays_in_any_order(serve, orders, tmp_path):
    model, _ = serve("openai:m", thinker(ANSWER, switch="ignored"))
    path, raws = tmp_path / "replies.jsonl", [RAW, json.dumps(order(status="over"))]
    live = orders(Recorder(model, path))
    assert [live.repair(raw).usage.calls for raw in raws] == [2, 1]
    replayed = orders(open_model(f"replay:{path}"))
    assert [replayed.repair(raw).contract for raw in reversed(raws)] == [DONE, DONE]


def test_a_guard_that_could_not_run_is_in_each_receipt_and_once_in_the_log(
    serve, provider, orders, caplog
):
    model, _ = serve(f"{provider}:m", lambda call: ANSWER)
    for _ in range(2):
        stored = Outcome.from_json(orders(model).repair(RAW).to_json())
        assert stored.repairs[0].notes == (UNSCORED,)
    assert caplog.text.count(f"{provider}:m gives no log-probabilities") == 1
    assert orders(model, guards=[]).repair(RAW).repairs[0].notes == ()


def test_log_probabilities_of_the_thinking_alone_are_none_for_the_answer(serve, orders):
    model, _ = serve("openai:m", [ModelReply(ANSWER, logprobs=(("Let me see", -0.1),))])
    assert orders(model).repair(RAW).repairs[0].notes == (UNSCORED,)


def test_a_guard_that_ran_leaves_no_note(serve, orders, caplog):
    model, _ = serve("openai:m", thinker(ANSWER))
    assert (orders(model).repair(RAW).repairs[0].notes, caplog.text) == ((), "")


@pytest.mark.parametrize(
    ("tags", "in_text"),
    [(("<think>", "</think>"), True), (("<think>", "</think>"), False), (("", ""), False)],
    ids=["in the text", "tagged", "untagged"],
)
@pytest.mark.parametrize(("draft", "final"), [(-0.01, -3.0), (-3.0, -0.01)])
def test_thinking_among_the_log_probabilities_is_not_scored(
    serve, orders, tags, in_text, draft, final
):
    def written(logprob):
        return ('{"status": ', 0), ('"DONE"', logprob), ("}", 0)

    thoughts = (tags[0], 0), ('a 5" pipe? ', -1), *written(draft), (tags[1], 0)
    text = "".join(token for token, _ in thoughts if in_text) + ANSWER
    reply = ModelReply(text, logprobs=(*thoughts, *written(final)))
    outcome = orders(serve("openai:m", [reply])[0]).repair(RAW)
    assert outcome.accepted if final > draft else "only 0.05" in outcome.detail


@pytest.mark.parametrize(
    "filtered",
    [
        Response(200, {"choices": [{"finish_reason": "content_filter: RECITATION", "index": 0}]}),
        Response(400, {"error": {"code": "content_filter", "param": "prompt", "status": 400}}),
        Response(200, openai_body(ModelReply("", "refusal"))),
    ],
    ids=["Gemini", "Azure", "OpenAI"],
)
def test_a_filter_is_a_refusal_and_the_type_gets_no_blame(serve, orders, filtered):
    outcome = orders(serve("openai:m", lambda call: filtered)[0]).repair(RAW)
    assert [attempt.faults[0].code for attempt in outcome.attempts] == ["model_refusal"] * 2
    assert "content filter" in outcome.detail and "type" not in outcome.detail
