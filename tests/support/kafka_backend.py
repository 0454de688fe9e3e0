"""A worker inside the test's own process, on the real broker."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Sequence

from micropatch.router.model_repair.calls import ARGUMENTS
from micropatch.schemas.case import Stage
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.client.cluster import Cluster, TopicPlan
from micropatch.streams.kafka.client.headers import submission_headers
from micropatch.streams.kafka.worker.worker import FlowSpec, Worker, WorkerSettings
from support.broker import Broker
from support.kafka_client import Record, Topics, wait_until

OUTPUTS = ("accepted", "failed", "escalation", "receipts", "metrics")


def flow_of(types: Sequence, small=None, primary=None, second=None) -> FlowSpec:
    """The models stay in this process, as in a worker, so a test can watch and steer them."""
    models = {"patch_model": small, "primary_model": primary, "second_model": second}
    return FlowSpec([*map(str, types)], {k: m for k, m in models.items() if m}, ARGUMENTS)


class LocalWorker(threading.Thread):
    def __init__(self, topics: Topics, flow: FlowSpec, settings: WorkerSettings) -> None:
        super().__init__(daemon=True)
        self.worker = Worker(Cluster(topics.address, topics.prefix), flow, settings)
        self._topics = topics
        self._stopping = threading.Event()
        self._error: Exception | None = None

    def run(self) -> None:
        try:
            asyncio.run(self._work())
        except Exception as error:
            self._error = error

    async def _work(self) -> None:
        task = asyncio.create_task(self.worker.run())
        while not self._stopping.is_set() and not task.done():
            await asyncio.wait([task], timeout=0.02)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    def check(self) -> None:
        if self._error:
            raise self._error

    def await_verdicts(self, count: int, seconds: float = 60) -> None:
        self._topics.await_verdicts(count, seconds, self.check)

    def stop(self) -> None:
        self._stopping.set()
        self.join(30)
        assert not self.is_alive(), "the worker did not stop"


@contextlib.contextmanager
def local_worker(
    topics: Topics, flow: FlowSpec, partitions: int = 1, processes: int = 1, **settings
) -> Iterator[LocalWorker]:
    """A worker that is ready. `settings` are those of `WorkerSettings`."""
    usual = {"stages": list(Stage), "concurrency": 16, "rule_timeout": 30}
    chosen = WorkerSettings(topics=TopicPlan(partitions), processes=processes, **usual | settings)
    thread = LocalWorker(topics, flow, chosen)
    thread.start()
    try:
        wait_until(lambda: thread.check() or thread.worker.ready, "the worker", pause=0.01)
        yield thread
    finally:
        thread.stop()
    thread.check()


def run_on_kafka(
    broker: Broker, flow: FlowSpec, submissions: Sequence[Submission], **settings
) -> dict[str, list[Record]]:
    """Every output topic's records, once each submission has its verdict. Ids must differ."""
    topics = Topics(broker.address)
    with local_worker(topics, flow, **settings) as worker:
        topics.send(
            {"value": each.raw, "headers": submission_headers(each)} for each in submissions
        )
        worker.await_verdicts(len(submissions))
    return topics.read(*OUTPUTS)
