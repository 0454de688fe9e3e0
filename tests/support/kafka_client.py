"""A client that shares no code with the worker's: confluent-kafka, which wraps librdkafka."""

import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import confluent_kafka as kafka
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

QUIET = {"log_level": 0}


@dataclass(frozen=True, slots=True)
class Record:
    """`header_list` is as it came. `headers` has the last value of each name."""

    key: bytes | None
    value: bytes | None
    header_list: list[tuple[str, bytes | None]]
    partition: int
    offset: int
    timestamp: int

    @property
    def headers(self) -> dict[str, bytes | None]:
        return dict(self.header_list)

    @property
    def id(self) -> str:
        return self.headers["micropatch-id"].decode()


class Topics:
    """The topics under one fresh prefix, by their short names. `names` has any that differ."""

    def __init__(self, address: str, prefix: str | None = None) -> None:
        self.names: dict[str, str] = {}
        self.address = address
        self.prefix = prefix or f"t{uuid.uuid4().hex[:10]}"
        self.config = {"bootstrap.servers": address, **QUIET}
        self.admin = AdminClient(self.config)

    def full(self, name: str) -> str:
        return self.names.get(name, f"{self.prefix}.{name}")

    def create(self, name: str, partitions: int = 1, config: Mapping[str, str] = {}) -> None:
        topic = NewTopic(self.full(name), partitions, 1, config=dict(config))
        self.admin.create_topics([topic])[topic.topic].result(30)
        wait_until(lambda: self.partitions(name), f"the topic {topic.topic}")

    def partitions(self, name: str) -> list[int]:
        topic = self.admin.list_topics(timeout=30).topics.get(self.full(name))
        return sorted(topic.partitions) if topic else []

    def setting(self, name: str, key: str) -> str:
        asked = ConfigResource("topic", self.full(name))
        return self.admin.describe_configs([asked])[asked].result(30)[key].value

    def producer(self, **config) -> kafka.Producer:
        settings = {"enable.idempotence": True, "message.max.bytes": 20_000_000}
        return kafka.Producer({**self.config, **settings, **config})

    def send(self, records: Iterable[Mapping], name: str = "generated", **config) -> None:
        """Each record is the keyword arguments of `Producer.produce`."""
        producer, refused = self.producer(**config), []
        # A producer with no broker to ask for its id waits half a second before it tries again.
        # The first request finds the brokers, and the second connects to one.
        for _ in range(2):
            producer.list_topics(self.full(name), 30)
        for count, record in enumerate(records, 1):
            producer.produce(
                self.full(name), on_delivery=lambda e, _: e and refused.append(e), **record
            )
            if count % 10_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0
        assert not refused, refused[0]

    def follow(self, *names: str, isolation: str = "read_committed", **config) -> kafka.Consumer:
        consumer = kafka.Consumer(
            {
                **self.config,
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "isolation.level": isolation,
                "fetch.wait.max.ms": 50,
                "fetch.queue.backoff.ms": 10,
                "auto.offset.reset": "earliest",
                **config,
            }
        )
        # Offset 0 spares the half second that it takes to look up the beginning.
        consumer.assign([kafka.TopicPartition(*at, 0) for at in self._all(names)])
        return consumer

    def ends(self, *names: str) -> dict[tuple[str, int], int]:
        """Where each partition ends, open transactions included."""
        asked = {kafka.TopicPartition(*at): OffsetSpec.latest() for at in self._all(names)}
        level = kafka.IsolationLevel.READ_UNCOMMITTED
        answers = self.admin.list_offsets(asked, isolation_level=level, request_timeout=30)
        return {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}

    def read(
        self, *names: str, seconds: float = 60, isolation: str = "read_committed"
    ) -> dict[str, list[Record]]:
        """All that is committed, once every transaction that is open now has ended."""
        found = {self.full(name): [] for name in names}
        waiting = {at: end for at, end in self.ends(*names).items() if end}
        consumer, deadline = self.follow(*names, isolation=isolation), time.monotonic() + seconds
        try:
            while waiting:
                assert time.monotonic() < deadline, f"could not read to the end of {[*waiting]}"
                for message in consumer.consume(1000, 0.02):
                    at = (message.topic(), message.partition())
                    if message.error() is None:
                        found[message.topic()].append(_record(message))
                    elif at in waiting and message.offset() >= waiting[at]:
                        del waiting[at]
        finally:
            consumer.close()
        return {name: found[self.full(name)] for name in names}

    def await_verdicts(self, count: int, seconds: float = 60, check=lambda: None) -> None:
        """Until `count` different ids have a verdict. `check` may raise to end the wait early."""
        consumer, ids = self.follow("accepted", "failed"), set()

        def enough() -> bool:
            check()
            batch = consumer.consume(5000, 0.02)
            ids.update(_record(message).id for message in batch if message.error() is None)
            return len(ids) >= count

        try:
            wait_until(enough, lambda: f"{count} verdicts (there are {len(ids)})", seconds, pause=0)
        finally:
            consumer.close()

    def committed(self, stage: str) -> int:
        """The sum of a stage's committed offsets."""
        asked = kafka.ConsumerGroupTopicPartitions(f"micropatch.{self.prefix}.{stage}")
        (answer,) = self.admin.list_consumer_group_offsets([asked], request_timeout=30).values()
        return sum(max(0, at.offset) for at in answer.result().topic_partitions)

    def members(self, stage: str) -> list:
        group = f"micropatch.{self.prefix}.{stage}"
        return self.admin.describe_consumer_groups([group])[group].result(30).members

    def _all(self, names: Sequence[str]) -> list[tuple[str, int]]:
        known = self.admin.list_topics(timeout=30).topics
        return [(topic, n) for topic in map(self.full, names) for n in known[topic].partitions]


def _record(message: kafka.Message) -> Record:
    headers = message.headers() or []
    place = message.partition(), message.offset(), message.timestamp()[1]
    return Record(message.key(), message.value(), headers, *place)


def wait_until(condition, what, seconds: float = 60, pause: float = 0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(pause)
    return result
