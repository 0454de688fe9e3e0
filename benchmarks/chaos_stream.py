"""The chaos run's producer and consumer, which time each input from its storing to its verdict."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence

from support import kafka_workload as workload
from support.kafka_client import Topics

# Left to its defaults, librdkafka would wait a minute for a frozen broker, and we would time that.
ALERT = {
    "socket.timeout.ms": 4000,
    "socket.connection.setup.timeout.ms": 2000,
    "topic.metadata.refresh.interval.ms": 2000,
    "reconnect.backoff.max.ms": 1000,
}


class Stream:
    """`stored` and `judged` have the time at which each input's number got that far."""

    def __init__(self, topics: Topics, kinds: Sequence[str], partitions: int) -> None:
        self.stored: dict[int, float] = {}
        self.judged: dict[int, float] = {}
        self.refused: list[object] = []
        self.sent = 0
        self._kinds, self.partitions = kinds, partitions
        self._topic = topics.full("generated")
        self._producer = topics.producer(**ALERT, **{"queue.buffering.max.messages": 0})
        self._consumer = topics.follow("accepted", "failed", **ALERT, **{"fetch.wait.max.ms": 250})
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)

    def __enter__(self) -> "Stream":
        self._thread.start()
        return self

    def __exit__(self, *_) -> None:
        self._closed.set()
        self._thread.join()
        self._consumer.close()

    def send(self, count: int) -> None:
        """The next inputs, dealt out over the partitions. It does not wait for them."""
        for number in range(self.sent, self.sent + count):
            self._producer.produce(
                self._topic,
                partition=number % self.partitions,
                on_delivery=self._delivered,
                **workload.record(number, self._kinds[number]),
            )
        self.sent += count

    @property
    def caught_up(self) -> bool:
        assert not self.refused, f"an input was never stored, so is not lost: {self.refused[0]}"
        return len(self.stored) == self.sent <= len(self.judged)

    def _delivered(self, error, message) -> None:
        if error:
            self.refused.append(error)
        else:
            self.stored[_number(message)] = time.monotonic()

    def _listen(self) -> None:
        while not self._closed.is_set():
            self._producer.poll(0)
            messages, now = self._consumer.consume(10_000, 0.1), time.monotonic()
            for message in messages:
                if message.error() is None:
                    self.judged.setdefault(_number(message), now)


def _number(message) -> int:
    return int(message.key().removeprefix(b"key-"))


def longest_stall(
    numbers: Iterable[int],
    stored: Mapping[int, float],
    judged: Mapping[int, float],
    partitions: int,
) -> float:
    """The longest that an input was the oldest of its partition without a verdict.

    So a backlog that is moving is no stall, and one repair that is stuck while others pass is.
    """
    longest, reached = 0.0, [0.0] * partitions
    for number in numbers:
        partition = number % partitions
        longest = max(longest, judged[number] - max(stored[number], reached[partition]))
        reached[partition] = max(reached[partition], judged[number])
    return longest
