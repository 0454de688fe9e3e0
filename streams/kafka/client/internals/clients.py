"""aiokafka's producer, consumer and admin client, changed to share connections and to fail safely.

Each of the three makes a low-level `AIOKafkaClient` that sends its requests. We turn that object
into a `_PooledClient`, which is where most of our changes are.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import EndTxnRequest, TxnOffsetCommitRequest

from ..cluster import Cluster, ClusterError
from .connections import (
    CONNECT_SECONDS,
    HEDGE_SECONDS,
    BrokerConnection,
    ConnectionPool,
    SharedPools,
)
from .requests import require_stable_offsets

K = TypeVar("K")
T = TypeVar("T")

FETCH_WAIT_SECONDS = 5
"""The longest that our consumers let a broker wait for records before it answers a fetch."""
OVERDUE_SECONDS = 2
"""While a response is overdue, we check this often whether its broker is still in the cluster."""
CONTROLLER_SECONDS = 60
"""How long to retry a request to the controller, which may be moving to another broker."""


class BrokerLeftError(Exception):
    """The broker left the cluster before it answered.

    This is not a KafkaError on purpose: aiokafka then abandons the transaction and does not retry.
    """


class UnansweredError(Exception):
    """A request got no response but may still reach the broker, so the producer must be replaced.

    This is not a KafkaError on purpose: aiokafka then abandons the transaction and does not retry.
    """


class _PooledClient(AIOKafkaClient):  # type: ignore[misc]
    """Borrows pooled connections, and waits for a broker only while it is in the cluster.

    aiokafka's own client waits 40 seconds for a frozen broker, and cannot connect to any other
    broker meanwhile. A shorter timeout would not help, because it cannot tell a dead broker from a
    busy one.
    """

    @classmethod
    def take_over(cls, client: Any, cluster: Cluster, *, transactional: bool = False) -> None:
        """Change the class of an existing client, since aiokafka has no way to pass in our own."""
        client.__class__ = cls
        client._pools, client._borrowed = SharedPools.join(cluster, client), set()
        client._transactional, client._closed = transactional, False
        # A client uses the bootstrap servers as its brokers until the first metadata arrives.
        client.cluster.config["bootstrap_servers"] = cluster.brokers
        client.cluster._bootstrap_brokers = client.cluster._generate_bootstrap_brokers()

    async def bootstrap(self) -> None:
        try:
            self.cluster.update_metadata(await self.ask_any_broker(MetadataRequest([])))
        except errors.KafkaError as error:
            raise errors.KafkaConnectionError(
                f"no answer from {self._bootstrap_servers}"
            ) from error
        self._sync_task = asyncio.create_task(self._md_synchronizer())

    async def close(self) -> None:
        if self._closed:
            return
        self._closed: bool = True
        for connection in self._borrowed:
            connection.close()
        try:
            await super().close()
        finally:
            await self._pools.leave(self)

    async def ask_any_broker(self, request: Any) -> Any:
        """Send a read-only request that any broker can answer, and return the first response."""
        return await first_answer(lambda node: self.send(node, request), self._nodes())

    def get_random_node(self) -> object:
        return self._nodes()[0]

    def _nodes(self) -> list[object]:
        """The broker ids: connected brokers first, and those with an overdue response last."""

        def rank(broker: Any) -> tuple[bool, bool, float]:
            pool = self._pools.to(broker.host, broker.port)
            late = time.monotonic() - pool.silent_since > HEDGE_SECONDS / 2
            return late, not pool.is_connected, random.random()

        return [broker.nodeId for broker in sorted(self.cluster.brokers(), key=rank)]

    async def _metadata_update(self, cluster_metadata: Any, topics: set[str] | None) -> bool:
        try:
            metadata = await self.ask_any_broker(MetadataRequest(list(topics) if topics else None))
        except errors.KafkaError:
            return False
        cluster_metadata.update_metadata(metadata)
        return bool(metadata.brokers)

    async def ready(self, node_id: object, *, group: int = 0) -> bool:
        try:
            pool, connection = await self._borrow(node_id, fetching=False)
        except errors.NodeNotReadyError:
            return False
        pool.give_back(connection)
        return True

    async def send(self, node_id: object, request: Any, *, group: int = 0) -> Any:
        fetching = isinstance(request, FetchRequest)
        pool, connection = await self._borrow(node_id, fetching=fetching)
        self._borrowed.add(connection)
        try:
            first_check = OVERDUE_SECONDS + FETCH_WAIT_SECONDS * fetching
            return await self._while_listed(
                node_id, connection.ask(request, self._client_id), first_check
            )
        except BrokerLeftError as error:
            pool.close_idle()
            # The request may still arrive if the broker wakes up, and it must not land in a later
            # transaction. So this producer has to be given up.
            writes = ProduceRequest, TxnOffsetCommitRequest, EndTxnRequest
            if self._transactional and isinstance(request, writes):
                raise
            raise errors.NodeNotReadyError(f"broker {node_id} has left the cluster") from error
        except (errors.KafkaConnectionError, errors.RequestTimedOutError) as error:
            if isinstance(error, errors.RequestTimedOutError):
                pool.close_idle()
            self.force_metadata_update()
            # An offset commit or an end-of-transaction request names only the producer's epoch, not
            # a transaction. If we resent one and carried on, the first copy could arrive late and
            # commit half of the next transaction, or move its offset back. A new producer has a new
            # epoch, which makes the late copy harmless. Records are safe to resend, because they
            # have sequence numbers.
            if isinstance(request, TxnOffsetCommitRequest | EndTxnRequest):
                raise UnansweredError from error
            raise
        finally:
            self._borrowed.discard(connection)
            pool.give_back(connection)

    async def _borrow(
        self, node: object, *, fetching: bool
    ) -> tuple[ConnectionPool, BrokerConnection]:
        broker = self.cluster.broker_metadata(node)
        if broker and not self._closed:
            pool = self._pools.to(broker.host, broker.port, fetching=fetching)
            with contextlib.suppress(OSError, errors.KafkaError, ClusterError, BrokerLeftError):
                connection = pool.borrow_now() or await self._while_listed(
                    node, pool.borrow(), OVERDUE_SECONDS
                )
                if connection.connected() and not self._closed:
                    return pool, connection
                pool.give_back(connection)
        self.force_metadata_update()
        raise errors.NodeNotReadyError(f"no connection to broker {node}")

    async def _while_listed(self, node: object, work: Awaitable[T], first_check: float) -> T:
        """Await `work`, but raise BrokerLeftError if the broker leaves the cluster's metadata.

        The metadata is first refreshed after `first_check` seconds, and then every OVERDUE_SECONDS.
        """
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check_listed(_: object = None) -> None:
            waiting = not timer.cancelled() and not limit.expired()
            if waiting and self.cluster.broker_metadata(node) is None:
                limit.reschedule(0)

        def overdue() -> None:
            nonlocal timer
            timer = loop.call_later(OVERDUE_SECONDS, overdue)
            if self._sync_task:
                self.force_metadata_update().add_done_callback(check_listed)

        timer = loop.call_later(first_check, overdue)
        try:
            async with asyncio.timeout(None) as limit:
                return await work
        except TimeoutError:
            raise BrokerLeftError from None
        finally:
            timer.cancel()


def new_producer(cluster: Cluster, **settings: Any) -> AIOKafkaProducer:
    """Make a producer. Stop it with `stop_producer`, or it may leave its connections open."""
    producer = AIOKafkaProducer(**cluster.client_options() | settings)
    _PooledClient.take_over(producer.client, cluster, transactional="transactional_id" in settings)
    return producer


async def stop_producer(producer: AIOKafkaProducer) -> None:
    try:
        await producer.stop()
    finally:
        # aiokafka's `stop` does not close the client of a producer that was fenced.
        await producer.client.close()


def new_consumer(cluster: Cluster, *topics: str, **settings: Any) -> AIOKafkaConsumer:
    """Make a consumer. It reads only committed records, unless `settings` say otherwise."""
    usual = cluster.client_options() | {"isolation_level": "read_committed"}
    consumer = AIOKafkaConsumer(*topics, **usual | settings)
    _PooledClient.take_over(consumer._client, cluster)
    return consumer


class AdminClient(AIOKafkaAdminClient):  # type: ignore[misc]
    """An admin client that tries another broker when the one it asked fails or is slow."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(**cluster.client_options())
        _PooledClient.take_over(self._client, cluster)

    def on_throttled(self, tell: Callable[[str], None]) -> None:
        self._client._pools.on_throttled = tell

    async def advertised_by(self, host: str, port: int) -> list[tuple[str, int]]:
        """Ask one broker for the addresses of all brokers. Errors are raised with their real cause.

        Raises IncompatibleBrokerVersion if the broker is older than Kafka 2.5.
        """
        pool = self._client._pools.to(host, port)
        connection = await pool.borrow()
        try:
            require_stable_offsets(connection.api_versions)
            async with asyncio.timeout(CONNECT_SECONDS):
                metadata = await connection.ask(MetadataRequest([]), self._client._client_id)
        finally:
            pool.give_back(connection)
        return [(broker[1], broker[2]) for broker in metadata.brokers]

    async def _send_request(self, request: Any, node_id: int | None = None) -> Any:
        if node_id is None:
            return await self._client.ask_any_broker(request)
        return await self._client.send(node_id, request)

    async def _send_to_controller(self, request: Any) -> Any:
        """Send a request to the controller, with retries. The request must be safe to repeat."""

        async def send() -> Any:
            controller = self._client.cluster.controller
            try:
                return await self._client.send(controller and controller.nodeId, request)
            except errors.KafkaError:
                await self._client.force_metadata_update()
                raise

        return await retrying(send, CONTROLLER_SECONDS)


async def retrying(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Call `attempt` again after each retriable Kafka error, for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except errors.KafkaError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.1)


async def first_answer(ask: Callable[[K], Awaitable[T]], candidates: Iterable[K]) -> T:
    """A hedged request: call `ask` on one candidate after another, and return the first result.

    The next candidate is tried as soon as the previous one fails, or after HEDGE_SECONDS if it is
    just slow. If all fail, the first one's error is raised. `candidates` must not be empty.
    """
    waiting = list(candidates)
    asked: list[asyncio.Future[T]] = []
    try:
        while waiting or not all(each.done() for each in asked):
            if waiting:
                asked.append(asyncio.ensure_future(ask(waiting.pop(0))))
            await asyncio.wait(
                [each for each in asked if not each.done()],
                timeout=HEDGE_SECONDS if waiting else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            for each in asked:
                if each.done() and each.exception() is None:
                    return each.result()
        return asked[0].result()
    finally:
        for each in asked:
            each.cancel()
            each.add_done_callback(lambda late: late.cancelled() or late.exception())
