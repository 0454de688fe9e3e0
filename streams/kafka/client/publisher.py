"""Writing submissions to the input topic."""

import asyncio
import queue
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from aiokafka import AIOKafkaProducer, errors

from ....schemas.submission import MAX_BYTES, Submission
from ...files.submissions import Rejected
from ...layout import PLAIN, Layout
from ...topology import GENERATED
from .cluster import Cluster, ClusterError, TopicPlan
from .connection import close, connect
from .headers import Header, submission_headers
from .internals.clients import new_producer, stop_producer
from .topics import create_missing

T = TypeVar("T")

ACK_SECONDS = 60
MAX_UNACKED = 1000


async def publish(
    cluster: Cluster,
    inputs: Iterator[Submission | Rejected],
    key: bytes | None,
    on_left_out: Callable[[str], None],
) -> int:
    """Publish submissions, all with one `key`, and return how many Kafka has acknowledged.

    The input topic is created if it is missing. An input that is malformed, or does not have the
    cluster's layout, is skipped, and `on_left_out` is called with the reason.

    Raises ClusterError. Retries never duplicate a record, but this is not a transaction: records
    that were stored before an error stay published.
    """
    async with connect(cluster) as admin:
        await create_missing(admin, cluster, [GENERATED], TopicPlan())
        producer = new_producer(cluster, enable_idempotence=True, max_request_size=2 * MAX_BYTES)
        try:
            await producer.start()
            sender = _Sender(producer, cluster)
            async for found in _read_in_thread(inputs):
                if isinstance(found, Rejected):
                    on_left_out(found.issue.message)
                elif fault := _layout_fault(found, cluster.layout):
                    on_left_out(fault)
                else:
                    await sender.send(found, key)
            await sender.flush()
            return sender.count
        finally:
            await close(stop_producer(producer))


class _Sender:
    """Sends submissions without waiting for each. `count` is how many Kafka has acknowledged."""

    def __init__(self, producer: AIOKafkaProducer, cluster: Cluster) -> None:
        self.count = 0
        self._producer = producer
        self._topic = cluster.topic(GENERATED)
        self._type_header = cluster.layout.type_header
        self._unacked: deque[tuple[str, asyncio.Future[object]]] = deque()

    async def send(self, submission: Submission, key: bytes | None) -> None:
        name = submission.source or submission.id or "a submission"
        if submission.id == submission.source:
            # This id is only a file name and line, which a later run may repeat. Without an id,
            # the worker uses the record's location, which is unique.
            submission = replace(submission, id="")
        theirs: list[Header] = []
        if self._type_header and submission.type:
            theirs.append((self._type_header, submission.type.encode()))
        headers = submission_headers(submission, theirs)
        # aiokafka refuses to send a record that has neither a key nor a value.
        value = b"" if submission.raw is None and key is None else submission.raw
        sending = self._producer.send(self._topic, value, key, headers=headers)
        self._unacked.append((name, await self._wait(name, sending)))
        if len(self._unacked) >= MAX_UNACKED:
            await self.flush()

    async def flush(self) -> None:
        """Wait until Kafka has acknowledged every submission that was sent."""
        while self._unacked:
            await self._wait(*self._unacked.popleft())
            self.count += 1

    async def _wait(self, name: str, step: Awaitable[T]) -> T:
        topic = self._topic
        try:
            async with asyncio.timeout(ACK_SECONDS):
                return await step
        except errors.MessageSizeTooLargeError:
            problem = f"is too large for {topic}; raise the topic's max.message.bytes"
        except (TimeoutError, errors.UnknownTopicOrPartitionError):
            problem = f"was not acknowledged; check the brokers, and that {topic} still exists"
        raise ClusterError(f"{name} {problem} (others may have been published)")


def _layout_fault(submission: Submission, layout: Layout) -> str | None:
    if layout is not PLAIN and isinstance(opened := layout.open(submission), Rejected):
        return f"{submission.source}: {opened.issue.message}"
    return None


async def _read_in_thread(
    inputs: Iterator[Submission | Rejected],
) -> AsyncIterator[Submission | Rejected]:
    """Iterate in a thread, so that the producer keeps sending while we wait on a quiet pipe."""
    ready: queue.Queue[Submission | Rejected | Exception | None] = queue.Queue(256)

    def read() -> None:
        try:
            for found in inputs:
                ready.put(found)
        except Exception as error:
            ready.put(error)
        ready.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            found = ready.get_nowait()
        except queue.Empty:
            await asyncio.sleep(0.002)
            continue
        if isinstance(found, Exception):
            raise found
        if found is None:
            return
        yield found
