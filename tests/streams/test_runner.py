import asyncio
import json

from micropatch.router.flow import Flow
from micropatch.schemas.submission import Submission
from micropatch.streams.demo.contracts import TRIP
from micropatch.streams.loader import load_types
from micropatch.streams.models.scripted import ScriptedModel
from micropatch.streams.runner import run_in_order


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
