"""A model that is slow or down holds up only what needs it. Every model here is scripted."""

import asyncio
import itertools
import json
import threading
import time

from micropatch.schemas.case import Stage
from micropatch.schemas.errors import ModelUnavailable, RequestRefused
from micropatch.streams.kafka.worker.job import ModelCaller
from micropatch.streams.kafka.worker.lane import PartitionReader
from micropatch.streams.kafka.worker.pool import ProcessPool
from micropatch.streams.models.scripted import ScriptedModel
from micropatch.streams.topology import WRITTEN
from support import kafka_workload as workload
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import wait_until


class Stuck:
    """A script that answers nothing until it is released."""

    def __init__(self):
        self.released = threading.Event()
        self.calls = self.waiting = self.peak = 0

    async def __call__(self, request):
        self.calls += 1
        self.waiting += 1
        self.peak = max(self.peak, self.waiting)
        try:
            while not self.released.is_set():
                await asyncio.sleep(0.01)
        finally:
            self.waiting -= 1
        return workload.scripted_reply(request)


def flow_with(small=workload.scripted_reply, primary=workload.scripted_reply):
    return flow_of(["analysis"], ScriptedModel(small), ScriptedModel(primary))


def publish(topics, kinds):
    topics.send(workload.record(number, kind) for number, kind in enumerate(kinds))


def test_a_stuck_model_holds_up_no_other_tier_and_no_transaction(topics):
    stuck = Stuck()
    kinds = ["micro_patch"] * 12 + ["none", "deterministic", "reconsideration"]
    with local_worker(topics, flow_with(stuck), partitions=2, concurrency=5) as worker:
        publish(topics, kinds)
        worker.await_verdicts(3)
        wait_until(lambda: stuck.waiting == 5, "five calls at once")
        found = topics.read(*WRITTEN, seconds=10)  # it would wait behind an open transaction
        assert sorted(record.id for record in found["accepted"]) == ["12", "13", "14"]
        stuck.released.set()
        worker.await_verdicts(len(kinds))
    assert stuck.peak == 5
    assert workload.audit(topics, kinds).clean


def test_records_that_trickle_in_to_a_busy_worker_gather_into_few_jobs(topics, monkeypatch):
    free, sizes, do = threading.Event(), [], ProcessPool.do

    async def held(pool, task, **options):
        sizes.append(len(task.rows))
        while not free.is_set():
            await asyncio.sleep(0.01)
        return await do(pool, task, **options)

    monkeypatch.setattr(ProcessPool, "do", held)
    kinds = ["none"] * 12
    with local_worker(topics, flow_with(), partitions=1) as worker:
        for number in range(len(kinds)):
            topics.send([workload.record(number)])
            wait_until(lambda: sizes, "the first job")
            time.sleep(0.05)
        free.set()
        worker.await_verdicts(len(kinds))
    assert len(sizes) <= 4
    assert workload.audit(topics, kinds).clean


def test_an_answer_that_overtakes_a_stuck_one_does_not_commit_past_it(topics):
    stuck = Stuck()

    def second_sticks(request):
        return stuck(request) if "#0000001" in request.prompt else workload.scripted_reply(request)

    kinds = ["reconsideration"] * 4
    with local_worker(topics, flow_with(primary=second_sticks)) as worker:
        publish(topics, kinds)
        worker.await_verdicts(1)
        time.sleep(0.5)
    assert stuck.calls == 1
    assert stuck.waiting == 0, "stopping should have cancelled the call"
    assert [record.id for record in topics.read("accepted")["accepted"]] == ["0"]

    with local_worker(topics, flow_with()) as worker:
        worker.await_verdicts(len(kinds))
    assert workload.audit(topics, kinds).clean


def test_a_partition_behind_a_stuck_model_is_read_no_further(topics, monkeypatch):
    taken, take = [], PartitionReader.take

    async def counting(source):
        records, size = await take(source)
        taken.extend(r.offset for r in records if r.topic.endswith(".micro-patch"))
        return records, size

    monkeypatch.setattr(PartitionReader, "take", counting)
    stuck, count = Stuck(), 200
    padding = [("padding", b"x" * 50_000)]
    with local_worker(topics, flow_with(stuck)) as worker:
        records = [workload.record(number, "micro_patch") for number in range(count)]
        topics.send(each | {"headers": each["headers"] + padding} for each in records)
        wait_until(lambda: len(topics.read("micro-patch")["micro-patch"]) == count, "the router")
        time.sleep(0.5)
        assert 0 < len(taken) < count / 2
        stuck.released.set()
        worker.await_verdicts(count)
    assert workload.audit(topics, ["micro_patch"] * count).clean


def test_an_outage_backs_off_and_is_not_blamed_on_the_data(topics, monkeypatch):
    asked, times, answer = [], [], ModelCaller.answer

    def timed(caller, *arguments):
        asked.append(time.monotonic())
        return answer(caller, *arguments)

    def down_twice(request):
        times.append(time.monotonic())
        return ModelUnavailable("down") if len(times) <= 2 else workload.scripted_reply(request)

    monkeypatch.setattr(ModelCaller, "answer", timed)
    with local_worker(topics, flow_with(primary=down_twice), concurrency=1) as worker:
        publish(topics, ["reconsideration"] * 4)
        worker.await_verdicts(4)

    first, second, _ = (later - earlier for earlier, later in itertools.pairwise(times))
    assert first >= 1 and second >= 2
    # Timed from the request, since a busy machine can take seconds to get from one to the next.
    assert times[3] - asked[3] < 1, "a call waited although the one before had succeeded"
    found = topics.read("accepted", "failed", "receipts")
    assert [json.loads(r.value)["reason"] for r in found["failed"]] == ["model_unavailable"] * 2
    assert [record.id for record in found["accepted"]] == ["2", "3"]
    assert json.loads(found["receipts"][0].value)["seconds"]["reconsideration"] < 1, (
        "a wait was billed"
    )


def refusal_times(topics, count, why):
    """When each of so many requests, made one at a time, was turned down."""
    times = []

    def refuse(request):
        times.append(time.monotonic())
        return RequestRefused(why)

    with local_worker(topics, flow_with(primary=refuse), concurrency=1) as worker:
        publish(topics, ["reconsideration"] * count)
        worker.await_verdicts(count)
    return times


def test_a_request_that_is_turned_down_holds_no_other_back(topics):
    times = refusal_times(topics, 4, "too long")
    assert times[-1] - times[0] < 5, "three backoffs would take 7 seconds"


def test_a_provider_that_turns_down_everything_is_backed_off_from(topics):
    times = refusal_times(topics, 23, "no such parameter")
    assert times[22] - times[20] > 2.9


def test_one_stage_scales_alone_and_a_rebalance_spares_the_calls_that_stay(topics):
    first, second = Stuck(), Stuck()
    kinds = ["reconsideration"] * 8
    with local_worker(topics, flow_with(primary=first), partitions=2) as worker:
        publish(topics, kinds)
        wait_until(lambda: first.waiting == 8, "the first worker's calls")
        with local_worker(topics, flow_with(primary=second), stages=[Stage.ESCALATION]):
            wait_until(lambda: (first.waiting, second.waiting) == (4, 4), "the work to be shared")
            assert [len(topics.members(stage)) for stage in ("validator", "escalation")] == [1, 2]
            first.released.set()
            second.released.set()
            worker.await_verdicts(len(kinds))
    assert (first.calls, second.calls) == (8, 4)
    assert workload.audit(topics, kinds).clean
