import asyncio
import json
import time

from micropatch.demo import TRIP
from micropatch.router.flow import Flow
from micropatch.router.steps import Ask
from micropatch.schemas.model import ModelRequest
from micropatch.schemas.submission import Submission
from micropatch.streams.loader import load_types
from micropatch.streams.models.scripted import ScriptedModel
from micropatch.streams.runner import call, run_in_order


def test_verdicts_keep_input_order_while_calls_overlap_up_to_the_limit():
    calling = peak = 0

    async def slow(request):
        nonlocal calling, peak
        calling += 1
        peak = max(peak, calling)
        await asyncio.sleep(0.1)
        calling -= 1
        return json.dumps(TRIP)

    flow = Flow(load_types(["trip"]), None, ScriptedModel(slow))
    texts = [json.dumps(TRIP | {"nights": n % 2}).encode() for n in range(20)]
    steps = (flow.admit(Submission(text, str(n))) for n, text in enumerate(texts))
    outcomes = list(run_in_order(flow, steps, (), concurrency=3))
    assert [(o.id, o.contract["nights"]) for o in outcomes] == [
        (str(n), 1 if n % 2 else 3) for n in range(20)
    ]
    assert 1 < peak <= 3


def test_a_reply_that_came_while_the_loop_was_held_up_is_no_outage():
    async def prompt(request):
        loop = asyncio.get_running_loop()
        answer = loop.run_in_executor(None, time.sleep, 0.01)
        loop.call_soon(time.sleep, 0.2)
        await answer
        return "{}"

    ask = Ask(ScriptedModel(prompt), ModelRequest(system="", prompt="", timeout=0.1), None)
    assert asyncio.run(call(ask.model, ask.request)).text == "{}"
