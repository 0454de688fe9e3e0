"""Finding out which of three brokers has which role, and whether the cluster is whole."""

import contextlib
import signal

import confluent_kafka as kafka

from support.kafka_client import Topics, wait_until


class Roles:
    """As they are at the time of asking. Each method gives a broker's number."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._known = topics.admin.list_topics(timeout=60).topics

    def leader(self, name: str, partition: int) -> int:
        return self._known[self._topics.full(name)].partitions[partition].leader

    def group_coordinator(self, stage: str) -> int:
        return self._owner("__consumer_offsets", f"micropatch.{self._topics.prefix}.{stage}")

    def transaction_coordinator(self, stage: str, partition: int) -> int:
        name = f"micropatch.{self._topics.prefix}.{stage}.{partition}"
        return self._owner("__transaction_state", name)

    def _owner(self, topic: str, key: str) -> int:
        """A coordinator leads the partition that Java's hash of the name points to."""
        code = 0
        for letter in key:
            code = (31 * code + ord(letter)) % 2**32
        partitions = self._known[topic].partitions
        return partitions[min(code, 2**32 - code) % len(partitions)].leader


def await_whole(topics: Topics) -> None:
    """Until every copy is in sync, and each partition is led by the broker that first led it."""

    def whole() -> bool:
        known = topics.admin.list_topics(timeout=60).topics.values()
        partitions = [each for topic in known for each in topic.partitions.values()]
        if any(len(each.isrs) < len(each.replicas) for each in partitions):
            return False
        if all(each.leader == each.replicas[0] for each in partitions):
            return True
        with contextlib.suppress(kafka.KafkaException):
            topics.admin.elect_leaders(kafka.ElectionType.PREFERRED).result()
        return False

    wait_until(whole, "every copy to be in sync", 180, 0.5)


@contextlib.contextmanager
def frozen(process):
    """A broker or a worker."""
    process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)
