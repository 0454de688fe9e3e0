"""The connections that all of a process's Kafka clients share.

A worker has two clients for each partition. If each had its own connections, a default worker would
log in 200 times as it starts. But Amazon MSK accepts 100 new connections a second on a broker, and
only 4 on its smallest. So a client borrows a connection for one request and then gives it back. A
pool grows only while a request is waiting, and its logins are rate-limited.
"""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.metadata import MetadataRequest

from ..cluster import Cluster, Token, TokenError, TokenProvider

CONNECT_SECONDS = 10
HEDGE_SECONDS = 1.0
"""How long a broker has to answer before the same request is also sent to another broker."""

LOGIN_GAP = 0.05
"""Seconds between logins to one broker. Five workers starting together then make 100 a second."""
THROTTLED_GAP = 0.3
"""Seconds between logins once a broker has rate-limited us. This is under 4 a second."""
ANONYMOUS_GAP = 0.005
"""Seconds between new connections to a broker that needs no login."""
THROTTLED_SECONDS = 30
"""If a broker has rate-limited every login for this long, we give up and report an error."""
IDLE_SECONDS = 540
"""We close a connection that was unused for this long. By default a broker does so after 600."""
RENEW_FRACTIONS = 0.6, 0.8
"""A SASL session is renewed at a random point between these fractions of its lifetime, so that the
connections do not all renew at once.
"""
MIN_RENEW_SECONDS = 1
"""A broker refuses to renew one connection's session more often than this."""

AbstractTokenProvider.register(TokenProvider)


class ThrottledError(ConnectionError):
    """A broker refused a login because of its rate limit, and not because of the credentials."""


class BrokerConnection(AIOKafkaConnection):  # type: ignore[misc]
    """aiokafka's connection, extended to renew its SASL session and to notice a refused token."""

    _renew_at = _session_seconds = math.inf
    _token: Token

    @classmethod
    async def open(cls, cluster: Cluster, host: str, port: int) -> "BrokerConnection":
        cluster.check_login_to(host)
        connection = cls(host, port, max_idle_ms=IDLE_SECONDS * 1000, **cluster.security())
        connection._client_id = "micropatch"
        await connection.connect()
        return connection

    @property
    def usable(self) -> bool:
        """Whether the connection is open, and its SASL session is not yet due for renewal."""
        return bool(self.connected()) and time.monotonic() < self._renew_at

    @property
    def api_versions(self) -> Mapping[int, tuple[int, int]]:
        """The lowest and highest version that the broker supports of each request, by API key."""
        return dict(self._versions)

    async def ask(self, request: Any, client_id: str) -> Any:
        """Send a request and return the response. If none arrives, the connection is closed."""
        self._client_id = client_id
        try:
            return await self.send(request)
        except TimeoutError as error:
            raise errors.RequestTimedOutError from error
        finally:
            if self._requests:
                self.close()

    def send(self, request: Any, expect_response: bool = True) -> Any:
        if isinstance(request, MetadataRequest):
            # Otherwise the broker would create any missing topic that the request names, with its
            # own default settings.
            request._allow_auto_topic_creation = False
        sent = super().send(request, expect_response)
        return self._note_session(sent) if isinstance(request, SaslAuthenticateRequest) else sent

    async def renew(self) -> None:
        """Log in again on this connection. If that fails, the connection is closed."""
        try:
            await self._do_sasl_handshake()
        except (OSError, errors.KafkaError):
            self.close()
        except BaseException:
            self.close()
            raise

    async def _do_sasl_handshake(self) -> None:
        if self._sasl_oauth_token_provider:
            await self._log_in_with_token(self._sasl_oauth_token_provider)
        else:
            await super()._do_sasl_handshake()
        wait = random.uniform(*RENEW_FRACTIONS) * self._session_seconds
        self._renew_at = time.monotonic() + max(wait, MIN_RENEW_SECONDS)

    async def _log_in_with_token(self, tokens: TokenProvider) -> None:
        try:
            self._token = await tokens.token()
        except TokenError as error:
            raise errors.SaslAuthenticationFailed from error
        try:
            await super()._do_sasl_handshake()
        except errors.SaslAuthenticationFailed as error:
            # A broker also refuses to renew a session if the user name has changed, and each Amazon
            # MSK token may have a new name. So we blame the token only on a new connection.
            if self._renew_at < math.inf:
                raise
            # MSK reports its rate limit on new connections as a failed login with this message.
            if "too many connects" in str(error).lower() or tokens.was_just_accepted(self._token):
                raise ThrottledError from None
            tokens.record_login(self._token, accepted=False)
            raise
        tokens.record_login(self._token, accepted=True)

    def authenticator_oauth(self) -> "_BearerExchange":
        return _BearerExchange(self._token)

    async def _note_session(self, sent: Awaitable[Any]) -> Any:
        """Remember the session lifetime that the broker states in its response to a login."""
        response = await sent
        self._session_seconds = getattr(response, "session_lifetime_ms", 0) / 1000 or math.inf
        return response


class _BearerExchange:
    """The client's side of an OAUTHBEARER login (RFC 7628).

    A broker that refuses the token first sends a challenge, and reports the failure only after we
    answer it.
    """

    def __init__(self, token: Token) -> None:
        fields = {"auth": f"Bearer {token.text}", **token.extensions}
        pairs = "".join(f"{name}={value}\1" for name, value in fields.items())
        self._opening = f"n,,\1{pairs}\1".encode()

    async def step(self, challenge: bytes | None) -> tuple[bytes, bool] | None:
        if challenge is None:
            return self._opening, True
        return (b"\1", True) if challenge else None


class LoginRateLimiter:
    """Spaces out the logins to one broker. Calls `on_throttled` when the broker rate-limits us."""

    def __init__(self, gap: float, on_throttled: Callable[[], None]) -> None:
        self._gap = gap
        self._on_throttled = on_throttled
        self._next = -math.inf
        self._throttled_since = math.inf
        self._queue = asyncio.Lock()

    async def wait_for_turn(self, still_needed: Callable[[], bool]) -> bool:
        """Wait until the next login may start, and return whether it is `still_needed` by then."""
        async with self._queue:
            while (left := self._next - time.monotonic()) > 0:
                await asyncio.sleep(left)
            if needed := still_needed():
                self._next = time.monotonic() + self._gap
            return needed

    def succeeded(self) -> None:
        self._throttled_since = math.inf

    def failed(self, error: Exception) -> bool:
        """Delay the next login. Return True if the error is a rate limit worth waiting out."""
        now = time.monotonic()
        if not isinstance(error, ThrottledError):
            self._next = max(self._next, now + THROTTLED_GAP)
            return False
        # The pause is random, because other workers may be waiting for the same broker.
        self._gap, self._next = THROTTLED_GAP, now + random.uniform(0.8, 1.6)
        self._throttled_since = min(self._throttled_since, now)
        self._on_throttled()
        return now - self._throttled_since < THROTTLED_SECONDS


class ConnectionPool:
    """The connections to one broker. Each is lent for one request at a time, so that a slow request
    never delays another.

    `silent_since` is the time since which we have been waiting to hear from the broker, or infinity
    if we are not waiting. Clients use it to ask responsive brokers first.
    """

    def __init__(
        self, connect: Callable[[], Awaitable[BrokerConnection]], limiter: LoginRateLimiter
    ) -> None:
        self.silent_since = math.inf
        self._connect = connect
        self._limiter = limiter
        self._idle: list[BrokerConnection] = []
        self._expiring: list[BrokerConnection] = []
        self._lent: set[BrokerConnection] = set()
        self._waiters: deque[asyncio.Future[BrokerConnection]] = deque()
        self._logins: set[asyncio.Task[None]] = set()
        self._growing: asyncio.Task[None] | None = None

    @property
    def is_connected(self) -> bool:
        return bool(self._lent) or any(each.connected() for each in self._idle)

    def borrow_now(self) -> BrokerConnection | None:
        """Lend an idle connection, if there is one. The most recently used goes first, so that
        spare ones stay idle and time out.
        """
        self.silent_since = min(self.silent_since, time.monotonic())
        while self._idle:
            connection = self._idle.pop()
            if connection.usable:
                self._lent.add(connection)
                return connection
            self._expiring.append(connection)
        return None

    async def borrow(self) -> BrokerConnection:
        """Lend a connection, waiting for a new one or a returned one, whichever comes first.

        If connecting fails, the error is raised, unless another connection is in use and may come
        back.
        """
        if connection := self.borrow_now():
            return connection
        waiter: asyncio.Future[BrokerConnection] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._grow()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
            elif not waiter.cancelled() and waiter.exception() is None:
                self.give_back(waiter.result())
            raise

    def give_back(self, connection: BrokerConnection) -> None:
        """Return a borrowed connection. Close it first if its request got no response."""
        self._lent.discard(connection)
        if not connection.connected():
            return
        self.silent_since = math.inf
        if not connection.usable:
            self._expiring.append(connection)
        elif waiter := self._next_waiter():
            self._lent.add(connection)
            waiter.set_result(connection)
        else:
            self._idle.append(connection)

    def close_idle(self) -> None:
        """Close the idle connections. When one connection dies, the rest are probably dead too."""
        while self._idle:
            self._idle.pop().close()

    async def close(self) -> None:
        tasks = [task for task in (self._growing, *self._logins) if task]
        for task in tasks:
            task.cancel()
        while waiter := self._next_waiter():
            waiter.set_exception(ConnectionAbortedError())
        closing = [each.close() for each in (*self._idle, *self._expiring, *self._lent)]
        await asyncio.gather(*tasks, *closing, return_exceptions=True)

    def _next_waiter(self) -> asyncio.Future[BrokerConnection] | None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                return waiter
        return None

    def _needs_more(self) -> bool:
        return len(self._waiters) > len(self._logins)

    def _grow(self, finished: asyncio.Task[None] | None = None) -> None:
        """Start logins in the background until there is one under way for each waiting request."""

        async def grow() -> None:
            while self._needs_more():
                if await self._limiter.wait_for_turn(self._needs_more):
                    self._logins.add(login := asyncio.create_task(self._log_in()))
                    login.add_done_callback(self._grow)

        if finished:
            self._logins.discard(finished)
        if self._needs_more() and (self._growing is None or self._growing.done()):
            self._growing = asyncio.create_task(grow())

    async def _log_in(self) -> None:
        """Add a usable connection, by renewing an expiring one or else opening a new one."""
        self._expiring = [each for each in self._expiring if each.connected()]
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if self._expiring:
                    await (connection := self._expiring.pop()).renew()
                else:
                    connection = await self._connect()
        except Exception as error:
            if not self._limiter.failed(error) and not self._lent:
                while waiter := self._next_waiter():
                    waiter.set_exception(error)
            return
        self._limiter.succeeded()
        self.give_back(connection)


class SharedPools:
    """The pools for all of a cluster's brokers on one event loop, closed with the last client."""

    _shared: ClassVar[dict[object, "SharedPools"]] = {}

    def __init__(self, cluster: Cluster, key: object) -> None:
        self.on_throttled: Callable[[str], None] = lambda address: None
        self.cluster, self._key = cluster, key
        self._clients: set[object] = set()
        self._pools: dict[tuple[str, int], list[ConnectionPool]] = {}

    @classmethod
    def join(cls, cluster: Cluster, client: object) -> "SharedPools":
        key = asyncio.get_running_loop(), id(cluster)
        pools = cls._shared.setdefault(key, cls(cluster, key))
        pools._clients.add(client)
        return pools

    async def leave(self, client: object) -> None:
        self._clients.remove(client)
        if not self._clients:
            del self._shared[self._key]
            await asyncio.gather(*(pool.close() for pair in self._pools.values() for pool in pair))

    def to(self, host: str, port: int, *, fetching: bool = False) -> ConnectionPool:
        """Get a broker's pool. Fetches use a separate pool, because each can take seconds."""
        if (host, port) not in self._pools:
            gap = LOGIN_GAP if self.cluster.login else ANONYMOUS_GAP
            limiter = LoginRateLimiter(gap, lambda: self.on_throttled(f"{host}:{port}"))
            connect = partial(BrokerConnection.open, self.cluster, host, port)
            self._pools[host, port] = [
                ConnectionPool(connect, limiter),
                ConnectionPool(connect, limiter),
            ]
        return self._pools[host, port][fetching]
