"""Which Kafka cluster to use, what its topics are called, and how to log in.

Importing this module does not import aiokafka, so the command line can use it while parsing flags.
"""

import ipaddress
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ....schemas.errors import MicropatchError
from ...layout import PLAIN, Layout
from ...topology import READERS, RESUBMISSIONS, TOPICS
from .tokens import TokenProvider

LEDGER = "resubmitted"
"""The role of the topic that lists resubmitted and dismissed failures. Workers do not use it."""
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
    login: PasswordLogin | TokenProvider | None = None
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
        """Whether the user has fitted the gate to a pipeline's own topic names or record format."""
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
