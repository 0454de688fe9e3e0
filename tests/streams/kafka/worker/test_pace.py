"""Turns on the worker's one thread, and the watchdog, with the real timer and no broker."""

import asyncio
import gc
import json
import re
import signal
import sys
import time
import weakref
from functools import partial

import pytest
from greenlet import getcurrent

from micropatch.router.flow import Flow
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.worker import watchdog
from micropatch.streams.kafka.worker.pace import (
    Ended,
    Pace,
    Share,
    Turns,
    clock,
    give_way,
    watching,
)
from micropatch.streams.kafka.worker.watchdog import Overrun, Watch
from micropatch.streams.loader import load_types
from support.types import order, write_type

pytestmark = pytest.mark.timeout(120, method="thread")  # the other method needs the same signal


def ours(source):
    """A function that the watchdog takes for the gate's own. All else here counts as a user's."""
    return eval(source, {"__name__": "micropatch.anywhere"})


def run(scene):
    """`scene` gets a way to start a step, each as if on a partition of its own."""

    async def main():
        pace = Pace()

        def start(step, size=1000, share=None):
            return Turns(pace, share or Share(), size).step(step)

        with watching():
            return await scene(start)

    before = signal.getsignal(signal.SIGALRM)
    try:
        return asyncio.run(main())
    finally:
        signal.signal(signal.SIGALRM, before)


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "LIMIT_SECONDS", 0.1)


@pytest.fixture
def heavy(tmp_path):
    """Steps of the real flow that take many turns, each with its own contract."""
    flow = Flow(load_types([write_type(tmp_path)]))

    def step(number):
        lines = [{"sku": "A", "qty": 1, "unit": "kg"}] * 20_000
        lines[number::100] = [{"sku": "A", "qty": 1, "unit": f"u{number}"}] * 200
        submission = Submission(json.dumps(order(lines=lines)).encode(), str(number))
        return ours("lambda f, s: lambda: [f.admit(s).result.issues for _ in range(5)]")(
            flow, submission
        )

    return step


def test_a_light_step_overtakes_heavy_ones_whose_results_are_as_if_alone(heavy, monkeypatch):
    monkeypatch.setattr(watchdog, "LIMIT_SECONDS", 0.001)  # which is not for the gate's own work

    async def scene(start):
        runs = [start(heavy(number)) for number in range(3)]
        await asyncio.sleep(0.001)
        await start(lambda: None)
        assert not any(each.done() for each in runs)
        return await asyncio.gather(*runs)

    assert run(scene) == [heavy(number)() for number in range(3)]


def test_a_users_code_is_never_entered_twice_at_once_and_the_loop_goes_on():
    log = []

    def rule():
        log.append("in")
        time.sleep(0.15)
        log.append("out")

    async def scene(start):
        runs = [start(rule), start(rule)]
        await asyncio.sleep(0.01)
        assert log == ["in"]
        await asyncio.gather(*runs)

    run(scene)
    assert log == ["in", "out", "in", "out"]


def test_many_calls_of_a_slow_resolver_neither_overrun_nor_hold_up_others(impatient, tmp_path):
    code = "import time\ndef find(name, context):\n    time.sleep(0.01)"
    path = write_type(tmp_path, code=code, repair={"resolvers": {"/lines/*/sku": "checks:find"}})
    flow = Flow(load_types([path])).in_turns(clock, give_way)
    lines = [{"sku": f"S{number}", "qty": 1, "unit": "kg"} for number in range(40)]
    names = partial(flow.admit, Submission(json.dumps(order(lines=lines)).encode(), "1"))

    async def scene(start):
        slow = start(names)
        await asyncio.sleep(0.001)
        await start(lambda: None)
        assert not slow.done()
        return await slow

    assert len(run(scene).result.issues) == 40


def test_unknown_names_in_a_large_table_neither_overrun_nor_hold_up_others(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "LIMIT_SECONDS", 0.001)
    rows = "\n".join(f"product number {number}" for number in range(100_000))
    (tmp_path / "products.csv").write_text(f"identity\n{rows}")
    path = write_type(tmp_path, repair={"resolvers": {"/lines/*/sku": "products.csv"}})
    flow = Flow(load_types([path])).in_turns(clock, give_way)
    lines = [{"sku": f"produce numbered {n}", "qty": 1, "unit": "kg"} for n in range(30)]
    flow.admit(Submission(json.dumps(order()).encode()))  # which imports the search
    names = partial(flow.admit, Submission(json.dumps(order(lines=lines)).encode(), "1"))

    async def scene(start):
        slow = start(names)
        await asyncio.sleep(0.001)
        await start(lambda: None)
        assert not slow.done()
        return await slow

    assert [issue.code for issue in run(scene).result.issues] == ["unknown_identity"] * 30


def test_a_large_record_is_not_starved_by_a_stream_of_light_ones():
    async def scene(start):
        share = Share()

        async def stream():
            while True:
                await asyncio.gather(*(start(partial(burn, 0.002), share=share) for _ in "ab"))

        light = [asyncio.create_task(stream()) for _ in range(2)]
        await asyncio.sleep(0.01)
        assert await asyncio.wait_for(start(lambda: "done", size=500_000), 30) == "done"
        for task in light:
            task.cancel()

    run(scene)


def spin():
    burn(60)


def backtrack():
    re.match(r"(a+)+$", "a" * 60 + "b")


def sleep():
    time.sleep(60)


def swallow():
    try:
        burn(60)
    except BaseException:
        return "fine"


@pytest.mark.parametrize("rule", [spin, backtrack, sleep, swallow])
def test_a_call_that_hangs_is_ended_and_named(impatient, rule):
    async def scene(start):
        with pytest.raises(Ended) as ended:
            await start(rule)
        assert await start(lambda: "next") == "next"
        return ended.value.error

    error = run(scene)
    assert isinstance(error, Overrun)
    assert f"one call of {rule.__name__} in" in str(error)


def test_time_that_the_machine_gave_to_others_is_not_charged():
    """Each tick here may be any length of time after the last. Only the CPU that it got counts."""
    frame = (_ for _ in ()).gi_frame
    watch, ticks = Watch(0), watchdog.LIMIT_SECONDS * 1000
    for _ in range(ticks - 10):
        watch.tick(frame, 0.001)
        watch.tick(frame, 0)
    with pytest.raises(Overrun):
        watch.tick(frame, 0.02)


def test_a_budget_is_not_charged_for_the_turns_of_others():
    timed = ours("lambda clock, pause: lambda: -clock() + (pause() or clock())")

    async def scene(start):
        waiting = start(timed(clock, lambda: getcurrent().pause()))
        await asyncio.sleep(0)
        assert not waiting.done()
        time.sleep(1)
        return await waiting

    assert run(scene) < 0.9


def test_work_that_is_given_up_is_unwound(heavy):
    async def scene(start):
        finished = []
        dropped = start(ours("lambda work, end: lambda: end(work())")(heavy(0), finished.append))
        await asyncio.sleep(0.001)
        dropped.cancel()
        await start(heavy(1))
        return finished, len(asyncio.all_tasks())

    finished, tasks = run(scene)
    assert not finished
    assert tasks <= 2


class Knot:
    """Garbage that only the collector frees."""

    def __init__(self):
        self.itself = self


def test_no_turn_ends_inside_the_garbage_collector():
    """The collector keeps its lists on the stack that a turn's end would swap out."""
    turns, seen = [], []

    def slowly():
        seen.append(len(turns))
        burn(0.1)
        seen.append(len(turns))

    def collecting():
        weakref.finalize(Knot(), slowly)
        gc.collect()

    async def scene(start):
        step = start(collecting)
        while not step.done():
            turns.append(await asyncio.sleep(0))

    run(scene)
    assert seen == [seen[0]] * 2


def test_work_dropped_inside_a_finalizer_still_ends_and_prints_nothing(monkeypatch):
    printed = []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    forever = ours("lambda *_: sum(1 for _ in iter(int, 1))")
    endless = type("Endless", (), {"__del__": forever})
    work = ours("lambda endless, forever: [bool(endless()), forever()]")

    async def scene(start):
        step = start(partial(work, endless, forever))
        await asyncio.sleep(0.1)
        step.cancel()
        await asyncio.sleep(0.3)
        return await start(lambda: "next")

    assert (run(scene), printed) == ("next", [])
