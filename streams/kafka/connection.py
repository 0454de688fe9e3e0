"""First contact with a cluster, and saying in one line what is wrong with it."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from .cluster import Cluster, ClusterError

CONNECT_SECONDS = 10
CLOSE_SECONDS = 2

# aiokafka logs every retry, and with no handler Python would print each one to stderr.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())
# A client that is fenced or dropped also fails futures that nobody awaits, which asyncio would log.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], errors.KafkaError))
)

_PERMISSIONS = {
    errors.TopicAuthorizationFailedError: "topic",
    errors.GroupAuthorizationFailedError: "consumer group",
    errors.TransactionalIdAuthorizationFailed: "transactional id",
    errors.ClusterAuthorizationFailedError: "cluster",
}
_closing: set[asyncio.Future[None]] = set()


@contextlib.asynccontextmanager
async def connect(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    """An admin client. Any Kafka error inside the block leaves it as a ClusterError."""
    await _check(cluster)
    admin = AIOKafkaAdminClient(**cluster.client_options())
    try:
        await admin.start()
        yield admin
    except errors.KafkaError as error:
        raise denial(error) or ClusterError(
            f"Kafka at {cluster.brokers} failed: {error}; check the brokers and try again"
        ) from None
    finally:
        await close(admin.close())


def denial(error: BaseException | None) -> ClusterError | None:
    """The missing permission behind an error, if that is what it is."""
    while error is not None:
        if kind := _PERMISSIONS.get(type(error)):
            names = error.args[0] if error.args else ""
            names = ", ".join(sorted(names)) if isinstance(names, set) else names
            return denied(f"use the {kind} {names}".strip())
        error = error.__cause__
    return None


def raise_if_final(error: BaseException) -> None:
    """For a loop that tries again. Only a stop, or a fault that a person must mend, may end it."""
    task = asyncio.current_task()
    # aiokafka can leak a cancellation of its own, which must not pass for a request to stop.
    if task and task.cancelling():
        raise asyncio.CancelledError from None
    if isinstance(error, ClusterError):
        raise error
    if missing := denial(error):
        raise missing from None


def denied(action: str) -> ClusterError:
    return ClusterError(
        f"Kafka does not permit this user to {action}; "
        "grant what docs/operations.md lists under Permissions"
    )


async def close(closing: Awaitable[object]) -> None:
    """Close a client without hanging on it.

    In an outage aiokafka's `stop()` waits for the broker, and cancelling it would leave the
    client's own tasks running for good. So it is left to finish when it can.
    """

    async def finish() -> None:
        with contextlib.suppress(Exception):
            await closing

    task = asyncio.ensure_future(finish())
    _closing.add(task)
    task.add_done_callback(_closing.discard)
    await asyncio.wait([task], timeout=CLOSE_SECONDS)


async def _check(cluster: Cluster) -> None:
    """aiokafka reports every failure to connect alike, so connect once by hand to learn why."""
    given = [(host, port) for host, port, _ in collect_hosts(cluster.brokers, randomize=False)]
    advertised = await _first_to_answer(cluster, given, "")
    if not set(advertised) & set(given):
        note = f" (the address that {cluster.brokers} gives in its advertised.listeners)"
        await _first_to_answer(cluster, advertised, note)


async def _first_to_answer(
    cluster: Cluster, addresses: list[tuple[str, int]], note: str
) -> list[tuple[str, int]]:
    """The addresses that the cluster advertises."""
    problems = []
    for host, port in addresses:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                link = await create_conn(host, port, client_id="micropatch", **cluster.security())
                try:
                    metadata = await link.send(MetadataRequest([]))
                finally:
                    link.close()
        except (OSError, errors.KafkaError) as error:
            problems.append(f"cannot use Kafka at {host}:{port}{note}: {_why(cluster, error)}")
        else:
            return [(broker[1], broker[2]) for broker in metadata.brokers]
    raise ClusterError(problems[0] if problems else f"{cluster.brokers} has no broker running")


def _why(cluster: Cluster, error: BaseException) -> str:
    cause = error.__cause__ or error
    login = cluster.login
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message}); check --tls-ca"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason}); check --tls-cert, and that this port serves TLS"
    if login and isinstance(error, errors.SaslAuthenticationFailed):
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
