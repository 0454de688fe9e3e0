"""A worker inside the test's own process, on the real broker."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Sequence

from micropatch.router.flow import Flow
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.headers import describe
from micropatch.streams.kafka.client.topics import TopicPlan
from micropatch.streams.kafka.worker.worker import Settings, Worker
from support.broker import Broker
from support.kafka_client import Record, Topics, wait_until

OUTPUTS = ("accepted", "failed", "escalation", "receipts", "metrics")


class LocalWorker(threading.Thread):
    def __init__(self, topics: Topics, flow: Flow, settings: Settings) -> None:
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
    topics: Topics, flow: Flow, partitions: int = 1, **settings
) -> Iterator[LocalWorker]:
    """A worker that is ready. `settings` are those of `Settings`."""
    thread = LocalWorker(topics, flow, Settings(topics=TopicPlan(partitions), **settings))
    thread.start()
    try:
        wait_until(lambda: thread.check() or thread.worker.ready, "the worker", pause=0.01)
        yield thread
    finally:
        thread.stop()
    thread.check()


def run_on_kafka(
    broker: Broker, flow: Flow, submissions: Sequence[Submission], **settings
) -> dict[str, list[Record]]:
    """Every output topic's records, once each submission has its verdict. Ids must differ."""
    topics = Topics(broker.address)
    with local_worker(topics, flow, **settings) as worker:
        topics.send({"value": each.raw, "headers": describe(each)} for each in submissions)
        worker.await_verdicts(len(submissions))
    return topics.read(*OUTPUTS)
