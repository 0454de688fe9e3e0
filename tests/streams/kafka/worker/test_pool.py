"""Jobs on real child processes, with no broker. Every model here is scripted."""

import asyncio
import contextlib
import json
import os
import time

import psutil
import pytest
from aiokafka import ConsumerRecord

from micropatch import Outcome, ScriptedModel
from micropatch.router.flow import Flow
from micropatch.router.model_repair.calls import ARGUMENTS
from micropatch.schemas.case import Case
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.client.topics import TopicLimits
from micropatch.streams.kafka.worker.job import Job, JobContext, ModelCaller
from micropatch.streams.kafka.worker.pool import ProcessPool
from micropatch.streams.kafka.worker.process import ProcessLimits
from micropatch.streams.kafka.worker.protocol import ChildSetup, RemoteModel
from micropatch.streams.loader import load_types
from micropatch.streams.topology import WRITTEN
from support.kafka_process import is_running
from support.types import order, write_type

CODE = """
import enum, os, signal, subprocess, sys, threading, time, uuid
from pathlib import Path
from micropatch import Loop, ModelRequest

class Kind(enum.StrEnum):
    OBJECT = "object"

def ring(*_):
    raise TimeoutError

def storm():
    for _ in range(300):
        time.sleep(0.0003)
        os.kill(os.getpid(), signal.SIGALRM)

def wait():
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.01)

def eat(kept=[]):
    kept[:] = kept or [b"x" * 80_000_000]

def starve():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    spin = "import time\\nend = time.time() + 2\\nwhile time.time() < end: pass"
    rival = subprocess.Popen([sys.executable, "-S", "-c", spin])
    os.nice(12)
    while rival.poll() is None:
        pass

def moody(contract):
    if contract["customer"] == "eat":
        eat()
        wait()
    if contract["customer"] == "eat later":
        threading.Thread(target=lambda: wait() or eat(), daemon=True).start()
    if contract["customer"] == "starved":
        starve()
    if contract["customer"] == "import":
        import only_on_the_workers_path
    if contract["customer"] == "crash":
        os._exit(1)
    if contract["customer"] == "wait":
        wait()
    if contract["customer"] == "storm" and not Path(__file__).with_name("calm").exists():
        Path(__file__).with_name("calm").touch()
        sys.setswitchinterval(1e-5)
        signal.signal(signal.SIGALRM, ring)
        threading.Thread(target=storm, daemon=True).start()

def patcher(round, targets):
    customer = round.contract["customer"]
    prompt = str(uuid.uuid4()) if customer.startswith("fickle") else "first"
    for said in (prompt, "second"):
        reply = yield ModelRequest(system="", prompt=said, schema={"type": Kind.OBJECT})
        if customer == "fickle, raises":
            raise KeyError
        if customer == "fickle, crashes":
            os._exit(1)
    return [{"op": "replace", "path": "/note", "value": reply.text}]

loop = Loop(patcher=patcher)
"""


class Bench:
    def __init__(self, folder, reply=lambda request: "fine"):
        repair = {"micro_patch": {"allow": ["/note"], "guards": []}}
        self.path = write_type(
            folder, code=CODE, rules=["checks:moody"], repair=repair, loop="checks:loop"
        )
        self.model = ScriptedModel(reply, keep_requests=True)

    @contextlib.asynccontextmanager
    async def running(self, size, limits=None):
        setup = ChildSetup(
            types=[str(self.path)],
            models=[RemoteModel("patch_model", self.model.name, None)],
            model_flags=ARGUMENTS,
            inline=False,
            layout=None,
            hides_value_headers=False,
            keeps_time=False,
        )
        self.pool = ProcessPool(setup, size, limits or ProcessLimits(30, 1000, 2000))
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(self.pool.run())
            await self.pool.started()
            yield
            running.cancel()

    async def take(self, role, values, partition=0):
        """The values that these records put on each topic."""
        work = JobContext(role, self.pool, {"patch_model": ModelCaller(self.model)})
        limits, found = dict.fromkeys(WRITTEN, TopicLimits(1_000_000, False)), {}
        left = [
            ConsumerRecord(role, partition, offset, 0, 0, None, value, None, 0, 0, ())
            for offset, value in enumerate(values)
        ]
        while left:
            await (job := Job(work, limits, left, len(values), 0)).run()
            job.done.result()
            left = job.left
            for outbox in job.outboxes:
                for (topic, _), messages in outbox.messages.items():
                    found.setdefault(topic, []).extend(value for _, value, *_ in messages)
        return found

    def admit(self, *customers, partition=0):
        return asyncio.ensure_future(self.take("generated", [*map(text, customers)], partition))

    def repair(self, customer="c"):
        flow = Flow(load_types([self.path]), self.model)
        case = flow.step(flow.admit(Submission(text(customer, note=7), "1")).result).result
        return self.take("micro-patch", [case.to_json()])

    def release(self):
        self.path.with_name("go").touch()

    @property
    def prompts(self):
        return [request.prompt for request in self.model.requests]


def text(customer, **changes):
    return json.dumps(order(customer=customer, **changes)).encode()


async def one_ends(processes):
    async with asyncio.timeout(20):
        while all(map(is_running, processes)):
            await asyncio.sleep(0.05)


def test_exceptions_at_any_moment_leave_each_record_one_verdict(tmp_path):
    bench, customers = Bench(tmp_path), ["storm", *map(str, range(3000))]

    async def scene():
        async with bench.running(1):
            return await bench.admit(*customers)

    found = asyncio.run(scene())
    failed = [Outcome.from_json(each).input.raw for each in found.get("failed", [])]
    assert sorted(found["accepted"] + failed) == sorted(map(text, customers))
    assert (tmp_path / "calm").exists()


def test_a_step_whose_child_dies_during_its_call_is_done_again_without_a_new_call(tmp_path):
    async def reply(request):
        if request.prompt == "second":
            assert "failed" in await bench.admit("crash")
        return "fine"

    async def scene():
        async with bench.running(1):
            return await bench.repair()

    bench = Bench(tmp_path, reply)
    (case,) = map(Case.from_json, asyncio.run(scene())["patches"])
    assert bench.prompts == ["first", "second"]
    assert case.proposal.usage.calls == 2
    assert bench.model.requests[0].schema == {"type": "object"}


def test_a_budget_pays_for_calls_and_not_for_waiting_behind_other_contracts(tmp_path):
    async def reply(request):
        await asyncio.sleep(0.1)
        if request.prompt == "first":
            bench.admit("wait")
            asyncio.get_running_loop().call_later(1.5, bench.release)
            await asyncio.sleep(0.01)
        return "fine"

    async def scene():
        async with bench.running(1):
            began = time.monotonic()
            return await bench.repair(), time.monotonic() - began

    bench = Bench(tmp_path, reply)
    found, took = asyncio.run(scene())
    (case,) = map(Case.from_json, found["patches"])
    assert 0.2 < case.seconds["micro_patch"] < took - 1


def test_a_paused_step_does_not_wait_behind_a_heavy_contract(tmp_path):
    async def reply(request):
        if request.prompt == "first":
            heavy.append(bench.admit("wait"))  # the first free child, which is this step's
            await asyncio.sleep(0.01)
        return "fine"

    async def scene():
        async with bench.running(2):
            assert "patches" in await bench.repair()
            assert not heavy[0].done()

    bench, heavy = Bench(tmp_path, reply), []
    asyncio.run(scene())
    assert bench.prompts == ["first", "second"]


def test_a_step_that_never_asks_the_same_twice_and_then_fails_is_not_tried_for_ever(tmp_path):
    async def scene():
        async with bench.running(2):
            return [await bench.repair(f"fickle, {how}") for how in ("raises", "crashes")]

    bench = Bench(tmp_path)
    outcomes = [Outcome.from_json(*each["failed"]) for each in asyncio.run(scene())]
    assert [each.reason for each in outcomes] == ["internal_error", "rule_error"]
    assert len(bench.prompts) == 1 + 4


def test_partitions_with_heavy_contracts_leave_one_child_to_the_others(tmp_path):
    async def scene():
        async with bench.running(2):
            large = [text("wait", note="x" * 600_000)]
            heavy = [asyncio.ensure_future(bench.take("generated", large, n)) for n in (1, 2, 3)]
            await asyncio.sleep(0.1)
            assert (await bench.admit("light"))["accepted"] == [text("light")]
            bench.release()
            assert [each["accepted"] for each in await asyncio.gather(*heavy)] == [large] * 3

    bench = Bench(tmp_path)
    before = psutil.Process().children()
    asyncio.run(scene())
    assert psutil.Process().children() == before


def test_children_leave_the_cores_to_the_worker_first(tmp_path):
    async def scene():
        async with Bench(tmp_path).running(1):
            return [each.nice() for each in set(psutil.Process().children()) - before]

    before = set(psutil.Process().children())
    assert max(asyncio.run(scene())) == min(os.nice(0) + 10, 19)


def test_a_pause_of_the_worker_does_not_put_a_light_partition_behind_heavy_ones(tmp_path):
    async def scene():
        async with bench.running(2):
            light = bench.admit("light")
            await asyncio.sleep(0)
            asyncio.get_running_loop().call_soon(time.sleep, 0.6)
            await light
            large = [text("wait", note="x" * 600_000)]
            heavy = asyncio.ensure_future(bench.take("generated", large, 1))
            await asyncio.sleep(0.1)
            found = await asyncio.wait_for(bench.admit("light"), 10)
            bench.release()
            await heavy
            return found

    bench = Bench(tmp_path)
    assert asyncio.run(scene())["accepted"] == [text("light")]


def test_children_that_are_too_large_together_take_turns_and_fail_nothing(tmp_path):
    async def scene():
        async with bench.running(2, ProcessLimits(30, 100, 120)):
            children = set(psutil.Process().children()) - before
            jobs = [bench.admit("eat", partition=number) for number in range(2)]
            await one_ends(children)
            bench.release()
            return [each.get("accepted") for each in await asyncio.gather(*jobs)]

    bench, before = Bench(tmp_path), set(psutil.Process().children())
    assert asyncio.run(scene()) == [[text("eat")]] * 2


def test_a_thread_that_eats_memory_ends_an_idle_child(tmp_path):
    async def scene():
        async with bench.running(1, ProcessLimits(30, 50, 1000)):
            children = set(psutil.Process().children()) - before
            assert "accepted" in await bench.admit("eat later")
            bench.release()
            await one_ends(children)
            assert "accepted" in await bench.admit("c")

    bench, before = Bench(tmp_path), set(psutil.Process().children())
    asyncio.run(scene())


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux says that a process waits for a core")
def test_waiting_for_a_core_is_not_charged_to_a_rule(tmp_path):
    async def scene():
        async with bench.running(1, ProcessLimits(0.7, 1000, 1000)):
            return await bench.admit("starved")

    bench = Bench(tmp_path)
    assert asyncio.run(scene()).get("accepted") == [text("starved")]


def test_a_child_imports_from_where_the_worker_does(tmp_path, monkeypatch):
    async def scene():
        async with bench.running(1):
            return await bench.admit("import")

    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "only_on_the_workers_path.py").touch()
    monkeypatch.syspath_prepend(elsewhere)
    bench = Bench(tmp_path)
    assert asyncio.run(scene()).get("accepted") == [text("import")]
