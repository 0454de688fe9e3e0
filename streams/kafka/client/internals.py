"""Our use of aiokafka's insides. To upgrade it, read this, `batch`, `offsets` and `sessions`."""

import asyncio
import random
import struct
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from aiokafka import AIOKafkaClient, AIOKafkaProducer, TopicPartition, codec, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.client import ConnectionGroup
from aiokafka.conn import collect_hosts
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata
from aiokafka.partitioner import murmur2
from aiokafka.producer import message_accumulator
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import EndTxnRequest, TxnOffsetCommitRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.util import decode_varint

from .cluster import Cluster
from .headers import Header
from .lifetime import close
from .racing import first_answer
from .sessions import Link, RenewingClient

T = TypeVar("T")

BatchBuilder: TypeAlias = message_accumulator.BatchBuilder

record_size: Callable[[bytes | None, bytes, list[Header]], int] = (
    DefaultRecordBatchBuilder.estimate_size_in_bytes
)
"""The most that a key, a value and headers can take, in a batch of their own."""
read_varint: Callable[[bytearray, int], tuple[int, int]] = decode_varint
"""The number at a position, and the position after it."""

FETCH_WAIT_SECONDS = 5
"""The longest that any of our consumers lets a broker hold a fetch."""
OVERDUE_SECONDS = 2
"""How often a client that is waiting for a broker asks whether the cluster still has it."""
CONTROLLER_SECONDS = 60

_READ_COMMITTED = 1
_BATCH_HEADER_BYTES = 61
_CODECS = (bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode)


class BrokerLeftError(Exception):
    """Not one of Kafka's errors, so that aiokafka gives the transaction up and does not retry."""


class UnansweredError(Exception):
    """A request may yet reach its broker. Like BrokerLeftError, it ends the producer's life."""


class _WaryClient(RenewingClient):
    """Waits for a broker only while the cluster lists it, and never for one that it need not ask.

    aiokafka's own waits 40 seconds for a frozen broker, and can connect to no other meanwhile.
    Shorter time limits would not do: they cannot tell a broker that is gone from one that is busy.
    """

    def prepare(self, transactional: bool) -> None:
        self._transactional = transactional
        self._connecting: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        # Until it knows the brokers, a client lists these in their place.
        self.cluster.config["bootstrap_servers"] = self._bootstrap_servers
        self.cluster._bootstrap_brokers = self.cluster._generate_bootstrap_brokers()

    async def bootstrap(self) -> None:
        try:
            self.cluster.update_metadata(await self.ask_any(MetadataRequest([])))
        except errors.KafkaError as error:
            raise errors.KafkaConnectionError(
                f"no answer from {self._bootstrap_servers}"
            ) from error
        finally:
            for key in [key for key in self._conns if self.cluster.is_bootstrap(key[0])]:
                self._conns.pop(key).close()
        self._sync_task = asyncio.create_task(self._md_synchronizer())

    async def ask_any(self, request: Any) -> Any:
        """For a request that any broker can answer, and that changes nothing."""
        return await first_answer(lambda node: self.send(node, request), self._nodes())

    def get_random_node(self) -> object:
        return self._nodes()[0]

    def _nodes(self) -> list[object]:
        """Those with an idle connection come first, and those that owe an answer last."""

        def rank(node: object) -> int:
            key = node, ConnectionGroup.DEFAULT
            link = self._conns.get(key)
            if link and link.connected():
                return 2 if link._requests else 0
            return 2 if self._connecting[key].locked() else 1

        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        return sorted(random.sample(nodes, len(nodes)), key=rank)

    async def _metadata_update(self, cluster_metadata: Any, topics: set[str] | None) -> bool:
        try:
            metadata = await self.ask_any(MetadataRequest(list(topics) if topics else None))
        except errors.KafkaError:
            return False
        cluster_metadata.update_metadata(metadata)
        return bool(metadata.brokers)

    async def _get_conn(self, node_id: object, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        link = self._conns.get((node_id, group))
        if link and link.usable:
            return link
        async with self._connecting[node_id, group]:
            try:
                connecting = super()._get_conn(node_id, group=group)
                return await self._while_listed(node_id, connecting, OVERDUE_SECONDS)
            except BrokerLeftError:
                return None

    async def send(self, node_id: object, request: Any, *, group: int = 0) -> Any:
        patience = OVERDUE_SECONDS + FETCH_WAIT_SECONDS * isinstance(request, FetchRequest)
        try:
            sending = super().send(node_id, request, group=group)
            return await self._while_listed(node_id, sending, patience)
        except BrokerLeftError as error:
            if link := self._conns.get((node_id, group)):
                link.close()
            # It may yet arrive, when the broker wakes, and must not find a later transaction open.
            writes = ProduceRequest, TxnOffsetCommitRequest, EndTxnRequest
            if self._transactional and isinstance(request, writes):
                raise
            raise errors.NodeNotReadyError(f"broker {node_id} has left the cluster") from error
        except (errors.KafkaConnectionError, errors.RequestTimedOutError) as error:
            # These name no transaction, only an epoch. If we sent one again and went on, the first
            # could commit half of the next transaction, or put its offset back. A new producer has
            # a new epoch. Records are safe to send again, since they are numbered.
            if isinstance(request, TxnOffsetCommitRequest | EndTxnRequest):
                raise UnansweredError from error
            raise

    async def _while_listed(self, node: object, work: Awaitable[T], patience: float) -> T:
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def look(_: object = None) -> None:
            waiting = not timer.cancelled() and not limit.expired()
            if waiting and self.cluster.broker_metadata(node) is None:
                limit.reschedule(0)

        def overdue() -> None:
            nonlocal timer
            timer = loop.call_later(OVERDUE_SECONDS, overdue)
            if self._sync_task:
                self.force_metadata_update().add_done_callback(look)

        timer = loop.call_later(patience, overdue)
        try:
            async with asyncio.timeout(None) as limit:
                return await work
        except TimeoutError:
            raise BrokerLeftError from None
        finally:
            timer.cancel()


def wary(user: Any) -> None:
    """Every producer and consumer must pass through this before it is started."""
    client = user.client if isinstance(user, AIOKafkaProducer) else getattr(user, "_client", user)
    client.__class__ = _WaryClient
    client.prepare(bool(getattr(getattr(user, "_txn_manager", None), "transactional_id", None)))


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    """Turns to another broker where aiokafka's would fail with the one that it picked."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(**cluster.client_options())
        wary(self)

    async def _send_request(self, request: Any, node_id: int | None = None) -> Any:
        if node_id is None:
            return await self._client.ask_any(request)
        return await self._client.send(node_id, request)

    async def _send_to_controller(self, request: Any) -> Any:
        """Only for a request that may be repeated."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + CONTROLLER_SECONDS
        while True:
            controller = self._client.cluster.controller
            try:
                return await self._client.send(controller and controller.nodeId, request)
            except errors.KafkaError as error:
                if not error.retriable or loop.time() > deadline:
                    raise
            await asyncio.sleep(0.2)
            await self._client.force_metadata_update()


async def live_brokers(admin: AIOKafkaAdminClient) -> dict[int, str]:
    """The address of each broker that the cluster takes to be running."""
    metadata = await admin._send_request(MetadataRequest([]))
    return {node: f"{host}:{port}" for node, host, port, *_ in metadata.brokers}


async def subscriptions(admin: AIOKafkaAdminClient, group: str) -> set[str]:
    """The topics that a group's members read. Kafka names none while the group rebalances."""
    (answer,) = await admin.describe_consumer_groups([group])
    members = answer.to_object()["groups"][0]["members"]
    stated = filter(None, (member["member_metadata"] for member in members))
    return {t for each in stated for t in ConsumerProtocolMemberMetadata.decode(each).subscription}


def key_hash(key: bytes) -> int:
    """The hash by which Java's producer chooses a partition."""
    return int(murmur2(key)) & 0x7FFFFFFF


def bootstrap_addresses(cluster: Cluster) -> list[tuple[str, int]]:
    return [(host, port) for host, port, _ in collect_hosts(cluster.brokers, randomize=False)]


async def advertised_by(cluster: Cluster, host: str, port: int) -> list[tuple[str, int]]:
    """The brokers' addresses, as this one gives them. Unlike a client, it raises the real cause."""
    link = await Link.open(host, port, client_id="micropatch", **cluster.security())
    try:
        metadata = await link.send(MetadataRequest([]))
    finally:
        link.close()
    return [(broker[1], broker[2]) for broker in metadata.brokers]


async def stop_producer(producer: AIOKafkaProducer) -> None:
    try:
        await producer.stop()
    finally:
        await producer.client.close()  # `stop` skips this once it has been fenced


async def create_topics(
    admin: AIOKafkaAdminClient, wanted: list[NewTopic]
) -> list[tuple[str, type[Exception], str | None]]:
    """Each topic, with its error, which may be `NoError`, and the broker's message."""
    answers = (await admin.create_topics(wanted)).topic_errors
    return [(topic, errors.for_code(code), message) for topic, code, message in answers]


async def topic_configs(
    admin: AIOKafkaAdminClient, topics: Iterable[str], keys: Iterable[str]
) -> list[tuple[str, type[Exception], dict[str, str]]]:
    """Each topic, with its error, which may be `NoError`, and its values for `keys`."""
    wanted = dict.fromkeys(keys)
    asked = [ConfigResource(ConfigResourceType.TOPIC, topic, wanted) for topic in topics]
    return [
        (topic, errors.for_code(code), {entry[0]: entry[1] for entry in entries})
        for response in await admin.describe_configs(asked)
        for code, _, _, topic, entries in response.resources
    ]


@dataclass(frozen=True, slots=True)
class RawBatch:
    """`body` has the records, decompressed. It is empty for a marker or an aborted batch."""

    base_offset: int
    next_offset: int
    first_timestamp: int
    body: bytearray


async def raw_batches(
    cluster: Cluster, partition: TopicPartition, offset: int
) -> AsyncGenerator[RawBatch, None]:
    """From the batch that holds `offset` to the last committed one, with no record decoded."""
    client = AIOKafkaClient(**cluster.client_options())
    wary(client)
    try:
        await client.bootstrap()
        await client.set_topics([partition.topic])
        while True:
            data, aborted = await _fetch_batch(client, partition, offset)
            if not data:
                return
            batch = DefaultRecordBatch(data)
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"bad checksum at offset {offset}")
            undone = batch.is_transactional and any(
                producer == batch.producer_id and first <= batch.base_offset
                for producer, first in aborted
            )
            body = bytearray()
            if not undone and not batch.is_control_batch:
                body += _CODECS[batch.compression_type](data[_BATCH_HEADER_BYTES:])
            offset = batch.next_offset
            yield RawBatch(batch.base_offset, offset, batch.first_timestamp, body)
    finally:
        await close(client.close())


async def _fetch_batch(
    client: AIOKafkaClient, partition: TopicPartition, offset: int
) -> tuple[bytes, list[tuple[int, int]]]:
    """One batch, and the aborted transactions that overlap it."""
    leader = client.cluster.leader_for_partition(partition)
    if leader is None or leader < 0:
        raise errors.LeaderNotAvailableError(partition.topic)
    # However little is asked for, the first batch comes whole.
    wanted = [(partition.topic, [(partition.partition, offset, 1)])]
    response = await client.send(leader, FetchRequest(0, 1, 1, _READ_COMMITTED, wanted))
    answer = response.to_object()["topics"][0]["partitions"][0]
    if answer["error_code"]:
        raise errors.for_code(answer["error_code"])(partition.topic)
    aborted = [(t["producer_id"], t["first_offset"]) for t in answer["aborted_transactions"] or ()]
    data = answer["message_set"] or b""
    return data and data[: 12 + struct.unpack_from(">i", data, 8)[0]], aborted
