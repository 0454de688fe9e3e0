"""Which Kafka cluster to use, and how to log in to it. Importing this loads no Kafka client."""

import ssl
from dataclasses import dataclass, field
from typing import Any

from ....schemas.errors import MicropatchError


class ClusterError(MicropatchError):
    """The cluster cannot be reached or used as it was given. Trying again would not help."""


@dataclass(frozen=True, slots=True)
class Login:
    """SASL credentials. `mechanism` is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."""

    mechanism: str
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Cluster:
    """`brokers` is one or more `HOST:PORT`, joined by commas."""

    brokers: str
    prefix: str = "contracts"
    tls: ssl.SSLContext | None = None
    login: Login | None = None

    def topic(self, name: str) -> str:
        """The full name of one of our topics, such as `accepted`."""
        return f"{self.prefix}.{name}"

    def group(self, stage: str) -> str:
        """The consumer group that shares out one stage's partitions."""
        return f"micropatch.{self.prefix}.{stage}"

    def security(self) -> dict[str, Any]:
        protocol = "SSL" if self.tls else "PLAINTEXT"
        if self.login is None:
            return {"security_protocol": protocol, "ssl_context": self.tls}
        return {
            "security_protocol": f"SASL_{protocol}",
            "ssl_context": self.tls,
            "sasl_mechanism": self.login.mechanism,
            "sasl_plain_username": self.login.user,
            "sasl_plain_password": self.login.password,
        }

    def client_options(self) -> dict[str, Any]:
        """The keyword arguments that every aiokafka client takes."""
        return {"bootstrap_servers": self.brokers, "client_id": "micropatch", **self.security()}
