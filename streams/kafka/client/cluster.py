"""Which Kafka cluster to use, what its topics are called, and how to log in by password or token.

Importing this module does not import aiokafka, so the command line can use it while parsing flags.
"""

import asyncio
import base64
import inspect
import ipaddress
import json
import math
import re
import ssl
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ....schemas.errors import MicropatchError, describe_error
from ...layout import PLAIN, Layout
from ...runner import on_own_thread
from ...topology import READERS, RESUBMISSIONS, TOPICS

LEDGER = "resubmitted"
"""The short name of the topic of resubmitted and dismissed failures. Workers do not use it."""
ROLES = (*TOPICS, LEDGER)
"""Every topic that a command may use. A role is a topic's name without the prefix."""


class ClusterError(MicropatchError):
    """The cluster cannot be reached or used as configured, and retrying would not help."""


@dataclass(frozen=True, slots=True)
class PasswordLogin:
    """A SASL user name and password. `mechanism` is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."""

    mechanism: str
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class TopicPlan:
    """How to create a topic that is missing.

    By default a topic has 3 replicas, or one on each broker of a smaller cluster. It keeps its
    records for a week, except that `failed` keeps them for ever.
    """

    partitions: int = 6
    replication: int | None = None
    retention_days: float | None = None


@dataclass(frozen=True, slots=True)
class Cluster:
    """The brokers, the login and the topic names of one gate.

    - `brokers` is one or more `HOST:PORT`, joined by commas.
    - `names` maps a role to a topic that is not called `PREFIX.ROLE`.
    - `layout` says where an input record has its contract, type and context.
    - `keep_time` gives an accepted record the timestamp of its input.
    - `sasl_without_tls` allows sending a password or a token to another machine unencrypted.
    """

    brokers: str
    prefix: str = "contracts"
    tls: ssl.SSLContext | None = None
    login: "PasswordLogin | TokenProvider | None" = None
    names: Mapping[str, str] = field(default_factory=dict)
    layout: Layout = PLAIN
    keep_time: bool = False
    sasl_without_tls: bool = False

    def __post_init__(self) -> None:
        for host, _ in self.addresses:
            self.check_login_to(host)
        roles: dict[str, str] = {}
        for role in ROLES:
            topic = self.topic(role)
            if (other := roles.setdefault(topic, role)) != role:
                harm = (
                    "the gate would read its own output"
                    if {role, other} & READERS.keys()
                    else "a reader could take one kind of record for the other"
                )
                raise ClusterError(
                    f"`{other}` and `{role}` are both the topic {topic}, so {harm}; "
                    "give each its own name with --topic"
                )

    @property
    def in_existing_pipeline(self) -> bool:
        """Whether the user set their own topic names or record layout, or passed --keep-time."""
        return bool(self.names) or self.layout is not PLAIN or self.keep_time

    @property
    def addresses(self) -> list[tuple[str, int]]:
        """The host and port of each bootstrap broker."""
        pairs = (address.strip().rpartition(":") for address in self.brokers.split(","))
        return [(host.strip("[]"), int(port)) for host, _, port in pairs]

    def check_login_to(self, host: str) -> None:
        """Raise ClusterError if logging in to `host` would send a secret unencrypted."""
        login = self.login
        # SCRAM proves that we know the password without sending it.
        if login is None or login.mechanism.startswith("SCRAM"):
            return
        if self.tls or self.sasl_without_tls or _is_loopback(host):
            return
        given = any(host == each for each, _ in self.addresses)
        raise ClusterError(
            f"--sasl {login.mechanism.lower()} would send the "
            f"{'token' if isinstance(login, TokenProvider) else 'password'} unencrypted to {host}"
            f"{'' if given else f', a broker that {self.brokers} advertises'}; "
            "add --tls, or --sasl-without-tls if you trust the network"
        )

    def topic(self, role: str) -> str:
        """The full name of a topic: `contracts.accepted` for the role `accepted`, by default."""
        return self.names.get(role) or f"{self.prefix}.{role}"

    def group(self, name: str) -> str:
        """The full name of a consumer group or transactional id of this gate."""
        return f"micropatch.{self.prefix}.{name}"

    def group_of(self, role: str) -> str:
        """The consumer group that reads a topic, such as `micropatch.contracts.validator`."""
        return self.group(role if role == RESUBMISSIONS else READERS[role])

    def security(self) -> dict[str, Any]:
        """The TLS and SASL settings, as keyword arguments for aiokafka."""
        protocol = "SSL" if self.tls else "PLAINTEXT"
        if self.login is None:
            return {"security_protocol": protocol, "ssl_context": self.tls}
        sasl = {
            "security_protocol": f"SASL_{protocol}",
            "ssl_context": self.tls,
            "sasl_mechanism": self.login.mechanism,
        }
        if isinstance(self.login, TokenProvider):
            return {**sasl, "sasl_oauth_token_provider": self.login}
        return {
            **sasl,
            "sasl_plain_username": self.login.user,
            "sasl_plain_password": self.login.password,
        }

    def client_options(self) -> dict[str, Any]:
        """The keyword arguments that every aiokafka client takes."""
        return {"bootstrap_servers": self.brokers, "client_id": "micropatch", **self.security()}


def _is_loopback(host: str) -> bool:
    """Whether `host` is a loopback address or `localhost`. Other names are never resolved, because
    DNS could give a different address next time.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


# OAUTHBEARER tokens, from the function that `--sasl-token-from` names

CALL_SECONDS = 8
"""The timeout for the token function. It is shorter than the connection timeout, so that a slow
function is not reported as a slow broker.
"""
MIN_GAP_SECONDS = 1
"""The shortest pause between two calls of the token function, even after a failure."""
JUST_ACCEPTED_SECONDS = 10
"""If a token is refused this soon after it was accepted, we assume that the broker is rate-limiting
logins.
"""
_MAX_EPOCH_SECONDS = 1e11
"""We read a larger expiry time as milliseconds. As seconds it would be after the year 5138."""


class TokenError(Exception):
    """The token function failed. We never quote its result or exception, which may be secret."""


@dataclass(frozen=True, slots=True)
class Token:
    """A bearer token. `expires` is in seconds since 1970, or None if it is unknown."""

    text: str = field(repr=False)
    expires: float | None = None
    extensions: Mapping[str, str] = field(default_factory=dict)


class TokenProvider:
    """Caches one token for all of a process's connections.

    A new token is fetched when half of the cached one's lifetime has passed. If that fails, the
    cached token is used until it expires. `on_fault` is called with the reason when logins start to
    fail, and with None when they work again.
    """

    mechanism = "OAUTHBEARER"

    def __init__(self, name: str, function: Callable[[], object]) -> None:
        self.name = name
        self.on_fault: Callable[[str | None], None] = lambda why: None
        self._function = function
        self._cached: Token | None = None
        self._renew_at = self._next_call_at = -math.inf
        self._call: Future[Token] | None = None
        self._fault: str | None = None
        self._just_accepted = "", -math.inf

    async def token(self) -> Token:
        """Return the cached token, or fetch a new one if that is due. Raises TokenError."""
        if self._cached and time.time() < self._renew_at:
            return self._cached
        if self._call is None or time.monotonic() >= self._next_call_at:
            self._next_call_at = time.monotonic() + CALL_SECONDS
            self._call = on_own_thread(self._fetch)
        try:
            async with asyncio.timeout(self._next_call_at - time.monotonic() + MIN_GAP_SECONDS):
                return await asyncio.wrap_future(self._call)
        except (TokenError, TimeoutError) as error:
            why = f"{self.name} {str(error) or f'gave no token in {CALL_SECONDS} seconds'}"
        self._report_fault(why)
        if self._cached and time.time() < (self._cached.expires or 0):
            return self._cached
        raise TokenError(why)

    def record_login(self, token: Token, *, accepted: bool) -> None:
        """Note whether a broker accepted `token`. A refused token is dropped from the cache."""
        if not accepted:
            self._report_fault(f"Kafka refused the token from {self.name}")
            if token is self._cached:
                self._cached = None
            return
        until = min(time.time() + JUST_ACCEPTED_SECONDS, token.expires or math.inf)
        self._just_accepted = token.text, until
        if time.time() < self._renew_at:
            self._report_fault(None)

    def was_just_accepted(self, token: Token) -> bool:
        text, until = self._just_accepted
        return token.text == text and time.time() < until

    def _report_fault(self, fault: str | None) -> None:
        if fault != self._fault:
            self._fault = fault
            self.on_fault(fault)

    def _fetch(self) -> Token:
        """Call the user's function, which may block, and cache its token. Raises TokenError."""
        try:
            result = self._function()
            token = _parse_token(asyncio.run(result) if inspect.iscoroutine(result) else result)
        except TokenError:
            raise
        except BaseException as error:
            raise TokenError(f"raised {describe_error(error)}") from None
        finally:
            self._next_call_at = time.monotonic() + MIN_GAP_SECONDS
        now = time.time()
        self._cached = token
        self._renew_at = max(now + MIN_GAP_SECONDS, (now + (token.expires or now)) / 2)
        return token


def _parse_token(result: object) -> Token:
    """Read what the token function returned: a bare token, `(token, expiry)` as from AWS's signer,
    or `(token, expiry, principal, extensions)` as from a confluent-kafka callback.
    """
    parts = result if isinstance(result, tuple | list) else [result]
    text, expiry, _, extensions = [*parts, *[None] * 4][:4]
    text = text.decode("latin-1") if isinstance(text, bytes) else text
    if not isinstance(text, str):
        raise TokenError(f"returned {type(text).__name__}; expected a token, or (token, expiry)")
    # A token that was read from a file often ends in a newline.
    text = text.strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise TokenError("returned text that is no token; expected ASCII with no spaces")
    if isinstance(expiry, datetime):
        expiry = expiry.timestamp()
    if expiry is None:
        expiry = _jwt_expiry(text)
    elif not isinstance(expiry, int | float) or not math.isfinite(expiry):
        raise TokenError("returned an expiry that is no time; expected seconds since 1970")
    if not isinstance(extensions, Mapping | None):
        raise TokenError("returned extensions that are not a dict")
    expires = expiry / 1000 if expiry and expiry > _MAX_EPOCH_SECONDS else expiry
    return Token(text, expires, dict(extensions or {}))


def _jwt_expiry(text: str) -> float | None:
    """The `exp` claim, if `text` is a JSON Web Token. The signature is not checked, because the
    value only decides when to fetch the next token.
    """
    try:
        return float(json.loads(base64.urlsafe_b64decode(text.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return None
