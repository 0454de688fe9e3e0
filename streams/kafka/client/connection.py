"""Connecting to a cluster, explaining in one line why that failed, and closing without hanging."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from .cluster import Cluster, ClusterError, TokenError, TokenProvider
from .internals.clients import AdminClient, first_answer
from .internals.connections import CONNECT_SECONDS, THROTTLED_SECONDS, ThrottledError

COMMIT_SECONDS = 25
"""The timeout for a whole transaction. It is below aiokafka's request timeout of 40 seconds, so we
give up before aiokafka would resend a request that may still arrive.
"""
ABANDONED_SECONDS = 30
"""The broker aborts a transaction that has been open for this long."""

_PERMISSIONS = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "consumer group",
    errors.TransactionalIdAuthorizationFailed: "transactional id",
    errors.ClusterAuthorizationFailedError: "cluster",
}

T = TypeVar("T")

CLOSE_SECONDS = 2
_NOISY = ("aiokafka", "faust", "mode", "aiohttp")
"""Loggers that we silence. They log every retry of an error that we report once, and at some levels
they log whole records.
"""
_closing: set[asyncio.Future[None]] = set()


@contextlib.asynccontextmanager
async def connect(
    cluster: Cluster, on_throttled: Callable[[str], None] | None = None
) -> AsyncIterator[AIOKafkaAdminClient]:
    """Check that the cluster is usable, and yield an admin client.

    Any Kafka error inside the block is raised as a ClusterError. `on_throttled` is called with a
    broker's address whenever that broker refuses a login because of its rate limit.
    """
    admin = AdminClient(cluster)
    try:
        if on_throttled:
            admin.on_throttled(on_throttled)
        await _check_brokers(admin, cluster)
        await admin.start()
        yield admin
    except errors.KafkaError as error:
        raise permission_error(error) or ClusterError(
            f"Kafka at {cluster.brokers} failed: {error}; check the brokers and try again"
        ) from None
    finally:
        await close(admin.close())


def permission_error(error: BaseException | None) -> ClusterError | None:
    """If `error` was caused by a missing ACL, return a ClusterError that names the resource."""
    while error is not None:
        if resource := _PERMISSIONS.get(type(error)):
            names = error.args[0] if error.args else ""
            names = ", ".join(sorted(names)) if isinstance(names, set) else names
            return permission_denied(f"use the {resource} {names}".strip())
        error = error.__cause__
    return None


def raise_if_final(error: BaseException) -> None:
    """Call this in a retry loop. It raises if the task was cancelled or a retry cannot help."""
    task = asyncio.current_task()
    # aiokafka sometimes lets a CancelledError of its own escape. So we ask the task whether it was
    # really cancelled, and do not go by the type of the error.
    if task and task.cancelling():
        raise asyncio.CancelledError from None
    if isinstance(error, ClusterError):
        raise error
    if missing := permission_error(error):
        raise missing from None


def permission_denied(action: str) -> ClusterError:
    return ClusterError(
        f"Kafka does not permit this user to {action}; "
        "grant what docs/operations.md lists under Permissions"
    )


async def _check_brokers(admin: AdminClient, cluster: Cluster) -> None:
    """Connect to a bootstrap broker and to one that it advertises. Raises ClusterError.

    aiokafka raises the same error for every failure to connect, so we connect once ourselves to
    learn the real cause.
    """
    advertised = await _first_to_answer(admin, cluster, cluster.addresses, "")
    for host, _ in advertised:
        cluster.check_login_to(host)
    if not set(advertised) & set(cluster.addresses):
        note = f" (the address that {cluster.brokers} gives in its advertised.listeners)"
        await _first_to_answer(admin, cluster, advertised, note)


async def _first_to_answer(
    admin: AdminClient, cluster: Cluster, addresses: list[tuple[str, int]], note: str
) -> list[tuple[str, int]]:
    """Return the broker addresses advertised by the first of `addresses` that answers. `note` is
    added to the error message if none does.
    """

    async def ask(address: tuple[str, int]) -> list[tuple[str, int]]:
        host, port = address
        try:
            return await admin.advertised_by(host, port)
        except (OSError, errors.KafkaError) as error:
            why = _explain(cluster, error)
        raise ClusterError(f"cannot use Kafka at {host}:{port}{note}: {why}")

    if not addresses:
        raise ClusterError(f"{cluster.brokers} has no broker running")
    return await first_answer(ask, addresses)


def _explain(cluster: Cluster, error: BaseException) -> str:
    """Say why a connection failed, and which flag to check."""
    cause = error.__cause__ or error
    login = cluster.login
    if isinstance(error, ThrottledError):
        return (
            f"for {THROTTLED_SECONDS} seconds it has had more new connections than it takes; "
            "start fewer clients at once"
        )
    if isinstance(error, errors.IncompatibleBrokerVersion):
        return "it is older than Kafka 2.5, which is the oldest that micropatch supports"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message}); check --tls-ca"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason}); check --tls-cert, and that this port serves TLS"
    if isinstance(cause, TokenError):
        return f"{cause}; check --sasl-token-from"
    if login and isinstance(error, errors.SaslAuthenticationFailed):
        if isinstance(login, TokenProvider):
            return f"it refused the token from {login.name}; check its expiry, scope and audience"
        return f"it refused the password of {login.user!r}; check --sasl-user and the password"
    if login and isinstance(
        error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError
    ):
        return f"this port does not offer {login.mechanism}; check --sasl"
    if isinstance(error, errors.KafkaError | ConnectionResetError | BrokenPipeError):
        return "it closed the connection; check that --tls, --tls-cert and --sasl suit this port"
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_SECONDS} seconds; check --broker and --tls"
    why = "nothing is listening there" if isinstance(error, ConnectionRefusedError) else error
    return f"{why}; check --broker, and that Kafka is running"


def run_quietly(
    main: Coroutine[Any, Any, T], on_stray: Callable[[BaseException | None], None] | None = None
) -> T:
    """Like `asyncio.run`, with the Kafka libraries' loggers silenced while `main` runs.

    An exception that no task awaited is passed to `on_stray`, or else to asyncio's log.
    """

    def handle(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, KafkaError):
            # A fenced or closed client fails all its futures. Skip these errors, since the code
            # that uses the client reports the cause once.
            return
        if on_stray:
            on_stray(error)
        else:
            loop.default_exception_handler(context)

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _NOISY):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        runner = stack.enter_context(asyncio.Runner())
        runner.get_loop().set_exception_handler(handle)
        return runner.run(main)


async def close(closing: Awaitable[object]) -> None:
    """Wait briefly for a client to close, and ignore any error.

    During an outage, aiokafka's `stop()` waits for the broker, and cancelling it would leak the
    client's background tasks. So after the timeout it is left to finish in the background.
    """

    async def finish() -> None:
        with contextlib.suppress(Exception):
            await closing

    task = asyncio.ensure_future(finish())
    _closing.add(task)
    task.add_done_callback(_closing.discard)
    await asyncio.wait([task], timeout=CLOSE_SECONDS)
